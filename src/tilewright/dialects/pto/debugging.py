"""The `pto` ops that print, or stop a kernel."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import attr_def, irdl_op_definition, operand_def
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common import DTYPES, defined_ops, setting
from tilewright.dialects.pto.directives import DirectiveOp
from tilewright.dialects.pto.types import PartitionType, TileType
from tilewright.isa.type_sets import UP_TO_32_BITS
from tilewright.targets import Arch, Space, Target

PRINT_FORMATS = {"width8_precision4": (8, 4), "width8_precision2": (8, 2), "width10_precision6": (10, 6)}
"""The first is the default."""
_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{1,2})?)(?:hh?|ll?|z)?(.?)")


@irdl_op_definition
class PrintTileOp(DirectiveOp):
    """Waits for all pipes, and prints a tile or a view."""

    name = "pto.tprint"
    source = operand_def()
    assembly_format = "`ins` `(` $source `:` type($source) `)` attr-dict"

    def verify_(self) -> None:
        if not isinstance(self.source.type, TileType | PartitionType):
            raise VerifyException("it prints a tile or a partition view")
        if not isinstance(self.style, str) or self.style not in PRINT_FORMATS:
            raise VerifyException(f"printFormat must be one of {', '.join(PRINT_FORMATS)}")

    @property
    def style(self) -> str:
        return setting(self, "printFormat", next(iter(PRINT_FORMATS)))  # type: ignore[no-any-return]

    def refusal(self, target: Target) -> str | None:
        kind = self.source.type
        assert isinstance(kind, TileType | PartitionType)
        if (dtype := kind.data.dtype if isinstance(kind, TileType) else kind.data[1]) not in UP_TO_32_BITS:
            return f"it prints floats of 16 or 32 bits and integers of up to 32, not {dtype}"
        spaces = [Space.UB, Space.L0C, Space.L1][: 2 if target.arch is Arch.A5 else 3]
        if isinstance(kind, TileType) and kind.data.space not in spaces:
            return f"it prints tiles in {', '.join(space.name for space in spaces)}, not in {kind.data.space.name}"
        return None


@irdl_op_definition
class PrintScalarOp(DirectiveOp):
    """`printf` of one scalar."""

    name = "pto.print"
    text = attr_def(StringAttr, attr_name="format")
    value = operand_def()
    assembly_format = "`ins` `(` $format `,` $value `:` type($value) `)` attr-dict"

    def verify_(self) -> None:
        if self.value.type not in DTYPES:
            raise VerifyException("it prints a scalar")
        letters = [letter for flags, letter in _CONVERSION.findall(self.text.data) if flags + letter != "%"]
        legal = "feEgG" if DTYPES[self.value.type].is_float else "diuxX"
        if len(letters) != 1 or letters[0] not in list(legal):
            raise VerifyException(f"the format needs one conversion, which for {self.value.type} is one of {legal}")

    @property
    def python_format(self) -> str:
        """Without C's length modifiers."""
        return _CONVERSION.sub(r"%\1\2", self.text.data)


@irdl_op_definition
class TrapOp(DirectiveOp):
    name = "pto.trap"
    assembly_format = "attr-dict"


OPS = defined_ops(globals())
