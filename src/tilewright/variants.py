"""A kernel's machine code, in each variant that its launches need. Triton kernels and PTO kernels share this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tilewright import dtypes, settings
from tilewright.check.submissions import Submission, submit
from tilewright.diagnostics import Finding, caller, notes_at
from tilewright.forking import holds_off_forks
from tilewright.gathering import is_any_open
from tilewright.native.executable import Executable
from tilewright.runtime.launch import LoadedKernel
from tilewright.runtime.storages import Storages
from tilewright.targets import Target
from tilewright.tools import Tool

if TYPE_CHECKING:
    from tilewright.export.cpp import CppKernel

MOST_BLOCKS = dtypes.I32.highest
_NO_TOOL = Tool.NONE


class Variant(NamedTuple):
    """What a launch can change about the code, beyond the types of its tensors."""

    storage: tuple[int, ...] = ()
    """If a tensor that is written shares its storage: for each parameter, the first with the same storage.

    Inserted flags, and the copies that native code leaves out, depend on it.
    """
    huge_tensors: bool = False
    tool: Tool = Tool.NONE


class Variants(ABC):
    """Of one kernel. The first is compiled at once. What users hold keeps this private."""

    STAGES: ClassVar[tuple[str, ...]]
    """Those that `text` takes."""
    HEEDS_HUGE_TENSORS: ClassVar[bool] = False
    GRID_PARAMETERS: ClassVar[int] = 0
    """How many of the last parameters a variant's `storage` leaves out."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.loaded: dict[tuple[tuple[int, ...], bool, Tool], LoadedKernel] = {}
        self.first = self._load(Variant(tool=Tool.current())).executable
        parameters = self.first.parameters
        self._storages = Storages(parameters[: len(parameters) - self.GRID_PARAMETERS])

    @abstractmethod
    def text(self, stage: str, variant: Variant) -> str: ...

    @abstractmethod
    def cpp(self, variant: Variant, entry: str = "") -> CppKernel: ...

    @property
    def description(self) -> str:
        """What tells it from other kernels that are compiled from the same function."""
        return ""

    @abstractmethod
    def _executable(self, variant: Variant) -> Executable:
        """From the cache, if it is there."""

    @abstractmethod
    def _submission(self, variant: Variant, executable: Executable) -> Submission: ...

    def get(self, variant: Variant) -> LoadedKernel:
        return self.loaded.get(variant) or self._load(variant)

    def for_launch(self, values: Sequence[Any]) -> LoadedKernel:
        """Every launch comes through here, so a plain tuple stands for the variant."""
        (storage, is_huge), is_watched = self._storages.survey(values), is_any_open()
        variant = storage, is_huge and self.HEEDS_HUGE_TENSORS, Tool.current() if is_watched else _NO_TOOL
        loaded = self.loaded.get(variant) or self._load(Variant(*variant))
        # Again, as the process may have become strict, or a check have begun, since the kernel was compiled.
        for warning in loaded.executable.warnings:
            settings.warn(warning)
        if is_watched:
            submit((self, variant), partial(self._submission, Variant(*variant), loaded.executable))
        return loaded

    def warn_of_grid(self, excess: str, help: str) -> None:
        message = f"{self.name} is launched with {excess}"
        settings.warn(Finding("grid-limit", message, notes_at(caller()), help, kernel=self.name, count=1))

    @holds_off_forks
    def _load(self, variant: Variant) -> LoadedKernel:
        loaded = variant.tool.load(self._executable(variant))
        for warning in loaded.executable.warnings:
            settings.warn(warning)
        self.loaded[variant], self.name = loaded, loaded.executable.name
        for observer in _observers:
            observer(self, variant)
        return loaded


_observers: list[Callable[[Variants, Variant], None]] = []


@contextmanager
def observing(observer: Callable[[Variants, Variant], None]) -> Iterator[None]:
    """It is told of every variant that this process compiles or takes from the cache."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)
