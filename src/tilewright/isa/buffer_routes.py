"""The routes between on-chip buffers, and what each can carry."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from tilewright.dtypes import BF16, E8M0, F16, F32, I8, I32, U8
from tilewright.isa import fixpipe
from tilewright.isa.declaration import Rule, Use
from tilewright.isa.rules import same_type
from tilewright.isa.tiles import MX_BOX, Layout
from tilewright.isa.type_sets import FP8, WIDE
from tilewright.targets import Arch, Pipe, Space

CUBE_INPUTS = frozenset({I8, F16, BF16, F32})
TO_VECTOR_MODES = ("single_mode_vec0", "single_mode_vec1", "dual_mode_split_m", "dual_mode_split_n")
OUTSIDE_THE_TILE = "the window lies outside its tile"
UNEVEN_SPLIT = "a dual accToVecMode needs an even number of the rows or columns that it splits"


class _Route(NamedTuple):
    source: str
    result: str
    """A buffer, then the layouts in it."""
    pipe: Pipe
    is_on_a2a3: bool
    ops: str = "tmov textract tinsert"


_ROUTES = (
    _Route("UB ND", "UB ND", Pipe.V, True),
    _Route("UB NZ", "UB NZ", Pipe.V, True),
    _Route("UB DN", "UB DN", Pipe.V, True, "tmov"),
    _Route("UB ND", "UB NZ ZN", Pipe.V, False, "tmov"),
    _Route("UB ND", "L1 ND NZ", Pipe.MTE3, False),
    _Route("UB NZ", "L1 NZ", Pipe.MTE3, False),
    _Route("UB ZN", "L1 ZN", Pipe.MTE3, False, "tmov tinsert"),
    _Route("UB ZZ", "L1 ZZ", Pipe.MTE3, False, "tmov"),
    _Route("L1 NZ ZN ND", "L0A ZZ NZ", Pipe.MTE1, True, "tmov textract"),
    _Route("L1 NZ ZN", "L0B ZN", Pipe.MTE1, True, "tmov textract"),
    _Route("L1 ZZ", "L0A_MX ZZ", Pipe.MTE1, False, "tmov textract"),
    _Route("L1 NN", "L0B_MX NN", Pipe.MTE1, False, "tmov textract"),
    # The float scales of older `.pto` files.
    _Route("L1 NZ ZN", "SCALING ZZ", Pipe.MTE1, False, "tmov textract"),
    _Route("L1 ND", "BIAS ND", Pipe.MTE1, True, "tmov"),
    _Route("L1 ND", "SCALING ND", Pipe.FIX, True, "tmov"),
    _Route("L0C NZ", "L1 NZ", Pipe.FIX, True),
    _Route("L0C NZ", "L1 ND DN", Pipe.FIX, False, "tmov"),
    _Route("L0C NZ", "UB ND DN NZ", Pipe.FIX, False),
)


def _homes(text: str) -> list[tuple[Space, Layout]]:
    space, *layouts = text.split()
    return [(Space[space], Layout[layout]) for layout in layouts]


_BY_HOMES = {homes: route for route in _ROUTES for homes in product(_homes(route.source), _homes(route.result))}


def _route_of(use: Use) -> _Route | None:
    source, result = use.tile("src"), use.tile("dst")
    return _BY_HOMES.get(((source.space, source.layout), (result.space, result.layout)))


def pipe_of(use: Use) -> Pipe:
    """V within UB, MTE3 from there to L1, FIX out of L0C and into SCALING, and otherwise MTE1."""
    route = _route_of(use)
    return route.pipe if route else Pipe.V


def routed(op: str) -> Rule:
    """The chip has a route from `src` to `dst` for this op, and can send these tiles along it."""

    def rule(use: Use) -> str | None:
        source, result, route = use.tile("src"), use.tile("dst"), _route_of(use)
        path = f"from {source.layout.name} in {source.space.name} to {result.layout.name} in {result.space.name}"
        if route is None or op not in route.ops:
            return f"it can't move {path}"
        if use.arch is Arch.A2A3 and not route.is_on_a2a3:
            return f"only A5 can move {path}"
        return fixpipe.problem(use) or _split_problem(use) or _CARGO.get(result.space, _same_bits)(use)

    return rule


def _split_problem(use: Use) -> str | None:
    source, result, mode = use.tile("src"), use.tile("dst"), use.modes["accToVecMode"]
    if mode != TO_VECTOR_MODES[0] and (source.space, result.space) != (Space.L0C, Space.UB):
        return "accToVecMode is only for moves out of L0C into UB"
    if not mode.startswith("dual"):
        return None
    if source.dtype is not result.dtype or result.layout is Layout.DN:
        return f"{mode} converts no types and writes no DN tiles"
    if use.instruction.name == "textract":
        return None
    if mode == "dual_mode_split_m":
        return f"{mode} needs an even number of rows" if (source.valid_rows or 0) % 2 else None
    return f"{mode} needs a multiple of 32 columns" if (source.valid_cols or 0) % 32 else None


def _same_bits(use: Use) -> str | None:
    source, result = use.tile("src"), use.tile("dst")
    if source.space is not Space.L0C:
        if source.dtype in WIDE and result.layout.is_boxed:
            return f"boxes hold no {source.dtype}"
        return same_type("src dst")(use)
    if use.arch is Arch.A2A3 and result.dtype is source.dtype:
        return f"an accumulator of {source.dtype} must be narrowed or quantised on its way into L1"
    return "dst must have fractal=512" if use.arch is Arch.A2A3 and result.box_bytes else None


def _cube_operand(use: Use) -> str | None:
    source, result = use.tile("src"), use.tile("dst")
    if source.dtype not in CUBE_INPUTS | FP8 and (source.dtype.kind != "coded" or source.dtype is E8M0):
        return f"the cube takes no {source.dtype}"
    if source.layout is Layout.ND and source.rows != 1:
        return "an ND tile must have a single row to go to L0A"
    if source.dtype.numbers > 1 and source.layout.runs_along_rows != result.layout.runs_along_rows:
        return f"pairs of {source.dtype} must run along K in L1 too"
    return same_type("src dst")(use)


def _mx_scales(use: Use) -> str | None:
    source = use.tile("src")
    if source.dtype not in (E8M0, U8) or source.format.fractal != MX_BOX:
        return f"MX scales are {E8M0} or {U8} in tiles with fractal={MX_BOX}"
    return same_type("src dst")(use)


def _one_row(use: Use, multiple: int) -> str | None:
    """A2/A3 counts the bursts in the source's bytes, and A5 in the destination's."""
    tile = use.tile("src" if use.arch is Arch.A2A3 else "dst")
    is_legal = tile.rows == 1 and tile.bytes % multiple == 0
    return None if is_legal else f"{use.tile('dst').space.name} takes one row of a multiple of {multiple} bytes"


def _bias(use: Use) -> str | None:
    source, result = use.dtype("src"), use.dtype("dst")
    widened = {I32: I32, F32: F32, F16: F32} | ({BF16: F32} if use.arch is Arch.A5 else {})
    return _one_row(use, 64) if widened.get(source) is result else f"it can't make a bias of {result} from {source}"


def _parameters(use: Use) -> str | None:
    dtype = use.dtype("src")
    if use.tile("dst").layout.is_boxed:
        return same_type("src dst")(use) if dtype is F16 else f"a boxed tile in SCALING holds f16, not {dtype}"
    if dtype not in WIDE:
        return f"quantisation parameters are i64 or ui64, not {dtype}"
    return same_type("src dst")(use) or _one_row(use, 128)


_CARGO: dict[Space, Rule] = {
    Space.L0A: _cube_operand,
    Space.L0B: _cube_operand,
    Space.L0A_MX: _mx_scales,
    Space.L0B_MX: _mx_scales,
    Space.BIAS: _bias,
    Space.SCALING: _parameters,
}
