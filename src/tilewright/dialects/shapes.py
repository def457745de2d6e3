"""Arithmetic on tensor shapes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TypeVar

from tilewright.dialects.common import Shape

T = TypeVar("T")


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def has_short_rows(shape: Shape) -> bool:
    """Whether there are many rows, and they fill less than 32 bytes even with 32-bit elements."""
    *leading, cols = squeezed(shape) or (1,)
    return cols < 8 and prod(leading) >= 128


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def dense_strides(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def axis_sources(source: Shape, result: Shape) -> list[int | None] | None:
    """For a reshape that only adds or drops axes of size 1: where each axis of the result comes from."""
    if squeezed(source) != squeezed(result):
        return None
    remaining = iter(long_axes(source))
    return [None if size == 1 else next(remaining) for size in result]


def pick(items: Sequence[T], axes: Sequence[int | None], default: T) -> tuple[T, ...]:
    return tuple(default if axis is None else items[axis] for axis in axes)
