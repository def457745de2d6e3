"""Turns a final program into one that calls the monitor at each of its steps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from tilewright.check.instrument import describing
from tilewright.check.instrument.describing import Fields
from tilewright.check.instrument.tainting import Tainted, derives, is_offset_arithmetic
from tilewright.check.monitor.sites import ALL_PIPES, SCALAR_PIPE, Channel, Rule
from tilewright.check.plan import Plan, Step
from tilewright.dialects import arith, pto
from tilewright.dialects.build import Builder, Operand, Term, replace
from tilewright.dialects.common import DTYPES, is_pointer, location_of, setting, shaped
from tilewright.dialects.control import CONTROL, SCALAR_LOOP, Carry, add_carry, ancestors, carries, set_source, walk
from tilewright.dialects.marks import Mark
from tilewright.dialects.pto.cross_core import ALL_OF_A_KIND, BOTH_VECTORS, PARTICIPANTS
from tilewright.dialects.pto.hooks import HookOp, ProbeOp
from tilewright.dialects.pto.instructions import operand_type
from tilewright.dtypes import I8, I64
from tilewright.isa.declaration import Reach
from tilewright.isa.tiles import Pointer
from tilewright.passes.analysis.addressing import can_overflow
from tilewright.passes.analysis.polls import Polls, as_a_wait
from tilewright.passes.analysis.provenance import Provenance, may_alias
from tilewright.passes.compilation import TAKES_GRID
from tilewright.targets import PIPE_NUMBERS, Arch, Core

_SCALAR_RULES = {
    **{f"{stem}i": rule for stem, rule in (describing.ARITHMETIC_RULES | describing.BIT_RULES).items()},
    **dict.fromkeys(("shrsi", "shrui"), Rule.SHIFT_RIGHT),
    **dict.fromkeys(("extui", "trunci", "bitcast"), Rule.BITWISE),
    "extsi": Rule.SIGN_EXTEND,
    "select": Rule.SELECT,
}
_CHANNELS = {ALL_OF_A_KIND: Channel.ALL_OF_A_KIND, BOTH_VECTORS: Channel.BOTH_VECTORS}
_PRINTS = (pto.PrintOp, pto.PrintScalarOp, pto.PrintTileOp)


def instrument(kernel: func.FuncOp, arch: Arch) -> Plan:
    return _Instrumenter(kernel, arch).run()


class _Instrumenter:
    def __init__(self, kernel: func.FuncOp, arch: Arch) -> None:
        self.kernel, self.arch, self.ops, self.builder = kernel, arch, walk(kernel), Builder()
        self.tainted, self.polls = Tainted(self.ops), Polls(kernel, self.ops)
        self.zero = self.builder.at_start(kernel.body.block).constant(0, I64).value
        self.taints: dict[SSAValue, SSAValue] = {}
        self.twins: list[tuple[Carry, Carry]] = []
        """Each value that control flow passes on and that can have a taint, with the new one that passes on that."""
        self.steps: list[Step] = []

    def run(self) -> Plan:
        signals = self._signals()
        self.builder.location = self.kernel.location
        self._hook("begin", self.kernel)
        for op in self.ops:
            self.builder.before(op)
            self._visit(op)
        for carry, twin in self.twins:
            for inlet, source in enumerate(carry.sources):
                set_source(twin, inlet, self._taint(source))
        return Plan(self.steps, signals)

    def _signals(self) -> frozenset[int]:
        provenance = Provenance(self.kernel)
        watched = frozenset().union(
            *(provenance.origins(op.operands[0]) for op in (*self.polls.acquiring, *self.polls.waits))
        )
        pointers = filter(is_pointer, self.kernel.args)
        return frozenset(pointer.index for pointer in pointers if may_alias(provenance.origins(pointer), watched))

    def _taint(self, value: SSAValue) -> SSAValue:
        return self.taints.get(value, self.zero)

    def _hook(
        self, callee: str, op: Operation, words: Sequence[Operand] = (), arguments: Sequence[Fields] = (), **fields: int
    ) -> SSAValue:
        fields.setdefault("pipe", SCALAR_PIPE)
        name = setting(op, SCALAR_LOOP) or setting(op, "part_of", op.name)
        self.steps.append(Step(location_of(op), name, fields, list(arguments)))
        return self.builder.value(HookOp, words, shaped(I64), callee=callee, site=len(self.steps) - 1).value

    def _with_taints(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """A tile needs none, as its taints are in the shadow."""
        words: list[SSAValue] = []
        for value in values:
            words += [value] if isinstance(value.type, pto.TileType) else [value, self._taint(value)]
        return words

    def _visit(self, op: Operation) -> None:
        if isinstance(op, pto.InstructionOp):
            self._instruction(op)
        elif isinstance(op, pto.AtomicOp):
            self._atomic(op)
        elif isinstance(op, pto.NotifyOp | pto.SignalWaitOp | pto.SignalTestOp):
            self._signal(op)
        elif isinstance(op, pto.AsyncCopyOp):
            self._async_copy(op)
        elif isinstance(op, ProbeOp):
            self._probe(op)
        elif derives(op):
            if op.results[0] in self.tainted.any:
                self.taints[op.results[0]] = self._derived(op)
        elif isinstance(op, func.ReturnOp):
            self._hook("end", self.kernel)
        else:
            for value in _deciding(op):
                if value in self.tainted.undefined:
                    self._hook("decide", op, [self._taint(value)])
            if isinstance(op, CONTROL):
                self._control(op)
            else:
                self._synchronising(op)

    def _control(self, op: Operation) -> None:
        if SCALAR_LOOP in op.attributes and not any(SCALAR_LOOP in outer.attributes for outer in ancestors(op)):
            self._hook("scalar_loop", op)
        for carry in carries(op):
            if carry.outlets[0] in self.tainted.any:
                self.twins.append((carry, twin := add_carry(op, self.zero)))
                self.taints.update(zip(carry.outlets, twin.outlets, strict=True))
        if isinstance(op, scf.ForOp) and op.lb in self.taints:
            self.taints[op.body.block.args[0]] = self.taints[op.lb]

    def _watching(self, op: Operation) -> Fields:
        return {
            "acquires": op in self.polls.acquiring,
            "watches": op in self.polls.watching,
            "never_flushes": self.polls.never_flushes(op),
        }

    def _instruction(self, op: pto.InstructionOp) -> None:
        use = op.use(self.arch)
        fields, arguments = describing.describe(use)
        fields |= self._watching(op)
        fields |= {
            "is_shared": Mark.SHARED.is_in(op.location),
            "is_offset": is_offset_arithmetic(op, self.arch),
            "checks_indices": TAKES_GRID not in self.kernel.attributes,
        }
        words = self._with_taints(op.counted) + self._compared_with(op, fields)
        taint = self._hook(describing.hook_for(use, fields, arguments), op, words, arguments, **fields)
        self.taints.update(dict.fromkeys(op.results, taint))

    def _compared_with(self, op: Operation, fields: Fields) -> list[SSAValue]:
        """For a poll that is as good as a wait, one more word. The hook moves to where that is known."""
        if op not in self.polls.acquiring or (wait := as_a_wait(op)) is None:
            return []
        self.builder.before(next(iter(op.results[0].uses)).operation)
        fields["comparison"], other_side = wait
        return [other_side]

    def _arguments(self, values: Sequence[SSAValue]) -> list[Fields]:
        return describing.with_words([describing.layout_of(operand_type(value)) for value in values])

    def _atomic(self, op: pto.AtomicOp) -> None:
        values, fields = [op.pointer, op.result, *op.operands[1:]], self._watching(op)
        arguments = self._arguments(values)
        arguments[0] |= {"writes": True, "reads": op.kind not in ("xchg", "cas")}
        self.builder.after(op)
        words = self._with_taints(values) + self._compared_with(op, fields)
        self.taints[op.result] = self._hook(
            "atomic", op, words, arguments, is_in_order=True, comes_after=True, **fields
        )

    def _signal(self, op: pto.NotifyOp | pto.SignalWaitOp | pto.SignalTestOp) -> None:
        values = [op.signal, op.value, *(op.results or [self.builder.constant(1, I64).value])]
        if isinstance(op, pto.NotifyOp):
            callee, fields = "notify", {"comes_after": 1, "notifies": 1, "replaces": int(not op.adds)}
        else:
            callee, fields = "await_signals", {"watches": 1, "comparison": op.outcomes}
        self.builder.after(op)
        self._hook(callee, op, self._with_taints(values), self._arguments(values), is_in_order=True, **fields)

    def _async_copy(self, op: pto.AsyncCopyOp) -> None:
        source, result = arguments = self._arguments(values := [op.src, op.dst])
        source |= {"reads": True, "reach": Reach.SAME}
        result |= {"writes": True, "reach": Reach.SAME}
        bits = dict.fromkeys(("bits", "source_bits"), 8 * source["size"])
        region = {"rows": 0, "cols": 1, "depth": -1, "row_parts": 1, "col_parts": 1}
        self._hook("copy_async", op, self._with_taints(values), arguments, rule=Rule.BITWISE, **region, **bits)

    def _probe(self, op: ProbeOp) -> None:
        if op.kind == "offsets":
            taint = self._hook("probe_offsets", op, op.operands)
        else:
            taint = self._hook("probe_lanes", op, self._with_taints(op.operands), self._arguments(op.operands))
        zero = self.builder.constant(0, I64).value
        if op.kind == "offsets":
            self.taints[zero] = taint
        replace(op, *[zero] * len(op.results))

    def _derived(self, op: Operation) -> SSAValue:
        """The taint of a pure op's result."""
        name = arith.mnemonic(op) if op.name in arith.OPS else "bitcast"
        rule = _SCALAR_RULES.get(name, Rule.MIX)
        is_offset = can_overflow(op) and op.results[0] in self.tainted.addressing
        kinds = [DTYPES.get(value.type) for value in (op.operands[-1], op.results[0])]
        source_bits, bits = (kind.bits if kind else I64.bits for kind in kinds)
        tainted = [self._taint(value) for value in op.operands if value in self.taints]
        if bits == I64.bits and rule not in (Rule.SELECT, Rule.AND, Rule.OR, Rule.MULTIPLY):
            # Of so wide a value all bits are tainted or none, and any one origin will do.
            return reduce(Term.max, map(self.builder, tainted or [self.zero])).value
        words = [
            word for value in op.operands for word in (value if value.type in DTYPES else self.zero, self._taint(value))
        ]
        words += [self.zero] * (4 - len(words))
        return self._hook("derive", op, words, rule=rule, is_offset=is_offset, bits=bits, source_bits=source_bits)

    def _synchronising(self, op: Operation) -> None:
        """Most hooks come after their op, which checks its id and does the waiting."""
        builder = self.builder
        if isinstance(op, pto.SyncAllOp):
            kinds = PARTICIPANTS[op.core_type]
            fields: dict[str, Any] = {"joins_cubes": Core.CUBE in kinds, "joins_vectors": Core.VECTOR in kinds}
            fields["barrier"] = list(PARTICIPANTS).index(op.core_type) + len(PARTICIPANTS) * bool(op.operands)
            self._hook("arrive", op, **fields)
        builder.after(op)
        if isinstance(op, pto.SyncAllOp):
            self._hook("leave", op, **fields)
        elif isinstance(op, pto.FlagOp):
            source, target = (PIPE_NUMBERS[pipe] for pipe in op.pipes)
            event = op.dynamic_event or builder.index(op.event or 0)
            self._hook("set_flag" if op.sets else "wait_flag", op, [event], pipe=source, other_pipe=target)
        elif isinstance(op, pto.CrossCoreOp):
            on_a2a3 = _CHANNELS.get(op.mode if isinstance(op, pto.CrossSetOp) else -1, Channel.CUBE_AND_BOTH_VECTORS)
            channel = on_a2a3 if self.arch is Arch.A2A3 else Channel.CUBE_AND_EACH_VECTOR
            callee = "set_event" if isinstance(op, pto.CrossSetOp) else "wait_event"
            event = builder.index(op.event or 0)
            self._hook(callee, op, [op.dynamic_event or event], pipe=PIPE_NUMBERS[op.pipe], channel=channel)
        elif isinstance(op, pto.TokenOp):
            token = op.dynamic_token or builder.index(op.token or 0)
            self._hook("take_token" if op.takes else "release_token", op, [token], pipe=PIPE_NUMBERS[op.pipe])
        elif isinstance(op, pto.BarrierOp | pto.PrintTileOp):
            self._hook("barrier", op, pipe=PIPE_NUMBERS[op.pipe] if isinstance(op, pto.BarrierOp) else ALL_PIPES)
        elif isinstance(op, pto.AsyncQueryOp) and (op.result.uses or "wait" in op.name):
            self._hook("await_copy", op, [op.event])
        elif isinstance(op, pto.FenceOp):
            self._hook("fence", op)
        elif isinstance(op, pto.FlushOp) and op.address:
            line = describing.with_words([describing.layout_of(Pointer(I8))])
            self._hook("flush_line", op, [op.address, self.zero], line, is_in_order=True, is_cached=True)
        elif isinstance(op, pto.FlushOp):
            self._hook("flush_all", op)


def _deciding(op: Operation) -> Sequence[SSAValue]:
    """The operands that steer the program."""
    if isinstance(op, scf.ForOp):
        return op.operands[:3]
    if isinstance(op, scf.ConditionOp):
        return op.operands[:1]
    return () if isinstance(op, (scf.WhileOp, scf.YieldOp, *_PRINTS)) else op.operands
