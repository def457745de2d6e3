"""What a kernel's source says about the axes of its problem.

An axis is known by the argument that holds its length. A mask such as `pid * BLOCK + tl.arange(0, SUB) < length` ties
the parameters on its left to that axis.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

Extents = tuple[str | None, ...]
"""A tensor's shape, with the source text of each extent, or None for an axis of one lane."""
_REDUCTIONS = {"sum", "max", "min", "argmax", "argmin", "xor_sum", "reduce"}
_ACCESSES = {"load", "store", "atomic_add", "atomic_max", "atomic_min"}


class _Value(NamedTuple):
    """What an expression is made of."""

    names: frozenset[str] = frozenset()
    has_program_id: bool = False
    steps: frozenset[str] = frozenset()
    """The names that a program id is multiplied by."""
    shape: Extents = ()
    is_product: bool = False
    """Whether it is just the product of its names."""

    def joined(self, other: _Value) -> _Value:
        shape = [mine or theirs for mine, theirs in zip_longest(reversed(self.shape), reversed(other.shape))]
        has_program_id = self.has_program_id or other.has_program_id
        return _Value(self.names | other.names, has_program_id, self.steps | other.steps, tuple(reversed(shape)))


class Axes(ast.NodeVisitor):
    """Reads the statements in order, and each loop once."""

    def __init__(self, function: ast.AST) -> None:
        self.steps: dict[str, set[str]] = defaultdict(set)
        """For each length, what a program id is multiplied by on the way to its masks."""
        self.extents: dict[str, set[str]] = defaultdict(set)
        """For each length, the extents of the tensors that are compared with it."""
        self.factors: dict[str, frozenset[str]] = {}
        """For a length that a mask has in a product, as in `lanes < rows * cols`, all of the factors."""
        self.in_loop_bounds: set[str] = set()
        self.reduced: set[str | None] = set()
        self.innermost: set[str | None] = set()
        """The extents that are last in an access."""
        self._variables: dict[str, _Value] = {}
        self.visit(function)

    def generic_visit(self, node: ast.AST) -> _Value:
        value = _Value()
        for child in ast.iter_child_nodes(node):
            value = value.joined(self.visit(child) or _Value())
        return value

    def _assign(self, target: ast.AST, value: _Value) -> None:
        self._variables.update({name.id: value for name in ast.walk(target) if isinstance(name, ast.Name)})

    def visit_Assign(self, node: ast.Assign) -> None:
        for target in node.targets:
            pairs = [(target, node.value)]
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = list(zip(target.elts, node.value.elts, strict=False))
            for part, value in [(part, self.visit(source)) for part, source in pairs]:
                self._assign(part, value)

    def visit_AugAssign(self, node: ast.AugAssign | ast.AnnAssign) -> None:
        self._assign(node.target, self.generic_visit(node))

    visit_AnnAssign = visit_AugAssign

    def visit_For(self, node: ast.For) -> None:
        bounds = self.visit(node.iter)
        self.in_loop_bounds |= bounds.names
        self._assign(node.target, bounds)
        for statement in node.body:
            self.visit(statement)

    def visit_Name(self, node: ast.Name) -> _Value:
        return self._variables.get(node.id, _Value(frozenset({node.id}), is_product=True))

    def visit_BinOp(self, node: ast.BinOp) -> _Value:
        left, right = self.visit(node.left), self.visit(node.right)
        value: _Value = left.joined(right)
        if isinstance(node.op, ast.Mult) and not value.shape and left.has_program_id != right.has_program_id:
            return value._replace(steps=value.steps | (right if left.has_program_id else left).names)
        return value._replace(is_product=isinstance(node.op, ast.Mult) and left.is_product and right.is_product)

    def visit_Compare(self, node: ast.Compare) -> _Value:
        position, limit = self.visit(node.left), self.visit(node.comparators[0])
        if isinstance(node.ops[0], ast.Gt | ast.GtE) and len(limit.shape) > len(position.shape):
            position, limit = limit, position
        for length in () if limit.shape else limit.names:
            self.steps[length] |= position.steps
            if limit.is_product and position.shape:
                self.factors.setdefault(length, limit.names)
            self.extents[length].update(filter(None, position.shape))
        return _Value(shape=position.joined(limit).shape)

    def visit_Subscript(self, node: ast.Subscript) -> _Value:
        value: _Value = self.visit(node.value)
        items, kept = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice], iter(value.shape)
        if not value.shape:
            return value
        return value._replace(shape=tuple(next(kept, None) if isinstance(item, ast.Slice) else None for item in items))

    def visit_Call(self, node: ast.Call) -> _Value:
        value, name = self.generic_visit(node), getattr(node.func, "attr", None)
        match name, node.args:
            case "program_id", _:
                return _Value(has_program_id=True)
            case "arange", [_, end]:
                return _Value(shape=(ast.unparse(end),))
            case "zeros" | "full", [ast.Tuple(elts=extents) | ast.List(elts=extents), *_]:
                return _Value(shape=tuple(map(ast.unparse, extents)))
            case "dot", [left, right, *_]:
                return _Value(shape=(*self.visit(left).shape[:-1], *self.visit(right).shape[-1:]))
        if name in _ACCESSES:
            self.innermost.update(value.shape[-1:])
            return _Value(shape=value.shape)
        if name in _REDUCTIONS and value.shape:
            given = [word.value for word in node.keywords if word.arg == "axis"] + node.args[1:2] + node.args[:1]
            return self._reduce(value.shape, next(filter(lambda axis: axis is not None, map(_integer, given)), None))
        return value

    def _reduce(self, shape: Extents, axis: int | None) -> _Value:
        gone = range(len(shape)) if axis is None else [axis % len(shape)]
        self.reduced.update(shape[position] for position in gone)
        return _Value(shape=tuple(extent for position, extent in enumerate(shape) if position not in gone))


def _integer(node: ast.expr) -> int | None:
    text = ast.unparse(node)
    return int(text) if text.removeprefix("-").isdecimal() else None
