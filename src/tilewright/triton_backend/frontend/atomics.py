"""Atomics in every type. Triton's own semantic layer refuses the narrow ones, and builds float maxima from integers."""

from __future__ import annotations

from functools import partialmethod
from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic

from tilewright.dialects import tt
from tilewright.dtypes import I8
from tilewright.triton_backend.frontend.handles import Value

_ON_UNSIGNED = {"max": "umax", "min": "umin"}
_ON_BOOLEANS = {"add": "or", "max": "or", "min": "and"}
_BITWISE = ("and", "or", "xor")


def _kind(name: str, dtype: Any) -> str:
    if name in _BITWISE and not dtype.is_int():
        raise ValueError(f"atomic_{name} does not support {dtype}")
    spellings = _ON_BOOLEANS if dtype.is_bool() else _ON_UNSIGNED if dtype.is_int_unsigned() else {}
    return spellings.get(name, name)


class AtomicSemantic(TritonSemantic):
    def _atomic(self, name: str, pointer: Any, value: Any, mask: Any, sem: str, scope: str, *expected: Any) -> Any:
        releases = self._str_to_sem(sem).name in ("RELEASE", "ACQUIRE_RELEASE")
        self._str_to_scope(scope)
        if not pointer.type.scalar.is_ptr():
            raise ValueError(f"Unsupported ptr type {pointer.type!r} in `tl.atomic_{name}`")
        if pointer.type.scalar.is_const():
            raise ValueError("Cannot store to a constant pointer")
        dtype, mask = pointer.type.scalar.element_ty, self.to_tensor(True if mask is None else mask)
        if not mask.dtype.is_bool():
            raise ValueError("Mask must have boolean scalar type")
        operands = [self.cast(value, dtype), mask, *(self.cast(other, dtype) for other in expected)]
        for operand in operands:
            if operand.type.is_block() and not pointer.type.is_block():
                role = "Mask" if operand is mask else "Value"
                raise ValueError(f"{role} argument cannot be block type if pointer argument is not a block")
            pointer, _ = self.broadcast_impl_value(pointer, operand)
        operands = [self.broadcast_impl_value(pointer, operand)[1] for operand in operands]
        return self._update(name, pointer, operands, releases)

    def _update(self, name: str, pointer: Any, operands: list[Any], releases: bool) -> Any:
        ops, dtype = self.builder.ops, operands[0].dtype
        new, live, *compared = (ops(operand.handle.ssa) for operand in operands)
        if dtype.is_bool():
            new, *compared = (term.to(I8) for term in (new, *compared))
        terms = [pointer.handle.ssa, new, live, *compared]
        old = ops.value(tt.AtomicOp, terms, new.type, kind=_kind(name, dtype), releases=releases)
        return self.tensor(Value((old.ne(0) if dtype.is_bool() else old).value), operands[0].type)

    atomic_add = partialmethod(_atomic, "add")
    atomic_max = partialmethod(_atomic, "max")
    atomic_min = partialmethod(_atomic, "min")
    atomic_and = partialmethod(_atomic, "and")
    atomic_or = partialmethod(_atomic, "or")
    atomic_xor = partialmethod(_atomic, "xor")
    atomic_xchg = partialmethod(_atomic, "xchg")

    def atomic_cas(self, pointer: Any, expected: Any, value: Any, sem: str, scope: str) -> Any:
        return self._atomic("cas", pointer, value, None, sem, scope, expected)

    def atomic_load(self, pointer: Any, mask: Any, sem: str, scope: str) -> Any:
        return tl.load(pointer, mask, volatile=True, _semantic=self)

    def atomic_store(self, pointer: Any, value: Any, mask: Any, sem: str, scope: str) -> Any:
        self._atomic("xchg", pointer, value, mask, sem, scope)
        return self.tensor(None, tl.void)

    def _on_descriptor(self, name: str, descriptor: Any, value: Any, offsets: Any) -> Any:
        self.validate_store_like(descriptor, value, offsets)
        handles = [descriptor.handle, self.cast(value, descriptor.dtype).handle]
        handles += self._convert_to_ir_values(offsets, require_i64=False)
        self.builder.ops.op(
            tt.DescriptorAtomicOp, [handle.ssa for handle in handles], kind=_kind(name, descriptor.dtype)
        )
        return self.tensor(None, tl.void)

    descriptor_atomic_add = partialmethod(_on_descriptor, "add")
    descriptor_atomic_max = partialmethod(_on_descriptor, "max")
    descriptor_atomic_min = partialmethod(_on_descriptor, "min")
    descriptor_atomic_and = partialmethod(_on_descriptor, "and")
    descriptor_atomic_or = partialmethod(_on_descriptor, "or")
    descriptor_atomic_xor = partialmethod(_on_descriptor, "xor")
