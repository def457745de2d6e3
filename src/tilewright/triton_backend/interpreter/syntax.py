"""Where Python's meaning of a kernel's text is not the compiler's. The interpreter runs that text as Python."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any

import triton.language as tl
from triton.runtime import interpreter

from tilewright.triton_backend import libdevice

_SELF = "_tilewright_syntax"
_LOOPS = ("range", "parallel")
"""Unlike `static_range`, these count in tensors."""


def install() -> None:
    # A rewritten function sees the interpreter's globals.
    setattr(interpreter, _SELF, sys.modules[__name__])
    interpreter.FunctionRewriter.ast_transformer = _Transformer()


def _call(helper: Callable[..., Any], place: ast.AST, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(_SELF, ast.Load()), helper.__name__, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)


class _Transformer(interpreter.ASTTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """Before 3.9, Triton's own doesn't look inside the value."""
        self.generic_visit(node)
        node.value = _call(assigned, node.value, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _call(callee, node, node.func)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        counts = isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func).rpartition(".")[2] in _LOOPS
        self.generic_visit(node)
        node.iter = _call(counted, node.iter, node.iter) if counts else node.iter
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call(negated, node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        nothing = ast.arguments([], [], None, [], [], None, [])
        operands = (ast.Lambda(nothing, value) for value in node.values)
        return _call(joined, node, ast.Constant(isinstance(node.op, ast.Or)), *operands)


def callee(function: Any) -> Any:
    """Triton finds only the builtins that are looked up in its own modules when they are called."""
    if getattr(function, "__module__", None) == "triton.language.extra.libdevice":
        function = getattr(libdevice, function.__name__)
    if function is min or function is max:
        return partial(_extreme, function)
    return partial(function, _semantic=interpreter.interpreter_semantic) if tl.core.is_builtin(function) else function


def _extreme(function: Any, *operands: Any, **named: Any) -> Any:
    if any(isinstance(operand, tl.tensor) for operand in operands):
        return reduce(partial(tl.minimum if function is min else tl.maximum, **named), operands)
    return function(*operands, **named)


def assigned(value: Any) -> Any:
    return interpreter.interpreter_semantic.to_tensor(value, False)


def counted(numbers: Iterable[int]) -> Iterator[Any]:
    return map(interpreter.interpreter_semantic.to_tensor, numbers)


def negated(value: Any) -> Any:
    return interpreter.interpreter_semantic.not_(value) if isinstance(value, tl.tensor) else not value


def joined(is_or: bool, *operands: Callable[[], Any]) -> Any:
    """Lane by lane. Only a constant cuts the evaluation short."""
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value)
        elif bool(value) == is_or:
            return value
    semantic = interpreter.interpreter_semantic
    return reduce(semantic.logical_or if is_or else semantic.logical_and, tensors) if tensors else value
