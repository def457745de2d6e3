"""From a final PTO kernel to an executable."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl.dialects import func
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.dialects.common import dtype_of, is_pointer, location_of, setting
from tilewright.dialects.control import walk
from tilewright.dialects.pto.directives import KERNEL_KIND
from tilewright.isa.declaration import Effect
from tilewright.native.core_program import CoreProgram, Linkage
from tilewright.native.cpu import Cpu, object_code
from tilewright.native.emit import new_module
from tilewright.native.executable import Executable, Parameter
from tilewright.native.fusing import shortcuts_in
from tilewright.native.lane_loops import lane_loops_in
from tilewright.native.ops import RULES
from tilewright.passes.analysis.buffers import touches
from tilewright.passes.analysis.provenance import Origins, Provenance, is_workspace, may_alias
from tilewright.passes.compilation import TAKES_GRID, Compilation
from tilewright.passes.simulating.expand_fifos import expand_fifos, has_fifos
from tilewright.passes.simulating.expand_transfers import expand_transfers, has_transfers
from tilewright.targets import Arch, Core

_COMMUNICATING = (pto.RankOp, pto.RankCountOp, pto.RemoteOp, pto.SignalOp)
Memo = Callable[[str, Callable[[], bytes]], bytes]
"""Returns what is stored under a name, making it first if need be."""
Instrument = Callable[[func.FuncOp, Arch], object]
"""Adds a tool's hooks to a kernel."""


def compile_kernel(
    kernel: func.FuncOp, compilation: Compilation, cpu: Cpu, memo: Memo, instrument: Instrument | None = None
) -> Executable:
    if has_fifos(kernel):
        expand_fifos(kernel := kernel.clone(), compilation)
    if has_transfers(kernel):
        expand_transfers(kernel := kernel.clone(), compilation)
    # Before a tool has had the chance to leave out stores.
    written, read = _accessed(kernel, compilation.target.arch)
    parameters = _parameters(kernel, written, read)
    instrumentation = instrument(kernel, compilation.target.arch) if instrument else None
    ops, target, kind = walk(kernel), compilation.target, setting(kernel, KERNEL_KIND)
    linkage, cores = Linkage(new_module(), target, cpu), (Core(kind),) if kind else (Core.CUBE, Core.VECTOR)
    for core in cores:
        fused = shortcuts_in(kernel, target) if core is Core.VECTOR and not instrument else {}
        CoreProgram(linkage, core, RULES, {**fused, **lane_loops_in(kernel, fused)}).build(kernel)
    # Where the planner didn't place the tiles, any of a buffer may be in use.
    spaces = {pto.tile_of(op.result).space for op in ops if isinstance(op, pto.AllocTileOp | pto.DeclareTileOp)}
    buffer_bytes = {space: compilation.buffer_bytes.get(space, target.room(space)) for space in spaces}
    return Executable(
        name=kernel.sym_name.data,
        location=location_of(kernel),
        target=target,
        parameters=parameters,
        cores=cores,
        code=object_code(str(linkage.module), cpu, optimize=False),
        helpers={name: memo(name, partial(helper.compile, cpu)) for name, helper in linkage.helpers.items()},
        sites=tuple(linkage.sites),
        follows_addresses=compilation.follows_addresses,
        is_from_triton=TAKES_GRID in kernel.attributes,
        polls=linkage.polls,
        communicates=any(isinstance(op, _COMMUNICATING) for op in ops),
        stores=not all(map(is_workspace, _accessed(kernel, target.arch)[0] if instrument else written)),
        frame_bytes=linkage.frame_bytes,
        workspace_bytes=max((op.offset + op.bytes for op in ops if isinstance(op, pto.WorkspaceOp)), default=0),
        buffer_bytes=buffer_bytes,
        keeps_grid_order=compilation.keeps_grid_order,
        is_fitted=compilation.is_fitted,
        is_multibuffered=compilation.multibuffer,
        inserts_sync=compilation.inserts_sync,
        warnings=tuple(warning._replace(kernel=kernel.sym_name.data) for warning in compilation.warnings),
        instrumentation=instrumentation,
    )


def _accessed(kernel: func.FuncOp, arch: Arch) -> tuple[Origins, Origins]:
    """What it writes, and what it reads."""
    provenance, ops = Provenance(kernel), walk(kernel)
    reach_out = (op for op in ops if any(is_pointer(x) or isinstance(x.type, pto.ViewType) for x in op.operands))
    accesses = [x for op in reach_out for x in touches(op, arch) if not isinstance(x.operand.type, pto.TileType)]

    def origins(effect: Effect) -> Origins:
        return frozenset().union(*(provenance.origins(touch.operand) for touch in accesses if effect in touch.effect))

    return origins(Effect.WRITE), origins(Effect.READ)


def _parameters(kernel: func.FuncOp, written: Origins, read: Origins) -> tuple[Parameter, ...]:
    provenance = Provenance(kernel)

    def parameter(arg: SSAValue) -> Parameter:
        uses = (is_pointer(arg) and may_alias(provenance.origins(arg), origins) for origins in (written, read))
        return Parameter(dtype_of(arg.type).name, is_pointer(arg), *uses)

    return tuple(map(parameter, kernel.args))
