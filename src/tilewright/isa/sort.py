"""Sorting. Both instructions make pairs of an f32 value and its 32-bit index, the largest value first.

The chips also sort f16, which is not simulated. Where the specification leaves the order open, of NaNs and of the two
zeros, it is here that of their bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import F32, I32, U32
from tilewright.isa.declaration import Cost, Instruction, Lanes, Use, dst, per_chip, scalar, src
from tilewright.isa.rules import placed, same_type, same_valid

SORTED_RUN = 32
"""The lanes that `tsort32` sorts together."""
MERGED_RUNS = 4


def _descending(values: Any) -> Any:
    """Keys that rise as the values fall."""
    bits = values.view(np.int32)
    return ~(bits ^ (bits >> 31 & I32.highest))


def _sort_runs(values: Any, index: Any, *, out: Any) -> Any:
    runs, indices = values.reshape(-1, SORTED_RUN), index.reshape(-1, SORTED_RUN)
    order = np.lexsort((indices, _descending(runs)))
    pairs = np.stack([np.take_along_axis(x.view(np.uint32), order, 1) for x in (runs, indices)], -1)
    return pairs.view(np.float32).reshape(out.shape)


def _merge_runs(runs: Any, length: int, *, out: Any) -> Any:
    pairs = runs.reshape(-1, MERGED_RUNS * length // 2, 2)
    order = np.argsort(_descending(pairs[..., 0]), kind="stable")
    return np.take_along_axis(pairs, order[..., None], 1).reshape(out.shape)


def _holds_pairs(use: Use) -> str | None:
    lanes = use.tile("src").valid_cols or 0
    if use.dtype("idx") is not U32:
        return "idx must be ui32"
    if lanes % SORTED_RUN or 2 * lanes > use.tile("dst").cols:
        return f"src must have a multiple of {SORTED_RUN} valid columns, and dst room for twice as many"
    return None


def _merges_one_row(use: Use) -> str | None:
    if use.dtype("length") is not I32:
        return "length must be i32"
    return None if use.tile("src").rows == use.tile("dst").rows == 1 else "src and dst must have one row"


INSTRUCTIONS = (
    Instruction(
        "tsort32",
        "Sort each run of 32 values, with their indices",
        (src(), src("idx"), dst()),
        per_chip({F32}),
        _sort_runs,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        rules=(placed("src idx dst"), same_type("src dst"), same_valid("src idx"), _holds_pairs),
    ),
    Instruction(
        "tmrgsort",
        "Merge each four sorted runs of pairs; a run's length counts elements, and is a multiple of 64",
        (src(), scalar("length"), dst()),
        per_chip({F32}),
        _merge_runs,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        rules=(placed("src dst"), same_type("src dst"), same_valid("src dst"), _merges_one_row),
    ),
)
