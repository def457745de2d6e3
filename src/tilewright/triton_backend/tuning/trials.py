"""What an autotuner learns of its configurations, and tells the user."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from tilewright.triton_backend.vendor.errors import MLIRCompilationError
from tilewright.wording import duration

_QUIET_SECONDS = 5.0
_Item = TypeVar("_Item")


class Progress:
    """A line on stderr whenever tuning has been silent for a while."""

    def __init__(self, kernel: str) -> None:
        self._kernel, self._last_heard = kernel, time.monotonic()

    def through(self, configs: Collection[_Item], doing: str) -> Iterator[_Item]:
        for number, config in enumerate(configs, 1):
            if (now := time.monotonic()) - self._last_heard >= _QUIET_SECONDS:
                self._last_heard = now
                print(f"autotuning {self._kernel}: {doing} configuration {number} of {len(configs)}", file=sys.stderr)
            yield config


def kernel_of(compiled: Any) -> Any:
    """`libentry` returns a pair, and Triton's interpreter nothing."""
    return compiled[0] if isinstance(compiled, tuple) else compiled


def fits(kernel: Any) -> bool:
    """As it is written. One whose blocks had to be split has a warning too."""
    return not any(warning.kind == "capacity" for warning in getattr(kernel, "_warnings", ()))


def finalists(calls: Mapping[Any, Callable[..., Any]], progress: Progress) -> tuple[dict[Any, Any], dict[Any, str]]:
    """Those that fit the chip, or else those that compile, with their kernels. Then the others, with the reason."""
    kernels, failures = {}, {}
    for config in progress.through(calls, "compiling"):
        try:
            kernels[config] = kernel_of(calls[config](warmup=True))
        except (OutOfResources, CompileTimeAssertionFailure, MLIRCompilationError) as failure:
            failures[config] = failure
    if not kernels:
        raise next(iter(failures.values()))
    fitting = {config: kernel for config, kernel in kernels.items() if fits(kernel)} or kernels
    reasons = {
        config: "fails a static_assert"
        if isinstance(failures.get(config), CompileTimeAssertionFailure)
        else "doesn't fit the chip"
        for config in calls
        if config not in fitting
    }
    return fitting, reasons


def milliseconds(timing: Any) -> float:
    """A benchmark gives a time, or its quantiles with the median first."""
    return float(timing[0] if isinstance(timing, list | tuple) else timing)


def ranked(timings: Mapping[Any, Any]) -> list[Any]:
    """Fastest first. NaN is no time, and comes last."""
    times = {config: milliseconds(timing) for config, timing in timings.items()}
    return sorted(times, key=lambda config: math.inf if math.isnan(times[config]) else times[config])


def table(timings: Mapping[Any, Any], reasons: Mapping[Any, str]) -> str:
    times = {config: milliseconds(timings[config]) for config in ranked(timings)}
    rows = {config: duration(1000 * ms) if math.isfinite(ms) else "no time" for config, ms in times.items()}
    rows |= reasons
    width = max(map(len, rows.values()))
    return "\n".join(f"  {outcome:>{width}}  {config}" for config, outcome in rows.items())
