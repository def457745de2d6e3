"""What the ops of the instruction table do: all but two call their helper."""

from __future__ import annotations

from tilewright.dialects import pto
from tilewright.dialects.common import setting
from tilewright.isa.tiles import Pointer, Tile, View
from tilewright.native.abi import FaultKind, TileRecord
from tilewright.native.arithmetic.numbers import storage_type
from tilewright.native.core_program import CoreProgram, Rules, Words
from tilewright.native.emit import Value
from tilewright.native.helpers import Helper
from tilewright.native.helpers.operands import Matrix
from tilewright.native.ops import tiles


def call_helper(program: CoreProgram, op: pto.InstructionOp, **records: Value) -> Words | None:
    """`records` stand in for those of the tiles with these names."""
    use, words = op.use(program.linkage.target.arch), list[Value]()
    transposed = use.transposed()
    for operand, value in op.declared:
        if operand.is_flat(use):
            tiles.require_no_gaps(program, op, value, f"but {operand.name} must have no gaps")
        if operand.name in records:
            words.append(records[operand.name])
        elif not operand.scratch:
            is_turned = transposed and operand.kind is Tile
            words += tiles.transposed(program, value) if is_turned else program.words(value)
    helper = Helper.for_use(transposed or use)
    can_fail = op.instruction.faults or any(isinstance(kind, View | Pointer) for kind in helper.kinds.values())
    written = f"pto.comm.{whole}" if (whole := setting(op, "part_of")) else op.name
    site = program.site(op, written) if can_fail else 0
    # The helper finds these by their distance from `site`.
    for fault in op.instruction.faults:
        program.site(op, f"{written}: {fault}")
    result = program.call(helper, helper.result, program.task, site, *words)
    return (result,) if op.results else None


def _element(program: CoreProgram, op: pto.InstructionOp) -> Words | None:
    """In line, because scalar loops are made of these."""
    reads = op.instruction.returns_element
    tile, offset = (op.operands[0], op.operands[1]) if reads else (op.operands[2], op.operands[0])
    spec, index = pto.tile_of(tile), program.scalar(offset)
    site = program.site(op, f"the offset {{value}} lies outside the tile's {spec.rows * spec.cols} elements")
    span: Value | int = spec.rows * spec.cols
    if not isinstance(tile.owner, pto.AllocTileOp):
        # It may be a window, whose offsets count in the storage of the whole tile.
        matrix = Matrix.of_record(program.f.long(0), spec.format, program.scalar(tile))
        first, last = (matrix.at(*map(program.f.long, at)) for at in ((0, 0), (spec.rows - 1, spec.cols - 1)))
        span = (last - first) // spec.dtype.size + 1
    program.require(index.below(span), FaultKind.OUT_OF_RANGE, site, index)
    start = program.scalar(tile)[TileRecord.address]
    address = program.buffer(spec.space) + (start + index * spec.dtype.size)
    if reads:
        return (address.load(storage_type(spec.dtype)),)
    address.store(program.scalar(op.operands[1]))
    return None


RULES: Rules = {
    pto.InstructionOp: call_helper,
    pto.INSTRUCTION_OPS["tgetval"]: _element,
    pto.INSTRUCTION_OPS["tsetval"]: _element,
}
