"""The hooks that start and end a core's program."""

from __future__ import annotations

from ctypes import sizeof

from tilewright.check.monitor.clocks import DMA
from tilewright.check.monitor.communication import time_of_copy
from tilewright.check.monitor.events import EVENTS, MEETINGS
from tilewright.check.monitor.history import let_go
from tilewright.check.monitor.pipes import FLAGS, empty_cache, take_signal
from tilewright.check.monitor.ports import Port
from tilewright.check.monitor.sites import MOST_OPERANDS, PIPES, SCALAR_PIPE, Site
from tilewright.check.monitor.state import (
    OWN_MEMORIES,
    Block,
    Cache,
    Core,
    Meeting,
    Monitor,
    Problem,
    Queue,
    Spot,
    Token,
    enter,
)
from tilewright.native.abi import TASKS_OFFSET, Launch, Slot, Task
from tilewright.native.plain import Array, address_of, at, memset
from tilewright.targets import BUFFER_IDS, CROSS_CORE_IDS, EVENT_IDS


def _open_monitor(monitor: Monitor, launch: Launch) -> None:
    heap = monitor.scratch
    monitor.meetings, monitor.footprints = heap.take(MEETINGS * sizeof(Meeting)), heap.take(8 * monitor.site_count)
    monitor.launch, monitor.ports = launch, heap.take(MOST_OPERANDS * sizeof(Port))
    for number in range(MOST_OPERANDS):
        monitor.ports[number].equip(heap)


def _new_block(monitor: Monitor) -> Block:
    heap = monitor.scratch
    block: Block = heap.take(sizeof(Block))
    block.memories, block.events = heap.take(8 * OWN_MEMORIES), heap.take(EVENTS * sizeof(Queue))
    block.meetings = heap.take(CROSS_CORE_IDS * sizeof(Meeting))
    return block


def _new_core(monitor: Monitor, block: Block, task: Task) -> Core:
    heap = monitor.scratch
    core: Core = heap.take(sizeof(Core))
    core.monitor, core.block, core.task, core.watched = monitor, block, task, heap.take(sizeof(Spot))
    core.number = (address_of(task) - task.slot - TASKS_OFFSET) // monitor.launch.task_bytes
    core.flags, core.tokens = heap.take(FLAGS * sizeof(Queue)), heap.take(BUFFER_IDS * sizeof(Token))
    core.rounds, core.awaited = heap.take(8 * MEETINGS), heap.take(8 * CROSS_CORE_IDS)
    core.clocks, core.cache = heap.take(8 * PIPES), heap.take(sizeof(Cache))
    for pipe in range(PIPES):
        core.clocks[pipe] = monitor.clocks.copy(None)
    core.drained, core.previous, monitor.last_core = monitor.clocks.copy(None), monitor.last_core, core
    return core


def close_launch(monitor: Monitor) -> None:
    """Gives back what its cores have borrowed from the heap that outlives it."""
    core = monitor.last_core
    while core is not None:
        for pipe in range(PIPES):
            monitor.clocks.discard(core.clock_of(pipe))
        monitor.clocks.discard(core.drained)
        let_go(monitor.heap, core.access)
        empty_cache(core)
        for number in range(OWN_MEMORIES):
            memory, core.block.memories[number] = core.block.memories[number], None
            if memory is not None and memory.history is not None:
                memory.history.close(monitor.heap)
        core = core.previous
    monitor.scratch.close()


def begin(task: Task, site: Site, words: Array[int]) -> None:
    """A block inherits nothing, even from one that had its cores before it. Old times in its clocks say nothing."""
    launch: Launch = at(task.launch)
    monitor: Monitor = at(launch.tool)
    slot: Slot = at(task.slot)
    if not address_of(monitor.launch):
        _open_monitor(monitor, launch)
    if not slot.tool:
        slot.tool = address_of(_new_block(monitor))
    block: Block = at(slot.tool)
    if not task.tool:
        task.tool = address_of(_new_core(monitor, block, task))
    core = enter(task, site)
    if not block.running:
        block.number, block.running = monitor.first_block + task.block, launch.tasks_per_block
        _clear_memories(core)
        if block.has_met:
            memset(block.meetings, 0, CROSS_CORE_IDS * sizeof(Meeting))
    for pipe in range(PIPES):
        core.clock_of(pipe).heard = monitor.inherited
    core.told, core.watched.memory, core.copies = None, None, 0
    core.tick()
    empty_cache(core)
    if block.has_met:
        memset(core.rounds, 0, 8 * MEETINGS)
        memset(core.awaited, 0, 8 * CROSS_CORE_IDS)


def _clear_memories(core: Core) -> None:
    for number in range(OWN_MEMORIES):
        memory = core.block.memories[number]
        if memory is not None and memory.history is not None and memory.shadow is not None:
            memory.history.clear(core.monitor.heap)
            memory.shadow.clear()


def end(task: Task, site: Site, words: Array[int]) -> None:
    core = enter(task, site)
    core.block.running -= 1
    monitor, issuer = core.monitor, core.clock_of(SCALAR_PIPE)
    if core.copies and issuer.times[core.lane_of(DMA)] < time_of_copy(core, core.copies):
        core.report(Problem.COPY_LEFT, core.copy_site)
    if monitor.clocks.streams is not None:
        _pass_on_what_was_heard(core)
    if core.block.signals_left:
        _drop_signals(core, core.flags, FLAGS, EVENT_IDS, Problem.FLAG_LEFT)
        if not core.block.running:
            _drop_signals(core, core.block.events, EVENTS, CROSS_CORE_IDS, Problem.EVENT_LEFT)
    if core.has_tokens:
        _drop_tokens(core)


def _pass_on_what_was_heard(core: Core) -> None:
    """To the launches that follow this one."""
    monitor, by_issuer = core.monitor, core.clock_of(SCALAR_PIPE).heard
    for pipe in range(PIPES):
        heard = core.clock_of(pipe).heard
        if heard is not monitor.inherited and (pipe == SCALAR_PIPE or heard is not by_issuer):
            monitor.heard = monitor.clocks.joined(monitor.heard, heard)


def _drop_tokens(core: Core) -> None:
    for number in range(BUFFER_IDS):
        token = core.tokens[number]
        if token.is_held:
            core.report(Problem.TOKEN_HELD, token.site, value=number)
        if token.release is not None:
            core.monitor.clocks.discard(token.release)
        token.release, token.is_held = None, False


def _drop_signals(core: Core, queues: Array[Queue], count: int, ids: int, problem: int) -> None:
    for number in range(count):
        while queues[number].first is not None:
            signal = take_signal(core, queues[number])
            core.report(problem, signal.site, value=number % ids)
            core.monitor.clocks.discard(signal)


HOOKS = (begin, end)
