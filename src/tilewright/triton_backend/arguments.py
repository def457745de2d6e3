"""NumPy arrays and numbers, in the places where Triton expects torch's and Python's."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tilewright.diagnostics import wrong_argument
from tilewright.runtime.buffers import READERS, buffer_of

_NOT_TRITONS = (np.ndarray, np.generic, tuple)
"""A tuple may hold the others."""


@cache
class _ElementType:
    """One object for each type, as Triton remembers them by identity."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.name, self.itemsize = dtype.name, dtype.itemsize
        self.is_floating_point = "float" in dtype.name

    def __str__(self) -> str:
        return self.name


class _Array:
    """A NumPy array with as much of a torch tensor's manner as Triton relies on."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.base, self.shape, self.dtype = array, array.shape, _ElementType(array.dtype)
        self.data, self.device = array, "cpu"

    def data_ptr(self) -> int:
        """Alignment counts from the start of the storage, so that the host's addresses never decide anything."""
        return buffer_of(self.base.view(self.base.dtype.newbyteorder("="))).offset

    def stride(self) -> tuple[int, ...]:
        return tuple(stride // self.base.itemsize for stride in self.base.strides)

    def element_size(self) -> int:
        return self.base.itemsize

    def zero_(self) -> None:
        self.base.fill(0)

    def clone(self) -> _Array:
        return _Array(self.base.copy())

    def copy_(self, other: _Array) -> None:
        self.base[...] = other.base


READERS[_Array] = lambda wrapper: buffer_of(wrapper.base)


def as_triton_takes_it(value: Any) -> Any:
    if isinstance(value, tuple):
        items = [as_triton_takes_it(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return _Array(value) if isinstance(value, np.ndarray) else value.item() if isinstance(value, np.generic) else value


def specializer(native: Callable[..., Any]) -> Callable[..., Any]:
    """Triton's typing of an argument, for NumPy too. Alignment doesn't change our code, so it makes no variants."""

    @cache
    def of_array(backend: Any, dtype: np.dtype[Any], is_const: bool) -> Any:
        return native(backend, _Array(np.empty(0, dtype)), is_const, False, False)

    def specialize(backend: Any, value: Any, is_const: bool, specialize_value: bool, align: bool) -> Any:
        try:
            if not isinstance(value, _NOT_TRITONS):
                return native(backend, value, is_const, specialize_value, False)
            if isinstance(value, np.ndarray):
                return of_array(backend, value.dtype, is_const)
            return native(backend, as_triton_takes_it(value), is_const, specialize_value, False)
        except KeyError:
            raise wrong_argument(f"a kernel can't take a tensor of {getattr(value, 'dtype', 'this type')}") from None

    return specialize


def let_descriptors_take_arrays(descriptor: Any) -> None:
    validate, from_tensor = descriptor.__post_init__, descriptor.from_tensor

    def post_init(self: Any) -> None:
        self.base = as_triton_takes_it(self.base)
        validate(self)

    descriptor.__post_init__ = post_init
    descriptor.from_tensor = staticmethod(
        lambda tensor, *rest, **named: from_tensor(as_triton_takes_it(tensor), *rest, **named)
    )


def taking_an_array(reinterpret: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda tensor, dtype: reinterpret(as_triton_takes_it(tensor), dtype)
