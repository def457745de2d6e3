"""Quantisation to 8- and 4-bit floats, with scales that groups of numbers share."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import BF16, E8M0, F4E1M2X2, F4E2M1X2, F8E4M3, F16, F32, HIF4X2, I8, LARGEST, U8
from tilewright.isa.convert import as_many_numbers
from tilewright.isa.declaration import Cost, Cpp, Instruction, Lanes, Mode, NoCpp, Use, chooses, dst, flat, src, switch
from tilewright.isa.encodings import decode, element_type, encode, numpy_type
from tilewright.isa.rules import placed, same_type, typed
from tilewright.isa.tiles import BOX_LINES
from tilewright.isa.type_sets import per_chip
from tilewright.multiples import ceil_div, round_up
from tilewright.targets import BLOCK_BYTES

MX_GROUP, HIF4_GROUP = 32, 64
"""How many numbers share a scale."""
MX_ELEMENTS = {"MXFP8": F8E4M3, "MXFP4_E2M1": F4E2M1X2}
E6M2_BIAS = 48
HIF4_ROOM = {"exp": 10, "max": 24, "scaling": 32}
"""The elements that each group takes in each of these tiles."""


def _shared_exponents(most: Any, largest: float, algorithm: str) -> Any:
    """Unbiased. OCP aligns the binades of `most` and `largest`, and so may clip; NV rounds their ratio up."""
    if algorithm == "ocp":
        exponents = np.floor(np.log2(decode(most))).clip(max=128) - np.floor(np.log2(largest))
    else:
        exponents = np.ceil(np.log2(decode(most * np.float32(1 / largest))))
    return exponents.clip(-127, 127)


def _quantize(
    x: Any, *, quant_type: str, out: Any, quantScaleAlg: str = "ocp", grpAxis: str = "axis1", **layout: Any
) -> Any:
    element, axis, (rows, cols) = MX_ELEMENTS[quant_type], int(grpAxis[-1]), x.shape
    multiples = (MX_GROUP, 2) if axis == 0 else (1, MX_GROUP)
    numbers = np.pad(x.astype(np.float32), [(0, -size % step) for size, step in zip(x.shape, multiples, strict=True)])
    m, n = numbers.shape
    groups = numbers.reshape((m // MX_GROUP, MX_GROUP, n) if axis == 0 else (m, n // MX_GROUP, MX_GROUP))
    most = abs(groups).max(axis + 1)
    factors = np.exp2(-_shared_exponents(most, LARGEST[element], quantScaleAlg))
    scaled = decode(numbers) * factors.repeat(MX_GROUP, axis)
    nan = np.inf if element is F4E2M1X2 else np.nan
    data = encode(np.where(np.isnan(scaled), nan, scaled), element, saturates=True)[:rows, : out[0].shape[1]]
    most, factors = (most[:, :cols], factors[:, :cols]) if axis == 0 else (most, factors)
    exponents, wide = encode(1 / factors, E8M0).view("u1"), F32 if x.itemsize == 4 else BF16
    maxima = encode(most, wide if quantScaleAlg == "ocp" else element_type(x), "TRUNC")
    results = [data, exponents, maxima, encode(factors, wide)]
    if layout.get("interleave"):
        results[1] = np.pad(exponents, [(0, len(exponents) % 2), (0, 0)])
        results[1] = np.stack([results[1][::2], results[1][1::2]], -1)
    if "storeMode" in layout:
        results.append(exponents.reshape(rows // BOX_LINES, BOX_LINES, n // MX_GROUP // 2, 2).swapaxes(1, 2))
    return tuple(result.reshape(old.shape).view(old.dtype) for result, old in zip(results, out, strict=True))


def _quantize_to_hif4(x: Any, *, out: Any) -> Any:
    """Every product is rounded to bf16."""
    bf16 = numpy_type(BF16)
    of_4, of_8, of_64 = (abs(x).reshape(-1, size).max(1) for size in (4, 8, HIF4_GROUP))
    fraction, exponent = np.frexp(decode(of_64 * bf16.type(1 / 7)).clip(2.0**-E6M2_BIAS, 2.0**16))
    codes = np.nan_to_num((np.rint(fraction * 8) + 4 * (exponent + E6M2_BIAS - 2)).clip(max=254), nan=255).astype("u1")
    scales = np.where(codes == 255, np.nan, np.ldexp(1 + codes % 4 / 4, codes.astype(int) // 4 - E6M2_BIAS))
    factors = (1 / scales).astype(bf16).repeat(HIF4_GROUP // 8)
    halves_8 = of_8 * factors >= 4
    factors = np.where(halves_8, factors / 2, factors).astype(bf16).repeat(2)
    halves_4 = of_4 * factors >= 2
    factors = np.where(halves_4, factors / 2, factors).astype(bf16)
    data = encode(decode(x * factors.repeat(4).reshape(x.shape)), element_type(out[0]))
    bits_8, bits_4 = (np.packbits(bits, bitorder="little") for bits in (halves_8, halves_4))
    boxes = np.hstack([part.reshape(-1, 2 * BOX_LINES) for part in (np.stack([codes, bits_8], -1), bits_4)])
    exp = np.concatenate([codes.astype("<u2").view("u1"), bits_8, np.zeros_like(bits_8), bits_4, boxes.ravel()])
    return data, exp.view(out[1].dtype)[None], np.concatenate([of_4, of_8])[None], factors.repeat(2)[None]


def _has_mx_types(use: Use) -> str | None:
    if use.modes["quant_type"] == "MXFP8":
        return typed("dst", I8, U8, F8E4M3)(use)
    return "MXFP4_E2M1 takes f16 or bf16, not f32" if use.dtype() is F32 else typed("dst", F4E2M1X2)(use)


def _has_whole_groups(use: Use) -> str | None:
    source, is_interleaved = use.tile("src"), use.modes.get("interleave")
    if use.modes.get("grpAxis") == "axis0":
        multiple = MX_GROUP * 2 if is_interleaved else MX_GROUP
        is_ragged = source.rows % multiple or (source.valid_rows or 0) % multiple
        return f"src needs a multiple of {multiple} rows" if is_ragged else None
    if is_interleaved:
        return "interleave needs grpAxis axis0"
    if source.cols % MX_GROUP or (source.dtype is F32 and (source.valid_cols or 0) % MX_GROUP):
        return f"src needs a multiple of {MX_GROUP} columns"
    return None


def _holds_a_value_for_each_group(use: Use) -> str | None:
    (rows, cols), down_columns = use.tile("src").valid, use.modes.get("grpAxis") == "axis0"
    if rows is None or cols is None:
        return None
    for name in ("exp", "max", "scaling"):
        tile, m, n = use.tile(name), rows, ceil_div(cols, MX_GROUP)
        if down_columns:
            pairs = 2 if name == "exp" and use.modes["interleave"] else 1
            m, n = rows // MX_GROUP // pairs, cols * pairs
        elif tile.rows == 1:
            m, n = 1, m * n
        if m > tile.rows or n > tile.cols or tile.valid_rows not in (None, m) or tile.valid_cols not in (None, n):
            return f"{name} must have a valid region of {m} x {n}"
    return None


def _follows_the_pitch_of_src(use: Use) -> str | None:
    """The chip finds a row of these tiles from the same row of `src`."""
    source, result = use.tile("src"), use.tile("dst")
    is_down_columns, pitches = use.modes.get("grpAxis") == "axis0", {}
    if result.dtype.numbers == 2 or not is_down_columns:
        pitches["dst"] = source.cols // result.dtype.numbers
    if is_down_columns:
        pitches |= dict.fromkeys(("exp", "max", "scaling"), source.cols)
        pitches["exp"] = round_up(2 * source.cols, BLOCK_BYTES) if use.modes["interleave"] else source.cols
    elif use.tile("exp").rows == 1 and source.rows > 1 and source.cols - source.most_cols >= MX_GROUP:
        return "an exp of one row needs a src without whole groups of padding"
    wrong = (name for name, pitch in pitches.items() if use.tile(name).cols != pitch and use.tile(name).rows > 1)
    return next((f"{name} must have {pitches[name]} columns, padding included" for name in wrong), None)


def _fills_boxes(use: Use) -> str | None:
    rows, cols = (extent or 0 for extent in use.tile("src").valid)
    boxes = use.tile("exp_zz")
    if rows % BOX_LINES or cols % (2 * MX_GROUP):
        return f"src needs a multiple of {BOX_LINES} x {2 * MX_GROUP} valid elements to fill the boxes of exp_zz"
    return f"exp_zz needs {rows * cols // MX_GROUP} bytes" if boxes.bytes < rows * cols // MX_GROUP else None


def _has_room_for_hif4(use: Use) -> str | None:
    rows, cols = (extent or 0 for extent in use.tile("src").valid)
    groups = rows * cols // HIF4_GROUP
    if cols % HIF4_GROUP or groups % BOX_LINES:
        return f"src needs a multiple of {HIF4_GROUP} valid columns, and of {HIF4_GROUP * BOX_LINES} valid elements"
    short = (name for name, room in HIF4_ROOM.items() if use.tile(name).rows * use.tile(name).cols < room * groups)
    return next((f"{name} needs {HIF4_ROOM[name] * groups} elements" for name in short), None)


_OPERANDS = tuple(map(flat, (src(), dst(), dst("exp"), dst("max"), dst("scaling"))))
_CPP_OPERANDS = "($dst, $src, &$exp, &$max, &$scaling)"
_RULES = (placed("src dst exp max scaling"), same_type("src max scaling"), as_many_numbers)
_MX_RULES = (
    *_RULES,
    _has_mx_types,
    typed("exp", I8, U8, E8M0),
    _has_whole_groups,
    _holds_a_value_for_each_group,
    _follows_the_pitch_of_src,
)

INSTRUCTIONS = (
    Instruction(
        "tquant.mx",
        "Quantise to MXFP8 or MXFP4, with a power of two for each 32 numbers of a row or column",
        _OPERANDS,
        per_chip((), {F32, F16, BF16}),
        _quantize,
        Lanes.GROUP,
        Cost.REDUCTION,
        rules=_MX_RULES,
        modes=(
            Mode("quant_type", "quant_type", tuple(MX_ELEMENTS), is_required=True),
            Mode("quantScaleAlg", "quant_scale_alg", ("ocp", "nv")),
            Mode("grpAxis", "mx_group_axis", ("axis1", "axis0")),
            switch("interleave"),
        ),
        page="TQUANT_DN",
        cpp=(
            Cpp(f"TQUANT<$grpAxis, $mx_algorithm, $interleave>{_CPP_OPERANDS}", chooses("interleave")),
            Cpp(f"TQUANT<$grpAxis, $mx_algorithm>{_CPP_OPERANDS}"),
        ),
        notes="dst gets f8E4M3FN or pairs of f4E2M1, rounded to even and saturated. For each group, exp gets the E8M0 "
        "scale, max the largest magnitude and scaling the scale's reciprocal. With axis1 these are M x N/32, or all "
        "in one row if the tile has one row; with axis0 they are M/32 x N, and interleave makes exp M/64 x 2N by "
        "alternating the bytes of two rows. A last group that is cut short counts as filled with zeros. "
        "ocp gives the largest magnitude the element type's top exponent, so it may saturate; nv rounds the scale up "
        "so that nothing does. A group with a NaN has the scale 255, and becomes NaN in fp8 and 6 in fp4. "
        "max and scaling are the chip's working space: for f16, scaling holds bf16 bits, and so does max under ocp. "
        "The chip may pack them differently, and clears the padding of a 16-bit src.",
    ),
    Instruction(
        "tquant.mx:boxed",
        "Quantise rows to MXFP8, and also write the scales in the cube's order",
        (*_OPERANDS, flat(dst("exp_zz"))),
        per_chip((), {F32, F16, BF16}),
        _quantize,
        Lanes.GROUP,
        Cost.REDUCTION,
        rules=(*_MX_RULES, placed("exp_zz"), same_type("exp exp_zz"), _fills_boxes),
        modes=(
            Mode("quant_type", "quant_type", ("MXFP8",), is_required=True),
            Mode("storeMode", "vec_store_mode", ("nz",), is_required=True),
        ),
        page="TQUANT",
        cpp=(NoCpp("only the vendor's CPU mode writes exp_zz; leave it out, and repack exp with tmov.zz"),),
        notes="From its first byte, exp_zz gets the M x N/32 scales in row-major boxes of 16 x 2, in row-major order.",
    ),
    Instruction(
        "tquant.hif4",
        "Quantise to HiFloat4, with three levels of scales for each 64 numbers of a row",
        _OPERANDS,
        per_chip((), {BF16}),
        _quantize_to_hif4,
        Lanes.GROUP,
        Cost.REDUCTION,
        rules=(*_RULES, typed("dst", F4E1M2X2, HIF4X2), typed("exp", I8, U8), _has_room_for_hif4),
        cpp=(NoCpp("the vendor implements it only for the chip after A5"),),
        notes="The spelling is our own. The vendor implements it only for the chip after A5; we offer it on A5. "
        "A number is its f4E1M2 code, times its group's E6M2 scale (bias 48; 255 is NaN), doubled if the bit for its "
        "8 numbers is set, and again if the bit for its 4 is. For G groups in row-major order, exp gets from its "
        "first byte: the G scales, 16 bits each; G bytes of bits for 8 numbers; G zeros; 2G bytes of bits for 4 "
        "numbers; and for the cube, 64 bytes for each 16 groups, of which the first 32 alternate scales and bits for "
        "8, and the rest are the bits for 4. max gets the largest magnitude of each 4, then of each 8. scaling gets "
        "the factor for each 2.",
    ),
)
