"""Compile Triton and PTO kernels for Ascend NPUs, and run them on a CPU.

Public are the names in `__all__` here and in `testing`, `pto`, `pto.tile`, `pto.pipe`, `pto.comm`, `comm`,
`comm.language` and `comm.device`. Every other module is private. tests/test_public_surface.py pins the surface.
"""

# Triton imports this package on every start, so nothing heavy may be imported here.
from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tilewright.diagnostics import TilewrightError

if TYPE_CHECKING:
    from collections.abc import Iterable
    from contextlib import AbstractContextManager

    from tilewright.check.report import Report
    from tilewright.perf import report as predicted
    from tilewright.pto.launching.kernel import Kernel

__all__ = ["TilewrightError", "activate", "checking", "load", "profiling"]
__version__ = "0.1.0"


def activate(target: str | None = None, *, strict: bool = False) -> None:
    """Make `@triton.jit` kernels in this process compile for an Ascend chip and run on the CPU.

    torch gains an `npu` device, whether it is imported before or after. Call it again to change the chip.

    Args:
        target: A chip (`Ascend910B1`) or a family (`a2`, `a3`, `a5`), in any letter case.
            The default is `TRITON_ASCEND_ARCH`, or else `Ascend910B1`.
        strict: Raise `TilewrightError` for what would otherwise print a warning.
    """
    from tilewright.garbage import collector_paused

    with collector_paused():
        from tilewright import settings, spawning, torch_device
        from tilewright.triton_backend import activation

    settings.configure(target, strict=strict)
    activation.install()
    settings.is_activated = True
    torch_device.install()
    spawning.activate_children(activate)


def checking(*, ignore: Iterable[str] = ()) -> AbstractContextManager[Report]:
    """`with checking() as report:` checks every kernel that is launched inside, and gathers `report.findings`.

    It activates Tilewright if nothing has yet. A fault that ends a launch, such as a deadlock, is also raised.

    Args:
        ignore: Kinds of finding to leave out, such as `"scalar-fallback"`.
    """
    from tilewright import settings
    from tilewright.check.session import Session
    from tilewright.tools import Tool

    if not settings.is_activated:
        activate()
    if Tool.current() in (Tool.PROFILE, Tool.TIMING):
        settings.hint("launches inside tilewright.checking() are not profiled")
    return Session(ignore).opened()


def profiling(*, timing_only: bool = False) -> AbstractContextManager[predicted.Report]:
    """`with profiling() as report:` predicts the time on the chip of every launch inside, in `report.launches`.

    It activates Tilewright if nothing has yet.

    Args:
        timing_only: Skip the arithmetic on which no address or branch depends. Kernels then leave out those results.
    """
    from tilewright import settings
    from tilewright.perf.reporting import reporting
    from tilewright.tools import Tool

    if not settings.is_activated:
        activate()
    if Tool.current() is Tool.CHECK:
        settings.hint("launches inside tilewright.profiling() are not checked")
    return reporting(timing_only=timing_only)


def load(path: str | os.PathLike[str], *, insert_sync: bool = False, name: str | None = None) -> Kernel:
    """Compile a `.pto` file. `kernel[blocks](arguments)` then runs it.

    Args:
        path: The file.
        insert_sync: Add the flags that order the pipes. Otherwise the program runs as written.
        name: The function to launch. The default is the file's only entry.
    """
    from tilewright.pto.launching import loading

    return loading.load(path, insert_sync=insert_sync, name=name)
