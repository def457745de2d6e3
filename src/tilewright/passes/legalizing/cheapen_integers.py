"""Rewrite common integer idioms that a chip could only run on its scalar unit."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import func
from xdsl.ir import Operation

from tilewright.dialects import arith, tt
from tilewright.dialects.build import Builder, Term, replace
from tilewright.dialects.common import dtype_of, is_tensor, producer
from tilewright.dialects.control import walk
from tilewright.dtypes import F32, I32, I64
from tilewright.passes.compilation import Compilation
from tilewright.targets import Arch


def cheapen_integers(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder = Builder()
    for op in walk(kernel):
        if op.name not in _REWRITES or not is_tensor(op.results[0]):
            continue
        result = _REWRITES[op.name](op, *map(builder.before(op), op.operands))
        if result is None and op.name in _DIVISIONS and compilation.target.arch is Arch.A2A3:
            result = _divide_as_floats(op, *map(builder, op.operands))
        if result is None and compilation.target.arch is Arch.A5:
            result = _remainder_by_dividing(op, *map(builder, op.operands))
        if result is not None:
            replace(op, result)


def _divide_by_shifting(op: Operation, x: Term, divisor: Term) -> Term | None:
    name, by = arith.mnemonic(op), int(divisor.constant or 0)
    if by < 1 or by & (by - 1) or x.dtype is I64:
        return None
    shift = by.bit_length() - 1
    if name.endswith("ui"):
        return x & (by - 1) if name == "remui" else x.builder.apply("shrui", x, x.like(shift))
    # A shift rounds down, and division towards zero.
    biased = x + (x >> (x.dtype.bits - 1) & (by - 1))
    return biased >> shift if name == "divsi" else x - (biased & -by)


def _divide_as_floats(op: Operation, x: Term, divisor: Term) -> Term | None:
    name, dtype = arith.mnemonic(op), x.dtype
    if dtype is I64:
        return None
    is_unsigned = name.endswith("ui")
    x, divisor = (side.cast("extui" if is_unsigned else "extsi", I32) for side in (x, divisor))
    if dtype is not I32:
        # A quotient of 16 bits is never so near the next whole number that f32 rounds up to it.
        quotient = (x.to(F32) / divisor.to(F32)).to(I32)
    else:
        quotient = _unsigned_quotient(x, divisor) if is_unsigned else _signed_quotient(x, divisor)
    return (quotient if name.startswith("div") else x - quotient * divisor).to(dtype)


def _remainder_by_dividing(op: Operation, *operands: Term) -> Term | None:
    """A5 divides int64, but has no remainder of it."""
    if op.name not in ("arith.remsi", "arith.remui") or operands[0].dtype is not I64:
        return None
    x, divisor = operands
    return x - x.builder.apply(arith.mnemonic(op).replace("rem", "div"), x, divisor) * divisor


def _signed_quotient(x: Term, divisor: Term) -> Term:
    """Each estimate falls short by a little, so the second, of what the first leaves, is at most one short."""
    scaled = divisor.to(F32) * (1 + 2.0**-21)
    estimate = (x.to(F32) / scaled).to(I32)
    quotient = estimate + ((x - estimate * divisor).to(F32) / scaled).to(I32)
    rest = x - quotient * divisor
    # Every magnitude has a negative, and the lowest integer has no positive.
    is_short = rest.min(-rest) <= divisor.min(-divisor)
    quotient = is_short.where(quotient + ((x ^ divisor) >> 31 | 1), quotient)
    # By zero it saturates, like the float division that torch's references use.
    return quotient if divisor.constant else divisor.eq(0).where(estimate, quotient)


def _unsigned_quotient(x: Term, divisor: Term) -> Term:
    """Half of `x` is a signed number. A divisor that isn't goes into `x` at most once."""
    builder = x.builder
    quotient = (_signed_quotient(builder.apply("shrui", x, x.like(1)), divisor) << 1) & ~(divisor >> 31)
    return builder.apply("cmpi.uge", x - quotient * divisor, divisor).where(quotient + 1, quotient)


def _unsigned_to_float(op: Operation, x: Term) -> Term | None:
    """No chip converts uint32. Both halves are exact in f32, so their sum is rounded once."""
    if x.dtype is not I32:
        return None
    return ((x >> 16 & 0xFFFF).to(F32) * 2.0**16 + (x & 0xFFFF).to(F32)).to(dtype_of(op.results[0].type))


def _compare_narrowly(op: Operation, left: Term, right: Term) -> Term | None:
    """Widened int32 lanes against an int64 scalar. A scalar out of their range compares with all as it does with 0."""
    builder, name = left.builder, arith.mnemonic(op)
    for order in (1, -1):
        widening, spread = (producer(side.value) for side in (left, right)[::order])
        if widening is None or widening.name != "arith.extsi" or not isinstance(spread, tt.SplatOp):
            continue
        lanes, scalar = builder(widening.operands[0]), builder(spread.source)
        if lanes.dtype is I32 and not name.startswith("cmpi.u"):
            narrow = scalar.to(I32)
            within = builder.apply(name, *(lanes, lanes.like(narrow))[::order])
            beyond = builder.apply(name, *(scalar.like(0), scalar)[::order])
            fits = narrow.to(I64).eq(scalar)
            return (within & fits) | (beyond & ~fits)
    return None


_DIVISIONS = ("arith.divsi", "arith.remsi", "arith.divui", "arith.remui")
_REWRITES: dict[str, Callable[..., Term | None]] = {
    **dict.fromkeys(_DIVISIONS, _divide_by_shifting),
    "arith.cmpi": _compare_narrowly,
    "arith.uitofp": _unsigned_to_float,
}
