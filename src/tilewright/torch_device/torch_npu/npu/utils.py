"""The device. There is one, and everything on it has finished by the time a call returns."""

from __future__ import annotations

from typing import Any

import torch

from tilewright import settings
from tilewright.torch_device import memory


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def _get_device_index(device: Any = None, optional: bool = True, allow_cpu: bool = False) -> int:
    if isinstance(device, int):
        device = torch.device("npu", device) if device >= 0 else None
    if device is not None:
        if (device := torch.device(device)).type != "npu":
            raise ValueError(f"Expected a npu device, but got: {device}")
        memory.check_device(device)
    return 0


def set_device(device: Any) -> None:
    _get_device_index(device)


def synchronize(device: Any = None) -> None:
    _get_device_index(device)


def get_device_name(device: Any = None) -> str:
    _get_device_index(device)
    return settings.current().target.name
