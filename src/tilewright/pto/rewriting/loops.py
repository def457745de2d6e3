"""`for` and `while`, as rewritten Python drives them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.diagnostics import error
from tilewright.dialects import pto
from tilewright.dialects.common import producer
from tilewright.dialects.control import Carry, add_carry, blocks_of, carry_into, set_source, terminator
from tilewright.dialects.fold import constant_of
from tilewright.dtypes import BOOL, F32, INDEX
from tilewright.pto.rewriting.merging import UNSET, Mismatch, as_value, leaves, rebuilt, select, truth
from tilewright.pto.rewriting.scopes import LOST, RESULT, Scope, advancing, empty_body, placed_before
from tilewright.pto.scalars import Scalar, as_index, common_type, convert, is_number, known
from tilewright.pto.tracing import MOST_STEPS, Value, builder, described, misuse

_YIELD, _CONDITION = 1, 2
"""Positions among a carry's sources. The first is its initial value."""


class Range(NamedTuple):
    """A `range` that the chip loops over."""

    start: Any
    stop: Any
    step: Any


@dataclass
class _Slot:
    """One value that a loop carries: what it was before, the same as a run-time value, and the loop's carry for it."""

    first: Any
    model: Value
    carry: Carry


class _Loop(Scope):
    def __init__(self, names: tuple[str, ...], stop_flag: str) -> None:
        """`stop_flag` is the variable that a `break` or `return` sets."""
        super().__init__(names)
        self._stop_flag = stop_flag

    def _has_stopped(self) -> bool:
        self._trace.step()
        return bool(self._stop_flag) and self._frame.f_locals[self._stop_flag] is True

    def _carry_in(self, op: Operation, variables: dict[str, Any]) -> None:
        def slots(first: Any) -> Any:
            if isinstance(first, tuple | list):
                return rebuilt(first, list(map(slots, first)))
            model = as_value(first, [first])
            return _Slot(first, model, add_carry(op, model._ssa))

        self._slots = {}
        # What the body does to a valid region, it does before the next iteration too.
        self._trace.epoch += 1
        with placed_before(op):
            for name, first in variables.items():
                if all(is_number(x) or (isinstance(x, Value) and x._is_in_scope) for x in leaves(first)):
                    self._slots[name] = slots(first)
                elif first is not LOST:
                    self._lose(
                        name, f"the run-time loop at {self._place} assigns it, and can't carry {described(first)}"
                    )

    def _carried(self, outlet: int) -> dict[str, Any]:
        """The variables as a block of the loop gets them, or for the outlet -1 as they are after it."""

        def read(slot: Any) -> Any:
            if not isinstance(slot, _Slot):
                return rebuilt(slot, list(map(read, slot)))
            is_unchanged = outlet == -1 and set(slot.carry.sources[1:]) <= set(slot.carry.outlets)
            return slot.first if is_unchanged else slot.model._as(slot.carry.outlets[outlet])

        values = {name: read(self._slots[name]) if name in self._slots else LOST for name in self.names}
        return values | {RESULT: UNSET}

    def _carry_on(self, inlet: int) -> None:
        """Passes the variables to the block that comes next. One that changed its kind is lost, if nothing read it."""
        variables, broken = self._variables(), {}
        for name, slots in self._slots.items():
            try:
                _feed(slots, variables[name], inlet)
            except Mismatch as reason:
                why = self._trace.lost.get(name) if variables[name] is LOST else None
                broken[name] = why or f"in the run-time loop at {self._place} it is {reason}"
        for name, why in broken.items():
            if any(_is_read(slot.carry) for slot in leaves(self._slots.pop(name))):
                raise error("language", f"{name} can't be carried: {why}", self._place)
            self._lose(name, why)

    def _finish(self) -> None:
        self._carry_on(_YIELD)
        self._close()
        last = self._variables()
        if last.get(RESULT, UNSET) is not UNSET:
            message = "a value can't be returned from inside a run-time loop"
            raise error("unsupported", message, self._place, "keep it in a variable, and break")
        for name in last.keys() - self._slots.keys() - self._trace.lost.keys():
            self._lose(name, f"the run-time loop at {self._place} may not run; give it a value before")
        self._bind(self._carried(-1))


def _is_read(carry: Carry) -> bool:
    """Being passed along by an inner loop or branch doesn't count, as long as nothing reads it there either."""
    loop, seen, pending = carry.outlets[-1].owner, set(carry.outlets), list(carry.outlets)
    while pending:
        for use in pending.pop().uses:
            onward = carry_into(use.operation, use.index)
            if onward and onward.outlets[-1] in seen:
                continue
            if onward is None or onward.outlets[-1].owner is loop:
                return True
            seen.update(onward.outlets)
            pending += onward.outlets
    return False


def _feed(slot: Any, value: Any, inlet: int) -> None:
    if not isinstance(slot, _Slot):
        if type(value) is not type(slot) or len(value) != len(slot):
            raise Mismatch(f"a {type(slot).__name__} of {len(slot)} at first, and then something else")
        for inner, item in zip(slot, value, strict=True):
            _feed(inner, item, inlet)
        return
    model = slot.model
    if isinstance(model, Scalar) and is_number(value) and _can_keep(model, value):
        value = convert(value, model._dtype)
    if isinstance(model, Scalar) != isinstance(value, Scalar) or not (
        type(value) is type(model) and model._merges_with(value)
    ):
        raise Mismatch(f"{described(slot.first)} at first, and then {'unset' if value is LOST else described(value)}")
    set_source(slot.carry, inlet, value._ssa)


def _can_keep(model: Scalar, value: Any) -> bool:
    """Integers wrap into the type that a variable started with. Nothing else may be lost."""
    both = common_type(model, value)
    return both is model._dtype or not (both.is_float or model._dtype is BOOL) or model._dtype is F32


class For(_Loop):
    def __init__(self, names: tuple[str, ...], items: Iterable[Any], stop_flag: str) -> None:
        super().__init__(names, stop_flag)
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._items, Range):
            yield self._start(self._items)
            self._finish()
            return
        for item in advancing(self._items):
            yield item
            if self._has_stopped():
                return

    def _start(self, bounds: Range) -> Scalar:
        start, stop, stride = (convert(bound, INDEX, what="a bound of a range") for bound in bounds)
        if known(stride) == 0:
            raise misuse("the step of a range can't be zero")
        sign = 1 if _is_positive(stride._ssa) else select(stride < 0, -1, 1)
        counts_up = known(sign) == 1
        extents = (start, stop, stride) if counts_up else (0, (stop - start) * sign, stride * sign)
        operands = [as_index(extent, "a bound") for extent in extents]
        op = builder().op(scf.ForOp, operands, (), [empty_body(IndexType())])
        self._carry_in(op, self._variables())
        self._open(body := blocks_of(op)[0])
        self._bind(self._carried(0))
        if not counts_up:
            return start + Scalar(body.args[0]) * sign
        return Scalar(body.args[0], below=known(stop) if known(start) == 0 else None)


def _is_positive(value: SSAValue) -> bool:
    """Enough to see it in the usual steps, such as `pto.get_block_num() * BLOCK`."""
    op = producer(value)
    if op and op.name in ("arith.muli", "arith.addi", "arith.index_cast"):
        return all(map(_is_positive, op.operands))
    return (constant_of(value) or 0) > 0 or isinstance(op, pto.BlockCountOp | pto.SubBlockCountOp)


class While(_Loop):
    """It runs as Python until its condition is first a run-time one. The rest is a loop on the chip."""

    def __init__(self, names: tuple[str, ...], stop_flag: str) -> None:
        super().__init__(names, stop_flag)
        self._op: Operation | None = None
        self._is_over = self._turns_dynamic = False
        self._untested: dict[str, Any] = {}
        """The variables before the last test, which may assign some."""

    def goes_on(self) -> bool:
        """Before each test."""
        emitter = self._trace.builder
        if self._op:
            self._finish()
            return False
        if self._turns_dynamic:
            test = Block()
            self._op = builder().op(scf.WhileOp, (), (), [Region(test), empty_body()])
            with emitter.inside(test):
                emitter.op(scf.ConditionOp, [emitter.constant(False, BOOL)])
            self._carry_in(self._op, self._untested)
            self._open(test)
            self._bind(self._carried(0))
            return True
        self._last = emitter.anchor.prev_op if emitter.anchor else emitter.block.last_op
        self._untested = self._variables()
        return not (self._is_over or self._has_stopped())

    def admits(self, condition: Any) -> bool:
        """After each test: whether to run the body."""
        flag = truth(condition)
        if self._op:
            test, body = blocks_of(self._op)
            terminator(test).operands[0] = convert(flag, BOOL)._ssa
            self._carry_on(_CONDITION)
            self._close()
            self._open(body)
            self._bind(self._carried(1))
            return True
        if isinstance(flag, Scalar):
            self._forget_test()
        self._turns_dynamic, self._is_over = isinstance(flag, Scalar), flag is False
        return flag is True

    def _forget_test(self) -> None:
        """It is about to be made again, inside the loop."""
        block, anchor = self._trace.builder.block, self._trace.builder.anchor
        while (op := anchor.prev_op if anchor else block.last_op) is not self._last and op:
            block.erase_op(op, safe_erase=False)
        for name, value in self._variables().items():
            if self._untested[name] is LOST and isinstance(value, Scalar):
                self._untested[name] = convert(0, value._dtype)


def static_range(*bounds: int) -> range:
    """Like `range`, but the loop is unrolled when the kernel is compiled, and its variable is a Python integer."""
    if len((steps := range(*bounds))[: MOST_STEPS + 1]) > MOST_STEPS:
        raise misuse(
            f"the kernel unrolls to more than {MOST_STEPS:,} steps", "loop over range(), which is not unrolled"
        )
    return steps
