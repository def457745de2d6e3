"""The step of a radix selection: a histogram of one byte, over the lanes whose higher bytes are as given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.dtypes import U8, U16, U32
from tilewright.isa.declaration import Cost, Cpp, Instruction, Lanes, Reach, Use, chooses, dst, number, src, switch
from tilewright.isa.rules import column_of, placed, same_valid, typed
from tilewright.isa.tiles import Layout
from tilewright.isa.type_sets import per_chip
from tilewright.targets import Space

BINS = 256


def counted_byte(modes: Mapping[str, Any]) -> int:
    """From the least significant."""
    return int(modes["byte"]) if modes["isMSB"] else 0


def _histogram(x: Any, idx: Any, *, out: Any, **modes: Any) -> Any:
    byte, counts = counted_byte(modes), out.copy()
    higher = [idx[:, :1]] if x.itemsize == 2 else idx[:, 0]
    is_counted = np.ones(x.shape, bool)
    for place, wanted in zip(range(x.itemsize - 1, byte, -1), higher, strict=False):
        is_counted &= (x >> (8 * place)) & 0xFF == wanted
    bins = ((x >> (8 * byte)) & 0xFF) + BINS * np.arange(len(x))[:, None]
    counts[:, :BINS] = np.bincount(bins[is_counted], minlength=len(x) * BINS).reshape(-1, BINS).cumsum(1)
    return counts


def _fits(use: Use) -> str | None:
    result, higher_bytes = use.tile("dst"), use.dtype().size - 1 - counted_byte(use.modes)
    if (result.cols if result.valid_cols is None else result.valid_cols) < BINS:
        return f"dst needs {BINS} valid columns"
    if not use.modes["isMSB"] and use.modes["byte"] > 1:
        return f"isMSB = false means byte 0, not byte {use.modes['byte']}"
    if higher_bytes < 0:
        return f"{use.dtype()} has no byte {use.modes['byte']}"
    if use.dtype() is U16:
        return placed("idx", Space.UB, Layout.DN)(use) or column_of("idx", "src")(use)
    if use.tile("idx").rows < higher_bytes:
        return f"idx needs a row for each of the {higher_bytes} higher bytes"
    layouts = (Layout.ND,) if higher_bytes else (Layout.ND, Layout.DN)
    return placed("idx", Space.UB, *layouts)(use)


INSTRUCTIONS = (
    Instruction(
        "thistogram",
        "Cumulative histogram of one byte, for each row",
        (src(), src("idx", reach=Reach.SOME), dst()),
        per_chip((), {U16, U32}),
        _histogram,
        Lanes.ROW,
        Cost.REDUCTION,
        rules=(placed("src dst"), typed("idx", U8), typed("dst", U32), same_valid("src dst", axes=(0,)), _fits),
        modes=(number("byte", (1, 0, 2, 3)), switch("isMSB", default=True)),
        cpp=(
            Cpp("THISTOGRAM<HistByte::BYTE_0>($dst, $src, $idx)", chooses("isMSB")),
            Cpp("THISTOGRAM<$byte>($dst, $src, $idx)"),
        ),
        notes=(
            "Bin b counts the lanes whose byte is at most b: the specification omits this, but the vendor's tests and "
            "simulator agree on it. Only lanes whose higher bytes match idx count. For ui16, idx is a DN column with "
            "each row's high byte; for ui32, the first element of row i is byte 3 - i, for all rows of src. "
            "isMSB = false is the older spelling of byte = 0."
        ),
    ),
)
