"""Global memory: pointers, and views of one to five axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import NoReturn, Self

from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.dialects.common import dtype_of
from tilewright.dialects.pto.types import ViewType
from tilewright.dialects.pto.views import LAYOUTS, ViewSizeOp
from tilewright.dtypes import INDEX
from tilewright.isa.view_layouts import MOST_AXES
from tilewright.pto.checks import listed, one_of
from tilewright.pto.scalars import Scalar, as_index, convert, is_number, known
from tilewright.pto.tracing import Value, builder, described, misuse
from tilewright.pto.types import ElementType

Index = Scalar | int


class Pointer(Value):
    """Into global memory. Adding to it counts elements."""

    @property
    def element_type(self) -> ElementType:
        return ElementType(dtype_of(self._value.type))

    def __str__(self) -> str:
        return f"a pointer to {self.element_type}"

    def __add__(self, offset: Index) -> Pointer:
        operands = [self._ssa, as_index(offset, "an offset")]
        return Pointer(builder().value(pto.AddPointerOp, operands, self._value.type).value)

    __radd__ = __add__

    def __getitem__(self, offset: object) -> None:
        self._refuse("is not indexed", "write pto.load(pointer, offset) or pto.store(value, pointer, offset)")

    def __setitem__(self, offset: object, value: object) -> None:
        self[offset]

    def __sub__(self, offset: Index) -> Pointer:
        return self + -convert(offset, INDEX, what="an offset")

    def _has_no_order(self, other: object) -> NoReturn:
        self._refuse("can't be compared", "compare offsets, and add them to the pointer afterwards")

    __lt__ = __le__ = __gt__ = __ge__ = _has_no_order

    def __eq__(self, other: object) -> bool:
        if other is not self and (isinstance(other, Pointer) or is_number(other)):
            self._has_no_order(other)
        return other is self

    __hash__ = Value.__hash__


def addptr(ptr: Pointer, offset: Index) -> Pointer:
    """`offset` elements on, like `ptr + offset`."""
    return ptr + offset


class _View(Value):
    def __init__(self, value: SSAValue, shape: Sequence[Index] = (), strides: Sequence[Index] = ()) -> None:
        super().__init__(value)
        assert isinstance(value.type, ViewType)
        self._type, self._shape, self._strides = value.type, tuple(shape), tuple(strides)

    @property
    def element_type(self) -> ElementType:
        return ElementType(self._type.dtype)

    @property
    def shape(self) -> tuple[Index, ...]:
        def size(axis: int) -> Scalar:
            index = as_index(axis, "an axis")
            return Scalar(builder().value(ViewSizeOp, [self._ssa, index], index.type).value)

        return self._shape or tuple(map(size, range(len(self._type.shape))))

    @property
    def strides(self) -> tuple[Index, ...]:
        """In elements."""
        if not self._strides:
            self._refuse("is chosen at run time, and its strides can't be read")
        return self._strides

    def as_ptr(self) -> Pointer:
        """Its first element."""
        op = self._ssa.owner
        if isinstance(op, pto.MakeViewOp):
            return Pointer(op.pointer)
        if not isinstance(op, pto.PartitionOp) or not isinstance(whole := op.view.owner, pto.MakeViewOp):
            self._refuse("is chosen at run time, and its address can't be read")
        return Pointer(whole.pointer) + sum(
            Scalar(offset) * Scalar(stride) for offset, stride in zip(op.offsets, whole.strides, strict=True)
        )

    def __getitem__(self, position: object) -> NoReturn:
        self._refuse("is not indexed", "for a part there is pto.partition_view, or offsets= of the load or store")

    def _as(self, value: SSAValue) -> Self:
        return type(self)(value)


class TensorView(_View):
    """A tensor in global memory, from `make_tensor_view`."""

    def __str__(self) -> str:
        return f"a tensor view of {self.element_type}"


class PartitionTensorView(_View):
    """The part of a tensor that one transfer moves, from `partition_view`."""

    def __str__(self) -> str:
        sizes = " x ".join("?" if size is None else str(size) for size in self._type.shape)
        return f"a {sizes} partition of {self.element_type}"


View = TensorView | PartitionTensorView
InMemory = Pointer | View


def make_tensor_view(
    ptr: Pointer, shape: Sequence[Index], strides: Sequence[Index] | None = None, *, layout: str | None = None
) -> TensorView:
    """Describe a tensor in global memory. Nothing is moved.

    Args:
        ptr: Its first element.
        shape: One to five sizes.
        strides: In elements. By default it is dense, with the last axis contiguous.
        layout: `nd`, `dn`, `nz` or a layout of MX scales. By default it follows from the strides.
    """
    if not isinstance(ptr, Pointer):
        raise misuse(f"a view starts from a pointer, not from {described(ptr)}")
    if not 1 <= len(shape := listed(shape, "shape")) <= MOST_AXES:
        raise misuse(f"a view has from 1 to {MOST_AXES} axes, not {len(shape)}")
    sizes = [as_index(size, "a size") for size in shape]
    if any((known(size) or 0) < 0 for size in shape):
        raise misuse("the sizes of a view can't be negative", kind="bad-extent")
    if strides is None:
        wide = [convert(size, INDEX) if isinstance(size, Scalar) else size for size in shape[1:]]
        strides = [*accumulate(reversed(wide), mul, initial=1)][::-1]
    strides = listed(strides, "strides", len(shape))
    label = layout and pto.KEYWORDS["layout"](one_of(layout, LAYOUTS, "layout"))
    operands = [ptr._ssa, *sizes, *(as_index(stride, "a stride") for stride in strides)]
    result = pto.TensorViewType(((None,) * len(shape), dtype_of(ptr._value.type)))
    return TensorView(builder().value(pto.MakeViewOp, operands, result, layout=label).value, shape, strides)


def partition_view(view: TensorView, offsets: Sequence[Index], sizes: Sequence[Index]) -> PartitionTensorView:
    """The part of a view that starts at `offsets`, for a load or a store."""
    if not isinstance(view, TensorView):
        raise misuse(f"a partition is made from a tensor view, not from {described(view)}")
    rank = len(view._type.shape)
    window = listed(offsets, "offsets", rank) + listed(sizes, "sizes", rank)
    operands = [view._ssa, *(as_index(number, "an offset or a size") for number in window)]
    if any((known(number) or 0) < 0 for number in window):
        raise misuse("the offsets and sizes of a partition can't be negative", kind="bad-extent")
    for axis, (first, size, most) in enumerate(zip(offsets, sizes, view._shape, strict=False)):
        if None not in (known(first), known(size), known(most)) and (end := known(first) + known(size)) > known(most):
            raise misuse(
                f"the partition ends at {end} on axis {axis}, but the view at {known(most)}", kind="bad-extent"
            )
    fixed = tuple(None if (size := known(number)) is None else int(size) for number in sizes)
    result = builder().value(pto.PartitionOp, operands, pto.PartitionType((fixed, view._type.dtype)))
    return PartitionTensorView(result.value, sizes, view._strides)
