"""Chains of `dot`s that can add into one accumulator without it ever leaving L0C."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.control import Carry, carries, walk
from tilewright.dialects.fold import constant_of

Port = tuple[Operation, int]


@dataclass
class Chains:
    values: list[SSAValue] = field(default_factory=list)
    """The accumulators' successive values."""
    links: set[Port] = field(default_factory=set)
    """The operands through which one value becomes the next."""

    def extend(self, other: Chains) -> Chains:
        self.values += other.values
        self.links |= other.links
        return self


def find_chains(kernel: func.FuncOp) -> Chains:
    """A chain starts from zeros. A `dot` that adds to anything else is a chain of its own, with no links."""
    finder = _Finder(walk(kernel))
    for op in finder.position:
        starts: list[Chains | None] = []
        if isinstance(op, tt.DotOp) and (op, 2) not in finder.found.links:
            if constant_of(op.accumulator) == 0:
                starts = [Chains([op.result])]
            else:
                finder.found.values.append(op.result)
        elif isinstance(op, scf.ForOp):
            fresh = [c for c in carries(op) if constant_of(c.sources[0]) == 0 and c.inlets[0] not in finder.found.links]
            starts = [finder.through_loop(carry) for carry in fresh]
        for chain in starts:
            if chain and any(isinstance(value.owner, tt.DotOp) for value in chain.values):
                assert op.parent is not None
                while step := finder.step(chain.values[-1], op.parent):
                    chain.extend(step)
                finder.found.extend(chain)
    return finder.found


class _Finder:
    def __init__(self, ops: list[Operation]) -> None:
        self.position = {op: index for index, op in enumerate(ops)}
        self.found = Chains()

    def step(self, value: SSAValue, block: Block) -> Chains | None:
        """The first op of `block` that takes over the accumulator. The last value is its result."""
        for use in sorted(value.uses, key=lambda use: (self.position[use.operation], use.index)):
            op, step = block.find_ancestor_op_in_block(use.operation), None
            if op is use.operation and isinstance(op, tt.DotOp) and use.index == 2:
                step = Chains([op.result], {(op, 2)})
            elif op is use.operation and isinstance(op, scf.ForOp):
                step = self.through_loop(carries(op)[use.index - 3])
            elif isinstance(op, scf.IfOp):
                step = next(filter(None, (self._through_branch(value, carry) for carry in carries(op))), None)
            if step and step.links.isdisjoint(self.found.links):
                return step
        return None

    def through_loop(self, carry: Carry) -> Chains | None:
        argument, result = carry.outlets
        body = self._until(argument, carry.inlets[1])
        return body and Chains([argument], {carry.inlets[0]}).extend(body).extend(Chains([result]))

    def _through_branch(self, value: SSAValue, carry: Carry) -> Chains | None:
        if_true, if_false = (self._until(value, inlet) for inlet in carry.inlets)
        return if_true and if_false and if_true.extend(if_false).extend(Chains([carry.outlets[0]]))

    def _until(self, value: SSAValue, inlet: Port) -> Chains | None:
        (end, index), chain = inlet, Chains(links={inlet})
        assert end.parent is not None
        while value is not end.operands[index]:
            if (step := self.step(value, end.parent)) is None:
                return None
            value = chain.extend(step).values[-1]
        return chain
