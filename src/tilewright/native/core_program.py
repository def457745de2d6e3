"""One core's program as a function that the scheduler can leave and resume.

It is a state machine: values that outlive a suspension live in the task's frame, and the function starts by jumping
to where it left off. That needs no stack of its own, no assembly and no system call.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects import func, scf
from xdsl.dialects.arith import ConstantOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import arith, pto
from tilewright.dialects.common import PtoPointer, dtype_of, location_of
from tilewright.dialects.control import terminator, walk
from tilewright.dialects.fold import constant_of
from tilewright.dialects.pto.cross_core import ALL_OF_A_KIND
from tilewright.dialects.pto.directives import KERNEL_KIND
from tilewright.dialects.pto.hooks import HookOp
from tilewright.native import faults
from tilewright.native.abi import FRAME_OFFSET, FaultKind, Launch, Status, Task, TileRecord
from tilewright.native.arithmetic import scalars
from tilewright.native.arithmetic.numbers import storage_type
from tilewright.native.cpu import Cpu
from tilewright.native.emit import LONG, POINTER, Function, Type, Value
from tilewright.native.executable import Site
from tilewright.native.helpers import Routine
from tilewright.native.helpers.operands import buffer_start
from tilewright.native.suspension import Suspensions
from tilewright.targets import Core, Space, Target

Words = tuple[Value, ...]
"""A PTO value: one scalar, a tile's record, a region and an offset, or those with a view's sizes and strides."""
Rules = dict[type[Operation], Callable[["CoreProgram", Any], Words | None]]
"""How to build each kind of op. A rule gives the op's one result, or defines them itself."""
Shortcuts = Mapping[Operation, Callable[["CoreProgram"], None]]
"""Other ways to build some ops, which have the same effect."""
CHANGING_TILES = (pto.AssignOp, pto.ScaleAddressOp, pto.SetValidShapeOp)
_ITERATIONS_PER_TURN = 256


class Linkage:
    """What the programs of one kernel have in common."""

    def __init__(self, module: Any, target: Target, cpu: Cpu) -> None:
        self.module, self.target, self.cpu = module, target, cpu
        self.sites: list[Site] = []
        self.helpers: dict[str, Routine] = {}
        self.records: dict[Hashable, Any] = {}
        self.frame_bytes, self.polls = 0, False

    def uses(self, helper: Routine) -> str:
        self.helpers.setdefault(name := helper.name, helper)
        return name


def word_types(ir_type: Attribute) -> list[Type]:
    if isinstance(ir_type, pto.TileType | pto.IdArrayType):
        return [POINTER]
    if isinstance(ir_type, PtoPointer | pto.ViewType):
        return [POINTER] + [LONG] * (1 if isinstance(ir_type, PtoPointer) else 1 + 2 * len(ir_type.shape))
    if isinstance(ir_type, pto.AsyncHandleType):
        return [LONG] if isinstance(ir_type, pto.AsyncEventType) else []
    return [storage_type(dtype_of(ir_type))]


def own_ops(block: Block, core: Core) -> list[Operation]:
    ops: list[Operation] = []
    for op in block.ops:
        if not isinstance(op, pto.SectionOp):
            ops.append(op)
        elif op.CORE is core:
            ops += own_ops(op.body.block, core)
    return ops


class CoreProgram:
    PARAMETERS: tuple[Type, ...] = (POINTER,)

    def __init__(self, linkage: Linkage, core: Core, rules: Rules, shortcuts: Shortcuts) -> None:
        self.linkage, self.core, self._rules, self._shortcuts = linkage, core, rules, shortcuts
        self.f = Function(linkage.module, core.value, LONG, self.PARAMETERS)
        self.task = self.f.arguments[0]
        self.launch, self.slot = self.task.follow(Task.launch), self.task.follow(Task.slot)
        self._registers: dict[SSAValue, Words] = {}
        self._in_frame: dict[SSAValue, int] = {}
        self._frame_end = FRAME_OFFSET
        self._failures: dict[FaultKind, tuple[Any, Any]] = {}
        self._state: dict[Hashable, tuple[int, int]] = {}

    def build(self, kernel: func.FuncOp) -> None:
        f, ops, everything = self.f, own_ops(kernel.body.block, self.core), walk(kernel)
        self.has_peer = KERNEL_KIND not in kernel.attributes
        """Whether a block has both kinds of core."""
        self.changes_tiles = any(isinstance(op, CHANGING_TILES) for op in everything)
        self.has_hooks = any(isinstance(op, HookOp) for op in everything)
        self.meets_other_blocks = any(map(_meets_other_blocks, everything))
        self._suspensions = Suspensions(ops)
        setup, start = f.block(), f.block()
        self._dispatch = f.builder.switch(self.task[Task.resume_point].ir, setup)
        f.builder.position_at_end(start)
        offset, arguments = 0, self.launch.follow(Launch.arguments)
        for argument in kernel.args:
            types = word_types(argument.type)
            if argument.uses:
                self.define(argument, _load(arguments + offset, types))
            offset += 8 * len(types)
        self._emit(ops)
        if self.meets_other_blocks:
            self.finished(self.core).exchange("add", f.long(1), "seq_cst")
        f.finish(Status.DONE)
        f.builder.position_at_end(setup)
        for offset, size in self._state.values():
            f.fill(self.task + offset, 0, size)
        f.builder.branch(start)
        self.linkage.frame_bytes = max(self.linkage.frame_bytes, self._frame_end - FRAME_OFFSET)

    def _emit(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            if isinstance(op, ConstantOp | scf.YieldOp | scf.ConditionOp | func.ReturnOp):
                continue
            if op in self._suspensions.giving_way:
                self._give_way()
            if shortcut := self._shortcuts.get(op):
                shortcut(self)
            else:
                self.emit(op)

    def emit(self, op: Operation) -> None:
        if control := _CONTROL.get(type(op)):
            control(self, op)
        elif (words := self._compute(op)) is not None:
            self.define(op.results[0], words)

    def _compute(self, op: Operation) -> Words | None:
        if isinstance(op, arith.SelectOp):
            sides = zip(self.words(op.operands[1]), self.words(op.operands[2]), strict=True)
            return tuple(self.scalar(op.operands[0]).where(*side) for side in sides)
        if op.name in arith.OPS:
            return (scalars.evaluate(op, list(map(self.scalar, op.operands)), self.linkage.cpu),)
        self._check_operands(op)
        rule = next(self._rules[kind] for kind in type(op).__mro__ if kind in self._rules)
        return rule(self, op)

    def _check_operands(self, op: Operation) -> None:
        for bound in op.bounds(self.linkage.target) if isinstance(op, pto.DirectiveOp) else ():
            if constant_of(bound.value) is not None and bound.problem() is None:
                continue
            number = self.scalar(bound.value).resized(LONG)
            checks = [(number.below(bound.most + 1), bound.out_of_range)]
            if bound.multiple > 1:
                checks.append(((number % bound.multiple).eq(0), bound.misaligned))
            for holds, describe in checks:
                kind, message = describe("{value}")
                self.require(holds, FaultKind.ASSERTION, self.site(op, message, kind), number)
        if not isinstance(op, pto.AssignOp | pto.ScaleAddressOp | pto.SetValidShapeOp | pto.GetValidShapeOp):
            for tile in (operand for operand in op.operands if isinstance(operand.owner, pto.DeclareTileOp)):
                site = self.site(op, "uses a declared tile that has not been given an address", "illegal")
                self.require(self.scalar(tile)[TileRecord.pitch].ne(0), FaultKind.ASSERTION, site)

    def words(self, value: SSAValue) -> Words:
        if value in self._registers:
            return self._registers[value]
        if value in self._in_frame:
            return _load(self.task + self._in_frame[value], word_types(value.type))
        number = constant_of(value)
        assert number is not None
        return (scalars.constant(self.f, number, dtype_of(value.type)),)

    def scalar(self, value: SSAValue) -> Value:
        return self.words(value)[0]

    def define(self, value: SSAValue, words: Words) -> None:
        is_constant = all(isinstance(word.ir, ir.Constant | ir.GlobalValue) for word in words)
        if not is_constant and self._suspensions.outlives_one(value):
            self._assign([value], [words])
        else:
            self._registers[value] = words

    def reserve(self, size: int) -> int:
        """The offset, from the task, of new room in the frame."""
        self._frame_end += size
        return self._frame_end - size

    def room(self, size: int) -> Value:
        """The address of new bytes that last as long as the program."""
        return self.task + self.reserve(size)

    def buffer(self, space: Space) -> Value:
        return buffer_start(self.task, space)

    def call(self, routine: Routine, result: Type, *arguments: Value | int) -> Value:
        return self.f.call(self.linkage.uses(routine), result, *arguments)

    def state(self, name: Hashable, size: int) -> Value:
        """The address of bytes in the frame that several ops share. They are zero when a block starts."""
        if name not in self._state:
            self._state[name] = self.reserve(size), size
        return self.task + self._state[name][0]

    def finished(self, core: Core) -> Value:
        """The address of the count of the launch's cores of this kind that have finished."""
        return self.launch.field(Launch.finished_cube if core is Core.CUBE else Launch.finished_vector)

    def _assign(self, values: Sequence[SSAValue], contents: Sequence[Words]) -> None:
        """Values that control flow merges always live in the frame."""
        for value, words in zip(values, contents, strict=True):
            if value not in self._in_frame:
                self._in_frame[value] = self.reserve(8 * len(words))
            for position, word in enumerate(words):
                self.task[self._in_frame[value] + 8 * position] = word

    def _pass(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        self._assign(targets, [self.words(source) for source in sources])

    def _carry(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue], inner: int) -> None:
        """To a loop's next iteration. That overwrites the frame from `inner` on, so tiles made there are moved."""
        contents, size = [self.words(source) for source in sources], ctypes.sizeof(TileRecord)
        tiles = [number for number, source in enumerate(sources) if isinstance(source.type, pto.TileType)]
        records = [_load(contents[number][0], [LONG] * (size // 8)) for number in tiles]
        copies = [self.task + self.reserve(size) for _ in tiles]
        moved: list[tuple[Value, Value]] = []
        for number, fields, copy in zip(tiles, records, copies, strict=True):
            for position, field in enumerate(fields):
                copy[8 * position] = field
            (record,) = contents[number]
            offset = record.cast("ptrtoint", LONG) - self.task.cast("ptrtoint", LONG)
            place = (offset - inner).below(self._frame_end - inner).where(copy, record)
            # A tile that is carried twice stays one handle.
            for other_offset, other_place in moved:
                place = offset.eq(other_offset).where(other_place, place)
            moved.append((offset, place))
            contents[number] = (place,)
        self._assign(targets, contents)

    def site(self, op: Operation, description: str, kind: str = "") -> Value:
        self.linkage.sites.append(Site(location_of(op), description, kind))
        return self.f.long(len(self.linkage.sites) - 1)

    def require(self, condition: Value, kind: FaultKind, site: Value, culprit: Value | int = 0) -> None:
        """Unless the condition holds, report and end the program."""
        f, builder = self.f, self.f.builder
        if kind not in self._failures:
            with builder.goto_block(f.block()):
                self._failures[kind] = where, what = builder.phi(LONG), builder.phi(LONG)
                faults.report(self.task, Value(f, where), kind, offset=Value(f, what))
                f.finish(Status.DONE)
        for merged, value in zip(self._failures[kind], (site, f.long(culprit)), strict=True):
            merged.add_incoming(value.ir, builder.block)
        builder.cbranch(condition.ir, onward := f.block(), self._failures[kind][0].parent)
        builder.position_at_end(onward)

    def advise(self, condition: Value, site: Value, culprit: Value | int = 0) -> None:
        """Unless the condition holds, report and go on."""
        with self.f.when(~condition, likely=False):
            faults.report(self.task, site, FaultKind.MISUSE, offset=culprit)

    def resume_point(self) -> Callable[[Status], None]:
        """Marks this place. The result suspends the task so that it comes back here."""
        number, block = len(self._dispatch.cases) + 1, self.f.block()
        self._dispatch.add_case(LONG(number), block)
        self.f.builder.branch(block)
        self.f.builder.position_at_end(block)

        def suspend(status: Status) -> None:
            self.task[Task.resume_point] = number
            self.linkage.polls |= status is Status.POLLING
            self.f.finish(status)

        return suspend

    def _give_way(self) -> None:
        must_yield = self.reserve(8)
        self.task[must_yield] = self.launch[Launch.is_shuffled]
        suspend = self.resume_point()
        with self.f.when(self.task[must_yield].ne(0)):
            self.task[must_yield] = 0
            suspend(Status.PREEMPTED)

    def _take_turns(self, loop: Operation, status: Status) -> None:
        if loop in self._suspensions.watched:
            suspend = self.resume_point()
            self.task[Task.iterations] = count = self.task[Task.iterations] + 1
            phase = count
            if status is Status.POLLING and self.has_hooks:
                # Others get in early, so that one block doesn't take all the work from a queue. Resuming counts too.
                phase = self.launch[Launch.keeps_in_step].eq(0).where(count & (count - 1), ~count & 1)
            with self.f.when((phase & (_ITERATIONS_PER_TURN - 1)).eq(0)):
                if status is Status.POLLING:
                    self.task[Task.waiting_site] = self.site(loop, f"a {self.core.value} core polls")
                suspend(status)

    def _for(self, op: scf.ForOp) -> None:
        body = op.body.block
        counter, *carried = body.args
        if constant_of(op.step) is None:
            site = self.site(op, "the loop's step is {value}; it must be positive", "illegal")
            step = self.scalar(op.step)
            ends = (step > 0) | (self.scalar(op.lb) >= self.scalar(op.ub))
            self.require(ends, FaultKind.ASSERTION, site, step.resized(LONG))
        self._pass([op.lb, *op.iter_args], body.args)
        inner = self._frame_end
        with self.f.repeat(lambda: self.scalar(counter) < self.scalar(op.ub)):
            self._emit(own_ops(body, self.core))
            self._carry(terminator(body).operands, carried, inner)
            self._assign([counter], [(self.scalar(counter).intrinsic("sadd.sat", self.scalar(op.step)),)])
            self._take_turns(op, Status.PREEMPTED)
        self._pass(carried, op.results)

    def _while(self, op: scf.WhileOp) -> None:
        test, body = op.before_region.block, op.after_region.block

        def condition() -> Value:
            self._emit(own_ops(test, self.core))
            goes_on, *forwarded = terminator(test).operands
            self._pass(forwarded, body.args)
            return self.scalar(goes_on)

        self._pass(op.arguments, test.args)
        inner = self._frame_end
        with self.f.repeat(condition):
            self._emit(own_ops(body, self.core))
            self._carry(terminator(body).operands, test.args, inner)
            self._take_turns(op, Status.POLLING if any(map(_reads_memory, walk(op))) else Status.PREEMPTED)
        self._pass(body.args, op.results)

    def _if(self, op: scf.IfOp) -> None:
        def side(blocks: Sequence[Block]) -> None:
            for block in blocks:
                self._emit(own_ops(block, self.core))
                self._pass(terminator(block).operands, op.results)

        self.f.either(self.scalar(op.cond), lambda: side(op.true_region.blocks), lambda: side(op.false_region.blocks))


def _reads_memory(op: Operation) -> bool:
    return isinstance(op, pto.InstructionOp | pto.AtomicOp | pto.SignalTestOp) and bool(op.results)


def _meets_other_blocks(op: Operation) -> bool:
    return isinstance(op, pto.SyncAllOp) or (isinstance(op, pto.CrossSetOp) and op.mode == ALL_OF_A_KIND)


def _load(start: Value, types: Sequence[Type]) -> Words:
    return tuple((start + 8 * position).load(word) for position, word in enumerate(types))


_CONTROL: dict[type[Operation], Callable[[CoreProgram, Any], None]] = {
    scf.ForOp: CoreProgram._for,
    scf.WhileOp: CoreProgram._while,
    scf.IfOp: CoreProgram._if,
}
