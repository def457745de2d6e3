"""One `pto` op for each entry of the instruction table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common import DTYPES, PtoPointer, check_types, dtype_of, producer, setting
from tilewright.dialects.pto.structure import MakeViewOp, PartitionOp
from tilewright.dialects.pto.types import PartitionType, TileType
from tilewright.dtypes import DType
from tilewright.isa import INSTRUCTIONS
from tilewright.isa.declaration import Instruction, Use
from tilewright.isa.tiles import Layout, OperandType, Pointer, View
from tilewright.targets import Arch


def operand_type(value: SSAValue) -> OperandType:
    match value.type:
        case TileType(data=tile):
            return tile
        case PartitionType(data=(_, dtype)):
            partition = producer(value)
            view = producer(partition.view) if isinstance(partition, PartitionOp) else None
            is_dn = isinstance(view, MakeViewOp) and setting(view, "layout") == "dn"
            return View(dtype, Layout.DN if is_dn else Layout.ND)
        case PtoPointer():
            return Pointer(dtype_of(value.type))
    return DTYPES[value.type]


class InstructionOp(Operation):
    """Written `pto.name ins(%a, %b {modes} : types) outs(%c : type)`."""

    instruction: ClassVar[Instruction]

    def use(self, arch: Arch) -> Use:
        instruction = self.instruction
        pairs = zip(instruction.operands, self.operands, strict=True)
        modes = {mode.name: setting(self, mode.name, mode.choices[0]) for mode in instruction.modes}
        return Use(instruction, arch, {operand.name: operand_type(value) for operand, value in pairs}, modes)

    def verify_(self) -> None:
        instruction = self.instruction
        if len(self.operands) != len(instruction.operands) or len(self.results) != instruction.returns_element:
            raise VerifyException(f"it takes {', '.join(operand.name for operand in instruction.operands)}")
        for declared, value in zip(instruction.operands, self.operands, strict=True):
            if not isinstance(value.type, TileType | PartitionType | PtoPointer) and value.type not in DTYPES:
                raise VerifyException(f"{declared.name} can't be a {value.type}")
        # A misspelt mode would silently leave the default in force. Names with a dot are some tool's own.
        known = {"volatile", *(mode.name for mode in instruction.modes)}
        if unknown := [name for name in self.attributes if name not in known and "." not in name]:
            raise VerifyException(f"it has no mode {unknown[0]}")
        if self.results and not isinstance(source := operand_type(self.operands[0]), DType):
            result = DTYPES.get(self.results[0].type)
            if result is None or result.size != source.dtype.size:
                raise VerifyException(f"it can't read {source.dtype} as {self.results[0].type}")

    def _modes_follow_outs(self) -> bool:
        return self.instruction.name in ("tmov", "tstore", "mgather", "mscatter")

    def print(self, printer: Printer) -> None:
        count = sum(not operand.is_out for operand in self.instruction.operands)
        inner = {} if self._modes_follow_outs() else self.attributes
        _print_group(printer, "ins", self.operands[:count], inner)
        if self.instruction.returns_element:
            printer.print_string(" outs : ")
            printer.print_attribute(self.results[0].type)
        else:
            _print_group(printer, "outs", self.operands[count:], {})
        if not inner:
            printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Attribute] = {}
        operands, results = _parse_group(parser, "ins", attributes), []
        if cls.instruction.returns_element:
            parser.parse_keyword("outs")
            parser.parse_punctuation(":")
            results.append(parser.parse_type())
        else:
            operands += _parse_group(parser, "outs", attributes)
        if len(operands) != len(cls.instruction.operands):
            parser.raise_error(f"{cls.name} takes {', '.join(operand.name for operand in cls.instruction.operands)}")
        attributes |= parser.parse_optional_attr_dict()
        return cls.create(operands=operands, result_types=results, attributes=attributes)


class _SubscriptOp(InstructionOp):
    """Written `pto.name %pointer[%offset] : type -> type`."""

    def print(self, printer: Printer) -> None:
        pointer, offset = self.operands
        printer.print_string(" ")
        printer.print_ssa_value(pointer)
        with printer.in_square_brackets():
            printer.print_ssa_value(offset)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list((pointer.type, self.results[0].type), printer.print_attribute, " -> ")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pointer = parser.parse_operand()
        with parser.in_square_brackets():
            offset = parser.parse_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        check_types(parser, [pointer], [parser.parse_type()])
        parser.parse_punctuation("->")
        return cls.create(operands=[pointer, offset], result_types=[parser.parse_type()], attributes=attributes)


def _print_group(printer: Printer, label: str, operands: Sequence[SSAValue], attributes: dict[str, Attribute]) -> None:
    printer.print_string(f" {label}")
    with printer.in_parens():
        printer.print_list(operands, printer.print_ssa_value)
        printer.print_op_attributes(attributes)
        printer.print_string(" : ")
        printer.print_list([operand.type for operand in operands], printer.print_attribute)


def _parse_group(parser: Parser, label: str, attributes: dict[str, Attribute]) -> list[SSAValue]:
    parser.parse_keyword(label)
    with parser.in_parens():
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_operand)
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        check_types(parser, operands, parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))
    return operands


def _op_class(instruction: Instruction) -> type[InstructionOp]:
    base = _SubscriptOp if instruction.operands[0].kind is Pointer else InstructionOp
    traits = traits_def(MemoryReadEffect()) if instruction.returns_element else traits_def()
    members = {"name": f"pto.{instruction.name}", "instruction": instruction, "traits": traits}
    return type(instruction.name, (base,), members)


INSTRUCTION_OPS = {name: _op_class(instruction) for name, instruction in INSTRUCTIONS.items()}
