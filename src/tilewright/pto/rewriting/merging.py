"""Python values where paths meet: what a run-time choice or loop can pass on, and in which form."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.ir import SSAValue

from tilewright.dialects import arith
from tilewright.dtypes import BOOL
from tilewright.pto.rewriting.watching import is_same
from tilewright.pto.scalars import Scalar, common_type, convert, is_number
from tilewright.pto.tracing import Value, builder, described, misuse


class Mismatch(Exception):
    """Says why two values can't become one."""


class _Unset:
    """What a function returns on a path where it has not returned yet. Nothing reads it."""


UNSET = _Unset()
Join = Callable[[Sequence[Any]], Any]


def merged(sides: Sequence[Any], join: Join) -> Any:
    """Whatever the sides agree on, with `join` of the numbers and values in which they differ."""
    if any(side is UNSET for side in sides):
        model = next((side for side in sides if side is not UNSET), UNSET)
        sides = [_stand_in(model) if side is UNSET else side for side in sides]
    first, *others = sides
    if all(is_same(first, other) for other in others):
        return first
    if all(map(is_number, sides)):
        return join(sides)
    if all(type(other) is type(first) for other in others):
        if isinstance(first, Value) and all(first._merges_with(other) for other in others):
            return join(sides)
        if isinstance(first, tuple | list) and all(len(other) == len(first) for other in others):
            return rebuilt(first, [merged(items, join) for items in zip(*sides, strict=True)])
    kind, *other_kinds = dict.fromkeys(map(described, sides))
    raise Mismatch(" on one path, and ".join([kind, *(other_kinds or ["a different one"])]) + " on another")


def _stand_in(model: Any) -> Any:
    if isinstance(model, tuple | list):
        return rebuilt(model, list(map(_stand_in, model)))
    return False if isinstance(model, Scalar) else model


def rebuilt(model: Any, items: list[Any]) -> Any:
    return type(model)(*items) if hasattr(model, "_fields") else type(model)(items)


def leaves(thing: Any) -> Iterator[Any]:
    if isinstance(thing, tuple | list):
        for item in thing:
            yield from leaves(item)
    else:
        yield thing


def as_value(side: Any, sides: Sequence[Any]) -> Value:
    """One of the sides, with the type that all will share."""
    return convert(side, common_type(*sides)) if is_number(side) else side


def truth(condition: Any) -> Scalar | bool:
    """A Python `bool` if it is known now."""
    if not isinstance(condition, Scalar):
        return bool(condition)
    flag = convert(condition, BOOL, explicitly=True)
    return flag if flag._term.constant is None else bool(flag._term.constant)


def select(condition: Scalar | bool, true_value: Any, false_value: Any) -> Any:
    """One of two numbers, tiles, views or pointers. Both are computed."""
    if not isinstance(flag := truth(condition), Scalar):
        return true_value if flag else false_value

    def join(sides: Sequence[Any]) -> Value:
        a, b = (as_value(side, sides) for side in sides)
        operands: list[SSAValue] = [flag._ssa, a._ssa, b._ssa]
        return a._as(builder().value(arith.SelectOp, operands, a._value.type).value)

    return merged_choice((true_value, false_value), join)


def merged_choice(sides: Sequence[Any], join: Join) -> Any:
    """The value of an expression that chooses, which unlike a variable can't be left without one."""
    try:
        return merged(sides, join)
    except Mismatch as reason:
        raise misuse(f"a choice that is made at run time can't give {reason}") from None
