"""The variants of a hand-written kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tilewright.check.submissions import Submission
from tilewright.native.executable import Executable
from tilewright.runtime import cache
from tilewright.targets import Space, Target
from tilewright.variants import Variant, Variants

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from tilewright.export.cpp import CppKernel


class Program(NamedTuple):
    """A kernel as its author wrote it."""

    module: Callable[[], ModuleOp]
    """Makes it afresh. The kernel is its only public function."""
    key: str
    """Equal only for programs that are the same, source locations included."""
    target: Target
    inserts_sync: bool
    names: tuple[str, ...]
    """Of the parameters that a launch gives."""


class PtoVariants(Variants):
    STAGES = ("pto",)

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(program.target)

    def text(self, stage: str, variant: Variant) -> str:
        from tilewright.pto.launching import stages

        return stages.text(self._program, variant.storage)

    def cpp(self, variant: Variant, entry: str = "") -> CppKernel:
        from tilewright.pto.launching import stages

        return stages.cpp(self._program, variant.storage, entry)

    def _executable(self, variant: Variant) -> Executable:
        def build() -> Executable:
            from tilewright.pto.launching import stages

            return stages.executable(program, variant.storage, variant.tool)

        program = self._program
        return cache.remember(repr(("pto", program.key, program.target.name, program.inserts_sync, variant)), build)

    def _submission(self, variant: Variant, executable: Executable) -> Submission:
        return Submission(self.name, self.target.name, executable.location, executable.buffer_bytes.get(Space.UB, 0))
