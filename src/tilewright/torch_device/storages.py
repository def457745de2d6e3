"""What torch would ask of the device's allocator. It has none, and torch would call through a null pointer."""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from tilewright.torch_device import memory

_Base = torch._C.StorageBase


def register(aten: torch.library.Library) -> None:
    torch.UntypedStorage.__new__ = staticmethod(_create)
    torch.UntypedStorage.new = lambda storage: torch.UntypedStorage(device=storage.device)
    torch.UntypedStorage.resize_ = _resize
    ForkingPickler.register(torch.UntypedStorage, _share)
    aten.impl("_pin_memory", _pin, "CPU")
    aten.impl("is_pinned", lambda tensor, device=None: hasattr(tensor.untyped_storage(), "_is_pinned"), "CPU")


def _create(cls: type, *arguments: Any, **named: Any) -> Any:
    device = named.get("device")
    if device is None or torch.device(device).type != "npu":
        return _Base.__new__(cls, *arguments, **named)
    memory.check_device(torch.device(device))
    host = _Base.__new__(cls, *arguments, device="cpu")
    if arguments and isinstance(arguments[0], int):
        memory.poison(host)
    return memory.adopt(host)


def _resize(storage: torch.UntypedStorage, size: int) -> Any:
    if storage.device.type != "npu":
        return _Base.resize_(storage, size)
    memory.poison(memory.host_storage(storage).resize_(size), start=storage.nbytes())
    memory.follow(storage)
    return storage


def _share(storage: torch.UntypedStorage) -> Any:
    """A tensor that is sent to another process is the same memory there."""
    if storage.device.type != "npu":
        return reduce_storage(storage)
    host = memory.host_storage(storage).share_memory_()
    memory.follow(storage)
    return memory.adopt, (host,)


def _pin(tensor: torch.Tensor, device: object = None) -> torch.Tensor:
    pinned = tensor.clone()
    pinned.untyped_storage()._is_pinned = True
    return pinned
