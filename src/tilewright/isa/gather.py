"""Gathers and scatters within the vector buffer."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import F16, F32, HIF8, I16, I32, U8, U16, U32
from tilewright.isa.declaration import (
    Cost,
    Cpp,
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
    scalar_unit_on_a2a3,
    scratch,
    src,
)
from tilewright.isa.rules import changes_shape_on_a2a3, placed, same_type, same_valid
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import BYTES, EVERY_TYPE, FLOATS, FP8, INTEGERS, UP_TO_32_BITS, per_chip
from tilewright.targets import BLOCK_BYTES, Arch

PATTERNS = {
    "P1111": slice(0, None, 1),
    "P0101": slice(0, None, 2),
    "P1010": slice(1, None, 2),
    "P0001": slice(0, None, 4),
    "P0010": slice(1, None, 4),
    "P0100": slice(2, None, 4),
    "P1000": slice(3, None, 4),
}
"""The lanes that each picks: its digits are read from the right."""


def _gather(table: Any, index: Any, *, out: Any) -> Any:
    return table.reshape(-1)[np.minimum(index.view(f"u{index.itemsize}"), np.uint32(table.size - 1))]


def _gather_pattern(x: Any, *, maskPattern: str, axis: str, out: Any) -> Any:
    if axis == "col":
        picked = x[PATTERNS[maskPattern]][: out.shape[0], : out.shape[1]]
        out[: picked.shape[0], : picked.shape[1]] = picked.view(out.dtype)
    else:
        picked = x[:, PATTERNS[maskPattern]].ravel()[: out.size]
        out.reshape(-1)[: picked.size] = picked.view(out.dtype)
    return out


def _gather_matches(x: Any, k: Any, *, cmpMode: str, offset: int, unit: int = 1, pitch: int = 0, out: Any) -> Any:
    """`pitch` is src's number of columns, padding included."""
    (places, counts), pitch = out, pitch or x.shape[1]
    if np.ndim(k):
        k = k.reshape(-1, 1)[: len(x)].view(f"i{k.itemsize}").astype(x.dtype)
    matches = x > k.view(x.dtype) if cmpMode == "gt" else x == k.view(x.dtype)
    ranks = matches.cumsum(1)
    rows, cols = np.nonzero(matches & (ranks <= places.shape[1]))
    places[rows, ranks[rows, cols] - 1] = offset + rows * pitch + cols
    counts.reshape(-1)[: len(x)] = matches.sum(1) * unit
    return places, counts


def _gather_blocks(table: Any, offsets: Any, *, out: Any) -> Any:
    data = table.reshape(-1).view("u1")
    windows = np.lib.stride_tricks.sliding_window_view(data, BLOCK_BYTES)
    blocks = windows[np.minimum(offsets.view("u4"), len(windows) - 1)]
    return blocks.reshape(len(out), offsets.shape[1] * BLOCK_BYTES).view(out.dtype)[:, : out.shape[1]]


def _scatter(x: Any, index: Any, *, out: Any) -> Any:
    result, places = np.zeros(out.size, out.dtype), index.view(f"u{index.itemsize}")
    result[places[places < np.uint32(out.size)]] = x[places < np.uint32(out.size)]
    return result.reshape(out.shape)


def _scatter_pattern(x: Any, *, maskPattern: str, axis: str, out: Any) -> Any:
    result = out if maskPattern == "P1111" else np.zeros_like(out)
    spread = result[PATTERNS[maskPattern]] if axis == "col" else result[:, PATTERNS[maskPattern]]
    spread[: x.shape[0], : x.shape[1]] = x
    return result


def _scaled_indices(use: Use) -> Tile:
    """Byte offsets, with the pitch of dst. Those for 32-bit elements are kept in dst itself, and leave this unused."""
    result = use.tile("dst")
    word = U32 if use.dtype("indices") is U32 else I32
    return Tile.holding(result.rows, max(result.cols, use.tile("indices").cols), word)


def _match_bits(use: Use) -> Tile:
    return Tile.holding(1, use.tile("src").rows * use.tile("src").cols // 8, U8)


def _gather_indices(use: Use) -> str | None:
    legal = (I32, U32) if use.arch is Arch.A2A3 else (I16, U16, I32, U32)
    return None if use.dtype("indices") in legal else f"indices must be {' or '.join(map(str, legal))}"


def _packs_picks(use: Use) -> str | None:
    source, result = use.tile("src"), use.tile("dst")
    if source.dtype.size != result.dtype.size:
        return f"it can't copy {source.dtype} as {result.dtype}"
    if use.modes["axis"] == "row" and result.valid_cols not in (result.cols, None):
        return "all of dst's columns must be valid, as the lanes are packed without gaps"
    return None


def _lists_matches(use: Use) -> str | None:
    rows, counts = use.tile("src").valid_rows or 0, use.tile("cdst")
    if use.dtype("dst") not in (I32, U32):
        return "dst must be i32 or ui32"
    if use.arch is Arch.A2A3 and use.dtype() is I32 and use.modes["cmpMode"] != "eq":
        return "it compares i32 only for equality"
    room = min(use.tile("dst").rows, counts.rows * counts.cols)
    return None if rows <= room else "dst and cdst need room for each row"


def _thresholds(use: Use) -> str | None:
    legal = (I32, U32) if use.dtype().size == 4 else (I16, U16)
    return None if use.dtype("k_value") in legal else f"k_value must be {legal[0]} or {legal[1]}"


def _scatter_indices(use: Use) -> str | None:
    legal = (I32, U32) if use.dtype().size >= 4 else (I16, U16)
    return None if use.dtype("indexes") in legal else f"indexes into {use.dtype()} must be {legal[0]} or {legal[1]}"


def _spreads(use: Use) -> str | None:
    step, axis = PATTERNS[use.modes["maskPattern"]].step, int(use.modes["axis"] == "row")
    few, many = use.tile("src").valid[axis], use.tile("dst").valid[axis]
    if few is not None and many is not None and many != few * step:
        return f"dst must have {step} times the valid {('rows', 'columns')[axis]} of src"
    return same_valid("src dst", axes=(1 - axis,))(use)


def _count_unit(use: Use) -> dict[str, int]:
    return {"unit": 1 if use.arch is Arch.A2A3 else I32.size}


_MOVED = EVERY_TYPE | FP8 | {HIF8}
_PATTERN_MODES = (
    Mode("maskPattern", "mask_pattern", tuple(PATTERNS), is_bracketed=True, is_required=True),
    Mode("axis", "axis", ("row", "col")),
)
_PATTERN_NOTES = "A pattern's digits are read from the right: P0101 is the even lanes, and P1000 every fourth from 3."
_SEARCHED, _MATCHES = src(reach=Reach.ALL), (dst(reach=Reach.WHOLE), flat(dst("cdst")))
_MATCH_MODES = (Mode("cmpMode", "cmp", ("eq", "gt")), number("offset", range(I32.highest + 1)))
_MATCH_RULES = (placed("src dst cdst"), same_type("dst cdst"), _lists_matches)
_MATCH_NOTES = (
    "A lane's number is `offset` plus its place in src's storage. Matches that don't fit in dst's row are counted but "
    "not listed. The counts fill cdst from its start: in elements on A2/A3, and in bytes on A5. Beside a bit for each "
    "lane, a card keeps four bytes for each in tmp; PTOAS doesn't ask for that room, so neither does the verifier."
)
INSTRUCTIONS = (
    Instruction(
        "tgather",
        "Read elements of a tile, by their offsets in its storage",
        (apart(flat(src(reach=Reach.TABLE))), src("indices", reach=Reach.SAME), scratch(_scaled_indices), dst()),
        per_chip(UP_TO_32_BITS - BYTES, _MOVED),
        _gather,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        rules=(placed("src indices dst"), same_type("src dst"), same_valid("indices dst"), _gather_indices),
        notes="The specification leaves an index outside the tile open. Here it names the last element.",
        cpp=(
            NoCpp(
                "64-bit elements need 32-bit indices",
                lambda use: (use.dtype().size, use.dtype("indices").size) == (8, 2),
            ),
        ),
    ),
    Instruction(
        "tgather:mask",
        "Pick every second or fourth lane of each row, or every second or fourth row",
        (src(), flat(dst())),
        per_chip(UP_TO_32_BITS - BYTES, _MOVED),
        _gather_pattern,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(placed("src dst"), _packs_picks),
        modes=_PATTERN_MODES,
        notes=f"{_PATTERN_NOTES} Lanes picked from rows follow each other in dst's storage, as far as it reaches.",
        cpp=(
            NoCpp(
                "it picks no rows of 64-bit elements", lambda use: (use.dtype().size, use.modes["axis"]) == (8, "col")
            ),
            Cpp("TGATHER<$Dst, $Src, $maskPattern, $axis>($dst, $src)"),
        ),
    ),
    Instruction(
        "tgather:compare",
        "List and count the lanes of each row that equal or exceed a scalar",
        (_SEARCHED, scalar("k_value"), scratch(_match_bits), *_MATCHES),
        per_chip({F16, F32, I32}, INTEGERS | FLOATS),
        _gather_matches,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_MATCH_RULES, same_type("src k_value")),
        modes=_MATCH_MODES,
        implied=_count_unit,
        notes=_MATCH_NOTES,
        cpp=(NoCpp("the vendor's headers take k_value only as a tile, with a threshold for each row"),),
    ),
    Instruction(
        "tgather:compare_rows",
        "List and count the lanes of each row that equal or exceed that row's threshold",
        (_SEARCHED, flat(src("k_value", reach=Reach.SOME)), scratch(_match_bits), *_MATCHES),
        per_chip({F16, F32, I32}, INTEGERS | FLOATS),
        _gather_matches,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_MATCH_RULES, placed("k_value"), _thresholds),
        modes=_MATCH_MODES,
        implied=_count_unit,
        notes="A spelling of our own. The thresholds are integers from the start of k_value, converted to src's type.",
        cpp=(
            NoCpp("A2/A3 would write past the end of tmp", lambda use: use.arch is Arch.A2A3),
            Cpp("TGATHER<$Dst, $Src, $K_value, $Cdst, $Tmp, $cmpMode>($dst, $src, $k_value, $cdst, $tmp, $offset)"),
        ),
    ),
    Instruction(
        "tgatherb",
        "Read blocks of 32 bytes of a tile, by their byte offsets in its storage",
        (apart(flat(src(reach=Reach.TABLE))), src("offsets", reach=Reach.BLOCK), dst()),
        per_chip(UP_TO_32_BITS),
        _gather_blocks,
        Lanes.INDEXED,
        Cost.REPEATS,
        rules=(
            placed("src offsets dst"),
            lambda use: None if use.dtype("offsets") in (I32, U32) else "offsets must be i32 or ui32",
        ),
        typed_by="dst",
        notes="There is one offset for each block of a row of dst, as in the chips' headers, and not for each lane, "
        "as on the page. An offset past the tile names its last block.",
    ),
    Instruction(
        "tscatter",
        "Clear a tile, then write elements by their offsets in its storage",
        (apart(src(reach=Reach.SAME)), apart(src("indexes", reach=Reach.SAME)), flat(dst())),
        per_chip(UP_TO_32_BITS, EVERY_TYPE),
        _scatter,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=scalar_unit_on_a2a3,
        region="indexes.rows indexes.cols",
        rules=(placed("src indexes dst"), same_type("src dst"), same_valid("src indexes"), _scatter_indices),
        notes="An index is an offset, as in the chips' headers, and not a row, as on the page. One outside the tile is "
        "skipped. Of several writes to one place the last stays.",
    ),
    Instruction(
        "tscatter:mask",
        "Clear a tile, then write every second or fourth lane of each row, or every second or fourth row",
        (apart(src()), flat(dst())),
        per_chip(UP_TO_32_BITS, EVERY_TYPE),
        _scatter_pattern,
        Lanes.MOVED,
        Cost.REPEATS,
        rules=(placed("src dst"), same_type("src dst"), _spreads),
        modes=_PATTERN_MODES,
        notes=f"Spelt as in later PTOAS. {_PATTERN_NOTES} P1111 is a plain copy, and clears nothing.",
        cpp=(
            Cpp(
                "tw::copy_lanes($dst, $src)",
                lambda use: use.modes["maskPattern"] == "P1111" and changes_shape_on_a2a3(use),
            ),
            Cpp("TSCATTER<$maskPattern, $axis>($dst, $src)"),
        ),
    ),
)
