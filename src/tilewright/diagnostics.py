"""Findings and errors, with the source lines they point at."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning"]
_LIBRARIES = ("tilewright", "triton", "contextlib")
_TRITONS_BINDER = "dynamic_func"
"""Triton generates this function, so its frames belong to no package."""


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        relative = os.path.relpath(self.file) if os.path.isabs(self.file) else self.file
        return f"{self.file if relative.startswith('..') else relative}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()


class Note(NamedTuple):
    """A source line, and what to know about it."""

    location: Location
    message: str = ""


class Finding(NamedTuple):
    """What happened, where (the first note), and what to do."""

    kind: str
    message: str
    notes: tuple[Note, ...] = ()
    help: str = ""
    severity: Severity = "error"
    kernel: str = ""
    count: int = 0  # type: ignore[assignment]
    """How often it happened in one launch; 0 for what the compiler found."""

    def __str__(self) -> str:
        return self.text(lambda role, text: text)

    def text(self, paint: Callable[[str, str], str]) -> str:
        """`paint` takes the role of a piece of text and the text, and may colour it."""
        heading = paint(self.severity, f"{self.severity}[{self.kind}]")
        lines = [f"{heading}: {paint('message', self.message)}"]
        for location, message in self.notes:
            parts = (paint("place", str(location)), location.text, message and paint("note", message))
            lines.append("  " + "   ".join(filter(None, parts)))
        if self.help:
            lines.append(f"  {paint('help', 'help')}: {self.help}")
        return "\n".join(lines)


class TilewrightError(Exception):
    """A fault in the user's kernel, arguments or settings. The message names the source line."""

    def __init__(self, finding: Finding) -> None:
        self._finding = finding._replace(severity="error")
        self.args = (str(self._finding),)

    def __str__(self) -> str:
        return str(self._finding)

    def __reduce__(self) -> tuple[Any, ...]:
        """`args` has only the message, from which no constructor could make it again."""
        return _blank, (type(self), *self.args), vars(self)


def _blank(kind: type[TilewrightError], *args: object) -> TilewrightError:
    return kind.__new__(kind, *args)


def finding_of(failure: TilewrightError) -> Finding:
    return failure._finding


kernel_failure_listeners: list[Callable[[TilewrightError], None]] = []


@contextmanager
def about_kernel(name: str) -> Iterator[None]:
    """Around the compiling of a kernel, which an error then names."""
    try:
        yield
    except TilewrightError as failure:
        failure._finding = failure._finding._replace(kernel=failure._finding.kernel or name)
        for listener in kernel_failure_listeners:
            listener(failure)
        raise


def caller() -> Location | None:
    """The user's line that is running now."""
    frame: Any = sys._getframe()
    while frame and (frame.f_code.co_name == _TRITONS_BINDER or _package_of(frame) in _LIBRARIES):
        frame = frame.f_back
    return frame and Location(frame.f_code.co_filename, frame.f_lineno)


def _package_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def notes_at(location: Location | None) -> tuple[Note, ...]:
    return (Note(location),) if location else ()


def error(kind: str, message: str, at: Location | None = None, help: str = "") -> TilewrightError:
    return TilewrightError(Finding(kind, message, notes_at(at), help))


def wrong_argument(message: str, help: str = "") -> TilewrightError:
    return error("argument", message, caller(), help)


def format_bytes(count: int) -> str:
    return f"{count} bytes" if count < 1024 else f"{round(count / 1024, 2):g} KiB"
