"""The stages from a `@triton.jit` function to machine code. A launch that hits the cache never imports this."""

from __future__ import annotations

import copy
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources
from xdsl.dialects.builtin import ModuleOp

from tilewright.diagnostics import Finding, TilewrightError, finding_of
from tilewright.dialects.common import to_attribute
from tilewright.dialects.control import functions
from tilewright.dialects.text import to_text
from tilewright.native.codegen import compile_kernel
from tilewright.native.cpu import host_cpu
from tilewright.native.executable import Executable
from tilewright.passes import pipeline
from tilewright.passes.analysis.provenance import STORAGE
from tilewright.passes.compilation import Compilation
from tilewright.passes.fit import LANE_LIMIT
from tilewright.passes.fit.search import first_that_fits
from tilewright.passes.plan_memory import Overflow
from tilewright.runtime.cache import remember_code
from tilewright.targets import find_target
from tilewright.triton_backend.frontend import generate
from tilewright.triton_backend.options import Options

_PASSES = {"ttir": pipeline.TO_TTIR, "pto": pipeline.TO_TTIR + pipeline.TO_PTO}
_SMALLEST_BLOCK, _MOST_HALVINGS = 16, 6


class _CapacityError(TilewrightError, OutOfResources):
    """Triton's autotuner passes over a configuration that raises `OutOfResources`."""

    def __init__(self, finding: Finding) -> None:
        self._finding, self.args = finding, (finding,)

    __reduce__ = Exception.__reduce__


@contextmanager
def _collector_paused() -> Iterator[None]:
    """IR is many small objects that stay alive, and scanning them again and again costs a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Stages:
    def __init__(self, src: Any, options: Options, backend: Any, storage: tuple[int, ...], huge_tensors: bool) -> None:
        self.src, self.options, self.backend = src, options, backend
        self.storage, self.huge_tensors = storage, huge_tensors

    def _lowered(self, stage: str, src: Any, lane_limit: int | None = None) -> tuple[ModuleOp, Compilation]:
        compilation = Compilation(find_target(self.options.arch), self.options.multibuffer, self.huge_tensors)
        module = generate(src, self.options, self.backend.get_module_map())
        settings = {STORAGE: self.storage, LANE_LIMIT: lane_limit}
        functions(module)[0].attributes.update({name: to_attribute(value) for name, value in settings.items() if value})
        pipeline.run(module, _PASSES[stage], compilation)
        return module, compilation

    def fitted(self, stage: str) -> tuple[ModuleOp, Compilation]:
        try:
            return self._lowered(stage, self.src)
        except Overflow as failure:
            overflow = failure
        advice = self._block_that_fits() or finding_of(overflow).help
        try:
            module, compilation = first_that_fits(overflow, partial(self._lowered, stage, self.src))
        except Overflow as failure:
            raise _CapacityError(finding_of(failure)._replace(help=f"this can't be split; {advice}")) from None
        warning = finding_of(overflow)._replace(
            help=f"{advice}. Tilewright can split the blocks, but the vendor's compiler can't"
        )
        compilation.is_fitted, compilation.warnings = True, [warning]
        return module, compilation

    def text(self, stage: str) -> str:
        return to_text(self.fitted(stage)[0])

    def executable(self) -> Executable:
        with _collector_paused():
            try:
                module, compilation = self.fitted("pto")
            except TilewrightError as failure:
                # The passes' frames mean nothing to the user.
                raise failure.with_traceback(None) from None
            return compile_kernel(functions(module)[0], compilation, host_cpu(), remember_code)

    def _block_that_fits(self) -> str | None:
        """Halve the largest constant that looks like a block size until the kernel compiles."""
        names, trial = self.src.fn.arg_names, copy.copy(self.src)
        sizes = {path: value for path, value in self.src.constants.items() if type(value) is int and len(path) == 1}
        blocks = {path: value for path, value in sizes.items() if "BLOCK" in names[path[0]].upper()} or sizes
        for _ in range(_MOST_HALVINGS):
            largest = max(blocks, key=blocks.__getitem__, default=None)
            if largest is None or blocks[largest] <= _SMALLEST_BLOCK:
                return None
            blocks = {**blocks, largest: blocks[largest] // 2}
            trial.constants = self.src.constants | blocks
            with suppress(TilewrightError, CompilationError):
                if not self._lowered("pto", trial)[1].warnings:
                    changed = (f"{names[path[0]]}={size}" for path, size in blocks.items() if size != sizes[path])
                    return f"{', '.join(changed)} fits"
        return None
