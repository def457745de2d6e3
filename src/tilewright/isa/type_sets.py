"""The sets of element types that instructions take."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tilewright.dtypes import BF16, F8E4M3, F8E5M2, F16, F32, I8, I16, I32, I64, U8, U16, U32, U64, DType
from tilewright.targets import Arch

FLOATS = frozenset({F16, F32})
ARITHMETIC = FLOATS | {I16, I32}
INTEGERS = frozenset({I8, U8, I16, U16, I32, U32})
WIDE = frozenset({I64, U64})
BYTES = frozenset({I8, U8})
UP_TO_32_BITS = INTEGERS | FLOATS | {BF16}
EVERY_TYPE = UP_TO_32_BITS | WIDE
FP8 = frozenset({F8E4M3, F8E5M2})
"""Only A5 has them, and only moves, converts and multiplies matrices of them."""


def and_fp8(types: Mapping[Arch, Collection[DType]]) -> dict[Arch, Collection[DType]]:
    return {**types, Arch.A5: frozenset(types[Arch.A5]) | FP8}


def per_chip(a2a3: Collection[DType], a5: Collection[DType] | None = None) -> dict[Arch, Collection[DType]]:
    return {Arch.A2A3: a2a3, Arch.A5: a2a3 if a5 is None else a5}
