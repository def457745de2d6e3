"""`torch.npu`."""

from types import SimpleNamespace

from tilewright.torch_device import generators

from .utils import current_device, device_count, get_device_name, is_available, set_device, synchronize

__all__ = ["current_device", "device_count", "get_device_name", "is_available", "set_device", "synchronize"]

matmul = SimpleNamespace(allow_hf32=False)
manual_seed = manual_seed_all = generators.seed
is_initialized = is_available


def _is_in_bad_fork() -> bool:
    return False
