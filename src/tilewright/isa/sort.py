"""Sorting. Each instruction makes pairs of a value and its 32-bit index, the largest value first."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import I16, I32, U16, U32
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Effect,
    Instruction,
    Lanes,
    Operand,
    Reach,
    Use,
    always,
    apart,
    dst,
    scalar,
    scratch,
    src,
    switch,
)
from tilewright.isa.rules import placed, same_type, same_valid
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import FLOATS, per_chip
from tilewright.multiples import round_up

SORTED_RUN = 32
"""The lanes that `tsort32` sorts together."""
MERGED_RUNS = 4
PAIR_BYTES = 8
BLOCK_STEP, MOST_MERGES = 64, 255
NO_ROOM_FOR_PAIRS = "dst needs 8 bytes, and idx an index, for each valid lane of src"
BAD_BLOCKS = (
    f"block_len must be a positive multiple of {BLOCK_STEP}, "
    f"and src's valid columns must make up to {MOST_MERGES} whole groups of {MERGED_RUNS} blocks"
)
_LONGEST_STAGED_ROW = 8160


def _descending(pairs: Any, size: int) -> Any:
    """Keys that rise as the values fall, from words that start with values of `size` bytes."""
    bits = pairs.astype(np.uint32).view(np.int32) << (32 - 8 * size)
    return ~(bits ^ ((bits >> 31) & I32.highest))


def _sort_runs(values: Any, index: Any, *, out: Any) -> Any:
    (rows, cols), size = values.shape, values.itemsize
    padding = ((0, 0), (0, -cols % SORTED_RUN))
    bits = np.pad(values, padding, constant_values=-np.inf).view(f"u{size}").reshape(-1, SORTED_RUN)
    indices = np.pad(np.broadcast_to(index, values.shape), padding, constant_values=U32.highest).reshape(bits.shape)
    pairs = bits | (indices.astype(np.uint64) << 32)
    result = np.take_along_axis(pairs, np.lexsort((indices, _descending(bits, size))), 1)
    return result.reshape(rows, round_up(cols, SORTED_RUN)).view(out.dtype)[:, : out.shape[1]]


def _merge_runs(runs: Any, length: int, *, out: Any) -> Any:
    pairs = runs.reshape(-1, MERGED_RUNS * length).view(np.uint64)
    order = np.argsort(_descending(pairs, runs.itemsize), kind="stable")
    return np.take_along_axis(pairs, order, 1).view(out.dtype).reshape(out.shape)


def _merge_lists(*lists: Any, exhausted: bool, out: Any) -> Any:
    (result, executed), parts = out, [part.reshape(-1).view(np.uint64) for part in lists]
    pairs, ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])
    order = np.argsort(_descending(pairs, result.itemsize), kind="stable")
    if exhausted:
        order = order[: np.isin(order, ends - 1).argmax() + 1 if all(map(len, parts)) else 0]
    merged = pairs[order].view(result.dtype)[: result.size]
    result[0, : len(merged)] = merged
    return result, np.bincount(ends.searchsorted(order, "right"), minlength=MERGED_RUNS).astype(executed.dtype)


def _staged_tail(use: Use) -> Tile:
    lanes = use.tile("src").valid_cols or 0
    is_staged_whole = lanes % SORTED_RUN and lanes * use.dtype().size <= _LONGEST_STAGED_ROW
    return Tile.holding(1, round_up(lanes, SORTED_RUN) if is_staged_whole else SORTED_RUN, use.dtype())


def _holds_pairs(use: Use) -> str | None:
    lanes = use.tile("src").valid_cols or 0
    if use.dtype("idx") is not U32:
        return "idx must be ui32"
    if lanes % SORTED_RUN and "tmp" not in use.types:
        return f"without tmp, src must have a multiple of {SORTED_RUN} valid columns"
    # PTOAS takes a dst of this size for f16 too. That is found to be too small when the kernel runs.
    if 2 * lanes > use.tile("dst").cols:
        return NO_ROOM_FOR_PAIRS
    return same_valid("src idx", axes=(1,) if use.tile("idx").valid_rows in (1, None) else (0, 1))(use)


def _in_one_row(use: Use) -> str | None:
    names = " ".join(name for name in use.types if name.startswith(("src", "dst")))
    tall = (name for name in names.split() if use.tile(name).rows != 1)
    return next((f"{name} must have one row" for name in tall), None) or placed(names)(use) or same_type(names)(use)


def _block_length(use: Use) -> str | None:
    return None if use.dtype("block_len").is_integer else "block_len must be an integer"


def _holds_counts(use: Use) -> str | None:
    if "executed" not in use.types:
        return None
    return placed("executed")(use) if use.dtype("executed") in (I16, U16) else "executed must be i16 or ui16"


def _all_lists(use: Use) -> Tile:
    lists = [use.tile(name) for name in use.types if name.startswith("src")]
    return Tile.holding(1, sum(tile.most_cols for tile in lists), use.dtype())


def _merge_of(count: int) -> Instruction:
    executed = Operand("executed", Tile, Effect.WRITE, is_out=True, is_optional=True, reach=Reach.WHOLE)
    merge = f"tw::merge_lists<$exhausted>($dst, $tmp, {', '.join(f'$src{number}' for number in range(count))})"
    return Instruction(
        f"tmrgsort:{count}",
        f"Merge {count} sorted lists of pairs",
        (
            *(src(f"src{number}") for number in range(count)),
            scratch(_all_lists, is_used=always),
            dst(),
            executed,
        ),
        per_chip(FLOATS),
        _merge_lists,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        rules=(_in_one_row, _holds_counts),
        modes=(switch("exhausted"),),
        modes_inside=True,
        cpp=(
            Cpp(f"tw::store_counts($executed, {merge})", lambda use: "executed" in use.types),
            Cpp(merge),
        ),
        notes="dst takes as many of the first pairs as its valid columns hold. It may lie on the lists, as they are "
        "merged into tmp first. With `exhausted`, the merge stops when "
        "a list runs out. PTOAS gives `executed` as a `vector<4xi16>` that no op can read. In a spelling of our own it "
        "is a tile, whose first four lanes count the pairs taken from each list.",
    )


INSTRUCTIONS = (
    Instruction(
        "tsort32",
        "Sort each run of 32 values, with their indices",
        (
            apart(src(reach=Reach.ROW)),
            src("idx", reach=Reach.ROW),
            scratch(_staged_tail, optional=True, is_used=always),
            dst(reach=Reach.WHOLE),
        ),
        per_chip(FLOATS),
        _sort_runs,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        rules=(placed("src idx dst"), same_type("src dst"), _holds_pairs),
        faults=(NO_ROOM_FOR_PAIRS,),
        notes="A pair has 8 bytes: the value, two zero bytes after an f16, then the index. Of equal values the smaller "
        "index comes first. NaNs and the two zeros, whose order the specification leaves open, sort by their bits. One "
        "row of idx serves every row. A short last run is filled up with -inf, here with the largest index.",
    ),
    Instruction(
        "tmrgsort",
        "Merge each four sorted blocks of pairs",
        (apart(src()), scalar("block_len", I32), dst()),
        per_chip(FLOATS),
        _merge_runs,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        rules=(_in_one_row, same_valid("src dst"), _block_length),
        faults=(BAD_BLOCKS,),
        notes="`block_len` counts elements, and not pairs. Of equal values, that of the earlier block comes first.",
    ),
    *map(_merge_of, range(2, MERGED_RUNS + 1)),
)
