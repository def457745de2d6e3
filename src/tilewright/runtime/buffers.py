"""NumPy arrays and torch tensors as places in host memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

_ARRAY_DATA = object.__basicsize__
"""Where NumPy's C ABI has an array's address. Each of its ways to ask in Python takes over a microsecond."""
_word_at = ctypes.c_int64.from_address


class Buffer(NamedTuple):
    """An argument's bounds are those of its whole storage."""

    storage: int
    size: int
    offset: int
    is_writable: bool


Fields = tuple[int, int, int, bool]
"""Those of a `Buffer`. Launches pass them as a plain tuple, which Python makes and unpacks several times faster."""


class NotABuffer(Exception):
    """Says why a value can't be passed as a pointer."""


def buffer_of(value: Any) -> Buffer:
    return Buffer(*READERS[type(value)](value))


def as_buffers(arguments: Sequence[Any]) -> list[Any]:
    """A launch's arguments, with a `Buffer` for each that is no number."""
    return [Buffer(*argument) if isinstance(argument, tuple) else argument for argument in arguments]


class _Readers(dict[type, Callable[[Any], Fields]]):
    def __missing__(self, kind: type) -> Callable[[Any], Fields]:
        torch = sys.modules.get("torch")
        if issubclass(kind, np.ndarray):
            return self.setdefault(kind, _of_array)
        if torch is not None and issubclass(kind, torch.Tensor):
            return self.setdefault(kind, _of_tensor)
        return _of_wrapper


READERS = _Readers()
"""By a value's type, the function that gives its buffer."""


def _of_array(array: np.ndarray[Any, Any]) -> Fields:
    if not array.dtype.isnative:
        raise NotABuffer("has the wrong byte order")
    owner: Any = array
    link = array.base
    # `as_strided` puts a plain object between a view and its base.
    while link is not None:
        owner = link if isinstance(link, np.ndarray) else owner
        link = getattr(link, "base", None)
    address = _word_at(id(array) + _ARRAY_DATA).value
    if owner.flags.forc:
        low, size = address if owner is array else _word_at(id(owner) + _ARRAY_DATA).value, owner.nbytes
    else:
        low, high = np.lib.array_utils.byte_bounds(owner)
        size = high - low
    return low, size, address - low, array.flags.writeable


def _of_tensor(tensor: Any) -> Fields:
    _check_place(tensor.device, tensor.layout)
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes(), tensor.storage_offset() * tensor.itemsize, True


@cache
def _check_place(device: Any, layout: Any) -> None:
    if device.type not in ("npu", "cpu") or layout is not sys.modules["torch"].strided:
        raise NotABuffer(f"is a {layout} tensor on {device}; only dense npu and CPU tensors can be passed")


def _of_wrapper(value: Any) -> Fields:
    """Triton takes any object with a `data_ptr`, which need not be that of a tensor that it wraps."""
    if not hasattr(value, "data_ptr"):
        raise NotABuffer(f"is a {type(value).__name__}; expected a NumPy array or a torch tensor")
    address, base = value.data_ptr(), getattr(value, "base", None)
    if base is not None and hasattr(base, "data_ptr"):
        storage, size, offset, is_writable = buffer_of(base)
        return storage, size, offset + address - base.data_ptr(), is_writable
    storage, size, _, is_writable = _storage_behind(value, address)
    return storage, size, address - storage, is_writable


def _storage_behind(wrapper: Any, address: int) -> Buffer:
    from tilewright.runtime.addresses import Finder

    storage = wrapper.untyped_storage() if hasattr(wrapper, "untyped_storage") else None
    if storage is not None and hasattr(storage, "nbytes"):
        _check_place(storage.device, sys.modules["torch"].strided)
        return Buffer(storage.data_ptr(), storage.nbytes(), 0, True)
    # An empty tensor has no address.
    finder = Finder(sys._getframe())
    buffer = finder.buffer_at(address) if address else Buffer(0, 0, 0, True)
    finder.let_go()
    if buffer is None:
        raise NotABuffer(f"is a {type(wrapper).__name__} whose data_ptr(), {address:#x}, is in no live tensor or array")
    return buffer
