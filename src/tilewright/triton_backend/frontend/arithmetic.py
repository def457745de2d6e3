"""Lanewise arithmetic: where Ascend's rules differ from Triton's, and the ops that are more than one of `arith`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic
from xdsl.ir import Attribute

from tilewright.diagnostics import error
from tilewright.dialects import arith
from tilewright.dialects.common import IR_TYPES, dtype_of
from tilewright.dtypes import F8E4M3, F8E5M2, F32
from tilewright.targets import Arch, find_target
from tilewright.triton_backend.frontend.handles import Value, unwrap
from tilewright.triton_backend.frontend.structure import StructureBuilder
from tilewright.triton_backend.options import Options


class ArithmeticSemantic(TritonSemantic):
    def to_tensor(self, x: Any, *rest: Any, **keywords: Any) -> Any:
        """Triton would make fp64 of a literal that is subnormal or too large for fp32."""
        number = tl.core._unwrap_if_constexpr(x) if isinstance(x, tl.constexpr) else x
        if isinstance(number, float):
            return self.scalar_constant(number, tl.float32)
        return super().to_tensor(x, *rest, **keywords)

    def _truth(self, x: Any) -> Any:
        return self.cast(self.to_tensor(x), tl.int1)

    def logical_and(self, input: Any, other: Any) -> Any:
        return self.and_(self._truth(input), self._truth(other))

    def logical_or(self, input: Any, other: Any) -> Any:
        return self.or_(self._truth(input), self._truth(other))

    def not_(self, input: Any) -> Any:
        """As in the vendor's fork, `not` of an integer flips every bit."""
        if input.dtype.is_floating():
            raise TypeError(f"unexpected type {input.dtype}")
        return self.invert(input)

    def load(self, *arguments: Any, **keywords: Any) -> Any:
        loaded = super().load(*arguments, **keywords)
        loaded.is_loaded_bool = loaded.dtype.is_bool()
        return loaded

    def _counted(self, input: Any, other: Any) -> tuple[Any, Any]:
        """The vendor's fork loads booleans as int8, so their sums don't wrap around at 2."""
        if any(getattr(x, "is_loaded_bool", False) for x in (input, other)):
            operands = self.to_tensor(input), self.to_tensor(other)
            if all(x.dtype.is_bool() for x in operands):
                return self.cast(operands[0], tl.int8), operands[1]
        return input, other

    def add(self, input: Any, other: Any, sanitize_overflow: bool) -> Any:
        return super().add(*self._counted(input, other), sanitize_overflow)

    def sub(self, input: Any, other: Any, sanitize_overflow: bool) -> Any:
        return super().sub(*self._counted(input, other), sanitize_overflow)

    def store(self, pointer: Any, value: Any, *rest: Any, **keywords: Any) -> Any:
        """A boolean in memory is 0 or 1, which torch on a CPU relies on."""
        if pointer.dtype.is_ptr() and pointer.dtype.element_ty == tl.int1 and not value.dtype.is_bool():
            value = self._truth(self.cast(value, tl.int8))
        return super().store(pointer, value, *rest, **keywords)

    def dot(self, lhs: Any, rhs: Any, *rest: Any, **keywords: Any) -> Any:
        lhs, rhs = (self.cast(x, tl.int8) if x.dtype.is_bool() else x for x in (lhs, rhs))
        return super().dot(lhs, rhs, *rest, **keywords)

    def _str_to_dot_input_precision(self, input_precision: str) -> Any:
        return super()._str_to_dot_input_precision("ieee" if input_precision.lower() == "hf32" else input_precision)


class ArithmeticBuilder(StructureBuilder):
    options: Options

    def require_a5(self, what: str) -> None:
        if (target := find_target(self.options.arch)).arch is not Arch.A5:
            help = "the Ascend950 family has it: run with --target a5"
            raise error("unsupported", f"{target.name} has no {what}", self.context.user_line, help)

    def get_fp8e4nv_ty(self) -> Attribute:
        self.require_a5("fp8")
        return IR_TYPES[F8E4M3]

    def get_fp8e5_ty(self) -> Attribute:
        self.require_a5("fp8")
        return IR_TYPES[F8E5M2]

    def create_library_call(self, function: str, operands: Sequence[Value], result: Attribute) -> Value:
        return Value(self.ops.value(arith.LibraryCallOp, unwrap(operands), result, function=function).value)

    def create_umulhi(self, left: Value, right: Value) -> Value:
        return self.create_library_call("umulhi", [left, right], left.get_type())

    def create_fp_to_fp(self, value: Value, result: Attribute, rounding: Any) -> Value:
        wide = self.ops(value.ssa).to(F32)
        if rounding is not None and rounding.name == "RTZ":
            return self.create_library_call("narrow_rz", [Value(wide.value)], result)
        return Value(wide.to(dtype_of(result)).value)

    def create_clampf(self, value: Value, lowest: Value, highest: Value, propagate_nan: Any) -> Value:
        kind = "imumf" if propagate_nan.name == "ALL" else "numf"
        raised = self.ops.apply(f"max{kind}", value.ssa, lowest.ssa)
        return Value(self.ops.apply(f"min{kind}", raised, highest.ssa).value)
