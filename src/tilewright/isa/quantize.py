"""Quantisation to 8-bit integers and back, with a scale and an offset for each row."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilewright.dtypes import F32, I8, I16, U8
from tilewright.isa.convert import like_src
from tilewright.isa.declaration import Cost, Cpp, Instruction, Lanes, Mode, NoCpp, Reach, Rule, dst, scratch, src
from tilewright.isa.encodings import element_type, encode
from tilewright.isa.rules import placed, same_valid, typed
from tilewright.isa.tiles import Layout
from tilewright.isa.type_sets import per_chip
from tilewright.targets import Arch, Space


def _quantize(x: Any, scale: Any, offset: Any = None, *, quant_type: str, out: Any) -> Any:
    scaled = x * scale[:, :1]
    return encode(scaled if offset is None else scaled + offset[:, :1], element_type(out), saturates=True)


def _for_each_row(names: str) -> tuple[Rule, ...]:
    return (
        placed("src dst"),
        same_valid("src dst"),
        placed(names, Space.UB, Layout.ND, Layout.DN),
        typed(names, F32),
        same_valid(f"{names} dst", axes=(0,)),
    )


_SRC = src(reach=Reach.SAME)._replace(spoiled_on=(Arch.A2A3,))
_FP, _SCALE, _OFFSET = (src(name, reach=Reach.ROW_START) for name in ("fp", "scale", "offset"))
_TMP = scratch(like_src, optional=True, is_out=True)
_NEEDS_TMP = NoCpp("on A2/A3 it needs tmp", lambda use: use.arch is Arch.A2A3 and "tmp" not in use.types)
_NOTES = (
    "It multiplies by fp, which is the reciprocal of the quantisation step. Of each row of parameters only the first "
    "element counts. Ties round to even, results saturate, and NaN becomes 0. "
    "A2 and A3 use src as working space: synchronise it as written, and don't read it again."
)

INSTRUCTIONS = (
    Instruction(
        "tquant",
        "Scale each row and round to i8",
        (_SRC, _FP, dst(), _TMP),
        per_chip({F32}),
        _quantize,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_for_each_row("fp"), typed("dst", I8)),
        modes=(Mode("quant_type", "quant_type", ("INT8_SYM",), is_required=True),),
        notes=_NOTES,
        cpp=(_NEEDS_TMP, Cpp("TQUANT<$quant_type>($dst, $src, $fp, $tmp)")),
    ),
    Instruction(
        "tquant:asymmetric",
        "Scale each row, add its offset and round to ui8",
        (_SRC, _FP, _OFFSET, dst(), _TMP),
        per_chip({F32}),
        _quantize,
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_for_each_row("fp offset"), typed("dst", U8)),
        modes=(Mode("quant_type", "quant_type", ("INT8_ASYM",), is_required=True),),
        notes=f"The offset is added before rounding. {_NOTES}",
        cpp=(_NEEDS_TMP, Cpp("TQUANT<$quant_type>($dst, $src, $fp, $tmp, &$offset)")),
    ),
    Instruction(
        "tdequant",
        "Subtract each row's offset, then multiply by its scale",
        (src(reach=Reach.SAME), _SCALE, _OFFSET, dst()),
        per_chip({I8, I16}),
        lambda x, scale, offset, *, out: (x.astype(np.float32) - offset[:, :1]) * scale[:, :1],
        Lanes.ROW,
        Cost.REPEATS,
        rules=(*_for_each_row("scale offset"), typed("dst", F32)),
        notes="Of each row of parameters only the first element counts.",
    ),
)
