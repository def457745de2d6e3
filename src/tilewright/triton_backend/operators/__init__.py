"""What each of Triton's operators becomes on a chip, found by compiling it."""

from __future__ import annotations

import linecache
import warnings
from functools import cache
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.compiler.errors import CompilationError

from tilewright.diagnostics import TilewrightError
from tilewright.dialects.control import functions
from tilewright.passes.analysis.fallbacks import scalar_fallbacks
from tilewright.runtime.cache import remember
from tilewright.targets import Target
from tilewright.triton_backend.compiler import BACKEND_NAME
from tilewright.triton_backend.operators.probes import KERNEL, SIGNATURE, TYPES
from tilewright.triton_backend.stages import Stages

TILE, SCALAR, UNSUPPORTED = "tile", "scalar", "-"


def support(line: str, type_name: str, target: Target) -> str:
    """For one of the `PROBES` and one of the `TYPES`."""
    key = ("operator", triton.__version__, line, type_name, target.arch)
    return remember(repr(key), lambda: _support(line, type_name, target))


def _support(line: str, type_name: str, target: Target) -> str:
    backend = make_backend(GPUTarget(BACKEND_NAME, target.name, 0))
    source = ASTSource(_kernel(line), {"p": f"*{TYPES[type_name]}", **SIGNATURE}, {"FORMAT": type_name})
    try:
        with warnings.catch_warnings(action="ignore"):
            module, _ = Stages(source, backend.parse_options({"debug": True}), backend, (), False).lowered("pto")
    except (TilewrightError, CompilationError):
        return UNSUPPORTED
    return SCALAR if scalar_fallbacks(functions(module)[0], target.arch) else TILE


@cache
def _kernel(line: str) -> Any:
    """Triton reads a function's source through `linecache`."""
    file, text = f"<probe of {line}>", KERNEL.format(line=line)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(text, file, "exec"), namespace)
    return namespace["probe"]
