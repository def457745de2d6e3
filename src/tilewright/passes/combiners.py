"""The scalar functions that reductions, scans and maps are given, applied to whole tensors or to one lane at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.dialects import arith, tt
from tilewright.dialects.build import Builder, Term
from tilewright.dialects.common import Shape, element_of, is_pointer, is_tensor, shaped
from tilewright.dialects.control import SCALAR_LOOP, terminator, walk
from tilewright.dialects.shapes import dense_strides
from tilewright.passes.analysis.choices import has_instruction
from tilewright.targets import Arch


def is_lanewise(function: Block) -> bool:
    """Whether it is only scalar arithmetic and branches, so that it can be applied to all lanes at once."""
    structure = (scf.IfOp, scf.YieldOp, tt.CombinedOp)
    return all(
        (op.name in arith.OPS or isinstance(op, structure))
        and not any(is_tensor(value) or is_pointer(value) for value in op.operands)
        for op in walk(function)
    )


def is_scalar_work(sources: Sequence[Term], arch: Arch) -> bool:
    """Where each step on tensors would be a scalar loop anyway, one loop does less."""
    return any(source.dtype.bits == 64 and not has_instruction("addi", arch, source.dtype) for source in sources)


def on_tensors(function: Block, arguments: Sequence[Term]) -> list[Term]:
    """Both sides of each branch are computed."""
    builder, shape = arguments[0].builder, arguments[0].shape
    values: dict[SSAValue, Term] = dict(zip(function.args, arguments, strict=True))

    def operands(op: Operation) -> list[Term]:
        return [values.get(operand, builder(operand)).broadcast(shape) for operand in op.operands]

    def run(block: Block) -> list[Term]:
        for op in list(block.ops)[:-1]:
            if isinstance(op, scf.IfOp):
                sides = zip(run(op.true_region.block), run(op.false_region.block), strict=True)
                results = [operands(op)[0].where(if_true, if_false) for if_true, if_false in sides]
            elif op.operands:
                results = [builder.reapply(op, *operands(op))]
            else:
                results = [builder(builder.insert(op.clone()).results[0])]
            values.update(zip(op.results, results, strict=True))
        return operands(terminator(block))

    return run(function)


def on_scalars(function: Block, arguments: Sequence[Term]) -> list[Term]:
    """Tensors may hold their pointers as addresses, so those are cast on the way in and out."""
    builder = arguments[0].builder
    values: dict[SSAValue, SSAValue] = {
        parameter: _as_type_of(parameter, argument).value
        for parameter, argument in zip(function.args, arguments, strict=True)
    }
    for op in list(function.ops)[:-1]:
        builder.insert(op.clone(values))
    return [builder(values.get(result, result)) for result in terminator(function).operands]


def _as_type_of(model: SSAValue, scalar: Term) -> Term:
    wanted = element_of(model.type)
    return scalar if scalar.type == wanted else scalar.builder.value(tt.CastPointerOp, [scalar], wanted)


def reduced(source: Term, name: str, axis: int) -> Term:
    """By the lanewise op with this mnemonic."""
    builder, combiner = source.builder, Block(arg_types=[shaped(source.dtype)] * 2)
    with builder.inside(combiner):
        builder.op(tt.CombinedOp, [builder.apply(name, *combiner.args)])
    result = shaped(source.dtype, (*source.shape[:axis], *source.shape[axis + 1 :]))
    return builder(builder.op(tt.ReduceOp, [source], [result], [Region(combiner)], axis=axis).results[0])


def lane_at(tensor: Term, index: Sequence[Term]) -> Term:
    return tensor.extract(index, (1,) * len(index)).reshape(())


def with_lane(tensor: Term, index: Sequence[Term], lane: Term) -> Term:
    return tensor.insert(_as_type_of(tensor.value, lane).broadcast((1,) * len(index)), index)


def lane_by_lane(
    builder: Builder,
    shape: Shape,
    reason: str,
    tensors: Sequence[Term],
    step: Callable[[list[Term], list[Term]], list[Term]],
) -> list[Term]:
    """A loop on the scalar unit. For each position, in row-major order, `step` gives the next state of `tensors`."""
    with builder.loop(prod(shape), start=0, step=1, carried=tensors, **{SCALAR_LOOP: reason}) as loop:
        index = [loop.index // stride % size for stride, size in zip(dense_strides(shape), shape, strict=True)]
        loop.carried = step(index, loop.carried)
    return loop.carried
