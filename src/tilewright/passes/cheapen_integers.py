"""Rewrite common integer idioms that A2/A3 could only run on its scalar unit."""

from __future__ import annotations

from xdsl.dialects import func
from xdsl.ir import Operation

from tilewright.dialects import arith, tt
from tilewright.dialects.build import Builder, Term, replace
from tilewright.dialects.common import is_tensor, producer
from tilewright.dialects.control import walk
from tilewright.dtypes import I32, I64
from tilewright.passes.compilation import Compilation


def cheapen_integers(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder = Builder()
    for op in walk(kernel):
        if len(op.operands) == 2 and arith.is_lanewise(op) and is_tensor(op.results[0]):
            left, right = map(builder.before(op), op.operands)
            rewrite = _compare_narrowly if op.name == "arith.cmpi" else _divide_by_shifting
            if (result := rewrite(op, left, right)) is not None:
                replace(op, result)


def _divide_by_shifting(op: Operation, x: Term, divisor: Term) -> Term | None:
    name, by = arith.mnemonic(op), int(divisor.constant or 0) if not x.dtype.is_float else 0
    if name not in ("divsi", "remsi", "divui", "remui") or by < 1 or by & (by - 1) or x.dtype is I64:
        return None
    shift = by.bit_length() - 1
    if name.endswith("ui"):
        return x & (by - 1) if name == "remui" else x.builder.apply("shrui", x, x.like(shift))
    # A shift rounds down, and division towards zero.
    biased = x + (x >> (x.dtype.bits - 1) & (by - 1))
    return biased >> shift if name == "divsi" else x - (biased & -by)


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
