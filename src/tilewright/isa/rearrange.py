"""Transposing, joining, interleaving and packing vector tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import INDEX
from tilewright.isa.declaration import (
    Cost,
    Instruction,
    Lanes,
    Mode,
    NoCpp,
    Reach,
    Use,
    apart,
    dst,
    flat,
    number,
    scalar,
    scratch,
    src,
)
from tilewright.isa.rules import alike, offsets, placed, same_type, same_valid
from tilewright.isa.tiles import BOX_LINES, Layout, Tile
from tilewright.isa.type_sets import BYTES, INTEGERS, UP_TO_32_BITS, and_fp8, per_chip
from tilewright.multiples import ceil_div, round_up
from tilewright.targets import BLOCK_BYTES, Arch, Space

FORMATS = {
    "nchw_to_nc1hwc0": ("gncdp", "gndCpo"),
    "nc1hwc0_to_nchw": ("gndCpo", "gncdp"),
    "nc1hwc0_to_fractal_z": ("gndCpo", "gdCpNo"),
    "ncdhw_to_fractal_z_3d": ("gncdp", "gdCpNo"),
}
"""The order of the axes before and after: groups, images, channels, depth and pixels. `C` counts blocks of C0
channels and `o` the channels in one. `N` is the images, padded to a multiple of 16."""
IMAGE_SIZES = ("groups", "images", "channels", "depth", "pixels")
IMAGES_TOO_LARGE = "the sizes must be positive, and the images must fit in src and in dst"


def _reformat(x: Any, g: int, n: int, c: int, d: int, p: int, *, conversion: str, c0: int, out: Any) -> Any:
    (before, after), c0 = FORMATS[conversion], c0 or BLOCK_BYTES // x.itemsize
    blocks, x = ceil_div(c, c0), x.reshape(-1)
    blocked = np.zeros((g, round_up(n, BOX_LINES if "N" in after else 1), blocks * c0, d, p), x.dtype)
    if "c" in before:
        blocked[:, :n, :c] = x[: g * n * c * d * p].reshape(g, n, c, d, p)
    else:
        given = x[: g * n * d * blocks * p * c0].reshape(g, n, d, blocks, p, c0)
        blocked[:, :n] = given.transpose(0, 1, 3, 5, 2, 4).reshape(g, n, -1, d, p)
    order = ["gnCodp".find(axis.replace("N", "n")) for axis in after]
    result = blocked[:, :, :c] if "c" in after else blocked.reshape(g, -1, blocks, c0, d, p).transpose(order)
    out.reshape(-1)[: result.size] = result.ravel()
    return out


def _join(left: Any, right: Any, *, out: Any) -> Any:
    out[: len(left), : left.shape[1] + right.shape[1]] = np.hstack([left, right])
    return out


def _join_counted(left: Any, right: Any, left_counts: Any, right_counts: Any, *, out: Any) -> Any:
    result, totals = out if isinstance(out, tuple) else (out, None)
    lanes, unit = np.arange(result.shape[1]), left_counts.itemsize
    first, second = (counts[:, :1].view(f"u{unit}").astype(np.int64) // unit for counts in (left_counts, right_counts))
    first = np.minimum(first, min(left.shape[1], len(lanes)))
    total = np.minimum(first + np.minimum(second, right.shape[1]), len(lanes))
    places = np.where(lanes < first, lanes, np.minimum(lanes - first, right.shape[1] - 1) + left.shape[1])
    result = np.where(lanes < total, np.take_along_axis(np.hstack([left, right])[: len(result)], places, 1), result)
    return result if totals is None else (result, (total * unit).astype(totals.dtype))


def _interleave(even: Any, odd: Any, *, out: Any) -> Any:
    return tuple(np.hsplit(np.stack([even, odd], -1).reshape(len(even), 2 * even.shape[1]), 2))


def _deinterleave(*halves: Any, out: Any) -> Any:
    stream = np.hstack(halves)
    return stream[:, 0::2].copy(), stream[:, 1::2].copy()


def _pack(x: Any, *, out: Any) -> Any:
    return x.view(f"u{x.itemsize}").astype(f"u{out.itemsize}").view(out.dtype)


def _transpose_scratch(use: Use) -> Tile:
    source = use.tile("src")
    cols, rows = source.most_cols, source.most_rows
    lines = 32 if source.dtype.size == 1 else 16
    # Where dst's pitch doesn't suit the vector unit, the scalar unit copies the lanes with no need of room.
    if use.tile("dst").cols % lines:
        return Tile.holding(1, 1, source.dtype)
    return Tile.holding(cols, round_up(rows, lines), source.dtype)


def _holds_transpose(use: Use) -> str | None:
    source, result = use.tile("src"), use.tile("dst")
    if (source.valid_cols or 0) > result.rows or (source.valid_rows or 0) > result.cols:
        return "dst is too small for the transpose"
    return None


def _holds_both(use: Use) -> str | None:
    left, right, result = (use.tile(name) for name in ("src0", "src1", "dst"))
    total = (left.valid_cols or 0) + (right.valid_cols or 0)
    if total > result.cols:
        return f"dst has no room for {total} columns"
    is_known = None not in (left.valid_cols, right.valid_cols, result.valid_cols)
    if use.arch is Arch.A5 and is_known and total != result.valid_cols:
        return f"dst must have {total} valid columns"
    return None


def _counts(use: Use) -> str | None:
    names = " ".join(name for name in use.types if name.endswith("idx"))
    if use.dtype("src0_idx") not in INTEGERS:
        return f"src0_idx must hold integers, not {use.dtype('src0_idx')}"
    return placed(names, Space.UB, Layout.ND, Layout.DN)(use) or same_type(names)(use)


def _even(use: Use) -> str | None:
    name = use.instruction.operands[0].name
    return f"{name} must have an even number of valid columns" if (use.tile(name).valid_cols or 0) % 2 else None


def _holds_halves(use: Use) -> str | None:
    half = (use.tile("src").valid_cols or 0) // 2
    room = min(use.tile("dst0").cols, use.tile("dst1").cols)
    return None if half <= room else f"dst0 and dst1 need {half} columns"


def _narrows(use: Use) -> str | None:
    return None if use.dtype("dst").size < use.dtype().size else f"dst must be narrower than {use.dtype()}"


_ONLY_A5 = per_chip((), UP_TO_32_BITS)
_JOINED = (placed("src0 src1 dst"), same_type("src0 src1 dst"), same_valid("src0 src1 dst", axes=(0,)))
_COUNTED = (
    *(src(name, reach=Reach.SOME) for name in ("src0", "src1")),
    *(src(name, reach=Reach.ROW_START) for name in ("src0_idx", "src1_idx")),
    dst(),
)
_COUNT_NOTES = (
    "A row's count is its first element in the idx tile, in bytes of that tile's type: with ui32, 12 means 3 lanes. "
    "Lanes beyond dst's valid columns are left out."
)
INSTRUCTIONS = (
    Instruction(
        "ttrans",
        "Transpose",
        (apart(src(reach=Reach.TRANSPOSED), on=(Arch.A5,)), scratch(_transpose_scratch), dst()),
        and_fp8(per_chip(UP_TO_32_BITS)),
        lambda x, out: x.T,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(placed("src dst"), same_type("src dst"), _holds_transpose),
        region="src.cols src.rows",
    ),
    Instruction(
        "ttrans:images",
        "Turn images or filters from one convolution format into another",
        (
            apart(flat(src(reach=Reach.SOME))),
            *(scalar(name, INDEX) for name in IMAGE_SIZES),
            scratch(lambda use: use.tile("dst")),
            flat(dst()),
        ),
        per_chip(UP_TO_32_BITS),
        _reformat,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(placed("src dst"), same_type("src dst"), offsets(" ".join(IMAGE_SIZES))),
        modes=(Mode("conversion", "conversion", tuple(FORMATS), is_required=True), number("c0", (0, 4))),
        faults=(IMAGES_TOO_LARGE,),
        cpp=(NoCpp("C++ takes the sizes as part of a ConvTile's type"),),
        notes="A spelling of our own, as `.pto` text has no `ConvTile`: both tiles are flat storage, and the sizes are "
        "operands. `pixels` is H x W; `groups` and `depth` are 1 where the format lacks them. `c0 = 0` means 32 bytes "
        "of channels. Channels and images that pad a block are zero.",
    ),
    Instruction(
        "tconcat",
        "Put the valid columns of one tile after those of another",
        (src("src0", reach=Reach.VALID), apart(src("src1", reach=Reach.ROW)), dst()),
        per_chip(UP_TO_32_BITS),
        _join,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(*_JOINED, _holds_both),
    ),
    Instruction(
        "tconcatidx",
        "In each row, put a counted number of one tile's lanes after a counted number of another's",
        _COUNTED,
        per_chip(UP_TO_32_BITS),
        _join_counted,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_JOINED, _counts),
        page="TCONCAT",
        notes=f"Spelt as in later PTOAS. {_COUNT_NOTES}",
    ),
    Instruction(
        "tconcatidx:total",
        "The same, and give each row's new count",
        (*_COUNTED, dst("dst_idx")),
        per_chip(UP_TO_32_BITS),
        _join_counted,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_JOINED, _counts),
        page="TCONCAT",
        notes="A spelling of our own.",
        cpp="TCONCAT($dst, $src0, $src1, $dst_idx, $src0_idx, $src1_idx)",
    ),
    Instruction(
        "tinterleave",
        "Alternate the lanes of two rows; dst0 takes the first half of the result, and dst1 the second",
        (apart(src("src0")), apart(src("src1")), dst("dst0"), dst("dst1")),
        _ONLY_A5,
        _interleave,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(*alike("src0 src1 dst0 dst1"), _even),
        cpp="TINTERLEAVE($dst1, $dst0, $src1, $src0)",
    ),
    Instruction(
        "tdeinterleave",
        "Split a row of src0, followed by that of src1, into its even and its odd lanes",
        (apart(src("src0")), apart(src("src1")), dst("dst0"), dst("dst1")),
        _ONLY_A5,
        _deinterleave,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(*alike("src0 src1 dst0 dst1"), _even),
        cpp="TDEINTERLEAVE($dst1, $dst0, $src1, $src0)",
    ),
    Instruction(
        "tdeinterleave:single",
        "Split each row into its even and its odd lanes",
        (src(), dst("dst0"), dst("dst1")),
        _ONLY_A5,
        _deinterleave,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(
            placed("src dst0 dst1"),
            same_type("src dst0 dst1"),
            same_valid("src dst0 dst1", (0,)),
            _even,
            _holds_halves,
        ),
        cpp="TDEINTERLEAVE($dst1, $dst0, $src)",
    ),
    Instruction(
        "tpack",
        "Keep the low bytes of each lane",
        (src(), dst()),
        per_chip((), UP_TO_32_BITS - BYTES),
        _pack,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(placed("src dst"), same_valid("src dst"), _narrows),
        notes="PTOAS has it, and the specification only names it. Here it truncates bits, and converts nothing.",
        cpp=(NoCpp("the vendor's headers have no TPACK"),),
    ),
)
