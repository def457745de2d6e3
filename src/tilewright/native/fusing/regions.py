"""The rows and columns that an instruction works on. Where only the run will tell them, a region is *ragged*."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.dialects.fold import constant_of
from tilewright.isa.declaration import Use
from tilewright.isa.view_layouts import ViewLayout
from tilewright.native.fusing.areas import Areas, Window

Extent = int | SSAValue


class Side(NamedTuple):
    extent: Extent
    most: int
    """The extent itself if that is a constant."""
    tile: SSAValue | None = None
    axis: int = 0
    """Whose valid extent it is, if it is not."""


class Region(NamedTuple):
    rows: Side
    cols: Side

    @property
    def most(self) -> tuple[int, int]:
        return self.rows.most, self.cols.most

    @property
    def extents(self) -> tuple[Extent, Extent]:
        return self.rows.extent, self.cols.extent

    @property
    def is_ragged(self) -> bool:
        return self.extents != self.most


class Ragged(NamedTuple):
    """Some lanes of a window. Which they are isn't known, but two that are equal have the same bytes."""

    window: Window
    most: tuple[int, int]
    extents: tuple[Extent, Extent]

    def area(self) -> Areas:
        """All that it may be."""
        return self.window.area(*self.most)

    def depends_on(self, value: SSAValue) -> bool:
        return value in self.extents or (self.window.base is not None and self.window.base.value is value)


def _extent(value: SSAValue) -> Extent:
    return value if (number := constant_of(value)) is None else int(number)


def _side(tile: SSAValue, axis: int) -> Side | None:
    spec = pto.tile_of(tile)
    extent: Extent | None = spec.valid[axis]
    if isinstance(tile.owner, pto.AllocTileOp) and (given := tile.owner.given_extents[axis]) is not None:
        extent = _extent(given)
    if isinstance(extent, SSAValue):
        return Side(extent, (spec.rows, spec.cols)[axis], tile, axis)
    return Side(extent, extent) if extent and extent > 0 else None


def valid_region(tile: SSAValue) -> Region | None:
    rows, cols = _side(tile, 0), _side(tile, 1)
    return Region(rows, cols) if rows and cols else None


def region_of(op: pto.InstructionOp, use: Use) -> Region | None:
    tiles = {operand.name: value for operand, value in op.declared}
    parts = (extent.partition(".") for extent in use.region[:2])
    rows, cols = (_side(tiles[name], axis == "cols") if axis else Side(int(name), int(name)) for name, _, axis in parts)
    return Region(rows, cols) if rows and cols else None


def source_extents(load: pto.InstructionOp, use: Use) -> tuple[Extent | None, ...]:
    """The rows and columns of the view, if they can be told. A run goes by its sizes, whatever its type states."""
    view, maker = use.view("src"), load.operands[0].owner
    if not isinstance(maker, pto.PartitionOp):
        return ()
    sizes = [1 if axis is None else _extent(maker.sizes[axis]) for axis in maker.axes]
    if tuple(sizes) == tuple(maker.result.type.shape):
        return view.extents
    *outer, rows, cols = 1, *sizes
    return (rows, cols) if view.layout is ViewLayout.ND and all(size == 1 for size in outer) else ()
