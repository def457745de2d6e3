"""What each op, loop and branch touches, and on which pipe."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation

from tilewright.dialects import pto
from tilewright.dialects.control import blocks_of
from tilewright.dialects.fold import constant_of
from tilewright.isa.declaration import Effect
from tilewright.passes.analysis.buffers import Touch, buffer_of, touches
from tilewright.passes.analysis.provenance import ANYWHERE, Provenance
from tilewright.passes.plan_memory import slot_bytes
from tilewright.targets import Arch, Pipe


class Place(NamedTuple):
    """A range of an on-chip buffer, or a whole allocation in global memory."""

    memory: Hashable
    start: int = 0
    end: int = 1
    doubled: pto.AllocTileOp | None = None
    """The buffer, if consecutive iterations of its loop use different halves of the range."""

    def overlaps(self, other: Place) -> bool:
        if ("global", ANYWHERE) in (self.memory, other.memory):
            return isinstance(self.memory, tuple) and isinstance(other.memory, tuple)
        return self.memory == other.memory and self.start < other.end and other.start < self.end


class Access(NamedTuple):
    place: Place
    pipe: Pipe
    writes: bool


class Accesses:
    def __init__(self, kernel: func.FuncOp, arch: Arch) -> None:
        self.arch, self.provenance = arch, Provenance(kernel)
        self.of = cache(self._of)

    def _of(self, op: Operation) -> tuple[Access, ...]:
        own = (
            Access(place, touch.pipe, Effect.WRITE in touch.effect)
            for touch in touches(op, self.arch)
            for place in self._places(touch)
        )
        nested = (access for block in blocks_of(op) for inner in block.ops for access in self.of(inner))
        return tuple(dict.fromkeys((*own, *nested)))

    def _places(self, touch: Touch) -> list[Place]:
        if not isinstance(touch.operand.type, pto.TileType):
            return [Place(("global", origin)) for origin in sorted(self.provenance.origins(touch.operand), key=str)]
        buffer = buffer_of(touch.operand)
        tile = pto.tile_of(buffer.result)
        if buffer.remote is not None:
            return []
        start = constant_of(buffer.address) if buffer.address else None
        if start is None:
            return [Place(tile.space, 0, 1 << 62)]
        end = int(start) + slot_bytes(tile) * (buffer.slots or 1)
        return [Place(tile.space, int(start), end, buffer if buffer.slots else None)]
