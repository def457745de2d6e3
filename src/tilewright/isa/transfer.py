"""Transfers between global memory and the chip, and the scalar unit's access to both."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import BF16, CODED, F16, F32, I8, I16, I32, INDEX
from tilewright.isa import fixpipe
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Directive,
    Instruction,
    Lanes,
    Mode,
    NoCpp,
    Operand,
    Use,
    chooses,
    dst,
    scalar,
    src,
)
from tilewright.isa.memory_routes import LOADS, STORES, routed, type_problem
from tilewright.isa.rules import fixed_boxes, offsets, placed, same_type
from tilewright.isa.tiles import MX_BOX, Layout, Pad, Pointer, View
from tilewright.isa.type_sets import EVERY_TYPE, FP8, WIDE, and_fp8, per_chip
from tilewright.targets import Arch, Pipe, Space

MAX_LOAD_ROWS = {Space.UB: 4095, Space.L1: 16384}
MAX_ACCUMULATOR_COLS = 4095
ATOMIC_STORES = {"add": (I8, I16, I32, F16, BF16, F32)}
"""The types that `tstore` can combine with what is in memory."""
BEYOND_THE_VIEW = "the tile's valid region is {valid}, but the view is only {view}"
NOT_CONTIGUOUS = "the elements in a row of the view must be adjacent, or in a column if it is moved as DN"
TRANSFER_FAULTS = (BEYOND_THE_VIEW, NOT_CONTIGUOUS)
STORE_MODES = (
    Mode("atomicType", "atomic_type", ("atomic_none", "atomic_add")),
    Mode("stPhase", "st_phase", ("unspecified", "partial", "final")),
    fixpipe.RELU,
)
_IMAGES = ("NC1HWC0", "NHWC", "NCHW", "NCDHW")
_OF_SRC = "src.rows src.cols"
_MOVED = per_chip(EVERY_TYPE, EVERY_TYPE | FP8 | set(CODED))


def _loadable(use: Use) -> str | None:
    tile = use.tile("dst")
    if use.arch is Arch.A2A3 and tile.layout is not Layout.DN and tile.rows > MAX_LOAD_ROWS.get(tile.space, tile.rows):
        return f"it loads at most {MAX_LOAD_ROWS[tile.space]} rows into {tile.space.name}"
    if use.arch is Arch.A5 and tile.dtype in WIDE and tile.pad in (Pad.MAX, Pad.MIN):
        return f"it can pad {tile.dtype} only with zeros"
    return None


def _storable(use: Use) -> str | None:
    if problem := routed(STORES, "src", "dst")(use) or fixpipe.problem(use):
        return problem
    if use.tile("src").space is Space.L0C and use.tile("src").cols > MAX_ACCUMULATOR_COLS:
        return f"it stores at most {MAX_ACCUMULATOR_COLS} columns of an accumulator"
    is_legal = use.modes["atomicType"] == "atomic_none" or use.dtype("dst") in ATOMIC_STORES["add"]
    return None if is_legal else f"it can't add {use.dtype('dst')} atomically"


def _store_pipe(use: Use) -> Pipe:
    """MTE3, but FIX out of L0C."""
    return Pipe.FIX if use.tile("src").space is Space.L0C else Pipe.MTE3


def _prefetchable(use: Use) -> str | None:
    tile = use.tile("dst")
    if tile.space not in (Space.UB, Space.L1) or tile.layout in (Layout.ZZ, Layout.NN):
        return f"dst can't be {tile.layout.name} in {tile.space.name}"
    return type_problem(tile, use.view("src"))


def _transfer(x: Any, *, out: Any) -> Any:
    """Types of one size are moved as bits."""
    return x.view(out.dtype) if x.itemsize == out.itemsize else x.astype(out.dtype)


def _store(x: Any, parameters: Any = None, *, atomicType: str, stPhase: str, reluPreMode: str, out: Any) -> Any:
    if parameters is not None or reluPreMode != "no_relu":
        x = fixpipe.drained(x, parameters, reluPreMode, out)
    return _transfer(x, out=out) + out if atomicType == "atomic_add" else _transfer(x, out=out)


def _set_element(offset: int, value: Any, *, out: Any, order: str = "C") -> Any:
    """`order` is NumPy's letter for the layout."""
    np.put(out.T if order == "F" else out, offset, value)
    return out


def _store_calls(name: str, types: str, operands: str) -> tuple[Cpp | NoCpp, ...]:
    """Only an accumulator has overloads with a phase or ReLU."""
    phased = Cpp(f"{name}<$stPhase, {types}, $atomicType, $reluPreMode>({operands})", _is_phased)
    return (
        fixed_boxes("dst"),
        phased if name == "TSTORE" else NoCpp(f"{name} takes no stPhase", _is_phased),
        Cpp(f"{name}<{types}, $atomicType, $reluPreMode>({operands})", chooses("reluPreMode")),
        Cpp(f"{name}<{types}, $atomicType>({operands})", chooses("atomicType")),
        Cpp(f"{name}({operands})"),
    )


def _is_only_read_by_ptoas(use: Use) -> bool:
    tile, layout = use.tile("dst"), use.view("src").layout
    if layout.is_boxed or not tile.layout.is_boxed:
        return False
    return tile.space is Space.UB or tile.format.fractal == MX_BOX or (tile.layout, layout.name) == (Layout.ZN, "ND")


def _is_phased(use: Use) -> bool:
    return chooses("stPhase")(use) and use.tile("src").space is Space.L0C


def _quantising_store(name: str, summary: str, parameters: Operand, cpp: tuple[Cpp | NoCpp, ...]) -> Instruction:
    return Instruction(
        name,
        summary,
        (src(), parameters, dst(kind=View)),
        fixpipe.ACCUMULATORS,
        _store,
        Lanes.SAME,
        Cost.TRANSFER,
        pipe=Pipe.FIX,
        rules=(_storable,),
        modes=STORE_MODES,
        faults=TRANSFER_FAULTS,
        region=_OF_SRC,
        notes=fixpipe.SEE_NOTES,
        cpp=cpp,
    )


_VIEWS = (
    "A view has 1 to 5 axes, which its layout folds into rows and columns: in `nd` all but the last are rows. "
    "A view without a layout takes the one that the tile calls for. "
    "A view of another shape than the valid region, but of as many elements, is taken row after row. "
    "Of any other valid region that exceeds the view, only what lies in both is moved, with a warning."
)
DIRECTIVES = (
    Directive(
        "TPREFETCH_ASYNC",
        "Start to bring one contiguous row of global memory into L2",
        (
            "tprefetch_async",
            "make_prefetch_async_context",
            "get_prefetch_async_session",
            "comm.wait_async_event",
            "comm.test_async_event",
        ),
        ("prefetch_async",),
        notes="Spelt as in later PTOAS. The simulator has no L2, so the event is complete at once.",
    ),
)
INSTRUCTIONS = (
    Instruction(
        "tload",
        "Copy the valid region from global memory",
        (src(kind=View), dst()),
        _MOVED,
        _transfer,
        Lanes.SAME,
        Cost.TRANSFER,
        pipe=Pipe.MTE2,
        rules=(routed(LOADS, "dst", "src"), _loadable),
        cpp=(
            NoCpp(
                "images load only into a ConvTile, which no other op here takes",
                lambda use: use.view("src").layout.name in _IMAGES,
            ),
            NoCpp("a card can't load this layout of view into this layout of tile", _is_only_read_by_ptoas),
            fixed_boxes("src"),
        ),
        faults=TRANSFER_FAULTS,
        notes=f"{_VIEWS} An unboxed tile with a pad value gets it up to the next 32 bytes of each row, and no further. "
        "As in PTOAS, a row-major view without a layout may also fill a ZN tile, or an NZ one in UB; a card can't. "
        "The clauses from `pad_mode` to `init_condition` are read and dropped, as PTOAS makes no code for them.",
    ),
    Instruction(
        "tstore",
        "Copy the valid region to global memory, or add it atomically",
        (src(), dst(kind=View)),
        _MOVED,
        _store,
        Lanes.SAME,
        Cost.TRANSFER,
        pipe=_store_pipe,
        rules=(_storable,),
        modes=STORE_MODES,
        faults=TRANSFER_FAULTS,
        region=_OF_SRC,
        cpp=_store_calls("TSTORE", "$Src, $Dst", "$dst, $src"),
        notes=f"{_VIEWS} `stPhase` changes no result. As PTOAS does, it lets an accumulator of i32 be stored as f16 "
        "without a scale, which the ISA does not list.",
    ),
    _quantising_store(
        "tstore:scalar",
        "Quantise an accumulator on its way to global memory",
        fixpipe.QUANT_SCALAR,
        _store_calls("TSTORE", "$Src, $Dst", "$dst, $src, uint64_t($preQuantScalar)"),
    ),
    _quantising_store(
        "tstore_fp",
        "Quantise an accumulator, each column in its own way, on its way to global memory",
        fixpipe.QUANT_VECTOR,
        _store_calls("TSTORE_FP", "$Src, $Dst, $Fp", "$dst, $src, $fp"),
    ),
    Instruction(
        "tprefetch",
        "Bring a view into the cache, by way of a tile",
        (src(kind=View), dst()),
        _MOVED,
        _transfer,
        Lanes.SAME,
        Cost.TRANSFER,
        pipe=Pipe.MTE2,
        rules=(_prefetchable,),
        faults=TRANSFER_FAULTS,
        notes="The specification leaves open what dst then holds. Here it is as much of the view as fits.",
    ),
    Instruction(
        "load_scalar",
        "Read one element of global memory",
        (src("ptr", Pointer), scalar("offset", INDEX)),
        and_fp8(per_chip(EVERY_TYPE)),
        lambda memory, offset, out: memory.flat[offset],
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(offsets("offset"),),
        cpp="$ptr[$offset]",
        returns_element=True,
    ),
    Instruction(
        "store_scalar",
        "Write one element of global memory",
        (scalar("offset", INDEX), scalar("value"), dst("ptr", Pointer)),
        and_fp8(per_chip(EVERY_TYPE)),
        _set_element,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(same_type("ptr value"), offsets("offset")),
        typed_by="ptr",
        cpp="$ptr[$offset] = $value",
        notes="A card writes back whole 64-byte lines, so cores that store into one line can lose each other's bytes.",
    ),
    Instruction(
        "tgetval",
        "Read one element of a tile, by its offset in the tile's storage",
        (src(), scalar("offset", INDEX)),
        and_fp8(per_chip(EVERY_TYPE)),
        lambda tile, offset, out, order="C": tile.ravel(order)[offset],
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(placed("src", Space.UB, Layout.ND, Layout.DN), offsets("offset")),
        cpp="$src.GetValue($offset)",
        returns_element=True,
    ),
    Instruction(
        "tsetval",
        "Write one element of a tile, by its offset in the tile's storage",
        (scalar("offset", INDEX), scalar("value"), dst()),
        and_fp8(per_chip(EVERY_TYPE)),
        _set_element,
        Lanes.INDEXED,
        Cost.ELEMENTS,
        pipe=Pipe.S,
        rules=(placed("dst", Space.UB, Layout.ND, Layout.DN), same_type("dst value"), offsets("offset")),
        typed_by="dst",
        cpp="$dst.SetValue($offset, $value)",
    ),
)
