"""The `pto` ops that order pipes and cores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common import (
    Setting,
    defined_ops,
    require_settings,
    setting,
    to_attribute,
)
from tilewright.dialects.pto.types import KEYWORDS, TileType
from tilewright.targets import Pipe


def _parse_word(parser: Parser, kind: str, choices: Sequence[str]) -> str:
    """`<WORD>`, or in full `#pto.kind<WORD>`."""
    attribute = parser.parse_optional_attribute()
    word = attribute.data if isinstance(attribute, KEYWORDS[kind]) else KEYWORDS[kind].parse_parameter(parser)
    if word not in choices:
        parser.raise_error(f"expected one of {', '.join(choices)}")
    return word


def _parse_pipe(parser: Parser) -> Attribute:
    return to_attribute(_parse_word(parser, "pipe", [pipe.value for pipe in Pipe]))


def _require_pipes(op: IRDLOperation, *names: str) -> None:
    for name in names:
        if setting(op, name) not in [pipe.value for pipe in Pipe]:
            raise VerifyException(f"the attribute {name} must name a pipe")


class FlagOp(IRDLOperation):
    """One end of an event between two pipes of a core. The `_dyn` forms take the id as an operand."""

    dynamic_event = opt_operand_def(IndexType)
    event = Setting[int | None]()

    def verify_(self) -> None:
        if (self.dynamic_event is None) == self.name.endswith("_dyn"):
            raise VerifyException("the `_dyn` forms, and only they, take the id as an operand")
        if self.dynamic_event is None:
            require_settings(self, event=int)
        _require_pipes(self, "source", "target")

    @property
    def pipes(self) -> tuple[Pipe, Pipe]:
        return Pipe(setting(self, "source")), Pipe(setting(self, "target"))

    @property
    def sets(self) -> bool:
        return self.name.startswith("pto.set")

    def print(self, printer: Printer) -> None:
        with printer.in_square_brackets():
            printer.print_string("".join(f"<{pipe.value}>, " for pipe in self.pipes))
            if self.dynamic_event:
                printer.print_ssa_value(self.dynamic_event)
            else:
                printer.print_string(f"<EVENT_ID{self.event}>")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = {}
        with parser.in_square_brackets():
            for end in ("source", "target"):
                attributes[end] = _parse_pipe(parser)
                parser.parse_punctuation(",")
            if cls.name.endswith("_dyn"):
                return cls.create(operands=[parser.parse_operand()], attributes=attributes)
            word = _parse_word(parser, "event", [f"EVENT_ID{event}" for event in range(8)])
            return cls.create(attributes={**attributes, "event": to_attribute(int(word[-1]))})


FLAG_OPS: dict[str, type[FlagOp]] = {
    name: irdl_op_definition(type(name, (FlagOp,), {"name": f"pto.{name}"}))
    for name in ("set_flag", "wait_flag", "set_flag_dyn", "wait_flag_dyn")
}


class _OnPipeOp(IRDLOperation):
    def verify_(self) -> None:
        _require_pipes(self, "pipe")

    @property
    def pipe(self) -> Pipe:
        return Pipe(setting(self, "pipe"))


@irdl_op_definition
class BarrierOp(_OnPipeOp):
    name = "pto.barrier"

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.pipe.value}>")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(attributes={"pipe": _parse_pipe(parser)})


class CrossCoreOp(_OnPipeOp):
    """One end of an event between a cube core and its vector cores.

    On A2/A3 the cube's end stands for both vector cores. On A5 the cube adds 16 to the id to reach the second.
    Until flags are inserted, `guards` names a tile that the other core writes between the two ends.
    """

    guards = opt_operand_def(TileType)
    event = Setting[int]()

    def verify_(self) -> None:
        super().verify_()
        require_settings(self, event=int)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.pipe.value}>, {self.event}")
        if self.guards:
            printer.print_string(" guards ")
            printer.print_ssa_value(self.guards)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pipe = _parse_pipe(parser)
        parser.parse_punctuation(",")
        event = to_attribute(parser.parse_integer())
        guards = [parser.parse_operand()] if parser.parse_optional_keyword("guards") else []
        return cls.create(operands=guards, attributes={"pipe": pipe, "event": event})


@irdl_op_definition
class CrossSetOp(CrossCoreOp):
    name = "pto.sync.set"


@irdl_op_definition
class CrossWaitOp(CrossCoreOp):
    name = "pto.sync.wait"


OPS = [*defined_ops(globals()), *FLAG_OPS.values()]
