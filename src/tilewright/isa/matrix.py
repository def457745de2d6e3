"""The cube's matrix products."""

from __future__ import annotations

from typing import Any

from tilewright.dtypes import F32, I8, I32
from tilewright.isa.declaration import Cost, Instruction, Lanes, Use, and_fp8, dst, per_chip, src
from tilewright.isa.move import CUBE_INPUTS
from tilewright.isa.rules import placed, same_type
from tilewright.isa.tiles import Layout
from tilewright.targets import Arch, Pipe, Space

MAX_EXTENT = 4095


def _left_layout(use: Use) -> str | None:
    layouts = (Layout.NZ,) if use.arch is Arch.A5 else (Layout.ZZ, Layout.NZ)
    return placed("lhs", Space.L0A, *layouts)(use)


def _conforms(use: Use) -> str | None:
    left, right, result = use.tile("lhs"), use.tile("rhs"), use.tile("dst")
    accumulator = I32 if left.dtype is I8 else F32
    if result.dtype is not accumulator:
        return f"products of {left.dtype} accumulate in {accumulator}, not {result.dtype}"
    if (left.rows, left.cols, right.cols) != (result.rows, right.rows, result.cols):
        shapes = [f"{tile.rows} x {tile.cols}" for tile in (left, right, result)]
        return f"{shapes[0]} times {shapes[1]} is not {shapes[2]}"
    if max(left.rows, left.cols, right.cols) > MAX_EXTENT + 1:
        return f"m, k and n are at most {MAX_EXTENT}"
    return None


def _same_accumulator(use: Use) -> str | None:
    start, result = use.tile("acc"), use.tile("dst")
    if (start.format, start.rows, start.cols) != (result.format, result.rows, result.cols):
        return "acc and dst must be of one kind and shape"
    return None


def _product(a: Any, b: Any, *, out: Any) -> Any:
    return a.astype(out.dtype) @ b.astype(out.dtype)


_RULES = (
    _left_layout,
    placed("rhs", Space.L0B, Layout.ZN),
    placed("dst", Space.L0C, Layout.NZ),
    same_type("lhs rhs"),
    _conforms,
)

INSTRUCTIONS = (
    Instruction(
        "tmatmul",
        "Matrix product",
        (src("lhs"), src("rhs"), dst()),
        and_fp8(per_chip(CUBE_INPUTS)),
        _product,
        Lanes.ROW_AND_COLUMN,
        Cost.FRACTALS,
        pipe=Pipe.M,
        rules=_RULES,
    ),
    Instruction(
        "tmatmul.acc",
        "Matrix product, added to an accumulator",
        (src("acc"), src("lhs"), src("rhs"), dst()),
        and_fp8(per_chip(CUBE_INPUTS)),
        lambda acc, a, b, out: acc + _product(a, b, out=out),
        Lanes.ROW_AND_COLUMN,
        Cost.FRACTALS,
        pipe=Pipe.M,
        rules=(*_RULES, _same_accumulator),
        typed_by="lhs",
    ),
)
