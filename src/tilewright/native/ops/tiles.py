"""What the ops that make or change tiles do. A tile's value is the address of its record."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.fold import constant_of
from tilewright.isa.matrix import MX_ADDRESS_SHIFT
from tilewright.isa.tiles import Tile
from tilewright.native.abi import FaultKind, TileRecord
from tilewright.native.core_program import CoreProgram, Rules, Words
from tilewright.native.emit import LONG, POINTER, Value
from tilewright.native.helpers.operands import Matrix

Field = Value | int


def _own_pitch(tile: Tile) -> int:
    return tile.cols if tile.layout.is_row_major else tile.rows


def _record(program: CoreProgram, tile: Tile, address: Field, valid: Sequence[Field | None], pitch: Field) -> Words:
    """`valid` counts where the type leaves an extent open. There, `None` stands for the whole."""
    whole = (tile.rows, tile.cols)
    extents = [next(x for x in choices if x is not None) for choices in zip(tile.valid, valid, whole, strict=True)]
    fields, linkage = (address, *whole, *extents, pitch), program.linkage
    if program.changes_tiles or not all(isinstance(field, int) for field in fields):
        room = program.room(ctypes.sizeof(TileRecord))
        for position, field in enumerate(fields):
            room[8 * position] = field
        return (room,)
    if fields not in linkage.records:
        record = ir.GlobalVariable(linkage.module, ir.ArrayType(LONG, len(fields)), f"tile{len(linkage.records)}")
        record.initializer, record.global_constant, record.linkage = record.value_type(fields), True, "private"
        record.type, linkage.records[fields] = POINTER, record
    return (Value(program.f, linkage.records[fields]),)


def _field(program: CoreProgram, value: SSAValue | None) -> Field | None:
    if value is None:
        return None
    return program.scalar(value) if (number := constant_of(value)) is None else int(number)


def _valid(record: Value) -> Words:
    return record[TileRecord.valid_rows], record[TileRecord.valid_cols]


def _allocate(program: CoreProgram, op: pto.AllocTileOp) -> Words:
    tile, address = pto.tile_of(op.result), _field(program, op.address)
    assert address is not None
    return _record(program, tile, address, [_field(program, extent) for extent in op.given_extents], _own_pitch(tile))


def _declare(program: CoreProgram, op: pto.DeclareTileOp) -> Words:
    return _record(program, pto.tile_of(op.result), 0, (None, None), 0)


def _move(program: CoreProgram, tile: SSAValue, address: Value) -> Words:
    record = program.scalar(tile)
    record[TileRecord.address], record[TileRecord.pitch] = address, _own_pitch(pto.tile_of(tile))
    return (record,)


def _place_scales(program: CoreProgram, op: pto.ScaleAddressOp) -> None:
    scales, address = pto.tile_of(op.scales), program.scalar(op.operand)[TileRecord.address] >> MX_ADDRESS_SHIFT
    site = program.site(op, f"at address {{value}}, the scales don't fit in {scales.space.name}", "capacity")
    room = program.linkage.target.capacity[scales.space] - scales.bytes
    program.require(address <= room, FaultKind.ASSERTION, site, address)
    _move(program, op.scales, address)


def _set_valid(program: CoreProgram, op: pto.SetValidShapeOp) -> None:
    record = program.scalar(op.tile)
    record[TileRecord.valid_rows], record[TileRecord.valid_cols] = program.scalar(op.rows), program.scalar(op.cols)


def _get_valid(program: CoreProgram, op: pto.GetValidShapeOp) -> None:
    for result, extent in zip(op.results, _valid(program.scalar(op.tile)), strict=True):
        program.define(result, (extent,))


def require_no_gaps(program: CoreProgram, op: Operation, tile: SSAValue, consequence: str) -> None:
    """A window has them unless it is as wide as its parent, or a single line of elements or boxes."""
    spec = pto.tile_of(tile)
    axis = 0 if spec.layout.is_row_major else 1
    if not isinstance(tile.owner, pto.AllocTileOp) and (spec.rows, spec.cols)[axis] > spec.format.granule[axis]:
        pitch = program.scalar(tile)[TileRecord.pitch]
        message = f"{op.name}: this window has a pitch of {{value}}, not {_own_pitch(spec)}, {consequence}"
        program.require(pitch.eq(_own_pitch(spec)), FaultKind.ASSERTION, program.site(op, message, "illegal"), pitch)


def _reinterpret(program: CoreProgram, op: pto.ReinterpretOp) -> Words:
    """Where lanes stay lanes, the valid region and the pitch carry over. Otherwise the bytes must have no gaps."""
    (source, result), record = op.tiles, program.scalar(op.source)
    address, pitch, valid = record[TileRecord.address], record[TileRecord.pitch], _valid(record)
    is_same = (source.rows, source.cols, source.layout) == (result.rows, result.cols, result.layout)
    is_transposed = (source.cols, source.rows, source.layout.transposed) == (result.rows, result.cols, result.layout)
    extents = valid if is_same else valid[::-1] if is_transposed else (None, None)
    if (is_same or is_transposed) and source.format.run == result.format.run:
        return _record(program, result, address, extents, pitch)
    require_no_gaps(program, op, op.source, "so it can't take another shape")
    return _record(program, result, address, extents, _own_pitch(result))


def transposed(program: CoreProgram, tile: SSAValue) -> Words:
    record = program.scalar(tile)
    address, pitch = record[TileRecord.address], record[TileRecord.pitch]
    return _record(program, pto.tile_of(tile).transposed, address, _valid(record)[::-1], pitch)


def displaced(program: CoreProgram, tile: SSAValue, distance: Value) -> Value:
    """The record of a tile like this one, which comes straight from `alloc_tile`, so many bytes further on."""
    spec, record = pto.tile_of(tile), program.scalar(tile)
    valid = _valid(record) if None in spec.valid else (None, None)
    return _record(program, spec, record[TileRecord.address] + distance, valid, _own_pitch(spec))[0]


def _window(program: CoreProgram, op: pto.WindowOp) -> Words:
    (source, result), record = op.tiles, program.scalar(op.source)
    pitch, offsets = record[TileRecord.pitch], (program.scalar(op.row), program.scalar(op.col))
    address = Matrix.of_record(program.f.long(0), source.format, record).at(*offsets)
    valid = [
        (whole - (first % whole.max(1) if isinstance(op, pto.SubsetOp) else first)).max(0).min(size)
        for whole, first, size in zip(_valid(record), offsets, (result.rows, result.cols), strict=True)
    ]
    return _record(program, result, address, list(map(program.scalar, op.valid)) or valid, pitch)


RULES: Rules = {
    pto.AllocTileOp: _allocate,
    pto.DeclareTileOp: _declare,
    pto.AssignOp: lambda program, op: _move(program, op.tile, program.scalar(op.address)),
    pto.ScaleAddressOp: _place_scales,
    pto.SetValidShapeOp: _set_valid,
    pto.GetValidShapeOp: _get_valid,
    pto.ReinterpretOp: _reinterpret,
    pto.WindowOp: _window,
}
