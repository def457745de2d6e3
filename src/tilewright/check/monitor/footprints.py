"""A short way through most instructions: those of dense tiles alone, whose shapes are as they were the time before.

The long way, through ports, works out which bytes each operand has. This one remembers them, and gives way to the
long one wherever a taint has to be followed.
"""

from __future__ import annotations

from ctypes import sizeof

from tilewright.check.monitor.ordering import order
from tilewright.check.monitor.shadows import UNWRITTEN
from tilewright.check.monitor.sites import Argument, Kind
from tilewright.check.monitor.state import Core, Memory, Touch
from tilewright.native.abi import Record, TileRecord, record
from tilewright.native.plain import Array, at


@record
class Footprint(Record):
    """Of one operand."""

    argument: Argument
    valid_rows: int
    valid_cols: int
    pitch: int
    offset: int
    """From the tile's address."""
    length: int
    """0 if no bytes take part."""
    memory: Memory
    start: int
    """These two are of the step at hand."""


def remember(core: Core, words: Array[int]) -> None:
    """After the long way, if that found nothing tainted."""
    site, monitor = core.site, core.monitor
    for number in range(site.argument_count):
        port = monitor.ports[number]
        if port.memory is None or not (port.argument.reads or port.argument.writes or port.argument.spoiled_bytes):
            continue
        # A run that was cut off at an end of its buffer would be longer elsewhere.
        if port.runs.count != 2 or port.base < 0 or port.runs.items[1] == port.memory.size:
            return
    footprints = monitor.footprints[site.number]
    if footprints is None:
        footprints = monitor.footprints[site.number] = monitor.scratch.take(site.argument_count * sizeof(Footprint))
    assert footprints is not None
    for number in range(site.argument_count):
        port, footprint = monitor.ports[number], footprints[number]
        footprint.argument = port.argument
        if port.argument.kind == Kind.TILE:
            tile: TileRecord = at(words[port.argument.word])
            footprint.valid_rows, footprint.valid_cols, footprint.pitch = tile.valid_rows, tile.valid_cols, tile.pitch
        if port.runs.count:
            footprint.offset, footprint.length = port.runs.items[0] - port.base, port.runs.items[1] - port.runs.items[0]


def _fits(core: Core, footprint: Footprint, words: Array[int]) -> bool:
    """Whether the operand is as it was, and has no taint. If so, the footprint is moved to where it lies now."""
    argument = footprint.argument
    if argument.kind == Kind.SCALAR:
        return not words[argument.word + 1]
    tile: TileRecord = at(words[argument.word])
    if tile.valid_rows != footprint.valid_rows or tile.valid_cols != footprint.valid_cols:
        return False
    memory = footprint.memory = core.memory_of(argument)
    start = footprint.start = tile.address + footprint.offset
    if tile.pitch != footprint.pitch or not 0 <= start <= memory.size - footprint.length:
        return False
    assert memory.shadow is not None
    return not argument.reads or memory.shadow.is_clean(start, start + footprint.length)


def retrace(core: Core, words: Array[int]) -> bool:
    """Gives whether it could take the step. If not, it has changed nothing."""
    footprints, count = core.monitor.footprints[core.site.number], core.site.argument_count
    if footprints is None:
        return False
    for number in range(count):
        if not _fits(core, footprints[number], words):
            return False
    if not core.site.is_in_order:
        core.tick()
    # In the order of the long way: writes before reads, and working space before results.
    for number in range(count):
        if footprints[number].argument.writes or footprints[number].argument.spoiled_bytes:
            _order(core, footprints[number], Touch.WRITE)
        if footprints[number].argument.spoiled_bytes:
            _fill(footprints[number], UNWRITTEN)
    for number in range(count):
        if footprints[number].argument.writes:
            _fill(footprints[number], 0)
        elif footprints[number].length and not footprints[number].argument.spoiled_bytes:
            _order(core, footprints[number], Touch.READ)
    return True


def _order(core: Core, footprint: Footprint, touch: int) -> None:
    core.memory, core.region = footprint.memory, 0
    order(core, footprint.memory, footprint.start, footprint.start + footprint.length, touch)


def _fill(footprint: Footprint, taint: int) -> None:
    assert footprint.memory.shadow is not None
    footprint.memory.shadow.fill(footprint.start, footprint.start + footprint.length, taint)
