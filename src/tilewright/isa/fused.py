"""Lanewise instructions of several steps: sums of three, multiply-adds and rectifiers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.dtypes import BF16, F16, F32, I32, U8
from tilewright.isa.declaration import Cost, Instruction, Lanes, NoCpp, Use, scalar, scratch, src, updated
from tilewright.isa.elementwise import BINARY, UNARY, WITH_SCALAR, lanewise, rounded_once
from tilewright.isa.rules import alike, placed, same_type, same_valid, typed
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import ARITHMETIC, FLOATS, per_chip
from tilewright.multiples import ceil_div

_TERNARY = (*BINARY, src("src2"))
_AROUND_SCALAR = (src("src0"), scalar(), src("src1"))
_IN_F32 = "Floats are computed in f32, and rounded to 16 bits only at the end."
_CPU_ONLY = (NoCpp("only the vendor's CPU mode implements it; write it as two additions or subtractions"),)
_OWN_NAME = "The name is the specification's."


def _rectified(x: Any) -> Any:
    return np.where(x > 0, x, x.dtype.type(0))


def _leaky(x: Any, slope: Any) -> Any:
    return np.where(x > 0, x, x * slope)


def _sum_of_three(name: str, summary: str, inputs: Any, formula: Callable[..., Any]) -> Instruction:
    return lanewise(name, summary, inputs, per_chip(ARITHMETIC), rounded_once(formula), notes=_IN_F32, cpp=_CPU_ONLY)


def _multiply_add(name: str, summary: str, formula: Callable[..., Any]) -> Instruction:
    return Instruction(
        name,
        summary,
        (*BINARY, updated()),
        per_chip(FLOATS),
        lambda a, b, out: rounded_once(formula)(a, b, out),
        Lanes.SAME,
        Cost.REPEATS,
        rules=alike("src0 src1 dst"),
        in_place=True,
        notes=f"{_IN_F32} {_OWN_NAME}",
    )


def _accumulates_in(use: Use) -> str | None:
    return None if (use.dtype("src"), use.dtype("dst")) == (F16, F32) else same_type("src dst")(use)


def _sign_mask(use: Use) -> Tile:
    """A mask, and a row after it. PTOAS asks for a byte for each lane, which for one short row is less."""
    result, is_given = use.tile("dst"), "tmp" in use.types
    return Tile.holding(result.rows + (not is_given), ceil_div(result.cols, 8), U8)


INSTRUCTIONS = (
    _sum_of_three("taddc", "src0 + src1 + src2", _TERNARY, lambda a, b, c: a + b + c),
    _sum_of_three("tsubc", "src0 - src1 + src2", _TERNARY, lambda a, b, c: a - b + c),
    _sum_of_three("taddsc", "src0 + scalar + src1", _AROUND_SCALAR, lambda a, b, c: a + b + c),
    _sum_of_three("tsubsc", "src0 - scalar + src1", _AROUND_SCALAR, lambda a, b, c: a - b + c),
    Instruction(
        "taxpy",
        "src * scalar + dst",
        (*WITH_SCALAR, updated()),
        per_chip(FLOATS, FLOATS | {BF16}),
        lambda x, factor, out: rounded_once(lambda a, b, c: a * b + c)(x, factor, out),
        Lanes.SAME,
        Cost.REPEATS,
        rules=(placed("src dst"), same_valid("src dst"), same_type("src scalar"), _accumulates_in),
        cpp=(NoCpp("A5's header takes no bf16", lambda use: use.dtype() is BF16),),
        notes=f"An f16 src may be added to an f32 dst. {_IN_F32}",
    ),
    _multiply_add("tmuladddst", "src0 * src1 + dst", lambda a, b, old: a * b + old),
    _multiply_add("tfusedmuladd", "src0 * dst + src1", lambda a, b, old: a * old + b),
    _multiply_add("tfusedmuladdrelu", "max(src0 * dst + src1, 0)", lambda a, b, old: _rectified(a * old + b)),
    lanewise("trelu", "max(src, 0)", UNARY, per_chip(FLOATS | {I32}), _rectified, notes="A NaN gives 0."),
    lanewise(
        "tsubrelu", "max(src0 - src1, 0)", BINARY, per_chip(FLOATS), lambda a, b: _rectified(a - b), notes=_OWN_NAME
    ),
    lanewise(
        "tlrelu",
        "src where it is positive, else src * slope",
        (src(), scalar("slope", F32)),
        per_chip(FLOATS),
        _leaky,
        rules=(typed("slope", F32),),
        notes="The slope is an f32, which is first rounded to the tile's type.",
    ),
    lanewise(
        "tprelu",
        "src0 where it is positive, else src0 * src1",
        (*BINARY, scratch(_sign_mask)),
        per_chip(FLOATS),
        _leaky,
        in_place=False,
    ),
)
