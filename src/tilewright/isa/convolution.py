"""Convolution: the move that unfolds a feature map into a matrix, and the registers of a cube core that steer it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.dtypes import INDEX
from tilewright.isa.buffer_routes import CUBE_INPUTS
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Directive,
    Instruction,
    Lanes,
    Mode,
    NoCpp,
    Reach,
    Use,
    dst,
    number,
    scalar,
    src,
)
from tilewright.isa.rules import offsets, placed, same_type
from tilewright.isa.tiles import Layout
from tilewright.isa.type_sets import UP_TO_32_BITS, per_chip
from tilewright.targets import Pipe, Space

Fields = Mapping[str, int]
"""A register's fields from the lowest bit up, and the most that each can be. A field takes whole bytes."""
_SHORT, _BYTE = 0xFFFF, 0xFF
FMATRIX: Fields = {"width": _SHORT, "height": _SHORT, **dict.fromkeys(("left", "right", "top", "bottom"), _BYTE)}
REPEAT: Fields = {"stride": _SHORT, "times": _BYTE, "mode": 1, "dst_stride": _SHORT, "dst_row": _SHORT}
ONLY_ON_A5 = ("dst_stride", "dst_row")
REGISTER_SET = Mode("fmatrixMode", "fmatrix_mode", ("a_manual", "b_manual"), is_bracketed=True)
NO_FEATURE_MAP = "setfmatrix must first describe an image that src holds, and that with its margins covers the filter"
BAD_POSITION = "posM and posK run from 0 to 65535, and posK must be a multiple of C0"
REPEATS_OVERFLOW = "what set_img2col_rpt asks for doesn't fit in dst"


def placed_fields(fields: Fields) -> dict[str, tuple[int, int]]:
    """The first bit and the width of each."""
    widths = [8 if most <= _BYTE else 16 for most in fields.values()]
    return {name: (sum(widths[:position]), widths[position]) for position, name in enumerate(fields)}


def _planes(use: Use) -> str | None:
    source = use.tile("src")
    run = source.format.run
    if source.cols != run:
        return f"src must have a row for each pixel of each plane, and C0 = {run} columns, not {source.cols}"
    return f"channelSize must be a multiple of {run}" if use.modes["channelSize"] % run else None


def _unfold(x: Any, pos_m: int, pos_k: int, *, fmatrix: Mapping[str, int], padding: Any, out: Any, **modes: Any) -> Any:
    """For one repeat, given what the registers hold."""
    height, width, run = fmatrix["height"], fmatrix["width"], x.shape[1]

    def outputs(axis: str, padded: int) -> int:
        return int((padded - modes[f"dilation{axis}"] * (modes[f"filter{axis}"] - 1) - 1) // modes[f"stride{axis}"] + 1)

    out_row, out_col = divmod(pos_m + np.c_[: len(out)], outputs("W", fmatrix["left"] + width + fmatrix["right"]))
    block, channel = divmod(pos_k + np.r_[: out.shape[1]], run)
    plane, tap = divmod(block, modes["filterH"] * modes["filterW"])
    row = out_row * modes["strideH"] + tap // modes["filterW"] * modes["dilationH"] - fmatrix["top"]
    col = out_col * modes["strideW"] + tap % modes["filterW"] * modes["dilationW"] - fmatrix["left"]
    exists = (out_row < outputs("H", fmatrix["top"] + height + fmatrix["bottom"])) & (
        plane < (modes["channelSize"] // run or len(x) // (height * width))
    )
    inside = exists & (row >= 0) & (row < height) & (col >= 0) & (col < width)
    return np.where(inside, x[((plane * height + row) * width + col) * inside, channel], padding)


INSTRUCTIONS = (
    Instruction(
        "timg2col",
        "Unfold the patches of a feature map into the rows of a left operand",
        (src(), scalar("posM", INDEX), scalar("posK", INDEX), dst(reach=Reach.WHOLE)),
        per_chip(CUBE_INPUTS, UP_TO_32_BITS),
        _unfold,
        Lanes.MOVED,
        Cost.TRANSFER,
        pipe=Pipe.MTE1,
        rules=(
            placed("src", Space.L1),
            placed("dst", Space.L0A, Layout.ZZ, Layout.NZ),
            same_type("src dst"),
            offsets("posM posK"),
            _planes,
        ),
        modes=(
            *(
                number(f"{name}{axis}", range(1, stop))
                for name, stop in (("filter", 512), ("stride", 64), ("dilation", 256))
                for axis in "HW"
            ),
            number("channelSize", range(_SHORT + 1)),
            REGISTER_SET,
        ),
        faults=(NO_FEATURE_MAP, BAD_POSITION, REPEATS_OVERFLOW),
        cpp=(
            NoCpp(
                "a card needs channelSize, as it can't count the planes in src",
                lambda use: not use.modes["channelSize"],
            ),
            Cpp(
                "tw::img2col<$fmatrixMode>($dst, $src, $posM, $posK, "
                "{$filterH, $filterW, $strideH, $strideW, $dilationH, $dilationW, $channelSize})"
            ),
        ),
        notes="The spelling is our own. `src` is one image in C1HWC0 order: an ND tile with C1 x H x W rows of C0 "
        "channels, which are 32 bytes. The unfolded matrix has a row for each output pixel, and columns in the order "
        "C1, filter row, filter column, C0, like weights in fractal-Z order, which load from an `nz` view. `dst` gets "
        "the window at `posM` and `posK`, a multiple of C0. Whatever lies outside the image or the matrix is the "
        "padding value. A `channelSize` of 0 stands for all the planes in `src`. The image's size and margins come "
        "from `setfmatrix`, which must have run. The ISA's transposing and 4-channel variants are not simulated.",
    ),
)
_TWO_SETS = "`fmatrixMode` picks one of two registers"
DIRECTIVES = (
    Directive(
        "SETFMATRIX",
        "Give the size and margins of the feature map that timg2col reads",
        ("setfmatrix",),
        ("setfmatrix",),
        notes=f"Our own spelling: `pto.setfmatrix ins({', '.join(f'%{name}' for name in FMATRIX)} : index, ...)`. "
        f"{_TWO_SETS}.",
    ),
    Directive(
        "SET_IMG2COL_PADDING",
        "Give the value that timg2col pads with",
        ("set_img2col_padding",),
        ("set_img2col_padding",),
        notes="Our own spelling: `pto.set_img2col_padding ins(%value : T)`. The register keeps the value's bits, so "
        f"it must have the feature map's type. It starts as zero. On A5, {_TWO_SETS}.",
    ),
    Directive(
        "SET_IMG2COL_RPT",
        "Make each timg2col move several windows",
        ("set_img2col_rpt",),
        ("set_img2col_rpt",),
        notes=f"Our own spelling: `pto.set_img2col_rpt ins({', '.join(f'%{name}' for name in REPEAT)} : index, ...)`. "
        "Each of `times` windows has the valid shape of `dst`. In mode 0 it starts 16 x `stride` rows after the one "
        "before and lands in the boxes below it; in mode 1, C0 x `stride` columns after it, and to its right. On A5 "
        "the first lands at row `dst_row`, and a `dst_stride` other than 0 is the number of boxes in a column of "
        f"`dst`. On A5, {_TWO_SETS}.",
    ),
)
