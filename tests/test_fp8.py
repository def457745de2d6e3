"""fp8 and `tl.dot_scaled`, against ml_dtypes and float64."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

import tilewright
from tilewright.diagnostics import TilewrightError

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
both_formats = pytest.mark.parametrize("fp8", [E4M3, E5M2], ids=["e4m3", "e5m2"])


@pytest.fixture
def a5():
    tilewright.activate("a5", strict=True)


def every_number(fp8):
    return np.arange(256, dtype=np.uint8).view(fp8)


def saturated(x, fp8):
    limit = float(ml_dtypes.finfo(fp8).max)
    return np.where(np.isinf(x) & (fp8 is E5M2), x, np.clip(x, -limit, limit)).astype(fp8)


def assert_same(found, expected):
    found, expected = found.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@triton.jit
def convert(x, block, scalars, N: tl.constexpr, ROUNDING: tl.constexpr = None):
    lanes = tl.arange(0, N)
    tl.store(block + lanes, tl.load(x + lanes).to(block.dtype.element_ty, ROUNDING))
    for i in range(N):
        tl.store(scalars + i, tl.load(x + i).to(block.dtype.element_ty, ROUNDING))


def converted(x, dtype, rounding=None):
    block, scalars = np.zeros(x.size, dtype), np.zeros(x.size, dtype)
    convert[(1,)](x, block, scalars, x.size, rounding)
    assert_same(block, scalars)
    return block


@both_formats
def test_conversions(a5, fp8):
    numbers = every_number(fp8)
    for wide in (np.float32, ml_dtypes.bfloat16):
        assert_same(converted(numbers, wide), numbers.astype(np.float32))
    exact = np.sort(numbers.astype(np.float32)[np.isfinite(numbers)])
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate([exact, ties, ties * 1.0001, ties * 0.9999, [1e30, -1e30, np.inf, np.nan]], dtype=np.float32)
    assert_same(converted(x, fp8), saturated(x, fp8))
    below = exact[np.searchsorted(exact, np.abs(x[:-2]), "right") - 1]
    assert_same(converted(x[:-2], fp8, "rtz"), np.copysign(below, x[:-2]))


@both_formats
def test_blocks_move_and_compute(a5, fp8):
    @triton.jit
    def kernel(x, out):
        rows, cols = tl.arange(0, 5)[:, None], tl.arange(0, 37)[None, :]
        a = tl.load(x + rows * 37 + cols, mask=cols < 30, other=1.5)
        b = tl.load(x + cols * 2)
        chosen = tl.where(rows > 1, a * b, tl.exp(-tl.abs(a)))
        tl.store(out + tl.trans(rows + cols * 5), tl.trans(chosen))

    x, out = np.random.default_rng(0).normal(0, 2, (5, 37)).astype(fp8), np.zeros((37, 5), fp8)
    kernel[(1,)](x, out)
    a = np.where(np.arange(37) < 30, x.astype(np.float32), 1.5)
    expected = np.where(np.arange(5)[:, None] > 1, a * x.astype(np.float32).ravel()[:74:2], np.exp(-np.abs(a)))
    assert_same(out.T, expected.astype(fp8))


@triton.jit
def matmul(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, cols, depth = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        left = tl.load(a + rows * k + start + depth[None, :], mask=start + depth[None, :] < k, other=0.0)
        right = tl.load(b + (start + depth[:, None]) * N + cols, mask=start + depth[:, None] < k, other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + cols, total)


@pytest.mark.parametrize(
    ("m", "n", "left", "right", "result", "on_cube"),
    [
        (64, 32, E4M3, E4M3, np.float32, "f8E4M3FN"),
        (25, 50, E5M2, E5M2, E4M3, "f8E5M2"),
        (16, 40, E4M3, E4M3, np.float32, "f16"),
        (32, 32, E4M3, E5M2, np.float32, "f16"),
    ],
)
def test_dot(a5, m, n, left, right, result, on_cube):
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(-4, 5, (m, 150)), rng.integers(-4, 5, (150, n)), np.zeros((m, n), result)
    compiled = matmul[(1,)](a.astype(left), b.astype(right), c, 150, m, n, 64)
    np.testing.assert_array_equal(c.astype(np.float32), (a @ b).astype(result).astype(np.float32))
    assert on_cube in next(line for line in compiled.asm["pto"].splitlines() if "pto.tmatmul" in line)


def test_torch_tensors(a5):
    import torch

    x = torch.linspace(-400, 400, 99)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        block, scalars = torch.zeros(99, dtype=dtype), torch.zeros(99, dtype=dtype)
        convert[(1,)](x, block, scalars, 99)
        assert torch.equal(block.float(), x.to(dtype).float())


@triton.jit
def _whole(pointer, ROWS: tl.constexpr, COLS: tl.constexpr):
    return pointer + tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]


@triton.jit
def scaled_matmul(a, a_scale, b, b_scale, c, SIZES: tl.constexpr, FORMATS: tl.constexpr, K_PACK: tl.constexpr):
    """`SIZES` has the rows and columns of each array in turn."""
    if b_scale is not None:
        b_scale = tl.load(_whole(b_scale, SIZES[6], SIZES[7]))
    result = _whole(c, SIZES[8], SIZES[9])
    product = tl.dot_scaled(
        tl.load(_whole(a, SIZES[0], SIZES[1])),
        tl.load(_whole(a_scale, SIZES[2], SIZES[3])),
        FORMATS[0],
        tl.load(_whole(b, SIZES[4], SIZES[5])),
        b_scale,
        FORMATS[1],
        tl.load(result),
        lhs_k_pack=K_PACK,
        rhs_k_pack=K_PACK,
    )
    tl.store(result, product)


def encoded(numbers, format, packed_axis):
    if format == "e2m1":
        nibbles = np.moveaxis(numbers.astype(ml_dtypes.float4_e2m1fn).view(np.uint8), packed_axis, 0)
        return np.moveaxis(nibbles[::2] | nibbles[1::2] << 4, 0, packed_axis).copy()
    typed = numbers.astype({"e4m3": E4M3, "e5m2": E5M2, "bf16": ml_dtypes.bfloat16, "fp16": np.float16}[format])
    return typed.view(np.uint8) if format == "e5m2" else typed


def run_scaled(formats, scale_type, *, k_pack=True, scales_rhs=True, m=18, n=40, k=64):
    rng = np.random.default_rng(0)
    a, b = (rng.choice([0, 0.5, 1, 1.5, 2, 3, 4, 6], shape) * rng.choice([-1, 1], shape) for shape in ((m, k), (k, n)))
    powers = [rng.integers(-2, 3, (lines, k // 32)) for lines in (m, n)]
    a_scale, b_scale = ((power + 127 * (scale_type is np.uint8)).astype(scale_type) for power in powers)
    c = np.ones((m, n), np.float32)
    arrays = encoded(a, formats[0], int(k_pack)), a_scale, encoded(b, formats[1], 1 - k_pack), b_scale, c
    sizes = tuple(size for array in arrays for size in array.shape)
    scaled_matmul[(1,)](*arrays[:3], b_scale if scales_rhs else None, c, sizes, formats, k_pack)
    left, right = (2.0 ** power.repeat(32, 1) for power in powers)
    np.testing.assert_array_equal(c, (a * left) @ (b * right.T if scales_rhs else b) + 1)


@pytest.mark.parametrize("format", ["fp16", "bf16"])
def test_dot_scaled_with_the_vendors_signed_exponents(chip, format):
    run_scaled((format, format), np.int8, scales_rhs=format == "fp16")


@pytest.mark.parametrize(
    ("formats", "k_pack"), [(("e4m3", "e5m2"), True), (("e2m1", "e2m1"), True), (("e2m1", "e2m1"), False)]
)
def test_dot_scaled_in_microscaling_formats(a5, formats, k_pack):
    run_scaled(formats, np.uint8, k_pack=k_pack)


def test_a2_says_what_it_lacks(forgiving):
    @triton.jit
    def quantise(x):
        tl.store(x, tl.load(x).to(tl.float8e4nv).to(tl.float32))

    with pytest.raises(TilewrightError, match=r"Ascend910B1 has no fp8\n.*test_fp8.py:\d+ .*float8e4nv.*\n.*a5"):
        quantise[(1,)](np.zeros(1, np.float32))
    with pytest.raises(TilewrightError, match="Ascend910B1 has no fp8"):
        converted(every_number(E5M2), np.float32)
    with pytest.raises(TilewrightError, match=r"Ascend910B1 has no e2m1 format\n.*test_fp8.py"):
        run_scaled(("e2m1", "bf16"), np.uint8)
