"""The part of Triton's builder that moves lanes about, and combines them along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Attribute, Block, Region

from tilewright.dialects import tt
from tilewright.dialects.build import Term
from tilewright.dialects.common import Shape, element_of, shape_of, shaped
from tilewright.dialects.digits import Digit, reach
from tilewright.dialects.placeholder import placeholder
from tilewright.dialects.shapes import with_size
from tilewright.dtypes import BOOL, I32
from tilewright.triton_backend.frontend.handles import BlockHandle, OpHandle, Value, unwrap
from tilewright.triton_backend.frontend.structure import StructureBuilder

Offsets = Sequence[Value | int]


class RearrangingBuilder(StructureBuilder):
    def _checked_offsets(self, whole: Shape, offsets: Offsets, sizes: Shape, strides: Shape) -> list[Term]:
        if not len(whole) == len(offsets) == len(sizes) == len(strides):
            raise ValueError(f"a slice of a block of shape {list(whole)} needs {len(whole)} offsets, sizes and strides")
        starts, holds = [], self.ops.constant(1, BOOL)
        for offset, room, size, stride in zip(offsets, whole, sizes, strides, strict=True):
            start = self.ops(offset.ssa) if isinstance(offset, Value) else self.ops.index(offset)
            if start.shape or start.dtype.is_float:
                raise ValueError("the offsets of a slice must be integer scalars")
            if size < 1 or stride < 0 or (last := room - 1 - reach([Digit(size, stride)])[1]) < 0:
                raise ValueError(f"sizes {list(sizes)} with strides {list(strides)} don't fit in shape {list(whole)}")
            starts.append(start := self.ops.index(start))
            holds &= (start >= 0) & (start <= last)
        message = f"a slice of shape {list(sizes)} leaves its block of shape {list(whole)}"
        self.ops.op(tt.AssertOp, [holds], kind="out-of-bounds", message=message)
        return starts

    def create_extract_slice(self, source: Value, offsets: Offsets, sizes: Shape, strides: Shape) -> Value:
        whole, sizes, strides = self.ops(source.ssa), tuple(map(int, sizes)), tuple(map(int, strides))
        return Value(whole.extract(self._checked_offsets(whole.shape, offsets, sizes, strides), sizes, strides).value)

    def create_insert_slice(
        self, target: Value, source: Value, offsets: Offsets, sizes: Shape, strides: Shape
    ) -> Value:
        whole, part, strides = self.ops(target.ssa), self.ops(source.ssa), tuple(map(int, strides))
        if part.shape != tuple(map(int, sizes)) or part.dtype is not whole.dtype:
            raise ValueError(f"the block to insert must have the shape {list(map(int, sizes))} and its target's type")
        if any(stride == 0 and size > 1 for size, stride in zip(part.shape, strides, strict=False)):
            raise ValueError("a stride of 0 would insert several lanes in one place")
        return Value(
            whole.insert(part, self._checked_offsets(whole.shape, offsets, part.shape, strides), strides).value
        )

    def create_extract_scalar(self, source: Value, indices: Offsets) -> Value:
        ones = (1,) * len(self.ops(source.ssa).shape)
        return Value(self.ops(self.create_extract_slice(source, indices, ones, ones).ssa).reshape(()).value)

    def create_flip(self, source: Value, axis: int) -> Value:
        return Value(self.ops(source.ssa).flip(axis).value)

    def create_gather(self, source: Value, indices: Value, axis: int) -> Value:
        """No index is negative, so a narrow one counts as unsigned."""
        lanes = self.ops(indices.ssa)
        lanes = lanes.cast("extui" if lanes.dtype.bits < 32 else "trunci", I32)
        return Value(self.ops(source.ssa).take(lanes, int(axis)).value)

    def create_cat(self, left: Value, right: Value, axis: int = 0) -> Value:
        first, second = self.ops(left.ssa), self.ops(right.ssa)
        if element_of(first.type) != element_of(second.type):
            raise ValueError("the blocks to concatenate must have one type")
        return Value(_concatenated(first, second, axis).value)

    def create_join(self, left: Value, right: Value) -> Value:
        """Stacked, then transposed. `fuse_moves` joins that with a reshape that follows."""
        first, second = (self.ops(side.ssa) for side in (left, right))
        if first.type != second.type:
            raise ValueError("the blocks to join must have one type")
        stacked = _concatenated(first.reshape((1, *first.shape)), second.reshape((1, *second.shape)), 0)
        return Value(stacked.transpose([*range(1, len(stacked.shape)), 0]).value)

    def create_split(self, source: Value) -> tuple[Value, Value]:
        *shape, _ = (pairs := self.ops(source.ssa)).shape
        first, second = (pairs.narrow(len(shape), side, 1).reshape(tuple(shape)) for side in (0, 1))
        return Value(first.value), Value(second.value)

    def create_sort(self, source: Value, axis: int, descending: bool, is_unsigned: bool = False) -> Value:
        order = {"axis": axis, "descending": bool(descending), "unsigned": is_unsigned}
        return Value(self.ops.value(tt.SortOp, [source.ssa], source.get_type(), **order).value)

    def create_histogram(self, source: Value, bins: int, mask: Value | None) -> Value:
        counted = self.ops(mask.ssa).where(self.ops(source.ssa), -1) if mask else source.ssa
        return Value(self.ops.value(tt.HistogramOp, [counted], shaped(I32, (bins,))).value)

    def create_reduce(self, sources: Sequence[Value], axis: int) -> OpHandle:
        terms = [self.ops(source.ssa) for source in sources]
        results = [shaped(element_of(term.type), (*term.shape[:axis], *term.shape[axis + 1 :])) for term in terms]
        return OpHandle(self.ops.op(tt.ReduceOp, terms, results, [Region()], axis=int(axis)))

    def create_scan(self, sources: Sequence[Value], axis: int, reverse: bool) -> OpHandle:
        types = [source.get_type() for source in sources]
        return OpHandle(self.ops.op(tt.ScanOp, unwrap(sources), types, [Region()], axis=axis, reverse=bool(reverse)))

    def create_scan_ret(self, *values: Value) -> None:
        if 2 * [value.get_type() for value in values] != list(self.ops.block.arg_types):
            raise ValueError("`combine_fn` must return one scalar for each input, of that input's type")
        self.ops.op(tt.CombinedOp, unwrap(values))

    create_reduce_ret = create_scan_ret

    def new_block(self) -> BlockHandle:
        return BlockHandle(Block())

    def create_map_elementwise(self, sources: Sequence[Value], results: Sequence[Attribute], pack: int) -> OpHandle:
        if prod(shape_of(sources[0].get_type())) % int(pack):
            raise ValueError(f"the number of elements must be a multiple of pack, which is {int(pack)}")
        return OpHandle(self.ops.op(tt.MapOp, unwrap(sources), results, [Region()], pack=int(pack)))

    def create_map_elementwise_ret(self, values: Sequence[Value]) -> None:
        self.ops.op(tt.CombinedOp, unwrap(values))


def _concatenated(first: Term, second: Term, axis: int) -> Term:
    size, origin = first.shape[axis], (0,) * len(first.shape)
    whole = placeholder(
        first.builder, shaped(element_of(first.type), with_size(first.shape, axis, size + second.shape[axis]))
    )
    return whole.insert(first, origin).insert(second, with_size(origin, axis, size))
