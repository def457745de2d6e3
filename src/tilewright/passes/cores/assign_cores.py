"""Decide which tensors live on the cube, and put an exchange wherever one passes to or from the vector cores."""

from __future__ import annotations

from xdsl.dialects import func
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, Term, redirect
from tilewright.dialects.common import element_of, producer, shape_of, to_attribute
from tilewright.dialects.control import retype, walk
from tilewright.dialects.fold import constant_of
from tilewright.passes.analysis.accumulators import ACCUMULATOR, Chains, Occupancy, find_chains
from tilewright.passes.analysis.epilogues import drains
from tilewright.passes.analysis.liveness import remove_dead_code
from tilewright.passes.analysis.placement import varying_by_core
from tilewright.passes.compilation import Compilation
from tilewright.passes.emitting.sums import fuse_sums
from tilewright.targets import Space


def assign_cores(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder = Builder()
    if not any(isinstance(op, tt.DotOp) for op in walk(kernel)):
        return
    fuse_sums(builder, kernel)
    occupancy = Occupancy(walk(kernel), compilation.target.capacity[Space.L0C])
    chains = find_chains(occupancy)
    dots = [op for op in walk(kernel) if isinstance(op, tt.DotOp)]
    for dot in dots:
        if (dot, ACCUMULATOR) not in chains.links:
            _start_from_zero(builder, dot, chains)
    for op, index in chains.links:
        if constant_of(start := op.operands[index]) == 0:
            zero = builder.before(op).constant(0, builder(start).dtype)
            op.operands[index] = builder.value(tt.SplatOp, [zero], _cube_type(start)).value
    varying = varying_by_core(kernel)
    for value in chains.values:
        _leave_cube(builder, value, chains, occupancy, varying)
    in_l1: dict[SSAValue, SSAValue] = {}
    for dot in dots:
        dot.operands = [*(_enter_cube(builder, operand, in_l1) for operand in dot.operands[:2]), dot.accumulator]
    remove_dead_code(kernel)


def _cube_type(value: SSAValue) -> Attribute:
    return TensorType(element_of(value.type), shape_of(value.type), tt.ON_CUBE)


def _start_from_zero(builder: Builder, dot: tt.DotOp, chains: Chains) -> None:
    """Nothing can load L0C, so the vector cores add an accumulator that comes from elsewhere."""
    start = builder.before(dot)(dot.accumulator)
    chains.links.add((dot, ACCUMULATOR))
    if start.constant == 0:
        return
    dot.operands[ACCUMULATOR] = start.like(0).value
    uses = list(dot.result.uses)
    total = builder.after(dot)(dot.result) + start
    redirect(uses, total)


def _leave_cube(
    builder: Builder, value: SSAValue, chains: Chains, occupancy: Occupancy, varying: set[Operation]
) -> None:
    vector_type = value.type
    retype(value, _cube_type(value))
    uses = [(use.operation, use.index) for use in value.uses]
    is_final = isinstance(value, OpResult) and chains.links.isdisjoint(uses)
    on_vector: Term | None = None
    endings = {op: drains(value, op) if is_final else None for op, _ in uses}
    for op, index in uses:
        if (op, index) in chains.links:
            continue
        if (ending := endings[op]) and all(
            write not in varying and _can_write_from_l0c(value, write, occupancy) for write, _ in ending
        ):
            for write, rectifies in ending:
                write.operands[1] = value
                write.attributes |= {"rectifies": to_attribute(True)} if rectifies else {}
            continue
        if on_vector is None:
            # At once, because the chain's next step overwrites the value.
            on_vector = builder.where_defined(value).value(tt.ExchangeOp, [value], vector_type)
        op.operands[index] = on_vector.value


def _can_write_from_l0c(value: SSAValue, user: Operation, occupancy: Occupancy) -> bool:
    made = producer(value)
    if made is None or made.parent is None:
        return False
    last = made.parent.find_ancestor_op_in_block(user) or user
    return occupancy.keep([value], occupancy.end[made] + 1, occupancy.end[last])


def _enter_cube(builder: Builder, value: SSAValue, in_l1: dict[SSAValue, SSAValue]) -> SSAValue:
    if value not in in_l1:
        op = producer(value)
        if isinstance(op, tt.TransOp):
            source = _enter_cube(builder, op.source, in_l1)
            result = builder.after(op).copy(op, [source], [_cube_type(value)])
        elif (isinstance(op, tt.ReadOp) and not op.rows and not op.volatile) or (op and constant_of(value)):
            result = builder.after(op).copy(op, op.operands, [_cube_type(value)])
        else:
            result = builder.where_defined(value).op(tt.ExchangeOp, [value], [_cube_type(value)])
        in_l1[value] = result.results[0]
    return in_l1[value]
