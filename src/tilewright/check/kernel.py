"""Launching an instrumented kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from tilewright import settings
from tilewright.check import session
from tilewright.check.explaining import Explainer, place_of
from tilewright.check.monitor.sites import Argument, Site
from tilewright.check.monitor.state import Core as WatchedCore
from tilewright.check.monitor.state import Monitor, Spot
from tilewright.check.plan import Plan
from tilewright.check.scene import MONITOR, Member, Scene, call
from tilewright.diagnostics import Finding, TilewrightError, error
from tilewright.native import abi
from tilewright.native.executable import Executable
from tilewright.native.plain import Heap
from tilewright.runtime import faults
from tilewright.runtime.launch import LoadedKernel
from tilewright.runtime.runs import Run
from tilewright.runtime.sharing import SharedLaunch
from tilewright.runtime.watching import array_of, memory_to_spare, peers_of, size_of
from tilewright.scheduling.cards import Card
from tilewright.scheduling.jobs import Frontier, Mark, Share
from tilewright.targets import VECTORS_PER_CUBE, Core, Space
from tilewright.torch_device import fresh

_SIGNAL_TYPES = ("i32", "ui32", "i64", "ui64")
_BLIND_SPOT = (
    "under MPI each process is checked alone, so races between ranks are not seen, nor those that a peer's signal "
    "might order; run the script without mpiexec to check them"
)


class CheckedKernel(LoadedKernel):
    """It runs on one host thread, so that its findings are the same each time."""

    WATCHER = "check"
    SEES_STORES = True

    def __init__(self, executable: Executable) -> None:
        super().__init__(executable, MONITOR.addresses)
        assert isinstance(executable.instrumentation, Plan)
        self.plan, steps = executable.instrumentation, executable.instrumentation.steps
        self._arguments = [array_of(Argument, [Argument(**fields) for fields in step.arguments]) for step in steps]
        self._sites = [
            Site(number=number, arguments=ctypes.addressof(arguments), argument_count=len(arguments), **step.fields)
            for number, (step, arguments) in enumerate(zip(steps, self._arguments, strict=True))
        ]
        self._hook_sites = array_of(ctypes.c_int64, list(map(ctypes.addressof, self._sites)))
        self._template.hook_sites = ctypes.addressof(self._hook_sites)
        self._rooms = array_of(ctypes.c_int64, [*map(executable.target.room, Space), executable.workspace_bytes])
        starts = [abi.BUFFER_OFFSETS[space][0] for space in Space]
        self._starts = array_of(ctypes.c_int64, [*starts, 0, abi.BUFFER_OFFSETS[Space.UB][1]])
        self._monitor = Monitor(
            rooms=ctypes.addressof(self._rooms),
            starts=ctypes.addressof(self._starts),
            site_count=len(steps),
            has_cube=Core.CUBE in executable.cores,
            is_from_triton=executable.is_from_triton,
            has_scalar_stores=any(step.fields.get("is_cached") and step.arguments[-1].get("writes") for step in steps),
            logs_changes=any("comparison" in step.fields for step in steps),
        )

    def _job(self, run: Run, card: Card, thread_count: int, mark: Mark, follows: Frontier) -> SharedLaunch:
        rank = card.rank if card.size > 1 else None
        run.keep_alive.append(self)
        member = Member(self.executable, self.plan, Monitor.from_buffer_copy(self._monitor), rank, run.name_block)
        return _CheckedLaunch(member, run, card, mark, follows)


class _Tensor(NamedTuple):
    region: abi.Region
    is_writable: bool = True
    is_signal: bool = True


class _CheckedLaunch(SharedLaunch):
    def __init__(self, member: Member, run: Run, card: Card, mark: Mark, follows: Frontier) -> None:
        super().__init__(member.executable, run, card, 1, mark, follows)
        self._member, self._scratch, self._origins = member, Heap(), (Spot * len(member.plan.steps))()
        self._scene: Scene | None = None
        self._known = card.known
        self._most_bytes = memory_to_spare()
        run.polled_by = self._polled_by
        if card.engine.has_peers and card.rank == 0:
            settings.hint(_BLIND_SPOT)

    def start(self) -> list[Share]:
        monitor, launch = self._member.monitor, self.run.launch
        shared = self.shared_scene(lambda: Scene(1 + VECTORS_PER_CUBE, is_shared=True))
        scene = self._scene = shared or Scene(launch.tasks_per_block, is_shared=False)
        scene.enter(self._member, launch.blocks, self.mark, self.follows)
        scene.hold(self.mark, self.run.keep_alive if self.may_be_left else None, self.card.known)
        monitor.scratch, monitor.origins = map(ctypes.addressof, (self._scratch, self._origins))  # type: ignore[assignment]
        monitor.logs_changes |= scene.is_shared
        launch.tool = ctypes.addressof(monitor)
        for group in self._overlapping():
            self._watch(group)
        self.run.on_new_region.append(lambda region: self._watch([_Tensor(region)]))
        return super().start()

    def _overlapping(self) -> list[list[_Tensor]]:
        """The arguments, in groups that share no bytes with each other."""
        assert self._scene is not None
        pointers = [(at, given) for at, given in enumerate(self.executable.parameters) if given.is_pointer]
        is_shared, tensors = self._scene.is_shared, []
        for region, (at, given) in zip(self.run.regions[1:], pointers, strict=True):
            # Another launch may write what this one only reads, and wait for what it writes.
            is_signal = at in self._member.plan.signals or (is_shared and given.dtype in _SIGNAL_TYPES)
            tensors.append(_Tensor(region, is_shared or given.is_written, is_signal))
        groups: list[list[_Tensor]] = []
        end = 0
        for tensor in sorted(tensors, key=lambda tensor: tensor.region.base):
            if not groups or tensor.region.base >= end:
                groups.append([])
            groups[-1].append(tensor)
            end = max(end, tensor.region.base + size_of(tensor.region))
        return groups

    def _watch(self, tensors: Sequence[_Tensor]) -> None:
        assert self._scene is not None
        regions, are_writable, are_signals = zip(*tensors, strict=True)
        first, end = regions[0], max(region.base + size_of(region) for region in regions)
        copies = [list(regions)]
        if first.peers:
            peers = [peers_of(region, self.card.size) for region in regions if region.peers]
            copies += map(list, zip(*peers, strict=True))
        for copy in copies:
            memory = self._scene.memory(None if first.peers else self.rank, copy[0].base, end - first.base)
            memory.is_writable |= any(are_writable)
            memory.is_signal |= any(are_signals)
            memory.stored = 0  # type: ignore[assignment]
            if (unwritten := fresh.storages.get(memory.base)) and unwritten.size == memory.size:
                memory.stored = unwritten.stored.ctypes.data  # type: ignore[assignment]
                memory.poison, memory.poison_bytes = unwritten.poison, unwritten.poison_bytes
            for region in copy:
                region.tool = ctypes.addressof(memory)

    def advance(self, worker: abi.Worker) -> int:
        scene, monitor = self._scene, self._member.monitor
        assert scene is not None
        monitor.now = scene.now
        if self.may_be_left and self.card.known is not self._known:
            self._known = self.card.known
            monitor.host = scene.message_of(self._known)  # type: ignore[assignment]
        try:
            pause = super().advance(worker)
        finally:
            scene.now = monitor.now
        if scene.heap.size + self._scratch.size > self._most_bytes and not self.is_cancelled:
            message = f"checking {self.executable.name} takes more than {self._most_bytes >> 20:,} MiB"
            help = "check it on a smaller input" + ", or put world.barrier() between runs" * self.card.engine.is_world
            raise error("unsupported", message, self.executable.location, help)
        return pause

    def _polled_by(self, task: abi.Task) -> str:
        core = abi.follow(WatchedCore, task.tool)
        spot = core and abi.follow(Spot, core.watched)
        return place_of(self.run, spot) if spot and spot.memory else ""

    def conclude(self, failure: Finding | None) -> None:
        """What was found before Ctrl-C counts too."""
        if (scene := self._scene) is None:
            return
        try:
            found = Explainer(self._member, self.run, scene, is_partial=self.card.engine.has_peers).findings()
            scene.leave(self._member.monitor, self.mark)
        finally:
            call("close_launch", self._member.monitor)
            if not scene.is_shared:
                scene.close()
        _publish(found, faults.warnings(self.executable, self.run), failure)


def _publish(found: list[Finding], warnings: list[Finding], failure: Finding | None) -> None:
    if (current := session.current()) is None:
        return
    session.count_launch(current)
    strays = {note.location for warning in warnings for note in warning.notes}
    for finding in found:
        # A live lane that is out of bounds says more.
        if finding.kind != "masked-lane" or not any(note.location in strays for note in finding.notes):
            current.record(finding)
    if failure:
        current.take_failure(TilewrightError(failure), count=1)
