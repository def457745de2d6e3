"""`tilewright export`: where the kernels come from."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import tilewright
from tilewright import settings
from tilewright.cli.script import require_program, run_program
from tilewright.diagnostics import Finding, TilewrightError, error, finding_of
from tilewright.export import Exporter
from tilewright.export.files import Destination

if TYPE_CHECKING:
    from xdsl.dialects.func import FuncOp

    from tilewright.passes.compilation import Compilation


class _Variant(NamedTuple):
    kernel: str
    target: str
    texts: Mapping[str, Callable[[], str]]
    """For each format that it has."""
    allows_overlap: bool
    description: str = ""


class _Files(Exporter):
    """What can't be written is kept for the end, and stops neither the script nor the other kernels."""

    def __init__(self, directory: Path, stage: str) -> None:
        super().__init__(directory, stage)
        self._failures: dict[Finding, None] = {}
        self._lock, self._process = threading.Lock(), os.getpid()

    @property
    def failures(self) -> list[Finding]:
        return list(self._failures)

    def take(self, variant: _Variant) -> None:
        kernel, target, texts, allows_overlap, description = variant
        if self.stage not in texts:
            settings.hint(f"{kernel} is written in PTO, so it has no {self.stage}")
            return
        if os.getpid() != self._process:
            # It would number its files as its parent does.
            settings.hint(f"{kernel} was compiled in a child process, so it is not exported")
            return
        with self._lock:
            try:
                self.add(kernel, target, texts[self.stage](), allows_overlap=allows_overlap, variant=description)
            except TilewrightError as failure:
                self._failures[finding_of(failure)] = None


def export_file(emit: str, directory: str, file: str, target: str | None, *, insert_sync: bool) -> None:
    from tilewright.cli.optimize import final_kernels

    if emit not in ("pto", "cpp", "project"):
        raise error("usage", f"a .pto file has no {emit}; only a Triton kernel does")
    kernels = final_kernels(file, target, insert_sync=insert_sync)
    if emit == "project":
        from tilewright.cli.projects import add_kernels
        from tilewright.export.project import Projects

        with _reporting(projects := Projects(Path(directory)), directory, file):
            add_kernels(projects, kernels)
        return
    with _reporting(files := _Files(Path(directory), emit), directory, file):
        for kernel, compilation, text in kernels:
            files.take(_of_file(kernel, compilation, text))


def _of_file(kernel: FuncOp, compilation: Compilation, text: str) -> _Variant:
    from tilewright.export.cpp import to_cpp
    from tilewright.passes.analysis.provenance import STORAGE

    texts = {"pto": lambda: text, "cpp": lambda: to_cpp(kernel, compilation).text}
    return _Variant(kernel.sym_name.data, compilation.target.name, texts, STORAGE in kernel.attributes)


def export_script(emit: str, directory: str, script: str, arguments: list[str], target: str | None) -> None:
    tilewright.activate(target)
    require_program(script, is_module=False)
    # The script may change the working directory.
    folder = Path(directory).absolute()
    if emit == "project":
        from tilewright.cli.projects import recording
        from tilewright.export.project import Projects

        destination: Destination = (projects := Projects(folder))
        watching = recording(projects)
    else:
        destination = files = _Files(folder, emit)
        watching = _writing_kernels(files)
    with _reporting(destination, directory, script), watching:
        run_program(script, arguments, is_module=False)
    # Only a script that has run to its end shows which variants are gone.
    destination.remove_stale()


@contextmanager
def _writing_kernels(files: _Files) -> Iterator[None]:
    from tilewright.variants import Variant, Variants, observing

    def take(kernel: Variants, variant: Variant) -> None:
        texts: dict[str, Callable[[], str]] = {stage: partial(kernel.text, stage, variant) for stage in kernel.STAGES}
        texts["cpp"] = lambda: kernel.cpp(variant).text
        files.take(_Variant(kernel.name, kernel.target.name, texts, bool(variant.storage), kernel.description))

    with observing(take):
        yield


@contextmanager
def _reporting(destination: Destination, directory: str, source: str) -> Iterator[None]:
    """Says what was written and what could not be, however the script ends."""
    try:
        yield
    except SystemExit as early:
        if early.code:
            raise
    finally:
        for path in destination.written:
            print(f"wrote {Path(directory, path.name)}", file=sys.stderr)
        for failure in destination.failures:
            print(failure, file=sys.stderr)
    if destination.failures:
        raise SystemExit(1)
    if not destination.written:
        raise error("export", f"{source} compiled no kernel to export, so there is nothing to write")
