"""Ops that make tensors from scalars, or rearrange their lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from tilewright.dialects import pto, tt
from tilewright.dialects.build import Term
from tilewright.dialects.common import Shape, dtype_of, shape_of, shaped
from tilewright.dialects.shapes import axis_sources, long_axes, pick
from tilewright.dtypes import BOOL, I32, I64
from tilewright.passes.select import cube
from tilewright.passes.select.scalar_loops import by_scalar_loop, read_lane
from tilewright.passes.select.storing import can, packed, stored, unpacked
from tilewright.passes.select.transfers import transfer_dense
from tilewright.passes.select.values import (
    Accumulator,
    Counting,
    Lowered,
    Selection,
    Splat,
    Spread,
    Stored,
    Vector,
    tile_for,
)
from tilewright.targets import VECTORS_PER_CUBE


def make_range(selection: Selection, op: tt.RangeOp) -> Vector:
    return Counting(selection.builder.constant(op.start, I32), shape_of(op.result.type), I32)


def splat(selection: Selection, op: tt.SplatOp) -> Lowered:
    if tt.on_cube(op.result):
        return Accumulator(None, selection.builder.constant(1, BOOL))
    return Splat(selection.scalar(op.source), shape_of(op.result.type), dtype_of(op.result.type))


def unsplat(selection: Selection, op: tt.UnsplatOp) -> Term:
    source = selection.vector(op.source)
    return read_lane(source, [selection.builder.index(0)] * len(source.shape))


def broadcast(selection: Selection, op: tt.BroadcastOp) -> Vector:
    source, shape = selection.vector(op.source), shape_of(op.result.type)
    return source._replace(shape=shape) if isinstance(source, Splat | Spread) else Spread(source, shape, source.dtype)


def reshape(selection: Selection, op: tt.ReshapeOp) -> Vector:
    source, shape = selection.vector(op.source), shape_of(op.result.type)
    if (axes := axis_sources(source.shape, shape)) is None:
        return _moved(selection, source, lambda tensor: _reshape(selection, tensor, shape))
    if isinstance(source, Spread):
        source = source._replace(source=source.source._replace(shape=pick(source.source.shape, axes, 1)))
    return source._replace(shape=shape)


def transpose(selection: Selection, op: tt.TransOp) -> Lowered:
    if tt.on_cube(op.result):
        return cube.transposed(selection, op.source)
    source, shape = selection.vector(op.source), shape_of(op.result.type)
    axes = long_axes(source.shape)
    order = [axes.index(axis) for axis in op.order if axis in axes]
    if order and order[-1] != len(order) - 1 and not can(selection, "ttrans", source.dtype):
        back = [op.order.index(axis) for axis in range(len(shape))]
        reason = f"no transpose of {source.dtype}"
        return by_scalar_loop(selection, shape, source.dtype, reason, lambda i: read_lane(source, [i[a] for a in back]))
    return _moved(selection, source, lambda tensor: _permute(selection, tensor, order))._replace(shape=shape)


def _moved(selection: Selection, source: Vector, move: Callable[[Stored], Stored]) -> Stored:
    result = move(unpacked(selection, stored(selection, source)))
    return packed(selection, result) if source.dtype is BOOL else result


def _reshape(selection: Selection, source: Stored, shape: Shape) -> Stored:
    builder, old, new = selection.builder, source.spec, tile_for(shape, source.dtype)
    if old.valid_cols == new.valid_cols or (old.cols, new.cols) == (old.valid_cols, new.valid_cols):
        return Stored(builder.part(source.tile, new), shape, source.dtype)
    # Padding is in the way. A round trip through global memory drops it and adds the new.
    count, copies = prod(shape), VECTORS_PER_CUBE if selection.is_mixed else 1
    dense = builder.workspace(builder.reserve_workspace(copies * count * old.dtype.size), copies * count, old.dtype)
    if selection.is_mixed:
        dense = dense.advance(builder.value(pto.SubBlockIndexOp, [], shaped(I64)) * count)
    result = selection.allocate(shape, source.dtype)
    for tensor, loads in ((source, False), (result, True)):
        transfer_dense(selection, tensor, dense, loads=loads)
    return result


def _permute(selection: Selection, source: Stored, order: Sequence[int]) -> Stored:
    """Whole rows are copied about, and one transpose of the last two axes changes which axis runs along them."""
    builder, dims, last = selection.builder, source.dims, len(order) - 1
    if list(order) == sorted(order):
        return source
    if order[-1] == last:
        result = selection.allocate(tuple(dims[axis] for axis in order), source.dtype)
        for index in selection.positions(dims[:-1]):
            row = result.row_of([index[axis] for axis in order[:-1]])
            builder.emit("tmov", source.rows(source.row_of(index), 1), result.rows(row, 1))
        return result
    ahead = [axis for axis in range(last) if axis != order[-1]]
    source = _permute(selection, source, [*ahead, order[-1], last])
    *batch, rows, cols = source.dims
    swapped = selection.allocate((*batch, cols, rows), source.dtype)
    for slab in builder.count(prod(batch)):
        builder.emit("ttrans", source.rows(slab * rows, rows), swapped.rows(slab * cols, cols))
    current = [*ahead, last, order[-1]]
    return _permute(selection, swapped, [current.index(axis) for axis in order])
