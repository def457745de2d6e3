"""Comparisons, which write masks, and selections, which read them. A mask has one bit for each lane."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.dtypes import BF16, F16, F32, I16, I32, U8, U16, U32
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Instruction,
    Lanes,
    Mode,
    Operand,
    Reach,
    Rule,
    Use,
    dst,
    scalar,
    scratch,
    src,
)
from tilewright.isa.elementwise import BINARY, WITH_SCALAR, as_element, converts
from tilewright.isa.rules import alike, placed, same_type, same_valid
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import BYTES, EVERY_TYPE, FP8, INTEGERS, UP_TO_32_BITS, per_chip
from tilewright.multiples import ceil_div
from tilewright.targets import Arch

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def mask_tile(rows: int, lanes: int) -> Tile:
    return Tile.holding(rows, ceil_div(lanes, 8), U8)


def orders_int32(arch: Arch) -> bool:
    """A2/A3 tests int32 for equality, whatever mode it is given."""
    return arch is Arch.A5


def _mode_is_honoured(use: Use) -> str | None:
    if use.dtype() is I32 and use.modes["cmpMode"] != "eq" and not orders_int32(use.arch):
        return f"it tests i32 for equality in every mode, so {use.modes['cmpMode']} gives wrong answers"
    return None


def _masks(mask: str, data: str) -> tuple[Rule, ...]:
    def has_room(use: Use) -> str | None:
        lanes, kind = use.tile(data).most_cols, use.dtype(mask)
        takes_words = mask != "dst" or use.arch is Arch.A5
        # PTOAS lets `tsels` read the bits of floats too.
        words = UP_TO_32_BITS if use.instruction.name == "tsels" else INTEGERS
        if kind not in (words if takes_words else BYTES) or use.tile(mask).cols * kind.bits < lanes:
            elements = "integers" if takes_words else "bytes"
            return f"{mask} must be a tile of {elements} with a bit for each of the {lanes} lanes"
        return None

    return placed(mask), has_room, same_valid(f"{mask} {data}", axes=(0,))


def _compare(a: Any, b: Any, *, cmpMode: str, out: Any) -> Any:
    holds = getattr(operator, cmpMode)(a, as_element(b, a))
    bits, mask = np.packbits(holds, axis=1, bitorder="little"), out.copy()
    mask.view(np.uint8)[:, : bits.shape[1]] = bits
    return mask


def _select(mask: Any, a: Any, b: Any, *, out: Any) -> Any:
    chosen = np.unpackbits(mask.view(np.uint8), axis=1, count=a.shape[1], bitorder="little")
    return np.where(chosen, a, as_element(b, a))


def _comparison(
    name: str, summary: str, inputs: tuple[Operand, ...], *rules: Rule, meaning: Callable[..., Any] = _compare
) -> Instruction:
    is_scalar_form = name.startswith("tcmps")
    return Instruction(
        name,
        summary,
        (*inputs, dst(reach=Reach.BIT)),
        per_chip({I32, F16, F32, I16, U16} if is_scalar_form else {I32, F16, F32}, EVERY_TYPE),
        meaning,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(*rules, *_masks("dst", inputs[0].name), _mode_is_honoured),
        modes=(Mode("cmpMode", "cmp", COMPARISONS),),
        modes_inside=True,
        region=f"{inputs[0].name}.rows {inputs[0].name}.cols",
        cpp=f"{'TCMPS' if is_scalar_form else 'TCMP'}($dst, ${inputs[0].name}, ${inputs[1].name}, $cmpMode)",
        notes=f"{_FORMAT} {_OF_INT32} {_OF_INT16}" if is_scalar_form else f"{_FORMAT} {_OF_INT32}",
    )


def _selection(
    name: str,
    summary: str,
    inputs: tuple[Operand, ...],
    on_a5: frozenset[Any],
    *rules: Rule,
    cpp: str | tuple[Cpp, ...],
) -> Instruction:
    return Instruction(
        name,
        summary,
        (src("mask", reach=Reach.BIT), *inputs, dst()),
        per_chip(UP_TO_32_BITS - BYTES, on_a5),
        _select,
        Lanes.SAME,
        Cost.REPEATS,
        rules=(*rules, *_masks("mask", "dst")),
        in_place=True,
        typed_by="dst",
        notes=_FORMAT,
        cpp=cpp,
    )


def _of_one_type(use: Use) -> bool:
    return use.tile("dst") == use.tile("src0") == use.tile("src1")


_FORMAT = "Lane j of a row is bit j % 8 of byte j // 8 in the mask's row."
_OF_INT32 = "A2/A3 tests i32 for equality in every mode, so only eq is accepted there."
_OF_INT16 = "It compares the bits of 16-bit integers as f16, which agrees with the result here from 0 to 31744."
_CMPMASK = scratch(lambda use: Tile.holding(1, 4, U32))
_ONE_ELEMENT = scratch(lambda use: Tile.holding(1, 1, use.dtype("dst")))

INSTRUCTIONS = (
    _comparison("tcmp", "Compare two tiles", BINARY, *alike("src0 src1")),
    _comparison("tcmps", "Compare a tile with a scalar", WITH_SCALAR, placed("src"), converts("scalar", "src")),
    _comparison(
        "tcmps:tile",
        "Compare a tile with the first element of another",
        (src("src0"), src("src1", reach=Reach.FIRST)),
        placed("src0 src1"),
        same_type("src0 src1"),
        meaning=lambda a, b, **rest: _compare(a, b[0, 0], **rest),
    ),
    _selection(
        "tsel",
        "src0 where the mask is set, else src1",
        (*BINARY, _CMPMASK),
        EVERY_TYPE | FP8,
        *alike("src0 src1 dst"),
        cpp=(
            Cpp("TSEL($dst, $mask, $src0, $src1, $tmp)", _of_one_type),
            Cpp("tw::select_lanes($dst, $mask, $src0, $src1, $tmp)"),
        ),
    ),
    _selection(
        "tsels",
        "src where the mask is set, else a scalar",
        (src(), _ONE_ELEMENT, scalar()),
        EVERY_TYPE - {BF16},
        *alike("src dst"),
        converts("scalar", "src"),
        cpp="TSELS($dst, $mask, $src, $tmp, $scalar)",
    ),
)
