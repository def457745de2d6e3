"""Which bytes of UB a vector core may still read, after each op. A block leaves nothing for the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects.control import LOOPS, blocks_of
from tilewright.native.core_program import own_ops
from tilewright.native.fusing.areas import Addresses, Areas, joined, union, without
from tilewright.native.fusing.effects import NO_EFFECTS, Effects, effects_of
from tilewright.native.fusing.regions import Ragged
from tilewright.targets import Core, Target


class _Live(NamedTuple):
    areas: Areas
    ragged: frozenset[Ragged] = frozenset()

    def widened(self) -> Areas:
        return union([self.areas, *(lanes.area() for lanes in self.ragged)])


def _either(lives: Sequence[_Live]) -> _Live:
    return _Live(union(live.areas for live in lives), frozenset().union(*(live.ragged for live in lives)))


class Liveness(Addresses):
    def __init__(self, kernel: func.FuncOp, target: Target) -> None:
        super().__init__()
        self.arch = target.arch
        self.ops: dict[Block, list[Operation]] = {}
        self.effects: dict[Operation, Effects] = {}
        self.after: dict[Operation, Areas] = {}
        self._exposed: dict[Operation, _Live] = {}
        self._collect(kernel.body.block, target)
        self._before_block(kernel.body.block, _Live({}))

    def within(self, op: Operation) -> Iterator[Operation]:
        """The op and those in it."""
        yield op
        for block in blocks_of(op):
            for inner in self.ops[block]:
                yield from self.within(inner)

    def _collect(self, block: Block, target: Target) -> None:
        self.ops[block] = own_ops(block, Core.VECTOR)
        for op in self.ops[block]:
            self.effects[op] = effects_of(op, target)
            for inner in blocks_of(op):
                self._collect(inner, target)

    def _before_block(self, block: Block, live: _Live) -> _Live:
        for op in reversed(self.ops[block]):
            self.after[op] = live.widened() if live.ragged else live.areas
            live = self._before_op(op, self._undefined(op.results, live))
        return self._undefined(block.args, live)

    def _undefined(self, values: Sequence[SSAValue], live: _Live) -> _Live:
        """Before an address or an extent is computed, its name stands for that of the iteration before."""
        for value in values:
            if lost := [lanes for lanes in live.ragged if lanes.depends_on(value)]:
                live = _Live(union([live.areas, *map(Ragged.area, lost)]), live.ragged.difference(lost))
            for base in [base for base in live.areas if base and base.value is value]:
                anywhere: Areas = {None: self.anywhere(base, live.areas[base])}
                live = live._replace(areas=joined(without(live.areas, {base: -1}), anywhere))
        return live

    def _before_op(self, op: Operation, live: _Live) -> _Live:
        blocks = blocks_of(op)
        if isinstance(op, LOOPS):
            if op not in self._exposed:
                self._exposed[op] = _either([self._before_block(block, _Live({})) for block in blocks])
            live = _either([live, self._exposed[op]])
        if blocks:
            entries = [self._before_block(block, live) for block in blocks]
            return _either(entries if isinstance(op, scf.IfOp) and len(blocks) == 2 else [live, *entries])
        if (effects := self.effects[op]) is NO_EFFECTS:
            return live
        certain = (area for name, area in effects.reads.items() if name not in effects.ragged_reads)
        unwritten = (x for x in live.ragged if x != effects.ragged_write and without(x.area(), effects.overwrites))
        areas = union([without(live.areas, effects.overwrites), *certain])
        return _Live(areas, frozenset((*unwritten, *effects.ragged_reads.values())))
