"""Moving data between one rank, the root, and all of a group. Only the root makes these calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.dialects.pto import staged
from tilewright.pto.checks import listed, one_of
from tilewright.pto.comm.transfers import staging, view_from
from tilewright.pto.handles import Tile, tile_from
from tilewright.pto.memory import Index, View
from tilewright.pto.scalars import as_index, known
from tilewright.pto.tracing import checked, described, misuse


class ParallelGroup:
    """The ranks of a collective.

    Args:
        views: One for each rank, all of one shape.
        root: The position among them of the rank that issues the collective. It may be a run-time value.
    """

    def __init__(self, views: Sequence[View], root: Index) -> None:
        self._views, self._root = tuple(listed(views, "views")), root
        if not self._views:
            raise misuse("a group needs at least one view")
        self._members()
        as_index(root, "the root")
        if not 0 <= (known(root) or 0) < len(self):
            raise misuse(f"the root is {known(root)}, out of the range from 0 to {len(self) - 1}", kind="bad-extent")

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, rank: int) -> View:
        view: View = self._views[rank]
        return view

    def _members(self) -> list[SSAValue]:
        return [view_from(view, f"views[{rank}]") for rank, view in enumerate(self._views)]


def _issue(kind: type[staged.CollectiveOp], operands: list[SSAValue], group: ParallelGroup, **modes: Any) -> None:
    if not isinstance(group, ParallelGroup):
        raise misuse(f"group must be a pto.comm.ParallelGroup, not {described(group)}")
    if (root := known(group._root)) is None:
        checked(kind, [*operands, *group._members(), as_index(group._root, "the root")], **modes)
    else:
        checked(kind, [*operands, *group._members()], **modes, root=IntegerAttr(int(root), 32))


def broadcast(src: View, group: ParallelGroup, ping: Tile, pong: Tile | None = None) -> None:
    """Copy a local view to each view of the group, the root's too. Here and below, the tiles are as for `put`."""
    _issue(staged.BroadcastOp, [view_from(src, "src"), *staging(ping, pong)], group)


def scatter(src: View, group: ParallelGroup, ping: Tile, pong: Tile | None = None) -> None:
    """Deal out the rows of a local view: if the group's views have H, rank r gets those from r * H on."""
    _issue(staged.ScatterOp, [view_from(src, "src"), *staging(ping, pong)], group)


def gather(group: ParallelGroup, dst: View, ping: Tile, pong: Tile | None = None) -> None:
    """Stack the group's views in a local view: if they have H rows, those of rank r go from r * H on."""
    _issue(staged.GatherOp, [view_from(dst, "dst"), *staging(ping, pong)], group)


def reduce(
    group: ParallelGroup, dst: View, acc: Tile, ping: Tile, pong: Tile | None = None, *, op: str = "sum"
) -> None:
    """Combine the group's views into a local view: the root's first, and then the others in order.

    Args:
        group: The sources.
        dst: Of their shape.
        acc: A tile in UB for the running result. Its valid shape is that of a chunk.
        ping: A tile of the same type, for the other ranks' parts.
        pong: Another, so that one part is loaded while the last is combined.
        op: `sum`, `max` or `min`.
    """
    mode = pto.KEYWORDS["reduce_op"](one_of(op, staged.REDUCTIONS, "op"))
    operands = [view_from(dst, "dst"), tile_from(acc, "acc")._ssa, *staging(ping, pong)]
    _issue(staged.ReduceOp, operands, group, reduceOp=mode)
