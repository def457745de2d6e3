"""A stand-in for Huawei's `torch_npu`, imported under that name. Its tensors live in host memory."""

import sys
from typing import Any

import torch

from tilewright import torch_device

if not torch_device.can_host_a_device(torch):
    raise ImportError(
        f"Tilewright's npu device needs torch {torch_device.OLDEST_TORCH} or later with no other out-of-tree device; "
        f"this is torch {torch.__version__}. Kernels still take CPU tensors."
    )

from tilewright.torch_device import refusals, registration

from . import npu, profiler

__all__ = ["npu", "profiler"]
__version__ = torch.__version__.partition("+")[0]

_FUSED_OPERATORS = ("npu_", "_npu_", "fast_gelu", "scatter_update", "empty_with_format")


def __getattr__(name: str) -> Any:
    if not name.startswith(_FUSED_OPERATORS):
        raise AttributeError(f"Tilewright's stand-in for torch_npu has no {name!r}")
    help = "compute the same with torch's own operators"
    return refusals.not_simulated(f"torch_npu.{name}", "one of CANN's fused operators", help)


registration.register(npu)
# `import torch.npu.amp` must find the same modules.
sys.modules |= {
    name.replace("_npu", "", 1): module for name, module in sys.modules.items() if name.startswith("torch_npu.npu.")
}
