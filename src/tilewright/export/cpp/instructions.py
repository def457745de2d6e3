"""The C++ call of each instruction, filled in from its entry in the table."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from string import Template
from typing import Any

from tilewright.dtypes import DType
from tilewright.export.cpp.recasts import WHOLE_ROWS, NoSpelling, recasts
from tilewright.export.cpp.types import ELEMENT_TYPES
from tilewright.isa.convert import is_saturating
from tilewright.isa.declaration import Mode, NoCpp, Operand, Use
from tilewright.isa.spelling import cpp_calls
from tilewright.targets import Arch, Space

__all__ = ["NoSpelling", "statements"]


def _camel(choice: str) -> str:
    return choice.title().replace("_", "")


_ENUMS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cmpMode": ("CmpMode::", str.upper),
    "rmode": ("RoundMode::CAST_", lambda choice: choice.removeprefix("CAST_")),
    "quant_type": ("QuantType::", str),
    "grpAxis": ("", lambda choice: choice.removeprefix("axis")),
    "byte": ("HistByte::BYTE_", str),
    "atomicType": ("AtomicType::", _camel),
    "stPhase": ("STPhase::", _camel),
    "reluPreMode": ("ReluPreMode::", _camel),
    "accToVecMode": ("AccToVecMode::", _camel),
    "coalesce": ("Coalesce::", _camel),
    "gatherOob": ("GatherOOB::", _camel),
    "scatterOob": ("ScatterOOB::", _camel),
    "scatterAtomicOp": ("ScatterAtomicOp::", _camel),
    "scatterConflict": ("ScatterConflict::", _camel),
    "maskPattern": ("MaskPattern::", str),
    "fmatrixMode": ("SetFmatrixMode::FMATRIX_", str.upper),
}
"""By mode: what its enumerators start with, and the rest of one."""
_AXES = {"tgather": "GatherAxis::GATHER_", "tscatter": "ScatterAxis::SCATTER_"}
_OWN_ALGORITHMS = {"tfmods": "FmodS", "trems": "RemS"}
_LIKE_DST_IN_CPU_MODE = {
    "tadd": "src0 src1",
    "tabs": "src",
    "tpow": "base exp",
    "tpows": "base",
    "trems": "tmp",
    "txors": "tmp",
}


def statements(use: Use, operands: Mapping[str, str]) -> list[str]:
    """`operands` has a C++ expression for each operand, by its name. Those of tiles and views are variables."""
    spelling = next(call for call in cpp_calls(use.instruction) if call.when(use))
    if isinstance(spelling, NoCpp):
        raise NoSpelling(spelling.reason)
    if use.instruction.name == "tfillpad" and use.tile("dst").space is Space.L1 and operands["src"] != operands["dst"]:
        raise NoSpelling("in L1 a card pads dst by its own valid region and copies nothing, so src must be dst")
    words, setup, types = _modes(use), _guards(use, operands), dict(use.types)
    for name, recast in recasts(use, operands).items():
        setup += recast.declaration(f"{name}_", operands[name])
        words[name], types[name] = f"{name}_", recast.tile
    use = replace(use, types=types)
    for operand in use.operands:
        kind, text = use.types[operand.name], words.get(operand.name, operands[operand.name])
        words[operand.name] = _scalar(use, operand, text) if isinstance(kind, DType) else text
        words[operand.name.capitalize()] = (
            ELEMENT_TYPES[use.dtype()] if isinstance(kind, DType) else f"decltype({text})"
        )
    for name in _LIKE_DST_IN_CPU_MODE.get(use.instruction.name, "").split():
        if types[name] != types["dst"]:
            words[name] = f"tw::like({words['dst']}, {words[name]})"
    call = re.sub(r", \$(\w+)|<\$(\w+)>", lambda found: found[0] * ((found[1] or found[2]) in words), spelling.call)
    statement = f"{Template(call).substitute(words)};"
    return ["{", *(f"    {line}" for line in (*setup, statement)), "}"] if setup else [statement]


def _guards(use: Use, operands: Mapping[str, str]) -> list[str]:
    """A5 takes the valid columns for the stride of a table's rows. What the types leave open is tested on the card."""
    if use.instruction.name not in ("mgather", "mscatter") or use.arch is Arch.A2A3 or use.modes["coalesce"] != "row":
        return []
    name, table = "dst" if "dst" in operands else "src", use.view("mem")
    if None not in (table.sizes[-1], table.stride(3), use.tile(name).valid_cols):
        return []
    lengths = ("GetShape(GlobalTensorDim::DIM_4)", "GetStride(GlobalTensorDim::DIM_3)")
    differs = " || ".join(f"{operands['mem']}.{length} != {operands[name]}.GetValidCol()" for length in lengths)
    return [f'if ({differs}) TW_FAIL("{WHOLE_ROWS}\\n");']


def _modes(use: Use) -> dict[str, str]:
    words = {mode.name: word for mode in use.instruction.modes if (word := _choice(use, mode))}
    if "sat_mode" in use.modes:
        # CPU mode's default is not the chips'.
        saturates = is_saturating(use.dtype("src"), use.dtype("dst"), use.modes["sat_mode"])
        words["sat_mode"] = f"SaturationMode::{'ON' if saturates else 'OFF'}"
    if "quantScaleAlg" in use.modes:
        element = "Fp8E4M3" if use.modes["quant_type"] == "MXFP8" else "Fp4E2M1"
        words["mx_algorithm"] = f"MxQuantAlg::{_camel(use.modes['quantScaleAlg'])}Mx{element}"
    return words


def _choice(use: Use, mode: Mode) -> str | None:
    """Nothing where C++ leaves the argument out."""
    choice, mnemonic = use.modes[mode.name], use.instruction.mnemonic
    if (mode.name, choice) == ("precisionType", "default"):
        return None
    if mode.name == "precisionType":
        stem = _OWN_ALGORITHMS.get(mnemonic) or mode.mnemonic.removesuffix("_precision").title()
        return f"{stem}Algorithm::HIGH_PRECISION"
    if mode.name == "axis":
        return f"{_AXES[mnemonic]}{choice.upper()}"
    if mode.name in _ENUMS:
        start, rest = _ENUMS[mode.name]
        return start + rest(choice)
    return None if mode.is_keyword else str(choice).lower()


def _scalar(use: Use, operand: Operand, text: str) -> str:
    """In the type of the tile, unless it is an index or the like. The 16-bit floats convert only to and from float."""
    given, wanted = use.dtype(operand.name), use.dtype()
    if operand.dtype or given is wanted:
        return text
    if wanted.is_float and wanted.size == 2 and ELEMENT_TYPES[given] != "float":
        text = f"float({text})"
    return f"{ELEMENT_TYPES[wanted]}({text})"
