"""Conversion between element types, alone or after an addition."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.dtypes import (
    BF16,
    F4E1M2X2,
    F4E2M1X2,
    F8E4M3,
    F8E5M2,
    F16,
    F32,
    HIF8,
    I4X2,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    DType,
)
from tilewright.isa.declaration import Cost, Cpp, Instruction, Lanes, Mode, NoCpp, Rule, Use, dst, scalar, scratch, src
from tilewright.isa.encodings import decode, element_type, encode, whole
from tilewright.isa.rules import placed, same_type, same_valid, typed
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import per_chip
from tilewright.multiples import round_up
from tilewright.targets import Arch

Results = Mapping[DType, tuple[DType, ...]]
"""The types that each type can become."""

_ON_EVERY_CHIP: Results = {
    F32: (F32, F16, BF16, I16, I32, I64),
    F16: (F32, I32, I16, I8, U8),
    BF16: (F32, I32),
    I8: (F16,),
    U8: (F16,),
    I16: (F32, F16),
    I32: (F32, I16, I64),
    I64: (F32, I32),
}
_ON_ONE_CHIP: Mapping[Arch, Results] = {
    Arch.A2A3: {F16: (I4X2,), I4X2: (F16,), I32: (F16,)},
    Arch.A5: {
        F32: (F8E4M3, F8E5M2, HIF8),
        F16: (HIF8,),
        BF16: (F16, F4E1M2X2, F4E2M1X2),
        **dict.fromkeys((F8E4M3, F8E5M2, HIF8), (F32,)),
        **dict.fromkeys((F4E1M2X2, F4E2M1X2), (BF16,)),
        I8: (I16, I32),
        U8: (U16,),
        I16: (U8, U32, I32),
        I32: (U16, U8),
        U32: (U8, U16, I16),
    },
}
CONVERSIONS: Mapping[Arch, Results] = {
    arch: {source: (*_ON_EVERY_CHIP.get(source, ()), *more.get(source, ())) for source in (*_ON_EVERY_CHIP, *more)}
    for arch, more in _ON_ONE_CHIP.items()
}
_AFTER_RELU: Results = {F32: (F16,), F16: (I8,), I16: (I8,)}

_FIXED_ROUNDINGS = {
    **dict.fromkeys([(F32, F8E4M3), (F32, F8E5M2), (I32, F16)], "RINT"),
    **dict.fromkeys([(F32, HIF8), (F16, HIF8)], "ROUND"),
}
_WRAP_BY_DEFAULT = {(F16, U8), (F16, I8), (F16, I16), (F32, I16), (I32, I16), (I64, I32)}
DEQUANT_SHIFT = 2.0**17
"""`tadddeqrelu` divides by this before it scales, and multiplies by it afterwards."""


def rounding_of(source: DType, result: DType, rmode: str) -> str:
    """What the chip does when it is asked for `rmode`."""
    if (source, result) in _FIXED_ROUNDINGS:
        return _FIXED_ROUNDINGS[source, result]
    if rmode == "NONE" or (rmode == "ODD" and (source, result) != (F32, F16)):
        return "TRUNC" if result.is_integer else "RINT"
    return rmode.removeprefix("CAST_")


def is_saturating(source: DType, result: DType, sat_mode: str | None) -> bool:
    return sat_mode == "ON" if sat_mode else (source, result) not in _WRAP_BY_DEFAULT


def _convert(x: Any, *, rmode: str, sat_mode: str | None, out: Any) -> Any:
    source, result = element_type(x), element_type(out)
    rmode, saturates = rounding_of(source, result, rmode), is_saturating(source, result, sat_mode)
    numbers = x if source.is_integer else decode(x)
    if 2 in (source.numbers, result.numbers):
        numbers = np.pad(numbers, [(0, 0), (0, 1)])[:, : out.shape[1] * result.numbers]
    if source is result:
        return whole(numbers, rmode).astype(out.dtype)
    if result.is_integer and not (source.is_integer or saturates):
        numbers = encode(numbers, I64 if result is I64 else I32, rmode, saturates=True)
    converted = encode(numbers, result, rmode, saturates=saturates)
    return np.where(np.isinf(numbers), encode(numbers, result), converted) if result in (F8E5M2, HIF8) else converted


def _rectified(x: Any, out: Any) -> Any:
    return encode(np.where(x <= 0, 0, x), element_type(out), saturates=True)


def _add_and_dequantize(a: Any, b: Any, scale: Any, *, out: Any) -> Any:
    return _rectified((a + b).astype(np.float32) / DEQUANT_SHIFT * scale * DEQUANT_SHIFT, out)


def _converts(results: Mapping[Arch, Results]) -> Rule:
    def rule(use: Use) -> str | None:
        source, result = use.dtype(), use.dtype("dst")
        legal = results[use.arch][source]
        if result in legal:
            return None
        return f"it can't convert {source} to {result}, only to {', '.join(map(str, legal))}"

    return rule


def as_many_numbers(use: Use) -> str | None:
    """In the valid regions of `src` and `dst`. The last pair of a row may be half used."""
    wide, pairs = sorted(("src", "dst"), key=lambda name: use.dtype(name).numbers)
    if use.dtype(pairs).numbers == 1:
        return same_valid("src dst")(use)
    numbers, found = use.tile(wide).valid_cols, use.tile(pairs).valid_cols
    if numbers is not None and found not in (None, (numbers + 1) // 2):
        return f"{pairs} holds two numbers an element, so it needs {(numbers + 1) // 2} valid columns, not {found}"
    return same_valid("src dst", axes=(0,))(use)


def _wraps_by_way_of_i32(use: Use) -> bool:
    pair = use.dtype("src"), use.dtype("dst")
    is_affected = use.arch is Arch.A2A3 and pair in ((F32, I16), (F16, I16), (F16, I8))
    return is_affected and not is_saturating(*pair, use.modes["sat_mode"])


def _words_on_the_way(use: Use) -> Tile:
    """From f32, the whole repeats of one row or the tails of up to 255 rows. From f16, one repeat."""
    source, result = use.tile("src"), use.tile("dst")
    rows, cols = result.most_rows, result.most_cols
    if source.dtype is F32:
        tail = cols % 64 if result.valid_cols else min(cols, 64)
        for_repeats = min(cols // 64, 255) * 64
        for_tails = (min(rows, 255) - 1) * source.cols + tail if tail else 0
        return Tile.holding(1, max(for_repeats, for_tails), I32)
    words = min(cols, 64)
    return Tile.holding(1, max(words, 32 + round_up(words, 16) // 2) if result.dtype is I8 else words, I32)


def like_src(use: Use) -> Tile:
    """A scratch tile with a word for each valid lane of the first operand."""
    source = use.tile(use.instruction.operands[0].name)
    return Tile.holding(source.most_rows, source.most_cols, source.dtype)


INSTRUCTIONS = (
    Instruction(
        "tcvt",
        "Convert; from f32 to f32, round to a whole number",
        (src(), scratch(_words_on_the_way, optional=True, is_used=_wraps_by_way_of_i32), dst()),
        CONVERSIONS,
        _convert,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(placed("src dst"), _converts(CONVERSIONS), as_many_numbers),
        modes=(
            Mode("rmode", "round_mode", ("CAST_RINT", "NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD")),
            Mode("sat_mode", "saturation_mode", (None, "ON", "OFF")),
        ),
        modes_inside=True,
        takes_columns=True,
        cpp=(
            Cpp(
                "TCVT($dst, $src, $tmp, $rmode, $sat_mode)",
                lambda use: "tmp" in use.types and _wraps_by_way_of_i32(use),
            ),
            Cpp("TCVT($dst, $src, $rmode, $sat_mode)"),
        ),
        notes="RINT and CAST_RINT round ties to even, and ROUND rounds them away from zero. ODD, from f32 to f16, "
        "cuts and then sets the last bit if anything was lost. NONE, and ODD between other types, cut towards zero "
        "for an integer result and are RINT otherwise. Whatever the mode, fp8 results and i32 to f16 use RINT, and "
        "hif8 results use ROUND. "
        "Without sat_mode, f16 to i8, ui8 or i16, f32 to i16, i32 to i16 and i64 to i32 are OFF, and the rest ON. "
        "ON clamps to the largest finite number, but f8E5M2 and hif8 keep infinities, and f32 is never clamped. "
        "OFF lets a float overflow and an integer wrap; a float is first clamped to i32 (i64 for an i64 result), so "
        "infinity wraps to -1. The 4-bit types always clamp. NaN becomes 0 in a type without one. "
        "The A2 and A3 header describes ON only for integer results, and its test generator clamps floats too. We "
        "clamp, but such a card may overflow to infinity; OFF means the same everywhere. "
        "A tile of a 4-bit type counts pairs, so it has half the columns of the other operand. "
        "`!pto.i4x2` is our spelling of `int4b_t`.",
    ),
    Instruction(
        "taddreluconv",
        "Add, clamp at zero and narrow",
        (src("src0"), src("src1"), dst()),
        per_chip(_AFTER_RELU),
        lambda a, b, *, out: _rectified(a + b, out),
        Lanes.SAME,
        Cost.REPEATS,
        rules=(
            placed("src0 src1 dst"),
            same_type("src0 src1"),
            _converts(dict.fromkeys(Arch, _AFTER_RELU)),
            same_valid("src0 src1 dst"),
        ),
        page="TADDReluConv",
        notes="f32 to f16, or f16 or i16 to i8. The sum is taken in the sources' type, so that of two i16 wraps. "
        "Narrowing rounds ties to even, and saturates.",
    ),
    Instruction(
        "tadddeqrelu",
        "Add integers, scale, clamp at zero and narrow to f16",
        (src("src0"), src("src1"), scalar("deq_scale", F32), scratch(like_src), dst()),
        per_chip({I32}),
        _add_and_dequantize,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(
            placed("src0 src1 dst"),
            same_type("src0 src1"),
            typed("deq_scale", F32),
            typed("dst", F16),
            same_valid("src0 src1 dst"),
        ),
        page="TAddDeqRelu",
        cpp=(NoCpp("the vendor's library leaves it out on A5", lambda use: use.arch is Arch.A5),),
        notes="The sum wraps, and is scaled in f32. Narrowing rounds ties to even, and saturates.",
    ),
)
