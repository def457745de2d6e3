"""The cube's matrix products."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.dtypes import F4E1M2X2, F4E2M1X2, F32, HIF4X2, HIF8, I8, I32, DType
from tilewright.isa.buffer_routes import CUBE_INPUTS
from tilewright.isa.declaration import Cost, Directive, Instruction, Lanes, NoCpp, Reach, Use, dst, src
from tilewright.isa.encodings import decode, element_type
from tilewright.isa.microscaling import E6M2_BIAS, HIF4_GROUP, MX_GROUP
from tilewright.isa.rules import placed
from tilewright.isa.tiles import Layout
from tilewright.isa.type_sets import FP8, per_chip
from tilewright.multiples import ceil_div
from tilewright.targets import Arch, Pipe, Space

MAX_EXTENT = 4095
HIF4_SCALE_BYTES = 4
MX_ADDRESS_SHIFT = 4
"""The scales of the operand at an address lie at that address, shifted right by this."""

_FP4 = frozenset({F4E2M1X2, F4E1M2X2})
_K_STEP = 64
"""Scaled operands hold a multiple of this many numbers along K."""


def is_gemv(instruction: Instruction) -> bool:
    return instruction.name.startswith("tgemv")


def _extents(use: Use) -> tuple[int, int, int]:
    """M, K and N, or the most that they can be at run time."""
    left, right = use.tile("lhs"), use.tile("rhs")
    n = right.most_cols
    if is_gemv(use.instruction):
        return 1, right.most_rows, n
    return left.most_rows, left.most_cols, n


def _typed(use: Use) -> str | None:
    left, right, result = map(use.dtype, ("lhs", "rhs", "dst"))
    if left is not right and not any({left, right} <= family for family in (FP8, _FP4)):
        return f"rhs is {right}, but lhs is {left}"
    accumulator = I32 if left is I8 else F32
    return None if result is accumulator else f"products of {left} accumulate in {accumulator}, not {result}"


def _conforms(use: Use) -> str | None:
    left, right, result = use.tile("lhs"), use.tile("rhs"), use.tile("dst")
    rows_agree = left.rows == result.rows or left.rows == 1 or is_gemv(use.instruction)
    if not rows_agree or (left.cols, right.cols) != (right.rows, result.cols):
        shapes = [f"{tile.rows} x {tile.cols}" for tile in (left, right, result)]
        return f"{shapes[0]} times {shapes[1]} is not {shapes[2]}"
    if is_gemv(use.instruction) and left.valid_rows not in (1, None):
        return f"lhs must have one valid row, not {left.valid_rows}"
    if any(extent is not None and not 1 <= extent <= MAX_EXTENT for extent in (*left.valid, *right.valid)):
        return f"m, k and n run from 1 to {MAX_EXTENT}"
    return None


def _same_accumulator(use: Use) -> str | None:
    start, result = use.tile("acc"), use.tile("dst")
    if (start.dtype, start.rows, start.cols) != (result.dtype, result.rows, result.cols):
        return "acc and dst must be of one kind and shape"
    return None


def _one_row_of_bias(use: Use) -> str | None:
    bias, n = use.tile("bias"), _extents(use)[2]
    if bias.dtype is not use.dtype("dst"):
        return f"bias is {bias.dtype}, but dst is {use.dtype('dst')}"
    return None if bias.rows == 1 and bias.cols >= n else f"bias must be one row of at least {n} columns"


def _scales(use: Use) -> str | None:
    m, k, n = _extents(use)
    dtype = use.dtype("lhs")
    for name, space, lines in (("lhs", Space.L0A_MX, m), ("rhs", Space.L0B_MX, n)):
        operand, scale = use.tile(name), use.tile(f"{name}_scale")
        if scale.space is Space.SCALING and scale.dtype.is_float and dtype in FP8:
            if (scale.rows, scale.cols) != (operand.rows, operand.cols):
                return f"{name}_scale, which is {scale.dtype}, must have the shape of {name}"
            continue
        if problem := placed(f"{name}_scale", space, Layout.ZZ if name == "lhs" else Layout.NN)(use):
            return problem
        if use.tile("lhs").cols * dtype.numbers % _K_STEP:
            return f"the rows of lhs must hold a multiple of {_K_STEP} numbers"
        count = k * dtype.numbers
        depth = ceil_div(count, HIF4_GROUP) * HIF4_SCALE_BYTES if dtype is HIF4X2 else ceil_div(count, MX_GROUP)
        rows, cols = (lines, depth) if name == "lhs" else (depth, lines)
        if scale.rows < rows or scale.cols < cols:
            return f"{name}_scale needs {rows} x {cols} elements"
    return None


def _hif4_factors(scales: Any) -> Any:
    base, eighths, low, high = np.moveaxis(scales.reshape(len(scales), scales.shape[1] // 4, 4, 1).astype(int), 2, 0)
    lane = np.arange(HIF4_GROUP)
    doublings = ((eighths >> (lane // 8)) & 1) + (((low | (high << 8)) >> (lane // 4)) & 1)
    factors = (base > 0) * (1 + base % 4 / 4) * 2.0 ** (base // 4 - E6M2_BIAS + doublings)
    return factors.reshape(len(scales), factors.shape[1] * HIF4_GROUP)


def _scaled(operand: Any, scales: Any) -> Any:
    """With K as the last axis of both."""
    numbers = decode(operand)
    if element_type(scales).is_float:
        factors = decode(scales)
    elif element_type(operand) is HIF4X2:
        factors = _hif4_factors(scales.view("u1"))
    else:
        factors = np.where(scales.view("u1") == 255, np.nan, 2.0 ** (scales.view("u1") - 127.0)).repeat(MX_GROUP, 1)
    return (numbers * factors[:, : numbers.shape[1]]).astype(np.float32)


def _product(names: list[str], *inputs: Any, out: Any) -> Any:
    given = dict(zip(names, inputs, strict=True))
    a, b = given["lhs"], given["rhs"]
    if "lhs_scale" in given:
        a, b = _scaled(a, given["lhs_scale"]), _scaled(b.T, given["rhs_scale"].T).T
    elif element_type(a) is HIF8:
        a, b = decode(a), decode(b)
    return given.get("acc", given.get("bias", 0)) + a.astype(out.dtype) @ b.astype(out.dtype)


class _Family(NamedTuple):
    name: str
    summary: str
    types: Mapping[Arch, Collection[DType]]
    notes: str
    page: str = ""
    """Given for products with scales, whose variants share one."""

    @property
    def is_scaled(self) -> bool:
        return bool(self.page)


_PLAIN = per_chip(CUBE_INPUTS, CUBE_INPUTS | FP8 | {HIF8})
_MX = per_chip((), FP8 | _FP4)
_FAMILIES = (
    _Family(
        "tmatmul",
        "Matrix product",
        _PLAIN,
        "M and K are the valid extents of `lhs`, and N the valid columns of `rhs`. i8 accumulates in i32, and all else "
        "in f32, in order of K. The two fp8 types may be mixed.",
    ),
    _Family(
        "tgemv",
        "Product of a row and a matrix",
        _PLAIN,
        "K and N are the valid extents of `rhs`. `lhs` and `dst` may each be a tile of a single row, or of more.",
    ),
    _Family(
        "tmatmul.mx",
        "Matrix product with a scale for each 32 numbers along K",
        _MX,
        "Scales are e8m0 tiles with `loc=scaling`: ZZ and M x K/32 for `lhs`, NN and K/32 x N for `rhs`. fp4 comes in "
        "pairs along K, and shapes count pairs. Each operand is scaled in f32 first. The chip finds the scales at a "
        "sixteenth of their operand's address (see `tget_scale_addr`); the simulator reads the tiles that are named. "
        "Older `.pto` files give float scales in their operand's shape, which scale element by element.",
        "TMATMUL_MX",
    ),
    _Family("tgemv.mx", "Product of a row and a matrix, with MX scales", _MX, "As `tmatmul.mx`.", "TGEMV_MX"),
    _Family(
        "tmatmul.hif4",
        "Matrix product of HiFloat4",
        per_chip((), {HIF4X2}),
        "The spelling is our own. The ISA has this product only for the chip after A5, and it is simulated on A5. "
        "Each 64 numbers along K have four bytes of scale: an e6m2 factor, then a bit that doubles each 8 numbers, "
        "then one that doubles each 4, lowest bit first. Scale tiles are laid out as for `tmatmul.mx`.",
        "TMATMUL_MX_HIF4",
    ),
)
_REACHES = {"lhs": Reach.ROW, "rhs": Reach.COLUMN, "acc": Reach.SAME, "bias": Reach.COLUMN_START}
_RULES = (
    placed("lhs", Space.L0A, Layout.ZZ, Layout.NZ),
    placed("rhs", Space.L0B, Layout.ZN),
    placed("dst", Space.L0C, Layout.NZ),
    _typed,
    _conforms,
)
_ACC_RULES = (placed("acc", Space.L0C, Layout.NZ), _same_accumulator)
_BIAS_RULES = (placed("bias", Space.BIAS), _one_row_of_bias)
_REFUSALS = {
    "hif4": (NoCpp("the vendor implements it only for the chip after A5"),),
    "mx": (
        NoCpp(
            "the vendor's library needs the rows of lhs to hold a multiple of 64 numbers",
            lambda use: use.tile("lhs").cols % (32 if use.dtype("lhs") in _FP4 else 64) != 0,
        ),
    ),
}


def _variants(family: _Family) -> Iterator[Instruction]:
    factors = ["lhs", "lhs_scale", "rhs", "rhs_scale"] if family.is_scaled else ["lhs", "rhs"]
    scale_rules = (_scales,) if family.is_scaled else ()
    for suffix, addend, names, rules in (
        ("", "", factors, ()),
        (".acc", ", added to an accumulator", ["acc", *factors], _ACC_RULES),
        (".bias", ", added to a row of bias", [*factors, "bias"], _BIAS_RULES),
    ):
        yield Instruction(
            family.name + suffix,
            family.summary + addend,
            (*(src(name, reach=_REACHES[name.removesuffix("_scale")]) for name in names), dst()),
            family.types,
            partial(_product, names),
            Lanes.ROW_AND_COLUMN,
            Cost.FRACTALS,
            pipe=Pipe.M,
            rules=(*_RULES, *rules, *scale_rules),
            typed_by="lhs",
            region="1 rhs.cols rhs.rows" if family.name.startswith("tgemv") else "lhs.rows rhs.cols lhs.cols",
            page=family.page,
            cpp=_REFUSALS.get(family.name.partition(".")[2], ()),
            notes="" if suffix else family.notes,
        )


INSTRUCTIONS = tuple(instruction for family in _FAMILIES for instruction in _variants(family))
DIRECTIVES = (
    Directive(
        "TGET_SCALE_ADDR",
        "Move a tile of MX scales to where the cube looks for those of an operand",
        ("tget_scale_addr",),
        ("tile.get_scale_addr",),
        (Arch.A5,),
        "The scales get a sixteenth of the operand's address. No data moves, so it comes before they are written.",
    ),
)
