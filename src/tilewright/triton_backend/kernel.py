"""A compiled Triton kernel, as Triton's launcher and its users see it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import index
from types import SimpleNamespace
from typing import Any

from triton.compiler import ASTSource, make_backend
from triton.runtime.driver import driver

from tilewright import settings
from tilewright.diagnostics import caller, error, wrong_argument
from tilewright.targets import DATA_BUFFERS, MAX_GRID
from tilewright.tools import Tool
from tilewright.triton_backend.options import Options
from tilewright.triton_backend.signature import GRID_AXES, Signature
from tilewright.triton_backend.variants import TritonVariants
from tilewright.variants import MOST_BLOCKS, Variant


def compile(src: Any, target: Any = None, options: Mapping[str, Any] | None = None, **unused: object) -> CompiledKernel:
    if not isinstance(src, ASTSource):
        raise error("unsupported", "only @triton.jit functions can be compiled, not IR files", caller())
    for name, kind in src.signature.items():
        if "fp64" in str(kind):
            raise error("unsupported", f"{name} is fp64, which Ascend doesn't have", caller(), "convert it to float32")
    backend = make_backend(target or driver.active.get_current_target())
    return CompiledKernel(src, backend.parse_options(dict(options or {})), backend)


class CompiledKernel:
    """Its public attributes have the names of Triton's own class."""

    # What Triton and its tutorials read from a GPU kernel.
    function = packed_metadata = None
    n_regs, n_spills = 1, 0

    def __init__(self, src: Any, options: Options, backend: Any) -> None:
        self._variants = TritonVariants(src, options, backend)
        executable = self._variants.first
        self.src, self.name, self.asm = src, executable.name, _Texts(self._variants)
        # For the autotuner.
        self._warnings, self._communicates = executable.warnings, executable.communicates
        # A compiled kernel may be called without its constexprs, and with or without what Triton has specialised.
        declared = {param.name for param in src.fn.params if param.is_constexpr}
        passed = {name: kind for name, kind in src.signature.items() if name not in declared}
        given = {name: kind for name, kind in src.signature.items() if kind != "constexpr"}
        self._signatures = {len(kinds): Signature(kinds) for kinds in (given, passed, src.signature)}
        public = {name: value for name, value in vars(options).items() if not name.startswith("_")}
        self.metadata = SimpleNamespace(
            **{**public, "name": self.name, "target": backend.target, "shared": 0},
            fitted=executable.is_fitted,
            buffer_bytes={space.name: executable.buffer_bytes.get(space, 0) for space in DATA_BUFFERS},
        )

    def _stores_when_only_timed(self) -> bool:
        return self._variants.get(Variant(tool=Tool.TIMING)).executable.stores

    def _init_handles(self) -> None:
        """Triton's tutorials call this to have a kernel loaded, which this one already is."""

    def launch_metadata(self, grid: Sequence[int], stream: int, *arguments: Any) -> None:
        # Triton ignores further axes, and FlagGems pads its grids with them.
        if not 0 < len(grid) <= GRID_AXES and set(grid[GRID_AXES:]) != {1}:
            raise wrong_argument(
                f"a grid has at most three axes, not {len(grid)}" if len(grid) else "the grid is empty"
            )

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def runner(*arguments: Any, stream: object = None) -> None:
            self.launch_metadata(grid, 0)
            self._signature_for(arguments).check_types(arguments)
            self._launch((*grid, 1, 1)[:3], arguments, stream)

        return runner

    def run(self, *everything: Any) -> None:
        """Triton passes the grid, six things that only a GPU needs, then the kernel's arguments."""
        self._launch(everything[:3], everything[9:])

    def _signature_for(self, arguments: Sequence[Any]) -> Signature:
        if signature := self._signatures.get(len(arguments)):
            return signature
        raise wrong_argument(f"{self.name} takes {min(self._signatures)} arguments, not {len(arguments)}")

    def _launch(self, grid: Sequence[Any], arguments: Sequence[Any], stream: object = None) -> None:
        grid, signature = self._checked(grid), self._signature_for(arguments)
        values = signature.values(arguments)
        loaded = self._variants.for_launch(values)
        values += grid
        programs, name_program = grid[0] * grid[1] * grid[2], partial(_name_program, grid)
        loaded.launch(programs, values, signature.names, name_program, stream=stream, owners=arguments)

    def _checked(self, given: Sequence[Any]) -> tuple[int, int, int]:
        try:
            grid = x, y, z = index(given[0]), index(given[1]), index(given[2])
        except TypeError:
            raise wrong_argument(f"a grid is made of integers, not {tuple(given)}") from None
        if x | y | z < 0 or (programs := x * y * z) > MOST_BLOCKS:
            raise wrong_argument(f"the grid {grid} must have from 0 to {MOST_BLOCKS:,} programs")
        if programs > MAX_GRID and not settings.is_on("TRITON_ALL_BLOCKS_PARALLEL"):
            help = "use larger blocks, loop within each program, or set TRITON_ALL_BLOCKS_PARALLEL=1"
            self._variants.warn_of_grid(f"{programs:,} programs; the vendor's Triton takes {MAX_GRID:,}", help)
        return grid


def _name_program(grid: Sequence[int], block: int) -> str:
    ids = (block % grid[0], block // grid[0] % grid[1], block // grid[0] // grid[1])
    return f"program {ids[0] if grid[1:] == (1, 1) else ids}"


class _Texts(Mapping[str, str]):
    """`kernel.asm`. The cache holds only machine code, so a text is compiled again when it is asked for."""

    def __init__(self, variants: TritonVariants) -> None:
        self._variants = variants

    def __iter__(self) -> Iterator[str]:
        return iter(("ttir", "pto"))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, stage: str) -> str:
        # Not every kernel has Linalg, so it is only there for the asking.
        if stage not in self._variants.STAGES:
            raise KeyError(stage)
        return self._variants.text(stage, Variant())
