"""Values for the paths on which a result is never used."""

from __future__ import annotations

from xdsl.ir import Attribute

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, Term
from tilewright.dialects.common import PointerType, TritonPointer, dtype_of, element_of, shape_of
from tilewright.dtypes import BOOL, I32, I64


def placeholder(builder: Builder, ir_type: Attribute) -> Term:
    if isinstance(ir_type, tt.DescriptorType):
        rank = len(shape_of(ir_type.block))
        base = placeholder(builder, TritonPointer(element_of(ir_type.block)))
        fields = [builder.constant(0, dtype) for dtype in (BOOL, *[I32] * rank, *[I64] * rank)]
        return builder.value(tt.MakeDescriptorOp, [base, *fields], ir_type)
    element = element_of(ir_type)
    if isinstance(element, PointerType):
        nowhere = builder.value(tt.CastPointerOp, [builder.constant(0, I64)], element, unused=True)
        return nowhere.broadcast(shape_of(ir_type))
    return builder.constant(0, dtype_of(ir_type), shape_of(ir_type))
