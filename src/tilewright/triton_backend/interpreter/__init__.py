"""`TRITON_INTERPRET=1`: Triton's own interpreter, taught the vendor's language and our arguments.

It is there for stepping through a kernel in a debugger. It compiles nothing and knows nothing of the chip.
"""

from __future__ import annotations

from functools import cache, partial
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter, jit

from tilewright.diagnostics import TilewrightError, wrong_argument
from tilewright.runtime.buffers import NotABuffer, buffer_of
from tilewright.triton_backend.interpreter import numbers, syntax
from tilewright.triton_backend.interpreter.memory import GuardedBuilder, Semantic

_builder = GuardedBuilder()
_patch_language, _convert = interpreter._patch_lang, interpreter._implicit_cvt
_execute = interpreter.GridExecutor.__call__
_WHOLE_LANGUAGE = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})


def install() -> None:
    interpreter.interpreter_builder, interpreter.interpreter_semantic = _builder, Semantic(_builder)
    interpreter._implicit_cvt = _argument
    # Triton patches the language again at each call of a function, and never undoes those patches.
    interpreter._patch_lang = lambda function: interpreter._LangPatchScope()
    executor = interpreter.GridExecutor
    executor.__call__ = _launch
    # Every tensor is in host memory already.
    executor._init_args_hst = lambda self, arguments, named: (arguments, named)
    executor._restore_args_dev = lambda self, *unused: None
    _rewrite_combiners(interpreter.ReduceScanOpInterface)
    numbers.install()
    syntax.install()


def _rewrite_combiners(fold: Any) -> None:
    """Triton calls a combiner's plain Python function. It knows those of its own library, and does without them."""
    initialize = fold.__init__

    def with_rewritten(self: Any, axis: int, combiner: Any) -> None:
        if not combiner.fn.__module__.startswith("triton.language"):
            combiner = SimpleNamespace(fn=_twin(combiner.fn).rewrite())
        initialize(self, axis, combiner)

    fold.__init__ = with_rewritten


def _launch(executor: Any, /, *arguments: Any, **named: Any) -> None:
    grid, given = executor.grid, dict(zip(executor.arg_names, arguments, strict=False)) | named
    # Triton passes a grid function the arguments as blocks, but only its list has the defaults.
    executor.grid = lambda converted: tuple(grid(converted | given) if callable(grid) else grid)
    patches = _patch_language(_WHOLE_LANGUAGE)
    # A script that sets the variable itself does so after Triton has defined `tl.sum` and its like for compiling.
    patches.set_attr(jit.JITFunction, "__call__", lambda self, *given, **keywords: _twin(self.fn)(*given, **keywords))
    for name, member in list(vars(tl.tensor).items()):
        if isinstance(member, jit.JITFunction | interpreter.InterpretedFunction):
            patches.set_attr(tl.tensor, name, property(partial(MethodType, member)))
    try:
        _execute(executor, *arguments, **named)
    except interpreter.InterpreterError as failure:
        cause: BaseException | None = failure
        while isinstance(cause, interpreter.InterpreterError):
            cause = cause.__cause__
        if isinstance(cause, TilewrightError):
            raise cause from None
        raise
    finally:
        patches.restore()
        _builder.buffers.clear()


_twin = cache(interpreter.InterpretedFunction)


def _argument(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return interpreter.interpreter_semantic.to_tensor(value)
    if not isinstance(value, np.ndarray) and not hasattr(value, "data_ptr"):
        return _convert(value)
    try:
        buffer = buffer_of(value)
    except NotABuffer as reason:
        raise wrong_argument(f"an argument {reason}") from None
    pointer = tl.str_to_ty(jit.mangle_type(value), None)
    return tl.tensor(_builder.pointer_to(buffer, pointer.element_ty), pointer)
