"""Sets of bytes in UB, some of them at addresses that only the run will tell."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.common import dtype_of
from tilewright.dialects.fold import constant_of
from tilewright.dtypes import I64
from tilewright.isa.tiles import Layout
from tilewright.passes.analysis.spans import span_of
from tilewright.targets import BLOCK_BYTES, TARGETS, Space

_UNIT = 4
"""The bytes that one bit of a set stands for."""
_UNITS = max(target.room(Space.UB) for target in TARGETS.values()) // _UNIT


class Multiple(NamedTuple):
    value: SSAValue
    factor: int


Base = Multiple | None
Areas = dict[Base, int]
"""For each address, or `None` for the start of UB, a set of units counted from there."""
EVERYTHING: Areas = {None: (1 << _UNITS) - 1}


class Window(NamedTuple):
    """Where the lanes of a matrix lie."""

    base: Base
    offset: int
    bits: int
    """Of a lane."""
    pitch: int | None
    """In bytes. Without one, the lanes have no gaps, and can take any shape."""

    def area(self, rows: int, cols: int, *, only_whole_units: bool = False) -> Areas:
        rows, cols = (rows, cols) if self.pitch else (1, rows * cols)
        units = (cols * self.bits + (0 if only_whole_units else 8 * _UNIT - 1)) // (8 * _UNIT)
        return {self.base: _stripes(rows, units, (self.pitch or 0) // _UNIT) << self.offset // _UNIT}

    def trails(self, other: Window) -> bool:
        """Whether writing lanes here, in order, spares the later lanes of `other`."""
        if self.base != other.base or (self.pitch is None) != (other.pitch is None):
            return False
        return self.offset <= other.offset and self.bits <= other.bits and (self.pitch or 0) <= (other.pitch or 0)


@lru_cache(maxsize=256)
def _stripes(count: int, width: int, pitch: int) -> int:
    return sum((1 << width) - 1 << pitch * stripe for stripe in range(count))


def start_of(tile: SSAValue) -> tuple[Base, int] | None:
    """Of a tile that comes straight from `alloc_tile`."""
    if not isinstance(tile.owner, pto.AllocTileOp) or (address := tile.owner.address) is None:
        return None
    if (number := constant_of(address)) is not None:
        return None, int(number)
    start, offset = (multiple := Multiple(address, 1), 0), 0
    while step := _last_step(multiple.value):
        source, factor, addend = step
        multiple, offset = Multiple(source, multiple.factor * factor), offset + multiple.factor * addend
        if multiple.factor > 0 and offset % BLOCK_BYTES == 0 and 0 <= offset < _UNITS * _UNIT:
            start = multiple, offset
    return start


def _last_step(value: SSAValue) -> tuple[SSAValue, int, int] | None:
    """If the value is another times a constant, plus a constant. All are 64 bits wide, so they wrap alike."""
    op = value.owner
    if not isinstance(op, Operation) or op.name not in ("arith.addi", "arith.muli", "arith.index_cast"):
        return None
    if dtype_of(op.operands[0].type).bits != I64.bits:
        return None
    if len(op.operands) == 1:
        return op.operands[0], 1, 0
    for source, other in (op.operands, op.operands[::-1]):
        if (number := constant_of(other)) is not None:
            return (source, 1, int(number)) if op.name == "arith.addi" else (source, int(number), 0)
    return None


def window_of(tile: SSAValue, rows: int, cols: int, *, is_mask: bool = False) -> Window | None:
    """Of the first rows and columns of a plain tile in UB, if it has as many."""
    spec, start = pto.tile_of(tile), start_of(tile)
    if start is None or spec.space is not Space.UB or spec.dtype.numbers != 1 or spec.layout.is_boxed:
        return None
    size = spec.dtype.size
    if spec.layout is Layout.DN:
        return Window(*start, 8 * size, None) if cols == 1 and rows <= spec.rows and not is_mask else None
    bits, pitch = 1 if is_mask else 8 * size, spec.cols * size
    if rows > spec.rows or cols * bits > 8 * pitch:
        return None
    return Window(*start, bits, None if rows == 1 or cols * bits == 8 * pitch else pitch)


def whole_area(tile: SSAValue) -> Areas:
    spec = pto.tile_of(tile)
    if spec.space is not Space.UB:
        return {}
    start = start_of(tile)
    return Window(*start, 8, None).area(1, spec.bytes) if start else EVERYTHING


def joined(first: Areas, second: Areas) -> Areas:
    return first | {base: units | first.get(base, 0) for base, units in second.items()}


def union(areas: Iterable[Areas]) -> Areas:
    return reduce(joined, areas, {})


def without(areas: Areas, certain: Areas) -> Areas:
    rest = ((base, units & ~certain[base] if base in certain else units) for base, units in areas.items())
    return {base: units for base, units in rest if units}


class Addresses:
    """What is known of a kernel's computed addresses."""

    def __init__(self) -> None:
        self._spans: dict[Multiple, tuple[int, int]] = {}

    def anywhere(self, base: Base, units: int) -> int:
        """The units from the start of UB that these may be."""
        if base is None or not units:
            return units
        if base not in self._spans:
            bounds = (bound * base.factor / _UNIT for bound in span_of(base.value))
            least, most = (int(min(max(bound, -_UNITS), _UNITS)) for bound in bounds)
            self._spans[base] = least, most
        least, most = self._spans[base]
        first, end = least + (units & -units).bit_length() - 1, most + units.bit_length()
        return (1 << max(end, 0)) - (1 << min(max(first, 0), max(end, 0)))

    def may_overlap(self, first: Areas, second: Areas) -> bool:
        return any(
            own & other if base == other_base else self.anywhere(base, own) & self.anywhere(other_base, other)
            for base, own in first.items()
            for other_base, other in second.items()
        )
