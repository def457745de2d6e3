"""Split the blocks that have more lanes than the kernel's `LANE_LIMIT`, if it has one.

No such block is ever held. Going backwards, each op that consumes one becomes a loop over pieces of one axis, and
each piece is computed afresh from its loads. What the loop holds may be split again, along another axis.
A block that can't be computed in pieces, or not so late, goes through the workspace.
"""

from __future__ import annotations

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, replace
from tilewright.dialects.common import producer, setting, shaped
from tilewright.dialects.control import CONTROL, carries, carry_of, kernel_of, retype, terminator, walk
from tilewright.dialects.shapes import with_size
from tilewright.dtypes import F32
from tilewright.passes.accesses.fit.hazards import Hazards
from tilewright.passes.accesses.fit.loops import plans, weight
from tilewright.passes.accesses.fit.pieces import Piece
from tilewright.passes.accesses.fit.recipe import Recipe
from tilewright.passes.accesses.fit.workspace import clamped, route_through_workspace, spill_carry
from tilewright.passes.analysis.choices import combining_op
from tilewright.passes.analysis.cuts import lanes, shape
from tilewright.passes.analysis.liveness import has_effect
from tilewright.passes.analysis.placement import varying_by_core
from tilewright.passes.compilation import Compilation
from tilewright.passes.simplify import simplify

LANE_LIMIT = "tilewright.lane_limit"
_MOST_GROWTH = 40
"""Work that many consumers share is repeated for each. Past this factor, the kernel stays too large."""


def fit_blocks(kernel: func.FuncOp, compilation: Compilation) -> None:
    if (limit := setting(kernel, LANE_LIMIT)) is None:
        return
    del kernel.attributes[LANE_LIMIT]
    hopeless: set[Operation] = set()
    most_ops = _MOST_GROWTH * len(walk(kernel))
    for _ in range(most_ops):
        simplify(kernel, compilation)
        hazards = Hazards(kernel)
        consumers = (op for op in reversed(hazards.position) if op not in hopeless and _consumes(op, limit))
        if (op := next(consumers, None)) is None or len(hazards.position) > most_ops:
            return
        if not _shrink(op, hazards, limit):
            hopeless.add(op)


def _consumes(op: Operation, limit: int) -> bool:
    """Whether a block that is too large ends in `op`."""
    if isinstance(op, CONTROL) or not any(weight(operand) > limit for operand in op.operands):
        return False
    return has_effect(op) or all(lanes(result) <= limit for result in op.results)


def _shrink(op: Operation, hazards: Hazards, limit: int) -> bool:
    """Take one step towards `op` needing no large block. Returns whether there was one to take."""
    if op.next_op is None and isinstance(control := op.parent_op(), CONTROL):
        for carry in carries(control):
            if lanes(carry.outlets[0]) > limit:
                spill_carry(carry)
        return True
    # A slice that each vector core chooses for itself could pass its offsets back to a product, which they share.
    if (
        isinstance(op, tt.ExtractSliceOp)
        and op not in varying_by_core(kernel_of(op))
        and _compute_only_the_slice(op, hazards, limit)
    ):
        return True
    if isinstance(op, tt.ReduceOp | tt.ScanOp) and _keep_totals_in_f32(op):
        return True
    candidates = list(plans(op, hazards, limit))
    possible = [plan for plan in candidates if not plan.recipe.unavailable]
    if efficient := next((plan for plan in possible if plan.recipe.size > plan.shortest), None):
        efficient.build(efficient.step(efficient.shortest))
    elif possible:
        longest = max(possible, key=lambda plan: plan.recipe.size)
        longest.build(longest.step(1))
    else:
        obstacles = (value for plan in candidates for value in plan.recipe.unavailable)
        return any(_provide(value, hazards, limit) for value in obstacles) or route_through_workspace(op)
    return True


def _provide(value: SSAValue, hazards: Hazards, limit: int) -> bool:
    """Have `value` come from somewhere that pieces can be taken from."""
    if carry := carry_of(value):
        spill_carry(carry)
        return True
    op = producer(value)
    assert op is not None
    return _shrink(op, hazards, limit)


def _compute_only_the_slice(op: tt.ExtractSliceOp, hazards: Hazards, limit: int) -> bool:
    builder, source, sizes = Builder().before(op), shape(op.source), shape(op.result)
    for axis, (room, size, stride) in enumerate(zip(source, sizes, op.strides, strict=True)):
        if size == room or (stride != 1 and size > 1):
            continue
        recipe = Recipe({op: [axis, *[None] * len(source)]}, room, hazards, limit)
        if recipe.granule == 1 and not recipe.unavailable:
            part, *offsets = Piece(recipe, clamped(builder(op.offsets[axis]), room, size, 1), size).operands(op)
            offsets[axis], builder.location = builder.index(0), op.location
            replace(op, part.extract(offsets, sizes, with_size(op.strides, axis, 1)))
            return True
    return False


def _keep_totals_in_f32(op: tt.ReduceOp | tt.ScanOp) -> bool:
    """Sums and products of narrow floats are rounded once, which must not become once for each piece."""
    builder, combine = Builder().before(op), combining_op(op)
    source = builder(op.sources[0])
    if combine is None or combine.name not in ("arith.addf", "arith.mulf") or source.dtype is F32:
        return False
    wide = builder.copy(op, [source.to(F32)], [shaped(F32, shape(op.results[0]))])
    combiner = wide.regions[0].block
    for value in (*combiner.args, *terminator(combiner).operands):
        retype(value, shaped(F32))
    replace(op, builder(wide.results[0]).to(source.dtype))
    return True
