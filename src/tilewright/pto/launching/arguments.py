"""From a launch's Python arguments to a PTO kernel's parameters."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from tilewright import dtypes
from tilewright.diagnostics import wrong_argument
from tilewright.dtypes import DType
from tilewright.native.executable import Parameter
from tilewright.runtime.addresses import Finder
from tilewright.runtime.buffers import READERS, Buffer, Fields, NotABuffer

_HOST_NAMES = {
    "float32": dtypes.F32,
    "float16": dtypes.F16,
    "bfloat16": dtypes.BF16,
    "float8_e4m3fn": dtypes.F8E4M3,
    "float8_e5m2": dtypes.F8E5M2,
}


def converters(parameters: Sequence[Parameter], names: Sequence[str]) -> list[Callable[[Any], Any]]:
    """For each parameter, from an argument to a `Buffer` or a number."""
    return [
        partial(_pointer if parameter.is_pointer else _number, name, dtypes.BY_NAME[parameter.dtype])
        for parameter, name in zip(parameters, names, strict=True)
    ]


def _pointer(name: str, dtype: DType, value: Any) -> Fields:
    try:
        buffer = READERS[type(value)](value)
    except NotABuffer as reason:
        if isinstance(value, Integral) and not isinstance(value, bool):
            return _at_address(name, int(value))
        raise wrong_argument(f"{name} {reason}") from None
    if not _can_hold(value.dtype, dtype):
        message = f"{name} holds {str(value.dtype).removeprefix('torch.')}, but the kernel points to {dtype}"
        raise wrong_argument(message, "convert it, or view its bytes as that type")
    return buffer


@cache
def _can_hold(host: Any, dtype: DType) -> bool:
    """Integers of either sign serve for each other, and for the bits of types that NumPy lacks."""
    spelling = str(host).removeprefix("torch.")
    if spelling in _HOST_NAMES or dtype in (dtypes.F16, dtypes.F32):
        return _HOST_NAMES.get(spelling) is dtype
    is_bits = "int" in spelling or spelling == "bool" or dtype.kind == "coded"
    return bool(is_bits and host.itemsize == dtype.size)


def _at_address(name: str, address: int) -> Buffer:
    """Null points to no elements."""
    finder = Finder(sys._getframe())
    try:
        buffer = finder.buffer_at(address) if address else Buffer(0, 0, 0, True)
    finally:
        finder.let_go()
    if buffer is None:
        raise wrong_argument(f"{name} is {address:#x}, which is in no live array or tensor", "pass the array itself")
    return buffer._replace(offset=address - buffer.storage)


def _number(name: str, dtype: DType, value: Any) -> Any:
    if (type(value) is int and 0 <= value < 1 << dtype.bits) or (type(value) is float and dtype.is_float):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, Real):
        raise wrong_argument(f"{name} is declared {dtype}, but is a {type(value).__name__}")
    if dtype.is_float:
        return value
    # A signless parameter may be given the bits of an unsigned number.
    if not isinstance(value, Integral) or not dtype.lowest <= int(value) < 1 << dtype.bits:
        raise wrong_argument(f"{name} is declared {dtype}, but is {value!r}")
    return value
