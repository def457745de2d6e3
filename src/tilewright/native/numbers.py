"""Arithmetic on scalars and vectors alike. Nothing here traps, or needs a compiler's support library."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from llvmlite import ir

from tilewright.dtypes import BF16, F8E4M3, F8E5M2, F16, F32, DType
from tilewright.native.cpu import Cpu
from tilewright.native.emit import FLOAT, HALF, WORD, Type, Value

SHORT = ir.IntType(16)


def storage_type(dtype: DType) -> Type:
    """Narrower floats are kept as their bits, and computed with as f32."""
    return FLOAT if dtype is F32 else ir.IntType(dtype.bits)


def widened(bits: Value, dtype: DType, cpu: Cpu) -> Value:
    if dtype is BF16:
        return (bits.resized(WORD, signed=False) << 16).cast("bitcast", FLOAT)
    if dtype is F32 or not dtype.is_float:
        return bits
    if dtype is F16 and cpu.converts_half:
        return bits.cast("bitcast", HALF).cast("fpext", FLOAT)
    word, sign = bits.resized(WORD, signed=False), 1 << dtype.bits - 1
    magnitude = (word & sign - 1) << F32.mantissa_bits - dtype.mantissa_bits
    finite = (magnitude.cast("bitcast", FLOAT) * 2.0 ** (F32.exponent_bias - dtype.exponent_bias)).cast("bitcast", WORD)
    magnitude = ((word & sign - 1) >= _past_finite(dtype)).where(magnitude | 0x7F800000, finite)
    return (magnitude | (word & sign) << 32 - dtype.bits).cast("bitcast", FLOAT)


def _past_finite(dtype: DType) -> int:
    """The bits of infinity, or of NaN in a type without one."""
    return 0x7F if dtype is F8E4M3 else 2 * dtype.exponent_bias + 1 << dtype.mantissa_bits


def narrowed(value: Value, dtype: DType, cpu: Cpu) -> Value:
    """Rounds to nearest, ties to even. fp8 saturates."""
    if dtype is F32 or not dtype.is_float:
        return value
    if dtype is F16 and cpu.converts_half:
        return value.cast("fptrunc", HALF).cast("bitcast", SHORT)
    word = value.cast("bitcast", WORD)
    if dtype is BF16:
        rounded = word + (word >> 16 & 1) + 0x7FFF
        return (value.ne(value).where(0x7FC00000, rounded) >> 16).resized(SHORT)
    magnitude, sign, past = word & 0x7FFFFFFF, 1 << dtype.bits - 1, _past_finite(dtype)
    dropped, rebias = F32.mantissa_bits - dtype.mantissa_bits, F32.exponent_bias - dtype.exponent_bias << 23
    normal = (magnitude + (magnitude >> dropped & 1) + ((1 << dropped - 1) - 1 - rebias)) >> dropped
    # The last place of this sum is worth the type's smallest number.
    anchor = 2.0 ** (dropped + 1 - dtype.exponent_bias)
    subnormal = (magnitude.cast("bitcast", FLOAT) + anchor).cast("bitcast", WORD) - F32.bits_of(anchor)
    bits = (magnitude < rebias + (1 << 23)).where(subnormal, normal).min(past - dtype.is_fp8)
    bits = magnitude.eq(0x7F800000).where(past, bits) if dtype is F8E5M2 else bits
    bits = (magnitude > 0x7F800000).where(past | 1 << dtype.mantissa_bits - 1, bits)
    return (bits | word >> 32 - dtype.bits & sign).resized(storage_type(dtype))


def converted(value: Value, source: DType, result: DType, *, saturates: bool = False) -> Value:
    """Between the types that arithmetic is done in. Floats are cut towards zero, and always saturate."""
    is_signed, target = source.kind == "signed", storage_type(result)
    if result.is_float:
        return value if source.is_float else value.cast("sitofp" if is_signed else "uitofp", FLOAT)
    if source.is_float:
        too_high, too_low = value >= float(result.highest + 1), value <= float(result.lowest)
        inside = (too_high | too_low | value.ne(value)).where(0.0, value)
        how = "fptoui" if result.kind == "unsigned" and result.bits >= 32 else "fptosi"
        whole = inside.cast(how, WORD if result.bits < 32 else target)
        return too_high.where(result.highest, too_low.where(result.lowest, whole)).resized(target)
    if saturates and result.highest < source.highest:
        value = value.intrinsic("smin" if is_signed else "umin", result.highest)
    if saturates and result.lowest > source.lowest:
        value = value.max(result.lowest)
    return value.resized(target, signed=is_signed)


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.multiply_add(x, coefficient)
    return total


_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23
_EXP_SERIES = [1 / math.factorial(n) for n in range(7, -1, -1)]


def _exp(x: Value) -> Value:
    # Lanes that underflow are set aside: subnormal intermediates are slow on some CPUs, and masks make many.
    vanishes = x < -104.0
    x = vanishes.where(0.0, (x > 89.0).where(89.0, x))
    shifted = x.multiply_add(1 / math.log(2), _ROUNDER)
    doublings = shifted - _ROUNDER
    reduced = doublings.multiply_add(-_LN2_LOW, doublings.multiply_add(-_LN2_HIGH, x))
    # The power of two is applied in two halves, so that neither overflows on its own.
    exponent = shifted.cast("bitcast", WORD) << 22
    first = exponent & -(1 << 23)
    scaled = (_polynomial(reduced, _EXP_SERIES).cast("bitcast", WORD) + first).cast("bitcast", FLOAT)
    second = (exponent + exponent - first + (127 << 23)).cast("bitcast", FLOAT)
    return vanishes.where(0.0, x.ne(x).where(x, scaled * second))


def _log(x: Value) -> Value:
    is_subnormal = x < 2.0**-126
    bits = is_subnormal.where(x * 2.0**23, x).cast("bitcast", WORD)
    exponent = (bits - 0x3F3504F3) >> 23
    fraction = (bits - (exponent << 23)).cast("bitcast", FLOAT) - 1.0
    doublings = is_subnormal.where(exponent - 23, exponent).cast("sitofp", FLOAT)
    # log(1 + f) = 2 atanh(s), with s = f / (2 + f).
    s = fraction / (fraction + 2.0)
    tail = _polynomial(s * s, [2 / 9, 2 / 7, 2 / 5, 2 / 3]) * (s * s)
    result = doublings.multiply_add(
        _LN2_HIGH, doublings.multiply_add(_LN2_LOW, s.multiply_add(tail - fraction, fraction))
    )
    special = x.eq(0.0).where(-math.inf, (x < 0.0).where(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).where(result, special)


def _divide(how: str, dtype: DType, a: Value, b: Value) -> Value:
    """Dividing by zero, or the lowest integer by -1, divides by 1 instead."""
    builder, is_signed = a.f.builder, dtype.kind == "signed"
    if dtype.is_float:
        return a.new(getattr(builder, f"f{how}")(a.ir, b.ir))
    traps = b.eq(0) | (a.eq(dtype.lowest) & b.eq(-1)) if is_signed else b.eq(0)
    return a.new(getattr(builder, ("s" if is_signed else "u") + how)(a.ir, traps.where(1, b).ir))


def _shift_left(dtype: DType, a: Value, b: Value) -> Value:
    return b.below(dtype.bits).where(a << b, 0) if dtype.bits > 1 else a & ~b


def _shift_right(dtype: DType, a: Value, b: Value) -> Value:
    if dtype.kind == "signed":
        return a >> b.intrinsic("umin", dtype.bits - 1)
    return b.below(dtype.bits).where(a.shifted_logically(b), 0)


def _extreme(which: str, dtype: DType, a: Value, b: Value) -> Value:
    return a.intrinsic(f"{which}num" if dtype.is_float else dtype.kind[0] + which, b)


def compare(mode: str, dtype: DType, a: Value, b: Value) -> Value:
    if mode in ("eq", "ne"):
        return a.eq(b) if mode == "eq" else a.ne(b)
    if dtype.kind == "unsigned":
        a, b = (a, b) if mode in ("lt", "ge") else (b, a)
        return a.below(b) if mode in ("lt", "gt") else ~a.below(b)
    result: Value = getattr(operator, mode)(a, b)
    return result


def _untyped(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda dtype, *values: function(*values)


LANE_EXPRESSIONS: dict[str, Callable[..., Value]] = {
    "add": _untyped(operator.add),
    "sub": _untyped(operator.sub),
    "mul": _untyped(operator.mul),
    "and": _untyped(operator.and_),
    "or": _untyped(operator.or_),
    "xor": _untyped(operator.xor),
    "neg": _untyped(operator.neg),
    "not": _untyped(operator.invert),
    "exp": _untyped(_exp),
    "log": _untyped(_log),
    "sqrt": lambda dtype, x: x.intrinsic("sqrt"),
    "abs": lambda dtype, x: x.intrinsic("fabs") if dtype.is_float else x.max(-x),
    "div": partial(_divide, "div"),
    "fmod": partial(_divide, "rem"),
    "shl": _shift_left,
    "shr": _shift_right,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
}
"""By the stem of an instruction's name. Each takes the element type, then the operands as `widened` gives them."""
