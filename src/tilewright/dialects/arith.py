"""xDSL's `arith` and `math`, with a few ops added, and the ops that it confines to scalars opened up to tensors."""

from __future__ import annotations

from typing import Self

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Dialect, Operation
from xdsl.irdl import irdl_op_definition, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.common import PlainOp, Setting, check_types, parse_operands, require_settings, shape_of, shaped

CASTS = ("extsi", "extui", "trunci", "extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui", "bitcast", "index_cast")
PREDICATES = {"arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS, "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS}


class _PureOp(Operation):
    traits = traits_def(Pure())

    def _print_operands(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")


class CastOp(_PureOp):
    def print(self, printer: Printer) -> None:
        self._print_operands(printer)
        printer.print_list((self.operands[0].type, self.results[0].type), printer.print_attribute, " to ")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        check_types(parser, [operand], [parser.parse_type()])
        parser.parse_keyword("to")
        return cls.create(operands=[operand], result_types=[parser.parse_type()], attributes=attributes)


class CompareOp(_PureOp):
    @property
    def predicate(self) -> str:
        code = self.properties["predicate"]
        assert isinstance(code, IntegerAttr)
        return PREDICATES[self.name][code.value.data]

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicate},")
        self._print_operands(printer)
        printer.print_attribute(self.operands[0].type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        code = PREDICATES[cls.name].index(parser.parse_keyword_in(PREDICATES[cls.name]))
        parser.parse_punctuation(",")
        operands = parse_operands(parser)
        parser.parse_punctuation(":")
        compared = parser.parse_type()
        check_types(parser, operands, [compared, compared])
        result = shaped(i1, shape_of(compared))
        return cls.create(operands=operands, result_types=[result], properties={"predicate": IntegerAttr(code, 64)})


class SelectOp(_PureOp):
    name = "arith.select"

    def print(self, printer: Printer) -> None:
        self._print_operands(printer)
        condition, result = self.operands[0].type, self.results[0].type
        printer.print_list([result] if condition == i1 else [condition, result], printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        parser.parse_punctuation(":")
        *condition, result = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        check_types(parser, operands, [*(condition or [i1]), result, result])
        return cls.create(operands=operands, result_types=[result])


@irdl_op_definition
class LibraryCallOp(PlainOp):
    """A lanewise function of libdevice, by its name."""

    name = "math.libdevice"
    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())
    function = Setting[str]()

    def verify_(self) -> None:
        require_settings(self, function=str)


@irdl_op_definition
class RemainderOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


OPS: dict[str, type[Operation]] = {
    **{op.name: op for dialect in (arith.Arith, math.Math) for op in dialect.operations},
    **{f"arith.{name}": type(name, (CastOp,), {"name": f"arith.{name}"}) for name in CASTS},
    **{name: type(name, (CompareOp,), {"name": name}) for name in PREDICATES},
    SelectOp.name: SelectOp,
    RemainderOp.name: RemainderOp,
    LibraryCallOp.name: LibraryCallOp,
}
Arith = Dialect("arith", [op for name, op in OPS.items() if name.startswith("arith.")], list(arith.Arith.attributes))
Math = Dialect("math", [op for name, op in OPS.items() if name.startswith("math.")])


def is_lanewise(op: Operation) -> bool:
    return op.name in OPS and op.name != "arith.constant"


def mnemonic(op: Operation) -> str:
    """The name without its dialect; for comparisons, with the predicate, as in `cmpi.slt`."""
    name = op.name.partition(".")[2]
    return f"{name}.{op.predicate}" if isinstance(op, CompareOp) else name
