"""Which allocations a pointer can lead into."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.dialects import func
from xdsl.ir import BlockArgument, SSAValue

from tilewright.dialects import arith, pto, tt
from tilewright.dialects.common import is_pointer, producer, setting
from tilewright.dialects.control import carry_of

STORAGE = "tilewright.storage"
"""On a kernel: for each argument, the first argument with the same storage. Without it, none share storage."""
ANYWHERE = "anywhere"
Origins = frozenset[Hashable]


def may_alias(left: Origins, right: Origins) -> bool:
    """No address that a kernel can come by leads into a workspace."""
    sides = (left, right), (right, left)
    return not left.isdisjoint(right) or any(ANYWHERE in a and not all(map(is_workspace, b)) for a, b in sides)


class Provenance:
    """An origin is an argument's number, a workspace, or `ANYWHERE`."""

    def __init__(self, kernel: func.FuncOp) -> None:
        self._storage = setting(kernel, STORAGE, range(len(kernel.args)))
        self._known: dict[SSAValue, Origins] = {}

    def origins(self, address: SSAValue) -> Origins:
        """`address` is a pointer, a window or a view."""
        found: set[Hashable] = set()
        seen, pending = set(), [address]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            op = producer(value)
            if value in self._known:
                found |= self._known[value]
            elif carry := carry_of(value):
                pending += carry.sources
            elif op is None:
                assert isinstance(value, BlockArgument)
                found.add(self._storage[value.index])
            elif isinstance(op, tt.WorkspaceOp | pto.WorkspaceOp):
                found.add(("workspace", op if op.offset is None else op.offset))
            elif isinstance(op, tt.CastPointerOp | pto.CastPointerOp) and not is_pointer(op.source):
                found |= set() if "unused" in op.attributes else {ANYWHERE}
            else:
                pending += op.operands[1:] if isinstance(op, arith.SelectOp) else op.operands[:1]
        self._known[address] = frozenset(found)
        return self._known[address]


def is_workspace(origin: Hashable) -> bool:
    return isinstance(origin, tuple)
