"""Build the math that PTO lacks from what it has, and move scalar math onto the vector unit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import func

from tilewright.dialects import arith
from tilewright.dialects.build import Builder, Term, replace
from tilewright.dialects.control import walk
from tilewright.dtypes import F32, I32
from tilewright.passes.compilation import Compilation


def expand_math(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder = Builder()
    for op in walk(kernel):
        if arith.is_lanewise(op) and (expansion := _EXPANSIONS.get(arith.mnemonic(op))):
            operands = [builder.before(op)(operand) for operand in op.operands]
            dtype = operands[0].dtype
            replace(op, expansion(*(x.to(F32) if dtype.is_float else x for x in operands)).to(dtype))
    for op in walk(kernel):
        if op.name.startswith("math.") and not (operand := builder.before(op)(op.operands[0])).shape:
            replace(op, builder.reapply(op, operand.broadcast((1,))).reshape(()))


def _call(name: str, x: Term) -> Term:
    return x.builder.apply(name, x)


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Highest power first."""
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _short_parts(value: float, count: int) -> list[float]:
    """Numbers of 11 significant bits that add up to `value`, so that their products with 12 bits are exact."""
    parts = []
    for _ in range(count):
        mantissa, exponent = math.frexp(value)
        parts.append(math.ldexp(round(mantissa * 2**11), exponent - 11))
        value -= parts[-1]
    return parts


_HALF_PI = _short_parts(math.pi / 2, 5)
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6, 0, -1)]


def _sine(x: Term, *, quarter_turns: int) -> Term:
    """sin(x + quarter_turns * pi / 2), to about 2e-7 for |x| up to a million."""
    half_turns = _call("roundeven", x * (1 / math.pi) + quarter_turns / 2)
    quarters = half_turns * 2 - quarter_turns
    high = _call("roundeven", quarters * 2.0**-12) * 2.0**12
    low = quarters - high
    for part in _HALF_PI:
        x = x - high * part - low * part
    x = x * (1 - (half_turns - _call("floor", half_turns * 0.5) * 2) * 2)
    square = x * x
    return x + x * square * _polynomial(square, _SINE_SERIES)


# Eigen's rational approximation of erf on [-4, 4], outside which it rounds to 1.
_ERF_NUMERATOR = (
    *(-2.72614225801306e-10, 2.77068142495902e-08, -2.10102402082508e-06, -5.69250639462346e-05),
    *(-7.34990630326855e-04, -2.95459980854025e-03, -1.60960333262415e-02),
)
_ERF_DENOMINATOR = (
    *(-1.45660718464996e-05, -2.13374055278905e-04, -1.68282697438203e-03),
    *(-7.37332916720468e-03, -1.42647390514189e-02),
)


def _erf(x: Term) -> Term:
    x = _keeping_nan(x.clamp(-4, 4), x)
    square = x * x
    return x * _polynomial(square, _ERF_NUMERATOR) / _polynomial(square, _ERF_DENOMINATOR)


def _keeping_nan(result: Term, *inputs: Term) -> Term:
    for x in inputs:
        result = result if x.constant is not None and x.constant == x.constant else x.eq(x).where(result, x)
    return result


_ROUNDER = 1.5 * 2**23
"""Adding it to an f32 rounds that to a whole number, which is then in the low bits."""
_EXPONENT_BIAS, _MANTISSA_BITS = 127, 23


def _power_of_two(biased_exponent: Term) -> Term:
    return (biased_exponent << _MANTISSA_BITS).cast("bitcast", F32)


def _exp2(x: Term) -> Term:
    """Exact for whole numbers, which quantisation relies on."""
    whole = x.clamp(-126, 127) + _ROUNDER - _ROUNDER
    fraction = _call("exp", (x - whole) * math.log(2))
    return fraction * _power_of_two((whole + (_ROUNDER + _EXPONENT_BIAS)).cast("bitcast", I32))


def _log2(x: Term) -> Term:
    """Exact for powers of two."""
    whole = (x.clamp(2.0**-125, 2.0**125).cast("bitcast", I32) - F32.bits_of(math.sqrt(0.5))) >> _MANTISSA_BITS
    return _call("log", x * _power_of_two(_EXPONENT_BIAS - whole)) / math.log(2) + whole.to(F32)


_EXPANSIONS: dict[str, Callable[..., Term]] = {
    "exp2": _exp2,
    "log2": _log2,
    # The chip's own reciprocal square root is only an estimate.
    "rsqrt": lambda x: 1 / _call("sqrt", x),
    "sin": partial(_sine, quarter_turns=0),
    "cos": partial(_sine, quarter_turns=1),
    "erf": _erf,
    "fma": lambda a, b, c: a * b + c,
    "absi": lambda x: x.max(-x),
    "maximumf": lambda a, b: _keeping_nan(a.max(b), a, b),
    "minimumf": lambda a, b: _keeping_nan(a.min(b), a, b),
}
