"""A launch that runs beside others, in turns that the engine gives it."""

from __future__ import annotations

import contextvars
import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from random import Random
from typing import TypeVar

from tilewright import interrupts
from tilewright.diagnostics import Finding, Note, TilewrightError
from tilewright.multiples import ceil_div
from tilewright.native import abi
from tilewright.native.abi import Pause, Status
from tilewright.native.executable import Executable
from tilewright.runtime import deadlocks, faults, threads
from tilewright.runtime.runs import Run
from tilewright.scheduling.cards import Card
from tilewright.scheduling.jobs import Frontier, Job, Mark, Pace, Share
from tilewright.targets import VECTORS_PER_CUBE, Core, Space

Scene = TypeVar("Scene")
_SERIAL_ROUNDS, _LONE_ROUNDS, _MOST_SHUFFLED_ROUNDS = 256, 4096, 4
_MOST_STATES, _MOST_IDLE_ROUNDS = 4096, 64
_RESUME_POINT: int = abi.Task.resume_point.offset  # type: ignore[attr-defined]


class SharedLaunch(Job):
    def __init__(
        self, executable: Executable, run: Run, card: Card, share_count: int, mark: Mark, follows: Frontier
    ) -> None:
        super().__init__(executable.name, card.rank, mark, follows, polls=executable.polls)
        self.executable, self.run, self.card, self._share_count = executable, run, card, share_count
        self.cleanup = ExitStack()
        self.workers: list[_Worker] = []
        self._context, self._deadlock = contextvars.copy_context(), list[Finding]()
        self._earlier: list[SharedLaunch] = []
        is_mixed = len(executable.cores) > 1
        self._needs = {core: VECTORS_PER_CUBE if is_mixed and core is Core.VECTOR else 1 for core in executable.cores}

    def start(self) -> list[Share]:
        beside = (job for job in self.card.engine.jobs if job.shares and job.rank == self.rank)
        self._earlier = [job for job in beside if isinstance(job, SharedLaunch) and job.mark.line != self.mark.line]
        self.workers = [_Worker(self) for _ in range(self._share_count)]
        return list(self.workers)

    def room(self) -> int:
        """For how many of its blocks the launches that started before it leave cores."""
        target = self.executable.target
        free = {Core.CUBE: target.cube_cores, Core.VECTOR: target.vector_cores}
        for job in self._earlier:
            left = 0 if job.mark.is_reached else job.run.launch.blocks - sum(x.finished_blocks for x in job.workers)
            blocks = min(left, job._blocks_on(free))
            free = {core: count - blocks * job._needs.get(core, 0) for core, count in free.items()}
        return self._blocks_on(free)

    def _blocks_on(self, cores: dict[Core, int]) -> int:
        return min(cores[core] // count for core, count in self._needs.items())

    @property
    def may_overlap(self) -> bool:
        return self.card.engine.is_world or self.may_be_left

    def shared_scene(self, make: Callable[[], Scene]) -> Scene | None:
        """For a tool: what it keeps of all the launches that may overlap, unless this one is alone."""
        scenes, watcher = self.card.engine.scenes, self.mark.watcher
        if watcher not in scenes and self.may_overlap:
            scenes[watcher] = make()
        return scenes.get(watcher)

    def advance(self, worker: abi.Worker) -> int:
        return threads.advance(worker)

    def tasks(self) -> Iterator[abi.Task]:
        """Those that have yet to finish."""
        return (task for worker in self.workers for task in worker.tasks())

    def uses(self, address: int) -> bool:
        return any(region.base == address for region in self.run.regions)

    def cancel(self) -> None:
        super().cancel()
        self.run.launch.stop = 1

    def give_up(self, stuck: Sequence[Job], hosts: Sequence[Note]) -> None:
        launches = [job.state() for job in stuck if isinstance(job, SharedLaunch)]
        self._deadlock.append(deadlocks.explained(launches, hosts))
        self.cancel()

    def state(self) -> deadlocks.Waiting:
        launch, claimed = self.run.launch, sum(worker.unstarted_blocks for worker in self.workers)
        started = min(launch.next_block, launch.blocks) - claimed
        return deadlocks.Waiting(self.executable, self.run, list(self.tasks()), started)

    def end(self) -> None:
        try:
            with self.cleanup:
                failure = next(iter(self._deadlock), None) or faults.failure(self.executable, self.run)
                if failure and not self._deadlock:
                    failure = deadlocks.with_other_blocks(failure, self.state())
                self._context.run(self.conclude, failure)
            self._context.run(faults.warn, self.executable, self.run)
        finally:
            for worker in self.workers:
                worker.give_back()
            self.workers, self._earlier = [], []
        if failure:
            raise TilewrightError(failure)

    def conclude(self, failure: Finding | None) -> None:
        """For a tool."""


class _Worker(Share):
    def __init__(self, job: SharedLaunch) -> None:
        super().__init__(job)
        self._launch = job
        self._record: abi.Worker | None = None
        self._states: dict[int, int] = {}
        self._iterations, self._idle_rounds = -1, 1

    @property
    def finished_blocks(self) -> int:
        return self._record.finished_blocks if self._record else 0

    @property
    def unstarted_blocks(self) -> int:
        return max(self._record.end_block - self._record.next_block, 0) if self._record else 0

    def has_room(self) -> bool:
        return self._record is not None or self._launch.room() > 0 or self._has_nothing_to_do()

    def _has_nothing_to_do(self) -> bool:
        launch = self._launch.run.launch
        return self._record is None and bool(launch.stop or launch.next_block >= launch.blocks)

    def take_turn(self, is_serial: bool, random: Random | None) -> tuple[Pace, bool]:
        job = self._launch
        if self._has_nothing_to_do():
            return Pace.FINISHED, False
        if self._record is None:
            self._record, self._arena = threads.new_worker(job.run.launch, job.executable.resident_blocks)
        worker = self._record
        worker.most_slots, worker.idle_rounds = ceil_div(job.room(), len(job.workers)), self._idle_rounds
        rounds = _SERIAL_ROUNDS if job.may_overlap else _LONE_ROUNDS
        worker.rounds, worker.random = rounds if is_serial else threads.NEVER, 0
        if random and not job.executable.keeps_grid_order:
            worker.rounds, worker.random = random.randint(1, _MOST_SHUFFLED_ROUNDS), random.getrandbits(62) | 1
        before, pause = worker.effects + worker.finished_blocks, job.advance(worker)
        while is_serial and pause != Pause.FINISHED and min(worker.rounds, worker.idle_rounds) > 0:
            interrupts.heed()
            pause = job.advance(worker)
        has_effects = worker.effects + worker.finished_blocks != before
        is_idle = not has_effects and (pause == Pause.IDLE or bool(worker.random))
        if has_effects or worker.random:
            self._states, self._idle_rounds = {}, 1
        return Pace.FINISHED if pause == Pause.FINISHED else Pace.IDLE if is_idle else Pace.BUSY, has_effects

    def seen_before(self, epoch: int) -> int | None:
        """The frames come first, as they are small. Buffers can have changed only if a loop has turned."""
        tasks, executable = self.tasks(), self._launch.executable
        if any(task.status == Status.PREEMPTED or not task.resume_point for task in tasks):
            return None
        size = abi.FLAG_BYTES + executable.frame_bytes
        spans = [
            (ctypes.addressof(task) + at, n)
            for task in tasks
            for at, n in ((_RESUME_POINT, 8), (abi.FLAGS_OFFSET, size))
        ]
        iterations, self._iterations = self._iterations, sum(task.iterations for task in tasks)
        seen = self._last_seen(spans, epoch)
        if seen is None and iterations not in (-1, self._iterations):
            # It may be a long search, and no wait at all.
            self._idle_rounds = min(2 * self._idle_rounds, _MOST_IDLE_ROUNDS)
        if seen is None or iterations == self._iterations:
            return seen
        spans += [(task.ub, executable.buffer_bytes.get(Space.UB, 0)) for task in tasks]
        spans += [(abi.Slot.from_address(task.slot).workspace_base, executable.workspace_bytes) for task in tasks]
        return self._last_seen(spans, epoch)

    def _last_seen(self, spans: list[tuple[int, int]], epoch: int) -> int | None:
        state = hash(tuple(ctypes.string_at(start, size) for start, size in spans))
        if len(self._states) > _MOST_STATES:
            self._states.clear()
        seen, self._states[state] = self._states.get(state), epoch
        return seen

    def tasks(self) -> list[abi.Task]:
        launch, worker = self._launch.run.launch, self._record or abi.Worker()
        slots = (worker.slots + number * launch.slot_bytes for number in range(worker.open_slots))
        firsts = (slot + abi.TASKS_OFFSET for slot in slots if abi.Slot.from_address(slot).is_busy)
        offsets = range(0, launch.tasks_per_block * launch.task_bytes, launch.task_bytes)
        tasks = (abi.Task.from_address(first + offset) for first in firsts for offset in offsets)
        return [task for task in tasks if task.status != Status.DONE]

    def give_back(self) -> None:
        if self._record:
            self._arena.give_back()
