"""Give every buffer an address. Buffers that are never live together share memory."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects import func

from tilewright.diagnostics import Finding, Note, TilewrightError, format_bytes
from tilewright.dialects import pto
from tilewright.dialects.build import Builder
from tilewright.dialects.common import location_of
from tilewright.dtypes import I64
from tilewright.isa.tiles import Tile, round_up
from tilewright.passes.analysis.buffers import Timeline
from tilewright.passes.compilation import Compilation
from tilewright.targets import Space

_MOST_NOTES = 4


class Overflow(TilewrightError):
    """`excess` is what is needed over what there is, and `lanes` the size of the largest tile."""

    def __init__(self, finding: Finding, excess: float, lanes: int) -> None:
        super().__init__(finding)
        self.excess, self.lanes = excess, lanes


@dataclass
class _Buffer:
    op: pto.AllocTileOp
    tile: Tile
    slots: int
    first: int
    last: int
    address: int = 0

    @property
    def size(self) -> int:
        return slot_bytes(self.tile) * self.slots


def slot_bytes(tile: Tile) -> int:
    return round_up(tile.bytes, tile.space.alignment)


def plan_memory(kernel: func.FuncOp, compilation: Compilation) -> None:
    timeline = Timeline(kernel, compilation.target.arch)
    addresses: dict[pto.AllocTileOp, int] = {}
    unplaced = [op for op, history in timeline.touches.items() if op.address is None and op.remote is None and history]
    for space in Space:
        ops = [op for op in unplaced if pto.tile_of(op.result).space is space]
        if ops:
            addresses |= {buffer.op: buffer.address for buffer in _fit(kernel, ops, timeline, compilation)}
    shared = {op.shared: address for op, address in addresses.items() if op.shared is not None}
    for op in timeline.touches:
        if op.address is None:
            address = addresses.get(op, 0) if op.remote is None else shared[op.remote]
            op.operands = [Builder().before(op).constant(address, I64).value, *op.operands]


def _fit(
    kernel: func.FuncOp, ops: list[pto.AllocTileOp], timeline: Timeline, compilation: Compilation
) -> list[_Buffer]:
    """Give up double buffers, the largest first, until the rest fits."""
    space, target = pto.tile_of(ops[0].result).space, compilation.target
    first_failure: Finding | None = None
    while True:
        buffers = [_Buffer(op, pto.tile_of(op.result), op.slots or 1, *timeline.lifetime(op)) for op in ops]
        needed = _place(buffers)
        if needed <= target.capacity[space]:
            break
        message = f"{kernel.sym_name.data} needs {format_bytes(needed)} of {space.name}; "
        failure = Finding(
            "capacity", message + f"{target.name} has {format_bytes(target.capacity[space])}", _notes(buffers)
        )
        doubled = [buffer for buffer in buffers if buffer.slots > 1]
        if not doubled:
            lanes = max(buffer.tile.rows * buffer.tile.cols for buffer in buffers)
            raise Overflow(failure._replace(help="use smaller blocks"), needed / target.capacity[space], lanes)
        first_failure = first_failure or failure
        del max(doubled, key=lambda buffer: buffer.size).op.attributes["slots"]
    # The other buffers' double buffering is this compiler's own choice, and no concern of the user's.
    if first_failure and space is Space.UB:
        compilation.warnings.append(
            first_failure._replace(help="it fits with fewer double buffers; so does multibuffer=False")
        )
    compilation.buffer_bytes[space] = needed
    return buffers


def _place(buffers: list[_Buffer]) -> int:
    """The largest first, each at the lowest address that is free for its whole life."""
    rivals: dict[int, list[_Buffer]] = defaultdict(list)
    live: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.first):
        live = [other for other in live if other.last >= buffer.first]
        for other in live:
            rivals[id(buffer)].append(other)
            rivals[id(other)].append(buffer)
        live.append(buffer)
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for buffer in sorted(buffers, key=lambda buffer: (-buffer.size, buffer.first)):
        for start, end in taken[id(buffer)]:
            if start >= buffer.address + buffer.size:
                break
            buffer.address = max(buffer.address, end)
        for other in rivals[id(buffer)]:
            insort(taken[id(other)], (buffer.address, buffer.address + buffer.size))
    return max(buffer.address + buffer.size for buffer in buffers)


def _notes(buffers: list[_Buffer]) -> tuple[Note, ...]:
    """The largest buffers at the fullest moment."""

    def live_at(position: int) -> list[_Buffer]:
        return [buffer for buffer in buffers if buffer.first <= position <= buffer.last]

    fullest = max((live_at(buffer.first) for buffer in buffers), key=lambda live: sum(buffer.size for buffer in live))
    notes = []
    for buffer in sorted(fullest, key=lambda buffer: -buffer.size)[:_MOST_NOTES]:
        tile = buffer.tile
        extents = " x ".join(str(extent) for extent in (tile.rows, tile.cols) if extent > 1)
        what = f"{extents} x {tile.dtype}{', double-buffered' * (buffer.slots > 1)}   {format_bytes(buffer.size)}"
        if (location := location_of(buffer.op)) and buffer.size * 32 >= max(other.size for other in fullest):
            notes.append(Note(location, what))
    return tuple(notes)
