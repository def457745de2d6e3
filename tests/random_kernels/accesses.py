"""Addresses and range masks for loads and stores."""

from math import prod
from typing import NamedTuple

import numpy as np

from random_kernels.draft import COUNTER_LIMIT, along


class Axis(NamedTuple):
    index: str
    extent: int
    """Every lane that `bounds` lets through has an index below this."""
    bounds: list


class Access(NamedTuple):
    offsets: list
    """Terms to add to a pointer."""
    masks: list
    size: int

    def address(self, draft, base):
        if len(self.offsets) > 1 and draft.chance(0.3):
            return f"{base} + ({' + '.join(self.offsets)})"
        return " + ".join([base, *self.offsets])

    @property
    def mask(self):
        return f", mask={' & '.join(self.masks)}" if self.masks else ""


def _axis(draft, size, stores):
    index, extent = f"tl.arange(0, {size})", size
    match draft.irregular(0.55) and draft.pick(*["shifted", "tiled"] * 2, "reversed", "indirect", "divided"):
        case "shifted":
            index, extent = f"({draft.counter()} + {index})", size + COUNTER_LIMIT
        case "tiled" if size <= 64:
            index, extent = f"({draft.counter()} * {size} + {index})", size * COUNTER_LIMIT
        case "reversed":
            index = f"({size - 1} - {index})"
        case "indirect":
            table = draft.numbers().permutation(extent := size + 3).astype(draft.pick(np.int32, np.int64))
            index = f"tl.load({draft.argument('indices', table)} + {index})"
            index += ".to(tl.int32)" if table.dtype == np.int64 else ""
        case "divided" if not stores:
            index = f"({index} // {draft.pick(2, 3)})"
    bounds = []
    if draft.irregular(0.12):
        extent = draft.random.randint(size if stores else 1, extent + 1)
        return Axis(f"({index} % {draft.number(extent)})", extent, bounds)
    if draft.irregular(0.15):
        index = f"({index} - {draft.number(draft.pick(1, 2, 5))})"
        bounds.append(draft.pick("({} >= 0)", "({} > -1)", "(0 <= {})"))
    if draft.irregular(0.35):
        extent = draft.random.randint(extent // 2, extent) if draft.chance(0.95) else 0
        below, at_most = draft.number(extent), extent - 1
        bounds.append(draft.pick(*[f"({{}} < {below})"] * 2, f"({below} > {{}})", f"({{}} <= {at_most})"))
    return Axis(index, max(extent, 1), bounds)


def access(draft, shape, stores=False):
    """The memory ends with the last lane that the masks let through, so reading any other may be out of bounds."""
    rank, order = len(shape), list(range(len(shape)))
    if draft.irregular(0.2):
        draft.random.shuffle(order)
    offsets, indices, masks = {}, [], []
    stride = draft.pick(2, 3) if draft.irregular(0.2) else 1
    for position in reversed(order):
        axis = _axis(draft, shape[position], stores)
        index = along(axis.index, position, rank)
        scaled = index if stride == 1 else f"{index} * {draft.number(stride)}"
        indices.append(index)
        offsets[position] = f"({scaled}).to(tl.int64)" if rank == 1 and draft.chance(0.1) else scaled
        masks += [bound.format(index) for bound in axis.bounds]
        stride *= axis.extent + (draft.pick(0, 0, 1, 5) if position != order[0] else 0)
    if draft.irregular(0.3 if rank == 0 else 0.05):
        masks.append(f"({draft.counter()} < 2)")
    if rank > 1 and draft.irregular(0.1):
        triangle = f"({indices[0]} <= {indices[1]})"
        masks.append(draft.pick(triangle, f"({' + '.join(offsets.values())} < {draft.number(stride * 2 // 3)})"))
    return Access([offsets[position] for position in range(rank)], masks, stride)


def private_output(draft, dtype, size):
    """A pointer to `size` elements that no other program touches, with sentinels on both sides."""
    margin = draft.pick(1, 3, 16)
    terms = [draft.output(dtype, margin + (size + margin) * prod(draft.grid)), str(margin)]
    for axis, programs in enumerate(draft.grid):
        if programs > 1:
            terms.append(f"tl.program_id({axis}) * {(size + margin) * prod(draft.grid[:axis])}")
    return " + ".join(terms)
