"""Which ops a kernel's effects depend on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, MemoryReadEffect, Pure

from tilewright.dialects import arith, pto
from tilewright.dialects.common import producer
from tilewright.dialects.control import CONTROL, Carry, carries, remove_carries, terminator, walk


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
        self, scope: Operation, roots: Iterable[Operation], boundary: Callable[[Operation], bool] = lambda op: False
    ) -> None:
        self.ops: set[Operation] = {scope}
        self.values: set[SSAValue] = set()
        carry_of: dict[SSAValue, tuple[Operation, Carry]] = {
            outlet: (op, carry)
            for op in walk(scope)
            if isinstance(op, CONTROL)
            for carry in carries(op)
            for outlet in carry.outlets
        }
        pending: list[Operation | SSAValue | None] = list(roots)
        while pending:
            item = pending.pop()
            if isinstance(item, Operation) and item not in self.ops:
                self.ops.add(item)
                pending.append(item.parent_op())
                pending += () if boundary(item) else _needs(item)
            elif isinstance(item, SSAValue) and item not in self.values:
                self.values.add(item)
                if item in carry_of:
                    op, carry = carry_of[item]
                    pending += (op, *carry.sources, *carry.outlets)
                else:
                    pending.append(producer(item))


def _needs(op: Operation) -> Iterable[Operation | SSAValue]:
    match op:
        case scf.ForOp():
            return op.operands[:3]
        case scf.WhileOp():
            return terminator(op.before_region.block).operands[:1]
        case scf.IfOp() | pto.SectionOp():
            return op.operands
    return (*op.operands, *(region.block.last_op for region in op.regions if region.block.last_op))


def remove_dead_code(scope: Operation, keeps: Callable[[Operation], bool] = has_effect) -> None:
    """Erase all that the ops which `keeps` names don't need, unused loop-carried values too."""
    ops = walk(scope, inner_first=True)
    live = Liveness(scope, filter(keeps, ops))
    for op in reversed(ops):
        if op in live.ops and isinstance(op, CONTROL):
            if dead := {i for i, result in enumerate(op.results) if result not in live.values}:
                remove_carries(op, dead)
        elif op not in live.ops and op.parent is not None and op.parent_op() in live.ops and not _ends_block(op):
            op.parent.erase_op(op, safe_erase=False)


def _ends_block(op: Operation) -> bool:
    return op.next_op is None and op.has_trait(IsTerminator)
