"""What a card has and the stand-in doesn't. Each can be imported, and raises when it is used."""

from __future__ import annotations

from typing import Any, NoReturn

from tilewright.diagnostics import error


def not_simulated(name: str, what: str, help: str) -> Any:
    """A class, so that it can be called, subclassed or named in an annotation."""

    def refuse(*arguments: object, **named: object) -> NoReturn:
        raise error("unsupported", f"{name} is {what}, which isn't simulated", help=help)

    return type(name.rpartition(".")[2], (), {"__new__": refuse})
