"""What the fork's code generator takes and Triton's does not."""

from __future__ import annotations

import ast
from typing import Any

import triton.language as tl
from triton.compiler import code_generator

from tilewright.triton_backend.vendor.building import Bundle
from tilewright.triton_backend.vendor.extension.hints import parallel

_CHOICE = "<choice>"
"""A variable that no kernel can name."""


class _Evaluated(ast.expr):
    """An expression whose value is already known."""

    _fields = ()

    def __init__(self, value: Any) -> None:
        self.value = value


class ForkGenerator(code_generator.CodeGenerator):
    def visit__Evaluated(self, node: _Evaluated) -> Any:
        return node.value

    def visit_For(self, node: ast.For) -> Any:
        """Triton's own knows `tl.range`, and not its subclass."""
        if isinstance(call := node.iter, ast.Call) and self.visit(call.func) is parallel:
            bounds = parallel(*map(self.visit, call.args), **dict(map(self.visit, call.keywords)))
            arguments: list[ast.expr] = [_Evaluated(bound) for bound in (bounds.start, bounds.end, bounds.step)]
            plain = ast.Call(_Evaluated(tl.range), arguments, [])
            node = ast.copy_location(ast.For(node.target, plain, node.body, node.orelse), node)
        return super().visit_For(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        """Triton's own can only choose between tensors."""
        test = _Evaluated(self.visit(node.test))
        if not isinstance(test.value, tl.tensor) or not isinstance(self._trial(node.body), Bundle):
            return super().visit_IfExp(ast.copy_location(ast.IfExp(test, node.body, node.orelse), node))
        body, orelse = (ast.Assign([ast.Name(_CHOICE, ast.Store())], side) for side in (node.body, node.orelse))
        self.visit(ast.copy_location(ast.If(test, [body], [orelse]), node))
        del self.local_defs[_CHOICE]
        return self.lscope.pop(_CHOICE)

    def _trial(self, node: ast.expr) -> Any:
        """The value of `node`, without its ops."""
        place = self._get_insertion_point_and_loc()
        block = self.builder.create_block()
        value = self.visit(node)
        block.erase()
        self._set_insertion_point_and_loc(*place)
        return value

    def _sanitize_target_value(self, target: ast.expr, value: Any, *rest: Any, **keywords: Any) -> Any:
        """The fork drops values that have no target, and its own matmul tutorial relies on that."""
        if isinstance(target, ast.Tuple) and isinstance(value, tl.tuple) and len(value.values) > len(target.elts):
            value = tl.tuple(value.values[: len(target.elts)])
        return super()._sanitize_target_value(target, value, *rest, **keywords)

    def _verify_loop_carried_variable(self, name: str, loop_val: Any, live_val: Any) -> None:
        super()._verify_loop_carried_variable(name, loop_val, live_val)
        if isinstance(live_val, Bundle) and loop_val.type != live_val.type:
            raise TypeError(
                f"Loop-carried variable {name} has initial type {live_val} but is re-assigned to {loop_val}"
            )
