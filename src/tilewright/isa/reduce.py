"""Reductions along rows and columns."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from tilewright.dtypes import BF16, U16, U32, DType
from tilewright.isa.declaration import (
    ARITHMETIC,
    BYTES,
    EVERY_TYPE,
    WIDE,
    Cost,
    Instruction,
    Lanes,
    Use,
    dst,
    per_chip,
    scratch,
    src,
)
from tilewright.isa.rules import column_of, placed, same_type, same_valid
from tilewright.isa.tiles import Layout, Tile, round_up
from tilewright.targets import Space

REPEAT_BYTES = 256


def _tree_scratch(use: Use) -> Tile:
    """The first level of the tree folds each row's repeats in pairs."""
    source = use.tile("src")
    repeat = REPEAT_BYTES // source.dtype.size
    if source.cols <= repeat:
        return Tile.holding(1, repeat, source.dtype)
    return Tile.holding(source.rows, round_up(source.cols // 2, repeat), source.dtype)


def _of_rows(name: str, summary: str, combine: np.ufunc, on_a5: Collection[DType]) -> Instruction:
    return Instruction(
        name,
        f"{summary} of each row",
        (src(), scratch(_tree_scratch), dst()),
        per_chip(ARITHMETIC, on_a5),
        lambda x, out: combine.reduce(x, axis=1, keepdims=True, dtype=x.dtype),
        Lanes.ROW,
        Cost.REDUCTION,
        rules=(
            placed("src"),
            placed("dst", Space.UB, Layout.ND, Layout.DN),
            same_type("src dst"),
            column_of("dst", "src"),
        ),
    )


def _of_columns(name: str, summary: str, combine: np.ufunc, on_a5: Collection[DType]) -> Instruction:
    return Instruction(
        name,
        f"{summary} of each column",
        (src(), dst()),
        per_chip(ARITHMETIC, on_a5),
        lambda x, out: combine.reduce(x, axis=0, keepdims=True, dtype=x.dtype),
        Lanes.COLUMN,
        Cost.REPEATS,
        rules=(placed("src dst"), same_type("src dst"), same_valid("src dst", axes=(1,))),
    )


INSTRUCTIONS = (
    _of_rows("trowsum", "Sum", np.add, ARITHMETIC | WIDE),
    _of_rows("trowprod", "Product", np.multiply, ARITHMETIC),
    _of_rows("trowmax", "Maximum", np.fmax, ARITHMETIC | WIDE | BYTES),
    _of_rows("trowmin", "Minimum", np.fmin, ARITHMETIC | WIDE | BYTES),
    _of_columns("tcolsum", "Sum", np.add, EVERY_TYPE),
    _of_columns("tcolprod", "Product", np.multiply, ARITHMETIC | {BF16, U16, U32}),
    _of_columns("tcolmax", "Maximum", np.fmax, EVERY_TYPE),
    _of_columns("tcolmin", "Minimum", np.fmin, EVERY_TYPE),
)
