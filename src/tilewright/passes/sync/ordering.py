"""The orderings that one sequence of ops needs, without those that others imply.

A loop or a branch counts as one op that does all that its body might. Both ends of an ordering therefore stand in the
same block, and run equally often whichever way the program goes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from xdsl.ir import Operation

from tilewright.passes.sync.accesses import Access, Place
from tilewright.targets import Arch, Pipe

Clock = dict[Pipe, int]
"""For each pipe, the last step known to be finished there."""
History = dict[Place, dict[tuple[Pipe, bool], int]]


class Step(NamedTuple):
    op: Operation
    accesses: Sequence[Access]
    drains: bool
    """Whether it is a barrier for all pipes."""


class Ordering(NamedTuple):
    """Step `after` waits on its pipe for step `before`, as it ran `distance` iterations earlier."""

    before: int
    source: Pipe
    after: int
    target: Pipe
    distance: int


def _orders_itself(pipe: Pipe, arch: Arch) -> bool:
    return pipe is Pipe.S or (pipe is Pipe.V and arch is Arch.A5)


def _merge(into: Clock, other: Clock) -> None:
    for pipe, step in other.items():
        if step > into.get(pipe, -1):
            into[pipe] = step


class Orderer:
    def __init__(self, steps: Sequence[Step], arch: Arch, loop: Operation | None) -> None:
        self.steps, self.arch, self.loop = steps, arch, loop
        self.waits: dict[int, list[Ordering]] = defaultdict(list)
        self.history: History = defaultdict(dict)
        places = list(dict.fromkeys(access.place for step in steps for access in step.accesses))
        self._overlapping = cache(lambda place: [other for other in places if place.overlaps(other)])
        self._distances = 1 if loop is None else 3 if any(map(self._is_doubled_here, places)) else 2

    def _is_doubled_here(self, place: Place) -> bool:
        return place.doubled is not None and place.doubled.parent_op() is self.loop

    def orderings(self) -> list[Ordering]:
        for distance in range(self._distances):
            self._replay(distance)
        return [ordering for index in sorted(self.waits) for ordering in self.waits[index]]

    def _replay(self, distance: int) -> None:
        """Run `distance + 1` iterations under the orderings so far, and add what the last needs of the first."""
        count = len(self.steps)
        clocks: dict[Pipe, Clock] = {pipe: {} for pipe in Pipe}
        signals: dict[tuple[int, Pipe], Clock] = {}

        def apply(ordering: Ordering, now: int) -> None:
            then = now - ordering.after + ordering.before - ordering.distance * count
            if ordering.source is ordering.target:
                clocks[ordering.target][ordering.source] = now - 1
            elif then >= 0:
                # The scalar unit issues everything, so what it waits for, every pipe waits for.
                for pipe in Pipe if ordering.target is Pipe.S else (ordering.target,):
                    _merge(clocks[pipe], signals[then, ordering.source])

        for now in range((distance + 1) * count):
            index, step = now % count, self.steps[now % count]
            for ordering in self.waits.get(index, ()):
                apply(ordering, now)
            if now >= distance * count:
                for before, source, target in self._needs(step, distance):
                    if clocks[target].get(source, -1) < before:
                        self.waits[index].append(Ordering(before, source, index, target, distance))
                        apply(self.waits[index][-1], now)
            for access in step.accesses:
                signals[now, access.pipe] = {**clocks[access.pipe], access.pipe: now}
                if distance == 0:
                    self.history[access.place][access.pipe, access.writes] = now
            if step.drains:
                clocks = {pipe: dict.fromkeys(Pipe, now) for pipe in Pipe}

    def _needs(self, step: Step, distance: int) -> list[tuple[int, Pipe, Pipe]]:
        """The latest conflicting step on each pipe. Later ones come first, as they tend to imply the others."""
        latest: dict[tuple[Pipe, Pipe], int] = {}
        for place, target, writes in step.accesses:
            for other in self._overlapping(place):
                alternates = other == place and self._is_doubled_here(place)
                if distance and distance != 1 + alternates:
                    continue
                for (source, wrote), before in self.history[other].items():
                    if (writes or wrote) and not (source is target and _orders_itself(source, self.arch)):
                        latest[source, target] = max(before, latest.get((source, target), -1))
        needs = [(before, source, target) for (source, target), before in latest.items()]
        return sorted(needs, key=lambda need: (need[2] is not Pipe.S, need[1] is need[2], -need[0]))
