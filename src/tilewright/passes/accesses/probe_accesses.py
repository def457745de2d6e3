"""Keep for the checker what lowering would erase: offsets that wrap, masked-off lanes, and what is meant to be shared.

It adds only scalar arithmetic, so a checked kernel has the same instructions, buffers and flags as any other.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, Term
from tilewright.dialects.common import dtype_of, is_pointer, is_tensor, producer, setting, shape_of, shaped
from tilewright.dialects.control import walk
from tilewright.dialects.marks import Mark
from tilewright.dialects.pto.hooks import ProbeOp
from tilewright.dialects.shapes import long_axes
from tilewright.dialects.windows import all_of
from tilewright.dtypes import I32, I64
from tilewright.passes.analysis.addressing import can_overflow, on_the_way_to, terms_of
from tilewright.passes.analysis.affine import Affine, AffineAnalysis, axis_mapping
from tilewright.passes.analysis.liveness import remove_dead_code
from tilewright.passes.analysis.masks import MaskAnalysis, Region
from tilewright.passes.analysis.placement import varying_by_core
from tilewright.passes.compilation import Compilation

_DEEPEST = 12
"""An unrolled loop makes chains of any length."""
Ends = tuple[Term, Term]
"""The least and the greatest of some lanes, in int64."""
Access = tt.LoadOp | tt.StoreOp | tt.AtomicOp


def probe_accesses(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder, ops = Builder(), walk(kernel)
    affine = AffineAnalysis(builder, huge_tensors=compilation.huge_tensors)
    masks, varying = MaskAnalysis(affine), varying_by_core(kernel)
    addresses = on_the_way_to(op.operands[0] for op in ops if isinstance(op, Access | tt.ReadOp | tt.WriteOp))
    for op in ops:
        if op.results and op.results[0] in addresses and (can_overflow(op) or isinstance(op, tt.AddPointerOp)):
            Mark.OFFSET.put_on(op)
        if setting(op, "volatile"):
            Mark.VOLATILE.put_on(op)
        if isinstance(op, tt.StoreOp | tt.WriteOp) and op not in varying:
            Mark.SHARED.put_on(op)
        if isinstance(op, Access):
            pointer = builder.before(op)(op.pointer)
            for probe in list(_of_block(op, affine, masks) if pointer.shape else _of_scalar(op, pointer)):
                pointer = pointer.advance(probe.broadcast(pointer.shape))
            op.operands[0] = pointer.value
    remove_dead_code(kernel)


def _probe(kind: str, *operands: Term) -> Term:
    return operands[0].builder.value(ProbeOp, operands, shaped(I64), kind=kind)


def _of_scalar(op: Access, pointer: Term) -> Iterator[Term]:
    if isinstance(op, tt.LoadOp) and not (mask := pointer.builder(op.mask)).constant:
        yield _probe("lanes", pointer, ~mask, pointer.builder.constant(0, I64))


def _of_block(op: Access, affine: AffineAnalysis, masks: MaskAnalysis) -> Iterator[Term]:
    builder, form, region = affine.builder, affine.pointer(op.pointer), masks.region(op.mask)
    if form is None or form.base is None:
        return
    box = [(lower.to(I64), upper.to(I64) - 1) for lower, upper in zip(region.lower, region.upper, strict=True)]
    if _is_irregular(region) and form.rest is not None:
        Mark.OVERREACHES.put_on(op)
    elif _is_irregular(region):
        has_lanes = all_of(builder, [region.guard, *(first <= last for first, last in box)])
        yield _probe("lanes", form.base, has_lanes, *_reach(form, box))
    # Under another mask, the corners of the box may be dead lanes.
    for offsets, its_box in () if _is_irregular(region) else _narrow_parts(op.pointer, box, _DEEPEST):
        builder.location = offsets.location
        ends = _exact_ends(builder, offsets.results[0], its_box, _DEEPEST) or ()
        if any(end.constant is None or not I32.lowest <= end.constant <= I32.highest for end in ends):
            yield _probe("offsets", *ends)


def _is_irregular(region: Region) -> bool:
    """Whether the mask is more than a range on each axis."""
    parts = (region.rest, region.ragged.lengths if region.ragged else None)
    return any(part is not None and long_axes(part.shape) for part in parts)


def _reach(form: Affine, box: Sequence[Ends]) -> Ends:
    low = high = form.offset
    for stride, wrap, (first, last) in zip(form.strides, form.wraps, box, strict=True):
        if wrap is None:
            low, high = low + (first * stride).min(last * stride), high + (first * stride).max(last * stride)
    return low, high


def _source_box(op: Operation, box: Sequence[Ends]) -> list[Ends] | None:
    if (axes := axis_mapping(op)) is None:
        return None
    zero = box[0][0].like(0)
    return [
        box[axes.index(axis)] if axis in axes else (zero, zero) for axis in range(len(shape_of(op.operands[0].type)))
    ]


def _narrow_parts(value: SSAValue, box: Sequence[Ends], depth: int) -> Iterator[tuple[Operation, Sequence[Ends]]]:
    """The int32 arithmetic on blocks that is widened on its way into these pointers, each with its live lanes."""
    if (op := producer(value)) is None or not is_tensor(value) or not depth:
        return
    if isinstance(op, tt.BroadcastOp | tt.ReshapeOp | tt.TransOp):
        if (source_box := _source_box(op, box)) is not None:
            yield from _narrow_parts(op.source, source_box, depth - 1)
    elif can_overflow(op):
        yield op, box
    elif is_pointer(value) or dtype_of(value.type) is I64 or op.name == "arith.divsi":
        for term in terms_of(op) if op.name != "arith.select" else ():
            yield from _narrow_parts(term, box, depth - 1)


def _exact_ends(builder: Builder, value: SSAValue, box: Sequence[Ends], depth: int) -> Ends | None:
    """Of offsets that count lanes. Those that are loaded are checked where the vector unit computes them."""
    if (op := producer(value)) is None or not depth:
        return None
    if isinstance(op, tt.SplatOp):
        return (builder(op.source).to(I64),) * 2
    if isinstance(op, tt.RangeOp):
        return box[0][0] + op.start, box[0][1] + op.start
    if (source_box := _source_box(op, box)) is not None:
        return _exact_ends(builder, op.operands[0], source_box, depth - 1)
    is_division = op.name in ("arith.divsi", "arith.remsi") and isinstance(producer(op.operands[1]), tt.SplatOp)
    left = _exact_ends(builder, op.operands[0], box, depth - 1) if can_overflow(op) or is_division else None
    if left is None or (right := _exact_ends(builder, op.operands[1], box, depth - 1)) is None:
        return None
    if op.name == "arith.addi":
        return left[0] + right[0], left[1] + right[1]
    if op.name == "arith.subi":
        return left[0] - right[1], left[1] - right[0]
    if op.name == "arith.remsi":
        # As far as the lanes go before they wrap.
        first = left[0] % right[0]
        return first, (first + left[1] - left[0]).min(right[0] - 1).max(first)
    distinct = ({end.value: end for end in side}.values() for side in (left, right))
    corners = [builder.reapply(op, a, b) for a, b in product(*distinct)]
    return reduce(Term.min, corners), reduce(Term.max, corners)
