"""The scalar unit's access to single elements, of tiles and of global memory."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn

from tilewright.dtypes import INDEX
from tilewright.isa import INSTRUCTIONS
from tilewright.isa.tiles import Layout
from tilewright.pto.calls import emit
from tilewright.pto.handles import Tile
from tilewright.pto.memory import Index, Pointer
from tilewright.pto.scalars import Scalar, convert, known
from tilewright.pto.tracing import described, misuse


@dataclass(frozen=True, eq=False)
class Element:
    """A place in a tile. Adding to it counts elements in the order of storage."""

    _tile: Tile
    _offset: Index

    def __add__(self, offset: Index) -> Element:
        if not isinstance(offset, Scalar | Integral):
            self._is_no_number()
        return Element(self._tile, self._offset + convert(offset, INDEX, what="an offset"))

    def _is_no_number(self, *others: object) -> NoReturn:
        raise misuse("tile[row, col] is a place, not a number", "read it with pto.load(tile[row, col])")

    __bool__ = __float__ = __index__ = __neg__ = __abs__ = _is_no_number
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _is_no_number
    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _is_no_number
    __floordiv__ = __mod__ = __and__ = __or__ = __lshift__ = __rshift__ = _is_no_number
    __hash__ = object.__hash__


def element_at(tile: Tile, position: Any) -> Element:
    indices, spec = position if isinstance(position, tuple) else (position,), tile._spec
    if len(indices) not in (tile._rank, 2) or any(isinstance(index, slice) for index in indices):
        spelling = "tile[col]" if tile._rank == 1 else "tile[row, col]"
        raise misuse(f"an element of {tile} is written {spelling}", "for a window there is pto.tile.subview")
    # In a narrower type, the offset could wrap.
    row, col = (convert(index, INDEX, what="an index") for index in (0, *indices)[-2:])
    if not (0 <= (known(row) or 0) < spec.rows and 0 <= (known(col) or 0) < spec.cols):
        raise misuse(f"that element lies outside {tile}", kind="bad-extent")
    rows, cols = tile._storage
    return Element(tile, col * rows + row if spec.layout is Layout.DN else row * cols + col)


def _place(given: Any, offset: Index) -> tuple[Tile | Pointer, Index]:
    if isinstance(given, Element):
        return given._tile, given._offset + offset
    if not isinstance(given, Pointer):
        raise misuse(f"expected a pointer or tile[row, col], not {described(given)}", "tiles move by pto.tile.load")
    return given, offset


def load(ptr: Pointer | Element, offset: Index = 0) -> Scalar:
    """One element: `pto.load(pointer, offset)` or `pto.load(tile[row, col])`."""
    holder, offset = _place(ptr, offset)
    form, name = ("tgetval", "src") if isinstance(holder, Tile) else ("load_scalar", "ptr")
    element: Scalar = emit(INSTRUCTIONS[form], {name: holder, "offset": offset}, {})
    return element


def store(value: Scalar | float, ptr: Pointer | Element, offset: Index = 0) -> None:
    """One element: `pto.store(value, pointer, offset)` or `pto.store(value, tile[row, col])`."""
    holder, offset = _place(ptr, offset)
    form, name = ("tsetval", "dst") if isinstance(holder, Tile) else ("store_scalar", "ptr")
    emit(INSTRUCTIONS[form], {name: holder, "offset": offset, "value": value}, {})
