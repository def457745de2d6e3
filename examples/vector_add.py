"""Add two vectors. Run with `tilewright run examples/vector_add.py`."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def add_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = offsets < n
    x = tl.load(x_ptr + offsets, mask=live)
    y = tl.load(y_ptr + offsets, mask=live)
    tl.store(out_ptr + offsets, x + y, mask=live)


def add(x, y, out, block=1024):
    n = len(x)
    return add_kernel[(triton.cdiv(n, block),)](x, y, out, n, BLOCK=block)


def main():
    rng = np.random.default_rng(0)
    for n in (1 << 16, 98_765):
        x, y = rng.standard_normal((2, n), np.float32)
        out = np.empty_like(x)
        add(x, y, out)
        assert np.array_equal(out, x + y)
        print(f"vector add of {n}: equals NumPy")


if __name__ == "__main__":
    main()
