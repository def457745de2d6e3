"""Loads and stores of tiles and scalars. None performs an access outside the pointer's allocation.

A view is moved in *plates*: the matrices that the last axis of its rows and the last of its columns make.
"""

from __future__ import annotations

from functools import partial, reduce

from tilewright.isa.tiles import BOX_LINES, Pad
from tilewright.isa.transfer import BEYOND_THE_VIEW, NOT_CONTIGUOUS
from tilewright.native import faults
from tilewright.native.abi import Region
from tilewright.native.arithmetic.numbers import storage_type
from tilewright.native.emit import BIT, Value, Variable
from tilewright.native.helpers import scale_loads
from tilewright.native.helpers.accumulating import combine_rows, write
from tilewright.native.helpers.copying import PAIR, converter, copy
from tilewright.native.helpers.fixpipe import drained
from tilewright.native.helpers.operands import Body, Call, Matrix
from tilewright.native.helpers.padding import pad_to_blocks
from tilewright.native.helpers.views import Axis, Memory, product
from tilewright.native.memory import bounds, foresight, links

_SANE_STRIDE = 1 << 40
"""Below this, no product of a stride and a tile's extent overflows."""
_PREFETCH_ROWS = 8
_LONGEST_FORESEEN = 1 << 16


def load(call: Call) -> None:
    transfer(call, call.tile("dst"), Memory.of(call, "src"), writes=False)
    if call.format("dst").pad is not Pad.NULL and not call.format("dst").layout.is_boxed:
        pad_to_blocks(call, "dst")


def store(call: Call) -> None:
    kind, tile, zero = call.modes["atomicType"].removeprefix("atomic_"), call.tile("src"), call.f.long(0)
    transfer(call, drained(call, zero, zero, tile.rows, tile.cols), Memory.of(call, "dst"), writes=True, atomic=kind)


def prefetch(call: Call) -> None:
    tile, memory = call.tile("dst"), Memory.of(call, "src")
    common = tile.sized(tile.rows.min(memory.rows.length), tile.cols.min(memory.cols.length))
    transfer(call, common, memory, writes=False)


def load_scalar(call: Call) -> Value:
    memory = Memory.of(call, "ptr")
    return memory.element(call.scalar("offset"), writes=False).load(storage_type(memory.dtype))


def store_scalar(call: Call) -> None:
    Memory.of(call, "ptr").element(call.scalar("offset"), writes=True).store(call.scalar("value"))


def transfer(call: Call, tile: Matrix, memory: Memory, *, writes: bool, atomic: str = "none") -> None:
    """Moves what lies in both the valid region and the view. A view of as many elements is taken row after row."""
    f, is_of_scales = call.f, tile.run == PAIR and not writes
    memory = (memory if is_of_scales else memory.with_rows_joined()).resolved()

    def by_plates() -> None:
        for left, plate_cols, col_offset in memory.cols.pieces(tile.cols):
            for top, plate_rows, row_offset in memory.rows.pieces(tile.rows):
                part = tile.starting_at(top, left).sized(plate_rows, plate_cols)
                _move_plate(call, part, memory, row_offset + col_offset, writes, atomic)

    at_once = partial(scale_loads.load, call, tile, memory, by_plates) if is_of_scales else by_plates
    with f.when((tile.rows > 0) & (tile.cols > 0)):
        is_simple = Variable(f.constant(0, BIT))
        with f.when((tile.rows <= memory.rows.length) & (tile.cols <= memory.cols.length), likely=True):
            axes = _contiguous_axes(call, memory, tile.rows, tile.cols)
            is_simple.value = _is_inside(memory, axes, writes) & _keeps_to_boxes(tile, memory)
        f.either(is_simple.value, at_once, partial(_move_elements, call, tile, memory, writes, atomic))


def _contiguous_axes(call: Call, memory: Memory, rows: Value, cols: Value) -> list[Axis]:
    """Those of so many rows and columns of the view. It is a fault if the innermost has gaps."""
    down, across = memory.rows.cut_to(rows), memory.cols.cut_to(cols)
    run = (across if memory.layout.runs_along_rows else down)[-1]
    call.require(run.stride.eq(1) | run.size.eq(1), NOT_CONTIGUOUS)
    return [*down, *across]


def _move_elements(call: Call, tile: Matrix, memory: Memory, writes: bool, atomic: str) -> None:
    f, height, width = call.f, memory.rows.length, memory.cols.length
    is_whole, convert = product([height, width]).eq(tile.rows * tile.cols), converter(call, tile.dtype, memory.dtype)
    with f.when(~is_whole & ((tile.rows > height) | (tile.cols > width))):
        faults.report_beyond_view(call.task, call.site_of(BEYOND_THE_VIEW), (tile.rows, tile.cols), (height, width))
    rows, cols = is_whole.where(height, tile.rows.min(height)), is_whole.where(width, tile.cols.min(width))
    with f.when((rows > 0) & (cols > 0)):
        _contiguous_axes(call, memory, rows, cols)
        for row, row_offset in memory.rows.positions(rows):
            for col, col_offset in memory.cols.positions(cols):
                number = row * is_whole.where(width, tile.cols) + col
                lane = tile.at(number // tile.cols, number % tile.cols)
                address = memory.element(row_offset + col_offset, writes=writes)
                if writes:
                    write(call, atomic, address, memory.dtype, convert(lane.load(storage_type(tile.dtype))))
                else:
                    lane.store(address.load(storage_type(memory.dtype)))


def _is_inside(memory: Memory, axes: list[Axis], writes: bool) -> Value:
    size, reaches = memory.dtype.size, [(axis.size - 1) * axis.stride for axis in axes]
    start = memory.offset + sum(reach.min(0) for reach in reaches) * size
    end = memory.offset + (sum(reach.max(0) for reach in reaches) + 1) * size
    are_sane = ((stride + _SANE_STRIDE).below(2 * _SANE_STRIDE) | extent.eq(1) for extent, stride in axes)
    return reduce(Value.__and__, are_sane, bounds.holds(links.backing(memory.region), start, end, writes=writes))


def _keeps_to_boxes(tile: Matrix, memory: Memory) -> Value | bool:
    """Whether each plate starts where a run of the tile does, or in a tile of scales a box."""
    across, along = memory.spans_for(tile)
    steps = [(along, tile.run), (across, BOX_LINES if tile.run == PAIR else None)]
    checks = [
        (span.axes[-1].size % step).eq(0) | span.outer.length.eq(1) for span, step in steps if step and span.outer.axes
    ]
    return reduce(Value.__and__, checks) if checks else True


def _plate(memory: Memory, offset: Value) -> Matrix:
    """The one that starts `offset` elements in."""
    (rows, row_stride), (cols, col_stride) = memory.rows.axes[-1], memory.cols.axes[-1]
    along_rows, size = memory.layout.runs_along_rows, memory.dtype.size
    start = memory.region.follow(Region.base) + (memory.offset + offset * size)

    def at(row: Value, col: Value) -> Value:
        return start + (row * row_stride + col if along_rows else col * col_stride + row) * size

    return Matrix(at, memory.dtype, along_rows, None, rows, cols)


def _move_plate(call: Call, tile: Matrix, memory: Memory, offset: Value, writes: bool, atomic: str) -> None:
    plate, size = _plate(memory, offset), memory.dtype.size
    stride = (memory.rows if plate.along_rows else memory.cols).axes[-1].stride
    if not plate.along_rows:
        tile, plate = tile.transposed, plate.transposed
    runs = links.Runs(plate.start, tile.cols * size, tile.rows, stride * size)
    with links.reached(call.task, memory.region, runs, writes=writes, is_atomic=atomic != "none"):
        if atomic == "none":
            _copy_rows(call, tile, plate, stride, memory.layout.is_boxed, writes)
        else:
            combine_rows(call, atomic, tile, plate, stride)


def _copy_rows(call: Call, tile: Matrix, plate: Matrix, stride: Value, is_boxed: bool, writes: bool) -> None:
    f, size = call.f, plate.dtype.size
    distance, start = Variable(stride * _PREFETCH_ROWS * size), plate.start
    length = ((tile.rows - 1) * stride + tile.cols) * size
    with f.when(tile.rows.eq(1) | (stride.eq(tile.cols) & (length <= _LONGEST_FORESEEN))):
        distance.value = foresight.distance_to_fetch(call.task, call.site, start, length, writes=writes)
    ahead = distance.value

    def look_ahead(row: Value, col: Value, lanes: int) -> None:
        for line in range(0, lanes * size if lanes > 1 else 0, foresight.LINE):
            f.prefetch(plate.at(row, col) + ahead + line)

    source, result = (tile, plate) if writes else (plate, tile)
    is_straight = tile.along_rows and tile.dtype.size == size
    general = partial(copy, call, source, result, tile.rows, tile.cols, look_ahead if tile.along_rows else None)
    if tile.along_rows and not tile.run:
        f.either(tile.cols.eq(1), partial(_copy_column, call, source, result, tile.rows), general)
    elif tile.run == PAIR and not writes:
        scale_loads.load_plate(call, tile, plate)
    elif tile.run and is_straight and is_boxed:
        is_stacked = stride.eq(tile.run) & tile.cols.eq(tile.run)
        f.either(is_stacked, partial(_copy_boxes, call, source, result, tile.rows, tile.run), general)
    else:
        general()


def _copy_column(call: Call, source: Matrix, result: Matrix, rows: Value) -> None:
    """That is how a row with gaps is moved."""
    zero, convert = call.f.long(0), converter(call, source.dtype, result.dtype)
    for row in call.f.count(rows):
        result.at(row, zero).store(convert(source.load(row, zero)))


def _copy_boxes(call: Call, source: Matrix, result: Matrix, rows: Value, run: int) -> None:
    """A column of boxes, which on both sides is one run of bytes."""
    zero = call.f.long(0)
    for row, lines in call.f.chunks(rows, (4, 1)):
        result.at(row, zero).store(source.load(row, zero, lines * run))


BODIES: dict[str, Body] = {
    "tload": load,
    "tprefetch": prefetch,
    **dict.fromkeys(("tstore", "tstore:scalar", "tstore_fp"), store),
    "load_scalar": load_scalar,
    "store_scalar": store_scalar,
}
