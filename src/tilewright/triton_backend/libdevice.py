"""Stands in for `triton.language.extra.libdevice`, whose own functions silently return None on an unknown backend."""

from __future__ import annotations

from typing import Any

import triton.language as tl


def refusal(what: str, help: str = "") -> Any:
    """A function of the language that is an error at the line that calls it."""

    def refuse(*arguments: Any, _semantic: Any = None, **keywords: Any) -> None:
        raise _semantic.builder.unsupported(what, help)

    return tl.core.builtin(refuse)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return refusal(f"libdevice.{name}")
