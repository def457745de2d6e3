"""Gathers from, and scatters to, a table in global memory: of whole rows or of single elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import BF16, F16, F32, HIF8, I32, U32
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Effect,
    Instruction,
    Lanes,
    Mode,
    Operand,
    Reach,
    Rule,
    Use,
    dst,
    scalar_unit_on_a2a3,
    src,
)
from tilewright.isa.memory_routes import box_problem
from tilewright.isa.rules import fixed_boxes, placed, same_type, same_valid
from tilewright.isa.tiles import Layout, View
from tilewright.isa.transfer import ATOMIC_STORES, TRANSFER_FAULTS
from tilewright.isa.type_sets import FP8, UP_TO_32_BITS, per_chip
from tilewright.isa.view_layouts import ViewLayout
from tilewright.targets import Arch, Pipe, Space

ATOMIC_SCATTERS = {"add": (I32, U32, F16, BF16, F32), "max": (I32, U32, F32), "min": (I32, U32, F32)}
"""The types that A5's `mscatter` can combine with what is in memory. A2/A3 has those of `tstore`."""
NOT_DENSE = "the elements of an ND table must follow each other without gaps"
TOO_FEW_INDICES = "idx has too few indices for the tile's valid region"
_FAULTS = (*TRANSFER_FAULTS, NOT_DENSE, TOO_FEW_INDICES)


def _inside(table: Any, index: Any, coalesce: str, policy: str) -> tuple[Any, Any, Any]:
    """The table as a list of entries, the entry that each index names, and whether there is one."""
    entries = table if coalesce == "row" else table.reshape(-1)
    index = (index.reshape(-1) if coalesce == "row" else index).astype(np.uint32)
    index = np.minimum(index, len(entries) - 1) if policy == "clamp" else index
    return entries, index % len(entries), (index < len(entries)) | (policy == "wrap")


def _gather(table: Any, index: Any, *_: Any, coalesce: str, gatherOob: str, out: Any) -> Any:
    entries, places, found = _inside(table, index, coalesce, gatherOob)
    values = entries[places]
    values.view(f"u{out.itemsize}")[~found] = 0
    return values[:, : out.shape[1]]


def _scatter(
    values: Any, index: Any, *, coalesce: str, scatterOob: str, scatterAtomicOp: str, out: Any, **_: Any
) -> Any:
    entries, places, found = _inside(out, index, coalesce, scatterOob)
    entries = entries[:, : values.shape[1]] if coalesce == "row" else entries
    if scatterAtomicOp == "none":
        entries[places[found]] = values[found]
    else:
        {"add": np.add, "max": np.fmax, "min": np.fmin}[scatterAtomicOp].at(entries, places[found], values[found])
    return out


def _word_indices(use: Use) -> str | None:
    return None if use.dtype("idx") in (I32, U32) else "idx must be i32 or ui32"


def _in_ub(name: str) -> Rule:
    def rule(use: Use) -> str | None:
        tile, table, is_a5 = use.tile(name), use.view("mem"), use.arch is Arch.A5
        unboxed = (Layout.ND, Layout.DN) if is_a5 else (Layout.ND,)
        if table.layout is not ViewLayout.ND and (is_a5 or table.layout is not ViewLayout.NZ):
            return f"mem can't be {table.layout.name}"
        layouts = unboxed if table.layout is ViewLayout.ND else (Layout.NZ,)
        problem = placed(name, Space.UB, *layouts)(use) or placed("idx", Space.UB, *unboxed)(use)
        if problem := problem or box_problem(tile, table):
            return problem
        index = use.tile("idx")
        is_nd_column = index.layout is Layout.ND and index.valid_cols == 1 and (index.valid_rows or 0) > 1
        if is_nd_column and (tile.valid_cols or 0) > 1:
            return "the chip reads indices of rows side by side: make idx one row, or on A5 one DN column"
        if use.modes["coalesce"] == "elem":
            return same_valid(f"idx {name}")(use)
        if index.layout is Layout.DN and index.cols != 1:
            return "a DN idx must have one column"
        lines, count = index.valid if index.layout is Layout.ND else index.valid[::-1]
        is_legal = lines in (1, None) and (None in (count, tile.valid_rows) or count == tile.valid_rows)
        return None if is_legal else f"idx must be one line, with an index for each valid row of {name}"

    return rule


def _into_l1(use: Use) -> str | None:
    if any(use.view(name).layout is not ViewLayout.ND for name in ("mem", "idx")):
        return "mem and idx must be ND"
    if use.modes["coalesce"] == "elem" and "scratch" not in use.types:
        return "a gather of elements into L1 needs a scratch view"
    return placed("dst", Space.L1, Layout.NZ)(use)


def _atomic(use: Use) -> str | None:
    kind, legal = use.modes["scatterAtomicOp"], ATOMIC_SCATTERS if use.arch is Arch.A5 else ATOMIC_STORES
    return None if kind == "none" or use.dtype() in legal.get(kind, ()) else f"it has no atomic {kind} of {use.dtype()}"


def _gather_pipe(use: Use) -> Pipe:
    """V on A5. On A2/A3, MTE2 for rows and S for elements."""
    return Pipe.MTE2 if use.arch is Arch.A2A3 and use.modes["coalesce"] == "row" else scalar_unit_on_a2a3(use)


def _scatter_pipe(use: Use) -> Pipe:
    """V on A5. On A2/A3, MTE3 for rows and S for elements."""
    return Pipe.MTE3 if use.arch is Arch.A2A3 and use.modes["coalesce"] == "row" else scalar_unit_on_a2a3(use)


_TYPES = per_chip(UP_TO_32_BITS, UP_TO_32_BITS | FP8 | {HIF8})
_COALESCE = Mode("coalesce", "coalesce", ("elem", "row"))
_GATHER_MODES = (_COALESCE, Mode("gatherOob", "gather_oob", ("undefined", "clamp", "wrap", "zero")))
_NOTES = (
    "Indices count as unsigned. With `coalesce = row` each names a row of the table; text without the mode means that "
    "if idx is one DN column. An `undefined` index past the table is followed like any other address. A card of "
    "A5 moves only whole rows of a table without gaps, between it and UB; for any other, the C++ is refused or traps."
)
INSTRUCTIONS = (
    Instruction(
        "mgather",
        "Read rows or elements of global memory by index",
        (src("mem", View), src("idx", reach=Reach.SAME), dst()),
        _TYPES,
        _gather,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=_gather_pipe,
        rules=(_in_ub("dst"), same_type("mem dst"), _word_indices),
        modes=_GATHER_MODES,
        faults=_FAULTS,
        notes=_NOTES,
        cpp=(fixed_boxes("mem"), Cpp("MGATHER<$coalesce, $gatherOob>($dst, $mem, $idx)")),
    ),
    Instruction(
        "mgather:cube",
        "Read rows or elements of global memory into L1, by indices that lie in global memory",
        (src("mem", View), src("idx", View), Operand("scratch", View, Effect.WRITE, is_optional=True), dst()),
        _TYPES,
        _gather,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.MTE2,
        rules=(_into_l1, same_type("mem dst"), _word_indices),
        modes=_GATHER_MODES,
        faults=_FAULTS,
        notes="Spelt as in later PTOAS. A card stages single elements in `scratch`, which has the size of dst.",
        cpp=(
            Cpp(
                "MGATHER<$coalesce, $gatherOob>($dst, $mem, $idx, $scratch)",
                lambda use: use.modes["coalesce"] == "elem",
            ),
            Cpp("MGATHER<$coalesce, $gatherOob>($dst, $mem, $idx)"),
        ),
    ),
    Instruction(
        "mscatter",
        "Write rows or elements of global memory by index, or combine them with it atomically",
        (src(reach=Reach.SAME), src("idx", reach=Reach.SAME), dst("mem", View)),
        _TYPES,
        _scatter,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=_scatter_pipe,
        region="src.rows src.cols",
        rules=(_in_ub("src"), same_type("mem src"), _word_indices, _atomic),
        modes=(
            _COALESCE,
            Mode("scatterOob", "scatter_oob", ("undefined", "skip", "clamp", "wrap")),
            Mode("scatterAtomicOp", "scatter_atomic_op", ("none", *ATOMIC_SCATTERS)),
            Mode("scatterConflict", "scatter_conflict", ("last", "default")),
        ),
        faults=_FAULTS,
        notes=f"{_NOTES} Of several writes to one place the last stays, whatever `scatterConflict` says.",
        cpp=(
            fixed_boxes("mem"),
            Cpp(
                "MSCATTER<$coalesce, $scatterAtomicOp, $scatterOob, $scatterConflict>($mem, $src, $idx)",
                lambda use: use.arch is Arch.A5 and use.modes["scatterAtomicOp"] == "none",
            ),
            Cpp("MSCATTER<$coalesce, $scatterAtomicOp, $scatterOob>($mem, $src, $idx)"),
        ),
    ),
)
