"""IR as text."""

from __future__ import annotations

import codecs
import io
import re
from bisect import bisect_right
from typing import Any

from xdsl.context import Context
from xdsl.dialects import builtin, cf, func, scf
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Attribute, AttributeInvT, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Token
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tilewright.diagnostics import Location, error
from tilewright.dialects import arith, pto, tt
from tilewright.dialects.common import file_location, location_of
from tilewright.dialects.control import walk

MAX_NESTING = 64
"""Of ops. The passes recurse through regions, and must not run out of stack."""
_LONGEST_MESSAGE = 300


class _LocatingParser(Parser):
    """Gives an op without a `loc(...)` its place in the text, and wants each value defined before it is used."""

    def __init__(self, context: Context, text: str, file: str) -> None:
        super().__init__(context, text, file)
        self._file, self._depth = file, 0
        self.read_to = 0
        """The end of the last token of this op. What the next token lacks is missing there, maybe a line earlier."""
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]

    def _consume_token(self, expected_kind: MLIRTokenKind | None = None) -> Token[MLIRTokenKind]:
        self.read_to = self._current_token.span.end
        return super()._consume_token(expected_kind)

    def parse_optional_operation(self) -> Operation | None:
        self.read_to = self.pos
        return super().parse_optional_operation()

    def parse_operation(self) -> Operation:
        start = self.pos
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.raise_error(f"ops are nested more than {MAX_NESTING} deep")
        op = super().parse_operation()
        self._depth -= 1
        if not isinstance(op.location, FileLineColLoc):
            line = bisect_right(self._line_starts, start)
            op.location = file_location(self._file, line, start - self._line_starts[line - 1] + 1)
        return op

    def _defined(self, operand: UnresolvedOperand) -> SSAValue:
        values = self.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(values):
            self.raise_error(f"{operand.span.text}{f'#{operand.index}' * bool(values)} is not defined", operand.span)
        return values[operand.index]

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        self._defined(operand)
        return super().resolve_operand(operand, type)

    def parse_optional_operand(self, type: Attribute | None = None) -> Any:
        if (operand := self.parse_optional_unresolved_operand()) is None:
            return None
        return self._defined(operand) if type is None else self.resolve_operand(operand, type)

    def parse_operand(self, type: Any = None, *, msg: str = "expected a value") -> Any:
        return self.expect(lambda: self.parse_optional_operand(type if isinstance(type, Attribute) else None), msg)


def decode(content: bytes) -> str:
    """IR itself is ASCII, so bytes that aren't UTF-8 can only be in comments, where they don't matter."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(io.BytesIO(content), "utf-16" if is_utf16 else "utf-8-sig", errors="replace").read()


def parse(text: str, file: str) -> ModuleOp:
    module = _read_module(text, file)
    # Inner ops first: the checks of a loop or a function take its body for granted.
    for op in (*walk(module, inner_first=True), module):
        try:
            op.verify(verify_nested_ops=False)
        except Exception as failure:
            raise error(
                "syntax", f"{op.name}: {_summary(str(failure))}", location_of(op) or Location(file, 1)
            ) from None
    return module


def _read_module(text: str, file: str) -> ModuleOp:
    context = Context()
    for dialect in (builtin.Builtin, func.Func, cf.Cf, scf.Scf, arith.Math, arith.Arith, tt.TT, pto.PTO):
        context.load_dialect(dialect)
    if not re.sub("//.*", "", text).strip():
        raise error("syntax", "there is no IR to read", Location(file, 1))
    parser = None
    try:
        parser = _LocatingParser(context, text, file)
        return parser.parse_module()
    except ParseError as failure:
        position, message = failure.span.start, failure.msg
        if parser and position == parser.pos and "\n" in text[parser.read_to : position]:
            position = parser.read_to
    except RecursionError:
        position, message = parser.read_to if parser else 0, "this is nested too deeply"
    except Exception as failure:
        # xDSL's own ops and attributes refuse bad text with many kinds of exception, once they have read past it.
        position, message = parser.read_to if parser else 0, str(failure)
    position = min(position, len(text.rstrip()))
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    raise error("syntax", f"{_summary(message)} (column {column})", Location(file, line))


def _summary(message: str) -> str:
    return printable(" ".join(message.strip().splitlines()[:2]) or "it is malformed", _LONGEST_MESSAGE)


def printable(line: str, limit: int) -> str:
    """Safe to show on a terminal, even if it comes from a binary file."""
    shown = "".join(char if char.isprintable() or char == "\t" else "?" for char in line[:limit])
    return shown + "..." * (len(line) > limit)


class _LocatingPrinter(Printer):
    """An op in generic form can parse with operands that its own form has no way to show."""

    def print_op(self, op: Operation) -> None:
        try:
            super().print_op(op)
        except (IndexError, KeyError, ValueError) as failure:
            raise error("syntax", f"{op.name} has the wrong operands or attributes", location_of(op)) from failure


def to_text(module: ModuleOp, *, locations: bool = False) -> str:
    stream = io.StringIO()
    _LocatingPrinter(stream, print_debuginfo=locations).print_op(module)
    # The vendor's assembler knows only the short spelling.
    return stream.getvalue().removeprefix("builtin.") + "\n"
