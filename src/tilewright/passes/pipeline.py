"""The passes, in order."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright import settings
from tilewright.diagnostics import TilewrightError, error
from tilewright.dialects.common import location_of
from tilewright.dialects.control import functions
from tilewright.dialects.text import to_text
from tilewright.passes.accesses.analyze_accesses import analyze_accesses
from tilewright.passes.accesses.carry_bases import carry_bases
from tilewright.passes.accesses.carry_offsets import carry_offsets
from tilewright.passes.accesses.drop_overhangs import drop_overhangs
from tilewright.passes.accesses.expand_argmax import expand_argmax
from tilewright.passes.accesses.expand_maps import expand_maps
from tilewright.passes.accesses.fence_atomics import fence_atomics
from tilewright.passes.accesses.fit import fit_blocks
from tilewright.passes.accesses.lower_descriptors import lower_descriptors
from tilewright.passes.accesses.probe_accesses import probe_accesses
from tilewright.passes.accesses.settle_placement import settle_placement
from tilewright.passes.compilation import Compilation
from tilewright.passes.cores.assign_cores import assign_cores
from tilewright.passes.cores.find_cores import find_cores
from tilewright.passes.cores.halve_rows import halve_rows
from tilewright.passes.cores.separate_vector_cores import separate_vector_cores
from tilewright.passes.cores.split_cores import split_cores
from tilewright.passes.legalizing.cheapen_integers import cheapen_integers
from tilewright.passes.legalizing.deepen_dots import deepen_dots
from tilewright.passes.legalizing.expand_folds import expand_folds
from tilewright.passes.legalizing.expand_histograms import expand_histograms
from tilewright.passes.legalizing.expand_math import expand_math
from tilewright.passes.legalizing.expand_sorts import expand_sorts
from tilewright.passes.legalizing.fuse_biases import fuse_biases
from tilewright.passes.legalizing.promote_types import promote_types
from tilewright.passes.legalizing.stage_accesses import stage_accesses
from tilewright.passes.legalizing.tile_dots import tile_dots
from tilewright.passes.memory.drop_copies import drop_copies
from tilewright.passes.memory.flatten_tiles import flatten_tiles
from tilewright.passes.memory.multibuffer import multibuffer
from tilewright.passes.memory.plan_memory import plan_memory
from tilewright.passes.memory.release_rings import release_rings
from tilewright.passes.memory.resolve_addresses import resolve_addresses
from tilewright.passes.memory.reuse_buffers import reuse_buffers
from tilewright.passes.memory.rotate_tiles import rotate_tiles
from tilewright.passes.optimizing.flatten_short_rows import flatten_short_rows
from tilewright.passes.optimizing.fuse_lanewise import fuse_lanewise
from tilewright.passes.optimizing.fuse_moves import fuse_moves
from tilewright.passes.optimizing.guard_masks import guard_masks
from tilewright.passes.optimizing.skew_loops import skew_loops
from tilewright.passes.ordering.fence_signals import fence_signals
from tilewright.passes.ordering.flush_scalar_loads import flush_scalar_loads
from tilewright.passes.ordering.reorder import reorder
from tilewright.passes.ordering.sync import insert_sync
from tilewright.passes.preparing.drop_barriers import drop_barriers
from tilewright.passes.preparing.expand_scalars import expand_scalars
from tilewright.passes.preparing.inline import inline
from tilewright.passes.preparing.inline_calls import inline_calls
from tilewright.passes.preparing.mark_polls import mark_polls
from tilewright.passes.select import select_instructions
from tilewright.passes.simplify import simplify
from tilewright.passes.simulating.expand_fifos import expand_fifos
from tilewright.passes.simulating.expand_transfers import expand_transfers
from tilewright.passes.verify import verify

Pass = Callable[[func.FuncOp, Compilation], None]

TO_TTIR: tuple[Pass, ...] = (inline, mark_polls, simplify, drop_barriers)
TO_PTO: tuple[Pass, ...] = (
    # Where each access goes.
    settle_placement,
    drop_overhangs,
    expand_maps,
    lower_descriptors,
    carry_offsets,
    carry_bases,
    expand_argmax,
    fit_blocks,
    fence_atomics,
    analyze_accesses,
    simplify,
    # What the chip can do.
    expand_sorts,
    expand_histograms,
    expand_folds,
    expand_math,
    cheapen_integers,
    promote_types,
    deepen_dots,
    tile_dots,
    stage_accesses,
    fuse_biases,
    # Which core does it.
    assign_cores,
    separate_vector_cores,
    halve_rows,
    split_cores,
    # What is cheaper.
    flatten_short_rows,
    fuse_moves,
    guard_masks,
    fuse_lanewise,
    skew_loops,
    # With which instructions.
    select_instructions,
    simplify,
    # In which memory.
    drop_copies,
    reuse_buffers,
    release_rings,
    multibuffer,
    flatten_tiles,
    plan_memory,
    # In which order.
    reorder,
    insert_sync,
    flush_scalar_loads,
    fence_signals,
    # The final form.
    resolve_addresses,
    simplify,
    verify,
)
FROM_PTO: tuple[Pass, ...] = (
    inline_calls,
    expand_scalars,
    mark_polls,
    find_cores,
    rotate_tiles,
    multibuffer,
    plan_memory,
    insert_sync,
    flush_scalar_loads,
    fence_signals,
    resolve_addresses,
    simplify,
    verify,
)
"""For a program that was written in PTO."""


def probed(steps: Sequence[Pass]) -> tuple[Pass, ...]:
    """The same passes, for a kernel that is to be checked."""
    position = steps.index(analyze_accesses)
    return (*steps[:position], probe_accesses, *steps[position:])


def _name_of(step: Pass) -> str:
    return step.__name__.replace("_", "-")


PASSES = {
    _name_of(step): step for step in (*TO_TTIR, *TO_PTO, *FROM_PTO, probe_accesses, expand_fifos, expand_transfers)
}


def kernels(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in functions(module) if op.sym_visibility is None or op.sym_visibility.data != "private"]


def run(module: ModuleOp, steps: Sequence[Pass], compilation: Compilation) -> None:
    for step in steps:
        for kernel in kernels(module):
            if settings.dumps_passes(name := kernel.sym_name.data):
                print(f"// -----// IR Dump Before {_name_of(step)} (@{name}) //----- //", file=sys.stderr)
                print(to_text(module), file=sys.stderr)
            step(kernel, compilation)


def lower_pto(module: ModuleOp, compilation: Compilation) -> None:
    """Turn the public functions into final programs, and drop the others, which they have taken in."""
    skipped = () if compilation.inserts_sync else (insert_sync, flush_scalar_loads, fence_signals)
    steps = [guarded(step) for step in FROM_PTO if step not in skipped]
    run(module, steps, compilation)
    for function in set(functions(module)) - set(kernels(module)):
        module.body.block.erase_op(function)


def guarded(step: Pass) -> Pass:
    @wraps(step)
    def guarded_step(kernel: func.FuncOp, compilation: Compilation) -> None:
        with guarding(_name_of(step), kernel):
            step(kernel, compilation)

    return guarded_step


@contextmanager
def guarding(step: str, kernel: func.FuncOp) -> Iterator[None]:
    """A step relies on what the front end and the earlier passes guarantee, and a file guarantees none of it."""
    try:
        yield
    except TilewrightError:
        raise
    except Exception as failure:
        help = "check its types, and that the passes before this one have run"
        message = f"{step} can't handle {kernel.sym_name.data}: {failure!r:.160}"
        raise error("unsupported", message, location_of(kernel), help) from failure
