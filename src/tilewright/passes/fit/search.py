"""Find how finely a kernel must be split to fit the chip, by trying."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tilewright.passes.plan_memory import Overflow

T = TypeVar("T")
_MOST_LANES, _FEWEST_LANES = 1 << 15, 1 << 6
"""The most is an accumulator that fills L0C on A2/A3."""
_PATIENCE = 2


def first_that_fits(overflow: Overflow, lower: Callable[[int], T]) -> T:
    """`lower` takes a limit on a block's lanes. Raises the last overflow when smaller limits stop helping."""
    limit, least_excess, setbacks = _power_of_two_within(min(overflow.lanes / 2, _MOST_LANES)), overflow.excess, 0
    while setbacks < _PATIENCE:
        try:
            return lower(limit)
        except Overflow as failure:
            overflow = failure
        if limit == _FEWEST_LANES:
            break
        # A block that could not be split says nothing of how small the others must be.
        is_stuck = overflow.excess >= least_excess and overflow.lanes > limit
        setbacks, least_excess = setbacks + is_stuck, min(least_excess, overflow.excess)
        limit = _power_of_two_within(min(limit, overflow.lanes) / min(max(overflow.excess, 2), 8))
    raise overflow


def _power_of_two_within(lanes: float) -> int:
    return max(1 << max(int(lanes).bit_length() - 1, 0), _FEWEST_LANES)
