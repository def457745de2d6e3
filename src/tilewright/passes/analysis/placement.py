"""Where a kernel places work by hand, so that a block's cores don't go through its text in step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.common import setting
from tilewright.dialects.control import CONTROL, ancestors, loops_around, walk
from tilewright.dialects.fold import constant_of
from tilewright.passes.analysis.liveness import depending_on
from tilewright.passes.analysis.provenance import Provenance


class Span(NamedTuple):
    """A run of one block's ops."""

    first: Operation
    last: Operation

    def ops(self) -> Iterator[Operation]:
        op: Operation | None = self.first
        while op is not None and op is not self.last.next_op:
            yield from (op, *walk(op))
            op = op.next_op


def asks_which_core(kernel: func.FuncOp) -> bool:
    return any(isinstance(op, tt.VectorCoreOp) and not op.implied for op in walk(kernel))


def varying_by_core(kernel: func.FuncOp) -> set[Operation]:
    """The ops whose operands, or whose being run at all, depend on which vector core runs them."""
    ops = walk(kernel) if asks_which_core(kernel) else []
    return depending_on(op for op in ops if isinstance(op, (tt.VectorCoreOp, *tt.ATOMICS)))


def divergent_spans(kernel: func.FuncOp) -> list[Span]:
    """The outermost loops and branches that the two vector cores may take differently."""
    varying = varying_by_core(kernel)
    found = (op for op in walk(kernel) if isinstance(op, CONTROL) and op in varying)
    return [Span(op, op) for op in found if op.parent_op() not in varying]


def concurrent_spans(kernel: func.FuncOp) -> list[Span]:
    """From each wait to the signal that ends it, where that comes later in the text. They don't overlap.

    One kind of core is then ahead of the other, as when a loop for the cube is followed by one for the vector cores.
    """
    ops = walk(kernel)
    position = {op: number for number, op in enumerate(ops)}
    spans: list[Span] = []
    for wait, signal in sorted(_late_signals(ops), key=lambda pair: position[pair[0]]):
        span = _span_of(wait, signal)
        while spans and position[span.first] <= max(map(position.__getitem__, spans[-1].ops())):
            ends = sorted((*spans.pop(), *span), key=position.__getitem__)
            span = _span_of(ends[0], ends[-1])
        spans.append(span)
    return spans


def _span_of(early: Operation, late: Operation) -> Span:
    in_block = {op.parent: op for op in (late, *ancestors(late))}
    first = next(op for op in (early, *ancestors(early)) if op.parent in in_block)
    return Span(first, in_block[first.parent])


def _loops(op: Operation) -> set[Operation]:
    return set(loops_around(op))


def _late_signals(ops: list[Operation]) -> Iterator[tuple[Operation, Operation]]:
    """Each wait takes the first signal left that stands in as many loops. One that is missed shows as a deadlock."""
    events = [op for op in ops if isinstance(op, tt.EventOp)]
    computed = {op.sender for op in events if constant_of(op.event) is None}
    by_id: dict[Hashable, list[tt.EventOp]] = defaultdict(list)
    for op in events:
        by_id[op.sender, None if op.sender in computed else constant_of(op.event)].append(op)
    for ends in by_id.values():
        left = [op for op in ends if isinstance(op, tt.SetEventOp)]
        for at, wait in enumerate(ends):
            signal = next((op for op in left if len(_loops(op)) >= len(_loops(wait))), None)
            if isinstance(wait, tt.SetEventOp) or signal is None:
                continue
            left.remove(signal)
            # It may be for the last iteration's signal, if the first skips the wait or has one from before the loop.
            can_start = isinstance(wait.parent_op(), scf.IfOp) or any(op in ends[:at] for op in left)
            is_carried = can_start and _loops(wait) and _loops(wait) <= _loops(signal)
            if signal not in ends[:at] and not is_carried:
                yield wait, signal


def cube_workspaces(kernel: func.FuncOp, provenance: Provenance) -> frozenset[Hashable]:
    """The origins of the workspaces, other than the kernel's own buffers, that the cube reads or writes."""
    ops = walk(kernel)
    accesses = [op for op in ops if isinstance(op, tt.ReadOp | tt.WriteOp) and tt.runs_on_cube(op)]
    touched = frozenset().union(*(provenance.origins(op.window) for op in accesses))
    made = [op for op in ops if isinstance(op, tt.WorkspaceOp) and not setting(op, "buffer")]
    return touched & frozenset().union(*(provenance.origins(op.result) for op in made))
