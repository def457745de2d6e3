"""`tilewright export --emit project`: where the kernels and their launches come from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from xdsl.dialects.func import FuncOp

from tilewright import settings
from tilewright.cli.supervising import own_rank
from tilewright.diagnostics import error
from tilewright.export.cpp import to_cpp
from tilewright.export.project import Projects, Recorder, Source
from tilewright.passes.compilation import Compilation
from tilewright.tools import Tool
from tilewright.variants import Variant, Variants, observing


def add_kernels(projects: Projects, kernels: Iterable[tuple[FuncOp, Compilation, str]]) -> None:
    """Those of a `.pto` file, which has no launches."""
    for kernel, compilation, _ in kernels:
        source = Source(kernel.sym_name.data, compilation.target, partial(to_cpp, kernel, compilation, ()))
        projects.add_without_data(source)


@contextmanager
def recording(projects: Projects) -> Iterator[None]:
    """A kernel that is never launched gets a project without data, unless only an autotuner compiled it."""
    if own_rank() is not None:
        raise error(
            "usage", "a project holds all ranks, so export it without mpiexec", help="the ranks are then threads"
        )
    recorder = Recorder(projects)
    sources: dict[Variants, dict[Variant, Source]] = {}
    compiled_by_user: list[Variants] = []

    def know(kernel: Variants, variant: Variant) -> None:
        source = Source(kernel.name, kernel.target, partial(kernel.cpp, variant), variant.storage, kernel.description)
        source = sources.setdefault(kernel, {}).setdefault(variant._replace(tool=Tool.NONE), source)
        # That one leaves out the arithmetic.
        if variant.tool is not Tool.TIMING:
            recorder.know(kernel.get(variant), source)
        if not settings.is_muted():
            compiled_by_user.append(kernel)

    def add_unlaunched() -> None:
        for kernel in compiled_by_user:
            if recorder.launched.isdisjoint(own := list(sources[kernel].values())):
                projects.add_without_data(own[0])

    try:
        with observing(know), recorder.watching():
            yield
    except SystemExit as early:
        if not early.code:
            add_unlaunched()
        raise
    else:
        add_unlaunched()
