"""Printing, which the scalar unit does one lane at a time."""

from __future__ import annotations

from tilewright.dialects import pto, tt
from tilewright.dialects.common import is_tensor
from tilewright.passes.select.scalar_loops import each_lane, read_lane
from tilewright.passes.select.values import Selection


def print_lanes(selection: Selection, op: tt.PrintOp) -> None:
    builder, (*leading, last) = selection.builder, op.values
    scalars = [selection.scalar(value) for value in leading]
    if not is_tensor(last):
        builder.op(pto.PrintOp, [*scalars, selection.scalar(last)], format=op.format)
        return
    tensor = selection.vector(last)
    for index in each_lane(selection, tensor.shape, "printing"):
        builder.op(pto.PrintOp, [*scalars, *index, read_lane(tensor, index)], format=op.format)
