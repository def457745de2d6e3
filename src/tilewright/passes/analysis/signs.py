"""Which integers count up from zero."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from tilewright.dialects import arith, tt
from tilewright.dialects.common import producer
from tilewright.dialects.control import carry_of
from tilewright.dialects.fold import constant_of

_KEEP_SIGN = {f"arith.{name}" for name in ("addi", "muli", "divsi", "remsi", "minsi", "maxsi", "extsi")}


def counts_up_from_zero(offset: SSAValue) -> bool:
    """Whether only overflow could make `offset` negative. An access there would be out of bounds, and reported."""
    seen, pending = set(), [offset]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        op = producer(value)
        if (constant := constant_of(value)) is not None:
            if constant < 0:
                return False
        elif carry := carry_of(value):
            pending += carry.sources
        elif op is None and isinstance(loop := value.owner.parent_op(), scf.ForOp):
            pending.append(loop.lb)
        elif isinstance(op, arith.SelectOp):
            pending += op.operands[1:]
        elif op and op.name in _KEEP_SIGN:
            pending += op.operands
        elif not isinstance(op, tt.ProgramIdOp | tt.NumProgramsOp):
            return False
    return True
