"""`tt.window` as a value that passes can compute with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, Term
from tilewright.dialects.common import IR_TYPES, Shape, TritonPointer, shaped
from tilewright.dialects.fold import constant_of
from tilewright.dialects.shapes import dense_strides
from tilewright.dtypes import BOOL, DType


class Wrap(NamedTuple):
    """Lane i stands for `(start + i) % modulus`."""

    start: Term
    modulus: Term


class Axis(NamedTuple):
    size: int
    stride: Term
    lower: Term
    upper: Term
    """Both bounds lie in `[0, size]`."""
    wrap: Wrap | None = None

    def offset(self, lane: Term) -> Term:
        return (lane if self.wrap is None else (self.wrap.start + lane) % self.wrap.modulus) * self.stride


def all_of(builder: Builder, conditions: Sequence[Term]) -> Term:
    return reduce(Term.__and__, conditions, builder.constant(1, BOOL))


class Window(NamedTuple):
    base: Term
    axes: tuple[Axis, ...]

    @staticmethod
    def of(value: SSAValue, term: Callable[[SSAValue], Term]) -> Window:
        op = value.owner
        assert isinstance(op, tt.WindowOp)
        axes = []
        for size, (stride, lower, upper, *wrap) in zip(op.shape, zip(*op.fields(), strict=True), strict=True):
            wraps = wrap and constant_of(wrap[1]) != 0
            axes.append(Axis(size, term(stride), term(lower), term(upper), Wrap(*map(term, wrap)) if wraps else None))
        return Window(term(op.base), tuple(axes))

    @staticmethod
    def dense(base: Term, shape: Shape) -> Window:
        index = base.builder.index
        strides = zip(shape, dense_strides(shape), strict=True)
        return Window(base, tuple(Axis(size, index(stride), index(0), index(size)) for size, stride in strides))

    @staticmethod
    def in_workspace(builder: Builder, shape: Shape, dtype: DType) -> Window:
        base = builder.value(tt.WorkspaceOp, [], TritonPointer(IR_TYPES[dtype]), elements=prod(shape))
        return Window.dense(base, shape)

    @property
    def shape(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    def emit(self) -> Term:
        builder = self.base.builder
        fields = [[axis.stride, axis.lower, axis.upper] for axis in self.axes]
        if any(axis.wrap for axis in self.axes):
            for axis, row in zip(self.axes, fields, strict=True):
                row += axis.wrap or [builder.index(0)] * 2
        geometry = [term for group in zip(*fields, strict=True) for term in group]
        return builder.value(tt.WindowOp, [self.base, *geometry], tt.WindowType(shaped(self.base.dtype, self.shape)))

    def read(self, other: Term, *rows: Term, is_volatile: bool = False) -> Term:
        result = shaped(other.dtype, self.shape)
        return other.builder.value(tt.ReadOp, [self.emit(), other, *rows], result, volatile=is_volatile)

    def write(self, value: Term, *rows: Term, adds: bool = False) -> None:
        value.builder.op(tt.WriteOp, [self.emit(), value, *rows], adds=adds)

    def is_full(self) -> Term:
        return all_of(self.base.builder, [axis.lower.eq(0) & axis.upper.eq(axis.size) for axis in self.axes])

    def has_lanes(self) -> Term:
        return all_of(self.base.builder, [axis.lower < axis.upper for axis in self.axes])

    def only_if(self, condition: Term) -> Window:
        first, *rest = self.axes
        return Window(self.base, (first._replace(upper=condition.where(first.upper, 0)), *rest))

    def sliced(self, position: int, first: Term, size: int) -> Window:
        """Lanes `first` to `first + size` of one axis. `first` is not negative, and lanes past the end are dead."""
        axis, base = self.axes[position], self.base
        lower = axis.lower if axis.lower.constant == 0 else (axis.lower - first).clamp(0, size)
        part = axis._replace(size=size, lower=lower, upper=(axis.upper - first).clamp(0, size))
        if axis.wrap:
            part = part._replace(wrap=Wrap(axis.wrap.start + first, axis.wrap.modulus))
        else:
            base = base.advance(first * axis.stride)
        return Window(base, (*self.axes[:position], part, *self.axes[position + 1 :]))

    def without(self, positions: Sequence[int]) -> Window:
        """Drop axes on which only lane 0 counts. With none left, one lane remains."""
        base, zero = self.base, self.base.builder.index(0)
        dropped = [self.axes[position] for position in positions]
        for axis in dropped:
            base = base.advance(axis.offset(zero))
        kept = tuple(axis for position, axis in enumerate(self.axes) if position not in positions)
        window = Window(base, kept) if kept else Window.dense(base, (1,))
        return window.only_if(Window(base, tuple(dropped)).has_lanes())

    def squeezed(self) -> Window:
        return self.without([position for position, axis in enumerate(self.axes) if axis.size == 1])
