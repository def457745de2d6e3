"""How a core's program calls its chains, and finds the lanes that a load has left in global memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from operator import and_, methodcaller

from xdsl.ir import Operation

from tilewright.dialects import pto
from tilewright.dialects.common import dtype_of
from tilewright.isa.declaration import Reach
from tilewright.native.abi import Task, TileRecord
from tilewright.native.core_program import CoreProgram, Shortcuts
from tilewright.native.emit import LONG, VOID, Value
from tilewright.native.fusing.chains import FEWEST_LANES, Chain
from tilewright.native.fusing.effects import REDUCTIONS
from tilewright.native.fusing.liveness import Liveness
from tilewright.native.fusing.routines import Distance, Loop, Port
from tilewright.native.fusing.steps import Access
from tilewright.native.fusing.transfers import Loan
from tilewright.native.memory.foresight import LookAhead
from tilewright.native.ops.instructions import call_helper
from tilewright.native.ops.tiles import displaced

_COMPUTING = {f"pto.{name}" for name in (*REDUCTIONS, "ttrans", "tgather", "tsort32", "tmrgsort")}
_VALID = TileRecord.valid_rows, TileRecord.valid_cols
Lenders = dict[Operation, dict[str, Loan]]
"""For each instruction, by operand."""


def shortcuts_for(chains: list[Chain], loans: list[Loan], liveness: Liveness) -> Shortcuts:
    lenders: Lenders = {}
    shortcuts: dict[Operation, Callable[[CoreProgram], None]] = {}
    for loan in loans:
        shortcuts |= {loan.start: partial(_branch, loan), loan.load: partial(_load, loan)}
        for reader, name in loan.readers:
            lenders.setdefault(reader, {})[name] = loan
            shortcuts[reader] = partial(_read, reader, lenders[reader])
    for chain in chains:
        shortcuts |= {step.op: lambda program: None for step in chain.steps}
        shortcuts[chain.store or chain.steps[-1].op] = partial(_run, chain, lenders)
    fused = {step.op for chain in chains for step in chain.steps[: None if chain.store else -1]}
    for op, effects in liveness.effects.items():
        if op not in fused and (effects.step.lanes >= FEWEST_LANES if effects.step else op.name in _COMPUTING):
            shortcuts[op] = partial(_looking_ahead, shortcuts.get(op) or methodcaller("emit", op))
    return shortcuts


def _looking_ahead(build: Callable[[CoreProgram], None], program: CoreProgram) -> None:
    build(program)
    program.f.call(program.linkage.uses(LookAhead()), VOID, program.task)


def _lent_at(program: CoreProgram, loan: Loan) -> Value:
    """The place in the frame that says how far the lanes are from their tile."""
    return program.state(loan.load, 8)


def _distance(program: CoreProgram, transfer: pto.InstructionOp, *, is_overrun: bool = False) -> Value:
    writes = transfer.instruction.name == "tstore"
    tile, view = transfer.operands[:: 1 if writes else -1]
    site, words = program.site(transfer, transfer.name), program.words(view)
    routine = Distance(len(words) // 2 - 1, pto.tile_of(tile).dtype.size, writes, is_overrun)
    return program.f.call(program.linkage.uses(routine), LONG, program.task, site, program.scalar(tile), *words)


def _branch(loan: Loan, program: CoreProgram) -> None:
    _lent_at(program, loan).store(0)
    program.emit(loan.start)


def _load(loan: Loan, program: CoreProgram) -> None:
    _lent_at(program, loan).store(distance := _distance(program, loan.load, is_overrun=loan.is_overrun))
    with program.f.when(distance.eq(0)):
        program.emit(loan.load)


def _read(op: pto.InstructionOp, loans: dict[str, Loan], program: CoreProgram) -> None:
    tiles = {operand.name: value for operand, value in op.declared}
    records = {name: displaced(program, tiles[name], _lent_at(program, x).load()) for name, x in loans.items()}
    call_helper(program, op, **records)


def _port(access: Access, cols: int) -> Port:
    if access.window is None:
        return Port(dtype_of(access.value.type), None)
    bits, spec = access.window.bits, pto.tile_of(access.value)
    dense = {Reach.SAME: cols * bits // 8, Reach.ROW_START: bits // 8}.get(access.reach, 0)
    return Port(spec.dtype, access.reach, bits, access.window.pitch or dense)


def _run(chain: Chain, lenders: Lenders, program: CoreProgram) -> None:
    def step_by_step() -> None:
        for op in filter(None, (*(step.op for step in chain.steps), chain.store)):
            _read(op, lenders.get(op, {}), program)

    sides = [(program.scalar(side.tile), side) for side in chain.open_sides if side.tile is not None]
    are_whole = [record[_VALID[side.axis]].eq(side.most) for record, side in sides]
    if are_whole:
        program.f.either(reduce(and_, are_whole), partial(_run_at_once, chain, lenders, program), step_by_step)
    else:
        _run_at_once(chain, lenders, program)


def _run_at_once(chain: Chain, lenders: Lenders, program: CoreProgram) -> None:
    f, ports, arguments = program.f, list[Port](), list[Value]()

    def port(access: Access, distance: Value | int) -> int:
        argument = program.scalar(access.value)
        ports.append(_port(access, chain.shape[1]))
        arguments.append(
            program.task.follow(Task.ub) + argument[TileRecord.address] + distance if access.window else argument
        )
        return len(ports) - 1

    inputs: dict[Access, int] = {}
    for step, sources in zip(chain.steps, chain.sources, strict=True):
        for name, source in zip(step.inputs, sources, strict=True):
            if isinstance(source, Access) and source not in inputs:
                loan = lenders.get(step.op, {}).get(name)
                inputs[source] = port(source, _lent_at(program, loan).load() if loan else 0)
    distance = _distance(program, chain.store) if chain.store else f.long(0)
    outputs = [port(chain.steps[n].output, distance if n == len(chain.steps) - 1 else 0) for n in chain.kept]
    steps = tuple(
        (step.helper, tuple(inputs[x] if isinstance(x, Access) else len(ports) + x for x in sources))
        for step, sources in zip(chain.steps, chain.sources, strict=True)
    )
    stores = tuple((output, len(ports) + number) for output, number in zip(outputs, chain.kept, strict=True))
    f.call(program.linkage.uses(Loop(chain.shape, tuple(ports), steps, stores)), VOID, program.task, *arguments)
    if chain.store:
        with f.when(distance.eq(0)):
            program.emit(chain.store)
