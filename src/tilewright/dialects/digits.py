"""Regular patterns of lanes, which slices, flips, transposes, broadcasts and reshapes all are.

A position is read as a number of mixed radix. Each digit, times its stride, adds to the position that it stands for.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilewright.dialects.build import Term
from tilewright.dialects.common import Shape


class Digit(NamedTuple):
    size: int
    stride: int


Digits = tuple[Digit, ...]
"""The most significant first."""


def digits_of(sizes: Iterable[int], strides: Iterable[int]) -> Digits:
    """As few as give the same pattern."""
    return merged(map(Digit, sizes, strides))


def merged(digits: Iterable[Digit]) -> Digits:
    result: list[Digit] = []
    for size, stride in digits:
        if result and result[-1].stride == size * stride:
            result[-1] = Digit(result[-1].size * size, stride)
        elif size > 1:
            result.append(Digit(size, stride))
    return tuple(result)


def reach(digits: Sequence[Digit]) -> tuple[int, int]:
    """The lowest and the highest position."""
    ends = [(size - 1) * stride for size, stride in digits]
    return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0)


def never_repeats(digits: Iterable[Digit]) -> bool:
    """Whether each digit steps past all that the finer ones reach."""
    reached = 0
    for stride, size in sorted((abs(stride), size) for size, stride in digits if size > 1):
        if stride <= reached:
            return False
        reached += (size - 1) * stride
    return True


def fitted(offset: Term, digit: Digit, room: int) -> Term:
    """The nearest offset from which the digit stays within `room` lanes."""
    back, ahead = reach([digit])
    return offset.like(-back) if ahead - back == room - 1 else offset.clamp(-back, room - 1 - ahead)


def split(digits: Digits, period: int) -> tuple[Digits, Digits] | None:
    """The digits that step from one run of `period` lanes to the next, and those within a run, if the runs match."""
    if period == 1:
        return digits, ()
    *outer, (size, stride) = digits
    if size > period:
        return None if size % period else ((*outer, Digit(size // period, stride * period)), (Digit(period, stride),))
    parts = None if period % size else split(tuple(outer), period // size)
    return parts and (parts[0], (*parts[1], digits[-1]))


def by_axis(digits: Digits, shape: Shape) -> list[Digits] | None:
    """The digits of each axis, if none straddles two axes."""
    axes: list[Digits] = []
    for size in reversed(shape):
        if (parts := split(digits, size)) is None:
            return None
        digits, axes = parts[0], [parts[1], *axes]
    return axes
