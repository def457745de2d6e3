"""The monitor's picture of a launch: its memories, its blocks and their cores, and what it has found."""

from __future__ import annotations

from ctypes import sizeof
from enum import IntEnum, auto
from typing import TYPE_CHECKING

from tilewright.check.monitor.clocks import LANES_PER_CORE, Clock, Clocks, Message
from tilewright.check.monitor.history import Access, History, new_history
from tilewright.check.monitor.shadows import Shadow, new_shadow
from tilewright.check.monitor.sites import Argument, Site
from tilewright.native.abi import Launch, Record, Task, record
from tilewright.native.plain import U8, Array, Heap, at
from tilewright.targets import Space

if TYPE_CHECKING:
    from tilewright.check.monitor.footprints import Footprint
    from tilewright.check.monitor.ports import Port

UB = list(Space).index(Space.UB)
WORKSPACE, TENSOR = len(Space), len(Space) + 1
"""The kinds of memory, after the buffers."""
SECOND_UB = TENSOR
OWN_MEMORIES = SECOND_UB + 1
SITE_BITS, KERNEL_BITS = 21, 10
MOST_COPIES = 64
"""Async ones that can be under way. The next has to wait for the oldest."""
_OWN_PAGE_BITS = 15


class Problem(IntEnum):
    CONFLICT = auto()
    SHARED_LINE = auto()
    STALE_LINE = auto()
    UNDEFINED_RESULT = auto()
    UNDEFINED_DECISION = auto()
    UNDEFINED_ADDRESS = auto()
    OVERFLOW = auto()
    SET_TWICE = auto()
    FLAG_LEFT = auto()
    EVENT_LEFT = auto()
    TOKEN_HELD = auto()
    NEGATIVE_SIZE = auto()
    BAD_INDEX = auto()
    DEAD_LANE = auto()
    SCALAR_LOOP = auto()
    COPY_LEFT = auto()
    OLD_SIGNAL = auto()
    """No fault in itself, but the likely cause of a race."""


class Touch(IntEnum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()
    FLUSH = auto()
    AWAIT = auto()


@record
class Memory(Record):
    kind: int
    base: int
    size: int
    history: History | None
    lines: History | None
    """The same, with each scalar store taken to write its whole cache line."""
    shadow: Shadow | None
    stored: Array[U8] | None
    """Of a tensor that began unwritten: a bit for each byte that is known to be written."""
    poison: int
    poison_bytes: int
    """How many in a row it takes to show that the host has not written them."""
    is_writable: bool
    """If not, no two accesses can conflict."""
    is_signal: bool
    """Whether a core may wait for what is written here."""


@record
class Spot(Record):
    """Where and when something happened."""

    site: int
    block: int
    lane: int
    touch: int
    memory: Memory | None
    region: int
    offset: int
    value: int
    """The number that the problem is about, such as an id or an index. For an origin, see `begin_taint`."""
    step: int


@record
class Sighting(Record):
    """The first time that one problem arose between two sites."""

    problem: int
    here: Spot
    there: Spot
    count: int
    step: int
    following: Sighting | None


@record
class Monitor(Record):
    heap: Heap
    clocks: Clocks
    """These two may outlive the launch."""
    scratch: Heap
    launch: Launch
    kernel: int
    first_block: int
    stream: int
    started_at: int
    inherited: Message | None
    heard: Message | None
    """What was finished before it started, and what its cores knew when they ended."""
    host: Message | None
    """What the host has waited for since. A signal that no kernel has changed may have been set by it."""
    logs_changes: bool
    rooms: Array[int]
    """For each buffer, its size if the kernel uses it."""
    starts: Array[int]
    """Of each of a block's own memories in its slot."""
    has_cube: bool
    is_from_triton: bool
    has_scalar_stores: bool
    now: int
    step: int
    """Counts the calls of hooks."""
    raced_at: int
    origins: Array[Spot]
    """For each site, where its latest taint began."""
    sightings: Sighting | None
    last_core: Core | None
    meetings: Array[Meeting]
    ports: Array[Port]
    site_count: int
    footprints: Array[Array[Footprint] | None]
    """For each site, those of its operands."""

    def tagged(self, site: int) -> int:
        """With the kernel's number, which tells it from the sites of other kernels. One that has it keeps it."""
        return site | (self.kernel << SITE_BITS)


@record
class Queue(Record):
    """Signals that have been set and not yet waited for."""

    first: Clock | None
    last: Clock | None
    length: int


@record
class Token(Record):
    release: Clock | None
    is_held: bool
    site: int


@record
class Meeting(Record):
    """What the cores have brought to a barrier. One that leaves early can come to the next round, but no further."""

    odd: Message | None
    even: Message | None


@record
class Line(Record):
    address: int
    generation: int
    fetched_at: int
    """0 once it is flushed."""


@record
class Cache(Record):
    lines: Array[Line]
    """A hash table, in which entries of an earlier generation are free."""
    room: int
    count: int
    generation: int
    dirty: Access | None
    """The stores since it was last emptied."""


@record
class Block(Record):
    number: int
    running: int
    memories: Array[Memory | None]
    events: Array[Queue]
    meetings: Array[Meeting]
    signals_left: int
    has_met: bool


@record
class Core(Record):
    monitor: Monitor
    block: Block
    task: Task
    previous: Core | None
    number: int
    clocks: Array[Clock | None]
    """For each pipe, what is finished before its next instruction starts."""
    flags: Array[Queue]
    tokens: Array[Token]
    rounds: Array[int]
    """How often it has come to each meeting."""
    awaited: Array[int]
    """For each cross-core id, the meeting that its next wait is for, if any."""
    has_tokens: bool
    drained: Clock
    """What was finished when it last drained its pipes, or waited with all of them for another core."""
    told: Message | None
    """The last that it made."""
    cache: Cache
    watched: Spot
    copy_times: Array[int] | None
    copies: int
    copy_site: int
    site: Site
    """Of the step at hand, as is all below."""
    lane: int
    access: Access | None
    memory: Memory | None
    region: int
    operand: int
    """What an atomic found, or what a wait compares with."""
    is_one_word: bool
    is_idle: bool
    """Whether it is an atomic that changed nothing."""

    @property
    def is_cube(self) -> bool:
        return self.monitor.has_cube and self.number == 0

    def clock_of(self, pipe: int) -> Clock:
        clock = self.clocks[pipe]
        assert clock is not None
        return clock

    def lane_of(self, pipe: int) -> int:
        return self.number * LANES_PER_CORE + pipe

    def tick(self) -> int:
        self.monitor.now += 1
        return self.monitor.now

    def own_memory(self, number: int) -> Memory:
        memory = self.block.memories[number]
        if memory is None:
            monitor, kind = self.monitor, UB if number == SECOND_UB else number
            memory = self.block.memories[number] = new_own_memory(monitor.scratch, kind, monitor.rooms[kind])
            memory.base = self.task.slot + monitor.starts[number]
        return memory

    def buffer(self, space: int, vector_core: int) -> Memory:
        return self.own_memory(SECOND_UB if space == UB and vector_core else space)

    def memory_of(self, tile: Argument) -> Memory:
        return self.buffer(tile.space, self.task.subblock if tile.vector_core < 0 else tile.vector_core)

    def note(self, spot: Spot, offset: int, value: int) -> None:
        spot.site, spot.block, spot.lane, spot.step = self.site.number, self.block.number, self.lane, self.monitor.step
        spot.memory, spot.region, spot.offset, spot.value = self.memory, self.region, offset, value

    def report(self, problem: int, other_site: int, offset: int = 0, value: int = 0) -> Sighting | None:
        """Gives the sighting if it is new, for the caller to say more. A step counts once."""
        monitor, sighting = self.monitor, self.monitor.sightings
        while sighting is not None:
            is_between_these = sighting.here.site == self.site.number and sighting.there.site == other_site
            if is_between_these and sighting.problem == problem:
                sighting.count += sighting.step != monitor.step
                sighting.step = monitor.step
                return None
            sighting = sighting.following
        new: Sighting = monitor.heap.take(sizeof(Sighting))
        new.here, new.there = monitor.heap.take(sizeof(Spot)), monitor.heap.take(sizeof(Spot))
        self.note(new.here, offset, value)
        new.problem, new.there.site, new.count, new.step = problem, other_site, 1, monitor.step
        new.following, monitor.sightings = monitor.sightings, new
        return new


def new_own_memory(heap: Heap, kind: int, size: int) -> Memory:
    memory: Memory = heap.take(sizeof(Memory))
    memory.kind, memory.size, memory.is_writable = kind, size, True
    memory.history, memory.shadow = new_history(heap, size, _OWN_PAGE_BITS), new_shadow(heap, size)
    return memory


def enter(task: Task, site: Site) -> Core:
    """Each hook starts so."""
    core: Core = at(task.tool)
    core.site, core.lane, core.memory = site, core.lane_of(site.pipe), None
    core.monitor.step += 1
    return core
