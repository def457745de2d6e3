"""The stages from a `@triton.jit` function to machine code. A launch that hits the cache never imports this."""

from __future__ import annotations

import copy
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources
from xdsl.dialects.builtin import ModuleOp

from tilewright.diagnostics import Finding, TilewrightError, about_kernel, finding_of
from tilewright.dialects.common import to_attribute
from tilewright.dialects.control import functions
from tilewright.dialects.text import to_text
from tilewright.garbage import collector_paused
from tilewright.native.codegen import compile_kernel
from tilewright.native.cpu import host_cpu
from tilewright.native.executable import Executable
from tilewright.passes import lowering, pipeline
from tilewright.passes.analysis.provenance import STORAGE
from tilewright.passes.compilation import Compilation
from tilewright.passes.memory.plan_memory.overflow import Overflow
from tilewright.runtime.cache import remember_code
from tilewright.targets import find_target
from tilewright.tools import Tool
from tilewright.triton_backend.frontend import generate
from tilewright.triton_backend.options import Options

if TYPE_CHECKING:
    from tilewright.export.cpp import CppKernel

_PASSES = {"ttir": pipeline.TO_TTIR, "pto": pipeline.TO_TTIR + pipeline.TO_PTO}
_SMALLEST_BLOCK, _MOST_HALVINGS = 16, 6


class _CapacityError(TilewrightError, OutOfResources):
    """Triton's autotuner passes over a configuration that raises `OutOfResources`."""


class Stages:
    def __init__(
        self,
        src: Any,
        options: Options,
        backend: Any,
        storage: tuple[int, ...],
        huge_tensors: bool,
        tool: Tool = Tool.NONE,
    ) -> None:
        self.src, self.options, self.backend, self.tool = src, options, backend, tool
        self.storage, self.settings = storage, Compilation(find_target(options.arch), options.multibuffer, huge_tensors)
        self.settings.pipelines_cube, self.settings.contracts = options.pipelines_cube, options.contracts

    def _generate(self, src: Any) -> ModuleOp:
        module = generate(src, self.options, self.backend.get_module_map())
        if self.storage:
            functions(module)[0].attributes[STORAGE] = to_attribute(self.storage)
        return module

    def lowered(self, stage: str) -> lowering.Lowered:
        steps = pipeline.probed(_PASSES[stage]) if self.tool is Tool.CHECK else _PASSES[stage]
        return lowering.lower(partial(self._generate, self.src), steps, self.settings)

    @collector_paused()
    def text(self, stage: str) -> str:
        if stage == "linalg":
            from tilewright.export.linalg import to_linalg

            with about_kernel(self.src.name):
                return to_linalg(self._generate(self.src), self.settings)
        return to_text(self.lowered(stage)[0])

    @collector_paused()
    def cpp(self, entry: str) -> CppKernel:
        from tilewright.export.cpp import to_cpp

        module, compilation = self.lowered("pto")
        kernel, kinds = functions(module)[0], self.src.signature
        # A tuple or a descriptor becomes several arguments, which keep the names that the front end gave them.
        is_flat = all(isinstance(kind, str) and not kind.startswith("tensordesc") for kind in kinds.values())
        names = [name for name, kind in kinds.items() if kind != "constexpr"] if is_flat else []
        with about_kernel(self.src.name):
            return to_cpp(kernel, compilation, names, entry)

    def executable(self) -> Executable:
        with about_kernel(self.src.name):
            return self._compile()

    def _compile(self) -> Executable:
        try:
            module, compilation = self.lowered("pto")
        except Overflow as failure:
            raise _CapacityError(self._advised(finding_of(failure), "this can't be split; {}")) from None
        except TilewrightError as failure:
            raise TilewrightError(finding_of(failure)) from None
        if compilation.is_fitted:
            help = "{}. Tilewright can split the blocks, but the vendor's compiler can't"
            compilation.warnings = [self._advised(overflow, help) for overflow in compilation.warnings]
        return compile_kernel(functions(module)[0], compilation, host_cpu(), remember_code, self.tool.instrumenter())

    def _advised(self, overflow: Finding, help: str) -> Finding:
        return overflow._replace(help=help.format(self._block_that_fits() or overflow.help))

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
                if not lowering.attempt(partial(self._generate, trial), _PASSES["pto"], self.settings)[1].warnings:
                    changed = (f"{names[path[0]]}={size}" for path, size in blocks.items() if size != sizes[path])
                    return f"{', '.join(changed)} fits, if a loop or more programs cover the rest"
        return None
