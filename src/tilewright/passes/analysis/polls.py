"""The reads that are meant to meet another core's write to global memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import arith, pto
from tilewright.dialects.common import producer
from tilewright.dialects.control import CONTROL, ancestors, roots_of, walk
from tilewright.dialects.marks import Mark
from tilewright.dialects.pto.signals import OUTCOMES
from tilewright.passes.analysis.liveness import Liveness, deciding_ends

_READS = ("pto.load_scalar", "pto.tload", "pto.mgather")
_WRITES = ("pto.store_scalar", "pto.tstore", "pto.tstore_fp", "pto.mscatter")


class Polls:
    def __init__(self, kernel: func.FuncOp, ops: Sequence[Operation]) -> None:
        atomics = [op for op in ops if isinstance(op, pto.AtomicOp) and op.result.uses]
        deciding = deciding_ends(kernel, ("pto.tgetval", "pto.ext.atomic"))
        self.watching = {op for op in ops if op.name in _READS and _is_volatile(op)}
        """These race with no write of another core."""
        self.watching.update(op for loop, readers in deciding.items() for op in _waiting_in(loop, readers))
        self.acquiring: set[Operation] = set(atomics)
        """These see what the writer had finished."""
        if self.watching:
            steering = Liveness(kernel, (op for op in ops if isinstance(op, (*CONTROL, pto.AddPointerOp)))).ops
            self.acquiring.update(op for op in self.watching if op in steering or (not op.results and _loop_of(op)))
        self.waits = [op for op in ops if isinstance(op, pto.SignalWaitOp | pto.SignalTestOp)]
        self.watching.update(op for atomic in atomics if atomic.expected for op in _guesses(atomic.expected))

    def never_flushes(self, op: Operation) -> bool:
        return op.name == "pto.load_scalar" and op in self.acquiring and _lacks_a_flush(op)


def as_a_wait(load: Operation) -> tuple[int, SSAValue] | None:
    """If all that a poll does with its int32 is compare it: the outcomes that end the loop, and the other side."""
    if (
        load.name not in ("pto.load_scalar", "pto.ext.atomic")
        or load.results[0].type != i32
        or not load.results[0].has_one_use()
    ):
        return None
    test, side = (use := next(iter(load.results[0].uses))).operation, use.index
    word = arith.mnemonic(test).removeprefix("cmpi.").removeprefix("s") if test.name == "arith.cmpi" else ""
    if word not in OUTCOMES or not test.results[0].has_one_use():
        return None
    user = next(iter(test.results[0].uses))
    if not isinstance(user.operation, scf.ConditionOp) or user.index or user.operation.parent is not load.parent:
        return None
    ending = 0b111 ^ OUTCOMES[word]
    return int(f"{ending:03b}"[::-1], 2) if side else ending, test.operands[1 - side]


def _loop_of(op: Operation) -> Operation | None:
    return next((outer for outer in ancestors(op) if isinstance(outer, scf.WhileOp)), None)


def _lacks_a_flush(op: Operation) -> bool:
    loop = _loop_of(op)
    return loop is not None and not any(isinstance(other, pto.FlushOp) for other in walk(loop))


def _is_volatile(op: Operation) -> bool:
    is_volatile = "volatile" in op.attributes or Mark.VOLATILE.is_in(op.location)
    return is_volatile and not Mark.SEARCHES.is_in(op.location)


def _waiting_in(loop: Operation, deciding: Sequence[Operation]) -> Iterator[Operation]:
    """Beside the scalar loads, which are volatile."""
    inside = walk(loop)
    yield from (op for op in deciding if isinstance(op, pto.AtomicOp))
    # A loop that looks into a tile and stores nothing can only be waiting for what it loads.
    if any(op.name == "pto.tgetval" for op in deciding) and not any(op.name in _WRITES for op in inside):
        yield from (op for op in inside if op.name in _READS and not Mark.SEARCHES.is_in(op.location))


def _guesses(expected: SSAValue) -> Iterator[Operation]:
    """The loads that a compare-and-swap confirms, so that it does no harm if they are out of date."""
    makers = map(producer, roots_of(expected, arith.OPS["arith.bitcast"]))
    return (op for op in makers if op and op.name == "pto.load_scalar")
