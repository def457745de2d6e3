"""Telling torch about the device, and filling in what torch can't do for one that is written in Python."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

from tilewright.torch_device import generators, memory, operators


def register(npu: ModuleType) -> None:
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("npu", npu)
    torch.utils.generate_methods_for_privateuse1_backend(False, False, False, for_storage=True)
    operators.register()
    torch.Generator = generators.Generator
    _allocate_storages()
    # Backward then runs on the caller's thread, where Ctrl-C and a debugger reach it. It also works if autograd
    # has already started its threads, one for each device that it knew of.
    torch.autograd.set_multithreading_enabled(False)


def _allocate_storages() -> None:
    """torch has no allocator for the device, and would call through a null pointer."""
    base = torch._C.StorageBase

    def new(cls: type, *arguments: Any, **named: Any) -> Any:
        device = named.get("device")
        if device is None or torch.device(device).type != "npu":
            return base.__new__(cls, *arguments, **named)
        memory.check_device(torch.device(device))
        host = base.__new__(cls, *arguments, device="cpu")
        if arguments and isinstance(arguments[0], int):
            memory.poison(host)
        return memory.adopt(host)

    def resize(storage: Any, size: int) -> Any:
        if storage.device.type != "npu":
            return base.resize_(storage, size)
        memory.poison(memory.host_storage(storage).resize_(size), start=storage.nbytes())
        memory.follow(storage)
        return storage

    torch.UntypedStorage.__new__ = staticmethod(new)
    torch.UntypedStorage.new = lambda storage: torch.UntypedStorage(device=storage.device)
    torch.UntypedStorage.resize_ = resize
