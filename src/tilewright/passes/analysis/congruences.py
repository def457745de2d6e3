"""What is known about the remainders of a scalar, such as that an offset is aligned."""

from __future__ import annotations

from math import gcd

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, SSAValue

from tilewright.dialects.common import producer
from tilewright.dialects.fold import constant_of

_DEPTH = 12


def remainder_of(value: SSAValue, modulus: int) -> int | None:
    """`value % modulus`, if that is the same on every run."""
    period, residue = _congruence(value, _DEPTH)
    return None if period % modulus else residue % modulus


def _congruence(value: SSAValue, depth: int) -> tuple[int, int]:
    """The value is some multiple of the first number, plus the second."""
    if (constant := constant_of(value)) is not None:
        return 0, int(constant)
    op = producer(value)
    if isinstance(value, BlockArgument) and value.index == 0 and isinstance(loop := value.block.parent_op(), scf.ForOp):
        (period, start), step = (_congruence(bound, depth - 1) for bound in (loop.lb, loop.step))
        return gcd(period, *step), start
    if op is None or depth <= 0:
        return 1, 0
    if op.name in ("arith.index_cast", "arith.extsi"):
        return _congruence(op.operands[0], depth - 1)
    if op.name not in ("arith.addi", "arith.subi", "arith.muli", "arith.minsi", "arith.maxsi"):
        return 1, 0
    (p, a), (q, b) = (_congruence(operand, depth - 1) for operand in op.operands)
    return {
        "arith.addi": (gcd(p, q), a + b),
        "arith.subi": (gcd(p, q), a - b),
        "arith.muli": (gcd(p * q, p * b, q * a), a * b),
    }.get(op.name, (gcd(p, q, a - b), a))
