"""Tiles: making them, and giving them other shapes and addresses."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from xdsl.ir import Block, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.common import IR_TYPES
from tilewright.dtypes import E8M0, I64, INDEX
from tilewright.isa import tiles
from tilewright.isa.tiles import LEFT_LAYOUT, Layout, Pad
from tilewright.pto.checks import chosen, listed
from tilewright.pto.memory import Index
from tilewright.pto.scalars import Scalar, as_index, convert, is_number, known
from tilewright.pto.tracing import Value, builder, current, described, misuse
from tilewright.pto.types import ElementType, MemorySpace, dtype_from
from tilewright.pto.valid_regions import opened
from tilewright.targets import Space

if TYPE_CHECKING:
    from tilewright.pto.elements import Element

_SPACES = {name: Space(word) for name, word in MemorySpace.__members__.items() if word != "gm"} | {
    space.name: space for space in (Space.L1, Space.L0A, Space.L0B, Space.L0C)
}
_ORDERS = {"RowMajor": "row_major", "ColMajor": "col_major"}
_LAYOUTS = {Space.L1: Layout.NZ, Space.L0B: Layout.ZN, Space.L0C: Layout.NZ}


class Tile(Value):
    """A matrix in an on-chip buffer, from `alloc_tile`. Instructions work on its valid region."""

    def __init__(self, value: SSAValue, rank: int = 2) -> None:
        super().__init__(value)
        self._rank = rank
        self._storage = self._spec.rows, self._spec.cols
        """The shape that gives its pitch: for a window, that of the whole tile."""
        self._valid: tuple[Sequence[Index], Block, int] | None = None
        """The valid region as last given, with the block and the epoch in which that is known to hold."""

    @property
    def _spec(self) -> tiles.Tile:
        return pto.tile_of(self._value)

    def __str__(self) -> str:
        spec = self._spec
        noun = "tile" if self._storage == (spec.rows, spec.cols) else "window on a {} x {} tile".format(*self._storage)
        return f"a {spec.rows} x {spec.cols} {spec.layout.name} {noun} of {spec.dtype} in {spec.space.name}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._spec.rows, self._spec.cols)[-self._rank :]

    @property
    def element_type(self) -> ElementType:
        return ElementType(self._spec.dtype)

    dtype = element_type

    @property
    def memory_space(self) -> MemorySpace:
        return MemorySpace(self._spec.space.loc)

    @property
    def valid_shape(self) -> tuple[Index, ...]:
        """The rows and columns that hold data. Assign a list to change them, at run time too."""
        return self._extents[-self._rank :]

    @valid_shape.setter
    def valid_shape(self, extents: Sequence[Index]) -> None:
        trace, valid = current(), valid_region(extents, self._spec)
        trace.epoch += 1
        builder().op(pto.SetValidShapeOp, [self._ssa, *(as_index(x, "a valid extent") for x in valid)])
        self._remember(valid)

    @property
    def _extents(self) -> tuple[Index, ...]:
        if self._valid and self._valid[2] == current().epoch and self._valid[1].is_ancestor(current().builder.block):
            return tuple(self._valid[0])
        return tuple(map(Scalar, builder().op(pto.GetValidShapeOp, [self._ssa], [IR_TYPES[INDEX]] * 2).results))

    def _remember(self, valid: Sequence[Index]) -> Self:
        self._valid = valid, current().builder.block, current().epoch
        return self

    def fill(self, value: Scalar | float) -> None:
        """Set the valid region to one value, like `pto.tile.expands`."""
        from tilewright.pto import tile

        tile.expands(value, self)

    def as_ptr(self) -> Element:
        """Its first element, for `pto.load` and `pto.store`. Offsets count elements in the order of storage."""
        from tilewright.pto.elements import Element

        return Element(self, 0)

    def __getitem__(self, position: Index | tuple[Index, Index]) -> Element:
        """One element, for `pto.load` and `pto.store`."""
        from tilewright.pto.elements import element_at

        return element_at(self, position)

    def __setitem__(self, position: object, value: object) -> None:
        self._refuse("is not assigned to", "write pto.store(value, tile[row, col])")

    def __iter__(self) -> Any:
        self._refuse("can't be iterated over")

    def _no_operators(self, other: object) -> None:
        self._refuse("has no operators", "give a destination to an instruction, as in pto.tile.add(a, b, out)")

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __radd__ = __rsub__ = __rmul__ = _no_operators
    __lt__ = __le__ = __gt__ = __ge__ = _no_operators

    def __eq__(self, other: object) -> bool:
        """Between tiles it is identity, so that they can be found in a list."""
        if is_number(other):
            self._refuse("can't be compared with a number", "pto.tile.cmps makes a mask; pto.load reads one element")
        return self is other

    __hash__ = Value.__hash__

    def _as(self, value: SSAValue) -> Self:
        tile = type(self)(value, self._rank)
        tile._storage = self._storage
        return tile

    def _merges_with(self, other: Value) -> bool:
        assert isinstance(other, Tile)
        return (opened(self._spec), self._storage) == (opened(other._spec), other._storage)


def _matrix(shape: Any) -> tuple[int, int]:
    if len(sizes := listed(shape, "shape")) not in (1, 2):
        raise misuse(f"a tile has one or two axes, not {len(sizes)}")
    if not all(hasattr(size, "__index__") for size in sizes):
        raise misuse(f"a tile's shape is made of integers, not {sizes}")
    rows, cols = (1, *map(operator.index, sizes))[-2:]
    return rows, cols


def valid_region(extents: Any, spec: tiles.Tile) -> list[Index]:
    valid = listed(extents, "valid_shape")
    valid = listed([1, *valid] if len(valid) == spec.rows == 1 else valid, "valid_shape", 2)
    for extent, axis, most in zip(valid, ("rows", "columns"), (spec.rows, spec.cols), strict=True):
        if not 0 <= (known(convert(extent, INDEX, what="a valid extent")) or 0) <= most:
            raise misuse(f"a {spec.rows} x {spec.cols} tile can't have {known(extent)} valid {axis}", kind="bad-extent")
    return valid


def with_valid(spec: tiles.Tile, valid: Sequence[Index]) -> tiles.Tile:
    if any(isinstance(extent, Scalar) for extent in valid):
        return opened(spec)
    return replace(spec, valid_rows=int(valid[0]), valid_cols=int(valid[1]))


def _layout(usual: Layout, blayout: str | None, slayout: str | None) -> Layout:
    outer = chosen(blayout, _ORDERS, "blayout") if blayout else usual.value[0]
    inner = chosen(slayout, {**_ORDERS, "NoneBox": "none_box"}, "slayout") if slayout else usual.value[1]
    return Layout((outer, inner))


def alloc_tile(
    shape: Sequence[int],
    dtype: ElementType,
    *,
    memory_space: MemorySpace | str = MemorySpace.UB,
    valid_shape: Sequence[Index] | None = None,
    blayout: str | None = None,
    slayout: str | None = None,
    fractal_size: int | None = None,
    pad: str = "Null",
    addr: Index | None = None,
) -> Tile:
    """A tile in an on-chip buffer. Its contents are unspecified.

    Args:
        shape: Rows and columns, or only columns, known when the kernel is compiled.
        dtype: Of its elements.
        memory_space: The buffer.
        valid_shape: The part that instructions work on. By default, all.
        blayout: `RowMajor` or `ColMajor`: the order of its boxes, or without boxes of its elements.
        slayout: `RowMajor`, `ColMajor` or `NoneBox`: the order within a box. By default, the layout is the usual one
            in that buffer: ND in UB, or DN for one column; NZ in L1, or ND for one row; and what the cube needs in L0.
        fractal_size: The bytes in a box, if not the usual for the buffer and type.
        pad: `Null`, `Zero`, `Max` or `Min`: what the instructions that pad put outside the valid region.
        addr: In bytes from the start of the buffer. Explicit mode needs it.
    """
    trace, (rows, cols), element = current(), _matrix(shape), dtype_from(dtype)
    space = chosen(memory_space, _SPACES, "memory_space")
    usual = LEFT_LAYOUT[trace.target.arch] if space is Space.L0A else _LAYOUTS.get(space, Layout.ND)
    if space is Space.UB and cols == 1:
        usual = Layout.DN
    elif space is Space.L1 and (rows == 1 or blayout):
        usual = Layout.ND
    layout, padding = _layout(usual, blayout, slayout), chosen(pad, Pad.__members__, "pad")
    fractal_size = fractal_size or (tiles.MX_BOX if element is E8M0 and layout.is_boxed else 512)
    box = chosen(fractal_size, {"32": 32, "512": None, "1024": 1024}, "fractal_size")
    spec = tiles.Tile(space, element, rows, cols, rows, cols, layout, padding, box)
    if problem := spec.problem():
        help = "round the shape up, and give the true size as valid_shape" * (min(rows, cols) > 0)
        raise misuse(f"pto.alloc_tile on {trace.target.name}: {problem}", help, "alignment")
    if addr is None and not trace.places_tiles:
        raise misuse("in explicit mode every tile needs an address", 'give addr=, or use mode="auto"')
    return allocated(spec, valid_region((rows, cols) if valid_shape is None else valid_shape, spec), addr, len(shape))


def allocated(spec: tiles.Tile, valid: Sequence[Index], addr: Index | None = None, rank: int = 2) -> Tile:
    spec = with_valid(spec, valid)
    operands = [] if addr is None else [convert(addr, I64, what="addr")._ssa]
    operands += [as_index(extent, "a valid extent") for extent in valid if None in spec.valid]
    return Tile(builder().value(pto.AllocTileOp, operands, pto.TileType(spec)).value, rank)._remember(valid)


def tile_from(given: Any, what: str) -> Tile:
    if not isinstance(given, Tile):
        raise misuse(f"{what} must be a tile, not {described(given)}")
    return given


def reshape(
    src: Tile,
    *,
    shape: Sequence[int],
    dtype: ElementType | None = None,
    blayout: str | None = None,
    slayout: str | None = None,
    valid_shape: Sequence[Index] | None = None,
) -> Tile:
    """The same bytes as a tile of another shape, type or layout. Nothing is moved. By default all of it is valid."""
    source, (rows, cols) = tile_from(src, "src")._spec, _matrix(shape)
    usual = source.layout if source.layout.is_boxed else Layout.DN if cols == 1 else Layout.ND
    spec = replace(source, rows=rows, cols=cols, layout=_layout(usual, blayout, slayout))
    spec = replace(spec, dtype=dtype_from(dtype) if dtype else source.dtype)
    valid = valid_region((rows, cols) if valid_shape is None else valid_shape, spec)
    spec = with_valid(spec, valid)
    result = Tile(builder().value(pto.ReshapeOp, [src._ssa], pto.TileType(spec)).value, len(shape))
    if source.format.run == spec.format.run:
        # Where lanes stay lanes, a window keeps its parent's pitch.
        if (rows, cols, spec.layout) == (source.rows, source.cols, source.layout):
            result._storage = src._storage
        elif (cols, rows, spec.layout.transposed) == (source.rows, source.cols, source.layout):
            result._storage = src._storage[::-1]
    if None in spec.valid:
        builder().op(pto.SetValidShapeOp, [result._ssa, *(as_index(x, "a valid extent") for x in valid)])
    return result._remember(valid)


def subview(
    src: Tile, offsets: Sequence[Index], sizes: Sequence[int], *, valid_shape: Sequence[Index] | None = None
) -> Tile:
    """A window of a tile, over the same bytes and with the same pitch. By default all of it is valid."""
    source, (rows, cols) = tile_from(src, "src")._spec, _matrix(sizes)
    corner = [0, *listed(offsets, "offsets", 2 if len(listed(offsets, "offsets")) == 2 else src._rank)][-2:]
    spec = replace(source, rows=rows, cols=cols)
    valid = valid_region((rows, cols) if valid_shape is None else valid_shape, spec)
    spec = with_valid(spec, valid)
    operands = [src._ssa, *(as_index(number, "an offset or extent") for number in (*corner, *valid))]
    window = Tile(builder().value(pto.SubviewOp, operands, pto.TileType(spec)).value, len(sizes))
    window._storage = src._storage
    return window._remember(valid)


def assign(tile: Tile, addr: Index) -> None:
    """Move a tile to another address in its buffer. No data moves with it."""
    spec = tile_from(tile, "tile")._spec
    axis = int(spec.layout.is_row_major)
    if tile._storage[axis] != (spec.rows, spec.cols)[axis]:
        tile._refuse("would lose its pitch at another address", "move the whole tile, and then make the window")
    operands = [tile._ssa, convert(addr, I64, what="addr")._ssa]
    builder().op(pto.AssignOp, operands, [tile._value.type])
