"""The interpreter's loads, stores and atomics. Triton's own follow any address, and would corrupt the process."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from tilewright import settings
from tilewright.diagnostics import Finding, caller, notes_at, wrong_argument
from tilewright.native.abi import STRAY
from tilewright.runtime.addresses import Finder
from tilewright.runtime.buffers import Buffer
from tilewright.triton_backend.frontend import AscendSemantic
from tilewright.triton_backend.interpreter.numbers import NumberBuilder

_UPDATES: dict[str, Callable[..., Any]] = {
    "add": lambda old, new: old | new if old.dtype.is_bool() else old + new,
    "max": lambda old, new: tl.maximum(old, new),
    "min": lambda old, new: tl.minimum(old, new),
    "and": lambda old, new: old & new,
    "or": lambda old, new: old | new,
    "xor": lambda old, new: old ^ new,
    "xchg": lambda old, new: new,
    "cas": lambda old, new, expected: tl.where(old == expected, new, old),
}


class _PointerInto(tl.pointer_type):
    """A handle's type is passed on to whatever is derived from it, so it can say which argument that points into."""

    def __init__(self, element: Any, buffer: Buffer) -> None:
        super().__init__(element)
        self.buffer = buffer


def _within(pointers: Any, buffers: list[Buffer]) -> Any:
    width = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
    inside = np.zeros(pointers.data.shape, bool)
    for buffer in buffers:
        inside |= pointers.data - np.uint64(buffer.storage) < max(buffer.size - width + 1, 0)
    return inside


def _forgetting_origins(name: str) -> Callable[..., Any]:
    """For a method that mixes the lanes of several blocks."""

    def mix(builder: Any, *operands: Any) -> Any:
        result = getattr(NumberBuilder, name)(builder, *operands)
        if isinstance(result.dtype, _PointerInto):
            return TensorHandle(result.data, tl.pointer_type(result.dtype.element_ty))
        return result

    return mix


class GuardedBuilder(NumberBuilder):
    create_select, create_join, create_cat = map(_forgetting_origins, ("create_select", "create_join", "create_cat"))

    def __init__(self) -> None:
        super().__init__()
        self.buffers: list[Buffer] = []

    def pointer_to(self, buffer: Buffer, element: Any) -> Any:
        self.buffers.append(buffer)
        return TensorHandle(np.array([buffer.storage + buffer.offset], np.uint64), _PointerInto(element, buffer))

    def _reach(self, pointers: Any) -> list[Buffer]:
        return [pointers.dtype.buffer] if isinstance(pointers.dtype, _PointerInto) else self.buffers

    def _look_up(self, pointers: Any, mask: Any) -> None:
        """Pointers that come from integers may lead into tensors that are no arguments."""
        if (unknown := pointers.data[mask.data & ~_within(pointers, self.buffers)]).size:
            finder = Finder(sys._getframe())
            self.buffers += {buffer for address in np.unique(unknown) if (buffer := finder.buffer_at(int(address)))}
            finder.let_go()

    def _strays(self, pointers: Any, mask: Any, verb: str) -> Any:
        if not isinstance(pointers.dtype, _PointerInto):
            self._look_up(pointers, mask)
        strays = mask.data & ~_within(pointers, self._reach(pointers))
        if strays.any():
            message = f"program {self.grid_idx}: {verb} outside its tensor's storage"
            help = "mask the access; here it is not performed, but a card would perform it"
            settings.warn(Finding("out-of-bounds", message, notes_at(caller()), help))
        return strays

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *hints: Any, **named: Any) -> Any:
        strays = self._strays(pointers, mask, "reads")
        live = TensorHandle(mask.data & ~strays, tl.int1)
        loaded = super().create_masked_load(pointers, live, other, *hints, **named)
        width = loaded.data.itemsize
        loaded.data.view(f"i{width}")[strays] = int.from_bytes([STRAY] * width, signed=True)
        return loaded

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *hints: Any, **named: Any) -> Any:
        live = mask.data & ~self._strays(pointers, mask, "writes")
        if (live & ~_within(pointers, [buffer for buffer in self._reach(pointers) if buffer.is_writable])).any():
            raise wrong_argument("the kernel writes to an array that is read-only", "pass a writable array")
        return super().create_masked_store(pointers, value, TensorHandle(live, tl.int1), *hints, **named)


class Semantic(AscendSemantic):
    def _update(self, name: str, pointer: Any, operands: list[Any], releases: bool) -> Any:
        """An atomic in any type. Lanes that share an address take turns."""
        new, mask, *expected = operands
        waiting, found = np.flatnonzero(mask.handle.data), tl.zeros_like(new)
        while waiting.size:
            firsts = np.unique(pointer.handle.data.flat[waiting], return_index=True)[1]
            turn = self.tensor(TensorHandle(np.zeros(mask.handle.data.shape, bool), tl.int1), mask.type)
            turn.handle.data.flat[waiting[firsts]] = True
            old = tl.load(pointer, turn)
            tl.store(pointer, _UPDATES[name](old, new, *expected), turn)
            waiting, found = np.delete(waiting, firsts), tl.where(turn, old, found)
        return found
