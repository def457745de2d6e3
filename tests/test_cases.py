"""Kernels that are right, and that have been reported to give wrong answers on Ascend."""

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl


def test_false_scalar_mask_touches_nothing(chip):
    @triton.jit
    def kernel(x, out, far, live):
        value = tl.load(x + far, mask=live > 0, other=7.0)
        tl.store(x + far, 1.0, mask=live > 0)
        tl.store(out, value)

    x, out = np.zeros(4, np.float32), np.zeros(1, np.float32)
    kernel[(1,)](x, out, 1 << 40, 0)
    assert out[0] == 7 and not x.any()
    kernel[(1,)](x, out, 2, 2)
    assert out[0] == 0 and x.tolist() == [0, 0, 1, 0]


def test_negative_indices_under_a_mask(chip):
    @triton.jit
    def kernel(x, out):
        index = tl.arange(0, 128) - 64
        tl.store(out + tl.arange(0, 128), tl.load(x + index, mask=index >= 0, other=-1.0))

    x, out = np.arange(64, dtype=np.float32), np.zeros(128, np.float32)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, np.r_[np.full(64, -1), x])


def test_two_programs_store_alternate_elements(chip):
    @triton.jit
    def kernel(out):
        lanes, me = tl.arange(0, 256), tl.program_id(0)
        tl.store(out + lanes, lanes + 1000 * (me + 1), mask=lanes % 2 == me)

    out = np.zeros(256, np.int32)
    kernel[(2,)](out)
    np.testing.assert_array_equal(out, np.arange(256) + 1000 * (np.arange(256) % 2 + 1))


def test_no_tail_takes_in_the_next_row(chip):
    @triton.jit
    def kernel(q, k, out, rows, cols):
        i, j = tl.program_id(0) * 64, tl.program_id(1) * 64
        a = tl.load(tl.make_block_ptr(q, (rows, cols), (cols, 1), (i, 0), (64, 64), (1, 0)), boundary_check=(0, 1))
        b = tl.load(tl.make_block_ptr(k, (cols, rows), (1, cols), (0, j), (64, 64), (0, 1)), boundary_check=(0, 1))
        scores = tl.make_block_ptr(out, (rows, rows), (rows, 1), (i, j), (64, 64), (1, 0))
        tl.store(scores, tl.dot(a, b), boundary_check=(0, 1))

    q, k, out = torch.randn(70, 60).half(), torch.randn(70, 60).half(), torch.empty(70, 70)
    compiled = kernel[(2, 2)](q, k, out, 70, 60)
    torch.testing.assert_close(out, q.float() @ k.float().T)
    assert "section.vector" not in compiled.asm["pto"]


def test_masked_rows_of_a_bf16_dot_are_zero(chip):
    @triton.jit
    def kernel(a, b, out, rows):
        i, j = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
        x = tl.load(a + i * 64 + j, mask=i < rows, other=0)
        y = tl.load(b + i * 64 + j, mask=i < rows, other=0)
        tl.store(out + j.T * 64 + j, tl.dot(x.T, y))

    a, b, out = torch.randn(100, 64).bfloat16(), torch.randn(100, 64).bfloat16(), torch.empty(64, 64)
    kernel[(1,)](a, b, out, 100)
    torch.testing.assert_close(out, a.float().T @ b.float(), atol=1e-4, rtol=1e-5)


def test_one_tile_feeds_two_dots(chip):
    @triton.jit
    def kernel(a, b, out):
        square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
        x = tl.load(a + square)
        tl.store(out + square, tl.dot(x, tl.load(b + square)))
        tl.store(out + 1024 + square, tl.dot(x, tl.load(b + 1024 + square)))

    a, b, out = torch.randn(32, 32), torch.randn(2, 32, 32), torch.empty(2, 32, 32)
    kernel[(1,)](a, b, out)
    torch.testing.assert_close(out, a @ b)


def test_half_precision_scalar_arguments(chip):
    @triton.jit
    def kernel(out, half: tl.float16, brain: tl.bfloat16):
        tl.store(out, half)
        tl.store(out + 1, brain)

    out = np.zeros(2, np.float32)
    kernel[(1,)](out, 1.5, 1.5)
    assert out.tolist() == [1.5, 1.5]


@triton.jit
def online_softmax(x, out, N: tl.constexpr, BLOCK: tl.constexpr):
    peak, mass = -float("inf"), 0.0
    for start in tl.static_range(0, N, BLOCK):
        lanes = start + tl.arange(0, BLOCK)
        values = tl.load(x + lanes, mask=lanes < N, other=-float("inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(values))
        mass = mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(values - new_peak))
        peak = new_peak
    for start in tl.static_range(0, N, BLOCK):
        lanes = start + tl.arange(0, BLOCK)
        values = tl.load(x + lanes, mask=lanes < N).to(tl.float32)
        tl.store(out + lanes, tl.exp(values - peak) / mass, mask=lanes < N)


def test_unrolling_costs_no_extra_ub(chip):
    x, out = torch.randn(151_936).bfloat16(), torch.empty(151_936)
    one_block = online_softmax[(1,)](x, out, 8000, 8192)
    unrolled = online_softmax[(1,)](x, out, len(x), 8192)
    torch.testing.assert_close(out, x.float().softmax(0), rtol=1e-5, atol=0)
    assert unrolled.metadata.buffer_bytes["UB"] <= one_block.metadata.buffer_bytes["UB"]


@pytest.mark.parametrize("scale_type", [np.float32, ml_dtypes.bfloat16])
def test_unpacking_nibbles(chip, scale_type):
    @triton.jit
    def kernel(packed, scales, out):
        i, j = tl.arange(0, 8)[:, None], tl.arange(0, 64)[None, :]
        nibbles = (tl.load(packed + i * 64 + j) >> (j % 8 * 4)) & 15
        tl.store(out + i * 64 + j, nibbles.to(tl.float32) * tl.load(scales + i))

    rng = np.random.default_rng(0)
    packed, scales = rng.integers(-(2**31), 2**31, (8, 64), np.int32), rng.standard_normal((8, 1)).astype(scale_type)
    out = np.empty((8, 64), np.float32)
    kernel[(1,)](packed, scales, out)
    np.testing.assert_array_equal(out, (packed >> np.arange(64) % 8 * 4 & 15).astype(np.float32) * np.float32(scales))
