"""Benchmarks, in milliseconds of the host's time. They say nothing of a card's.

Triton's own `do_bench` calls its function at least eight times, which is slow when one call takes seconds.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from triton.testing import _summarize_statistics

_TUNING_MS = 25


def _times(function: Callable[[], object], budget_ms: float, grad_to_none: Sequence[Any] | None = None) -> list[float]:
    """Of as many calls as the budget allows, and at least one."""
    times: list[float] = []
    deadline = time.perf_counter() + budget_ms / 1000
    while not times or time.perf_counter() < deadline:
        for tensor in () if grad_to_none is None else grad_to_none:
            tensor.grad = None
        start = time.perf_counter()
        function()
        times.append((time.perf_counter() - start) * 1000)
    return times


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    assert return_mode in ("min", "max", "mean", "median", "all")
    _times(fn, warmup)
    return _summarize_statistics(_times(fn, rep, grad_to_none), quantiles, return_mode)


def bench_compiled(function: Callable[[], object], quantiles: Sequence[float]) -> Any:
    """For the autotuner, which has compiled the kernel already."""
    return _summarize_statistics(_times(function, _TUNING_MS), quantiles, "mean")


def do_bench_npu(
    funcs: Callable[[], object] | list[Callable[[], object]],
    warmup: int = 5,
    active: int = 30,
    clear_l2_cache: bool = False,
    prof_dir: str | None = None,
    keep_res: bool = False,
) -> Any:
    """The mean time of one function, or a list of those of several. The vendor's counts of calls serve as budgets."""
    times = [do_bench(function, warmup, active) for function in (funcs if isinstance(funcs, list) else [funcs])]
    return times[0] if len(times) == 1 else times
