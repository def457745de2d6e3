"""Which bytes of UB an op reads and writes."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.fold import constant_of
from tilewright.isa.declaration import Effect, Reach, Use
from tilewright.native.fusing.areas import Areas, Window, start_of, union, whole_area, window_of
from tilewright.native.fusing.regions import Ragged, Region, region_of, source_extents, valid_region
from tilewright.native.fusing.steps import Step, step_of
from tilewright.targets import Space, Target

REDUCTIONS = {f"t{axis}{name}" for axis in ("row", "col") for name in ("sum", "prod", "max", "min")}


class Effects(NamedTuple):
    reads: dict[str, Areas]
    """By operand."""
    may_write: Areas
    overwrites: Areas
    ragged_reads: dict[str, Ragged]
    """For some of the reads, which of those bytes."""
    ragged_write: Ragged | None = None
    """Like `overwrites`, it is certain."""
    step: Step | None = None


NO_EFFECTS = Effects({}, {}, {}, {})


def effects_of(op: Operation, target: Target) -> Effects:
    tiles = [operand for operand in op.operands if isinstance(operand.type, pto.TileType)]
    if not tiles or op.regions or isinstance(op, pto.AliasOp | scf.YieldOp | scf.ConditionOp):
        return NO_EFFECTS
    if not isinstance(op, pto.InstructionOp):
        touched = union(map(whole_area, tiles))
        return Effects({"": touched}, touched, {}, {})
    use = op.use(target.arch)
    if step := step_of(op, use):
        return _of_step(step)
    operands = [(operand, value) for operand, value in op.declared if value in tiles and not operand.scratch]
    reads = {operand.name: _read(op, value) for operand, value in operands if Effect.READ in operand.effect}
    written = [value for operand, value in operands if Effect.WRITE in operand.effect]
    certain = [_overwritten(op, use, value) for value in written]
    return Effects(
        {name: read.area() if isinstance(read, Ragged) else read for name, read in reads.items()},
        union(map(whole_area, written)),
        union(area for area in certain if not isinstance(area, Ragged)),
        {name: read for name, read in reads.items() if isinstance(read, Ragged)},
        next((lanes for lanes in certain if isinstance(lanes, Ragged)), None),
    )


def _of_step(step: Step) -> Effects:
    reads, output, region = {name: access.area() for name, access in step.inputs.items()}, step.output, step.region
    if not region.is_ragged:
        return Effects(reads, output.area(), output.area(only_whole_units=True), {}, step=step)
    assert output.window is not None
    # A comparison writes whole bytes, whatever its region.
    if output.window.bits == 1:
        return Effects(reads, output.area(), {}, {}, step=step)
    windows = {name: x.window for name, x in step.inputs.items() if x.window and x.reach is Reach.SAME}
    ragged = {name: Ragged(window, region.most, region.extents) for name, window in windows.items() if window.bits > 1}
    return Effects(reads, output.area(), {}, ragged, Ragged(output.window, region.most, region.extents), step)


def _lanes(tile: SSAValue, region: Region | None, *, only_whole_units: bool = False) -> Areas | Ragged | None:
    if region is None or (window := window_of(tile, *region.most)) is None:
        return None
    if region.is_ragged:
        return Ragged(window, region.most, region.extents)
    return window.area(*region.most, only_whole_units=only_whole_units)


def _read(op: pto.InstructionOp, tile: SSAValue) -> Areas | Ragged:
    """A padded tile is never written whole, so it matters that the commonest readers leave out the padding."""
    name, spec = op.instruction.name, pto.tile_of(tile)
    if name == "tgetval" and (start := start_of(tile)) and (index := constant_of(op.operands[1])) is not None:
        if spec.space is Space.UB and 0 <= index < spec.rows * spec.cols:
            return Window(start[0], start[1] + int(index) * spec.dtype.size, spec.dtype.bits, None).area(1, 1)
    elif (name in REDUCTIONS or name == "tstore") and (region := valid_region(tile)):
        if name.startswith("tcol"):
            result = valid_region(next(value for operand, value in op.declared if operand.name == "dst"))
            region = result and Region(region.rows, result.cols)
        return _lanes(tile, region) or whole_area(tile)
    return whole_area(tile)


def _overwritten(op: pto.InstructionOp, use: Use, tile: SSAValue) -> Areas | Ragged:
    name, region = op.instruction.name, None
    if name == "tload" and (valid := valid_region(tile)) and valid.extents == source_extents(op, use):
        region = valid
    elif name in REDUCTIONS and use.tile("src").valid_rows:
        region = region_of(op, use)
        region = region if region and not region.is_ragged and region.cols.most <= use.tile("src").cols else None
    return _lanes(tile, region, only_whole_units=True) or {}
