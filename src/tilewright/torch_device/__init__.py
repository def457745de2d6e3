"""The stand-in `npu` device: with `torch_npu`, the only code that touches torch's internals.

torch is optional and slow to import, so this file never imports it. The rest is loaded once the program has.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from tilewright.imports import when_imported

OLDEST_TORCH = "2.12"


@cache
def install() -> None:
    """Offer `torch_npu`, and load it along with torch as the real one is. A real one is left to do its own work."""
    if _exists("torch") and not _exists("torch_npu"):
        sys.meta_path.append(_Finder())
        when_imported("torch", _load)


def can_host_a_device(torch: ModuleType) -> bool:
    is_recent = hasattr(torch._C, "_acc") and hasattr(torch.UntypedStorage, "_swap_data_ptr_")
    return is_recent and torch._C._get_privateuse1_backend_name() == "privateuseone"


def is_registered() -> bool:
    return f"{__name__}.registration" in sys.modules


def storage_holding(address: int) -> tuple[int, int] | None:
    """The start and the size in bytes of the live `npu` storage that has a byte at this address."""
    memory = sys.modules.get(f"{__name__}.memory")
    return next((span for span in (memory.ledger.spans() if memory else ()) if 0 <= address - span[0] < span[1]), None)


def tensor_on(memory: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A tensor on the bytes of a NumPy array, which it keeps alive. It is on `npu` if there is such a device."""
    torch = sys.modules["torch"]
    host = (
        torch.from_numpy(memory).view(dtype).view(shape)
        if memory.size
        else torch.empty(shape, dtype=dtype, device="cpu")
    )
    return sys.modules[f"{__name__}.memory"].on_device(host) if is_registered() else host


def backward_on_this_thread() -> Any:
    """A context. torch's own thread for the device would not know which rank it works for."""
    return sys.modules["torch"].autograd.set_multithreading_enabled(False)


def _exists(name: str) -> bool:
    return sys.modules[name] is not None if name in sys.modules else find_spec(name) is not None


def _load() -> None:
    # With a torch that can't, CPU tensors still work, and `import torch_npu` says what is wrong.
    if can_host_a_device(sys.modules["torch"]):
        import_module("torch_npu")


class _Finder:
    """Serves our folders of these names as the vendor's packages. It is asked last, so CANN's own come first."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "asc_op_compile_base":
            # CANN's newer name for `tbe`.
            return spec_from_file_location(name, f"{__path__[0]}/tbe/__init__.py")
        folders = [*__path__, *sys.modules["tilewright"].__path__]
        return PathFinder.find_spec(name, folders) if name in ("torch_npu", "tbe") else None
