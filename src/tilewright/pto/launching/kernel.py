"""A hand-written PTO kernel, compiled and ready to launch."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tilewright.diagnostics import wrong_argument
from tilewright.pto.launching.arguments import converters
from tilewright.pto.launching.variants import Program, PtoVariants
from tilewright.targets import MAX_GRID
from tilewright.variants import MOST_BLOCKS, Variant


class Kernel:
    """`kernel[blocks](arguments)` runs it. Pointers take NumPy arrays, torch tensors or their addresses."""

    def __init__(self, program: Program) -> None:
        self._variants, self._names = PtoVariants(program), program.names
        parameters = self._variants.first.parameters
        self._all_names = program.names + ("the grid",) * (len(parameters) - len(program.names))
        self._converters = converters(parameters, self._all_names)

    @property
    def name(self) -> str:
        return self._variants.name

    @property
    def target(self) -> str:
        """The chip that it was compiled for."""
        return self._variants.target.name

    def mlir_text(self) -> str:
        """The program that runs, with every address and flag in place, as `.pto` text."""
        return self._variants.text("pto", Variant())

    def __repr__(self) -> str:
        return f"<PTO kernel {self.name}({', '.join(self._names)}) for {self.target}>"

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise wrong_argument(f"give the number of blocks first, as in {self.name}[1](...)")

    def __getitem__(self, grid: int | tuple[int] | tuple[int, object]) -> Callable[..., None]:
        """The number of blocks may be followed by a stream. On the default one, a launch has ended when it returns."""
        blocks, stream = self._blocks(grid), grid[-1] if isinstance(grid, tuple) and len(grid) > 1 else None
        return lambda *arguments, **named: self._launch(blocks, stream, arguments, named)

    def _blocks(self, grid: Any) -> int:
        if type(grid) is int and 0 <= grid <= MAX_GRID:
            return grid
        count, *rest = grid if isinstance(grid, tuple) and grid else (grid,)
        if not hasattr(count, "__index__") or len(rest) > 1 or any(hasattr(stream, "__index__") for stream in rest):
            raise wrong_argument(f"a PTO kernel is launched on one number of blocks, not on {grid!r}")
        if not 0 <= (blocks := operator.index(count)) <= MOST_BLOCKS:
            raise wrong_argument(f"the number of blocks must be from 0 to {MOST_BLOCKS:,}, not {blocks:,}")
        if blocks > MAX_GRID:
            self._variants.warn_of_grid(f"{blocks:,} blocks; a card takes {MAX_GRID:,}", "loop within each block")
        return blocks

    def _launch(
        self,
        blocks: int,
        stream: object,
        arguments: tuple[Any, ...],
        named: dict[str, Any],
        implied: tuple[int, ...] = (),
    ) -> None:
        if named or len(arguments) != len(self._names):
            arguments = self._in_order(arguments, named)
        values = list(map(operator.call, self._converters, arguments + implied))
        self._variants.for_launch(values).launch(blocks, values, self._all_names, stream=stream, owners=arguments)

    def _in_order(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names = self._names
        if named.keys() != set(names[len(arguments) :]) or len(arguments) > len(names):
            given = f"{len(arguments)} arguments" + "".join(f" and {name}=" for name in named)
            raise wrong_argument(f"{self.name} takes ({', '.join(names)}), but was given {given}")
        return arguments + tuple(named[name] for name in names[len(arguments) :])
