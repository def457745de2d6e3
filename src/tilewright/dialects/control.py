"""One view of the values that `scf.for`, `scf.while` and `scf.if` pass along."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, cast

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue, SSAValues

LOOPS = (scf.ForOp, scf.WhileOp)
CONTROL = (*LOOPS, scf.IfOp)
MAX_NESTING = 64
"""Of ops. The passes recurse through regions, and must not run out of stack."""
SCALAR_LOOP = "tilewright.scalar_loop"
"""On each loop over the elements of a tensor: why the vector unit couldn't do it."""


class Carry(NamedTuple):
    """One value that flows through a loop or out of a branch.

    A loop's inlets are its initial and its yielded operand; a branch's are its two yields.
    The outlets are the block arguments, then the result.
    """

    inlets: list[tuple[Operation, int]]
    outlets: list[SSAValue]

    @property
    def sources(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.inlets]


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def _ports(op: Operation) -> tuple[list[tuple[Operation, int]], list[tuple[Block, int]]]:
    """Where the carried operands and block arguments start."""
    blocks = blocks_of(op)
    if isinstance(op, scf.ForOp):
        return [(op, 3), (terminator(blocks[0]), 0)], [(blocks[0], 1)]
    if isinstance(op, scf.WhileOp):
        return [(op, 0), (terminator(blocks[1]), 0), (terminator(blocks[0]), 1)], [(block, 0) for block in blocks]
    return [(terminator(block), 0) for block in blocks], []


def carries(op: Operation) -> list[Carry]:
    inlets, blocks = _ports(op)
    return [_carry(op, position, inlets, blocks) for position in range(len(op.results))]


def _carry(op: Operation, position: int, inlets: list[tuple[Operation, int]], blocks: list[tuple[Block, int]]) -> Carry:
    arguments = [block.args[first + position] for block, first in blocks]
    return Carry([(user, first + position) for user, first in inlets], [*arguments, op.results[position]])


def carry_of(value: SSAValue) -> Carry | None:
    """The carry that `value` is an outlet of."""
    owner = value.owner
    op = owner.parent_op() if type(owner) is Block else cast("Operation", owner)
    if op is None or type(op) not in CONTROL:
        return None
    inlets, blocks = _ports(op)
    position = cast("OpResult | BlockArgument", value).index - next((i for block, i in blocks if block is owner), 0)
    return _carry(op, position, inlets, blocks) if 0 <= position < len(op.results) else None


def carry_into(user: Operation, index: int) -> Carry | None:
    """The carry that an operand is an inlet of."""
    op = user.parent_op() if type(user) in (scf.YieldOp, scf.ConditionOp) else user
    if op is None or type(op) not in CONTROL:
        return None
    inlets, blocks = _ports(op)
    first = dict(inlets).get(user)
    return None if first is None or index < first else _carry(op, index - first, inlets, blocks)


def add_carry(op: Operation, first: SSAValue) -> Carry:
    """Append a carry whose inlets all hold `first`, for the caller to set."""
    inlets, blocks = _ports(op)
    arguments = [block.insert_arg(first.type, len(block.args)) for block, _ in blocks]
    for user, _ in inlets:
        user.operands = [*user.operands, arguments[0] if isinstance(user, scf.ConditionOp) else first]
    op.results = SSAValues((*op.results, OpResult(first.type, op, len(op.results))))
    return carries(op)[-1]


def set_source(carry: Carry, inlet: int, value: SSAValue) -> None:
    op, index = carry.inlets[inlet]
    op.operands[index] = value


def remove_carries(op: Operation, doomed: Collection[int]) -> None:
    """Drop the carries at these positions. Whatever still uses their outlets must be on its way out too."""
    inlets, blocks = _ports(op)
    for user, first in inlets:
        user.operands = [operand for i, operand in enumerate(user.operands) if i - first not in doomed]
    for block, first in blocks:
        for i in sorted(doomed, reverse=True):
            block.erase_arg(block.args[first + i], safe_erase=False)
    op.results = SSAValues(result for i, result in enumerate(op.results) if i not in doomed)
    for i, result in enumerate(op.results):
        result.index = i


def retype(value: SSAValue, new_type: Attribute) -> None:
    """Change a type in place. xDSL's own way makes a new value, which the caller's tables would not know."""
    value._type = new_type


def ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def loops_around(op: Operation) -> list[Operation]:
    """The innermost first."""
    return [outer for outer in ancestors(op) if isinstance(outer, LOOPS)]


def kernel_of(op: Operation) -> func.FuncOp:
    return next(outer for outer in ancestors(op) if isinstance(outer, func.FuncOp))


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is defined in one of the regions of `op`."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    return block is not None and op.is_ancestor(block)


def walk(root: Operation | Block, *, inner_first: bool = False) -> list[Operation]:
    """The ops within `root` in program order, as a list, so that the caller may rewrite them."""
    found: list[Operation] = []

    def visit(blocks: Sequence[Block]) -> None:
        for block in blocks:
            op = block.first_op
            while op is not None:
                if not inner_first:
                    found.append(op)
                if op.regions:
                    visit(blocks_of(op))
                if inner_first:
                    found.append(op)
                op = op._next_op

    visit([root] if type(root) is Block else blocks_of(cast("Operation", root)))
    return found


def operands_first(value: SSAValue, inputs: Callable[[SSAValue], Sequence[SSAValue]]) -> list[SSAValue]:
    """`value`, after all that `inputs` leads to from it. An unrolled loop makes chains too long for recursion."""
    order: dict[SSAValue, None] = {}
    pending = [value]
    while pending:
        if missing := [operand for operand in inputs(pending[-1]) if operand not in order]:
            pending += missing
        else:
            order[pending.pop()] = None
    return list(order)


def functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if isinstance(op, func.FuncOp)]


def roots_of(value: SSAValue, through: type[Operation] | None = None) -> list[SSAValue]:
    """What it may be, behind loops, branches, selects, and ops of this kind, which pass on their first operand."""
    seen, pending, roots = set(), [value], []
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if carry := carry_of(value):
            pending += carry.sources
        elif isinstance(op := value.owner, Operation) and op.name == "arith.select":
            pending += op.operands[1:]
        elif through and isinstance(op, through):
            pending.append(op.operands[0])
        else:
            roots.append(value)
    return roots
