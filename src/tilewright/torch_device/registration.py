"""Telling torch about the device."""

from __future__ import annotations

from types import ModuleType

import torch

from tilewright.torch_device import autocast, generators, guard, operators, recurrent, refusals, storages

# torch.accelerator asks for these in C++, which a device in Python does not answer.
_ACCELERATOR_CALLS = """
    synchronize empty_cache memory_stats memory_allocated max_memory_allocated memory_reserved max_memory_reserved
    reset_peak_memory_stats reset_accumulated_memory_stats
"""
# A registration lasts as long as its library.
_everything, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def register(npu: ModuleType) -> None:
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("npu", npu)
    guard.answer_natively()
    torch.utils.generate_methods_for_privateuse1_backend(False, False, False, for_storage=True)
    operators.register(_everything, _aten)
    autocast.register(_everything, _aten)
    recurrent.register(_aten)
    storages.register(_aten)
    refusals.install()
    torch.Generator = generators.Generator
    for name in _ACCELERATOR_CALLS.split():
        setattr(torch.accelerator, name, getattr(npu, name))
    # Backward then runs on the caller's thread, where Ctrl-C and a debugger reach it. It also works if autograd
    # has already started its threads, one for each device that it knew of.
    torch.autograd.set_multithreading_enabled(False)
