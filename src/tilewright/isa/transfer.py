"""Transfers between global memory and the chip, and the scalar unit's access to both."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import BF16, F16, F32, I8, I16, I32, U32
from tilewright.isa.declaration import (
    EVERY_TYPE,
    UP_TO_32_BITS,
    WIDE,
    Cost,
    Instruction,
    Lanes,
    Mode,
    Use,
    and_fp8,
    dst,
    per_chip,
    scalar,
    scalar_unit_on_a2a3,
    src,
)
from tilewright.isa.rules import offsets, placed, same_type, same_valid
from tilewright.isa.tiles import Layout, Pointer, View
from tilewright.targets import Arch, Pipe, Space

MAX_LOAD_ROWS = {Space.UB: 4095, Space.L1: 16384}
FROM_ACCUMULATOR = {F32: (F32, F16, BF16), I32: (I32,)}
"""What the FIX pipe can narrow an accumulator to on its way out."""
ATOMIC_STORES = {"add": (I8, I16, I32, F16, BF16, F32)}
ATOMIC_SCATTERS = {"add": (I32, U32, F16, BF16, F32), "max": (I32, U32, F32), "min": (I32, U32, F32)}
"""The types that `tstore`, and on A5 `mscatter`, can combine with what is in memory."""

_LOADS = {
    (Space.UB, Layout.ND): Layout.ND,
    (Space.UB, Layout.DN): Layout.DN,
    (Space.L1, Layout.NZ): Layout.ND,
    (Space.L1, Layout.ZN): Layout.DN,
}
_STORES = {(Space.UB, Layout.ND): Layout.ND, (Space.UB, Layout.DN): Layout.DN, (Space.L0C, Layout.NZ): Layout.ND}


def _route_problem(use: Use, tile_name: str, view_name: str, routes: dict[tuple[Space, Layout], Layout]) -> str | None:
    tile, view = use.tile(tile_name), use.types[view_name]
    assert isinstance(view, View)
    if routes.get((tile.space, tile.layout)) is not view.layout:
        return f"it has no route between a {view.layout.name} view and a {tile.layout.name} tile in {tile.space.name}"
    if tile.space is Space.L0C:
        return accumulator_problem(use)
    if tile.dtype.size != view.dtype.size or (tile.layout.is_boxed and tile.dtype in WIDE):
        return f"it can't move {view.dtype} as {tile.layout.name} {tile.dtype}"
    return None


def accumulator_problem(use: Use) -> str | None:
    if use.dtype("dst") not in FROM_ACCUMULATOR.get(use.dtype("src"), ()):
        return f"it can't write an accumulator of {use.dtype('src')} as {use.dtype('dst')}"
    return None


def _loadable(use: Use) -> str | None:
    tile = use.tile("dst")
    if use.arch is Arch.A2A3 and tile.rows > MAX_LOAD_ROWS.get(tile.space, tile.rows):
        return f"it loads at most {MAX_LOAD_ROWS[tile.space]} rows into {tile.space.name}"
    return _route_problem(use, "dst", "src", _LOADS)


def indexed_by_words(use: Use) -> str | None:
    return None if use.dtype("idx") in (I32, U32) else "idx must be i32 or ui32"


def _atomic_store(use: Use) -> str | None:
    is_legal = use.modes["atomicType"] == "atomic_none" or use.dtype("dst") in ATOMIC_STORES["add"]
    return None if is_legal else f"it can't add {use.dtype('dst')} atomically"


def _atomic_scatter(use: Use) -> str | None:
    kind = use.modes["scatterAtomicOp"]
    is_legal = kind == "none" or (use.arch is Arch.A5 and use.dtype() in ATOMIC_SCATTERS[kind])
    return None if is_legal else f"it has no atomic {kind} of {use.dtype()}"


def _transfer(x: Any, *, out: Any) -> Any:
    """Types of one size are moved as bits."""
    return x.view(out.dtype) if x.itemsize == out.itemsize else x.astype(out.dtype)


def _store(x: Any, *, atomicType: str, out: Any) -> Any:
    return _transfer(x, out=out) + out if atomicType == "atomic_add" else _transfer(x, out=out)


def _gather(table: Any, index: Any, *, gatherOob: str, out: Any) -> Any:
    index = index.astype(np.uint32)
    return np.where(index < table.size, table.ravel()[index % table.size], 0).astype(out.dtype)


def _scatter(values: Any, index: Any, *, scatterOob: str, scatterAtomicOp: str, out: Any) -> Any:
    inside = index.astype(np.uint32) < out.size
    combine: Any = {"none": np.put, "add": np.add.at, "max": np.fmax.at, "min": np.fmin.at}[scatterAtomicOp]
    combine(out.reshape(-1), index[inside], values[inside])
    return out


def _set_element(offset: int, value: Any, *, out: Any) -> Any:
    np.put(out, offset, value)
    return out


INSTRUCTIONS = (
    Instruction(
        "tload",
        "Copy the valid region from global memory",
        (src(kind=View), dst()),
        and_fp8(per_chip(EVERY_TYPE)),
        _transfer,
        Lanes.SAME,
        Cost.TRANSFER,
        pipe=Pipe.MTE2,
        rules=(_loadable,),
    ),
    Instruction(
        "tstore",
        "Copy the valid region to global memory, or add it atomically",
        (src(), dst(kind=View)),
        and_fp8(per_chip(EVERY_TYPE)),
        _store,
        Lanes.SAME,
        Cost.TRANSFER,
        pipe=lambda use: Pipe.FIX if use.tile("src").space is Space.L0C else Pipe.MTE3,
        rules=(lambda use: _route_problem(use, "src", "dst", _STORES), _atomic_store),
        modes=(Mode("atomicType", "atomic_type", ("atomic_none", "atomic_add")),),
    ),
    Instruction(
        "mgather",
        "Read elements of global memory by index; an index past the table gives zero",
        (src("mem", View), src("idx"), dst()),
        and_fp8(per_chip(UP_TO_32_BITS)),
        _gather,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=scalar_unit_on_a2a3,
        rules=(placed("idx dst"), same_type("mem dst"), same_valid("idx dst"), indexed_by_words),
        modes=(Mode("gatherOob", "gather_oob", ("zero",)),),
    ),
    Instruction(
        "mscatter",
        "Write elements of global memory by index; an index past the table is skipped",
        (src(), src("idx"), dst("mem", View)),
        and_fp8(per_chip(UP_TO_32_BITS)),
        _scatter,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=scalar_unit_on_a2a3,
        rules=(placed("idx src"), same_type("mem src"), same_valid("idx src"), indexed_by_words, _atomic_scatter),
        modes=(
            Mode("scatterOob", "scatter_oob", ("skip",)),
            Mode("scatterAtomicOp", "scatter_atomic_op", ("none", *ATOMIC_SCATTERS)),
        ),
    ),
    Instruction(
        "load_scalar",
        "Read one element of global memory",
        (src("ptr", Pointer), scalar("offset")),
        and_fp8(per_chip(EVERY_TYPE)),
        lambda memory, offset, out: memory.flat[offset],
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(offsets("offset"),),
        returns_element=True,
    ),
    Instruction(
        "tgetval",
        "Read one element of a tile, by its offset in the tile's storage",
        (src(), scalar("offset")),
        and_fp8(per_chip(EVERY_TYPE)),
        lambda tile, offset, out: tile.flat[offset],
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(placed("src"), offsets("offset")),
        returns_element=True,
    ),
    Instruction(
        "tsetval",
        "Write one element of a tile, by its offset in the tile's storage",
        (scalar("offset"), scalar("value"), dst()),
        and_fp8(per_chip(EVERY_TYPE)),
        _set_element,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(placed("dst"), same_type("dst value"), offsets("offset")),
        typed_by="dst",
    ),
)
