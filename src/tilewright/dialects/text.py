"""IR as text."""

from __future__ import annotations

import codecs
import io

from xdsl.context import Context
from xdsl.dialects import builtin, cf, func, math, scf
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError, VerifyException

from tilewright.diagnostics import Location, error
from tilewright.dialects import arith, pto, tt
from tilewright.dialects.common import file_location, location_of
from tilewright.dialects.control import walk


class _LocatingParser(Parser):
    """Gives an op without a `loc(...)` its place in the text."""

    def parse_operation(self) -> Operation:
        place = self._current_token.span.get_location()
        op = super().parse_operation()
        if not isinstance(op.location, FileLineColLoc):
            op.location = file_location(place.file, place.line, place.col)
        return op


def decode(content: bytes) -> str:
    """IR itself is ASCII, so bytes that aren't UTF-8 can only be in comments, where they don't matter."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(io.BytesIO(content), "utf-16" if is_utf16 else "utf-8-sig", errors="replace").read()


def parse(text: str, file: str) -> ModuleOp:
    context = Context()
    for dialect in (builtin.Builtin, func.Func, cf.Cf, scf.Scf, math.Math, arith.Arith, tt.TT, pto.PTO):
        context.load_dialect(dialect)
    try:
        module = _LocatingParser(context, text, file).parse_module()
    except ParseError as failure:
        place = failure.span.get_location()
        raise error("syntax", f"{failure.msg} (column {place.col})", Location(file, place.line)) from None
    except (VerifyException, RecursionError) as failure:
        raise error("syntax", f"{file}: {failure}") from None
    for op in walk(module):
        try:
            op.verify(verify_nested_ops=False)
        except VerifyException as failure:
            cause = str(failure).strip().splitlines()[0]
            raise error("syntax", f"{op.name}: {cause}", location_of(op)) from None
    return module


def to_text(module: ModuleOp, *, locations: bool = False) -> str:
    stream = io.StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    # The vendor's assembler knows only the short spelling.
    return stream.getvalue().removeprefix("builtin.") + "\n"
