"""Index and pointer tensors as an offset, a stride for each axis, and a remainder that follows no pattern."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import arith, tt
from tilewright.dialects.build import Builder, Term
from tilewright.dialects.common import Shape, dtype_of, element_of, is_pointer, producer, shape_of, shaped
from tilewright.dialects.control import operands_first
from tilewright.dialects.digits import Digit, by_axis, digits_of, fitted
from tilewright.dialects.shapes import axis_sources, long_axes, pick, squeezed, with_size
from tilewright.dialects.windows import Wrap
from tilewright.dtypes import I32, I64, DType


class Affine(NamedTuple):
    """`offset + sum(lane * stride) + rest`, in the type of `offset`, and for pointers added to `base`.

    Scalar arithmetic happens in the tensor's own type, so int32 offsets wrap as they do in Triton.
    """

    offset: Term
    strides: tuple[Term, ...]
    wraps: tuple[Wrap | None, ...]
    rest: Term | None = None
    """Has the tensor's rank, with size 1 wherever it doesn't vary. It may be narrower than `offset`."""
    base: Term | None = None
    has_wide_steps: bool = False
    """Whether the kernel computed the strides in int64, so that lanes may lie further apart than int32 reaches."""

    def moving_axes(self) -> list[int]:
        return [axis for axis, stride in enumerate(self.strides) if stride.constant != 0]

    @property
    def is_uniform(self) -> bool:
        return self.rest is None and not self.moving_axes()

    def map_scalars(self, change: Callable[[Term], Term]) -> Affine:
        return self._replace(offset=change(self.offset), strides=tuple(map(change, self.strides)))


def axis_mapping(op: Operation) -> Sequence[int | None] | None:
    """For ops that only rearrange axes, the source axis that each axis of the result varies with."""
    if not isinstance(op, tt.TransOp | tt.BroadcastOp | tt.ReshapeOp):
        return None
    source = shape_of(op.source.type)
    if isinstance(op, tt.BroadcastOp):
        return [None if size == 1 else axis for axis, size in enumerate(source)]
    return op.order if isinstance(op, tt.TransOp) else axis_sources(source, shape_of(op.result.type))


def rearranged(op: Operation, compact: Term, axes: Sequence[int | None]) -> Term:
    """A tensor that has size 1 wherever it doesn't vary, taken through `op`."""
    return compact.transpose(op.order) if isinstance(op, tt.TransOp) else compact.reshape(pick(compact.shape, axes, 1))


def widened_together(left: Term, right: Term) -> tuple[Term, Term]:
    shape = tuple(map(max, left.shape, right.shape))
    dtype = max(left.dtype, right.dtype, key=lambda dtype: dtype.bits)
    return left.to(dtype).broadcast(shape), right.to(dtype).broadcast(shape)


def lane_offsets(form: Affine, shape: Shape, axis: int, dtype: DType) -> Term:
    """The part of `form` that varies with one axis, as a tensor."""
    builder = form.offset.builder
    lanes = builder.value(tt.RangeOp, [], shaped(I32, (shape[axis],)), start=0).to(dtype)
    if wrap := form.wraps[axis]:
        lanes = (lanes.to(wrap.start.dtype) + wrap.start) % wrap.modulus
    return (lanes.to(dtype) * form.strides[axis].to(dtype)).reshape(with_size((1,) * len(shape), axis, shape[axis]))


class AffineAnalysis:
    """Emits the scalars of each form where its tensor is defined. Those that no access uses die later."""

    def __init__(self, builder: Builder, *, huge_tensors: bool) -> None:
        self.builder, self.huge_tensors = builder, huge_tensors
        self._forms: dict[SSAValue, Affine | None] = {}

    def pointer(self, value: SSAValue) -> Affine | None:
        """None if the lanes don't share a base."""
        for needed in operands_first(value, self._unknown_inputs) if value not in self._forms else ():
            builder, op = self.builder, producer(needed)
            with builder.inside(builder.block):
                form = self._derive(op) if op else None
                if form is None and not is_pointer(needed):
                    builder.where_defined(needed)
                    form = self._uniform(builder.constant(0, _working_type(needed)), needed)
                    form = form._replace(rest=builder(needed).to(_working_type(needed)))
            self._forms[needed] = form
        return self._forms[value]

    def assume(self, value: SSAValue, form: Affine) -> None:
        self._forms[value] = form

    def spelled_out(self, form: Affine, shape: Shape) -> Term:
        """Each lane's distance from `offset`, as a tensor."""
        rest = self.into_rest(form, shape, form.moving_axes()).rest
        return self.builder.constant(0, I32, shape) if rest is None else rest.broadcast(shape)

    def _unknown_inputs(self, value: SSAValue) -> list[SSAValue]:
        op = producer(value)
        if isinstance(op, _MOVES):
            return [] if op.source in self._forms else [op.source]
        if op is None or not (op.name in _RULES or isinstance(op, arith.SelectOp) or axis_mapping(op) is not None):
            return []
        operands = op.operands[1:] if isinstance(op, arith.SelectOp) else op.operands
        return [operand for operand in operands if operand not in self._forms]

    def index(self, value: SSAValue) -> Affine:
        form = self.pointer(value)
        assert form is not None
        return form

    def _uniform(self, offset: Term, tensor: SSAValue) -> Affine:
        rank = len(shape_of(tensor.type))
        return Affine(offset, (offset.like(0),) * rank, (None,) * rank)

    def _derive(self, op: Operation) -> Affine | None:
        builder, result = self.builder.after(op), op.results[0]
        if not is_pointer(result) and dtype_of(result.type) not in (I32, I64):
            return None
        if isinstance(op, tt.SplatOp):
            if is_pointer(result):
                return self._uniform(builder.constant(0, I64), result)._replace(base=builder(op.source))
            return self._uniform(builder(op.source), result)
        if isinstance(op, tt.RangeOp):
            step = builder.constant(shape_of(result.type) != (1,), I32)
            return Affine(builder.constant(op.start, I32), (step,), (None,))
        if (axes := axis_mapping(op)) is not None:
            if (source := self.pointer(op.operands[0])) is None:
                return None
            rest = None if source.rest is None else rearranged(op, source.rest, axes)
            strides = pick(source.strides, axes, source.offset.like(0))
            return source._replace(strides=strides, wraps=pick(source.wraps, axes, None), rest=rest)
        if isinstance(op, _MOVES):
            return self._moved(op)
        if isinstance(op, arith.SelectOp):
            return self._select(op)
        rule = _RULES.get(op.name)
        if rule is None:
            return None
        forms = [self.pointer(operand) for operand in op.operands]
        return None if any(form is None for form in forms) else rule(self, op, *forms)

    def _add(self, op: Operation, left: Affine, right: Affine) -> Affine | None:
        both = set(left.moving_axes()) & set(right.moving_axes())
        if any(left.wraps[axis] or right.wraps[axis] for axis in both):
            if left.base is None:
                return None
            shape = shape_of(op.results[0].type)
            left, right = self.into_rest(left, shape, sorted(both)), self.into_rest(right, shape, sorted(both))
        strides = tuple(a + b for a, b in zip(left.strides, right.strides, strict=True))
        wraps = tuple(a or b for a, b in zip(left.wraps, right.wraps, strict=True))
        # The int32 offsets of a pointer into an ordinary tensor add up in int32, which A2/A3's vector unit can do.
        rest = _sum(left, right.rest, widens=self.huge_tensors or left.base is None)
        return Affine(
            left.offset + right.offset, strides, wraps, rest, left.base, left.has_wide_steps or right.has_wide_steps
        )

    def into_rest(self, form: Affine, shape: Shape, axes: Sequence[int]) -> Affine:
        """The same lanes, with these axes spelled out in `rest`."""
        zero, widens = form.offset.like(0), self.huge_tensors or form.has_wide_steps
        for axis in axes:
            rest = _sum(form, lane_offsets(form, shape, axis, zero.dtype if widens else I32), widens=widens)
            others = [None if other == axis else other for other in range(len(shape))]
            form = form._replace(
                strides=pick(form.strides, others, zero), wraps=pick(form.wraps, others, None), rest=rest
            )
        return form

    def _scale(self, form: Affine, factor: Term) -> Affine:
        rest = None if form.rest is None else form.rest.to(factor.dtype) * factor
        grows = factor.dtype is I64 and factor.constant not in (1, -1) and bool(form.moving_axes())
        return form.map_scalars(lambda term: term * factor)._replace(
            rest=rest, has_wide_steps=form.has_wide_steps or grows
        )

    def _subtract(self, op: Operation, left: Affine, right: Affine) -> Affine | None:
        return self._add(op, left, self._scale(right, right.offset.like(-1)))

    def _multiply(self, op: Operation, left: Affine, right: Affine) -> Affine | None:
        if left.is_uniform:
            left, right = right, left
        return self._scale(left, right.offset) if right.is_uniform else None

    def _remainder(self, op: Operation, left: Affine, right: Affine) -> Affine | None:
        axes = left.moving_axes()
        counts = left.rest is None and len(axes) == 1 and left.strides[axes[0]].constant == 1 and not any(left.wraps)
        if not counts or not right.is_uniform or right.offset.constant == 0:
            return None
        wraps = tuple(Wrap(left.offset, right.offset) if axis in axes else None for axis in range(len(left.wraps)))
        return left._replace(offset=left.offset.like(0), wraps=wraps)

    def _widen(self, op: Operation, form: Affine) -> Affine | None:
        if op.name == "arith.extsi" and dtype_of(op.operands[0].type) is not I32:
            return None
        if self.huge_tensors and form.offset.dtype is I32:
            # Here a block can straddle the point where int32 wraps and still be in bounds, so long steps are exact.
            long_steps = [axis for axis in form.moving_axes() if form.strides[axis].constant != 1]
            form = self.into_rest(form, shape_of(op.results[0].type), long_steps)
        if form.rest is not None and form.offset.dtype is I32:
            form = form._replace(offset=form.offset.like(0), rest=form.rest + form.offset)
        return form.map_scalars(lambda term: term.to(I64))

    def _narrow(self, op: Operation, form: Affine) -> Affine | None:
        return form.map_scalars(lambda term: term.to(I32))._replace(
            rest=None if form.rest is None else form.rest.to(I32)
        )

    def _advance(self, op: Operation, pointer: Affine, offset: Affine) -> Affine | None:
        wide = self._widen(op, offset)
        return None if wide is None else self._add(op, pointer, wide)

    def _cast_pointer(self, op: Operation, form: Affine) -> Affine | None:
        """To wider elements, only if every lane is known to lie a whole number of them from the first."""
        if form.base is None or not is_pointer(result := op.results[0]):
            return None
        old, new = form.base.dtype.size, dtype_of(result.type).size
        base = self.builder.value(tt.CastPointerOp, [form.base.advance(form.offset)], element_of(result.type))
        form = form._replace(base=base, offset=form.offset.like(0))
        if old >= new:
            return form if old == new else self._scale(form, form.offset.like(old // new))
        steps = [form.strides[axis].constant for axis in form.moving_axes()]
        if form.rest is not None or any(step is None or step % (new // old) for step in steps):
            return None
        return form.map_scalars(lambda term: term // (new // old))

    def _moved(self, op: tt.ReshapeOp | tt.ExtractSliceOp | tt.TakeOp) -> Affine | None:
        if (form := self.pointer(op.source)) is None:
            return None
        source, shape, regular = shape_of(op.source.type), shape_of(op.result.type), None
        if form.rest is None and not any(form.wraps) and not isinstance(op, tt.TakeOp):
            plain = form._replace(wraps=(None,) * len(shape))
            regular = _reshaped(op, plain) if isinstance(op, tt.ReshapeOp) else _sliced(op, plain)
        if regular or form.base is None:
            return regular
        # Pointers keep their base, and only the offsets move.
        offsets = self.spelled_out(form, source)
        rest = self.builder.copy(op, [offsets, *op.operands[1:]], [shaped(offsets.dtype, shape)]).results[0]
        return self._uniform(form.offset, op.result)._replace(rest=self.builder(rest), base=form.base)

    def _select(self, op: Operation) -> Affine | None:
        spread = producer(op.operands[0])
        left, right = self.pointer(op.operands[1]), self.pointer(op.operands[2])
        if not isinstance(spread, tt.SplatOp) or left is None or right is None:
            return None
        condition, shape = self.builder(spread.source), shape_of(op.results[0].type)
        if _irregular_parts(left) != _irregular_parts(right):
            if left.base is None:
                return None
            rest = condition.where(*widened_together(self.spelled_out(left, shape), self.spelled_out(right, shape)))
            flat = self._uniform(left.offset, op.results[0])._replace(rest=rest)
            left, right = flat._replace(base=left.base), flat._replace(offset=right.offset, base=right.base)
        strides = tuple(condition.where(a, b) for a, b in zip(left.strides, right.strides, strict=True))
        base = None if left.base is None or right.base is None else condition.where(left.base, right.base)
        is_wide = left.has_wide_steps or right.has_wide_steps
        return Affine(condition.where(left.offset, right.offset), strides, left.wraps, left.rest, base, is_wide)


def _reshaped(op: tt.ReshapeOp, form: Affine) -> Affine | None:
    """Any axis can be split. Axes can be joined only if their strides are known to fit."""
    source, shape, zero = shape_of(op.source.type), shape_of(op.result.type), form.offset.like(0)
    steps = [form.strides[axis] for axis in long_axes(source)]
    unit = steps[-1] if len(steps) == 1 else zero.like(1)
    multiples = [1] if len(steps) == 1 else [step.constant for step in steps]
    if None in multiples:
        return None
    axes = by_axis(digits_of(squeezed(source), (int(multiple or 0) for multiple in multiples)), shape)
    if axes is None or any(len(digits) > 1 for digits in axes):
        return None
    return form._replace(strides=tuple(unit * digits[0].stride if digits else zero for digits in axes))


def _sliced(op: tt.ExtractSliceOp, form: Affine) -> Affine:
    offset, strides = form.offset, []
    digits = map(Digit, shape_of(op.result.type), op.strides)
    for first, digit, room, stride in zip(op.offsets, digits, shape_of(op.source.type), form.strides, strict=True):
        offset += fitted(offset.builder(first), digit, room).to(offset.dtype) * stride
        strides.append(stride * (digit.stride if digit.size > 1 else 0))
    return form._replace(offset=offset, strides=tuple(strides))


def _sum(form: Affine, more: Term | None, *, widens: bool) -> Term | None:
    if form.rest is None or more is None:
        return more if form.rest is None else form.rest
    left, right = widened_together(form.rest.to(form.offset.dtype) if widens else form.rest, more)
    return left + right


def _irregular_parts(form: Affine) -> tuple[object, ...]:
    return None if form.rest is None else form.rest.value, *form.wraps


def _working_type(value: SSAValue) -> DType:
    return I64 if dtype_of(value.type) is I64 else I32


_MOVES = (tt.ReshapeOp, tt.ExtractSliceOp, tt.TakeOp)
_RULES: dict[str, Callable[..., Affine | None]] = {
    "arith.addi": AffineAnalysis._add,
    "arith.subi": AffineAnalysis._subtract,
    "arith.muli": AffineAnalysis._multiply,
    "arith.remsi": AffineAnalysis._remainder,
    "arith.extsi": AffineAnalysis._widen,
    "arith.trunci": AffineAnalysis._narrow,
    "tt.addptr": AffineAnalysis._advance,
    "tt.cast_ptr": AffineAnalysis._cast_pointer,
}
