"""`@pto.jit`: from a Python function to a PTO kernel."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import Any, Literal, overload

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr

from tilewright import settings
from tilewright.diagnostics import Location, TilewrightError, about_kernel, caller, error, wrong_argument
from tilewright.dialects import pto
from tilewright.dialects.build import Builder
from tilewright.dialects.common import IR_TYPES, PtoPointer, file_location
from tilewright.dialects.pto.directives import KERNEL_KIND, TARGET_ARCH
from tilewright.dialects.text import to_text
from tilewright.forking import holds_off_forks
from tilewright.garbage import collector_paused
from tilewright.passes.verify import verify_module
from tilewright.pto.checks import chosen, one_of
from tilewright.pto.launching.binding import Binder
from tilewright.pto.launching.kernel import Kernel
from tilewright.pto.launching.variants import Program
from tilewright.pto.memory import Pointer
from tilewright.pto.rewriting import functions
from tilewright.pto.scalars import Scalar, signless
from tilewright.pto.tracing import Trace, described, is_tracing, misuse, tracing
from tilewright.pto.types import ElementType, const_expr, ptr
from tilewright.pto.valid_regions import settle_valid_regions
from tilewright.runtime import cache
from tilewright.targets import Core, Target


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(
    *,
    target: str | None = None,
    mode: Literal["auto", "explicit"] = "auto",
    insert_sync: bool | None = None,
    kernel_kind: Literal["cube", "vector"] | None = None,
    name: str | None = None,
    entry: bool = True,
    backend: Literal["vpto", "emitc"] = "vpto",
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Make a kernel of a function whose parameters are `pto.ptr(...)`, scalars such as `pto.i32`, and `pto.const_expr`.

    `kernel[blocks](arguments, CONSTANT=...)` runs it, and so does `kernel.compile(CONSTANT=...)[blocks](arguments)`.

    Args:
        target: A chip, or `a2`, `a3` or `a5`. By default, the one that the process has chosen.
        mode: With `auto`, the compiler places the tiles and inserts the flags. With `explicit`, the author does both.
        insert_sync: Whether the compiler inserts flags, if not as `mode` says.
        kernel_kind: The kind of core that runs it. By default this follows from what it does.
        name: By default, the function's.
        entry: If false it is a helper, which only kernels call.
        backend: The vendor's choice of code generator. It changes nothing here.
    """
    return JitFunction(function, **options) if function else lambda function: JitFunction(function, **options)


class JitFunction:
    """A `@pto.jit` function. Another kernel may call it, as a helper."""

    def __init__(
        self,
        function: Any,
        target: str | None = None,
        mode: str = "auto",
        insert_sync: bool | None = None,
        kernel_kind: str | None = None,
        name: str | None = None,
        entry: bool = True,
        backend: str = "vpto",
        **unknown: Any,
    ) -> None:
        if not isinstance(function, FunctionType):
            raise misuse(f"@pto.jit takes a function, not {described(function)}", "give its options by keyword")
        if unknown:
            raise misuse(f"@pto.jit has no option {next(iter(unknown))}", kind="unsupported")
        functools.update_wrapper(self, function)
        code = function.__code__
        self._function, self._place = functions.func(function), Location(code.co_filename, code.co_firstlineno)
        self._name, self._target, self._is_entry = name or function.__name__, target, entry
        self._is_auto = chosen(mode, {"auto": True, "explicit": False}, "mode")
        self._inserts_sync = self._is_auto if insert_sync is None else insert_sync
        self._core = kernel_kind and chosen(kernel_kind, {core.value: core for core in Core}, "kernel_kind")
        one_of(backend, ("vpto", "emitc"), "backend")
        self._signature = inspect.signature(function)
        self._kinds = self._annotations() if entry else {}
        self._constants = [name for name, kind in self._kinds.items() if kind is const_expr]
        self._bind = Binder(self._signature, self._constants)
        self._compiled: dict[Any, Kernel] = {}

    def _annotations(self) -> dict[str, Any]:
        frame: Any = sys._getframe()
        while frame.f_globals is globals():
            frame = frame.f_back
        try:
            kinds = inspect.get_annotations(self._function, locals=frame.f_locals, eval_str=True)
        except NameError as failure:
            help = "apply @pto.jit where the function is defined, or don't postpone annotations"
            raise error("language", f"in an annotation of {self._name}, {failure}", self._place, help) from None
        for name, parameter in self._signature.parameters.items():
            is_one = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if not is_one or not (kinds.get(name) is const_expr or isinstance(kinds.get(name), ptr | ElementType)):
                help = "annotate it as pto.ptr(pto.f32), a scalar such as pto.i32, or pto.const_expr"
                raise error("language", f"the parameter {name} of {self._name} has no PTO type", self._place, help)
        return {name: kinds[name] for name in self._signature.parameters}

    def __repr__(self) -> str:
        return f"<@pto.jit {self._name}>"

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if not is_tracing():
            raise wrong_argument(f"give the number of blocks first, as in {self._name}[1](...)")
        return functions.callee(self._function)(*arguments, **named)

    def __getitem__(self, grid: int | tuple[int] | tuple[int, object]) -> Callable[..., None]:
        def launch(*arguments: Any, **named: Any) -> None:
            try:
                constants, others = self._bind(arguments, named)
            except TypeError as failure:
                raise wrong_argument(f"{self._name}({', '.join(self._kinds)}): {failure}") from None
            self._compiled_for(constants)[grid](*others)

        return launch

    def compile(self, **constants: Any) -> Kernel:
        """The kernel for these values of the `pto.const_expr` parameters, compiled once for each chip."""
        if self._is_entry and (unknown := constants.keys() - set(self._constants)):
            raise wrong_argument(f"{self._name} has no pto.const_expr parameter {min(unknown)}")
        constants = {name: constants.get(name, self._signature.parameters[name].default) for name in self._constants}
        if missing := [name for name, value in constants.items() if value is inspect.Parameter.empty]:
            raise wrong_argument(f"{self._name} needs a value for {missing[0]}")
        return self._compiled_for(tuple(constants.values()))

    def _compiled_for(self, values: tuple[Any, ...]) -> Kernel:
        if not self._is_entry:
            raise wrong_argument(f"{self._name} has entry=False, so only a kernel can call it")
        target = settings.target_for(self._target)
        key = (target.name, *map(_key, values))
        return self._compiled.get(key) or self._compile_once(key, values, target)

    @holds_off_forks
    def _compile_once(self, key: object, values: tuple[Any, ...], target: Target) -> Kernel:
        with cache.compiling:
            if key not in self._compiled:
                self._compiled[key] = self._kernel(dict(zip(self._constants, values, strict=True)), target)
        return self._compiled[key]

    @collector_paused()
    def _kernel(self, constants: dict[str, Any], target: Target) -> Kernel:
        with about_kernel(self._name):
            module = self._traced(constants, target)
        verify_module(module, target)
        names = tuple(name for name in self._kinds if name not in constants)
        return Kernel(Program(module.clone, to_text(module, locations=True), target, self._inserts_sync, names))

    def _traced(self, constants: dict[str, Any], target: Target) -> ModuleOp:
        trace = Trace(Builder(), target, self._is_auto, sys._getframe())
        kinds = {name: kind for name, kind in self._kinds.items() if name not in constants}
        types = [
            PtoPointer(IR_TYPES[kind.dtype._dtype]) if isinstance(kind, ptr) else IR_TYPES[signless(kind._dtype)]
            for kind in kinds.values()
        ]
        kernel = func.FuncOp(self._name, (types, ()))
        trace.builder.block, kernel.location = kernel.body.block, file_location(*self._place)
        if self._core:
            kernel.attributes[KERNEL_KIND] = pto.KEYWORDS["kernel_kind"](self._core.value)
        values = dict(constants)
        for (name, kind), argument in zip(kinds.items(), kernel.args, strict=True):
            argument.name_hint = name if name.isascii() and argument.is_valid_name(name) else None
            values[name] = Pointer(argument) if isinstance(kind, ptr) else Scalar(argument, kind._dtype)
        call = inspect.BoundArguments(self._signature, values)
        with tracing(trace):
            try:
                result = functions.callee(self._function)(*call.args, **call.kwargs)
            except NameError as failure:
                raise _explained(failure, trace) from None
            except RecursionError:
                raise error("language", f"{self._name} nests calls or expressions too deeply", self._place) from None
            except Exception as failure:
                if trace.watches and not isinstance(failure, TilewrightError):
                    failure.add_note("Compiling records both sides of a run-time condition. To check one, use assert.")
                raise
        if result is not None or trace.watches:
            cause = "catches an exception from under run-time control flow" if trace.watches else "returns a value"
            raise error("language", f"{self._name} {cause}, which a kernel can't", self._place)
        settle_valid_regions(kernel)
        trace.builder.op(func.ReturnOp)
        return ModuleOp([kernel], {TARGET_ARCH: StringAttr(trace.target.arch.value)})


def _key(value: Any) -> Any:
    """1, 1.0 and True are equal, but make different kernels."""
    if type(value) is int:
        return value
    if isinstance(value, dict | list | tuple):
        return type(value), tuple(map(_key, value.items() if isinstance(value, dict) else value))
    if getattr(type(value), "__eq__", None) is object.__eq__ and not callable(value) and hasattr(value, "__dict__"):
        return type(value), _key(vars(value))
    if value.__hash__ is None:
        raise error("argument", f"a pto.const_expr can't be {described(value)}", caller())
    return type(value), repr(value) if isinstance(value, float) else value


def _explained(failure: NameError, trace: Trace) -> NameError | TilewrightError:
    name = "".join(re.findall(r"variable '(\w+)'", str(failure)))
    if name not in trace.lost:
        return failure
    frame = traceback.extract_tb(failure.__traceback__)[-1]
    return error(
        "language", f"{name} has no value here: {trace.lost[name]}", Location(frame.filename, frame.lineno or 0)
    )
