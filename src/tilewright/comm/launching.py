"""`comm.launch`, which picks the transport."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeVar

from tilewright import settings
from tilewright.comm import mpi, threads
from tilewright.comm.world import World
from tilewright.diagnostics import caller, error
from tilewright.scheduling.cards import current_card

_Result = TypeVar("_Result")
_MOST_RANKS = 256


def launch(fn: Callable[[World], _Result], ranks: int | None = None, *, seed: int | None = None) -> list[_Result]:
    """Call `fn(world)` on each rank, all at the same time, and give the results by rank.

    The ranks are threads of this process, or under `mpiexec` its processes. If one raises, all stop with its error.

    Args:
        fn: It allocates symmetric memory with `world.zeros`, and launches kernels.
        ranks: From 1 to 256. The default is the size of the MPI job, or else 2.
        seed: Shuffle the order in which ranks, streams and blocks run, the same way for the same seed.
            The default is `TILEWRIGHT_SEED`.
    """
    if not callable(fn):
        raise error("usage", f"comm.launch takes a function, not a {type(fn).__name__}", caller())
    if current_card().engine.is_world:
        raise error("usage", "comm.launch can't be called by a rank", caller())
    ranks, seed = _whole("ranks", ranks), _whole("seed", settings.seed() if seed is None else seed)
    if ranks is not None and not 1 <= ranks <= _MOST_RANKS:
        raise error("usage", f"ranks must be from 1 to {_MOST_RANKS}, not {ranks:,}", caller())
    synchronize()
    return mpi.launch(fn, ranks, seed) if mpi.is_started() else threads.launch(fn, ranks or 2, seed)


def synchronize() -> None:
    """Return when the kernels on all of this rank's streams have finished."""
    current_card().synchronize()


def _whole(name: str, number: int | None) -> int | None:
    if isinstance(number, bool) or not (number is None or hasattr(number, "__index__")):
        raise error("usage", f"{name} must be a whole number, not {number!r}", caller())
    return None if number is None else operator.index(number)
