"""Loads and stores whose copy nothing could observe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.control import blocks_of
from tilewright.isa.declaration import Effect, Use
from tilewright.isa.tiles import Layout, Pad
from tilewright.isa.view_layouts import ViewLayout
from tilewright.native.cpu import MOST_LANES
from tilewright.native.fusing.areas import Areas, Window, whole_area, window_of, without
from tilewright.native.fusing.chains import Chain, can_interleave, is_aside
from tilewright.native.fusing.effects import REDUCTIONS
from tilewright.native.fusing.liveness import Liveness
from tilewright.passes.analysis.buffers import touches
from tilewright.passes.analysis.provenance import Origins, Provenance, may_alias
from tilewright.targets import Space

FEWEST_BYTES = 256
_MOST_OPS_ON_LOAN = 1000
_PLAIN = (pto.InstructionOp, scf.IfOp, scf.ForOp, scf.YieldOp)
"""Stores apart, these tell no other core that it may change what this one has loaded."""


class Loan(NamedTuple):
    """A load that may leave its lanes in global memory, for the readers to find there."""

    load: pto.InstructionOp
    start: Operation
    """The load, or the branch that has it."""
    readers: list[tuple[pto.InstructionOp, str]]
    origins: Origins

    @property
    def is_overrun(self) -> bool:
        """Whether a reader may load a last vector that reaches past the tile."""
        tiles = (pto.tile_of(x) for op, _ in self.readers for x in op.operands if isinstance(x.type, pto.TileType))
        return any((tile.valid_cols or 1) % MOST_LANES for tile in tiles if tile.layout is Layout.ND)


def _is_a_copy(use: Use, tile: str, view: str) -> bool:
    spec, memory = use.tile(tile), use.view(view)
    is_plain = spec.space is Space.UB and spec.layout is Layout.ND and spec.pad is Pad.NULL
    may_be_full = spec.valid_rows in (None, spec.rows) and spec.valid_cols in (None, spec.cols)
    has_no_modes = all(use.modes[mode.name] == mode.choices[0] for mode in use.instruction.modes)
    is_alike = memory.layout is ViewLayout.ND and memory.dtype.size == spec.dtype.size
    return is_plain and may_be_full and has_no_modes and is_alike and spec.bytes >= FEWEST_BYTES


class Transfers:
    def __init__(self, kernel: func.FuncOp, liveness: Liveness, chains: list[Chain]) -> None:
        certain = (chain for chain in chains if len(chain.steps) > 1 and not chain.open_sides)
        self._chained = {step.op for chain in certain for step in chain.steps}
        self._liveness, self._provenance = liveness, Provenance(kernel)
        self._waits = any(isinstance(op, scf.WhileOp | pto.SignalOp) for op in liveness.effects)
        """If so, even a plain store may be a signal that what was loaded is free."""
        self.loans: list[Loan] = []
        for ops in liveness.ops.values():
            for position, op in enumerate(ops):
                load = self._only(op, "tload", "dst", "src")
                if load and (loan := self._loan(load, op, ops[position + 1 : position + _MOST_OPS_ON_LOAN])):
                    self.loans.append(loan)

    def _only(self, op: Operation, name: str, tile: str, view: str) -> pto.InstructionOp | None:
        """The plain copy that the op is, or that is all that it does when its condition holds."""
        if isinstance(op, scf.IfOp):
            busy = [inner for inner in self._liveness.ops[op.true_region.block][:-1] if not is_aside(inner)]
            op = busy[0] if len(busy) == 1 else op
        if isinstance(op, pto.InstructionOp) and op.instruction.name == name:
            return op if _is_a_copy(op.use(self._liveness.arch), tile, view) else None
        return None

    def _loan(self, load: pto.InstructionOp, start: Operation, later: Sequence[Operation]) -> Loan | None:
        liveness, (view, tile) = self._liveness, load.operands
        if not isinstance(tile.owner, pto.AllocTileOp) or "volatile" in load.attributes:
            return None
        loan, unchanged = Loan(load, start, [], self._provenance.origins(view)), whole_area(tile)
        remaining, last, has_stored, ragged = unchanged, start, False, liveness.effects[load].ragged_write
        for op in later:
            if not liveness.may_overlap(remaining, liveness.after[last]):
                break
            inside = list(liveness.within(op))
            stores = [origins for inner in inside for origins in self._written(inner)]
            if has_stored or not all(is_aside(inner) or isinstance(inner, _PLAIN) for inner in inside):
                return None
            has_stored = bool(stores)
            if stores and not (self._only(op, "tstore", "src", "dst") and self._can_store_first(stores, [loan])):
                return None
            # What a loop or a branch writes, it may write before it reads.
            changed = [liveness.effects[inner].may_write for inner in inside]
            unchanged = self._spared(unchanged, changed) if op.regions else unchanged
            for reader, name, area in self._reads(inside, remaining):
                if not self._can_read_anywhere(reader, name) or without(area, unchanged):
                    return None
                assert isinstance(reader, pto.InstructionOp)
                loan.readers.append((reader, name))
            unchanged, last = self._spared(unchanged, changed), op
            remaining = without(remaining, liveness.effects[op].overwrites)
            # A tile is lent only when all of it is valid, and so then is one with the same lanes.
            if ragged and liveness.effects[op].ragged_write == ragged:
                remaining = without(remaining, ragged.area())
        return loan if loan.readers and not liveness.may_overlap(remaining, liveness.after[last]) else None

    def _reads(self, ops: list[Operation], area: Areas) -> Iterator[tuple[Operation, str, Areas]]:
        for op in ops:
            for name, read in self._liveness.effects[op].reads.items():
                if self._liveness.may_overlap(read, area):
                    yield op, name, read

    def _spared(self, area: Areas, writes: list[Areas]) -> Areas:
        for written in writes:
            area = without(area, written)
            area = {} if self._liveness.may_overlap(area, written) else area
        return area

    def _can_read_anywhere(self, op: Operation, operand: str) -> bool:
        """A helper has one record for an operand that it updates. A chain has two addresses."""
        if not isinstance(op, pto.InstructionOp) or (operand == "dst" and op not in self._chained):
            return False
        liveness, effects = self._liveness, self._liveness.effects[op]
        if step := effects.step:
            return can_interleave([step.output], [step.inputs[operand]], liveness)
        is_apart = not liveness.may_overlap(effects.may_write, effects.reads[operand])
        return is_apart and op.instruction.name in (*REDUCTIONS, "tstore")

    def _can_store_first(self, stores: Iterable[Origins], loans: list[Loan]) -> bool:
        """Whether a store may begin before all that is on loan has been read."""
        return not any(self._waits or may_alias(origins, loan.origins) for origins in stores for loan in loans)

    def _written(self, op: Operation) -> Iterator[Origins]:
        for touch in touches(op, self._liveness.arch):
            if Effect.WRITE in touch.effect and not isinstance(touch.operand.type, pto.TileType):
                yield self._provenance.origins(touch.operand)

    def with_store(self, chain: Chain) -> Chain:
        """With the store that follows it, if that is the only reader of its last result."""
        liveness, following, last = self._liveness, chain.following, len(chain.steps) - 1
        if not following or not (store := self._only(following, "tstore", "src", "dst")) or last not in chain.kept:
            return chain
        if following is not store:
            otherwise = [op for block in blocks_of(following)[1:] for op in liveness.ops[block][:-1]]
            if chain.kept != [last] or not all(map(is_aside, otherwise)):
                return chain
        output, steps = chain.steps[last].output, {step.op for step in chain.steps}
        if not _is_all_of(output.window, output.rows * output.cols, store.operands[0]):
            return chain
        borrowed = [loan for loan in self.loans if any(reader in steps for reader, _ in loan.readers)]
        if not self._can_store_first(self._written(store), borrowed):
            return chain
        return chain if liveness.may_overlap(output.area(), liveness.after[store]) else chain._replace(store=store)


def _is_all_of(window: Window | None, lanes: int, tile: SSAValue) -> bool:
    spec = pto.tile_of(tile)
    return lanes == spec.rows * spec.cols and window == window_of(tile, spec.rows, spec.cols)
