"""Which ops a kernel's effects depend on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import cache

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, MemoryReadEffect, Pure

from tilewright.dialects import arith, pto
from tilewright.dialects.common import producer
from tilewright.dialects.control import (
    CONTROL,
    LOOPS,
    ancestors,
    blocks_of,
    carry_into,
    carry_of,
    is_inside,
    remove_carries,
    terminator,
    walk,
)
from tilewright.dialects.nodes import erase


@cache
def is_pure(kind: type[Operation]) -> bool:
    return kind.name in arith.OPS or kind.has_trait(Pure)


@cache
def _is_inert(kind: type[Operation]) -> bool:
    passive = kind.has_trait(MemoryReadEffect) or kind.has_trait(IsTerminator)
    return passive or is_pure(kind) or issubclass(kind, (*CONTROL, pto.SectionOp))


def has_effect(op: Operation) -> bool:
    return not _is_inert(type(op)) or "volatile" in op.attributes


class Liveness:
    """Everything that `roots` need, through loops and branches. The operands of a `boundary` op are not followed."""

    def __init__(
        self,
        scope: Operation,
        roots: Iterable[Operation],
        boundary: Callable[[Operation], bool] = lambda op: False,
        only_in: Operation | None = None,
    ) -> None:
        self.ops: set[Operation] = {scope}
        self.values: set[SSAValue] = set()
        ops, values = self.ops, self.values
        pending_ops: list[Operation | None] = list(roots)
        pending: list[SSAValue] = []
        while pending_ops or pending:
            while pending_ops:
                if (op := pending_ops.pop()) is None or op in ops:
                    continue
                ops.add(op)
                pending_ops.append(op.parent.parent_op() if op.parent else None)
                if not boundary(op):
                    pending += _needed_values(op) if op.regions else op.operands
                    pending_ops += _needed_ends(op) if op.regions else ()
            while pending:
                if (value := pending.pop()) in values or (only_in and not is_inside(value, only_in)):
                    continue
                values.add(value)
                if (op := producer(value)) is not None and not op.regions:
                    pending_ops.append(op)
                elif (carry := carry_of(value)) and _is_within(control := producer(carry.outlets[-1]), scope):
                    pending_ops.append(control)
                    pending += (*carry.sources, *carry.outlets)
                else:
                    pending_ops.append(op)


def depending_on(sources: Iterable[Operation]) -> set[Operation]:
    """The other way round: each op whose `Liveness` has one of these."""
    ops: set[Operation] = set()
    values: set[SSAValue] = set()
    pending_ops: list[Operation | None] = list(sources)
    pending: list[SSAValue] = []
    while pending_ops or pending:
        if pending_ops and (op := pending_ops.pop()) is not None and op not in ops:
            ops.add(op)
            pending += op.results
            pending_ops += (inner for block in blocks_of(op) for inner in block.ops)
            if (parent := op.parent_op()) and op in _needed_ends(parent):
                pending_ops.append(parent)
        if pending and (value := pending.pop()) not in values:
            values.add(value)
            for use in value.uses:
                user, carry = use.operation, carry_into(use.operation, use.index)
                pending += carry.outlets if carry else ()
                pending_ops.append(None if carry and user.regions else user)
                if type(user) is scf.ConditionOp and not carry:
                    pending_ops.append(user.parent_op())
    return ops


def deciding_ends(
    kernel: Operation, names: Collection[str], boundary: Callable[[Operation], bool] = lambda op: False
) -> dict[Operation, list[Operation]]:
    """For each `while`, inner ones first: the ops in it with these names on which its end depends."""
    loops = [op for op in walk(kernel, inner_first=True) if type(op) is scf.WhileOp]
    deciding_any, found = Liveness(kernel, loops, boundary).ops, dict[Operation, list[Operation]]()
    for loop in loops:
        suspects = [op for op in walk(loop) if op.name in names and op in deciding_any]
        needed = Liveness(kernel, [loop], boundary, loop).ops
        if not needed.issuperset(suspects):
            # The others may get there by way of a loop around it. Nothing further out leads back to them.
            *_, outermost = (op for op in (loop, *ancestors(loop)) if isinstance(op, LOOPS))
            needed = Liveness(kernel, [loop], boundary, outermost).ops
        found[loop] = [op for op in suspects if op in needed]
    return found


def _is_within(op: Operation | None, scope: Operation) -> bool:
    return op is not None and op is not scope and scope.is_ancestor(op)


def _needed_values(op: Operation) -> Iterable[SSAValue]:
    """Whichever of its results are used."""
    if type(op) is scf.ForOp:
        return op.operands[:3]
    return terminator(op.before_region.block).operands[:1] if type(op) is scf.WhileOp else op.operands


def _needed_ends(op: Operation) -> Iterable[Operation | None]:
    is_structure = type(op) in CONTROL or isinstance(op, pto.SectionOp)
    return () if is_structure else [region.block.last_op for region in op.regions]


def remove_dead_code(scope: Operation, keeps: Callable[[Operation], bool] = has_effect) -> None:
    """Erase all that the ops which `keeps` names don't need, unused loop-carried values too."""
    ops = walk(scope, inner_first=True)
    live = Liveness(scope, filter(keeps, ops))
    for op in reversed(ops):
        if op in live.ops:
            if type(op) in CONTROL and (dead := {i for i, x in enumerate(op.results) if x not in live.values}):
                remove_carries(op, dead)
        elif op.parent is not None and op.parent.parent_op() in live.ops and not _ends_block(op):
            erase(op)


def _ends_block(op: Operation) -> bool:
    return op.next_op is None and op.has_trait(IsTerminator)
