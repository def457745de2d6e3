"""The half of Triton's builder that deals with places, functions and control flow."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import triton
from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import FileLineColLoc, FunctionType, SymbolRefAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region

from tilewright import triton_backend
from tilewright.diagnostics import Location, TilewrightError, error
from tilewright.dialects.build import Builder
from tilewright.dialects.common import file_location
from tilewright.dialects.placeholder import placeholder
from tilewright.triton_backend.frontend.handles import (
    BlockHandle,
    FunctionHandle,
    Loc,
    ModuleHandle,
    OpHandle,
    RegionHandle,
    Value,
    unwrap,
)

_LIBRARIES = tuple(package.__path__[0] + os.sep for package in (triton, triton_backend))
InsertionPoint = tuple[Block, Operation | None]


@dataclass
class Context:
    """Shared by the builders of a kernel and of the functions that it calls."""

    user_line: Location | None = None


class StructureBuilder:
    def __init__(self, context: Context) -> None:
        # Triton finds a loop's carried values by comparing handles, which folding would confuse.
        self.context, self.ops = context, Builder(folds=False)

    def unsupported(self, what: str, help: str = "") -> TilewrightError:
        return error("unsupported", f"{what} is not supported", self.context.user_line, help)

    def create_loc(self, file: str, line: int, column: int) -> Loc:
        """Triton's library and ours get no lines, so that their ops take that of the user's call."""
        return Loc(UnknownLoc() if file.startswith(_LIBRARIES) else file_location(file, line, column))

    def create_name_loc(self, name: str, loc: Loc) -> Loc:
        return Loc(loc.place, name)

    def get_loc(self) -> Loc:
        return Loc(self.ops.location)

    def set_loc(self, loc: Loc | str, line: int = 0, column: int = 0) -> None:
        place = self.ops.location = (loc if isinstance(loc, Loc) else self.create_loc(loc, line, column)).place
        if isinstance(place, FileLineColLoc):
            self.context.user_line = Location(place.filename.data, place.line.data)

    def get_insertion_block(self) -> BlockHandle | None:
        """Default arguments are evaluated before there is a function to put them in."""
        return BlockHandle(self.ops.block) if self.ops.block.parent else None

    def get_insertion_point(self) -> InsertionPoint:
        return self.ops.block, self.ops.anchor

    def restore_insertion_point(self, point: InsertionPoint) -> None:
        self.ops.block, self.ops.anchor = point

    def set_insertion_point_to_start(self, handle: BlockHandle) -> None:
        self.ops.at_start(handle.block)

    def set_insertion_point_to_end(self, handle: BlockHandle) -> None:
        self.restore_insertion_point((handle.block, None))

    def create_block(self) -> BlockHandle:
        return self.create_block_with_parent(BlockHandle(self.ops.block).get_parent(), [])

    def create_block_with_parent(self, parent: RegionHandle, types: Sequence[Attribute]) -> BlockHandle:
        parent.region.add_block(block := Block(arg_types=types))
        self.restore_insertion_point((block, None))
        return BlockHandle(block)

    def create_module(self) -> ModuleHandle:
        return ModuleHandle()

    def get_function_ty(self, inputs: Sequence[Attribute], outputs: Sequence[Attribute]) -> FunctionType:
        return FunctionType.from_lists(inputs, outputs)

    def get_or_insert_function(
        self, module: ModuleHandle, name: str, signature: FunctionType, visibility: str, noinline: bool
    ) -> FunctionHandle:
        function = func.FuncOp(name, signature, Region(), "private" if visibility == "private" else None)
        function.location = self.ops.location
        return FunctionHandle(function)

    def call(self, callee: FunctionHandle, arguments: Sequence[Value]) -> OpHandle:
        symbol: dict[str, Attribute] = {"callee": SymbolRefAttr(callee.op.sym_name)}
        return OpHandle(self.ops.op(func.CallOp, unwrap(arguments), callee.op.function_type.outputs.data, (), symbol))

    def ret(self, values: Sequence[Value]) -> None:
        self.ops.op(func.ReturnOp, unwrap(values))

    def create_poison(self, ir_type: Attribute) -> Value:
        return Value(placeholder(self.ops, ir_type).value)

    def create_branch(self, target: BlockHandle, arguments: Sequence[Value]) -> None:
        self.ops.insert(cf.BranchOp(target.block, *unwrap(arguments)))

    def create_cond_branch(self, condition: Value, if_true: BlockHandle, if_false: BlockHandle) -> None:
        branch = self.ops.insert(cf.ConditionalBranchOp(condition.ssa, if_true.block, (), if_false.block, ()))
        branch.location = self.ops.location

    def create_if_op(self, types: Sequence[Attribute], condition: Value, with_else: bool) -> OpHandle:
        return OpHandle(self.ops.op(scf.IfOp, [condition.ssa], types, [Region(Block()), Region(Block())]))

    def create_for_op(self, start: Value, stop: Value, step: Value, carried: Sequence[Value]) -> OpHandle:
        types = [value.get_type() for value in carried]
        body = Region(Block(arg_types=[start.get_type(), *types]))
        return OpHandle(self.ops.op(scf.ForOp, unwrap([start, stop, step, *carried]), types, [body]))

    def create_while_op(self, types: Sequence[Attribute], carried: Sequence[Value]) -> OpHandle:
        return OpHandle(self.ops.op(scf.WhileOp, unwrap(carried), types, [Region(), Region()]))

    def create_condition_op(self, condition: Value, forwarded: Sequence[Value]) -> None:
        self.ops.op(scf.ConditionOp, unwrap([condition, *forwarded]))

    def create_yield_op(self, values: Sequence[Value]) -> None:
        self.ops.op(scf.YieldOp, unwrap(values))
