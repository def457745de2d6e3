"""Arithmetic that the vendor's fork adds to Triton, integer division, and random numbers."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError

from tilewright.passes.select.scalar_loops import SCALAR_LOOP


@triton.jit
def on_block_and_scalars(BODY: tl.constexpr, outs, inputs, N: tl.constexpr):
    lanes = tl.arange(0, N)
    results = BODY(*[tl.load(x + lanes) for x in inputs])
    for k in tl.static_range(len(outs)):
        tl.store(outs[k] + lanes, results[k])
    for i in range(N):
        scalars = BODY(*[tl.load(x + i) for x in inputs])
        for k in tl.static_range(len(outs)):
            tl.store(outs[k] + N + i, scalars[k])


def check(body, inputs, expected):
    outs = tuple(np.zeros(2 * result.size, result.dtype) for result in expected)
    compiled = on_block_and_scalars[(1,)](body, outs, inputs, inputs[0].size)
    for found, result in zip(outs, expected, strict=True):
        assert found.tobytes() == result.tobytes() * 2, (found, result)
    return compiled


@triton.jit
def logic(a, b):
    return a.logical_and(b), a.logical_or(b)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_logic_on_any_type(chip, dtype):
    a, b = np.array([0, 0, 2, 4, 6], dtype), np.array([0, 1, 0, 2, 6], dtype)
    check(logic, (a, b), [np.logical_and(a, b), np.logical_or(a, b)])


def test_loaded_booleans_add_up_as_int8(chip):
    @triton.jit
    def kernel(p, q, either, numbers):
        lanes = tl.arange(0, 4)
        a, b = tl.load(p + lanes), tl.load(q + lanes)
        tl.store(either + lanes, a + b)
        tl.store(numbers + lanes, (a + b) * 10 + (a - b))

    either, numbers = np.zeros(4, bool), np.zeros(4, np.int32)
    kernel[(1,)](np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool), either, numbers)
    assert (either.view(np.uint8).tolist(), numbers.tolist()) == ([0, 1, 1, 1], [0, 9, 11, 20])


def test_not_and_roundings_of_integers(chip):
    @triton.jit
    def body(p, n):
        return not p, not n, tl.ceil(n), tl.cdiv(n, 3)

    p, n = np.array([0, 0, 1, 1], bool), np.array([0, 1, 6, 100], np.int16)
    check(body, (p, n), [~p, ~n, n, -(-n // 3)])


def test_float_cdiv_and_literals_beyond_fp32(chip):
    @triton.jit
    def body(a, b):
        steps: tl.constexpr = tl.cdiv(7, 2)
        return tl.cdiv(a, b), a.cdiv(steps), tl.maximum(a, 1e-40), tl.where(a > 0, a, -1e300)

    a, b = np.array([7, -7, 0.5], np.float32), np.array([2, 2, 0.25], np.float32)
    check(body, (a, b), [np.ceil(a / b), np.ceil(a / 4), np.maximum(a, 1e-40), np.where(a > 0, a, -np.inf)])


@triton.jit
def overflowing(x):
    saturated = (
        x.to(tl.int8, overflow_mode="saturate"),
        tl.cast(x, tl.uint16, overflow_mode="saturate"),
        x.cast(tl.uint32, overflow_mode="saturate"),
    )
    return saturated + (x.to(tl.int8, overflow_mode="trunc"),)  # noqa: RUF005


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.int64, np.float32])
def test_overflow_modes(chip, dtype):
    x = np.array([0, 5, -5, 127, 128, 300, -129, 65536, -70000, 2**31 - 128]).astype(dtype)
    exact = x.astype(np.int64)
    saturated = [exact.clip(np.iinfo(to).min, np.iinfo(to).max).astype(to) for to in (np.int8, np.uint16, np.uint32)]
    check(overflowing, (x,), [*saturated, exact.astype(np.int8)])


def test_an_unknown_overflow_mode(forgiving):
    @triton.jit
    def kernel(x):
        tl.store(x, tl.load(x).to(tl.int8, overflow_mode="clip"))

    with pytest.raises(CompilationError, match="overflow_mode must be 'trunc' or 'saturate', not 'clip'"):
        kernel[(1,)](np.zeros(1, np.int32))


def test_rounding_towards_zero(chip):
    @triton.jit
    def body(x):
        return x.to(tl.float16, fp_downcast_rounding="rtz"), x.to(tl.bfloat16, fp_downcast_rounding="rtz")

    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=200) * 2.0 ** rng.integers(-30, 20, 200), [-0.0, np.inf, 3.4e38]).astype(np.float32)
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16)
    below = halves[np.searchsorted(halves.astype(np.float32), np.abs(x), "right") - 1]
    chopped = (x.view(np.uint32) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)
    check(body, (x,), [np.copysign(below, x).astype(np.float16), chopped])


def test_max_may_propagate_nan(chip):
    @triton.jit
    def kernel(x, out):
        rows = tl.arange(0, 3)
        block = tl.load(x + rows[:, None] * 5 + tl.arange(0, 5))
        tl.store(out + rows, tl.max(block, 1, propagate_nan=True))
        tl.store(out + 3 + rows, block.max(1))

    x, out = np.arange(15, dtype=np.float32).reshape(3, 5), np.zeros((2, 3), np.float32)
    x[1, 2] = np.nan
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, [x.max(1), np.nanmax(x, 1)])


def test_dot_of_booleans_and_in_hf32(chip):
    @triton.jit
    def kernel(x, out):
        at = tl.arange(0, 8)[:, None] * 8 + tl.arange(0, 8)
        bits = tl.load(x + at)
        numbers = bits.to(tl.float32)
        tl.store(out + at, tl.dot(bits, bits) + tl.dot(numbers, numbers, input_precision="hf32"))

    x, out = np.random.default_rng(0).random((8, 8)) < 0.5, np.zeros((8, 8), np.float32)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, 2 * (x * 1) @ x)


@triton.jit
def divide(a, b, quotients, remainders):
    lanes = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x, y = tl.load(a + lanes), tl.load(b + lanes)
    tl.store(quotients + lanes, x // y)
    tl.store(remainders + lanes, x % y)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32])
def test_integer_division_is_exact_on_the_vector_unit(chip, dtype):
    """Most dividends are next to a multiple of their divisor, where an estimate would go wrong."""
    rng, limits, count = np.random.default_rng(0), np.iinfo(dtype), 2**18
    a, b = rng.integers(limits.min, limits.max + 1, (2, count)) >> rng.integers(0, limits.bits, (2, count))
    a[::7], b[::101] = rng.choice([limits.min, limits.max], a[::7].size), limits.min
    b[(b == 0) | ((b == -1) & (a <= limits.min + 1))] = 3
    a[::2] = (a - np.fmod(a, b) + rng.integers(-1, 2, count))[::2].clip(limits.min, limits.max)
    quotients, remainders = np.zeros((2, count), dtype)
    compiled = divide[(count // 1024,)](a.astype(dtype), b.astype(dtype), quotients, remainders)
    np.testing.assert_array_equal(remainders, np.fmod(a, b))
    np.testing.assert_array_equal(quotients, (a - np.fmod(a, b)) // b)
    assert SCALAR_LOOP not in compiled.asm["pto"]


def philox(seed, counters, rounds=10):
    """Philox 4x32, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""
    word, counters = np.uint64(2**32 - 1), counters.astype(np.uint64)
    state, keys = [counters & word, counters >> 32, counters * 0, counters * 0], [seed % 2**32, seed >> 32]
    for _ in range(rounds):
        first, second = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        state = [second >> 32 ^ state[1] ^ keys[0], second & word, first >> 32 ^ state[3] ^ keys[1], first & word]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return [lane.astype(np.uint32) for lane in state]


def test_the_reference_gives_the_published_answer():
    assert [int(lane[0]) for lane in philox(0, np.zeros(1))] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("offset_type", [np.int32, np.int64])
def test_random_integers(chip, offset_type):
    @triton.jit
    def body(offsets):
        return tl.randint4x(0x123456789A, offsets)

    offsets = np.random.default_rng(0).integers(0, np.iinfo(offset_type).max, 37, offset_type)
    compiled = check(body, (offsets,), philox(0x123456789A, offsets))
    assert SCALAR_LOOP not in compiled.asm["pto"] or (chip, offset_type) == ("a2", np.int64)


def test_random_floats(chip):
    @triton.jit
    def kernel(seed, out):
        lanes = tl.arange(0, 999)
        tl.store(out + lanes, tl.rand(seed, lanes))
        tl.store(out + 999 + lanes, tl.randn(seed, lanes))

    out = np.zeros((2, 999), np.float32)
    assert SCALAR_LOOP not in kernel[(1,)](42, out).asm["pto"]
    words = (lane.view(np.int32) for lane in philox(42, np.arange(999))[:2])
    first, second = (np.where(word < 0, ~word, word).astype(np.float32) * 4.6566127342e-10 for word in words)
    np.testing.assert_array_equal(out[0], first)
    np.testing.assert_allclose(out[1], np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second), atol=1e-6)


def test_a_surplus_value_in_an_assignment_is_dropped(chip):
    @triton.jit
    def kernel(out, m, n):
        x, y = m, n, 7
        tl.store(out, x * 10 + y)

    kernel[(1,)](out := np.zeros(1, np.int32), 2, 3)
    assert out == 23
