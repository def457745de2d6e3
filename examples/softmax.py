"""Softmax over the rows of a matrix, one row a program."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    live = cols < n_cols
    x = tl.load(x_ptr + row * n_cols + cols, mask=live, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, axis=0))
    tl.store(out_ptr + row * n_cols + cols, weights / tl.sum(weights, axis=0), mask=live)


def softmax(x, out):
    n_rows, n_cols = x.shape
    return softmax_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))


def reference(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def main():
    rng = np.random.default_rng(0)
    for shape in ((256, 1024), (123, 781)):
        x = rng.standard_normal(shape, np.float32)
        out = np.empty_like(x)
        softmax(x, out)
        np.testing.assert_allclose(out, reference(x.astype(np.float64)), rtol=1e-5)
        print(f"softmax of {shape}: matches NumPy")


if __name__ == "__main__":
    main()
