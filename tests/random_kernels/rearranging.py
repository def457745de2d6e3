"""Expressions whose lanes come from other places in a block. `inner(dtype, shape)` writes an operand."""

from random_kernels.draft import fits
from random_kernels.model import FLOATS


def _with_size(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def scan(draft, dtype, shape, inner):
    axis, reverse = draft.random.randrange(len(shape)), ", reverse=True" * draft.chance(0.3)
    if draft.chance(0.5):
        return f"tl.cumsum({inner(dtype, shape)}, {axis}{reverse}).to(tl.{dtype})"
    return f"tl.associative_scan({inner(dtype, shape)}, {axis}, {draft.combiner(dtype)}{reverse})"


def sort(draft, dtype, shape, inner):
    if dtype == "int1" or shape[-1] > 130:
        return None
    return f"tl.sort({inner(dtype, shape)}, descending={draft.chance(0.5)})"


def flip(draft, dtype, shape, inner):
    return f"tl.flip({inner(dtype, shape)}, {draft.random.randrange(len(shape))})"


def gather(draft, dtype, shape, inner):
    axis, size = draft.random.randrange(len(shape)), draft.size()
    if not fits(source := _with_size(shape, axis, size)):
        return None
    return f"tl.gather({inner(dtype, source)}, ({inner('int32', shape)} & 1023) % {size}, {axis})"


def joined(draft, dtype, shape, inner):
    if shape[-1] % 2:
        return None
    if shape[-1] == 2 and len(shape) > 1:
        return f"tl.join({inner(dtype, shape[:-1])}, {inner(dtype, shape[:-1])})"
    half = _with_size(shape, len(shape) - 1, shape[-1] // 2)
    return f"tl.interleave({inner(dtype, half)}, {inner(dtype, half)})"


def split(draft, dtype, shape, inner):
    return f"tl.split({inner(dtype, (*shape, 2))})[{draft.pick(0, 1)}]" if fits((*shape, 2)) else None


def _slice(draft, whole, part):
    """Offsets, sizes and strides. The first axis may start at a lane that only a run knows."""
    strides = [draft.pick(1, 1, 2) if 2 * size <= room else 1 for room, size in zip(whole, part, strict=True)]
    rooms = [room - (size - 1) * stride for room, size, stride in zip(whole, part, strides, strict=True)]
    offsets = [f"{draft.counter()} % {room}" if draft.chance(0.4) else draft.random.randrange(room) for room in rooms]
    return f"[{', '.join(map(str, offsets))}], {list(part)}, {strides}"


def extracted(draft, dtype, shape, inner):
    whole = tuple(size + draft.pick(0, 0, 1, size, 8) for size in shape)
    return f"tl.extract_slice({inner(dtype, whole)}, {_slice(draft, whole, shape)})" if fits(whole) else None


def inserted(draft, dtype, shape, inner):
    part = tuple(draft.pick(size, size, 1, (size + 1) // 2) for size in shape)
    return f"tl.insert_slice({inner(dtype, shape)}, {inner(dtype, part)}, {_slice(draft, shape, part)})"


def histogram(draft, dtype, shape, inner):
    if len(shape) > 1 or dtype in FLOATS:
        return None
    return f"tl.histogram(({inner('int32', (draft.size(),))} & 1023) % {shape[0]}, {shape[0]}).to(tl.{dtype})"


def block_pointer_load(draft, dtype, shape, inner):
    if dtype == "int1" or not draft.in_kernel:
        return None
    extents = [max(size + draft.pick(0, 3, -1, -size // 2), 1) for size in shape]
    strides, stride = [], 1
    for extent in reversed(extents):
        strides, stride = [draft.number(stride), *strides], stride * (extent + draft.pick(0, 0, 3))
    offsets = [draft.pick("0", "0", "-2", draft.counter()) for _ in shape]
    geometry = (map(draft.number, extents), strides, offsets, map(str, shape), map(str, range(len(shape))[::-1]))
    lists = ", ".join(f"({', '.join(items)},)" for items in geometry)
    pointer = f"tl.make_block_ptr({draft.input(dtype, stride)}, {lists})"
    return f"tl.load({pointer}, boundary_check={tuple(range(len(shape)))}, padding_option='zero')"


MAKERS = (scan, scan, sort, flip, gather, joined, split, extracted, inserted, histogram, block_pointer_load)
