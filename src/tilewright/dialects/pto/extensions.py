"""Things that the chip can do and PTO has no instruction for."""

from __future__ import annotations

from xdsl.dialects.builtin import i1
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from tilewright.dialects.common import (
    PlainOp,
    PtoPointer,
    Setting,
    defined_ops,
    require_settings,
)


@irdl_op_definition
class WorkspaceOp(PlainOp):
    """`bytes` of the global memory set aside for this block, starting at `offset`."""

    name = "pto.ext.workspace"
    result = result_def(PtoPointer)
    offset = Setting[int]()
    bytes = Setting[int]()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_settings(self, offset=int, bytes=int)


@irdl_op_definition
class CastPointerOp(PlainOp):
    name = "pto.ext.cast_ptr"
    source = operand_def()
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class AssertOp(PlainOp):
    name = "pto.ext.assert"
    condition = operand_def(i1)
    kind = Setting[str]()
    message = Setting[str]()

    def verify_(self) -> None:
        require_settings(self, kind=str, message=str)


OPS = defined_ops(globals())
