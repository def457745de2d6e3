"""Instructions that spread a scalar, a column or a row over a tile, alone or fused with arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.dtypes import F32
from tilewright.isa.declaration import (
    Cost,
    Instruction,
    Lanes,
    Operand,
    Reach,
    Rule,
    Use,
    dst,
    fill_pipe,
    flat,
    scalar,
    scratch,
    src,
)
from tilewright.isa.elementwise import BINARY, Types, divide, precision
from tilewright.isa.rules import column_of, placed, same_type, same_valid
from tilewright.isa.tiles import Layout, Tile
from tilewright.isa.type_sets import ARITHMETIC, EVERY_TYPE, FLOATS, UP_TO_32_BITS, and_fp8, per_chip
from tilewright.multiples import ceil_div, round_up
from tilewright.targets import BLOCK_BYTES, Arch, Space

SHORT_OF_A_BLOCK = f"the source with a value for each row must be one DN column, or ND with {BLOCK_BYTES} valid bytes"
_MOVABLE = per_chip(UP_TO_32_BITS, EVERY_TYPE)
_SUMS = per_chip(ARITHMETIC, UP_TO_32_BITS)
_FUSED: dict[str, tuple[str, Callable[..., Any], Types]] = {
    "add": ("src0 + src1", np.add, _SUMS),
    "sub": ("src0 - src1", np.subtract, _SUMS),
    "mul": ("src0 * src1", np.multiply, _SUMS),
    "div": ("src0 / src1", divide, per_chip(FLOATS, UP_TO_32_BITS)),
    "max": ("max(src0, src1)", np.fmax, _SUMS),
    "min": ("min(src0, src1)", np.fmin, _SUMS),
    "expdif": ("exp(src0 - src1)", lambda a, b: np.exp(a - b), per_chip(FLOATS)),
}


def _repeated(x: Any, cols: int) -> Any:
    """The first block of each row goes round until the row is full."""
    block = x[:, : BLOCK_BYTES // x.itemsize]
    return x if x.shape[1] <= 1 else np.tile(block, ceil_div(cols, block.shape[1]))[:, :cols]


def _either_source(expands: Callable[[str], Rule]) -> Rule:
    """One source is shaped like dst, and `expands` holds of the other. That is usually src1."""

    def problem(use: Use, full: str, expanded: str) -> str | None:
        return placed(full)(use) or same_valid(f"{full} dst")(use) or expands(expanded)(use)

    def rule(use: Use) -> str | None:
        usual, swapped = problem(use, "src0", "src1"), problem(use, "src1", "src0")
        if not usual or not swapped:
            return None
        return swapped if use.tile("src0").layout is Layout.DN else usual

    return rule


def _for_each_row(name: str) -> Rule:
    def rule(use: Use) -> str | None:
        tile, block = use.tile(name), BLOCK_BYTES // use.dtype().size
        if problem := placed(name, Space.UB, Layout.ND, Layout.DN)(use):
            return problem
        if tile.layout is Layout.DN:
            return column_of(name, "dst")(use)
        is_wider = name == "src1" and (tile.valid_cols or 0) > block
        if tile.valid_cols not in (block, None) and not is_wider:
            return f"{name} must be one DN column, or ND with {block} valid columns, which is {BLOCK_BYTES} bytes"
        if "tmp" in use.types and use.arch is Arch.A2A3:
            return f"with tmp, {name} must be one DN column"
        return same_valid(f"{name} dst", axes=(0,))(use)

    return rule


def _for_each_column(name: str) -> Rule:
    return lambda use: placed(name)(use) or same_valid(f"{name} dst", axes=(1,))(use)


def _block_for_each_row(use: Use) -> Tile:
    """Each row's value is first repeated over 32 bytes. Tall tiles are done 240 rows at a time."""
    rows = use.tile("dst").rows
    return Tile.holding(round_up(rows, 8) if rows < 256 else 240, 8, F32)


def _makes_blocks(use: Use) -> bool:
    return use.arch is Arch.A2A3 and Layout.DN in (use.tile("src0").layout, use.tile("src1").layout)


def _sources(reach: Reach) -> list[Operand]:
    return [operand._replace(reach=reach) for operand in BINARY]


def _fused(operation: str) -> tuple[Instruction, Instruction]:
    summary, formula, types = _FUSED[operation]
    shared = (placed("dst"), same_type("src0 src1 dst"))
    modes = precision("div") if operation == "div" else ()

    def by_rows(a: Any, b: Any, *, out: Any, **_: Any) -> Any:
        cols = out.shape[1]
        return formula(a, _repeated(b, cols)) if a.shape[1] == cols else formula(_repeated(a, cols), b)

    def by_columns(a: Any, b: Any, *, out: Any, **_: Any) -> Any:
        return formula(a, b[:1]) if len(a) == len(out) else formula(a[:1], b)

    return (
        Instruction(
            f"trowexpand{operation}",
            f"{summary}, where one source has a value for each row",
            (
                *_sources(Reach.SAME_OR_ROW_START),
                scratch(_block_for_each_row, optional=True, is_used=_makes_blocks),
                dst(),
            ),
            types,
            by_rows,
            Lanes.ROW,
            Cost.REPEATS,
            rules=(*shared, _either_source(_for_each_row)),
            modes=modes,
            in_place=True,
            notes="That source is one DN column, or ND with 32 valid bytes in each row, which repeat along it. "
            "As in PTOAS, src1 may be a wider ND tile, of which only the first 32 bytes of each row count.",
            faults=(SHORT_OF_A_BLOCK,),
        ),
        Instruction(
            f"tcolexpand{operation}",
            f"{summary}, where one source has a value for each column",
            (*_sources(Reach.SAME_OR_COLUMN_START), dst()),
            types,
            by_columns,
            Lanes.COLUMN,
            Cost.REPEATS,
            rules=(*shared, _either_source(_for_each_column)),
            modes=modes,
            in_place=True,
        ),
    )


def _fillable(use: Use) -> str | None:
    return None if use.tile("dst").space is Space.L1 else placed("dst", Space.UB, Layout.ND, Layout.DN)(use)


INSTRUCTIONS = (
    Instruction(
        "texpands",
        "Fill with a scalar: the valid region in UB, the whole tile in L1",
        (scalar(), flat(dst(), when=lambda use: use.tile("dst").space is Space.L1)),
        _MOVABLE,
        lambda value, out: np.full(out.shape, value),
        Lanes.NONE,
        Cost.REPEATS,
        pipe=fill_pipe,
        rules=(_fillable, same_type("dst scalar")),
        typed_by="dst",
    ),
    Instruction(
        "trowexpand",
        "Repeat the first column across the tile",
        (src(reach=Reach.ROW_START), dst()),
        and_fp8(_MOVABLE),
        lambda x, out: np.broadcast_to(x[:, :1], out.shape),
        Lanes.ROW,
        Cost.REPEATS,
        rules=(
            placed("dst"),
            placed("src", Space.UB, Layout.ND, Layout.DN),
            same_type("src dst"),
            same_valid("src dst", axes=(0,)),
        ),
    ),
    Instruction(
        "tcolexpand",
        "Repeat the first row down the tile",
        (src(reach=Reach.COLUMN_START), dst()),
        and_fp8(_MOVABLE),
        lambda x, out: np.broadcast_to(x[:1], out.shape),
        Lanes.COLUMN,
        Cost.REPEATS,
        rules=(placed("src dst"), same_type("src dst"), same_valid("src dst", axes=(1,))),
    ),
    *(instruction for operation in _FUSED for instruction in _fused(operation)),
)
