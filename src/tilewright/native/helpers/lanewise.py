"""Helpers that compute each lane of a vector tile from the matching lanes of their inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from llvmlite import ir

from tilewright.dtypes import DType
from tilewright.isa.declaration import Effect, Instruction
from tilewright.native.arithmetic.formats import converted
from tilewright.native.arithmetic.numbers import LANE_EXPRESSIONS, compare
from tilewright.native.emit import BIT, WORD, Value, vector_of
from tilewright.native.helpers.operands import Body, Call, Expression, Expressions, Matrix

UNROLL = 4
_LONG_EXPRESSIONS = ("fmod", "rem", "pow")
"""Unrolling or fusing these would only take longer to compile."""
Reader = Callable[[Value, int], Value]
"""From a column and a number of lanes to those lanes of the current row."""


class Feed(NamedTuple):
    """Where an input's raw bits come from, and for how many rows and columns of the result it has room."""

    for_row: Callable[[Value], Reader]
    rows: Value | None = None
    cols: Value | None = None


def own_lanes(call: Call, name: str) -> Feed:
    if isinstance(call.kinds[name], DType):
        return everywhere(call.scalar(name))
    tile = call.tile(name)
    return Feed(lambda row: partial(tile.load, row), *call.extents(name))


def everywhere(value: Value) -> Feed:
    return Feed(lambda row: lambda col, lanes: value.spread(lanes))


def first_column(call: Call, name: str) -> Feed:
    tile = call.tile(name)

    def for_row(row: Value) -> Reader:
        value = tile.load(row, call.f.long(0))
        return lambda col, lanes: value.spread(lanes)

    return Feed(for_row, call.extents(name)[0])


def _number(call: Call, name: str, bits: Value, dtype: DType) -> Value:
    """An input's bits, as `dtype`'s. Only a scalar can be of another type."""
    if not isinstance(given := call.kinds[name], DType) or given is dtype:
        return bits
    return call.narrowed(converted(call.widened(bits.lane(0), given), given, dtype), dtype).spread(bits.lanes)


def is_before(limit: Value, col: Value, lanes: int) -> Value:
    """For each lane from `col` on."""
    return col.f.lane_numbers(WORD, lanes) < (limit - col).resized(WORD)


def store_rows(
    call: Call,
    results: Sequence[Matrix],
    row: Value,
    lanes_at: Callable[[Value, int], Sequence[Value]],
    unroll: int = UNROLL,
) -> None:
    """Buffers end in a gap, so the last vector may overhang. Its spare lanes are written back unchanged."""
    f, width, cols = call.f, call.cpu.lanes, results[0].cols
    done = cols & -(width * unroll)
    for col in f.count(done, step=width * unroll):
        for result, lanes in zip(results, lanes_at(col, width * unroll), strict=True):
            result.at(row, col).store(lanes)
    for col in f.count(cols, start=done, step=width):
        for result, lanes in zip(results, lanes_at(col, width), strict=True):
            result.at(row, col).store(is_before(cols, col, width).where(lanes, result.load(row, col, width)))


def store_row(call: Call, result: Matrix, row: Value, lanes_at: Reader, unroll: int = UNROLL) -> None:
    store_rows(call, [result], row, lambda col, lanes: [lanes_at(col, lanes)], unroll)


def _covered(region: Matrix, feeds: Iterable[Feed]) -> Matrix:
    """The part of a valid region that every operand has room for. Valid extents given at run time may disagree."""
    rows, cols = region.rows, region.cols
    for feed in feeds:
        rows = rows if feed.rows is None else rows.min(feed.rows)
        cols = cols if feed.cols is None else cols.min(feed.cols)
    return region.sized(rows, cols)


def inputs_of(instruction: Instruction) -> list[str]:
    return [operand.name for operand in instruction.operands if operand.effect != Effect.WRITE]


def map_lanes(call: Call, expression: Expression, unroll: int = UNROLL, **feeds: Feed) -> None:
    """Into `dst`. By default an input gives its own lanes."""
    inputs = [feeds.get(name) or own_lanes(call, name) for name in inputs_of(call.instruction)]
    result = _covered(call.tile("dst"), inputs)
    for row in call.f.count(result.rows):
        readers = [feed.for_row(row) for feed in inputs]

        def lanes_at(col: Value, lanes: int, readers: list[Reader] = readers) -> Value:
            return expression(*(read(col, lanes) for read in readers))

        store_row(call, result, row, lanes_at, unroll)


def lane_expression(call: Call, stem: str, dtype: DType) -> Expression:
    return lambda *bits: call.narrowed(LANE_EXPRESSIONS[stem](dtype, *(call.widened(x, dtype) for x in bits)), dtype)


def _arithmetic(stem: str, call: Call) -> Expression:
    names, dtype = inputs_of(call.instruction), call.dtype("dst")
    source = call.dtype(call.instruction.typed_by or names[0])

    def expression(*bits: Value) -> Value:
        values = (
            call.widened(_number(call, name, x, source), dtype if name == "dst" else source)
            for name, x in zip(names, bits, strict=True)
        )
        return call.narrowed(LANE_EXPRESSIONS[stem](dtype, *values), dtype)

    return expression


def _compute(stem: str, call: Call) -> None:
    is_long = stem in _LONG_EXPRESSIONS or (stem in ("div", "recip") and not call.dtype("dst").is_float)
    map_lanes(call, _arithmetic(stem, call), 1 if is_long else UNROLL)


def _choice(call: Call) -> Expression:
    names, dtype = inputs_of(call.instruction)[1:], call.dtype("dst")
    return lambda mask, *sides: mask.where(*(_number(call, *side, dtype) for side in zip(names, sides, strict=True)))


def load_bits(start: Value, col: Value, lanes: int) -> Value:
    """Of the row of a mask at `start`."""
    return (start + col // 8).load(ir.IntType(lanes)).bits_as(vector_of(BIT, lanes))


def store_bits(start: Value, col: Value, bits: Value) -> None:
    (start + col // 8).store(bits.bits_as(ir.IntType(bits.lanes)))


def _select(call: Call) -> None:
    mask, (rows, cols) = call.tile("mask"), call.extents("mask")
    bits = Feed(lambda row: partial(load_bits, mask.at(row, call.f.long(0))), rows, cols * mask.dtype.bits)
    map_lanes(call, _choice(call), mask=bits)


def _comparison(call: Call) -> Expression:
    first, second = inputs_of(call.instruction)
    mode, dtype = call.modes["cmpMode"], call.dtype(first)
    return lambda a, b: compare(mode, dtype, *(call.widened(x, dtype) for x in (a, _number(call, second, b, dtype))))


def _compare(call: Call) -> None:
    f, zero, mask, width = call.f, call.f.long(0), call.tile("dst"), call.cpu.lanes
    (first, second), (rows, cols) = inputs_of(call.instruction), call.extents("dst")
    is_one_element = call.instruction.name == "tcmps:tile"
    other = everywhere(call.tile(second).load(zero, zero)) if is_one_element else own_lanes(call, second)
    source = _covered(call.tile(first), [other])
    count = source.cols.min(cols * mask.dtype.bits)
    for row in f.count(source.rows.min(rows)):
        start, readers = mask.at(row, zero), (partial(source.load, row), other.for_row(row))
        for col, lanes in f.chunks(count, (width * UNROLL, width)):
            store_bits(start, col, _comparison(call)(*(read(col, lanes) for read in readers)))
        # Lanes past the region may hold anything. Zeros complete the last byte, and later bytes stay as they are.
        for col in f.count(count, start=count & -width, step=width):
            bits = _comparison(call)(*(read(col, width) for read in readers)) & is_before(count, col, width)
            store_bits(start, col, is_before((count + 7) & -8, col, width).where(bits, load_bits(start, col, width)))


_STEMS = {f"t{stem}{form}": stem for stem in LANE_EXPRESSIONS for form in ("", "s", "s:reversed")}
"""Each name that an instruction with a lane expression could have, so that a new one needs no entry here."""
BODIES: dict[str, Body] = {
    **{name: partial(_compute, stem) for name, stem in _STEMS.items()},
    **dict.fromkeys(("tcmp", "tcmps", "tcmps:tile"), _compare),
    **dict.fromkeys(("tsel", "tsels"), _select),
}
EXPRESSIONS: Expressions = {
    **{name: partial(_arithmetic, stem) for name, stem in _STEMS.items() if stem not in _LONG_EXPRESSIONS},
    **dict.fromkeys(("tcmp", "tcmps"), _comparison),
    **dict.fromkeys(("tsel", "tsels"), _choice),
}
