"""The examples at ten times the elements, or the work, of the benchmark's sizes. The sizes are ragged."""

import ml_dtypes
import numpy as np
from _support import example, under_each_tool

_random = np.random.default_rng(0)


def _normal(*shape, dtype=np.float32):
    return _random.standard_normal(shape, np.float32).astype(dtype, copy=False)


def _trial(what, launch, out, expected, tolerance):
    """`expected` gives a slice of the rows."""

    def verify():
        step = max(1, len(out) * 2**22 // out.size)
        for rows in (slice(first, first + step) for first in range(0, len(out), step)):
            wanted = expected(rows)
            assert (abs(out[rows].astype(np.float32) - wanted) <= tolerance * (1 + abs(wanted))).all(), rows

    return f"{what}: {under_each_tool(launch, reset=lambda: out.fill(np.nan), verify=verify)}"


def _add(launch):
    x, y = (_random.random(160_000_003, np.float32) for _ in range(2))
    out = np.empty_like(x)
    return _trial("160M", lambda: launch(x, y, out), out, lambda rows: x[rows] + y[rows], 0)


def add():
    return _add(example("vector_add").add)


def pto_add():
    kernel = example("pto/add").add_kernel
    return _add(lambda x, y, out: kernel[48](x, y, out, len(x)))


def softmax():
    code, x = example("softmax"), _normal(41_001, 1021)
    out = np.empty_like(x)
    return _trial("41001 x 1021", lambda: code.softmax(x, out), out, lambda rows: code.reference(x[rows]), 1e-7)


def layer_norm():
    code, x, (weight, bias) = example("layer_norm"), _normal(4099, 10_243), _normal(2, 10_243)
    out = np.empty_like(x)
    return _trial(
        "4099 rows of 10243",
        lambda: code.layer_norm(x, weight, bias, out),
        out,
        lambda rows: code.reference(x[rows], weight, bias),
        1e-5,
    )


def _gemm(launch, dtype):
    a, b = _normal(2203, 2216, dtype=np.float16), _normal(2216, 2200, dtype=np.float16)
    c, product = np.empty((2203, 2200), dtype), a.astype(np.float32) @ b.astype(np.float32)
    return _trial("2203 x 2216 x 2200", lambda: launch(a, b, c), c, product.__getitem__, 1e-3)


def gemm():
    return _gemm(example("matmul").matmul, np.float16)


def descriptor_gemm():
    return _gemm(example("descriptor_matmul").matmul, np.float16)


def pto_gemm():
    launch = example("pto/gemm").gemm
    return _gemm(lambda a, b, c: launch(a, b.T.copy(), c), np.float32)


def pto_mx_gemm():
    code = example("pto/mx_gemm")
    (*a, a_values), (*b, b_values) = (code.quantize(_normal(rows, 2304), "mxfp8") for rows in (2203, 2200))
    c, product = np.empty((2203, 2200), ml_dtypes.bfloat16), a_values @ b_values.T
    return _trial("2203 x 2304 x 2200", lambda: code.mx_gemm(*a, *b, c, "mxfp8"), c, product.__getitem__, 2**-8)


def _attention(launch, *, is_causal):
    q, k, v = _normal(3, 4, 3301, 64, dtype=np.float16)
    out, expected = np.empty_like(q), np.empty(q.shape, np.float32)
    for head in range(len(q)):
        scores = q[head].astype(np.float32) @ k[head].astype(np.float32).T / 8
        weights = np.exp(scores) * (np.tri(len(scores), dtype=bool) if is_causal else 1)
        expected[head] = weights / weights.sum(1, keepdims=True) @ v[head].astype(np.float32)
    return _trial("4 x 3301 x 64", lambda: launch(q, k, v, out), out, expected.__getitem__, 2e-3)


def attention():
    return _attention(example("flash_attention").attention, is_causal=True)


def pto_attention():
    return _attention(example("pto/flash_attention").attention, is_causal=False)


def pto_top_k():
    code = example("pto/top_k")
    x = _random.integers(-300, 300, (2003, code.COLS)).astype(np.float32)
    values, indices = np.empty((len(x), 32), np.float32), np.empty((len(x), 32), np.int32)
    order = np.argsort(-x, axis=1, kind="stable")[:, :32]

    def verify():
        assert np.array_equal(indices, order) and np.array_equal(values, np.take_along_axis(x, order, 1))

    def launch():
        code.top_k_kernel[48](x, values, indices, len(x), K=32)

    return f"2003 rows: {under_each_tool(launch, reset=lambda: (values.fill(0), indices.fill(0)), verify=verify)}"


def pto_conv2d():
    code, results = example("pto/conv2d"), []
    x = _normal(53, code.CHANNELS, code.HEIGHT, code.WIDTH, dtype=np.float16)
    w, b = _normal(code.FILTERS, code.CHANNELS, code.SIZE, code.SIZE, dtype=np.float16), _normal(code.FILTERS)
    padded = np.pad(x.astype(np.float32), [(0, 0), (0, 0), (code.MARGIN,) * 2, (code.MARGIN,) * 2])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (code.SIZE,) * 2, (2, 3))
    sums = np.einsum("nchwij,fcij->nhwf", patches[:, :, :: code.STRIDE, :: code.STRIDE], w, optimize=True)

    def verify():
        np.testing.assert_allclose(results.pop(), np.maximum(sums + b, 0), rtol=1e-3, atol=1e-3)

    return f"53 images: {under_each_tool(lambda: results.append(code.conv2d(x, w, b)), verify=verify)}"


def _on_ranks(name, **sizes):
    """These examples compare their own results with NumPy's."""
    main = example(f"comm/{name}").main
    return f"8 ranks, {sizes}: {under_each_tool(lambda: main(8, **sizes), verify=lambda: None)}"


def put_get():
    return _on_ranks("put_get", n=1_000_003)


def all_gather():
    return _on_ranks("all_gather", n=1_000_003)


def reduce_scatter():
    return _on_ranks("reduce_scatter", n=1_000_003)


def all_reduce():
    return _on_ranks("all_reduce", n=1_000_003)


def all_to_all():
    return _on_ranks("all_to_all", m=1001, n=3017)


def all_gather_gemm():
    return _on_ranks("all_gather_gemm", m=1301, k=717, n=559)


def gemm_all_reduce():
    return _on_ranks("gemm_all_reduce", m=2371, k=717, n=1675)
