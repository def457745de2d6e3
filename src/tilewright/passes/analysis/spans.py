"""The least and the most that an address or an event id can be."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from tilewright.dialects import arith, pto
from tilewright.dialects.common import dtype_of
from tilewright.dialects.control import Carry, carry_of
from tilewright.dialects.fold import constant_of
from tilewright.dtypes import I32
from tilewright.targets import VECTORS_PER_CUBE

_MOST_STEPS, _MOST_DEPTH, _MOST_ROUNDS = 2000, 48, 3


class Span(NamedTuple):
    least: float
    most: float


ANY = Span(-inf, inf)


def _hull(spans: Iterable[Span]) -> Span:
    lows, highs = zip(*spans, strict=True)
    return Span(min(lows), max(highs))


def _at_corners(combine: Callable[[float, float], float]) -> Callable[[Span, Span], Span]:
    def rule(left: Span, right: Span) -> Span:
        corners = [combine(a, b) for a in left for b in right]
        return Span(min(corners), max(corners))

    return rule


def _same(*spans: Span) -> Span:
    return spans[0]


def _bitwise(left: Span, right: Span) -> Span:
    most = max(left.most, right.most)
    return Span(0, (1 << int(most).bit_length()) - 1) if min(left.least, right.least) >= 0 and most < inf else ANY


def _remainder(left: Span, right: Span) -> Span:
    return Span(0 if left.least >= 0 else 1 - right.most, right.most - 1) if right.least > 0 else ANY


def _quotient(left: Span, right: Span) -> Span:
    if left.least < 0 or right.least <= 0:
        return ANY
    return Span(0, left.most if left.most == inf else left.most // right.least)


_product = _at_corners(lambda a, b: a * b if a and b else 0)
_RULES: dict[str, Callable[..., Span]] = {
    "addi": lambda a, b: Span(*map(operator.add, a, b)),
    "subi": lambda a, b: Span(a.least - b.most, a.most - b.least),
    "muli": _product,
    "shli": lambda a, b: _product(a, Span(2**b.least, 2**b.most)) if 0 <= b.least <= b.most < 64 else ANY,
    "minsi": _at_corners(min),
    "maxsi": _at_corners(max),
    "andi": lambda a, b: min((Span(0, x.most) for x in (a, b) if x.least >= 0), default=ANY),
    "remsi": _remainder,
    "remui": lambda a, b: _remainder(Span(0, inf), b),
    **dict.fromkeys(("ori", "xori"), _bitwise),
    **dict.fromkeys(("divsi", "divui"), _quotient),
    **dict.fromkeys(("index_cast", "extsi", "trunci"), _same),
    "extui": lambda a: a if a.least >= 0 else Span(0, inf),
}


def _wraps(span: Span, bits: int) -> bool:
    return any(not -(1 << bits - 1) <= bound < 1 << bits - 1 for bound in span if bits < I32.bits or abs(bound) < inf)


def span_of(value: SSAValue) -> Span:
    """A number of 32 bits or more that has no known bound is taken not to wrap."""
    return _Search().span(value, 0)


class _Search:
    def __init__(self) -> None:
        self.assumed: dict[SSAValue, Span] = {}
        self.steps = 0

    def span(self, value: SSAValue, depth: int) -> Span:
        if (number := constant_of(value)) is not None:
            return Span(number, number)
        if value in self.assumed:
            return self.assumed[value]
        self.steps += 1
        if self.steps > _MOST_STEPS or depth > _MOST_DEPTH:
            return ANY
        if dtype_of(value.type).bits == 1:
            return Span(0, 1)
        if carry := carry_of(value):
            return self._carried(carry, depth + 1)
        return self._computed(value, lambda operand: self.span(operand, depth + 1))

    def _carried(self, carry: Carry, depth: int) -> Span:
        """Starts from the first value, and widens that until another round adds nothing."""
        span = self.span(carry.sources[0], depth)
        for _ in range(_MOST_ROUNDS):
            self.assumed |= dict.fromkeys(carry.outlets, span)
            before, span = span, _hull([span, *(self.span(source, depth) for source in carry.sources[1:])])
            if span == before:
                break
        else:
            self.assumed |= dict.fromkeys(carry.outlets, ANY)
            span = _hull([span, *(self.span(source, depth) for source in carry.sources[1:])])
        for outlet in carry.outlets:
            self.assumed.pop(outlet, None)
        return span

    def _computed(self, value: SSAValue, span: Callable[[SSAValue], Span]) -> Span:
        op = value.owner.parent_op() if isinstance(value, BlockArgument) else value.owner
        match op:
            case scf.ForOp():
                first = span(op.lb).least
                return Span(first, max(first, span(op.ub).most - 1))
            case arith.SelectOp():
                return _hull(map(span, op.operands[1:]))
            case pto.ReserveOp() if op.base is not None:
                return Span(op.base, op.base)
            case pto.ImportOp() if reservation := op.reservation:
                return span(reservation.results[0])
            case pto.GetIdOp():
                users = [use.operation for use in op.array.uses]
                stored = [user.value for user in users if isinstance(user, pto.SetIdOp)]
                is_local = isinstance(op.array.owner, pto.DeclareIdArrayOp)
                is_followed = is_local and all(isinstance(user, pto.GetIdOp | pto.SetIdOp) for user in users)
                return _hull(map(span, stored)) if stored and is_followed else ANY
            case pto.SubBlockIndexOp():
                return Span(0, VECTORS_PER_CUBE - 1)
            case pto.BlockIndexOp():
                return Span(0, inf)
            case arith.CastOp() if op.name != "arith.extui" and dtype_of(op.operands[0].type).bits == 1:
                # As a signed number, true is -1.
                return Span(-1, 0)
        if isinstance(op, Operation) and op.name in arith.OPS and (rule := _RULES.get(arith.mnemonic(op))):
            found = rule(*map(span, op.operands))
            return ANY if _wraps(found, dtype_of(value.type).bits) else found
        return ANY
