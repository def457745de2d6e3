"""Reductions along one axis."""

from __future__ import annotations

from math import prod

from tilewright.dialects import arith, tt
from tilewright.dialects.build import Term
from tilewright.dialects.common import dtype_of, shape_of
from tilewright.dialects.control import SCALAR_LOOP, terminator
from tilewright.dialects.shapes import squeezed, with_size
from tilewright.isa.tiles import Tile
from tilewright.passes.analysis.choices import Choice, combining_op, has_reduction, reduction_choice
from tilewright.passes.select.scalar_loops import each_lane, read_lane, write_lane
from tilewright.passes.select.storing import stored
from tilewright.passes.select.values import Lowered, Selection, Stored, Vector

_FOLDED_ROW = 512
"""A row at least eight times this long is first folded to this length, which needs no scratch tile."""


def reduce(selection: Selection, op: tt.ReduceOp) -> list[Lowered]:
    sources = [selection.vector(source) for source in op.sources]
    combine = combining_op(op)
    name = arith.mnemonic(combine) if combine else ""
    if sources[0].shape[op.axis] == 1:
        results = [stored(selection, source) for source in sources]
    elif (choice := reduction_choice(name)) and has_reduction(name, selection.target.arch, sources[0].dtype):
        results = [_by_tiles(selection, choice, stored(selection, sources[0]), op.axis)]
    else:
        results = _by_scalars(selection, op, sources)
    if shape := shape_of(op.results[0].type):
        return [result._replace(shape=shape) for result in results]
    return [read_lane(result, [selection.builder.index(0)]) for result in results]


def _by_tiles(selection: Selection, choice: Choice, source: Stored, axis: int) -> Stored:
    builder, size = selection.builder, source.shape[axis]
    result = selection.allocate(with_size(source.shape, axis, 1), source.dtype)
    source, target = (x._replace(tile=builder.viewed_as(x.tile, choice.lane_type(x.dtype))) for x in (source, result))
    if behind := squeezed(source.shape[axis + 1 :]):
        height = prod(behind[:-1])
        for slab in builder.count(prod(source.shape[:axis])):
            builder.emit(f"tcol{choice.stem}", source.slabs(slab * size, size, height), target.slabs(slab, 1, height))
        return result
    if source.spec.rows == 1 and size >= 8 * _FOLDED_ROW and size % _FOLDED_ROW == 0:
        matrix = builder.part(source.tile, Tile.holding(size // _FOLDED_ROW, _FOLDED_ROW, source.spec.dtype))
        source = selection.allocate((_FOLDED_ROW,), source.spec.dtype)
        builder.emit(f"tcol{choice.stem}", matrix, source.tile)
    height = target.dims[-1]
    for row in builder.count(target.spec.rows):
        builder.emit(f"trow{choice.stem}", source.rows(row * height, height), target.column(row))
    return result


def _by_scalars(selection: Selection, op: tt.ReduceOp, sources: list[Vector]) -> list[Stored]:
    builder, combiner, shape = selection.builder, op.combiner.block, sources[0].shape
    reason = "no tile instruction for this reduction"
    results = [selection.allocate(with_size(shape, op.axis, 1), dtype_of(result.type)) for result in op.results]
    for index in each_lane(selection, results[0].shape, reason):

        def lanes(position: Term, index: list[Term] = index) -> list[Term]:
            return [read_lane(source, [*index[: op.axis], position, *index[op.axis + 1 :]]) for source in sources]

        with builder.loop(
            shape[op.axis], start=1, step=1, carried=lanes(builder.index(0)), **{SCALAR_LOOP: reason}
        ) as loop:
            selection.values.update(zip(combiner.args, [*loop.carried, *lanes(loop.index)], strict=True))
            selection.lower_block(selection, combiner)
            loop.carried = [selection.scalar(value) for value in terminator(combiner).operands]
        for result, total in zip(results, loop.carried, strict=True):
            write_lane(result, index, total)
    return results
