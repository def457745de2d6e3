"""Rows of f32 without NaN, sorted by the instructions that sort and merge."""

from __future__ import annotations

import math

from tilewright.dialects import tt
from tilewright.dtypes import F32, I32, U32
from tilewright.isa.sort import MERGED_RUNS, SORTED_RUN
from tilewright.passes.select.lookups import Indices
from tilewright.passes.select.storing import fill, stored
from tilewright.passes.select.values import Selection, Stored


def sort(selection: Selection, op: tt.SortOp) -> Stored:
    """Each row is padded until its runs merge evenly. The values are then gathered from the pairs, in either order."""
    builder, source = selection.builder, stored(selection, selection.vector(op.source))
    result, size, runs = selection.allocate(source.shape, F32), source.dims[-1], [SORTED_RUN]
    while runs[-1] < size:
        runs.append(runs[-1] * MERGED_RUNS)
    lanes = Indices.counting(builder, 0, size)
    places = lanes * 2 if op.descending else lanes * -2 + 2 * (size - 1)
    padded = selection.allocate((runs[-1],), F32)
    fill(selection, padded, builder.constant(-math.inf, F32))
    for row in builder.count(source.spec.rows):
        builder.emit("tmov", source.rows(row, 1), builder.clipped(padded.tile, 1, size))
        # Nothing reads the indices, so any tile of their size serves.
        pairs = selection.allocate((2 * runs[-1],), F32).tile
        builder.emit("tsort32", padded.tile, builder.viewed_as(padded.tile, U32), pairs)
        for run in runs[:-1]:
            shorter, pairs = pairs, selection.allocate((2 * runs[-1],), F32).tile
            builder.emit("tmrgsort", shorter, builder.constant(2 * run, I32), pairs)
        builder.emit("tgather", pairs, places.tile, result.rows(row, 1))
    return result
