"""Helpers that sort pairs of an f32 value and its index."""

from __future__ import annotations

from functools import reduce

from tilewright.dtypes import I32, I64
from tilewright.isa.sort import MERGED_RUNS, SORTED_RUN
from tilewright.native.emit import LONG, WORD, Value, Variable
from tilewright.native.helpers.operands import Call


def _key(bits: Value, tie_break: Value) -> Value:
    """Rises as the value falls, and then with the tie break."""
    return (~(bits ^ (bits >> 31 & I32.highest))).resized(LONG) << 32 | tie_break


def sort_runs(call: Call) -> None:
    """A pair's place is the number of pairs that come before it."""
    f, values, indices, result = call.f, call.tile("src"), call.tile("idx"), call.tile("dst")
    rows, cols = call.confined("idx", values.rows, values.cols)
    rows, room = call.confined("dst", rows, cols * 2)

    def keys(row: Value, col: Value, lanes: int | None) -> Value:
        return _key(values.at(row, col).load(WORD, lanes), indices.load(row, col, lanes).resized(LONG, signed=False))

    for row in f.count(rows):
        for first in f.count(room // 2 & -SORTED_RUN, step=SORTED_RUN):
            run = keys(row, first, SORTED_RUN)
            for lane in f.count(SORTED_RUN):
                own = keys(row, first + lane, None)
                is_ahead = (run < own) | (run.eq(own) & (f.lane_numbers(LONG, SORTED_RUN) < lane))
                place = (first + is_ahead.bits_as(WORD).intrinsic("ctpop").resized(LONG)) * 2
                result.at(row, place).store(values.load(row, first + lane))
                result.at(row, place + 1).store(indices.load(row, first + lane))


def merge_runs(call: Call) -> None:
    f, zero, source, result = call.f, call.f.long(0), call.tile("src"), call.tile("dst")
    rows, cols = call.confined("dst", source.rows, source.cols)
    length = (call.scalar("length").resized(LONG) & -2).max(2)
    for first in f.count(cols // (length * MERGED_RUNS) * rows):
        start = first * length * MERGED_RUNS
        heads = [(Variable(start + length * run), start + length * (run + 1)) for run in range(MERGED_RUNS)]
        for place in f.count(start + length * MERGED_RUNS, start=start, step=2):
            # The key of each run's first pair ends in that pair's position.
            candidates = (
                (head.value < end).where(_key(source.at(zero, head.value).load(WORD), head.value), I64.highest)
                for head, end in heads
            )
            best = reduce(Value.min, candidates) & I32.highest
            result.at(zero, place).store(source.at(zero, best).load(LONG))
            for head, end in heads:
                head.value += (head.value.eq(best) & (best < end)).where(2, 0)
