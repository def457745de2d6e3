"""Runs of lanewise instructions that can take each vector of lanes from the first step to the last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation

from tilewright.dialects import arith, pto
from tilewright.isa.declaration import Reach
from tilewright.native.fusing.areas import union, without
from tilewright.native.fusing.liveness import Liveness
from tilewright.native.fusing.regions import Side
from tilewright.native.fusing.steps import Access, Step

FEWEST_LANES = 64
MOST_STEPS = 16
MOST_STEPS_IN_A_KERNEL = 512
"""A chain is compiled for its kernel alone, at a few milliseconds a step. These bound the wait."""
_MASK_LANES = 8
_ASIDE = (
    ConstantOp,
    UnrealizedConversionCastOp,
    pto.AllocTileOp,
    pto.FlagOp,
    pto.TokenOp,
    pto.BarrierOp,
    pto.AddPointerOp,
    pto.CastPointerOp,
    pto.MakeViewOp,
    pto.PartitionOp,
    pto.WorkspaceOp,
    pto.BlockIndexOp,
    pto.BlockCountOp,
    pto.SubBlockIndexOp,
    func.ReturnOp,
)
Source = Access | int
"""Where a step's input comes from: memory or a scalar, or the step with this number."""


class Chain(NamedTuple):
    steps: list[Step]
    shape: tuple[int, int]
    sources: list[list[Source]]
    kept: list[int]
    """The steps whose results are read later."""
    following: Operation | None
    """The next op that it can't be put off past."""
    store: pto.InstructionOp | None = None
    """If there is one, the chain runs in its place, and may write its last result straight to global memory."""

    @property
    def open_sides(self) -> list[Side]:
        """It runs as one loop only if each of these is as long as it can be."""
        sides = (side for step in self.steps for side in step.region if side.tile is not None)
        return list({(side.extent, side.most): side for side in sides}.values())


def is_aside(op: Operation) -> bool:
    """Whether it touches no memory, and lets no other core in."""
    return op.name in arith.OPS or isinstance(op, _ASIDE)


def find_chains(liveness: Liveness) -> Iterator[Chain]:
    budget = MOST_STEPS_IN_A_KERNEL
    # Inner blocks come first, as they run most often.
    for ops in reversed(liveness.ops.values()):
        busy = [op for op in ops if not is_aside(op)]
        position = 0
        while position < len(busy) and budget > 0:
            chain = _longest(busy[position : position + MOST_STEPS + 1], liveness)
            position += len(chain.steps) if chain else 1
            if chain:
                budget -= len(chain.steps) - 1
                yield chain


def _longest(ops: Sequence[Operation], liveness: Liveness) -> Chain | None:
    steps: list[Step] = []
    sources: list[list[Source]] = []
    for op in ops[:MOST_STEPS]:
        step = liveness.effects[op].step
        if not step or not _has_a_shape([*steps, step]) or not (found := _sources(step, steps, liveness)):
            break
        steps.append(step)
        sources.append(found)
    while steps:
        kept = _kept(steps, liveness)
        inputs = [source for found in sources for source in found if isinstance(source, Access)]
        if can_interleave([steps[number].output for number in kept], inputs, liveness):
            shape = next((step.shape for step in steps if step.shape), (1, steps[0].lanes))
            return Chain(steps, shape, sources, kept, ops[len(steps)] if len(steps) < len(ops) else None)
        del steps[-1], sources[-1]
    return None


def _has_a_shape(steps: list[Step]) -> bool:
    lanes, shapes = steps[0].lanes, {step.shape for step in steps if step.shape}
    widths = [lanes, *(cols for _, cols in shapes)]
    # A ragged step would often keep the others from running at once.
    if steps[0].region.is_ragged != steps[-1].region.is_ragged:
        return False
    return FEWEST_LANES <= lanes == steps[-1].lanes and len(shapes) < 2 and not any(x % _MASK_LANES for x in widths)


def _sources(step: Step, earlier: list[Step], liveness: Liveness) -> list[Source] | None:
    if not can_interleave([step.output], list(step.inputs.values()), liveness):
        return None
    sources: list[Source] = []
    for access in step.inputs.values():
        area = access.area()
        writers = [number for number, other in enumerate(earlier) if liveness.may_overlap(other.output.area(), area)]
        if writers and (access.reach is not Reach.SAME or earlier[writers[-1]].output.window != access.window):
            return None
        sources.append(writers[-1] if writers else access)
    return sources


def _kept(steps: list[Step], liveness: Liveness) -> list[int]:
    def is_read_later(number: int) -> bool:
        area, later = steps[number].output.area(), [step.output for step in steps[number + 1 :]]
        if any(output.window == steps[number].output.window for output in later):
            return False
        rest = without(area, union(output.area(only_whole_units=True) for output in later))
        return liveness.may_overlap(rest, liveness.after[steps[-1].op])

    return list(filter(is_read_later, range(len(steps))))


def can_interleave(outputs: list[Access], inputs: list[Access], liveness: Liveness) -> bool:
    """Whether some lanes of the outputs can be written before the other lanes are read and written."""

    def spares(output: Access, source: Access) -> bool:
        if output.window and source.window and source.reach is Reach.SAME and output.window.trails(source.window):
            return True
        return not liveness.may_overlap(output.area(), source.area())

    are_apart = not any(liveness.may_overlap(a.area(), b.area()) for a, b in combinations(outputs, 2))
    return are_apart and all(spares(output, source) for output in outputs for source in inputs)
