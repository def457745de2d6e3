"""From what the monitor saw to findings that a person can act on."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tilewright.check.monitor.clocks import CACHED, DMA, FLUSHED, LANES_PER_CORE
from tilewright.check.monitor.state import SITE_BITS, TENSOR, WORKSPACE, Memory, Problem, Sighting, Spot, Touch
from tilewright.check.plan import Step
from tilewright.check.scene import Member, Scene
from tilewright.diagnostics import Finding, Location, Note
from tilewright.native.abi import follow
from tilewright.native.executable import Executable
from tilewright.runtime.runs import Run
from tilewright.targets import CACHE_LINE, Pipe, Space

_PIPES, _SPACES = list(Pipe), list(Space)
_LANE_NAMES = {number: pipe.name for number, pipe in enumerate(Pipe)} | {DMA: "DMA", CACHED: "S", FLUSHED: "S"}
_VERBS: dict[int, tuple[str, str]] = {
    Touch.READ: ("reads", "reading"),
    Touch.WRITE: ("writes", "writing"),
    Touch.ATOMIC: ("updates", "updating"),
}
_COLLECTIVES = ("tbroadcast", "tscatter", "tgather", "treduce")
_IF_SIGNALLED = "give each its own elements, or have one wait for a signal from the other; that signal must"
_IF_STALE = "zero the signals between runs, between two barriers, or wait for a count that grows with each run"
_OUR_FAULT = "the compiler should have ordered these, so please report this kernel as a bug in Tilewright"


def _core_name(executable: Executable, number: int) -> str:
    """Nothing if a block has only the one."""
    return "" if len(executable.cores) == 1 else f"vector core {number - 1}" if number else "the cube core"


def place_of(run: Run, spot: Spot) -> str:
    memory = follow(Memory, spot.memory)
    if memory is None or (memory.kind == TENSOR and spot.region not in run.allocations):
        return "an address that is in no tensor"
    if memory.kind != TENSOR:
        return f"{'the workspace' if memory.kind == WORKSPACE else _SPACES[memory.kind].name} at byte {spot.offset}"
    allocation = run.allocations[spot.region]
    return allocation.element_at(memory.base + spot.offset - allocation.base)


class _Side(NamedTuple):
    """One of the two steps of a sighting."""

    spot: Spot
    step: Step
    who: str
    member: Member
    pipe: str

    @property
    def line(self) -> int:
        return self.step.location.line if self.step.location else 0

    @property
    def op(self) -> str:
        return self.step.name.removeprefix("pto.").removeprefix("ext.").removeprefix("comm.")

    @property
    def verb(self) -> str:
        return _VERBS[self.spot.touch][0]

    def note(self, message: str = "") -> tuple[Note, ...]:
        return (Note(self.step.location, message),) if self.step.location else ()


class Explainer:
    """The message that each method makes goes on from the kernel's name, so it starts with a comma or a colon."""

    def __init__(self, member: Member, run: Run, scene: Scene, *, is_partial: bool) -> None:
        """It `is_partial` if other processes may order what it takes to be unordered."""
        self.member, self.run, self.scene, self.is_partial = member, run, scene, is_partial
        self.executable, self.plan = member.executable, member.plan

    def findings(self) -> list[Finding]:
        """A hazard between two pipes comes before one within a pipe, which its cure often ends too."""
        oldest_first = [sighting for sighting in self.member.sightings() if sighting.problem in _EXPLAINERS][::-1]
        return list(filter(None, map(self._explained, sorted(oldest_first, key=_is_within_a_pipe))))

    def _explained(self, sighting: Sighting) -> Finding | None:
        here = self._side(follow(Spot, sighting.here), self.member)
        other = follow(Spot, sighting.there)
        assert other is not None
        is_pair = sighting.problem in (Problem.CONFLICT, Problem.SHARED_LINE, Problem.STALE_LINE)
        there = self._side(other, self.scene.member_of(other.block) if is_pair else self.member)
        is_apart = is_pair and here.spot.block != there.spot.block
        if self.is_partial and is_apart and (here.member is not there.member or self.plan.signals):
            return None
        finding, name = _EXPLAINERS[sighting.problem](self, here, there), self.executable.name
        return finding._replace(message=f"{name}{finding.message}", kernel=name, count=sighting.count)

    def _side(self, spot: Spot | None, member: Member) -> _Side:
        assert spot is not None
        core, lane = divmod(spot.lane, LANES_PER_CORE)
        block = _block_name(member, spot)
        if member is not self.member and (
            member.rank == self.member.rank or member.executable.name != self.executable.name
        ):
            is_same_kernel = member.executable.name == self.executable.name
            block += f" of {'another launch of ' if is_same_kernel else ''}{member.executable.name}"
        who = ", ".join(filter(None, (block, _core_name(member.executable, core))))
        step = member.plan.steps[spot.site & ((1 << SITE_BITS) - 1)]
        return _Side(spot, step, who, member, _LANE_NAMES[lane])

    def _accesses(self, *sides: _Side, says_who: bool) -> tuple[Note, ...]:
        def described(side: _Side) -> str:
            return f"{side.who}: " * says_who + f"{side.op} {side.verb} on {side.pipe}"

        return tuple(note for side in sides for note in side.note(described(side)))

    def _conflict(self, here: _Side, there: _Side) -> Finding:
        place = place_of(self.run, here.spot)
        if here.who == there.who:
            doing = _VERBS[there.spot.touch][1]
            what = f"{here.pipe} {here.verb} {place}, which {there.pipe} may still be {doing}"
            if there.pipe == "DMA":
                help = f"wait for the event of line {there.line} first"
                return Finding("race", f", {here.who}: {what}", self._accesses(here, there, says_who=False), help)
            help = _OUR_FAULT if self.executable.inserts_sync and not _is_in_cache(there) else _flags_for(here, there)
            return Finding("pipe-hazard", f", {here.who}: {what}", self._accesses(here, there, says_who=False), help)
        message = f": {here.who} {here.verb} {place}, which {there.who} {there.verb}, and nothing orders the two"
        notes, old_signals = self._race_notes(here, there), _old_signals(here, there)
        if here.op == there.op and here.op in _COLLECTIVES and here.member.rank != there.member.rank:
            help = "all ranks must agree on the root, and only the root issues a collective; put a barrier between two"
            return Finding("comm-misuse", message, notes, help)
        help = self._cure_for_race(here, there)
        if here.member is not there.member:
            why = "this wait was over at once, on the {} that its signal had before the launch"
            notes += tuple(Note(place, why.format(value)) for place, value in old_signals.items())
            # Zero is what a signal starts with, so no earlier run need have left it.
            help = _IF_STALE if any(old_signals.values()) else help
        return Finding("race", message, notes, help)

    def _race_notes(self, here: _Side, there: _Side) -> tuple[Note, ...]:
        """The later line comes first, whichever happened to run first."""
        sides = sorted((here, there), key=lambda side: side.step.location or Location("", 0), reverse=True)
        return self._accesses(*sides, says_who=True)

    def _cure_for_race(self, here: _Side, there: _Side) -> str:
        is_triton = self.executable.is_from_triton
        notifies = any(step.fields.get("notifies") for step in there.member.plan.steps)
        # Where the compiler inserts flags, it also flushes before each notify.
        if not (there.member.executable.inserts_sync and notifies) and (cure := _flushes_for(there)):
            return f"{cure}, and have the other core wait for that"
        if there.pipe == "DMA":
            return f"wait for the event of line {there.line}, and only then signal that the data is ready"
        if here.member is not there.member:
            is_one_rank = here.member.rank == there.member.rank
            between = "synchronise the streams" if is_one_rank else "put world.barrier() between the launches"
            drain = "" if there.member.executable.inserts_sync else ", which must follow pipe_barrier(ALL)"
            return f"have one wait for a signal from the other{drain}; or {between}"
        if here.spot.block == there.spot.block:
            memory = follow(Memory, here.spot.memory)
            if not is_triton and memory and memory.kind not in (TENSOR, WORKSPACE):
                return (
                    "free a FIFO's entry only after its last use, or order the cores with set_cross_flag and its wait"
                )
            calls = "sync_block_set and sync_block_wait" if is_triton else "set_cross_flag and wait_cross_flag"
            return f"order the two cores with {calls}, or give each its own elements"
        if self.plan.signals and is_triton:
            return f'{_IF_SIGNALLED} be an atomic whose sem is "release" or "acq_rel", or follow tl.debug_barrier()'
        if self.plan.signals:
            return f"{_IF_SIGNALLED} follow pipe_barrier(ALL)"
        if is_triton:
            return "programs run in any order; give each its own elements, or use atomics, a lock or two launches"
        return (
            "give each block its own elements, store atomically, or put pipe_barrier(ALL) and syncall between the two"
        )

    def _shared_line(self, here: _Side, there: _Side) -> Finding:
        here.spot.offset &= -CACHE_LINE
        here.spot.touch = there.spot.touch = Touch.WRITE
        line = f"the {CACHE_LINE}-byte line that starts at {place_of(self.run, here.spot)}"
        if here.who == there.who:
            message = f", {here.who}: writes {line} both through the scalar unit's cache and past it"
            cure = "put dcci and fence() between the two"
        else:
            message = f": {here.who} and {there.who} both write to {line}"
            cure = "give each core its own line, or store through a tile"
        help = f"a scalar store writes back its whole line; {cure}"
        return Finding("false-sharing", message, self._race_notes(here, there), help)

    def _stale_line(self, here: _Side, there: _Side) -> Finding:
        place = place_of(self.run, here.spot)
        message = f", {here.who}: reads {place} from the scalar unit's cache, which misses a write"
        notes = self._accesses(here, there, says_who=here.who != there.who)
        help = f"add dcci of that address before the load on line {here.line}"
        return Finding("pipe-hazard" if here.who == there.who else "race", message, notes, help)

    def _undefined_result(self, here: _Side, origin: _Side) -> Finding:
        return self._undefined(here, origin, f"it reaches {place_of(self.run, here.spot)}")

    def _undefined(self, here: _Side, origin: _Side, use: str) -> Finding:
        memory, place = follow(Memory, origin.spot.memory), place_of(self.run, origin.spot)
        if origin.spot.value:
            what, help = f"{place}, outside the valid region of its tile", "give the tiles the same valid shape"
        elif memory and memory.kind == TENSOR:
            what = f"{place}, which nothing has written"
            help = "fill the tensor first, as with torch.zeros, or mask the access"
        else:
            what, help = f"{place}, which holds no value", "write all of the valid region first, or make it smaller"
        notes = (*origin.note(f"{origin.op} reads it"), *here.note(use))
        return Finding("uninitialized", f", {origin.who}: reads {what}", notes, help)

    def _overflow(self, here: _Side, origin: _Side) -> Finding:
        exact = origin.spot.value
        wrapped = (exact + 2**31) % 2**32 - 2**31
        allocation = self.run.allocations.get(here.spot.region)
        message = f", {origin.who}: an offset of {exact:,} overflows int32, and becomes {wrapped:,}"
        notes = (*origin.note(), *here.note(f"it is an offset into {allocation.name if allocation else 'memory'}"))
        widen = ".to(tl.int64)" if self.executable.is_from_triton else "a member to i64"
        help = f"widen an operand with {widen} before this arithmetic, not after it"
        return Finding("index-overflow", message, notes, help)

    def _set_twice(self, here: _Side, there: _Side) -> Finding:
        message = f", {here.who}: sets {_flag(here, here.spot.value)} again before anything has waited for it"
        notes = (*here.note(), *(there.note("it is already set here") if there.step is not here.step else ()))
        help = "a flag doesn't count; wait for it in between, or use another id"
        return Finding("unpaired-flag", message, notes, help)

    def _left_over(self, here: _Side, there: _Side, what: str, cure: str = "wait for it") -> Finding:
        message = f", {_block_name(here.member, here.spot)}: {what} when the program ends"
        help = f"{cure} before the end, or it can break the next kernel"
        return Finding("unpaired-flag", message, there.note(), help)

    def _flag_left(self, here: _Side, there: _Side) -> Finding:
        return self._left_over(here, there, f"{_flag(there, here.spot.value)} is still set")

    def _event_left(self, here: _Side, there: _Side) -> Finding:
        return self._left_over(here, there, f"cross-core event {here.spot.value} is still set")

    def _token_held(self, here: _Side, there: _Side) -> Finding:
        return self._left_over(here, there, f"buffer token {here.spot.value} is still held", "release it")

    def _copy_left(self, here: _Side, there: _Side) -> Finding:
        message = f", {here.who}: {there.op} may still be under way when the program ends"
        return Finding("race", message, there.note(), "wait for its event, or for that of a later copy")

    def _negative_size(self, here: _Side, there: _Side) -> Finding:
        message = f", {here.who}: the view of {here.op} has a size of {here.spot.value}"
        return Finding("bad-extent", message, here.note(), "skip the transfer where nothing is left")

    def _bad_index(self, here: _Side, there: _Side) -> Finding:
        index, last = here.spot.value, here.spot.offset - 1
        message = f", {here.who}: {here.op} has the index {index}, but its tile takes 0 to {last}"
        return Finding("out-of-bounds", message, here.note(), "a card would use whatever lies there; clamp the indices")

    def _dead_lane(self, here: _Side, there: _Side) -> Finding:
        who = _block_name(here.member, here.spot)
        message = f", {who}: a masked-off lane points at {place_of(self.run, here.spot)}, outside its storage"
        help = (
            "the vendor's compiler may access it, unless the mask of a block is a plain range such as `index < n`; "
            "keep the offset in bounds too, as with tl.where(mask, offset, 0)"
        )
        return Finding("masked-lane", message, here.note(), help)

    def _scalar_loop(self, here: _Side, there: _Side) -> Finding:
        is_instruction = here.step.name.startswith("pto.")
        cause = f"{here.op} is a loop there on {self.executable.target.name}" if is_instruction else here.step.name
        help = "that is far slower than the vector unit; `tilewright info ops` shows which types and operators avoid it"
        message = f": a block goes through the scalar unit, one lane at a time: {cause}"
        return Finding("scalar-fallback", message, here.note(), help if self.executable.is_from_triton else "")


def _block_name(member: Member, spot: Spot) -> str:
    block = member.name_block(spot.block - member.monitor.first_block)
    return block if member.rank is None else f"rank {member.rank}, {block}"


def _old_signals(*sides: _Side) -> dict[Location, int]:
    """The waits that an access came after, each with the value from before the launch that let it through."""
    spots = (
        (side.member, follow(Spot, sighting.here))
        for side in sides
        for sighting in side.member.sightings()
        if sighting.problem == Problem.OLD_SIGNAL
    )
    return {place: spot.value for member, spot in spots if spot and (place := member.plan.steps[spot.site].location)}


def _is_within_a_pipe(sighting: Sighting) -> bool:
    here, there = (follow(Spot, spot) for spot in (sighting.here, sighting.there))
    assert here and there
    return sighting.problem == Problem.CONFLICT and (here.block, here.lane) == (there.block, there.lane)


def _flag(side: _Side, number: int) -> str:
    source, target = (_PIPES[side.step.fields[end]].name for end in ("pipe", "other_pipe"))
    return f"flag {number} from {source} to {target}"


def _is_in_cache(side: _Side) -> bool:
    return side.spot.lane % LANES_PER_CORE >= CACHED


def _flushes_for(store: _Side) -> str:
    if not _is_in_cache(store):
        return ""
    if store.spot.lane % LANES_PER_CORE == FLUSHED:
        return f"follow the dcci after line {store.line} with fence()"
    return f"the store on line {store.line} stays in the scalar unit's cache; follow it with dcci and fence()"


def _flags_for(here: _Side, there: _Side) -> str:
    if cure := _flushes_for(there):
        return cure
    source, target = there.pipe, "S" if here.pipe == "DMA" else here.pipe
    fix = f"pipe_barrier({source})" if source == target else f"set_flag/wait_flag {source} → {target}"
    if there.line < here.line:
        return f"add {fix} between lines {there.line} and {here.line}"
    return f"add {fix} between line {there.line} and the next time that line {here.line} runs"


_EXPLAINERS: dict[int, Callable[[Explainer, _Side, _Side], Finding]] = {
    Problem.CONFLICT: Explainer._conflict,
    Problem.SHARED_LINE: Explainer._shared_line,
    Problem.STALE_LINE: Explainer._stale_line,
    Problem.UNDEFINED_RESULT: Explainer._undefined_result,
    Problem.UNDEFINED_DECISION: lambda self, here, origin: self._undefined(here, origin, "it decides what runs"),
    Problem.UNDEFINED_ADDRESS: lambda self, here, origin: self._undefined(here, origin, "it is part of an address"),
    Problem.OVERFLOW: Explainer._overflow,
    Problem.SET_TWICE: Explainer._set_twice,
    Problem.FLAG_LEFT: Explainer._flag_left,
    Problem.EVENT_LEFT: Explainer._event_left,
    Problem.TOKEN_HELD: Explainer._token_held,
    Problem.COPY_LEFT: Explainer._copy_left,
    Problem.NEGATIVE_SIZE: Explainer._negative_size,
    Problem.BAD_INDEX: Explainer._bad_index,
    Problem.DEAD_LANE: Explainer._dead_lane,
    Problem.SCALAR_LOOP: Explainer._scalar_loop,
}
