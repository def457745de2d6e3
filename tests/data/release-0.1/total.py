"""The script that the stored reports are about."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def total(x, out):
    part = tl.sum(tl.load(x + tl.program_id(0) * 256 + tl.arange(0, 256)))
    tl.store(out, tl.load(out) + part)


total[(4,)](np.ones(1024, np.float32), np.zeros(1, np.float32))
