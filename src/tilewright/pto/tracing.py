"""The state of a kernel while its Python body runs, and the values that stand for what the chip will compute."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NoReturn, Self

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import TilewrightError, caller, error
from tilewright.dialects.build import Builder
from tilewright.dialects.common import file_location, location_of
from tilewright.pto.rewriting.watching import Watch
from tilewright.targets import Target

MOST_STEPS = 200_000
"""Operations and unrolled iterations in one kernel."""


@dataclass
class Trace:
    builder: Builder
    target: Target
    places_tiles: bool
    root: FrameType
    """The frame that calls the kernel's function."""
    watches: list[Watch] = field(default_factory=list)
    """One for each run-time loop or branch that is being recorded. If any remains at the end, an exception left it."""
    left: dict[FrameType, list[Operation]] = field(default_factory=dict)
    """For each running function, the sections that it has returned from."""
    unreadable: set[CodeType] = field(default_factory=set)
    """Functions that run as plain Python, as their source can't be found."""
    steps: int = 0
    epoch: int = 0
    """Grows whenever a valid region may have changed."""
    lost: dict[str, str] = field(default_factory=dict)
    """Why a variable has no value, after control flow could not carry it."""

    def step(self) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS:
            help = "does a loop never end? One on a run-time condition, or over range(), is not unrolled"
            raise misuse(f"the kernel unrolls to more than {MOST_STEPS:,} steps", help)


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    token = _current.set(trace)
    try:
        yield
    finally:
        _current.reset(token)


def is_tracing() -> bool:
    return _current.get() is not None


def current() -> Trace:
    if (trace := _current.get()) is None:
        raise misuse("this can be called only inside a @pto.jit kernel")
    return trace


def builder() -> Builder:
    """What it makes next stands at the user's line."""
    trace = current()
    trace.step()
    if place := caller():
        trace.builder.location = file_location(*place)
    return trace.builder


def misuse(message: str, help: str = "", kind: str = "language") -> TilewrightError:
    return error(kind, message, caller(), help)


def checked(op_class: type[Operation], operands: Sequence[SSAValue], *results: Attribute, **settings: Any) -> Operation:
    """Adds an op, and reports what its own verifier finds wrong with it."""
    for name, value in settings.items():
        if not isinstance(value, int | str | tuple | Attribute | None):
            raise misuse(f"{name} must be known when the kernel is compiled, but is {described(value)}")
    op = builder().op(op_class, operands, results, (), None, **settings)
    try:
        op.verify_()
    except VerifyException as failure:
        raise misuse(f"{op.name}: {failure}", kind="illegal") from None
    return op


def described(thing: Any) -> str:
    if isinstance(thing, Value):
        return str(thing)
    if isinstance(thing, type):
        return f"{thing.__module__}.{thing.__name__}".removeprefix("builtins.")
    if isinstance(thing, int | float | str | None):
        return repr(thing)
    kind = type(thing).__name__
    return f"{'an' if kind[0] in 'AEIOaeio' or kind == 'ndarray' else 'a'} {kind}"


class Value:
    """Something that only the running kernel knows.

    Users hold these objects, so an underscore here and in the subclasses means private to `tilewright.pto`.
    """

    def __init__(self, value: SSAValue) -> None:
        self._value = value

    def __repr__(self) -> str:
        return f"<{self}>"

    def __str__(self) -> str:
        return f"a value of type {self._value.type}"

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not getattr(getattr(type(self), name, None), "fset", None):
            self._refuse(f"has no attribute {name} that can be set")
        super().__setattr__(name, value)

    def __bool__(self) -> bool:
        self._refuse("has no truth value")

    def _refuse(self, what: str, help: str = "") -> NoReturn:
        raise misuse(f"{self} {what}", help)

    @property
    def _is_in_scope(self) -> bool:
        owner = self._value.owner
        home, block = owner if isinstance(owner, Block) else owner.parent, current().builder.block
        return home is not None and home.is_ancestor(block)

    @property
    def _ssa(self) -> SSAValue:
        """The value, as an operand of the next op. It is an error if it is out of scope there."""
        if not self._is_in_scope:
            owner = self._value.owner
            made = location_of(owner if isinstance(owner, Operation) else owner.parent_op())
            help = "make it before that block, or pass it out in a variable that has a value before"
            self._refuse(f"from {made} is used outside the kernel, loop, branch or section that made it", help)
        return self._value

    def _as(self, value: SSAValue) -> Self:
        """One like this, for a value that control flow passes along."""
        return type(self)(value)

    def _merges_with(self, other: Value) -> bool:
        return self._value.type == other._value.type
