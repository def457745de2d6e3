"""Tiles that the vendor's library wants as another type than the program gives them. The bytes stay where they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tilewright.dtypes import BF16, E8M0, F4E1M2X2, F4E2M1X2, F16, F32, HIF8, I4X2, I8, I32, SIGNED, U8, UNSIGNED
from tilewright.export.cpp.types import ELEMENT_TYPES, tile_type
from tilewright.isa.declaration import Use
from tilewright.isa.histogram import counted_byte
from tilewright.isa.microscaling import MX_GROUP
from tilewright.isa.tiles import LEFT_LAYOUT, Layout, Pad, Tile
from tilewright.isa.type_sets import FP8, WIDE
from tilewright.targets import Arch, Space

_PAIR_TYPES = {F4E2M1X2: "float4_e2m1x2_t", F4E1M2X2: "float4_e1m2x2_t", I4X2: "pto::int4b_t"}
"""Tiles of these are declared and moved as bytes, as the library counts their extents in several ways."""
_READS_PAIRS = ("tcvt", "tquant", "tmatmul", "tgemv")
_MOVES = ("tmov", "textract", "tinsert")
_MOVED_ON_A5 = {I8, F16, BF16, F32, HIF8, *FP8, *_PAIR_TYPES}
_OF_SIZE = {1: I8, 2: F16, 4: F32}
_OF_ONE_TYPE = {
    **dict.fromkeys(("tinterleave", "tdeinterleave"), ("dst0 dst1", "src0 src1")),
    "tdequant": ("scale offset",),
    "tquant": ("fp offset",),
}
"""Operands for which a signature has one template parameter, as it does for the two accumulators of a product."""
WHOLE_ROWS = "on A5 the rows of mem must have no gaps between them, and be exactly as long as the tile's valid rows"


class NoSpelling(Exception):
    """The vendor's C++ library can't express this use."""


class Recast(NamedTuple):
    tile: Tile
    valid: tuple[str, str]
    """Its valid extents, in C++."""
    element: str | None = None

    def but(self, **changes: Any) -> Recast:
        return self._replace(tile=replace(self.tile, **changes))

    def valid_as(self, other: Recast) -> Recast:
        return self.but(valid_rows=other.tile.valid_rows, valid_cols=other.tile.valid_cols)._replace(valid=other.valid)

    @property
    def transposed(self) -> Recast:
        return Recast(self.tile.transposed, self.valid[::-1])

    def declaration(self, name: str, original: str) -> list[str]:
        opened = ", ".join(text for text, fixed in zip(self.valid, self.tile.valid, strict=True) if fixed is None)
        return [
            f"{tile_type(self.tile, self.element)} {name}{f'({opened})' if opened else ''};",
            f"TASSIGN({name}, tw::address_of({original}));",
            *[f"tw::rebox({name}, {original});"] * bool(self.element and self.tile.layout.is_boxed),
        ]


Tiles = Mapping[str, Recast]
Changes = Iterator[tuple[str, Recast]]


def recasts(use: Use, operands: Mapping[str, str]) -> dict[str, Recast]:
    """By the operand's name."""
    given = {
        name: Recast(tile, (f"{operands[name]}.GetValidRow()", f"{operands[name]}.GetValidCol()"))
        for name, tile in use.types.items()
        if isinstance(tile, Tile)
    }
    found = dict(given)
    for rule in (
        _as_rows,
        _left,
        _as_numbers,
        _as_bits,
        _as_in_memory,
        _one_region,
        _indices,
        _exact,
        _for_cpu_mode,
        _alike,
        _scratch,
        _gather_scratch,
    ):
        found |= dict(rule(use, found))
    return {name: recast for name, recast in found.items() if recast != given[name]}


def _as_rows(use: Use, found: Tiles) -> Changes:
    """The chips step through any tile by its row stride, which for a DN tile is one element."""
    is_copy = use.instruction.name == "tmov" and all(old.tile.layout is Layout.DN for old in found.values())
    if is_copy or use.transposed():
        yield from ((name, old.transposed) for name, old in found.items() if name != "tmp")


def _left(use: Use, found: Tiles) -> Changes:
    """Each chip takes one layout in L0A. Only these instructions reach it, so they all agree."""
    yield from (
        (name, old.but(layout=LEFT_LAYOUT[use.arch])) for name, old in found.items() if old.tile.space is Space.L0A
    )


def _as_numbers(use: Use, found: Tiles) -> Changes:
    """Extents that count pairs come to count numbers, but for the pitch of int4."""
    if not use.instruction.name.startswith(_READS_PAIRS):
        return
    for name, (tile, (rows, cols), _) in found.items():
        if element := _PAIR_TYPES.get(tile.dtype):
            if name == "rhs":
                tile, rows = replace(tile, rows=2 * tile.rows), f"2 * {rows}"
            else:
                tile = tile if tile.dtype is I4X2 else replace(tile, cols=2 * tile.cols)
                cols = f"2 * {cols}" if name == "lhs" else found["dst" if name == "src" else "src"].valid[1]
            yield name, Recast(replace(tile, valid_rows=None, valid_cols=None), (rows, cols), element)


def _as_bits(use: Use, found: Tiles) -> Changes:
    """A5 lists few types for its moves, which are the same for all types of a size."""
    if use.instruction.name not in _MOVES or use.arch is Arch.A2A3 or use.tile("src").space is Space.L0C:
        return
    result = found["dst"].tile
    is_in_ub = result.space is Space.UB
    if result.space in (Space.L0A_MX, Space.L0B_MX):
        yield from ((name, old.but(dtype=E8M0)) for name, old in found.items())
    elif result.dtype in WIDE and result.space is not Space.SCALING:
        for name, (tile, (rows, cols), _) in found.items():
            words = replace(tile, dtype=F32, cols=2 * tile.cols, valid_cols=tile.valid_cols and 2 * tile.valid_cols)
            yield name, Recast(words, (rows, f"2 * {cols}"))
    elif result.dtype not in _MOVED_ON_A5 and (is_in_ub or result.space is Space.L1):
        is_copy = is_in_ub and use.instruction.name == "tmov" and result.layout is use.tile("src").layout
        if not is_copy and not (is_in_ub and result.dtype is I32 and result.layout is Layout.ND):
            yield from ((name, old.but(dtype=_OF_SIZE[result.dtype.size])) for name, old in found.items())


def _as_in_memory(use: Use, found: Tiles) -> Changes:
    """A transfer moves bits between types of one size, where the library wants one type."""
    if use.instruction.name in ("tload", "tstore", "tprefetch"):
        ((name, old),) = found.items()
        dtype = use.dtype("dst" if name == "src" else "src")
        if old.tile.space is not Space.L0C and ELEMENT_TYPES[dtype] != ELEMENT_TYPES[old.tile.dtype]:
            if name == "dst" and old.tile.pad in (Pad.MAX, Pad.MIN):
                raise NoSpelling("a tile that is padded with its limits must have the type of the view")
            yield name, old.but(dtype=dtype)


def _one_region(use: Use, found: Tiles) -> Changes:
    """A move takes its region from one operand. The library takes the lesser of the two, or wants them equal."""
    if use.instruction.mnemonic.startswith("tmov") and not use.modes.get("accToVecMode", "dual").startswith("dual"):
        leader, follower = ("src", "dst") if use.tile("src").space is Space.L0C else ("dst", "src")
        lead, follow = found[leader].tile, found[follower].tile
        if (
            lead.valid != follow.valid
            and (lead.valid_rows or 0) <= follow.rows
            and (lead.valid_cols or 0) <= follow.cols
        ):
            yield follower, found[follower].valid_as(found[leader])


def _indices(use: Use, found: Tiles) -> Changes:
    """A5 compares the extents in the types of a gather or scatter, even those that are given at run time."""
    if use.instruction.name not in ("mgather", "mscatter") or use.arch is Arch.A2A3:
        return
    name = "dst" if "dst" in found else "src"
    data, index, width = found[name], found["idx"], use.view("mem").sizes[-1]
    if use.modes["coalesce"] == "elem":
        if index.tile.valid != data.tile.valid:
            yield "idx", index.valid_as(data)
        return
    lengths = {width, use.view("mem").stride(3), data.tile.valid_cols} - {None}
    if len(lengths) > 1 or (width or 0) > data.tile.cols:
        raise NoSpelling(WHOLE_ROWS)
    yield name, data.but(valid_cols=width)
    line = index.transposed if index.tile.layout is Layout.DN else index
    line = line.but(valid_rows=1, valid_cols=data.tile.valid_rows)
    yield "idx", line.transposed if index.tile.layout is Layout.DN else line


def _exact(use: Use, found: Tiles) -> Changes:
    """Operands whose shape or type the library fixes, where the verifier lets them be larger or signed."""
    name = use.instruction.name
    if name == "thistogram" and use.dtype().size == 4 and (rows := 3 - counted_byte(use.modes)):
        if found["idx"].tile.cols != use.tile("src").cols:
            raise NoSpelling("idx must have as many columns as src")
        yield "idx", found["idx"].but(rows=rows, valid_rows=rows)
    elif name == "tquant.mx" and use.modes["interleave"]:
        yield "exp", found["exp"].but(rows=use.tile("src").rows // (2 * MX_GROUP))
    elif name == "tci":
        dtype = use.dtype()
        yield "dst", found["dst"].but(rows=1, valid_rows=1, dtype=dtype if dtype.is_float else SIGNED[dtype.bits])
    elif name.startswith("tcmps") and use.arch is Arch.A2A3:
        yield "dst", found["dst"].but(dtype=U8)
    elif name == "trowexpand" and use.arch is Arch.A5 and use.tile("src").valid_cols not in (1, None):
        yield "src", found["src"].but(valid_cols=1)
    elif name == "tgather:compare_rows":
        yield "k_value", found["k_value"].but(dtype=UNSIGNED[use.dtype("k_value").bits])


def _for_cpu_mode(use: Use, found: Tiles) -> Changes:
    """It wants the types of some operands to agree in extents that play no part."""
    match use.instruction.name:
        case "trowsum":
            yield "src", found["src"].but(rows=use.tile("dst").rows)
        case "tcolsum" | "tcolmax" if use.tile("dst").cols != use.tile("src").cols:
            yield "dst", found["dst"].but(rows=1, valid_rows=1, cols=use.tile("src").cols)
        case "tsqrt" | "trsqrt" if use.tile("src").valid != use.tile("dst").valid:
            yield "src", found["src"].valid_as(found["dst"])
        case "ttrans" if use.tile("src").valid[::-1] != use.tile("dst").valid:
            yield "dst", found["dst"].valid_as(found["src"].transposed)


def _alike(use: Use, found: Tiles) -> Changes:
    groups = ("dst acc", *_OF_ONE_TYPE.get(use.instruction.mnemonic, ()))
    for first, second in (group.split() for group in groups):
        if first in found and second in found and found[first].tile != found[second].tile:
            if _storage(found[first].tile) != _storage(found[second].tile):
                raise NoSpelling(f"{first} and {second} must have one shape and layout")
            yield second, found[first]


def _storage(tile: Tile) -> tuple[object, ...]:
    return tile.rows, tile.cols, tile.layout, tile.dtype


def _scratch(use: Use, found: Tiles) -> Changes:
    """The verifier asks only for enough bytes. The library also takes the element type and the pitch from tmp."""
    needs = next((operand for operand in use.operands if operand.scratch), None)
    if not needs or not needs.scratch or use.instruction.name == "tcvt":
        return
    given = use.tile("tmp")
    wanted = needs.scratch(replace(use, types={name: kind for name, kind in use.types.items() if name != "tmp"}))
    is_used = bool(use.effect(needs))
    if is_used and wanted is use.types.get("dst"):
        # The steps that write it work on its valid region.
        if given != wanted or None in wanted.valid:
            yield "tmp", found["dst"]
    elif given.dtype is not wanted.dtype or (is_used and _is_short(given, wanted)):
        if wanted.bytes > given.bytes and is_used:
            wanted = Tile.holding(1, given.bytes // wanted.dtype.size, wanted.dtype)
        whole = replace(wanted, valid_rows=wanted.rows, valid_cols=wanted.cols)
        yield "tmp", Recast(whole, (str(wanted.rows), str(wanted.cols)))


def _gather_scratch(use: Use, found: Tiles) -> Changes:
    """In a build that prints, A2/A3 asserts that tmp has the valid region of the indices. It uses only its address."""
    if use.instruction.name == "tgather" and use.arch is Arch.A2A3:
        indices, scratch = found["indices"], found["tmp"].tile
        if scratch.valid != indices.tile.valid or None in scratch.valid:
            yield "tmp", indices


def _is_short(given: Tile, wanted: Tile) -> bool:
    """Of rows or columns, though not of bytes."""
    is_shaped = given.layout is Layout.ND and given.rows >= wanted.rows and given.cols >= wanted.cols
    return not is_shaped and given.bytes >= wanted.bytes
