"""What the FIX pipe does to an accumulator on its way out of L0C: it narrows, quantises and applies ReLU."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tilewright.dtypes import BF16, F8E4M3, F16, F32, HIF8, I8, I16, I32, I64, LARGEST, U8, DType
from tilewright.isa.declaration import Directive, Mode, Reach, Use, scalar, src
from tilewright.isa.encodings import element_type, encode
from tilewright.isa.tiles import View
from tilewright.isa.type_sets import per_chip
from tilewright.targets import Arch, Space

ACCUMULATORS = per_chip({F32, I32})
RELU = Mode("reluPreMode", "relu_pre_mode", ("no_relu", "normal_relu"))
QUANT_SCALAR, QUANT_VECTOR = scalar("preQuantScalar", I64), src("fp", reach=Reach.COLUMN_START)

# The fields of a quantisation parameter.
SCALE_BITS = 0xFFFFE000
SHIFT_AT, OFFSET_AT, SIGNED_AT = 32, 37, 46

NOTES = (
    "A quantisation parameter has 64 bits. Bits 31 to 13 are the scale, the top of an f32. For 8-bit integers the "
    "product is rounded to even and held to 9 bits, the signed offset in bits 45 to 37 is added, and the sum saturates "
    "as i8 if bit 46 is set, else as ui8. i16 is instead shifted right by 1 more than bits 35 to 32. Finite numbers "
    "saturate in f16 and the 8-bit floats. ReLU comes last. `fp` holds a parameter for each column of the accumulator, "
    "whatever its type says."
)
SEE_NOTES = "See `tmov` for the parameters."

FROM_ACCUMULATOR: Mapping[DType, Collection[DType]] = {F32: (F32, F16, BF16), I32: (I32,)}
"""What it can write without quantising."""
_Quantised = Mapping[Arch, Mapping[DType, Collection[DType]]]
_MOVED: _Quantised = {
    Arch.A2A3: {F32: (I8, U8), I32: (I8, U8, F16, I16)},
    Arch.A5: {F32: (I8, U8, F16, BF16, F8E4M3, HIF8), I32: (I8, U8, F16, BF16)},
}
_STORED: _Quantised = {
    Arch.A2A3: {**_MOVED[Arch.A2A3], I32: (I8, U8, F16)},
    Arch.A5: {**_MOVED[Arch.A5], F32: (*_MOVED[Arch.A5][F32], F32)},
}

EPILOGUE_TYPES: Mapping[str, Mapping[DType, tuple[DType, ...]]] = {
    "no_convert": {F32: (F32,), I32: (I32,)},
    "f32_f16": {F32: (F16,)},
    "f32_bf16": {F32: (BF16,)},
    "req8": {I32: (I8, U8)},
    "deqf16": {I32: (F16,)},
    "qs322bf16_pre": {I32: (BF16,)},
    "qf322b8_pre": {F32: (I8, U8)},
    "qf322f16_pre": {F32: (F16,)},
    "qf322bf16_pre": {F32: (BF16,)},
    "qf322hif8_pre": {F32: (HIF8,)},
    "qf322fp8_pre": {F32: (F8E4M3,)},
}
"""The chip's names for the conversions, by which a FIFO chooses one. All but the first three take parameters."""
_UNSCALED, _SCALED = [*EPILOGUE_TYPES][:3], [*EPILOGUE_TYPES][3:]
EPILOGUE_CHOICES = {
    "layout": ("nz2nd", "nz2dn", "nz2nz"),
    "quant": (*_UNSCALED, *(f"{name}_{kind}" for name in _SCALED for kind in ("scalar", "vec"))),
    "relu": tuple(RELU.choices),
}


def can_quantise(arch: Arch, source: DType, result: DType) -> bool:
    return result in _MOVED[arch][source]


def quantises(use: Use) -> bool:
    return QUANT_SCALAR.name in use.types or QUANT_VECTOR.name in use.types


def problem(use: Use) -> str | None:
    """For any instruction that can take `src` out of L0C."""
    source, result = use.tile("src"), use.dtype("dst")
    if source.space is not Space.L0C:
        is_plain = not quantises(use) and use.modes.get(RELU.name, "no_relu") == "no_relu"
        return None if is_plain else f"ReLU and quantisation are for accumulators, and src is in {source.space.name}"
    is_store = isinstance(use.types["dst"], View)
    if not quantises(use):
        is_tolerated = is_store and (source.dtype, result) == (I32, F16)
        is_legal = result in FROM_ACCUMULATOR.get(source.dtype, ()) or is_tolerated
        return None if is_legal else f"it can't write an accumulator of {source.dtype} as {result}"
    if result not in (legal := (_STORED if is_store else _MOVED)[use.arch][source.dtype]):
        return f"it quantises {source.dtype} to {', '.join(map(str, legal))}, not to {result}"
    if QUANT_VECTOR.name in use.types:
        space = use.tile(QUANT_VECTOR.name).space
        return None if space is Space.SCALING else f"fp must be in SCALING, not {space.name}"
    dtype = use.dtype(QUANT_SCALAR.name)
    return None if dtype is I64 else f"preQuantScalar must be i64, not {dtype}"


def drained(x: Any, parameters: Any, relu: str, out: Any) -> Any:
    """Lanes of an accumulator in the type of `out`. `parameters` is `None`, one for all, or a row of them."""
    dtype = element_type(out)
    if parameters is not None:
        x = _quantised(x, np.asarray(parameters).astype(np.int64), dtype)
    if relu == "normal_relu":
        x = np.where(x > 0, x, 0)
    if dtype is HIF8:
        return np.where(np.isinf(x), encode(x, dtype), encode(x, dtype, "ROUND", saturates=True))
    return encode(x, dtype, saturates=True) if dtype is F8E4M3 else x.astype(out.dtype)


def _quantised(x: Any, parameters: Any, dtype: DType) -> Any:
    if dtype is I16:
        return (x >> (((parameters >> SHIFT_AT) & 15) + 1)).clip(I16.lowest, I16.highest)
    scaled = x.astype(np.float32) * (parameters & SCALE_BITS).astype(np.uint32).view(np.float32)
    if dtype not in (I8, U8):
        return (
            np.where(np.isfinite(scaled), scaled.clip(-LARGEST[F16], LARGEST[F16]), scaled) if dtype is F16 else scaled
        )
    offset = (((parameters >> OFFSET_AT) & 511) ^ 256) - 256  # Nine bits, with a sign.
    lowest = ((parameters >> SIGNED_AT) & 1) * -128
    return (np.rint(np.nan_to_num(scaled)).clip(-256, 255).astype(int) + offset).clip(lowest, lowest + 255)


DIRECTIVES = (
    Directive(
        "SET_QUANT_SCALAR",
        "Give the scale with which accumulators are quantised as they enter a FIFO",
        ("set_quant_scalar",),
        ("set_quant_scalar",),
        notes="It holds for the pushes that follow it in its block, to the FIFO with its `id`. Both ends of that FIFO "
        "have `acc_push_epilogue = #pto.acc_push_epilogue<layout = nz2nd, quant = deqf16_scalar, relu = no_relu>` or "
        f"the like. `quant` is {', '.join(_UNSCALED)}, or one of {', '.join(_SCALED)} followed by `_scalar` or `_vec`. "
        "Entries that are converted can't be split, and those that pass through global memory must be `nz2nd`.",
    ),
    Directive(
        "SET_QUANT_VECTOR",
        "Give the parameters, one a column, with which accumulators are quantised as they enter a FIFO",
        ("set_quant_vector",),
        ("set_quant_vector",),
        notes="As `set_quant_scalar`, for a `quant` that ends in `_vec`. The tile is read by each push.",
    ),
)
