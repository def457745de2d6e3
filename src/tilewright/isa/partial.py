"""Lanewise instructions of which one source may have a smaller valid region. Outside it, the other is copied."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilewright.dtypes import I16, I32, U16, U32
from tilewright.isa.declaration import Cost, Instruction, Lanes, Operand, Reach, Use, dst, src
from tilewright.isa.elementwise import OF_NAN, SUMS, Types
from tilewright.isa.rules import placed, same_type, same_valid, typed
from tilewright.isa.type_sets import ARITHMETIC, FLOATS, UP_TO_32_BITS, per_chip


def _merged(combine: Callable[..., Any], a: Any, b: Any, *, out: Any) -> Any:
    result = (a if a.shape == out.shape else b).copy()
    both = tuple(map(slice, map(min, a.shape, b.shape)))
    result[both] = combine(a[both], b[both])
    return result


def _merged_with_indices(keeps: Callable[..., Any], a: Any, b: Any, a_idx: Any, b_idx: Any, *, out: Any) -> Any:
    both = tuple(map(slice, map(min, a.shape, b.shape)))
    choose = partial(np.where, keeps(a[both], b[both]))
    return _merged(choose, a, b, out=out[0]), _merged(choose, a_idx, b_idx, out=out[1])


def _one_source_fills_dst(use: Use) -> str | None:
    for name in ("src0", "src1"):
        pairs = zip(use.tile(name).valid, use.tile("dst").valid, strict=True)
        if any(own is not None and most is not None and own > most for own, most in pairs):
            return f"the valid region of {name} exceeds that of dst"
    if same_valid("src0 dst")(use) and same_valid("src1 dst")(use):
        return "src0 or src1 must have the valid region of dst"
    return None


def _index_is_wide_enough(use: Use) -> str | None:
    narrow = (I16, U16) if use.dtype().size == 2 else ()
    return typed("dst_idx", *narrow, I32, U32)(use)


def _sources(names: str) -> list[Operand]:
    return [src(name, reach=Reach.VALID) for name in names.split()]


def _partial(name: str, summary: str, combine: np.ufunc, types: Types, notes: str = "") -> Instruction:
    return Instruction(
        name,
        f"{summary} where both sources are valid, else the one that is",
        (*_sources("src0 src1"), dst()),
        types,
        partial(_merged, combine),
        Lanes.SAME,
        Cost.REPEATS,
        rules=(placed("src0 src1 dst"), same_type("src0 src1 dst"), _one_source_fills_dst),
        in_place=True,
        notes=notes,
    )


def _with_indices(name: str, summary: str, keeps: np.ufunc) -> Instruction:
    return Instruction(
        name,
        f"{summary} of two partly valid tiles, with the index that goes with it",
        (*_sources("src0 src1 src0_idx src1_idx"), dst(), dst("dst_idx")),
        per_chip(FLOATS),
        partial(_merged_with_indices, keeps),
        Lanes.SAME,
        Cost.REPEATS,
        rules=(
            placed("src0 src1 src0_idx src1_idx dst dst_idx"),
            same_type("src0 src1 dst"),
            same_type("src0_idx src1_idx dst_idx"),
            _index_is_wide_enough,
            *(same_valid(f"{values} {values}_idx") for values in ("src0", "src1", "dst")),
            _one_source_fills_dst,
        ),
        in_place=True,
        cpp=f"{name.upper()}($dst, $src0, $src1, $dst_idx, $src0_idx, $src1_idx)",
        notes="src0 wins a tie, as on both chips, though the specification says src1. With a NaN, src1 wins.",
    )


INSTRUCTIONS = (
    _partial("tpartadd", "Sum", np.add, SUMS),
    _partial("tpartmul", "Product", np.multiply, per_chip(ARITHMETIC, UP_TO_32_BITS)),
    _partial("tpartmax", "Maximum", np.fmax, SUMS, OF_NAN),
    _partial("tpartmin", "Minimum", np.fmin, SUMS, OF_NAN),
    _with_indices("tpartargmax", "Maximum", np.greater_equal),
    _with_indices("tpartargmin", "Minimum", np.less_equal),
)
