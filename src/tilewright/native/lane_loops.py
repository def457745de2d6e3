"""Loops over a block's lanes on the scalar unit, as optimised functions of their own.

A kernel's code is not optimised, and these loops would be most of its time. Whatever one takes from around it, its
tiles' addresses too, comes in a list of words, so equal loops share their code.
"""

from __future__ import annotations

import ctypes
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from llvmlite import ir
from xdsl.dialects import func, scf
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import arith, pto
from tilewright.dialects.common import dtype_of
from tilewright.dialects.control import SCALAR_LOOP, ancestors, is_inside, walk
from tilewright.dialects.fold import constant_of, known_integers
from tilewright.isa.tiles import Layout
from tilewright.native import faults
from tilewright.native.abi import Region, Status, TileRecord
from tilewright.native.arithmetic.numbers import storage_type
from tilewright.native.core_program import CHANGING_TILES, CoreProgram, Linkage, Shortcuts, Words, word_types
from tilewright.native.cpu import Cpu, object_code
from tilewright.native.emit import LONG, POINTER, Type, Value, Variable, new_module
from tilewright.native.helpers import Routine
from tilewright.native.helpers.operands import buffer_start
from tilewright.native.memory import bounds
from tilewright.native.ops import RULES
from tilewright.native.ops.instructions import call_helper
from tilewright.native.suspension import Suspensions
from tilewright.targets import Space

FEWEST_LANES = 64
"""A shorter loop wouldn't pay for its compilation."""
_FINISHED = -1
"""What a loop returns unless a fault has ended the program."""
_PLAIN: tuple[type[Operation], ...] = (
    *(ConstantOp, UnrealizedConversionCastOp, scf.IfOp, scf.YieldOp),
    *(pto.AllocTileOp, pto.ReinterpretOp, pto.AddPointerOp, pto.CastPointerOp, pto.MakeViewOp, pto.PartitionOp),
    *(pto.FlagOp, pto.BarrierOp, pto.FlushOp, pto.FenceOp, pto.AtomicOp),
    *(pto.INSTRUCTION_OPS[name] for name in ("tgetval", "tsetval", "load_scalar", "tstore")),
)


def lane_loops_in(kernel: func.FuncOp, taken: Shortcuts) -> Shortcuts:
    """Those with no op that `taken` builds. None can be suspended, so not in a kernel that reaches other ranks."""
    ops, loops = walk(kernel), dict[Operation, Callable[[CoreProgram], None]]()
    if any(isinstance(op, (*CHANGING_TILES, pto.RemoteOp)) for op in ops):
        return {}
    for loop in ops:
        if isinstance(loop, scf.ForOp) and SCALAR_LOOP in loop.attributes and loops.keys().isdisjoint(ancestors(loop)):
            nest = (loop, *walk(loop))
            if all(_is_plain(op) and op not in taken for op in nest) and _lanes(loop) >= FEWEST_LANES:
                loops[loop] = partial(_call, loop)
    return loops


def _is_plain(op: Operation) -> bool:
    if op.regions and any(isinstance(result.type, pto.TileType) for result in op.results):
        return False
    if isinstance(op, scf.ForOp):
        return None not in known_integers(op.operands[:3])
    return isinstance(op, _PLAIN) or op.name in arith.OPS


def _lanes(loop: scf.ForOp) -> int:
    start, stop, _ = known_integers(loop.operands[:3])
    inner = (_lanes(op) for op in loop.body.block.ops if isinstance(op, scf.ForOp))
    return ((stop or 0) - (start or 0)) * max(inner, default=1)


class LaneLoop(NamedTuple):
    """It takes the task and the list of words."""

    name: str
    text: str

    def compile(self, cpu: Cpu) -> bytes:
        return object_code(self.text, cpu, optimize=True, vectorize=True)


def _call(loop: scf.ForOp, program: CoreProgram) -> None:
    f, inner = program.f, _LoopProgram(program, loop)
    routine = inner.routine()
    words = program.room(8 * max(len(inner.taken), len(inner.given)))
    for position, word in enumerate(inner.taken):
        words[8 * position] = word
    with f.when(program.call(routine, LONG, program.task, words).ne(_FINISHED), likely=False):
        f.finish(Status.DONE)
    places = (words + 8 * position for position in range(len(inner.given)))
    for result in loop.results:
        program.define(result, tuple(next(places).load(word) for word in word_types(result.type)))


class _LoopProgram(CoreProgram):
    PARAMETERS = (POINTER, POINTER)

    def __init__(self, outer: CoreProgram, loop: scf.ForOp) -> None:
        shortcuts = {op: partial(_ACCESSES[op.name], op) for op in walk(loop) if op.name in _ACCESSES}
        super().__init__(Linkage(new_module(), outer.linkage.target, outer.linkage.cpu), outer.core, RULES, shortcuts)
        self._outer, self._loop, self._suspensions, self.changes_tiles = outer, loop, Suspensions([]), False
        self._variables: dict[SSAValue, list[Variable]] = {}
        self._captured: dict[Hashable, Value] = {}
        self.taken: list[Value] = []
        """The list of words, as values of the outer program."""
        self.given: list[Value] = []
        """What replaces them in the end: the loop's results."""
        self._first_site = len(outer.linkage.sites)

    def routine(self) -> LaneLoop:
        self.emit(self._loop)
        self.given = [word for result in self._loop.results for word in self.words(result)]
        for position, word in enumerate(self.given):
            self.f.arguments[1][8 * position] = word
        self.f.finish(_FINISHED)
        text = str(self.linkage.module)
        name = f"lanes.{hashlib.sha256(text.encode()).hexdigest()[:24]}"
        return LaneLoop(name, text.replace(self.f.ir.get_reference(), f'@"{name}"'))

    @contextmanager
    def _on_entry(self) -> Iterator[None]:
        """What is read there is read once. Within the loop, any store might have changed it."""
        builder, self.f.builder = self.f.builder, self.f.prologue
        yield
        self.f.builder = builder

    def _take(self, word: Value) -> Value:
        self.taken.append(word)
        with self._on_entry():
            return (self.f.arguments[1] + 8 * (len(self.taken) - 1)).load(word.ir.type)

    def _once(self, key: Hashable, word: Callable[[], Value]) -> Value:
        if key not in self._captured:
            self._captured[key] = self._take(word())
        return self._captured[key]

    def words(self, value: SSAValue) -> Words:
        if value in self._variables:
            return tuple(variable.value for variable in self._variables[value])
        if value not in self._registers and constant_of(value) is None:
            assert not is_inside(value, self._loop)
            words = tuple(map(self._take, self._outer.words(value)))
            self._registers[value] = (self._copied(words[0]),) if isinstance(value.type, pto.TileType) else words
        return super().words(value)

    def _copied(self, record: Value) -> Value:
        copy = self.room(size := ctypes.sizeof(TileRecord))
        with self._on_entry():
            for offset in range(0, size, 8):
                copy[offset] = record[offset]
        return copy

    def define(self, value: SSAValue, words: Words) -> None:
        self._registers[value] = words

    def _assign(self, values: Sequence[SSAValue], contents: Sequence[Words]) -> None:
        for value, words in zip(values, contents, strict=True):
            if value not in self._variables:
                self._variables[value] = list(map(Variable, words))
            for variable, word in zip(self._variables[value], words, strict=True):
                variable.value = word

    def room(self, size: int) -> Value:
        room = self.f.prologue.alloca(ir.ArrayType(LONG, size // 8))
        room.type = POINTER
        return Value(self.f, room)

    def buffer(self, space: Space) -> Value:
        return self._once(space, lambda: buffer_start(self._outer.task, space))

    def site(self, op: Operation, description: str, kind: str = "") -> Value:
        self._outer.site(op, description, kind)
        first = self._once("first site", lambda: self._outer.f.long(self._first_site))
        return first + (len(self._outer.linkage.sites) - 1 - self._first_site)

    def call(self, routine: Routine, result: Type, *arguments: Value | int) -> Value:
        """By its address, as helpers are not linked to one another."""
        words, outer = list(map(self.f.long, arguments)), self._outer
        callee = outer.f.declared(outer.linkage.uses(routine), result, [word.ir.type for word in words])
        address = self._once(routine.name, lambda: outer.f.write(LONG, f"ptrtoint ptr {callee.get_reference()} to i64"))
        return self.f.call_at(address, result, *words)


def _load(op: pto.InstructionOp, program: CoreProgram) -> None:
    """Here and below, the helper is left with what lies outside the pointer's own allocation."""
    (region, start), dtype = program.words(op.operands[0]), dtype_of(op.results[0].type)
    offset = start + program.scalar(op.operands[1]) * dtype.size
    element = Variable(program.f.constant(0, storage_type(dtype)))

    def at_once() -> None:
        element.value = (region.follow(Region.base) + offset).load(storage_type(dtype))

    def with_care() -> None:
        (element.value,) = call_helper(program, op) or ()

    program.f.either(bounds.holds(region, offset, offset + dtype.size, writes=False), at_once, with_care, likely=True)
    program.define(op.results[0], (element.value,))


def _store(op: pto.InstructionOp, program: CoreProgram) -> None:
    tile, view, use = pto.tile_of(op.operands[0]), op.operands[1], op.use(program.linkage.target.arch)
    is_one_element = isinstance(view.type, pto.ViewType) and view.type.shape == tile.valid == (1, 1)
    is_copy = tile.space is Space.UB and tile.layout is Layout.ND and use.modes["atomicType"] == "atomic_none"
    if not (is_one_element and is_copy):
        program.emit(op)
        return
    region, offset, *_ = program.words(view)

    def at_once() -> None:
        lane = program.buffer(Space.UB) + program.scalar(op.operands[0])[TileRecord.address]
        (region.follow(Region.base) + offset).store(lane.load(storage_type(tile.dtype)))
        faults.note_write(program.task, region)

    is_inside = bounds.holds(region, offset, offset + tile.dtype.size, writes=True)
    program.f.either(is_inside, at_once, partial(program.emit, op), likely=True)


_ACCESSES: dict[str, Callable[..., None]] = {"pto.load_scalar": _load, "pto.tstore": _store}
