"""Instructions that spread a scalar, a column or a row over a tile, alone or fused with arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from tilewright.dtypes import F32, I16, I32, U16, U32, DType
from tilewright.isa.declaration import (
    ARITHMETIC,
    EVERY_TYPE,
    FLOATS,
    UP_TO_32_BITS,
    Cost,
    Instruction,
    Lanes,
    Use,
    and_fp8,
    dst,
    per_chip,
    scalar,
    scratch,
    src,
)
from tilewright.isa.rules import alike, column_of, placed, same_type, same_valid
from tilewright.isa.tiles import Layout, Tile, round_up
from tilewright.targets import Arch, Pipe, Space

_MOVABLE = per_chip(UP_TO_32_BITS, EVERY_TYPE)
_SUMS = per_chip(ARITHMETIC, UP_TO_32_BITS)
_FUSED: dict[str, tuple[Callable[..., Any], Mapping[Arch, Collection[DType]]]] = {
    "add": (np.add, _SUMS),
    "sub": (np.subtract, _SUMS),
    "mul": (np.multiply, _SUMS),
    "div": (np.divide, per_chip(FLOATS)),
    "max": (np.fmax, _SUMS),
    "min": (np.fmin, _SUMS),
}


def _spread(x: Any, *, out: Any) -> Any:
    return np.broadcast_to(x, out.shape)


def _block_for_each_row(use: Use) -> Tile:
    """Each row's value is first repeated over 32 bytes. Tall tiles are done 240 rows at a time."""
    rows = use.tile("dst").rows
    return Tile.holding(round_up(rows, 8) if rows < 256 else 240, 8, F32)


def _fused(operation: str) -> tuple[Instruction, Instruction]:
    meaning, types = _FUSED[operation]
    shared = (*alike("src0 dst"), same_type("src0 src1"))
    return (
        Instruction(
            f"trowexpand{operation}",
            f"{operation} with one value for each row",
            (src("src0"), src("src1"), scratch(_block_for_each_row), dst()),
            types,
            lambda a, b, out: meaning(a, b),
            Lanes.ROW,
            Cost.REPEATS,
            rules=(*shared, placed("src1", Space.UB, Layout.DN), column_of("src1", "dst")),
            in_place=True,
        ),
        Instruction(
            f"tcolexpand{operation}",
            f"{operation} with one value for each column",
            (src("src0"), src("src1"), dst()),
            types,
            lambda a, b, out: meaning(a, b),
            Lanes.COLUMN,
            Cost.REPEATS,
            rules=(*shared, placed("src1"), same_valid("src1 dst", axes=(1,))),
            in_place=True,
        ),
    )


def _fillable(use: Use) -> str | None:
    return None if use.tile("dst").space is Space.L1 else placed("dst")(use)


def _one_row(use: Use) -> str | None:
    return None if use.tile("dst").rows == 1 else "dst must have one row"


INSTRUCTIONS = (
    Instruction(
        "texpands",
        "Fill with a scalar: the valid region in UB, the whole tile in L1",
        (scalar(), dst()),
        _MOVABLE,
        _spread,
        Lanes.NONE,
        Cost.REPEATS,
        pipe=lambda use: Pipe.MTE2 if use.tile("dst").space is Space.L1 else Pipe.V,
        rules=(_fillable, same_type("dst scalar")),
        typed_by="dst",
    ),
    Instruction(
        "tci",
        "Count up from a scalar",
        (scalar(), scratch(lambda use: Tile.holding(1, 192 if use.dtype().size == 4 else 448, F32)), dst()),
        per_chip({I16, U16, I32, U32}),
        lambda start, out: start + np.arange(out.size, dtype=out.dtype)[None],
        Lanes.NONE,
        Cost.REPEATS,
        rules=(placed("dst"), same_type("dst scalar"), _one_row),
        typed_by="dst",
    ),
    Instruction(
        "trowexpand",
        "Repeat a column across the tile",
        (src(), dst()),
        and_fp8(_MOVABLE),
        _spread,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(
            placed("dst"),
            placed("src", Space.UB, Layout.ND, Layout.DN),
            same_type("src dst"),
            column_of("src", "dst"),
        ),
    ),
    Instruction(
        "tcolexpand",
        "Repeat a row down the tile",
        (src(), dst()),
        and_fp8(_MOVABLE),
        _spread,
        Lanes.COLUMN,
        Cost.REPEATS,
        rules=(placed("src dst"), same_type("src dst"), same_valid("src dst", axes=(1,))),
    ),
    *(instruction for operation in _FUSED for instruction in _fused(operation)),
)
