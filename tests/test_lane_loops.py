"""Scalar loops that are compiled as functions of their own. Under `check` they are not."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilewright
from tilewright.native.lane_loops import FEWEST_LANES

pytestmark = pytest.mark.tilewright_check(False)
LANES = FEWEST_LANES + 3


@triton.jit
def shuffle(x, sources, targets, out, counts, LANES: tl.constexpr):
    lanes = tl.arange(0, LANES)
    source, target = tl.load(sources + lanes), tl.load(targets + lanes)
    values = tl.load(x + source, source % 3 != 1, other=-1)
    tl.store(out + target, values * source, target != 5)
    tl.atomic_add(counts + source // 16, 1, source < LANES)


def arrays():
    random = np.random.default_rng(0)
    x = random.integers(-(2**40), 2**40, LANES)
    return x, random.permutation(LANES), random.permutation(LANES), np.zeros(LANES, np.int64), np.zeros(5, np.int32)


def test_gathers_scatters_atomics_and_int64(chip):
    x, sources, targets, out, counts = arrays()
    shuffle[(1,)](x, sources, targets, out, counts, LANES)
    assert np.array_equal(out[targets], np.where(sources % 3 != 1, x[sources], -1) * sources * (targets != 5))
    assert np.array_equal(counts, np.bincount(sources // 16))


@pytest.mark.parametrize(("stray", "line"), [(1, "values = tl.load"), (2, "tl.store")])
def test_a_stray_lane_is_reported_at_its_line(chip, stray, line):
    arguments = arrays()
    arguments[stray][-1] = LANES + 1
    with pytest.raises(tilewright.TilewrightError, match=f"(?s)element {LANES + 1} .*{line}"):
        shuffle[(1,)](*arguments, LANES)


@triton.jit
def common_divisor(a, b):
    for _ in range(12):
        a, b = tl.where(b == 0, a, b), tl.where(b == 0, b, a % tl.maximum(b, 1))
    return a


def test_a_loop_that_carries_a_value(chip):
    @triton.jit
    def kernel(x, out, LANES: tl.constexpr):
        tl.store(out, tl.reduce(tl.load(x + tl.arange(0, LANES)), 0, common_divisor))

    x, out = np.arange(2, LANES + 2, dtype=np.int32) * 6, np.zeros(1, np.int32)
    kernel[(1,)](x, out, LANES)
    assert out[0] == 6


@pytest.mark.parametrize("shape", [(3, 21, 1), (1, 2, 67), (9, 1, 3)])
def test_masks_of_int64_whose_rows_end_within_a_byte(chip, shape):
    @triton.jit
    def kernel(x, out, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
        at = (tl.arange(0, A)[:, None, None] * B + tl.arange(0, B)[:, None]) * C + tl.arange(0, C)
        tl.store(out + at, tl.load(x + at) % 2**35 < -(2**33))

    x, out = np.random.default_rng(0).integers(-(2**40), 2**40, shape), np.zeros(shape, bool)
    kernel[(1,)](x, out, *shape)
    assert np.array_equal(out, np.fmod(x, 2**35) < -(2**33))
