"""In a kernel that asks which vector core it is on, let each of the two run all the vector work as it is written."""

from __future__ import annotations

from xdsl.dialects import func, scf
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.build import Builder, redirect
from tilewright.dialects.common import setting, to_attribute, unsupported
from tilewright.dialects.control import walk
from tilewright.passes.analysis.placement import asks_which_core, cube_workspaces, varying_by_core
from tilewright.passes.analysis.provenance import Provenance
from tilewright.passes.compilation import Compilation
from tilewright.passes.emitting.directives import vector_core


def separate_vector_cores(kernel: func.FuncOp, compilation: Compilation) -> None:
    if not asks_which_core(kernel):
        return
    provenance = Provenance(kernel)
    shared = cube_workspaces(kernel, provenance)
    for op in walk(kernel):
        if isinstance(op, tt.WorkspaceOp) and not setting(op, "buffer") and not provenance.origins(op.result) & shared:
            _one_for_each_core(op)
    varying = varying_by_core(kernel)
    for op in walk(kernel):
        writes = isinstance(op, tt.WRITES) and not tt.runs_on_cube(op)
        feeds_cube = writes and not shared.isdisjoint(provenance.origins(op.operands[0]))
        if op in varying and (_needs_cube(op) or feeds_cube or setting(op, "pinned")):
            message = "the cube takes part in this, so it can't depend on sub_vec_id() or on a UB buffer"
            raise unsupported(op, message, help="let each vector core put its part in an L1 buffer or global memory")
        if op in varying and _polls(op):
            # The other core would wait at the next barrier, perhaps holding what this one is waiting for.
            raise unsupported(op, "a loop that polls memory can't depend on sub_vec_id(), or on an atomic beside it")
        if writes:
            op.attributes["halved"] = to_attribute(True)


def _polls(op: Operation) -> bool:
    ops = walk(op) if isinstance(op, scf.WhileOp) else ()
    return any(isinstance(inner, tt.ATOMICS) or setting(inner, "volatile") for inner in ops)


def _needs_cube(op: Operation) -> bool:
    return tt.runs_on_cube(op) or isinstance(op, tt.ExchangeOp)


def _one_for_each_core(op: tt.WorkspaceOp) -> None:
    builder, uses = Builder().after(op), list(op.result.uses)
    own = builder(op.result).advance(vector_core(builder) * op.elements)
    op.attributes["elements"] = to_attribute(2 * op.elements)
    redirect(uses, own)
