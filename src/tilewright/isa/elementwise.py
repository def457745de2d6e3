"""Instructions that work lane by lane: unary, binary, and binary with a scalar."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from tilewright.dtypes import BF16, F32, I8, I16, I32, U16, U32, DType
from tilewright.isa.declaration import (
    Cost,
    Cpp,
    Instruction,
    Lanes,
    Mode,
    Operand,
    Rule,
    Use,
    apart,
    dst,
    scalar,
    scalar_unit_on_a2a3,
    scratch,
    src,
)
from tilewright.isa.rules import alike, same_type
from tilewright.isa.tiles import Tile
from tilewright.isa.type_sets import ARITHMETIC, BYTES, EVERY_TYPE, FLOATS, INTEGERS, UP_TO_32_BITS, WIDE, per_chip
from tilewright.multiples import ceil_div
from tilewright.targets import Arch, Pipe

Types = Mapping[Arch, Collection[DType]]
UNARY = (src(),)
BINARY = (src("src0"), src("src1"))
WITH_SCALAR = (src(), scalar())
_ANY_LAYOUT = ("tadds", "tsubs", "tmuls", "tdivs", "tmaxs", "tmins")
"""Neither chip asks for row-major tiles in these."""
OF_NAN = "Against a NaN the other operand wins, as in Triton; the specification leaves it open."


def precision(stem: str) -> tuple[Mode]:
    """Both choices give the same result here, which is within 1.5 ulps."""
    return (Mode("precisionType", f"{stem}_precision", ("default", "high_precision")),)


def converts(name: str, tile: str) -> Rule:
    """The scalar is converted to the tile's type, as C++ would. A fraction is never dropped in silence."""

    def rule(use: Use) -> str | None:
        given, wanted = use.dtype(name), use.dtype(tile)
        if given.kind == "coded" or given.is_fp8 or (given.is_float and not wanted.is_float):
            return f"{name} is {given}, but {tile} is {wanted}"
        return None

    return rule


def as_element(value: Any, tile: Any) -> Any:
    """A scalar in the type of a tile."""
    if value.dtype == tile.dtype:
        return value
    return (value if tile.dtype.kind in "iu" else value.astype(np.float32)).astype(tile.dtype)


def rounded_once(formula: Callable[..., Any]) -> Callable[..., Any]:
    """For a meaning of several steps, which 16-bit floats go through as f32."""

    def meaning(*values: Any) -> Any:
        if (dtype := values[-1].dtype).kind in "iu":
            return formula(*values)
        return formula(*(value.astype(np.float32, copy=False) for value in values)).astype(dtype, copy=False)

    return meaning


def lanewise(
    name: str,
    summary: str,
    inputs: tuple[Operand, ...],
    types: Types,
    formula: Callable[..., Any],
    *,
    in_place: bool = True,
    **details: Any,
) -> Instruction:
    tiles = [operand.name for operand in inputs if operand.kind is Tile and not operand.scratch]
    scalars = [operand.name for operand in inputs if operand.kind is DType]
    rules = (*alike(" ".join([*tiles, "dst"])), *(converts(name, tiles[0]) for name in scalars))

    if not in_place:
        inputs = tuple(apart(operand, on=(Arch.A2A3,)) if operand.name in tiles else operand for operand in inputs)

    def meaning(*values: Any, **_: Any) -> Any:
        if not scalars:
            return formula(*values)
        tile = values[0] if values[0].ndim else values[1]
        return formula(*[as_element(value, tile) for value in values])

    return Instruction(
        name,
        summary,
        (*inputs, dst()),
        types,
        meaning,
        Lanes.SAME,
        Cost.REPEATS,
        rules=rules + details.pop("rules", ()),
        in_place=in_place,
        takes_columns=name.partition(":")[0] in _ANY_LAYOUT,
        typed_by=tiles[0],
        **details,
    )


def divide(a: Any, b: Any) -> Any:
    """Integer quotients round towards zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _remainder(a: Any, b: Any) -> Any:
    return np.fmod(a, b) if a.dtype == np.int64 else np.remainder(a, b)


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind not in "iu":
        return np.power(base.astype(np.float64), exponent.astype(np.float64)).astype(base.dtype)
    is_fraction = exponent < 0
    return np.where(is_fraction & (abs(base) != 1), 0, base ** np.where(is_fraction, exponent & 1, exponent))


def _scalar_unit_for_integers(use: Use) -> Pipe:
    """V, but S for integers on A2/A3."""
    return Pipe.V if use.dtype().is_float else scalar_unit_on_a2a3(use)


def _is_built_from_steps(use: Use) -> bool:
    return use.arch is Arch.A2A3 and use.dtype().is_float


def _steps_have_scratch(use: Use) -> str | None:
    return "a power of floats needs tmp" if _is_built_from_steps(use) and "tmp" not in use.types else None


def _power_calls(name: str) -> tuple[Cpp, ...]:
    """C++ wants a tmp even where it leaves it alone. A5 has one algorithm for bf16, and one for integers."""
    return (
        Cpp(f"{name}<PowAlgorithm::HIGH_PRECISION>($dst, $base, $exp, $dst)", lambda use: use.dtype() is BF16),
        Cpp(f"{name}($dst, $base, $exp, $dst)", lambda use: not use.dtype().is_float),
        Cpp(f"{name}<$precisionType>($dst, $base, $exp, $dst)", lambda use: "tmp" not in use.types),
    )


def _row_and_mask(use: Use) -> Tile:
    """A row of quotients, and a mask after it. PTOAS asks only for the row."""
    result = use.tile("dst")
    if "tmp" in use.types:
        return Tile.holding(1, result.valid_cols or 1, result.dtype)
    return Tile.holding(1, result.cols + 64 + 2 * ceil_div(result.cols, 64), result.dtype)


_LIKE_DST = scratch(lambda use: use.tile("dst"))
_FOR_FLOAT_POWERS = scratch(lambda use: use.tile("dst"), optional=True, is_used=_is_built_from_steps)
_ONES = scratch(lambda use: Tile.holding(1, 1, use.dtype()), optional=True)

SUMS = per_chip(ARITHMETIC, EVERY_TYPE)
_PRODUCTS = per_chip(ARITHMETIC, EVERY_TYPE - BYTES)
_DIVISIBLE = EVERY_TYPE - BYTES - {BF16}
_BITS = per_chip(INTEGERS)
_SHIFTS = per_chip(INTEGERS, INTEGERS | WIDE)
_OF_COUNTS = (
    "The specification leaves open a count that is negative, or the width or more. Here it shifts every bit out."
)
_SCALAR_SHIFTS = per_chip(INTEGERS - BYTES, INTEGERS | WIDE)

_OF_QUOTIENTS = "Integer quotients round towards zero; by zero they are unspecified."
_OF_REMAINDERS = "Exact here. The chip subtracts a rounded multiple, which differs once the quotient passes 2^24."
_SCALAR_QUOTIENT: dict[str, Any] = {
    "types": per_chip(ARITHMETIC, _DIVISIBLE),
    "pipe": _scalar_unit_for_integers,
    "modes": precision("div"),
    "notes": _OF_QUOTIENTS,
}
# A2/A3 builds these from several steps, and writes the destination before it has last read the sources.
_FMOD: dict[str, Any] = {
    "types": per_chip({F32}, ARITHMETIC | {U16, U32}),
    "formula": np.fmod,
    "modes": precision("fmod"),
    "in_place": False,
    "notes": _OF_REMAINDERS,
}
_REM: dict[str, Any] = {
    "types": per_chip({F32, I32}, _DIVISIBLE),
    "formula": _remainder,
    "modes": precision("rem"),
    "in_place": False,
    "notes": f"{_OF_REMAINDERS} For i64 the result has the dividend's sign, as in A5's implementation.",
}
_POW: dict[str, Any] = {
    "types": per_chip(INTEGERS | {F32}, UP_TO_32_BITS),
    "formula": _power,
    "pipe": _scalar_unit_for_integers,
    "rules": (_steps_have_scratch,),
    "modes": precision("pow"),
    "in_place": False,
    "notes": "Floats follow C's `pow`. Integers wrap, and a negative exponent gives 0 unless the base is 1 or -1.",
}
_OWN_TYPE = (same_type("src scalar"),)

INSTRUCTIONS = (
    lanewise("tadd", "Sum", BINARY, SUMS, np.add),
    lanewise("tsub", "Difference", BINARY, SUMS, np.subtract),
    lanewise("tmul", "Product", BINARY, _PRODUCTS, np.multiply),
    lanewise(
        "tdiv", "Quotient", BINARY, per_chip(FLOATS, _DIVISIBLE), divide, modes=precision("div"), notes=_OF_QUOTIENTS
    ),
    lanewise("tfmod", "Remainder with the dividend's sign", BINARY, **_FMOD),
    lanewise("trem", "Remainder with the divisor's sign", (*BINARY, scratch(_row_and_mask)), **_REM),
    lanewise("tpow", "Power", (src("base"), src("exp"), _FOR_FLOAT_POWERS), cpp=_power_calls("TPOW"), **_POW),
    lanewise("tmax", "Maximum", BINARY, SUMS, np.fmax, notes=OF_NAN),
    lanewise("tmin", "Minimum", BINARY, SUMS, np.fmin, notes=OF_NAN),
    lanewise("tand", "Bitwise and", BINARY, _BITS, np.bitwise_and),
    lanewise("tor", "Bitwise or", BINARY, _BITS, np.bitwise_or),
    lanewise("txor", "Bitwise exclusive or", (*BINARY, _LIKE_DST), _BITS, np.bitwise_xor, in_place=False),
    lanewise("tshl", "Shift left", BINARY, _SHIFTS, np.left_shift, pipe=scalar_unit_on_a2a3, notes=_OF_COUNTS),
    lanewise("tshr", "Shift right", BINARY, _SHIFTS, np.right_shift, pipe=scalar_unit_on_a2a3, notes=_OF_COUNTS),
    lanewise("tadds", "Sum with a scalar", WITH_SCALAR, SUMS, np.add),
    lanewise("tsubs", "Tile minus a scalar", WITH_SCALAR, SUMS, np.subtract),
    lanewise("tmuls", "Product with a scalar", WITH_SCALAR, _PRODUCTS, np.multiply),
    lanewise("tdivs", "Tile divided by a scalar", WITH_SCALAR, formula=divide, **_SCALAR_QUOTIENT),
    lanewise(
        "tdivs:reversed",
        "Scalar divided by a tile",
        (scalar(), src()),
        formula=divide,
        in_place=False,
        **_SCALAR_QUOTIENT,
    ),
    lanewise("tfmods", "Remainder by a scalar, with the dividend's sign", WITH_SCALAR, rules=_OWN_TYPE, **_FMOD),
    lanewise(
        "trems", "Remainder by a scalar, with its sign", (*WITH_SCALAR, scratch(_row_and_mask)), rules=_OWN_TYPE, **_REM
    ),
    lanewise(
        "tpows",
        "Power with a scalar exponent",
        (src("base"), scalar("exp"), _FOR_FLOAT_POWERS),
        cpp=_power_calls("TPOWS"),
        **_POW,
    ),
    lanewise("tmaxs", "Maximum with a scalar", WITH_SCALAR, SUMS, np.fmax, notes=OF_NAN),
    lanewise("tmins", "Minimum with a scalar", WITH_SCALAR, SUMS, np.fmin, notes=OF_NAN),
    lanewise("tands", "Bitwise and with a scalar", WITH_SCALAR, _BITS, np.bitwise_and, in_place=False),
    lanewise("tors", "Bitwise or with a scalar", WITH_SCALAR, _BITS, np.bitwise_or, in_place=False),
    lanewise(
        "txors", "Bitwise exclusive or with a scalar", (*WITH_SCALAR, _LIKE_DST), _BITS, np.bitwise_xor, in_place=False
    ),
    lanewise("tshls", "Shift left by a scalar", WITH_SCALAR, _SCALAR_SHIFTS, np.left_shift, notes=_OF_COUNTS),
    lanewise("tshrs", "Shift right by a scalar", WITH_SCALAR, _SCALAR_SHIFTS, np.right_shift, notes=_OF_COUNTS),
    lanewise("tabs", "Absolute value", UNARY, per_chip(FLOATS, FLOATS | {I8, I16, I32}), np.abs),
    lanewise("tneg", "Negation", UNARY, per_chip(ARITHMETIC, ARITHMETIC | {U16, U32, BF16}), np.negative),
    lanewise("tnot", "Bitwise complement", UNARY, _BITS, np.invert),
    lanewise("texp", "Exponential", UNARY, per_chip(FLOATS), np.exp, modes=precision("exp")),
    lanewise("tlog", "Natural logarithm", UNARY, per_chip(FLOATS), np.log, modes=precision("log")),
    lanewise("tsqrt", "Square root", UNARY, per_chip(FLOATS), np.sqrt, modes=precision("sqrt")),
    lanewise(
        "trsqrt",
        "Reciprocal of the square root",
        (*UNARY, _ONES),
        per_chip(FLOATS),
        rounded_once(lambda x: 1 / np.sqrt(x)),
        modes=precision("rsqrt"),
        notes="Always a root and a division here. Without tmp, A2/A3 uses a coarse approximation.",
    ),
    lanewise(
        "trecip",
        "Reciprocal",
        UNARY,
        per_chip(ARITHMETIC),
        lambda x: divide(x.dtype.type(1), x),
        pipe=_scalar_unit_for_integers,
        modes=precision("recip"),
        in_place=False,
        notes=_OF_QUOTIENTS,
    ),
)
