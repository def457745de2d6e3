"""Stands in for `triton.language.extra.libdevice`, whose own functions silently return None on an unknown backend."""

from __future__ import annotations

from typing import Any

import triton.language as tl


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)

    def refuse(*arguments: Any, _semantic: Any = None) -> None:
        raise _semantic.builder.unsupported(f"libdevice.{name}")

    return tl.core.builtin(refuse)
