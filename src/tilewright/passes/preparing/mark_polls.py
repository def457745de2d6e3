"""Make volatile the loads that decide when a `while` ends, as the loop may be waiting for another program."""

from __future__ import annotations

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import pto, tt
from tilewright.dialects.common import producer, to_attribute
from tilewright.dialects.control import carry_of, is_inside, walk
from tilewright.dialects.marks import Mark
from tilewright.passes.analysis.liveness import deciding_ends
from tilewright.passes.compilation import Compilation


def mark_polls(kernel: func.FuncOp, compilation: Compilation) -> None:
    # What only passes through a product is data, not a signal.
    deciding = deciding_ends(kernel, ("tt.load", "pto.load_scalar"), lambda op: isinstance(op, tt.DotOp))
    for loop, loads in deciding.items():
        flushes = any(isinstance(op, pto.FlushOp) for op in walk(loop))
        for load in loads:
            if "volatile" not in load.attributes:
                load.attributes["volatile"] = to_attribute(True)
                if not flushes and _moves_on(load, loop):
                    Mark.SEARCHES.put_on(load)


def _moves_on(load: Operation, loop: Operation) -> bool:
    """Whether the address can change from one turn to the next."""
    seen: set[SSAValue] = set()
    pending = list(load.operands[: 1 if isinstance(load, tt.LoadOp) else None])
    while pending:
        if (value := pending.pop()) in seen or not is_inside(value, loop):
            continue
        seen.add(value)
        if op := producer(value):
            pending += op.operands
        elif (carry := carry_of(value)) and not set(carry.sources[1:]) <= set(carry.outlets):
            return True
    return False
