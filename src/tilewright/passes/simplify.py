"""Fold, merge equal ops, move arithmetic ahead of broadcasts, and remove what is dead."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Sequence

from xdsl.dialects import func, scf
from xdsl.dialects.arith import ConstantOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import arith, tt
from tilewright.dialects.build import Builder, Term, replace
from tilewright.dialects.common import dtype_of, is_pointer, producer, shape_of
from tilewright.dialects.control import CONTROL, blocks_of, carries
from tilewright.dialects.fold import constant_of, fold
from tilewright.dialects.shapes import squeezed
from tilewright.dtypes import BOOL
from tilewright.passes.analysis.liveness import is_pure, remove_dead_code
from tilewright.passes.compilation import Compilation

Known = ChainMap[Hashable, Operation]


def simplify(kernel: func.FuncOp, compilation: Compilation) -> None:
    remove_dead_code(kernel)
    while True:
        simplifier = _Simplifier(kernel.body.block)
        simplifier.visit(kernel.body.block, ChainMap())
        remove_dead_code(kernel)
        if not simplifier.again:
            return


class _Simplifier:
    def __init__(self, entry: Block) -> None:
        self.entry, self.builder = entry, Builder()
        self.constants: dict[Hashable, Operation] = {}
        self.again = False

    def visit(self, block: Block, known: Known) -> None:
        op = block.first_op
        while op is not None:
            previous, following = op.prev_op, op.next_op
            if self._rewrite(op):
                # The replacement stands where `op` did, and gets its own turn.
                op = previous.next_op if previous else block.first_op
                continue
            if op.regions:
                for inner in blocks_of(op):
                    self.visit(inner, known.new_child())
                if isinstance(op, CONTROL):
                    self._forward_unchanged(op)
            elif type(op) is ConstantOp:
                self._pool(op)
            elif is_pure(type(op)):
                key = (op.name, *op.operands, *op.result_types, *op.properties.values(), *op.attributes.items())
                if (earlier := known.setdefault(key, op)) is not op:
                    replace(op, *earlier.results)
            op = following

    def _pool(self, op: ConstantOp) -> None:
        """Keep one copy of each constant, at the top of the kernel."""
        last = next(reversed(self.constants.values()), None)
        if (earlier := self.constants.setdefault(op.value, op)) is not op:
            replace(op, *earlier.results)
            return
        builder = Builder().after(last) if last else Builder().at_start(self.entry)
        if builder.anchor is not op:
            builder.insert(op)

    def _forward_unchanged(self, op: Operation) -> None:
        for carry in carries(op):
            distinct = {source for source in carry.sources if source not in carry.outlets}
            if len(distinct) == 1 and any(outlet.uses for outlet in carry.outlets):
                self.again = True
                for outlet in carry.outlets:
                    outlet.replace_all_uses_with(next(iter(distinct)))

    def _rewrite(self, op: Operation) -> bool:
        builder = self.builder.before(op)
        if type(op) is scf.IfOp and (condition := constant_of(op.cond)) is not None:
            *body, yielded = (op.true_region if condition else op.false_region).block.ops
            for inner in body:
                builder.insert(inner)
            replace(op, *yielded.operands)
            return True
        if isinstance(op, tt.AssertOp) and constant_of(op.condition):
            replace(op)
            return True
        if type(op) is scf.ForOp and _never_runs(op):
            replace(op, *op.iter_args)
            return True
        result = _lanewise(builder, op) if arith.is_lanewise(op) else _rearranged(builder, op)
        if result is not None:
            replace(op, result)
        return result is not None


def _never_runs(loop: scf.ForOp) -> bool:
    start, stop = constant_of(loop.lb), constant_of(loop.ub)
    return start is not None and stop is not None and start >= stop


def _lanewise(builder: Builder, op: Operation) -> Term | None:
    operands, result = tuple(op.operands), op.results[0]
    if isinstance(op, arith.SelectOp):
        folds = constant_of(operands[0]) is not None or operands[1] is operands[2]
    else:
        folds = not op.attributes and fold(arith.mnemonic(op), operands, dtype_of(result.type)) is not None
    if folds:
        return builder.reapply(op, *operands)
    if (condition := _as_condition(builder, op)) is not None:
        return condition
    # One lane of math has no scalar form, and stays a tensor.
    if not (shape := shape_of(result.type)) or (shape == (1,) and op.name.startswith("math.")):
        return None
    spreads = [producer(operand) for operand in operands]
    if not all(isinstance(spread, tt.SplatOp | tt.BroadcastOp) for spread in spreads):
        return None
    sources = [builder(spread.operands[0]) for spread in spreads if spread]
    shapes = {source.shape for source in sources} - {()}
    if len(shapes) > 1:
        return None
    small = shapes.pop() if shapes else ()
    if not small and op.name.startswith("math."):
        lane = builder.reapply(op, *(source.broadcast((1,)) for source in sources))
        return lane.reshape(()).broadcast(shape)
    return builder.reapply(op, *(source.broadcast(small) for source in sources)).broadcast(shape)


def _as_condition(builder: Builder, op: Operation) -> Term | None:
    """A mask that went through integers, as in `where(a < b, 1, 0).to(int1)`, so that its bounds can be seen."""
    name = arith.mnemonic(op)
    if name == "muli" and dtype_of(op.results[0].type) is BOOL:
        return builder(op.operands[0]) & builder(op.operands[1])
    if not name.startswith("cmpi.") or (inner := producer(op.operands[0])) is None:
        return None
    if inner.name == "arith.extui" and dtype_of(inner.operands[0].type) is BOOL:
        numbers: Sequence[float | None] = (1, 0)
    elif isinstance(inner, arith.SelectOp):
        numbers = [constant_of(side) for side in inner.operands[1:]]
    else:
        return None
    condition, limit = builder(inner.operands[0]), builder(op.operands[1])
    if limit.constant is None or None in numbers:
        return None
    outcomes = tuple(builder.reapply(op, limit.like(number or 0), limit).constant for number in numbers)
    return condition if outcomes == (1, 0) else ~condition if outcomes == (0, 1) else None


def _rearranged(builder: Builder, op: Operation) -> Term | None:
    if isinstance(op, tt.CastPointerOp) and op.source.type == op.result.type:
        return builder(op.source)
    if isinstance(op, tt.RangeOp) and shape_of(op.result.type) == (1,):
        return builder.constant(op.start, dtype_of(op.result.type), (1,))
    if isinstance(op, tt.ExtractSliceOp):
        if isinstance(spread := producer(op.source), tt.SplatOp):
            return builder(spread.source).broadcast(shape_of(op.result.type))
        is_whole = all(step == 1 or size == 1 for step, size in zip(op.strides, shape_of(op.result.type), strict=True))
        return builder(op.source) if is_whole and op.source.type == op.result.type else None
    if isinstance(op, tt.InsertSliceOp):
        return builder(op.part) if op.part.type == op.result.type else None
    if not isinstance(op, tt.ReshapeOp | tt.BroadcastOp | tt.TransOp | tt.UnsplatOp) or tt.on_cube(op.result):
        return None
    source: SSAValue = op.source
    inner, shape = producer(source), shape_of(op.result.type)
    if isinstance(inner, tt.SplatOp):
        return builder(inner.source).broadcast(shape)
    if isinstance(op, tt.TransOp):
        if isinstance(inner, tt.TransOp):
            return builder(inner.source).transpose([inner.order[axis] for axis in op.order])
        moved = [axis for axis in op.order if shape_of(source.type)[axis] > 1]
        return builder(source).reshape(shape) if moved == sorted(moved) else None
    if shape == shape_of(source.type):
        return builder(source)
    if isinstance(op, tt.BroadcastOp):
        if isinstance(inner, tt.BroadcastOp):
            return builder(inner.source).broadcast(shape)
        # Pointers stay tensors, in which access analysis can see their base.
        is_one_number = not squeezed(shape_of(source.type)) and not is_pointer(source)
        return builder(source).reshape(()).broadcast(shape) if is_one_number else None
    return builder(inner.source).reshape(shape) if isinstance(inner, tt.ReshapeOp) else None
