"""Filling what lies outside a tile's valid region with the pad value that its type names."""

from __future__ import annotations

import math
from typing import Any

from tilewright.dtypes import CODED, DType
from tilewright.isa.declaration import Cost, Instruction, Lanes, Rule, Use, dst, fill_pipe, src, updated
from tilewright.isa.encodings import element_type
from tilewright.isa.rules import placed
from tilewright.isa.tiles import MX_BOX, Layout, Pad
from tilewright.isa.type_sets import FP8, UP_TO_32_BITS, per_chip
from tilewright.targets import Space


def pad_bits(pad: Pad, dtype: DType) -> int:
    if pad in (Pad.NULL, Pad.ZERO) or dtype.is_fp8 or dtype.kind == "coded":
        return 0
    lowest, highest = (-math.inf, math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
    return dtype.bits_of(highest if pad is Pad.MAX else lowest) % (1 << dtype.bits)


def _fill(x: Any, *, pad: Pad = Pad.ZERO, out: Any) -> Any:
    out.view(f"u{out.itemsize}")[:] = pad_bits(pad, element_type(out))
    out[: x.shape[0], : x.shape[1]] = x.view(out.dtype)
    return out


def _fill_in_place(x: Any, *, pad: Pad = Pad.ZERO, out: Any) -> Any:
    bits, value = out.view(f"u{out.itemsize}"), pad_bits(pad, element_type(out))
    bits[x.shape[0] :] = bits[:, x.shape[1] :] = value
    return out


def _in_ub(use: Use) -> str | None:
    in_same_layout = placed("dst", Space.UB, use.tile("src").layout)
    if problem := placed("src", Space.UB, Layout.ND, Layout.DN)(use) or in_same_layout(use):
        return problem
    return "dst needs a pad value" if use.tile("dst").pad is Pad.NULL else None


def _in_ub_or_l1(use: Use) -> str | None:
    if use.tile("dst").space is not Space.L1:
        return _in_ub(use)
    if use.tile("dst").pad not in (Pad.NULL, Pad.ZERO):
        return "a tile in L1 can be padded only with zeros"
    if use.tile("dst").format.fractal == MX_BOX:
        return f"a tile in L1 can't be padded if it has fractal={MX_BOX}"
    return placed("src dst", Space.L1, Layout.NZ)(use)


def _sized(*, may_grow: bool) -> Rule:
    def rule(use: Use) -> str | None:
        source, result = use.tile("src"), use.tile("dst")
        if source.dtype.size != result.dtype.size:
            return f"it can't copy {source.dtype} as {result.dtype}"
        if may_grow:
            return "dst is smaller than src" if result.rows < source.rows or result.cols < source.cols else None
        is_same = (source.rows, source.cols) == (result.rows, result.cols)
        return None if is_same else "src and dst must have one shape; tfillpad_expand takes a larger dst"

    return rule


_TYPES = per_chip(UP_TO_32_BITS, UP_TO_32_BITS | FP8 | set(CODED))
_NOTES = (
    "Every column of dst's valid rows is written. `max` and `min` are the infinities of a float type, the limits of "
    "an integer type, and zero in fp8 and the coded types."
)
INSTRUCTIONS = (
    Instruction(
        "tfillpad",
        "Copy the valid region, and fill the rest with dst's pad value",
        (src(), dst()),
        _TYPES,
        _fill,
        Lanes.SAME,
        Cost.REPEATS,
        pipe=fill_pipe,
        rules=(_in_ub_or_l1, _sized(may_grow=False)),
        in_place=True,
        notes=f"{_NOTES} In L1, give one NZ tile as both operands: all of it outside the valid region becomes zero.",
    ),
    Instruction(
        "tfillpad_expand",
        "Copy the valid region into a larger tile, and fill the rest with its pad value",
        (src(), dst()),
        _TYPES,
        _fill,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(_in_ub, _sized(may_grow=True)),
        notes=_NOTES,
    ),
    Instruction(
        "tfillpad_inplace",
        "Fill dst outside src's valid region with dst's pad value",
        (src(), updated()),
        _TYPES,
        _fill_in_place,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(_in_ub, _sized(may_grow=False)),
        in_place=True,
        notes=f"It copies nothing, so src and dst should share their bytes. {_NOTES}",
    ),
)
