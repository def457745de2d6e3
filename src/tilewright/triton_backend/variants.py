"""The variants of a Triton kernel, and the keys under which the cache holds them."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import triton
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITCallable

from tilewright import settings
from tilewright.check.submissions import Submission, submit
from tilewright.native.executable import Executable
from tilewright.runtime import cache
from tilewright.targets import find_target
from tilewright.triton_backend.dumps import dump
from tilewright.triton_backend.options import Options
from tilewright.triton_backend.signature import GRID_AXES
from tilewright.variants import Variant, Variants

if TYPE_CHECKING:
    from tilewright.export.cpp import CppKernel
    from tilewright.triton_backend.stages import Stages


class TritonVariants(Variants):
    STAGES = ("ttir", "linalg", "pto")
    HEEDS_HUGE_TENSORS = True
    GRID_PARAMETERS = GRID_AXES

    def __init__(self, src: Any, options: Options, backend: Any) -> None:
        self.src, self.options, self._backend = src, options, backend
        super().__init__(find_target(options.arch))

    def stages(self, variant: Variant) -> Stages:
        from tilewright.triton_backend.stages import Stages

        return Stages(self.src, self.options, self._backend, *variant)

    def text(self, stage: str, variant: Variant) -> str:
        return self.stages(Variant(variant.storage, variant.huge_tensors)).text(stage)

    def cpp(self, variant: Variant, entry: str = "") -> CppKernel:
        return self.stages(Variant(variant.storage, variant.huge_tensors)).cpp(entry)

    @property
    def description(self) -> str:
        from tilewright.triton_backend.submitting import variant_of

        return variant_of(self.src, self.options)

    def _executable(self, variant: Variant) -> Executable:
        key = self._key(variant)
        afresh = triton.knobs.compilation.always_compile or settings.dumps_passes(self.src.name)
        try:
            executable = cache.remember(key, lambda: self.stages(variant).executable(), afresh=afresh)
        except OutOfResources:
            submit((self, variant), partial(self._submission, variant, None))
            raise
        if triton.knobs.compilation.dump_ir:
            text_of = partial(self.text, variant=variant)
            dump(executable.name, self.target.name, key, text_of, allows_overlap=bool(variant.storage))
        return executable

    def _key(self, variant: Variant) -> str:
        source = self.src.hash(), list(self.src.signature.items()), _places(self.src)
        return repr((triton.__version__, *source, self.options.hash(), variant))

    def _submission(self, variant: Variant, executable: Executable | None) -> Submission:
        from tilewright.triton_backend.submitting import submission

        convert = partial(self.text, "linalg", variant)
        return submission(self.src, self.options, self._key(variant), convert, executable)


def _places(src: Any) -> list[tuple[str, int]]:
    """Where the kernel and the functions it can call stand. Triton's hash leaves out files, and findings name them."""
    pending = [src.fn, *src.constants.values()]
    found: dict[Any, tuple[str, int]] = {}
    while pending:
        function = getattr(item := pending.pop(), "value", item)
        if isinstance(function, JITCallable) and function not in found:
            code, scope = function.fn.__code__, function.get_capture_scope()
            found[function] = (code.co_filename, code.co_firstlineno)
            named = [scope.get(name) for name in (*code.co_names, *code.co_freevars)]
            modules = [module for module in named if isinstance(module, ModuleType)]
            named += [vars(module).get(name) for module in modules for name in code.co_names]
            pending += [value for value in named if isinstance(value, JITCallable)]
    return list(found.values())
