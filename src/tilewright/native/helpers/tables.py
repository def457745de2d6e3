"""Helpers that touch global memory by index. None performs an access outside the pointer's allocation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tilewright.isa.tables import NOT_DENSE, TOO_FEW_INDICES
from tilewright.isa.tiles import View
from tilewright.isa.view_layouts import ViewLayout
from tilewright.native.abi import Region
from tilewright.native.arithmetic.numbers import storage_type
from tilewright.native.emit import LONG, WORD, Value
from tilewright.native.helpers.accumulating import write
from tilewright.native.helpers.operands import Body, Call, Matrix
from tilewright.native.helpers.transfer import transfer
from tilewright.native.helpers.views import Axis, Memory, Span, product


def _index_reader(call: Call, tile: Matrix, *, by_rows: bool) -> Callable[[Value, Value], Value]:
    """From a lane of the tile to its index. The indices of rows are one line."""
    if isinstance(call.kinds["idx"], View):
        memory = Memory.of(call, "idx").resolved()
        everything = Span([*memory.rows.axes, *memory.cols.axes])
        has_lanes = (tile.rows <= memory.rows.length) & (tile.cols <= memory.cols.length)
        call.require(tile.rows <= everything.length if by_rows else has_lanes, TOO_FEW_INDICES)

        def read(row: Value, col: Value) -> Value:
            offset = everything.offset(row) if by_rows else memory.rows.offset(row) + memory.cols.offset(col)
            return memory.element(offset, writes=False).load(WORD)

    else:
        indices, (rows, cols), zero = call.tile("idx"), call.extents("idx"), call.f.long(0)
        if by_rows:
            indices, rows = (indices.transposed, cols) if indices.along_rows else (indices, rows)
        call.require((tile.rows <= rows) if by_rows else (tile.rows <= rows) & (tile.cols <= cols), TOO_FEW_INDICES)

        def read(row: Value, col: Value) -> Value:
            return indices.load(row, zero if by_rows else col)

    return lambda row, col: read(row, col).resized(LONG, signed=False)


def _look_up(
    index: Value, count: Value, policy: str, found: Callable[[Value], None], missed: Callable[[], None]
) -> None:
    f = index.f
    if policy == "undefined":
        found(index)
    elif policy in ("clamp", "wrap"):
        f.either(count > 0, lambda: found(index.min(count - 1) if policy == "clamp" else index % count), missed)
    else:
        f.either(index < count, lambda: found(index), missed)


def _require_dense(call: Call, memory: Memory) -> None:
    expected = call.f.long(1)
    for size, stride in reversed(memory.axes.values()):
        call.require(stride.eq(expected) | (size <= 1), NOT_DENSE)
        expected = expected * size


def _nonempty(span: Span) -> Span:
    return Span([Axis(size.max(1), stride) for size, stride in span.axes])


def _safe_indices(memory: Memory, count: Value, *, writes: bool) -> tuple[Value, Value, Value]:
    """The host address of a dense table, and the first and the number of the indices that lie in its allocation."""
    region, offset, shift = memory.region, memory.offset, memory.dtype.size.bit_length() - 1
    first = (-(offset >> shift)).max(0)
    end = count.min((region[Region.writable_size if writes else Region.size] - offset) >> shift)
    return region.follow(Region.base) + offset, first, (end - first).max(0)


def by_index(call: Call, *, writes: bool) -> None:
    f, tile, memory = call.f, call.tile("src" if writes else "dst"), Memory.of(call, "mem").resolved()
    policy, atomic = call.modes["scatterOob" if writes else "gatherOob"], call.modes.get("scatterAtomicOp", "none")
    by_rows, element = call.modes["coalesce"] == "row", storage_type(tile.dtype)
    height, width, down, across = memory.rows.length, memory.cols.length, _nonempty(memory.rows), _nonempty(memory.cols)

    def clear(row: Value, col: Value) -> None:
        if not writes:
            tile.at(row, col).store(f.constant(0, element))

    def move_element(row: Value, col: Value, index: Value) -> None:
        if memory.layout is not ViewLayout.ND:
            index = down.offset(index // width.max(1)) + across.offset(index % width.max(1))
        move_lane(row, col, memory.element(index, writes=writes))

    def move_lane(row: Value, col: Value, address: Value) -> None:
        if writes:
            write(call, atomic, address, tile.dtype, tile.load(row, col))
        else:
            tile.at(row, col).store(address.load(element))

    def move_row(row: Value, index: Value) -> None:
        line = tile.starting_at(row, f.long(0)).sized(f.long(1), tile.cols)
        transfer(call, line, memory.row_at(down.offset(index)), writes=writes, atomic=atomic)

    def clear_row(row: Value) -> None:
        for col in f.count(tile.cols):
            clear(row, col)

    with f.when((tile.rows > 0) & (tile.cols > 0)):
        index_of = _index_reader(call, tile, by_rows=by_rows)
        if by_rows:
            for row in f.count(tile.rows):
                _look_up(index_of(row, row), height, policy, partial(move_row, row), partial(clear_row, row))
        else:
            if memory.layout is ViewLayout.ND:
                _require_dense(call, memory)
            count = product([height, width])
            start, first, safe = _safe_indices(memory, count, writes=writes)
            for row in f.count(tile.rows):
                for col in f.count(tile.cols):
                    index, found = index_of(row, col), partial(move_element, row, col)
                    with_care = partial(_look_up, index, count, policy, found, partial(clear, row, col))
                    if memory.layout is ViewLayout.ND:
                        at_once = partial(move_lane, row, col, start + index * tile.dtype.size)
                        f.either((index - first).below(safe), at_once, with_care, likely=True)
                    else:
                        with_care()


BODIES: dict[str, Body] = {
    "mgather": partial(by_index, writes=False),
    "mgather:cube": partial(by_index, writes=False),
    "mscatter": partial(by_index, writes=True),
}
