"""A stand-in for Huawei's `torch_npu`, imported under that name. Its tensors live in host memory."""

import torch

from tilewright import torch_device

if not torch_device.can_host_a_device(torch):
    raise ImportError(
        f"Tilewright's npu device needs torch {torch_device.OLDEST_TORCH} or later with no other out-of-tree device; "
        f"this is torch {torch.__version__}. Kernels still take CPU tensors."
    )

from tilewright.torch_device import registration

from . import npu

registration.register(npu)
