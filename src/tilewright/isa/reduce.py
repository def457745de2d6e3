"""Reductions along rows and columns, to a value, its index or both, and the sum of neighbouring lanes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from tilewright.dtypes import BF16, I16, I32, U16, U32, DType
from tilewright.isa.declaration import Cost, Cpp, Instruction, Lanes, Rule, Use, dst, scratch, src, switch
from tilewright.isa.rules import alike, column_of, placed, same_type, same_valid, typed
from tilewright.isa.tiles import Layout, Tile
from tilewright.isa.type_sets import ARITHMETIC, BYTES, EVERY_TYPE, FLOATS, INTEGERS, UP_TO_32_BITS, WIDE, per_chip
from tilewright.multiples import ceil_div, round_up
from tilewright.targets import REPEAT_BYTES, Space

_A_COLUMN, _A_ROW = "src.rows 1", "1 dst.cols"
_ANY_ORDER = "The order of the lanes is unspecified. 16-bit floats are accumulated in f32 here."
_SKIPS_NAN = "NaNs are passed over; the specification leaves them open."


def _tree_scratch(use: Use) -> Tile:
    """The first level of the tree folds each row's repeats in pairs. A tile as large as the source always serves."""
    source = use.tile("src")
    repeat = REPEAT_BYTES // source.dtype.size
    if source.cols <= repeat:
        return Tile.holding(1, min(repeat, source.rows * source.cols), source.dtype)
    return Tile.holding(source.rows, round_up(source.cols // 2, repeat), source.dtype)


def _one_column(name: str) -> tuple[Rule, ...]:
    return placed(name, Space.UB, Layout.ND, Layout.DN), column_of(name, "src")


def _one_row(name: str) -> tuple[Rule, ...]:
    return placed(name), same_valid(f"src {name}", axes=(1,))


def _of_rows(name: str, summary: str, combine: np.ufunc, on_a5: Collection[DType], notes: str) -> Instruction:
    return Instruction(
        name,
        f"{summary} of each row",
        (src(), scratch(_tree_scratch), dst()),
        per_chip(ARITHMETIC, on_a5),
        lambda x, out: combine.reduce(x, axis=1, keepdims=True, dtype=x.dtype),
        Lanes.ROW,
        Cost.REDUCTION,
        rules=(placed("src"), same_type("src dst"), *_one_column("dst")),
        region=_A_COLUMN,
        notes=notes,
    )


def _of_columns(name: str, summary: str, combine: np.ufunc, on_a5: Collection[DType], notes: str) -> Instruction:
    return Instruction(
        name,
        f"{summary} of each column",
        (src(), dst()),
        per_chip(ARITHMETIC, on_a5),
        lambda x, out: combine.reduce(x, axis=0, keepdims=True, dtype=x.dtype),
        Lanes.COLUMN,
        Cost.REPEATS,
        rules=(placed("src"), same_type("src dst"), *_one_row("dst")),
        region=_A_ROW,
        notes=notes,
    )


def _column_sums(x: Any, *, isBinary: bool, out: Any) -> Any:
    while isBinary and len(x) > 1:
        odd, x = x[len(x) & ~1 :], x[:-1:2] + x[1::2]
        x[len(x) - len(odd) :] += odd
    return np.add.reduce(x, axis=0, keepdims=True, dtype=x.dtype)


def _half_the_rows(use: Use) -> Tile:
    source = use.tile("src")
    return Tile.holding(ceil_div(source.most_rows, 2), source.most_cols, source.dtype)


def _tree_has_scratch(use: Use) -> str | None:
    return "isBinary needs tmp" if use.modes["isBinary"] and "tmp" not in use.types else None


def _extreme_at(extreme: np.ufunc, axis: int, x: Any, *, out: Any) -> Any:
    best = extreme.reduce(x, axis=axis, keepdims=True)
    index = np.argmax(x == best, axis=axis, keepdims=True)
    return (best, index.astype(out[1].dtype)) if isinstance(out, tuple) else index.astype(out.dtype)


def _index_scratch(axis: int, use: Use) -> Tile:
    """PTOAS asks for a tile like the source. The chip needs a row's worth, or a value and an index for each repeat."""
    source = use.tile("src")
    if "tmp" not in use.types:
        return Tile.holding(source.rows, source.cols, source.dtype)
    repeat = REPEAT_BYTES // source.dtype.size
    repeats = ceil_div(source.most_cols, repeat)
    along_rows = 2 * repeats * source.most_rows if repeats > 1 else 1
    return Tile.holding(1, along_rows if axis else min(repeat, source.cols), source.dtype)


def _indices(name: str, axis: int) -> Rule:
    def rule(use: Use) -> str | None:
        # Beside 16-bit values the chip can keep 16-bit indices, and down columns it must.
        narrow = (I16, U16) if name == "dst_idx" and use.dtype().size == 2 else ()
        return typed(name, *(narrow if narrow and not axis else (*narrow, I32, U32)))(use)

    return rule


def _arg_forms(axis: int, which: str, extreme: np.ufunc) -> Iterator[Instruction]:
    line, shaped = ("row", _one_column) if axis else ("column", _one_row)
    a2a3, a5 = (ARITHMETIC, UP_TO_32_BITS - BYTES) if axis else (FLOATS | {U16, U32}, FLOATS | INTEGERS)
    form = partial(
        Instruction,
        meaning=partial(_extreme_at, extreme, axis),
        lanes=Lanes.ROW if axis else Lanes.COLUMN,
        cost=Cost.REDUCTION if axis else Cost.REPEATS,
        region=_A_COLUMN if axis else _A_ROW,
        notes="The first of equal lanes wins. NaNs are passed over, and where all are NaN the index is 0.",
    )
    name, inputs = f"t{line[:3]}arg{which}", (src(), scratch(partial(_index_scratch, axis)))
    yield form(
        name,
        f"Index of the {which}imum of each {line}",
        (*inputs, dst()),
        per_chip(a2a3, a5),
        rules=(placed("src"), *shaped("dst"), _indices("dst", axis)),
    )
    yield form(
        f"{name}:value",
        f"{which.capitalize()}imum of each {line}, and its index",
        (*inputs, dst(), dst("dst_idx")),
        per_chip(a2a3, a5 - BYTES),
        rules=(placed("src"), same_type("src dst"), *shaped("dst"), *shaped("dst_idx"), _indices("dst_idx", axis)),
    )


def _pair_sums(x: Any, *, out: Any) -> Any:
    padded = np.zeros((len(x), 2 * x.shape[1]), x.dtype)
    padded[:, : x.shape[1]] = x
    return padded[:, ::2] + padded[:, 1::2]


INSTRUCTIONS = (
    _of_rows("trowsum", "Sum", np.add, ARITHMETIC | WIDE, _ANY_ORDER),
    _of_rows("trowprod", "Product", np.multiply, ARITHMETIC, _ANY_ORDER),
    _of_rows("trowmax", "Maximum", np.fmax, ARITHMETIC | WIDE | BYTES, _SKIPS_NAN),
    _of_rows("trowmin", "Minimum", np.fmin, ARITHMETIC | WIDE | BYTES, _SKIPS_NAN),
    *_arg_forms(1, "max", np.fmax),
    *_arg_forms(1, "min", np.fmin),
    Instruction(
        "tcolsum",
        "Sum of each column",
        (src(), scratch(_half_the_rows, optional=True, is_used=lambda use: bool(use.modes["isBinary"])), dst()),
        per_chip(ARITHMETIC, EVERY_TYPE),
        _column_sums,
        Lanes.COLUMN,
        Cost.REPEATS,
        rules=(placed("src"), same_type("src dst"), *_one_row("dst"), _tree_has_scratch),
        modes=(switch("isBinary"),),
        cpp=(
            Cpp("TCOLSUM($dst, $src, $tmp, $isBinary)", lambda use: "tmp" in use.types and use.dtype() not in WIDE),
            Cpp("TCOLSUM($dst, $src)"),
        ),
        modes_inside=True,
        region=_A_ROW,
        notes=(
            "16-bit floats are accumulated in f32 here. With isBinary, rows are added in pairs, level by level, "
            "through tmp on both chips. An odd row joins the last pair, as on A5; A2/A3 adds it to the first."
        ),
    ),
    _of_columns("tcolprod", "Product", np.multiply, ARITHMETIC | {BF16, U16, U32}, _ANY_ORDER),
    _of_columns("tcolmax", "Maximum", np.fmax, EVERY_TYPE, _SKIPS_NAN),
    _of_columns("tcolmin", "Minimum", np.fmin, EVERY_TYPE, _SKIPS_NAN),
    *_arg_forms(0, "max", np.fmax),
    *_arg_forms(0, "min", np.fmin),
    Instruction(
        "tpairreducesum",
        "Sums of neighbouring lanes in the first half of each row, zeros in the rest",
        (src(), dst()),
        per_chip(FLOATS),
        _pair_sums,
        Lanes.ROW,
        Cost.REPEATS,
        rules=alike("src dst"),
        in_place=True,
        page="TPairReduceSum",
        notes=(
            "As specified, an odd last lane is added to 0. The chips' implementations write neither that sum nor the "
            "zeros. The name is the specification's."
        ),
    ),
)
