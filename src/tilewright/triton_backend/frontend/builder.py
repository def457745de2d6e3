"""The builder that Triton's semantic layer calls, making xDSL ops in place of MLIR's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import Attribute

from tilewright.dialects import tt
from tilewright.dialects.build import Term
from tilewright.dialects.common import IR_TYPES, PointerType, TritonPointer, dtype_of, element_of, shaped
from tilewright.dtypes import BF16, BOOL, F16, F32, I8, I32, SIGNED, DType
from tilewright.isa.buffer_routes import CUBE_INPUTS
from tilewright.isa.type_sets import FP8
from tilewright.triton_backend.frontend.arithmetic import ArithmeticBuilder
from tilewright.triton_backend.frontend.cores import CoresBuilder
from tilewright.triton_backend.frontend.handles import OpHandle, Value, unwrap
from tilewright.triton_backend.frontend.printing import PrintBuilder
from tilewright.triton_backend.frontend.rearranging import RearrangingBuilder
from tilewright.triton_backend.frontend.signals import SignalBuilder

_LANEWISE = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"f{name}": f"{name}f" for name in ("add", "sub", "mul", "div", "rem", "neg", "abs")},
    **{f"{sign}{name}": f"{name}{sign}i" for sign in "su" for name in ("div", "rem")},
    **{name: name for name in ("minsi", "maxsi", "minui", "maxui", "minimumf", "maximumf", "minnumf", "maxnumf")},
    **{name: name for name in ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "erf", "floor", "ceil")},
    **{
        f"icmp{name.upper()}": f"cmpi.{name}"
        for name in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
    },
    **{f"fcmp{name.upper()}": f"cmpf.{name}" for name in ("oeq", "une", "olt", "ole", "ogt", "oge")},
    "lshr": "shrui",
    "ashr": "shrsi",
    "iabs": "absi",
    "fma": "fma",
    "select": "select",
    "precise_sqrt": "sqrt",
    "precise_divf": "divf",
    "approx_divf": "divf",
}
_CASTS = {
    "fp_ext": "extf",
    "fp_trunc": "truncf",
    "fp_to_si": "fptosi",
    "fp_to_ui": "fptoui",
    "si_to_fp": "sitofp",
    "ui_to_fp": "uitofp",
}
_TYPES = {
    "int1": BOOL,
    "half": F16,
    "bf16": BF16,
    "float": F32,
    **{f"int{bits}": dtype for bits, dtype in SIGNED.items()},
}
_CONSTANTS = {"fp16": F16, "fp32": F32, **_TYPES, **{f"uint{bits}": dtype for bits, dtype in SIGNED.items()}}
_NO_EFFECT = (
    *("create_assume", "create_grid_dependency_wait", "create_grid_dependency_launch_dependents"),
    *("get_cache_policy", "get_int32_attr", "get_unit_attr", "get_disable_loop_licm_attr"),
)
"""Hints, and what orders one GPU launch after another."""
_USER_NAMES = {
    "inline_asm": "inline assembly",
    "extern": "a call into the vendor's bitcode or another external library",
    "double": "fp64, which Ascend doesn't have,",
    "fp64": "fp64, which Ascend doesn't have,",
}
"""What the user wrote, by a part of the name of the method that it comes down to."""


class TritonBuilder(ArithmeticBuilder, CoresBuilder, PrintBuilder, RearrangingBuilder, SignalBuilder):
    def __getattr__(self, method: str) -> Callable[..., Any]:
        verb, _, name = method.partition("_")
        if method in _NO_EFFECT:
            return lambda *arguments: None
        if verb == "create" and name in _LANEWISE:
            return partial(self._lanewise, _LANEWISE[name])
        if verb == "create" and name in _CASTS:
            return partial(self._cast, _CASTS[name])
        if verb == "get" and name.endswith("_ty") and name[:-3] in _TYPES:
            return lambda: IR_TYPES[_TYPES[name[:-3]]]
        if verb == "get" and name in _CONSTANTS:
            return partial(self._constant, _CONSTANTS[name])
        if verb in ("create", "get", "new"):
            raise self.unsupported(next((what for part, what in _USER_NAMES.items() if part in name), f"tl.{name}"))
        raise AttributeError(method)

    def _term(self, value: Value) -> Term:
        return self.ops(value.ssa)

    def _make(self, kind: Any, operands: Sequence[Value], result: Attribute, **attributes: object) -> Value:
        return Value(self.ops.value(kind, unwrap(operands), result, **attributes).value)

    def _lanewise(self, name: str, *operands: Value) -> Value:
        return Value(self.ops.apply(name, *unwrap(operands)).value)

    def _cast(self, name: str, value: Value, result: Attribute) -> Value:
        return Value(self._term(value).cast(name, dtype_of(result)).value)

    def _constant(self, dtype: DType, number: Any) -> Value:
        return Value(self.ops.constant(getattr(number, "value", number), dtype).value)

    def get_null_value(self, ir_type: Attribute) -> Value:
        return self._constant(dtype_of(ir_type), 0)

    def get_all_ones_value(self, ir_type: Attribute) -> Value:
        return self._constant(dtype_of(ir_type), -1)

    def get_ptr_ty(self, pointee: Attribute, address_space: object) -> Attribute:
        """Booleans are bytes in memory."""
        return TritonPointer(IR_TYPES[I8] if pointee == IR_TYPES[BOOL] else pointee)

    def get_block_ty(self, element: Attribute, shape: Sequence[Any]) -> Attribute:
        return shaped(element, _sizes(shape))

    def create_get_program_id(self, axis: int) -> Value:
        return self._make(tt.ProgramIdOp, [], shaped(I32), axis=int(axis))

    def create_get_num_programs(self, axis: int) -> Value:
        return self._make(tt.NumProgramsOp, [], shaped(I32), axis=int(axis))

    def create_make_range(self, result: Attribute, start: int, end: int) -> Value:
        return self._make(tt.RangeOp, [], result, start=int(start))

    def create_splat(self, result: Attribute, value: Value) -> Value:
        return self._make(tt.SplatOp, [value], result)

    def create_unsplat(self, value: Value) -> Value:
        return self.create_reshape(value, (), False)

    def create_reshape(self, value: Value, shape: Sequence[Any], can_reorder: bool) -> Value:
        return Value(self._term(value).reshape(_sizes(shape)).value)

    def create_expand_dims(self, value: Value, axis: int) -> Value:
        shape = self._term(value).shape
        return self.create_reshape(value, (*shape[:axis], 1, *shape[axis:]), False)

    def create_broadcast(self, value: Value, shape: Sequence[Any]) -> Value:
        return Value(self._term(value).broadcast(_sizes(shape)).value)

    def create_trans(self, value: Value, order: Sequence[Any]) -> Value:
        return Value(self._term(value).transpose(_sizes(order)).value)

    def create_int_cast(self, value: Value, result: Attribute, is_signed: bool) -> Value:
        narrows = dtype_of(result).bits < self._term(value).dtype.bits
        return self._cast("trunci" if narrows else "extsi" if is_signed else "extui", value, result)

    def create_bitcast(self, value: Value, result: Attribute) -> Value:
        is_pointer = isinstance(element_of(result), PointerType)
        return self.create_int_to_ptr(value, result) if is_pointer else self._cast("bitcast", value, result)

    def create_int_to_ptr(self, value: Value, result: Attribute) -> Value:
        return self._make(tt.CastPointerOp, [value], result)

    create_ptr_to_int = create_int_to_ptr

    def create_addptr(self, pointer: Value, offset: Value) -> Value:
        return self._make(tt.AddPointerOp, [pointer, offset], pointer.get_type())

    def _every_lane(self, pointer: Value) -> Value:
        return Value(self.ops.constant(1, BOOL, self._term(pointer).shape).value)

    def create_load(self, pointer: Value, *hints: Any) -> Value:
        return self.create_masked_load(pointer, self._every_lane(pointer), None, *hints)

    def create_masked_load(self, pointer: Value, mask: Value, other: Value | None, *hints: Any) -> Value:
        term, operands = self._term(pointer), [pointer, mask, *filter(None, [other])]
        if self._term(mask).dtype is not BOOL:
            raise ValueError("Mask must have boolean scalar type")
        return self._make(tt.LoadOp, operands, shaped(term.dtype, term.shape), volatile=bool(hints[-1]))

    def create_store(self, pointer: Value, value: Value, *hints: object) -> None:
        self.create_masked_store(pointer, value, self._every_lane(pointer))

    def create_masked_store(self, pointer: Value, value: Value, mask: Value, *hints: object) -> None:
        self.ops.op(tt.StoreOp, unwrap([pointer, value, mask]))

    def create_dot(self, lhs: Value, rhs: Value, accumulator: Value, *precision: object) -> Value:
        """The cube accumulates in 32 bits, whatever the result's type."""
        start = self._term(accumulator)
        if self._term(lhs).dtype not in CUBE_INPUTS | FP8 or len(start.shape) > 3:
            raise self.unsupported(f"tl.dot of {self._term(lhs).dtype} with {len(start.shape)} axes")
        wide = start.to(F32) if start.dtype.is_float else start
        return Value(self.ops.value(tt.DotOp, [lhs.ssa, rhs.ssa, wide], wide.type).to(start.dtype).value)

    def create_assert(self, condition: Value, message: str) -> None:
        self.require(condition, "assertion", message or "device_assert failed")

    def require(self, condition: Value, kind: str, message: str) -> None:
        holds = self._term(condition)
        holds = holds if holds.dtype is BOOL else holds.ne(0)
        while holds.shape:
            holds = holds.reduce("andi", 0)
        self.ops.op(tt.AssertOp, [holds], kind=kind, message=message)

    def create_for_op(self, start: Value, stop: Value, step: Value, carried: Sequence[Value]) -> OpHandle:
        """A card would count up whatever the step's sign, or for ever."""
        first, last, by = map(self._term, (start, stop, step))
        if by.constant == 0:
            raise ValueError("range() arg 3 must not be zero")
        if by.constant is None and not isinstance(step.ssa.owner, tt.NumProgramsOp):
            is_harmless = (by > 0) | (by.eq(0) & (first >= last))
            self.require(
                Value(is_harmless.value), "argument", "a range's step must be positive, unless it is a constexpr"
            )
        return super().create_for_op(start, stop, step, carried)

    def create_tensor_descriptor_type(self, block: Attribute, is_signed: bool) -> Attribute:
        return tt.DescriptorType(block)

    def create_make_tensor_descriptor(
        self,
        base: Value,
        shape: Sequence[Value],
        strides: Sequence[Value],
        block: Sequence[Any],
        is_signed: bool,
        padding: Any,
    ) -> Value:
        pads_with_nan = self._constant(BOOL, padding is not None and padding.name == "PAD_NAN")
        result = tt.DescriptorType(shaped(self._term(base).dtype, _sizes(block)))
        return self._make(tt.MakeDescriptorOp, [base, pads_with_nan, *shape, *strides], result)

    def create_descriptor_load(self, descriptor: Value, offsets: Sequence[Value], *hints: object) -> Value:
        descriptor_type = descriptor.get_type()
        assert isinstance(descriptor_type, tt.DescriptorType)
        return self._make(tt.DescriptorLoadOp, [descriptor, *offsets], descriptor_type.block)

    def create_descriptor_store(self, descriptor: Value, value: Value, offsets: Sequence[Value]) -> None:
        self.ops.op(tt.DescriptorStoreOp, unwrap([descriptor, value, *offsets]))


def _sizes(shape: Sequence[Any]) -> tuple[int, ...]:
    return tuple(int(getattr(size, "value", size)) for size in shape)
