"""The stages from a hand-written program to machine code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright.diagnostics import TilewrightError, about_kernel, finding_of
from tilewright.dialects.common import to_attribute
from tilewright.dialects.text import to_text
from tilewright.garbage import collector_paused
from tilewright.native.codegen import compile_kernel
from tilewright.native.cpu import host_cpu
from tilewright.native.executable import Executable
from tilewright.passes import pipeline
from tilewright.passes.analysis.provenance import STORAGE
from tilewright.passes.compilation import LAUNCH_TRAITS, Compilation
from tilewright.pto.launching.variants import Program
from tilewright.runtime.cache import remember_code
from tilewright.tools import Tool

if TYPE_CHECKING:
    from tilewright.export.cpp import CppKernel


def _lowered(program: Program, storage: tuple[int, ...]) -> tuple[ModuleOp, func.FuncOp, Compilation]:
    module, compilation = program.module(), Compilation(program.target, multibuffer=program.inserts_sync)
    compilation.inserts_sync = program.inserts_sync
    (kernel,) = pipeline.kernels(module)
    for trait in LAUNCH_TRAITS:
        setattr(compilation, trait, f"tilewright.{trait}" in kernel.attributes)
    if storage:
        kernel.attributes[STORAGE] = to_attribute(storage)
    try:
        with about_kernel(kernel.sym_name.data):
            pipeline.lower_pto(module, compilation)
    except TilewrightError as failure:
        # The passes' own frames would only bury the message.
        raise TilewrightError(finding_of(failure)) from None
    return module, kernel, compilation


@collector_paused()
def text(program: Program, storage: tuple[int, ...]) -> str:
    return to_text(_lowered(program, storage)[0])


@collector_paused()
def cpp(program: Program, storage: tuple[int, ...], entry: str) -> CppKernel:
    from tilewright.export.cpp import to_cpp

    _, kernel, compilation = _lowered(program, storage)
    with about_kernel(kernel.sym_name.data):
        return to_cpp(kernel, compilation, program.names, entry)


def executable(program: Program, storage: tuple[int, ...], tool: Tool) -> Executable:
    _, kernel, compilation = _lowered(program, storage)
    with pipeline.guarding("the code generator", kernel):
        return compile_kernel(kernel, compilation, host_cpu(), remember_code, tool.instrumenter())
