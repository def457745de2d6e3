"""`tilewright.load`: a kernel from a `.pto` file."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from math import prod
from typing import Any

from xdsl.dialects import func

from tilewright.diagnostics import TilewrightError, error, finding_of, wrong_argument
from tilewright.dialects.common import DTYPES, PtoPointer, location_of
from tilewright.dialects.text.source import read_file
from tilewright.passes import programs
from tilewright.passes.compilation import TAKES_GRID
from tilewright.pto.launching.kernel import Kernel
from tilewright.pto.launching.variants import Program

_GRID_AXES = 3


class _TritonKernel(Kernel):
    """One that was exported from Triton. It is launched on a grid, whose three sizes are its last arguments."""

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        try:
            sizes = [*map(operator.index, grid if isinstance(grid, tuple | list) else [grid])]
        except TypeError:
            sizes = []
        if not 1 <= len(sizes) <= _GRID_AXES or min(sizes) < 0:
            raise wrong_argument(f"a grid is one to three numbers of programs, not {grid!r}")
        blocks, axes = self._blocks(prod(sizes)), (*sizes, 1, 1)[:_GRID_AXES]
        return lambda *arguments, **named: self._launch(blocks, None, arguments, named, axes)


def load(path: str | os.PathLike[str], *, insert_sync: bool, name: str | None) -> Kernel:
    source = read_file(os.fspath(path))
    try:
        module, target = programs.read_verified(source)
        function = programs.pick(module, name, source.name)
        _check_launchable(function)
    except TilewrightError as failure:
        # The reader's own frames would only bury the message.
        raise TilewrightError(finding_of(failure)) from None
    programs.expose(module, [function], target)
    key, names = repr((source, function.sym_name.data)), _names(function)
    takes_grid = TAKES_GRID in function.attributes
    program = Program(module.clone, key, target, insert_sync, names[: -_GRID_AXES if takes_grid else None])
    return (_TritonKernel if takes_grid else Kernel)(program)


def _names(function: func.FuncOp) -> tuple[str, ...]:
    """xDSL takes the number off names such as `x_1`, and keeps no name that is only a number."""
    hints = [argument.name_hint for argument in function.args]
    return tuple(hint if hint and hints.count(hint) == 1 else f"argument {at + 1}" for at, hint in enumerate(hints))


def _check_launchable(function: func.FuncOp) -> None:
    problem = None
    types = function.function_type.inputs.data
    if function.function_type.outputs:
        problem = "it returns a value"
    elif strange := [kind for kind in types if not isinstance(kind, PtoPointer) and kind not in DTYPES]:
        problem = f"a launch passes only pointers and numbers, and it takes a {strange[0].name}"
    elif TAKES_GRID in function.attributes and [str(kind) for kind in types[-_GRID_AXES:]] != ["i32"] * _GRID_AXES:
        problem = f"with {TAKES_GRID}, its last three arguments must be i32"
    if problem:
        message = f"{function.sym_name.data} is valid, but can't be launched: {problem}"
        raise error("usage", message, location_of(function), "call it from another function")
