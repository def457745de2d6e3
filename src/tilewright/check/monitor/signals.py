"""How what one block has finished becomes known to another: through bytes that it writes and the other waits for."""

from __future__ import annotations

from ctypes import sizeof

from tilewright.check.monitor.accesses import follows, is_own, new_access, this_access
from tilewright.check.monitor.clocks import CACHED, LANES_PER_CORE, Clock, Message
from tilewright.check.monitor.history import Access, Change, Run, let_go
from tilewright.check.monitor.sites import PIPES, SCALAR_PIPE
from tilewright.check.monitor.state import Core, Problem, Touch
from tilewright.native.plain import I32, Array, at
from tilewright.targets import TARGETS

_MOST_WITNESSES = max(target.vector_cores for target in TARGETS.values()) + 8
"""Only so many are consulted. No chip runs that many blocks at once."""


def hear(core: Core, pipe: int, message: Message | None) -> None:
    """The scalar unit issues everything, so what it knows, every pipe knows."""
    for other in range(PIPES):
        if pipe in (other, SCALAR_PIPE):
            clock = core.clock_of(other)
            clock.heard = core.monitor.clocks.joined(clock.heard, message)


def tell(core: Core, clock: Clock, heard: Message | None) -> Message | None:
    clocks = core.monitor.clocks
    last = None if core.told is None else core.told.clock
    if last is None or not (clocks.covers(last, clock) and clocks.covers(clock, last)):
        core.told = clocks.told(core.block.number, clock)
    return clocks.joined(heard, core.told)


def is_witnessed(core: Core, run: Run, change: Access) -> bool:
    """Whether this step comes after one that saw the change, which was therefore complete."""
    witness = run.witnesses
    for _ in range(_MOST_WITNESSES):
        if witness is None or witness.time < change.time:
            break
        if follows(core, witness):
            return True
        witness = witness.following
    return False


def may_watch(core: Core, store: Access) -> bool:
    """A poll is meant to meet another core's store, but will never see one that stays in a cache."""
    return core.site.watches and not is_own(core, store) and store.lane % LANES_PER_CORE != CACHED


def pass_signals(core: Core, run: Run, touch: int) -> None:
    site, is_recorded = core.site, touch != Touch.READ and not (core.site.watches and core.is_idle)
    if site.comparison and not is_recorded:
        if _satisfies(core, word_at(core, run.start)):
            take_what_was_needed(core, run)
    elif site.acquires:
        hear(core, site.pipe, run.published)
        if is_recorded:
            # They are complete, and this one stands for them from now on.
            let_go(core.monitor.heap, run.atomics)
            run.atomics = None
        newest = run.newest
        if site.watches and (newest is None or newest.time <= core.monitor.started_at):
            hear(core, site.pipe, core.monitor.host)
        if site.watches and newest is not None and not is_witnessed(core, run, newest):
            _witness(core, run, newest)
    if touch != Touch.READ and not core.is_idle:
        _publish(core, run, touch)


def _publish(core: Core, run: Run, touch: int) -> None:
    monitor, site, clock = core.monitor, core.site, core.clock_of(core.site.pipe)
    if site.notifies or (monitor.logs_changes and core.is_one_word):
        change: Change = monitor.heap.take(sizeof(Change))
        change.access = new_access(core, monitor.now, site.number, core.lane, None)
        change.value = core.operand if site.comes_after else word_at(core, run.start)
        change.published, change.earlier, run.changes = run.published, run.changes, change
    else:
        run.changes = None
    # A Triton kernel can't count on the flags that one compiler happens to give it.
    message = tell(core, core.drained if monitor.is_from_triton and not site.notifies else clock, clock.heard)
    run.published = message if touch == Touch.WRITE or site.replaces else monitor.clocks.joined(run.published, message)


def word_at(core: Core, offset: int) -> int:
    assert core.memory is not None
    word: Array[I32] = at(core.memory.base + offset)
    return word[0]


def take_what_was_needed(core: Core, run: Run) -> None:
    """A wait would have been over as soon as its condition held, so it learns nothing from what came after that."""
    change, message, value = run.changes, run.published, word_at(core, run.start)
    while change is not None and _satisfies(core, change.value):
        message, value, change = change.published, change.value, change.earlier
    cause = run.write if change is None else change.access
    is_old = cause is None or (cause.time <= core.monitor.started_at and follows(core, cause))
    if is_old:
        core.report(Problem.OLD_SIGNAL, core.site.number, run.start, value)
        hear(core, SCALAR_PIPE, core.monitor.host)
    hear(core, SCALAR_PIPE, message)
    newest = run.newest
    if change is run.changes and newest is not None and not is_old and not is_witnessed(core, run, newest):
        _witness(core, run, newest)


def _satisfies(core: Core, value: int) -> bool:
    """A comparison has a bit for each outcome that it accepts: less, equal, greater."""
    outcome = 0 if value < core.operand else 1 if value == core.operand else 2
    return (core.site.comparison >> outcome) & 1 != 0


def _witness(core: Core, run: Run, change: Access) -> None:
    if change is run.atomics or may_watch(core, change):
        run.witnesses = this_access(core, run.witnesses)
        if core.site.is_in_order:
            core.tick()
