"""The last resort for any tensor op: a loop over its elements on the scalar unit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tilewright.dialects.build import Term
from tilewright.dialects.common import Shape
from tilewright.dialects.control import SCALAR_LOOP
from tilewright.dialects.shapes import long_axes
from tilewright.dtypes import BOOL, I8, I32, DType
from tilewright.passes.select.values import Counting, Selection, Splat, Spread, Stored, Vector


def each_lane(selection: Selection, shape: Shape, reason: str) -> Iterator[list[Term]]:
    return selection.positions(shape, **{SCALAR_LOOP: reason})


def _place(tensor: Stored, index: Sequence[Term]) -> tuple[Term, Term]:
    """The offset of a lane's row, and the lane's column."""
    *leading, col = [index[axis] for axis in long_axes(tensor.shape)] or [tensor.builder.index(0)]
    return tensor.row_of(leading) * tensor.spec.cols, col


def _mask_byte(tensor: Stored, index: Sequence[Term]) -> tuple[Term, Term, Term, Term]:
    row, col = _place(tensor, index)
    tile, offset = tensor.builder.viewed_as(tensor.tile, I8), row + (col >> 3)
    return tile, offset, tensor.builder.element("tgetval", tile, offset, I8).to(I32), (col & 7).to(I32)


def read_lane(tensor: Vector, index: Sequence[Term]) -> Term:
    match tensor:
        case Splat():
            return tensor.scalar
        case Counting():
            return sum((index[axis].to(I32) for axis in long_axes(tensor.shape)), tensor.start)
        case Spread():
            return read_lane(tensor.source, index)
    if tensor.dtype is BOOL:
        _, _, byte, bit = _mask_byte(tensor, index)
        return (byte >> bit & 1).ne(0)
    row, col = _place(tensor, index)
    return tensor.builder.element("tgetval", tensor.tile, row + col, tensor.dtype)


def write_lane(tensor: Stored, index: Sequence[Term], value: Term) -> None:
    if tensor.dtype is BOOL:
        tile, offset, byte, bit = _mask_byte(tensor, index)
        tensor.builder.emit("tsetval", offset, (byte & ~(bit.like(1) << bit) | value.to(I32) << bit).to(I8), tile)
    else:
        row, col = _place(tensor, index)
        tensor.builder.emit("tsetval", row + col, value, tensor.tile)


def by_scalar_loop(
    selection: Selection, shape: Shape, dtype: DType, reason: str, lane: Callable[[list[Term]], Term]
) -> Stored:
    result = selection.allocate(shape, dtype)
    if dtype is BOOL and long_axes(shape):
        _fill_mask(selection, result, reason, lane)
        return result
    for index in each_lane(selection, shape, reason):
        write_lane(result, index, lane(index))
    return result


def _fill_mask(selection: Selection, mask: Stored, reason: str, lane: Callable[[list[Term]], Term]) -> None:
    """The loop along a row carries the byte at hand, which spares reading it back for each bit."""
    builder, axis = selection.builder, long_axes(mask.shape)[-1]
    tile, zero = builder.viewed_as(mask.tile, I8), builder.constant(0, I32)
    for leading in each_lane(selection, mask.shape[:axis], reason):
        with builder.loop(mask.shape[axis], start=0, step=1, carried=[zero], **{SCALAR_LOOP: reason}) as loop:
            index = [*leading, loop.index, *(builder.index(0) for _ in mask.shape[axis + 1 :])]
            (row, col), bit = _place(mask, index), (loop.index & 7).to(I32)
            loop.carried = [byte := bit.eq(0).where(zero, loop.carried[0]) | lane(index).to(I32) << bit]
            builder.emit("tsetval", row + (col >> 3), byte.to(I8), tile)
