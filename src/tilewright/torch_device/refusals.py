"""What a card has and the stand-in doesn't. Each can be imported, and raises when it is used."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import wraps
from typing import Any, NoReturn

import torch

from tilewright.diagnostics import error
from tilewright.imports import when_imported

_FUSED_OPERATORS = ("npu_", "_npu_", "fast_gelu", "scatter_update", "empty_with_format")
_FUSED_METHODS = ("npu_format_cast", "npu_format_cast_", "npu_dtype_cast", "npu_confusion_transpose", "npu_transpose")


def not_simulated(name: str, what: str, help: str) -> Any:
    """A class, so that it can be called, subclassed or named in an annotation."""

    def refuse(*arguments: object, **named: object) -> NoReturn:
        raise error("unsupported", f"{name} is {what}, which isn't simulated", help=help)

    return type(name.rpartition(".")[2], (), {"__new__": refuse})


def fused_operator(owner: str, name: str) -> Any:
    if not name.startswith(_FUSED_OPERATORS):
        raise AttributeError(f"Tilewright's stand-in for {owner} has no {name!r}")
    return not_simulated(
        f"{owner}.{name}", "one of CANN's fused operators", "compute the same with torch's own operators"
    )


class _Operators(torch._ops._OpNamespace):
    """`torch.ops.npu`, where a program may define operators of its own too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return fused_operator("torch.ops.npu", name)


def install() -> None:
    torch.ops.npu.__class__ = _Operators
    for name in _FUSED_METHODS:
        setattr(torch.Tensor, name, fused_operator("Tensor", name))
    when_imported("torch._inductor.compile_fx", _refuse_inductor)


def _refuse_inductor() -> None:
    module: Any = sys.modules["torch._inductor.compile_fx"]
    compile_graph = module.compile_fx

    @wraps(compile_graph)
    def unless_on_npu(graph: Any, inputs: Sequence[Any], *rest: Any, **named: Any) -> Any:
        if any(isinstance(x, torch.Tensor) and x.device.type == "npu" for x in inputs):
            raise error("unsupported", "Inductor for npu tensors isn't simulated", help='use backend="aot_eager"')
        return compile_graph(graph, inputs, *rest, **named)

    module.compile_fx = unless_on_npu
