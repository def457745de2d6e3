"""Moves between and within on-chip buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.dtypes import BF16, CODED, E8M0, F16, F32, HIF8, I4X2, I8, I32, INDEX, U8
from tilewright.isa import fixpipe
from tilewright.isa.buffer_routes import OUTSIDE_THE_TILE, TO_VECTOR_MODES, UNEVEN_SPLIT, pipe_of, routed
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Instruction,
    Lanes,
    Mode,
    NoCpp,
    Operand,
    Reach,
    Rule,
    Use,
    chooses,
    dst,
    scalar,
    scratch,
    src,
)
from tilewright.isa.fixpipe import ACCUMULATORS, QUANT_SCALAR, QUANT_VECTOR, RELU
from tilewright.isa.rules import changes_shape_on_a2a3, offsets, placed, same_type
from tilewright.isa.tiles import MX_BOX, Layout, Tile
from tilewright.isa.type_sets import EVERY_TYPE, FP8, UP_TO_32_BITS, per_chip
from tilewright.targets import Arch, Space

_TO_VECTOR = Mode("accToVecMode", "acc_to_vec_mode", TO_VECTOR_MODES, is_bracketed=True)
_CODED = frozenset(CODED) - {I4X2}
_WINDOWED = per_chip(UP_TO_32_BITS, UP_TO_32_BITS | FP8 | _CODED)
_CORNER = (scalar("row", INDEX), scalar("col", INDEX))
_CPP_ARGUMENTS = {
    "src": "$src",
    "fp": "$fp",
    "preQuantScalar": "uint64_t($preQuantScalar)",
    "row": "uint16_t($row)",
    "col": "uint16_t($col)",
}
_REPACKED = frozenset({I8, F16, BF16, F32, I32})


def _whole(use: Use) -> str | None:
    source, result = use.tile("src"), use.tile("dst")
    if source.space is Space.L1 and (source.rows, source.cols) != (result.rows, result.cols):
        return "src and dst must have one shape; textract moves a part"
    return None


def _window_fits(outer: str, *inner: str) -> Rule:
    def rule(use: Use) -> str | None:
        whole = use.tile(outer)
        for name in inner:
            rows, cols = (extent or 0 for extent in use.tile(name).valid)
            if (rows > whole.rows or cols > whole.cols) and not use.modes.get(_TO_VECTOR.name, "").startswith("dual"):
                return f"the {rows} x {cols} window of {name} doesn't fit in the {whole.rows} x {whole.cols} of {outer}"
        return None

    return rule


def _converted(given: dict[str, Any], window: tuple[slice, slice], out: Any) -> Any:
    x = given["src"][window]
    parameters = given["fp"][:, window[1]] if "fp" in given else given.get("preQuantScalar")
    if parameters is None and given[RELU.name] == "no_relu":
        return x.astype(out.dtype)
    return fixpipe.drained(x, parameters, given[RELU.name], out)


def _extract(given: dict[str, Any], out: Any) -> Any:
    row, col = given.get("row", 0), given.get("col", 0)
    return _converted(given, np.s_[row : row + len(out), col : col + out.shape[1]], out)


def _insert(given: dict[str, Any], out: Any) -> Any:
    rows, cols = given["src"].shape
    out[given["row"] :, given["col"] :][:rows, :cols] = _converted(given, np.s_[:rows, :cols], out)
    return out


def _by_name(meaning: Callable[..., Any], ins: tuple[Operand, ...], *inputs: Any, out: Any, **modes: str) -> Any:
    return meaning({operand.name: value for operand, value in zip(ins, inputs, strict=True)} | modes, out)


class _Move(NamedTuple):
    name: str
    summary: str
    corner: tuple[Operand, ...]
    reaches: tuple[Reach, Reach]
    meaning: Callable[..., Any]
    fits: Rule
    notes: str


_SPLITS = (
    "A dual `accToVecMode` sends the first half of the rows or columns to one vector core, and the rest to the other."
)
_MOVES = (
    _Move(
        "tmov",
        "Copy a tile, changing its buffer or layout",
        (),
        (Reach.SAME, Reach.SAME),
        _extract,
        _whole,
        f"It moves the valid region of an accumulator, and otherwise that of `dst`. {_SPLITS} Pairs of fp4 move as "
        "bytes, so they must run along K in L1 already. A tile's `compact` mode doesn't change where its elements lie.",
    ),
    _Move(
        "textract",
        "Copy a window of a tile",
        _CORNER,
        (Reach.WINDOW, Reach.SAME),
        _extract,
        _window_fits("src", "dst"),
        "The window has the valid shape of `dst`, or of `src` in a dual `accToVecMode`, and must lie inside `src`.",
    ),
    _Move(
        "tinsert",
        "Copy a tile into a window of another",
        _CORNER,
        (Reach.SAME, Reach.WINDOW),
        _insert,
        _window_fits("dst", "src"),
        "The window has the valid shape of `src`, halved in a dual `accToVecMode`, and must lie inside `dst`. "
        "The ISA's split modes give the same result, and have no spelling.",
    ),
)


def _region(name: str, use: Use) -> str:
    is_split = use.modes[_TO_VECTOR.name].startswith("dual")
    is_sources = name == "tinsert" or is_split or (name == "tmov" and use.tile("src").space is Space.L0C)
    return "src.rows src.cols" if is_sources else "dst.rows dst.cols"


def _calls(name: str, ins: tuple[Operand, ...]) -> tuple[Cpp | NoCpp, ...]:
    """The casts pick the overload: C++ would take a spare variable for an event to wait on."""
    names = [operand.name for operand in ins]
    arguments = ", ".join(["$dst", *(text for operand, text in _CPP_ARGUMENTS.items() if operand in names)])
    types, plain = ("$Dst, $Src, $Fp", f"{name}_FP") if "fp" in names else ("$Dst, $Src", name)
    is_quantised = QUANT_VECTOR.name in names or QUANT_SCALAR.name in names
    special: tuple[tuple[Cpp | NoCpp, bool], ...] = (
        (_NARROW_ROW, name != "TINSERT" and not is_quantised),
        (_WINDOW_LAYOUT, name == "TEXTRACT"),
        (_ODD_BYTES, name != "TMOV" and not is_quantised),
        (Cpp("tw::copy_lanes($dst, $src)", changes_shape_on_a2a3), name == "TMOV" and not is_quantised),
    )
    return (
        *(call for call, applies in special if applies),
        Cpp(f"{name}<{types}, $accToVecMode, $reluPreMode>({arguments})", _picks_a_core),
        Cpp(f"{plain}<{types}, $reluPreMode>({arguments})", chooses(RELU.name)),
        Cpp(f"{plain}({arguments})"),
    )


def _picks_a_core(use: Use) -> bool:
    return chooses(_TO_VECTOR.name)(use) and (use.tile("src").space, use.tile("dst").space) == (Space.L0C, Space.UB)


def _is_narrow_row(use: Use) -> bool:
    source, result = use.tile("src"), use.tile("dst")
    is_row = result.space is Space.L0A and source.rows == 1
    return is_row and any(tile.cols * tile.dtype.size % tile.format.fractal for tile in (source, result))


def _is_window_in_other_layout(use: Use) -> bool:
    layout = use.tile("dst").layout
    return use.tile("src").space is Space.L0C and (layout is Layout.DN or (layout is Layout.NZ and _picks_a_core(use)))


def _may_move_odd_bytes(use: Use) -> bool:
    window = use.tile("src" if use.instruction.name == "tinsert" else "dst")
    is_affected = use.arch is Arch.A2A3 and window.space is Space.UB and window.dtype.size == 1
    return is_affected and window.valid != (1, 1) and (window.valid_cols or 1) % 2 == 1


_ODD_BYTES = NoCpp("within UB, A2/A3 moves bytes only in rows of a constant, even length", _may_move_odd_bytes)
_NARROW_ROW = NoCpp("a single row goes into L0A only between tiles of a multiple of 512 bytes", _is_narrow_row)
_WINDOW_LAYOUT = NoCpp(
    "a window of an accumulator can't become DN, nor NZ with an accToVecMode", _is_window_in_other_layout
)


def _forms(move: _Move) -> Iterator[Instruction]:
    """Plain, then quantised by one parameter, and by one for each column."""
    is_whole = not move.corner
    types = per_chip(EVERY_TYPE, EVERY_TYPE | FP8 | _CODED) if is_whole else _WINDOWED
    source, result = src(reach=move.reaches[0]), dst(reach=move.reaches[1])
    parameters = QUANT_VECTOR._replace(reach=Reach.WINDOW_COLUMN) if source.reach is Reach.WINDOW else QUANT_VECTOR
    plain = (source, *move.corner)
    by_column = (
        (source, parameters, *move.corner),
        f"{move.summary}, quantising each column in its own way",
        fixpipe.SEE_NOTES,
    )
    forms = {
        "": (plain, move.summary, move.notes),
        ":scalar": ((*plain, QUANT_SCALAR), f"{move.summary}, quantising it", fixpipe.NOTES if is_whole else ""),
        **dict.fromkeys((":fp", ".fp") if is_whole else ("_fp",), by_column),
    }
    window_faults = () if is_whole else (OUTSIDE_THE_TILE,)
    for suffix, (ins, summary, notes) in forms.items():
        yield Instruction(
            move.name + suffix,
            summary,
            (*ins, result),
            ACCUMULATORS if suffix else types,
            partial(_by_name, move.meaning, ins),
            Lanes.SAME if is_whole else Lanes.MOVED,
            Cost.TRANSFER,
            pipe=pipe_of,
            rules=(routed(move.name), offsets("" if is_whole else "row col"), move.fits),
            modes=(_TO_VECTOR._replace(choices=TO_VECTOR_MODES[:2]) if suffix else _TO_VECTOR, RELU),
            faults=window_faults if suffix else (*window_faults, UNEVEN_SPLIT),
            notes=notes,
            region=partial(_region, move.name),
            cpp=_calls(move.name.upper(), ins),
        )


def _holds_scales(use: Use) -> str | None:
    source, result = use.tile("src"), use.tile("dst")
    rows, cols = source.valid_rows or 0, source.valid_cols or 0
    if use.modes["grpAxis"] == "axis0":
        rows, cols = cols, rows
    if result.format.fractal != MX_BOX:
        return f"dst must have fractal={MX_BOX}"
    return None if rows <= result.rows and cols <= result.cols else f"dst needs room for {rows} x {cols} scales"


def _extract_two(x: Any, row0: int, col0: int, row1: int, col1: int, *, out: Any) -> Any:
    corners = ((row0, col0), (row1, col1))
    return [x[row:, col:][: len(old), : old.shape[1]].copy() for (row, col), old in zip(corners, out, strict=True)]


INSTRUCTIONS = (
    *(form for move in _MOVES for form in _forms(move)),
    Instruction(
        "tmov.zz",
        "Repack MX scales into the 16 x 2 boxes that the cube reads",
        (src(), scratch(lambda use: Tile.holding(1, 1, use.dtype())), dst(reach=Reach.WHOLE)),
        per_chip((), {U8, E8M0, HIF8}),
        lambda x, grpAxis, out: (x.T if grpAxis == "axis0" else x).copy(),
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(placed("src"), placed("dst", Space.UB, Layout.ZZ), same_type("src dst"), _holds_scales),
        modes=(Mode("grpAxis", "mx_group_axis", ("axis1", "axis0")),),
        page="TMOV",
        cpp="TMOV<$grpAxis>($dst, $src, $tmp)",
        notes="Our spelling of the ISA's `TMOV` with a scratch tile. With `axis0` the groups run down the columns, "
        "and `dst` is the transpose of `src`.",
    ),
    Instruction(
        "textract:pair",
        "Copy two windows of a tile into NZ tiles",
        (
            src(reach=Reach.SOME),
            *(scalar(name, INDEX) for name in ("row0", "col0", "row1", "col1")),
            dst("dst0"),
            dst("dst1"),
        ),
        per_chip(_REPACKED, _REPACKED | FP8 | _CODED),
        _extract_two,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(
            placed("src"),
            placed("dst0 dst1", Space.UB, Layout.NZ),
            same_type("src dst0 dst1"),
            offsets("row0 col0 row1 col1"),
            _window_fits("src", "dst0", "dst1"),
        ),
        faults=(OUTSIDE_THE_TILE,),
        cpp="TEXTRACT($dst0, $dst1, $src, uint16_t($row0), uint16_t($col0), uint16_t($row1), uint16_t($col1))",
    ),
)
