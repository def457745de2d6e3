"""`tl.device_print`, in the format that Triton prints on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilewright.dialects import tt
from tilewright.dialects.build import Term
from tilewright.dialects.common import is_pointer, shaped
from tilewright.dtypes import I32, I64
from tilewright.triton_backend.frontend.handles import Value
from tilewright.triton_backend.frontend.structure import StructureBuilder


class PrintBuilder(StructureBuilder):
    def create_print(self, prefix: str, in_hex: Any, values: Sequence[Value], are_signed: Sequence[bool]) -> None:
        ops, prefix = self.ops, prefix.replace("%", "%%")
        ids = [ops.value(tt.ProgramIdOp, [], shaped(I32), axis=axis) for axis in range(3)]
        if not values:
            ops.op(tt.PrintOp, ids, format=f"pid (%d, %d, %d){prefix}")
        for number, (value, is_signed) in enumerate(zip(values, are_signed, strict=True)):
            term = ops(value.ssa)
            if is_pointer(term.value):
                term, conversion = ops.value(tt.CastPointerOp, [term], shaped(I64, term.shape)), "0x%x"
            else:
                conversion = _conversion(term, in_hex=bool(in_hex), is_signed=is_signed)
            index = ", ".join(f"%{len(str(size - 1))}d" for size in term.shape)
            operand = f"(operand {number}) " * (len(values) > 1)
            ops.op(tt.PrintOp, [*ids, term], format=f"pid (%d, %d, %d) idx ({index}){prefix}{operand}{conversion}")


def _conversion(term: Term, *, in_hex: bool, is_signed: bool) -> str:
    if in_hex:
        return f"0x%0{2 * term.dtype.size}x"
    return "%f" if term.dtype.is_float else "%d" if is_signed else "%u"
