"""Numbers that the scalar unit computes. They follow Python, except that integers wrap."""

from __future__ import annotations

import builtins
import math
import sys
from collections.abc import Callable
from functools import reduce
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from xdsl.ir import SSAValue

from tilewright.dialects.build import Term
from tilewright.dialects.common import DTYPES
from tilewright.dialects.fold import constant_of
from tilewright.dtypes import BOOL, F32, I32, I64, INDEX, SIGNED, DType
from tilewright.pto.tracing import Value, builder, current, described, misuse

if TYPE_CHECKING:
    from tilewright.pto.types import ElementType

_OPERATIONS = {
    # On floats, on signed integers, and on unsigned ones where that differs.
    "+": ("addf", "addi"),
    "-": ("subf", "subi"),
    "*": ("mulf", "muli"),
    "/": ("divf", None),
    "//": (None, "floordivsi", "divui"),
    "%": ("remf", "remsi", "remui"),
    "&": (None, "andi"),
    "|": (None, "ori"),
    "^": (None, "xori"),
    "<<": (None, "shli"),
    ">>": (None, "shrsi", "shrui"),
    "==": ("cmpf.oeq", "cmpi.eq"),
    "!=": ("cmpf.une", "cmpi.ne"),
    "<": ("cmpf.olt", "cmpi.slt", "cmpi.ult"),
    "<=": ("cmpf.ole", "cmpi.sle", "cmpi.ule"),
    ">": ("cmpf.ogt", "cmpi.sgt", "cmpi.ugt"),
    ">=": ("cmpf.oge", "cmpi.sge", "cmpi.uge"),
    "min": ("minnumf", "minsi", "minui"),
    "max": ("maxnumf", "maxsi", "maxui"),
}
_ON_TRUTHS = ("&", "|", "^", "==", "!=")


def signless(dtype: DType) -> DType:
    """Signs belong to the operations, not to the values."""
    return SIGNED[dtype.bits] if dtype.kind == "unsigned" and dtype is not BOOL else dtype


def is_number(thing: Any) -> bool:
    return isinstance(thing, Scalar | Real | np.bool_)


def _operator(symbol: str, *, swapped: bool = False) -> Callable[[Scalar, Scalar | float], Scalar]:
    def method(self: Scalar, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        return _apply(symbol, other, self) if swapped else _apply(symbol, self, other)

    return method


class Scalar(Value):
    """A number that is known only when the kernel runs. It has Python's operators."""

    __array_ufunc__ = None

    def __init__(self, value: SSAValue, dtype: DType | None = None, below: int | None = None) -> None:
        super().__init__(value)
        self._dtype = dtype or DTYPES[value.type]
        self._below = 2 if self._dtype is BOOL else below
        """A bound that is known when compiling: 0 <= value < below."""

    @property
    def dtype(self) -> ElementType:
        from tilewright.pto.types import ElementType

        return ElementType(self._dtype)

    def __str__(self) -> str:
        return f"a run-time {self._dtype}"

    def __bool__(self) -> bool:
        help = (
            "it can in `if`, `while`, `and`, `or` and `not`; "
            "not in `match`, the filter of a comprehension, sorting, comparing lists, or beside `:=`"
        )
        self._refuse("can't decide anything while the kernel is compiled", _as_plain_python() or help)

    def __index__(self) -> int:
        help = _as_plain_python() or "make it a pto.const_expr parameter, or loop over pto.static_range"
        self._refuse("stands where a number must be known when the kernel is compiled", help)

    __float__ = __round__ = __hash__ = __index__

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", swapped=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", swapped=True)
    __and__, __rand__ = _operator("&"), _operator("&", swapped=True)
    __or__, __ror__ = _operator("|"), _operator("|", swapped=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", swapped=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", swapped=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", swapped=True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]

    def __divmod__(self, other: Scalar | int) -> tuple[Scalar, Scalar]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[Scalar, Scalar]:
        return other // self, other % self

    def __pow__(self, exponent: int) -> Scalar:
        if not isinstance(exponent, int) or not 0 < exponent <= 64:
            raise misuse("an exponent must be a Python integer from 1 to 64")
        return reduce(Scalar.__mul__, [self] * exponent)

    def __rpow__(self, base: int) -> Scalar:
        raise misuse("an exponent must be known when the kernel is compiled", "for a power of two, write 1 << n")

    def __pos__(self) -> Scalar:
        return self

    def __neg__(self) -> Scalar:
        return self * -1.0 if self._dtype.is_float else 0 - self

    def __invert__(self) -> Scalar:
        return self ^ (True if self._dtype is BOOL else self._dtype.wrap(-1))

    def __abs__(self) -> Scalar:
        if self._dtype.is_float:
            return Scalar(builder().apply("absf", self._ssa).value)
        return self if self._dtype.kind == "unsigned" else _apply("max", self, -self)

    @property
    def _term(self) -> Term:
        return builder()(self._ssa)

    def _bits_as(self, dtype: DType) -> Scalar:
        return Scalar(self._term.cast("bitcast", signless(dtype)).value, dtype)

    def _as(self, value: SSAValue) -> Self:
        return type(self)(value, self._dtype)


def _as_plain_python() -> str:
    """A help text if the function that is using a scalar could not be rewritten, and otherwise nothing."""
    code = sys._getframe(2).f_code
    if code not in current().unreadable:
        return ""
    return f"{code.co_name} runs as plain Python: it must be a `def`, without `yield`, in a file that is unchanged"


def _type_of(number: Any) -> DType:
    if isinstance(number, Scalar):
        return number._dtype
    return BOOL if isinstance(number, bool | np.bool_) else INDEX if isinstance(number, Integral) else F32


def common_type(*numbers: Any) -> DType:
    """A Python number takes the type of the scalars beside it, if that can hold it."""
    scalars = [number._dtype for number in numbers if isinstance(number, Scalar)]
    types = set(map(_type_of, numbers))
    if any(dtype.is_float for dtype in types):
        floats = {dtype for dtype in scalars if dtype.is_float}
        return floats.pop() if len(floats) == 1 else F32
    widest = builtins.max(scalars, key=lambda dtype: (dtype.bits, dtype is INDEX, -dtype.lowest), default=BOOL)
    if widest is BOOL:
        return BOOL if types == {BOOL} else INDEX
    is_held = all(widest.lowest <= number <= widest.highest for number in numbers if not isinstance(number, Scalar))
    mixes_signs = len({dtype.kind for dtype in scalars if dtype is not BOOL}) > 1
    return widest if widest.bits == 64 or (is_held and not mixes_signs) else I64


def convert(number: Any, dtype: DType, *, explicitly: bool = False, what: str = "this") -> Scalar:
    """A float becomes an integer only explicitly."""
    if not is_number(number):
        raise misuse(f"{what} must be a number, not {described(number)}")
    if dtype.kind == "coded":
        raise misuse(f"there are no scalars of {dtype}")
    source = _type_of(number)
    if source.is_float and not dtype.is_float and not explicitly:
        raise misuse(f"{what} must be an integer, not {described(number)}", "convert it with pto.cast")
    if not isinstance(number, Scalar):
        if not dtype.is_float and dtype is not BOOL and not signless(dtype).lowest <= number < 1 << dtype.bits:
            raise misuse(f"{number} doesn't fit {dtype}")
        if isinstance(number, int) and number.bit_length() > 1023:
            raise misuse(f"this integer is too large for {dtype}")
        return Scalar(builder().constant(bool(number) if dtype is BOOL else number, signless(dtype)).value, dtype)
    if source is dtype or dtype is BOOL:
        return number if source is dtype else number != 0
    return Scalar(_converted(number._term, source, dtype).value, dtype, None if dtype.is_float else number._below)


def _converted(term: Term, source: DType, dtype: DType) -> Term:
    result = signless(dtype)
    if source.is_float and dtype.is_float:
        return term.to(F32).to(dtype)
    if source.is_float:
        return term.cast("fptoui", result) if dtype.kind == "unsigned" else term.to(I64).to(result)
    if source.kind == "unsigned":
        if dtype.is_float:
            return term.cast("uitofp", dtype)
        term = term.cast("extui", I64) if source.bits < dtype.bits else term
    return (term.to(I64) if dtype.is_float else term).to(result)


def as_index(number: Any, what: str) -> SSAValue:
    return convert(number, INDEX, what=what)._ssa


def known(number: Any) -> Any:
    """A Python number, if it is one or has folded to one."""
    if not isinstance(number, Scalar):
        return number
    value = constant_of(number._value)
    return None if value is None else number._dtype.nearest(value)


def _apply(symbol: str, left: Any, right: Any) -> Scalar:
    dtype = common_type(left, right)
    if dtype is BOOL and symbol not in _ON_TRUTHS:
        dtype = I32
    on_floats, *on_integers = _OPERATIONS[symbol]
    name = on_floats if dtype.is_float else on_integers[-1 if dtype.kind == "unsigned" else 0]
    if name is None:
        raise misuse(f"there is no {symbol} on {dtype}", "use //, or convert with pto.cast" * (symbol == "/"))
    constant = None if dtype.is_float else known(right)
    if symbol in ("//", "%") and constant == 0:
        raise misuse("this divides by zero")
    if symbol in ("//", "%") and constant is not None and constant > 0 and constant.bit_count() == 1:
        left = convert(left, dtype)
        return _apply("&", left, constant - 1) if symbol == "%" else _apply(">>", left, constant.bit_length() - 1)
    a, b = convert(left, dtype)._term, convert(right, dtype)._term
    result = builder().apply(name, a, b)
    if name in ("remsi", "remf"):
        # Python's remainder has the sign of the divisor.
        result = (result.ne(0) & ((result < 0) ^ (b < 0))).where(result + b, result)
    below = constant + (symbol == "&") if symbol in ("&", "%") and constant is not None and constant > 0 else None
    return Scalar(result.value, BOOL if name.startswith("cmp") else dtype, below)


def extreme(symbol: str, numbers: tuple[Any, ...]) -> Any:
    if not any(isinstance(number, Value) for number in numbers):
        return getattr(builtins, symbol)(numbers)
    return reduce(lambda a, b: _apply(symbol, a, b), (convert(x, common_type(*numbers)) for x in numbers))


def min(a: Scalar | float, b: Scalar | float, *more: Scalar | float) -> Any:
    """The least. In a kernel, Python's own `min` does the same."""
    return extreme("min", (a, b, *more))


def max(a: Scalar | float, b: Scalar | float, *more: Scalar | float) -> Any:
    """The greatest. In a kernel, Python's own `max` does the same."""
    return extreme("max", (a, b, *more))


def abs(x: Scalar | float) -> Any:
    """The absolute value."""
    return x.__abs__()


def ceildiv(a: Any, b: Any) -> Any:
    """The quotient of two integers, rounded up."""
    if isinstance(a, Scalar) and a._dtype.kind == "signed" and isinstance(b, int) and b > 0:
        return (convert(a, INDEX) + (b - 1)) // b
    return a // b + (a % b != 0)


def _function(name: str, x: Any) -> Any:
    if not isinstance(x, Value):
        return getattr(math, name)(x)
    return Scalar(builder().apply(name, convert(x, common_type(x, 0.0))._ssa).value)


def exp(x: Scalar | float) -> Any:
    """Of a scalar. For a tile there is `pto.tile.exp`."""
    return _function("exp", x)


def log(x: Scalar | float) -> Any:
    """Of a scalar. For a tile there is `pto.tile.log`."""
    return _function("log", x)


def sqrt(x: Scalar | float) -> Any:
    """Of a scalar. For a tile there is `pto.tile.sqrt`."""
    return _function("sqrt", x)
