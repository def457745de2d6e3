"""Make a cube program and a vector program of a kernel that needs both.

Each program keeps its own tensor ops and whatever scalar work and control flow they need. Both meet their exchanges
and barriers in the same order, so they can't deadlock unless another program races with a plain scalar load.
"""

from __future__ import annotations

from functools import partial

from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.dialects import pto, tt
from tilewright.dialects.build import Builder, redirect, replace
from tilewright.dialects.common import dtype_of, is_tensor, setting, shape_of, to_attribute
from tilewright.dialects.control import ancestors, loops_around, walk
from tilewright.dialects.pto.directives import KERNEL_KIND
from tilewright.dialects.windows import Window
from tilewright.dtypes import BOOL, I8
from tilewright.multiples import round_up
from tilewright.passes.analysis.liveness import Liveness, has_effect, remove_dead_code
from tilewright.passes.analysis.placement import asks_which_core, cube_workspaces, varying_by_core
from tilewright.passes.analysis.provenance import Provenance, may_alias
from tilewright.passes.compilation import Compilation
from tilewright.passes.cores.lift_barriers import lift_barriers
from tilewright.passes.emitting.directives import vector_core
from tilewright.targets import WORKSPACE_ALIGNMENT, Arch, Core


def split_cores(kernel: func.FuncOp, compilation: Compilation) -> None:
    builder, ops = Builder(), walk(kernel)
    cores = {Core.CUBE if tt.runs_on_cube(op) else Core.VECTOR for op in ops if any(map(is_tensor, op.results))}
    cores |= {Core.VECTOR for op in ops if isinstance(op, tt.CopyOp)}
    if any(isinstance(op, tt.EventOp | tt.VectorCoreOp) for op in ops):
        cores = set(Core)
    if len(cores) == 2:
        has_events = any(isinstance(op, tt.EventOp) for op in ops)
        _order_shared_memory(builder, kernel, can_pair=compilation.target.arch is Arch.A2A3 and not has_events)
        if not asks_which_core(kernel):
            for op in ops:
                if isinstance(op, (*tt.ATOMICS, tt.PrintOp)):
                    _run_once(builder, op)
        varying = varying_by_core(kernel)
        for op in ops:
            if isinstance(op, tt.SignalOp):
                _signal_for_all(builder, op, varies=op in varying)
        lift_barriers(builder, kernel)
        _share_scalars(builder, kernel)
    _place_workspaces(kernel)
    if len(cores) < 2:
        kernel.attributes[KERNEL_KIND] = pto.KEYWORDS["kernel_kind"]((cores or {Core.VECTOR}).pop().value)
        return
    entry = kernel.body.block
    *body, end = entry.ops
    for kind in (pto.CubeSectionOp, pto.VectorSectionOp):
        copies: dict[SSAValue, SSAValue] = {}
        section = builder.before(end).op(kind, regions=[Region(Block([op.clone(copies) for op in body]))])
        _keep_own_ends(builder, section, kind.CORE)
        remove_dead_code(section, partial(_is_kept, kind.CORE))
    for op in reversed(body):
        entry.erase_op(op, safe_erase=False)


def _is_kept(core: Core, op: Operation) -> bool:
    if isinstance(op, tt.EnterScopeOp | tt.LeaveScopeOp):
        return False
    on_both = isinstance(op, tt.BlockBarrierOp | tt.LaunchBarrierOp) and not setting(op, "local")
    return has_effect(op) and (on_both or tt.runs_on_cube(op) == (core is Core.CUBE))


def _keep_own_ends(builder: Builder, section: Operation, core: Core) -> None:
    for channel, op in enumerate(op for op in walk(section) if isinstance(op, tt.ExchangeOp)):
        builder.before(op)
        if tt.on_cube(op.result) == (core is Core.CUBE):
            replace(op, builder.value(tt.ReceiveOp, [], op.result.type, channel=channel, halved=op.halved))
        else:
            builder.op(tt.SendOp, [op.source], channel=channel, halved=op.halved)


def _fence(builder: Builder, op: Operation, *, is_pinned: bool) -> None:
    """Put barriers around `op`, or around the branch that keeps the second vector core out of it."""
    if not tt.runs_on_cube(op) and not setting(op, "halved"):
        op = next(ancestors(op))
    _barrier_before(builder, op, is_pinned=is_pinned)
    builder.after(op).op(tt.BlockBarrierOp, pinned=is_pinned)


def _barrier_before(builder: Builder, op: Operation, *, is_pinned: bool) -> None:
    if not isinstance(op.prev_op, tt.BlockBarrierOp) or (is_pinned and not op.prev_op.pinned):
        builder.before(op).op(tt.BlockBarrierOp, pinned=is_pinned)


def _order_shared_memory(builder: Builder, kernel: func.FuncOp, *, can_pair: bool) -> None:
    """Fence each write that another core's access could overtake. A2/A3 can join the vector cores without the cube."""
    provenance = Provenance(kernel)
    accesses = {op: provenance.origins(op.operands[0]) for op in walk(kernel) if isinstance(op, tt.READS + tt.WRITES)}
    # Copies are rare at run time, so they take the fence on behalf of whatever they conflict with.
    others = {op: origins for op, origins in accesses.items() if not isinstance(op, tt.CopyOp)}
    staged = cube_workspaces(kernel, provenance)
    for op, origins in accesses.items():
        if setting(op, "volatile"):
            # It may be the signal that another program's data is ready, and no core may run ahead of it.
            builder.after(op).op(tt.BlockBarrierOp)
        if not isinstance(op, tt.WRITES):
            continue
        overtakes_itself = setting(op, "halved") and loops_around(op)
        rivals = (other for other in others if other is not op and not (tt.runs_on_cube(op) and tt.runs_on_cube(other)))
        has_rival = op not in others or any(may_alias(origins, others[rival]) for rival in rivals)
        if overtakes_itself and can_pair and not has_rival:
            op.attributes["paired"] = to_attribute(True)
        elif overtakes_itself or has_rival:
            passes_to_cube = any(not staged.isdisjoint(provenance.origins(x)) for x in op.operands if _is_window(x))
            _fence(builder, op, is_pinned=passes_to_cube and not tt.runs_on_cube(op))


def _is_window(value: SSAValue) -> bool:
    return isinstance(value.type, tt.WindowType)


def _run_once(builder: Builder, op: Operation) -> None:
    """The first vector core does it while the others wait, and they all read what it gave from the workspace."""
    shared = [(value, list(value.uses)) for value in op.results if value.uses]
    slots = [
        Window.in_workspace(builder.before(op), shape_of(value.type) or (1,), dtype_of(value.type))
        for value, _ in shared
    ]
    _barrier_before(builder, op, is_pinned=bool(shared))
    barrier = builder.after(op).op(tt.BlockBarrierOp, pinned=bool(shared))
    with builder.before(barrier).when(vector_core(builder).eq(0)):
        builder.insert(op)
        for slot, (value, _) in zip(slots, shared, strict=True):
            slot.write(builder(value).broadcast(slot.shape))
    builder.after(barrier)
    for slot, (value, uses) in zip(slots, shared, strict=True):
        if is_tensor(value):
            copy = slot.read(builder.constant(0, slot.base.dtype))
        else:
            copy = builder.value(tt.LoadOp, [slot.base, builder.constant(1, BOOL)], value.type)
        redirect(uses, copy)


def _signal_for_all(builder: Builder, op: Operation, *, varies: bool) -> None:
    """One core stands for the block, as three that each waited for a value might not all see it."""
    if not varies:
        _run_once(builder, op)
        return
    # The kernel tells the vector cores apart here, so each does as it is told.
    _barrier_before(builder, op, is_pinned=False)
    builder.after(op).op(tt.BlockBarrierOp)


def _share_scalars(builder: Builder, kernel: func.FuncOp) -> None:
    """Pass the cube, through the workspace, the scalars it needs that come out of vector tensors.

    Volatile loads go the same way, as three cores that each made one could see different values.
    """

    def reads_vector(op: Operation) -> bool:
        return isinstance(op, tt.ReduceOp | tt.UnsplatOp) or (isinstance(op, tt.LoadOp) and bool(op.volatile))

    def ends_on_cube(op: Operation) -> bool:
        return isinstance(op, tt.ExchangeOp) and tt.on_cube(op.result)

    ops = walk(kernel)
    roots = [op for op in ops if isinstance(op, tt.ExchangeOp) or _is_kept(Core.CUBE, op)]
    needed = Liveness(kernel, roots, lambda op: reads_vector(op) or ends_on_cube(op)).values
    for value in [result for op in ops if reads_vector(op) for result in op.results if result in needed]:
        uses, scalar = list(value.uses), builder.where_defined(value)(value)
        stored = scalar.to(I8) if scalar.dtype is BOOL else scalar
        slot = Window.in_workspace(builder, (1,), stored.dtype)
        builder.op(tt.BlockBarrierOp)
        with builder.when(vector_core(builder).eq(0)):
            slot.write(stored.broadcast((1,)))
        builder.op(tt.BlockBarrierOp)
        shared = builder.value(tt.LoadOp, [slot.base, builder.constant(1, BOOL)], stored.type).to(scalar.dtype)
        redirect(uses, shared)


def _place_workspaces(kernel: func.FuncOp) -> None:
    offset = 0
    for op in walk(kernel):
        if isinstance(op, tt.WorkspaceOp):
            op.attributes["offset"] = to_attribute(offset)
            offset += round_up(op.elements * dtype_of(op.result.type).size, WORKSPACE_ALIGNMENT)
