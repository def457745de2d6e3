"""Layer normalisation, one row a program."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, out_ptr, n_cols, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    live = cols < n_cols
    x = tl.load(x_ptr + row * n_cols + cols, mask=live, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / n_cols
    centred = tl.where(live, x - mean, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, axis=0) / n_cols + eps)
    weight = tl.load(weight_ptr + cols, mask=live)
    bias = tl.load(bias_ptr + cols, mask=live)
    tl.store(out_ptr + row * n_cols + cols, centred * scale * weight + bias, mask=live)


def layer_norm(x, weight, bias, out, eps=1e-5):
    n_rows, n_cols = x.shape
    return layer_norm_kernel[(n_rows,)](x, weight, bias, out, n_cols, eps, BLOCK=triton.next_power_of_2(n_cols))


def reference(x, weight, bias, eps=1e-5):
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + eps) * weight + bias


def main():
    rng = np.random.default_rng(0)
    for shape in ((256, 1024), (123, 781)):
        x = rng.standard_normal(shape, np.float32)
        weight, bias = rng.standard_normal((2, shape[1]), np.float32)
        out = np.empty_like(x)
        layer_norm(x, weight, bias, out)
        np.testing.assert_allclose(out, reference(x.astype(np.float64), weight, bias), atol=1e-5)
        print(f"layer norm of {shape}: matches NumPy")


if __name__ == "__main__":
    main()
