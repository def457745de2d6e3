"""A matrix product through tensor descriptors, which pad loads and clip stores, so the kernel needs no masks."""

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def descriptor_matmul_kernel(a_ptr, b, c, M, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    # One descriptor is made here; the host made the other two.
    a = tl.make_tensor_descriptor(a_ptr, shape=[M, K], strides=[K, 1], block_shape=[BLOCK_M, BLOCK_K])
    row, col = tl.program_id(0) * BLOCK_M, tl.program_id(1) * BLOCK_N
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        total = tl.dot(a.load([row, k]), b.load([k, col]), total)
    c.store([row, col], total.to(tl.float16))


def matmul(a, b, c, block_m=128, block_n=128, block_k=64):
    """Each row of the three matrices must be a multiple of 16 bytes long."""
    (m, k), n = a.shape, b.shape[1]
    b_blocks = TensorDescriptor.from_tensor(b, [block_k, block_n])
    c_blocks = TensorDescriptor.from_tensor(c, [block_m, block_n])
    grid = (triton.cdiv(m, block_m), triton.cdiv(n, block_n))
    return descriptor_matmul_kernel[grid](a, b_blocks, c_blocks, m, k, block_m, block_n, block_k)


def main():
    rng = np.random.default_rng(0)
    for m, n, k in ((512, 512, 512), (301, 264, 328)):
        a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
        c = np.empty((m, n), np.float16)
        matmul(a, b, c)
        np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), rtol=1e-3, atol=1e-3)
        print(f"descriptor matmul of {m} x {k} by {k} x {n}: matches NumPy")


if __name__ == "__main__":
    main()
