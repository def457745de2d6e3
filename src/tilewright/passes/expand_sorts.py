"""Leave only sorts that have instructions, and build the others from a network of comparisons."""

from __future__ import annotations

import math

from xdsl.dialects import func

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, Term, replace
from tilewright.dialects.common import shaped
from tilewright.dialects.control import walk
from tilewright.dialects.shapes import long_axes, with_size
from tilewright.dtypes import F32, I16, I32, SIGNED, DType
from tilewright.passes.combiners import reduced
from tilewright.passes.compilation import Compilation

_SHORTEST_ROW = 8
"""A shorter axis is sorted where it is, as rows of it would be mostly padding."""
_LONGEST_ROW = 2048
"""The pairs of a longer one would take most of UB."""


def expand_sorts(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder = Builder()
    for op in walk(kernel):
        if isinstance(op, tt.SortOp):
            replace(op, _sorted(op, builder.before(op)(op.source), op.axis))


def _sorted(op: tt.SortOp, source: Term, axis: int) -> Term:
    size, is_exact_in_f32 = source.shape[axis], source.dtype.is_float or source.dtype.bits <= 16
    if size == 1:
        return source
    if (last := long_axes(source.shape)[-1]) != axis and size >= _SHORTEST_ROW:
        swap = [{axis: last, last: axis}.get(at, at) for at in range(len(source.shape))]
        return _sorted(op, source.transpose(swap), last).transpose(swap)
    if is_exact_in_f32 and axis == last and size <= _LONGEST_ROW:
        return _by_instructions(op, source, axis)
    return sorted_by_network(op, source, axis, _LONGEST_ROW)


def sorted_by_network(op: tt.SortOp, source: Term, axis: int, piece: int) -> Term:
    """The bitonic network in which all comparisons face one way, which suits any size, `piece` lanes at once."""
    builder, keys = source.builder, _to_keys(source, is_unsigned=op.unsigned)
    with builder.loop((source.shape[axis] - 1).bit_length(), carried=[keys]) as stage:
        with builder.loop(stage.index + 1, carried=stage.carried) as step:
            # A stage first compares the lanes of two sorted runs back to front, then at ever shorter distances.
            distance = step.index.like(1) << (stage.index - step.index)
            flipped = step.index.eq(0).where(distance * 2 - 1, distance).to(I32)
            step.carried = [_exchanged(step.carried[0], axis, flipped, piece, descending=op.descending)]
        stage.carried = step.carried
    return _from_keys(stage.carried[0], source.dtype, is_unsigned=op.unsigned)


def _by_instructions(op: tt.SortOp, source: Term, axis: int) -> Term:
    """Their order of NaNs is unspecified, so those are sorted as infinity, and then put back."""
    builder, dtype, shape = source.builder, source.dtype, source.shape

    def in_order(values: Term) -> Term:
        return builder.value(tt.SortOp, [values], values.type, axis=axis, descending=op.descending)

    if not dtype.is_float:
        whole = source.cast("extui" if op.unsigned else "extsi", I32)
        return in_order(whole.to(F32)).to(I32).to(dtype)
    values = source.to(F32)
    is_number = values.eq(values)
    numbers = reduced(is_number.to(I32), "addi", axis).reshape(with_size(shape, axis, 1)).broadcast(shape)
    lanes = _lane_numbers(source, axis)
    rank = (shape[axis] - 1 - lanes if op.descending else lanes).broadcast(shape)
    ordered = in_order(is_number.where(values, math.inf))
    return (rank < numbers).where(ordered, math.nan).to(dtype)


def _lane_numbers(tensor: Term, axis: int) -> Term:
    size = tensor.shape[axis]
    lanes = tensor.builder.value(tt.RangeOp, [], shaped(I32, (size,)), start=0)
    return lanes.reshape(with_size((1,) * len(tensor.shape), axis, size))


def _mirrored(bits: Term) -> Term:
    """Negative floats count down as their bits count up."""
    return (bits >= 0).where(bits, bits * -1 + bits.dtype.highest)


def _nans(dtype: DType) -> int:
    """How many there are of each sign."""
    return SIGNED[dtype.bits].highest - dtype.bits_of(math.inf)


def _to_keys(source: Term, *, is_unsigned: bool) -> Term:
    """Signed integers in the same order. Those of negative NaNs wrap around, so that every NaN is above infinity."""
    dtype = source.dtype
    if dtype.is_float:
        return _mirrored(source.cast("bitcast", SIGNED[dtype.bits])) - _nans(dtype)
    if dtype.bits < I16.bits:
        return source.cast("extui" if is_unsigned else "extsi", I16)
    return source + dtype.lowest if is_unsigned else source


def _from_keys(keys: Term, dtype: DType, *, is_unsigned: bool) -> Term:
    if dtype.is_float:
        return _mirrored(keys + _nans(dtype)).cast("bitcast", dtype)
    return keys + dtype.lowest if is_unsigned and keys.dtype is dtype else keys.to(dtype)


def _exchanged(keys: Term, axis: int, flipped: Term, piece: int, *, descending: bool) -> Term:
    """Each lane in order with its partner, whose position differs in the `flipped` bits, if there is one.

    A long axis is done in pieces, which keeps the temporaries small. The last piece overlaps the one before.
    """
    size, piece = keys.shape[axis], min(keys.shape[axis], piece)
    with keys.builder.loop(size, step=piece, carried=[keys]) as loop:
        first = loop.index.min(size - piece)
        own = keys.narrow(axis, first, piece)
        lanes = _lane_numbers(own, axis) + first.to(I32)
        partners = ((lanes ^ flipped) < size).where(lanes ^ flipped, lanes)
        other = keys.take(partners.broadcast(own.shape), axis)
        takes_less = (lanes > partners if descending else lanes < partners).broadcast(own.shape)
        offsets = [first if at == axis else 0 for at in range(len(keys.shape))]
        loop.carried = [loop.carried[0].insert(takes_less.where(own.min(other), own.max(other)), offsets)]
    return loop.carried[0]
