"""From a launch's Python arguments to a kernel's parameters. How to read each is decided once for a kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from triton._utils import canonicalize_dtype

from tilewright.diagnostics import wrong_argument
from tilewright.runtime.buffers import READERS, NotABuffer

_GRID_NAMES = ("grid[0]", "grid[1]", "grid[2]")
GRID_AXES = len(_GRID_NAMES)
_FIELD = "a descriptor's field"
_triton_name = cache(canonicalize_dtype)


class Signature:
    def __init__(self, kinds: Mapping[str, Any]) -> None:
        """`kinds` has the Triton type of each argument, by its name."""
        leaves = [leaf for name, kind in kinds.items() for leaf in _leaves(name, kind)]
        self.names = (*(name for name, _ in leaves), *_GRID_NAMES)
        """Of the parameters, for messages."""
        self._kinds, self._leaf_kinds = kinds, [kind for _, kind in leaves]
        self._tensors = {at: name for at, (name, kind) in enumerate(kinds.items()) if str(kind)[0] == "*"}
        self._is_nested = any(isinstance(kind, tuple) or _axes_of(kind) for kind in kinds.values())
        places = [at for at, kind in enumerate(kinds.values()) if kind != "constexpr"]
        self._steps = [
            (number if self._is_nested else places[number], _usual_type(kind))
            for number, kind in enumerate(self._leaf_kinds)
        ]

    def values(self, arguments: Sequence[Any]) -> list[Any]:
        """A number or the fields of a buffer for each parameter, up to those of the grid."""
        leaves, on_host, elsewhere = self._unnested(arguments) if self._is_nested else arguments, False, False
        values: list[Any] = []
        for at, usual in self._steps:
            value = leaves[at]
            if usual is None:
                # torch answers this ten times sooner than `is_npu`.
                if getattr(value, "is_cpu", True):
                    on_host = True
                else:
                    elsewhere = True
                try:
                    value = READERS[type(value)](value)
                except NotABuffer as reason:
                    raise wrong_argument(f"{self.names[len(values)]} {reason}") from None
            elif type(value) is not usual:
                _check_number(self.names[len(values)], self._leaf_kinds[len(values)], value)
            values.append(value)
        if on_host and elsewhere:
            self._check_devices(arguments)
        return values

    def _unnested(self, arguments: Sequence[Any]) -> list[Any]:
        pairs = zip(self._kinds.items(), arguments, strict=True)
        return [leaf for (name, kind), value in pairs for leaf in _leaf_values(name, kind, value)]

    def _check_devices(self, arguments: Sequence[Any]) -> None:
        """A launch on CPU tensors alone is welcome. One among `npu` tensors is a slip, and the error is a card's."""
        if any(getattr(value, "is_npu", False) for value in arguments):
            for at, name in self._tensors.items():
                if getattr(arguments[at], "is_cpu", False) and not arguments[at].is_pinned():
                    raise ValueError(f"Pointer argument {name} cannot be accessed from Triton (cpu tensor?)")

    def check_types(self, arguments: Sequence[Any]) -> None:
        """For a kernel that is called after compiling, when Triton no longer looks at the arguments."""
        for (name, kind), value in zip(self._kinds.items(), arguments, strict=True):
            if isinstance(kind, str) and kind[0] == "*" and hasattr(value, "dtype"):
                if (found := _triton_name(value.dtype)) != (wanted := kind.lstrip("*k")):
                    raise wrong_argument(f"{name} holds {found}, but the kernel was compiled for {wanted}")
            elif kind == "i32" and isinstance(value, int) and not -(2**31) <= value < 2**31:
                raise wrong_argument(f"{name} is {value}, but the kernel was compiled for int32")


def _usual_type(kind: str) -> type | None:
    """Of a number that needs no closer look. A pointer has none."""
    return None if kind[0] == "*" else float if kind.startswith(("fp", "bf")) else bool if kind == "u1" else int


def _check_number(name: str, kind: str, value: Any) -> None:
    is_number = isinstance(value, Real | np.bool_) and (_usual_type(kind) is float or float(value).is_integer())
    if not is_number and kind != _FIELD:
        raise wrong_argument(f"{name} is declared {kind}, but is {value!r}")


@cache
def _axes_of(kind: str) -> int:
    """Of a tensor descriptor, as in `tensordesc<fp16[16, 32]>`. Any other type has none."""
    return kind.partition("]")[0].count(",") + 1 if kind.startswith("tensordesc") else 0


def _leaves(name: str, kind: Any) -> Iterator[tuple[str, str]]:
    """The name and type of each parameter that one argument fills."""
    if isinstance(kind, tuple):
        for position, inner in enumerate(kind):
            yield from _leaves(f"{name}[{position}]", inner)
    elif axes := _axes_of(kind):
        yield from ((name, field) for field in ("*", *[_FIELD] * (1 + 2 * axes)))
    elif kind != "constexpr":
        yield name, kind


def _leaf_values(name: str, kind: Any, value: Any) -> Iterator[Any]:
    if isinstance(kind, tuple):
        for position, (inner, item) in enumerate(zip(kind, value, strict=True)):
            yield from _leaf_values(f"{name}[{position}]", inner, item)
    elif axes := _axes_of(kind):
        if getattr(value, "round_f32_to_tf32", False):
            raise wrong_argument(f"{name} asks for tf32 rounding, which Ascend doesn't have")
        if len(value.shape) != axes:
            raise wrong_argument(f"{name} has {len(value.shape)} axes, but the kernel was compiled for {axes}")
        yield from (value.base, value.padding == "nan", *value.shape, *value.strides)
    elif kind != "constexpr":
        yield value
