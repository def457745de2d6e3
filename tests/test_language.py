"""Math, control flow, calls and grids, against NumPy and torch."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import tilewright

MATH = {
    "exp": (torch.exp, -80, 80),
    "exp2": (torch.exp2, -20, 20),
    "log": (torch.log, 1e-3, 1e4),
    "log2": (torch.log2, 1e-3, 1e4),
    "sqrt": (torch.sqrt, 0, 1e4),
    "sqrt_rn": (torch.sqrt, 0, 1e4),
    "rsqrt": (torch.rsqrt, 1e-3, 1e4),
    "sin": (torch.sin, -10, 10),
    "cos": (torch.cos, -10, 10),
    "erf": (torch.erf, -6, 6),
    "floor": (torch.floor, -50, 50),
    "ceil": (torch.ceil, -50, 50),
    "abs": (torch.abs, -50, 50),
}


@triton.jit
def apply(x, out, FUNCTIONS: tl.constexpr, N: tl.constexpr):
    for i in tl.static_range(len(FUNCTIONS)):
        lanes = i * N + tl.arange(0, N)
        tl.store(out + lanes, getattr(tl, FUNCTIONS[i])(tl.load(x + lanes)))
        tl.store(out + i * N, getattr(tl, FUNCTIONS[i])(tl.load(x + i * N)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_math_on_tensors_and_scalars(chip, dtype):
    names = tuple(name for name in MATH if dtype is torch.float32 or name != "sqrt_rn")
    x = torch.stack([torch.linspace(*MATH[name][1:], 1001) for name in names]).to(dtype)
    x[:, 1:6] = torch.tensor([float("nan"), float("inf"), -float("inf"), 0.0, -1.0])
    out = torch.empty_like(x)
    apply[(1,)](x, out, names, 1001)
    for name, inputs, found in zip(names, x, out, strict=True):
        expected = MATH[name][0](inputs.double()).to(dtype)
        tolerance = max(2e-6, torch.finfo(dtype).eps)
        torch.testing.assert_close(
            found, expected, rtol=tolerance, atol=3e-7, equal_nan=True, msg=lambda text, name=name: f"{name}: {text}"
        )


def test_sine_and_cosine_of_large_angles(chip):
    x = (torch.rand(2, 4096, generator=torch.Generator().manual_seed(0)) - 0.5) * 2e6
    out = torch.empty_like(x)
    apply[(1,)](x, out, ("sin", "cos"), 4096)
    torch.testing.assert_close(out.double(), torch.stack([x[0].double().sin(), x[1].double().cos()]), rtol=0, atol=5e-7)


def test_nan_propagates_only_when_asked(chip):
    @triton.jit
    def kernel(x, y, out):
        lanes = tl.arange(0, 3)
        a, b = tl.load(x + lanes), tl.load(y + lanes)
        tl.store(out + lanes, tl.maximum(a, b))
        tl.store(out + 3 + lanes, tl.maximum(a, b, tl.PropagateNan.ALL))
        tl.store(out + 6 + lanes, tl.clamp(a, 0.0, 1.0, tl.PropagateNan.ALL))

    x, y, out = np.float32([np.nan, 1, 3]), np.float32([1, np.nan, 2]), np.empty((3, 3), np.float32)
    kernel[(1,)](x, y, out)
    np.testing.assert_array_equal(out, [np.fmax(x, y), np.maximum(x, y), np.clip(x, 0, 1)])


def test_three_dimensional_grid(chip):
    @triton.jit
    def kernel(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        tl.store(out + (x * tl.num_programs(1) + y) * tl.num_programs(2) + z, x * 100 + y * 10 + z)

    out = np.zeros((5, 3, 7), np.int32)
    kernel[out.shape](out)
    np.testing.assert_array_equal(out, np.fromfunction(lambda x, y, z: x * 100 + y * 10 + z, out.shape))


def test_loop_bounds(chip):
    @triton.jit
    def kernel(out, start, stop, step):
        up, down = start * 0, 0
        for i in range(start, stop, step):
            up += i % 1000
        for i in range(10, 0, -3):
            down = down * 10 + i
        tl.store(out, up)
        tl.store(out + 1, down)

    out = np.zeros(2, np.int64)
    for bounds in ((0, 10, 3), (5, 5, 2), (9, 2, 2), (2**31 - 9, 2**31 - 1, 5), (2**40, 2**40 + 9, 2), (0, 300_000, 1)):
        kernel[(1,)](out, *bounds)
        assert out.tolist() == [sum(i % 1000 for i in range(*bounds)), 10741]


def test_a_variable_that_starts_equal_to_another_is_carried(chip):
    @triton.jit
    def kernel(out, n):
        current = tl.arange(0, 2)
        previous, pair = current, (current, n)
        for _ in range(n):
            for _ in range(2):
                previous, pair = current, (previous, pair[1])
                current += 1
        tl.store(out + tl.arange(0, 2), previous * 10 + pair[0])

    kernel[(1,)](out := np.zeros(2, np.int32), 3)
    assert out.tolist() == [54, 65]


@triton.jit
def classify(x, low=2, high=8):
    if x < low:
        return x * 0, -1
    if x > high:
        if x % 2 == 0:
            return x // 2, 1
        x += 100
    else:
        x -= 1
    return x, 0


def test_early_returns(chip):
    @triton.jit
    def kernel(out, n):
        i = tl.program_id(0)
        if i >= n:
            return
        value, kind = classify(i)
        tl.store(out + 2 * i, value)
        if kind == 0:
            return
        tl.store(out + 2 * i + 1, kind)

    out = np.full((13, 2), 77, np.int32)
    kernel[(13,)](out, 12)
    middle = [[i - 1, 77] for i in range(2, 9)]
    assert out.tolist() == [[0, -1], [0, -1], *middle, [109, 77], [5, 1], [111, 77], [77, 77]]


class Pair(NamedTuple):
    data: object
    scale: object


def test_kinds_of_argument(chip):
    @triton.jit
    def kernel(pair, out, flag, big, absent, numpy_scalar):
        value = tl.load(pair.data) * pair.scale + numpy_scalar
        if absent is not None:
            value = 0.0
        tl.store(out, tl.where(flag, value + (big >> 40), 0))

    out = np.zeros(1, np.float32)
    kernel[(1,)](Pair(np.float32([3]), 0.5), out, True, 5 << 40, None, np.float32(0.25))
    assert out[0] == 6.75


def test_a_compiled_kernel_can_be_launched_directly(chip):
    @triton.jit
    def kernel(out, value, N: tl.constexpr):
        tl.store(out + tl.max_contiguous(tl.multiple_of(tl.arange(0, N), N), N), value)

    out = np.zeros(5, np.int32)
    compiled = kernel.warmup(out, 3, 5, grid=(1,))
    assert not out.any()
    compiled[(1,)](out, 4, 5)
    assert (out == 4).all()
    compiled[(1, 1, 1)](out, 6)
    assert (out == 6).all()


def test_autotune_and_launch_options(chip):
    configs = [triton.Config({"BLOCK": block}, num_warps=8, num_stages=3) for block in (48, 1 << 19, 64)]

    @triton.autotune(
        configs,
        key=["n"],
        do_bench=lambda launch, quantiles: triton.testing.do_bench(launch, 1, 1, quantiles=quantiles),
    )
    @triton.jit
    def kernel(out, n, BLOCK: tl.constexpr):
        lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + lanes, lanes, mask=lanes < n)

    out = torch.zeros(100, dtype=torch.int32)
    kernel[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](out, 100, multibuffer=False, unit_flag=True)
    assert out.tolist() == list(range(100))


def test_device_assert(chip):
    @triton.jit
    def kernel(x):
        tl.device_assert(tl.load(x + tl.program_id(0) * 4 + tl.arange(0, 4)) < 6, "too big")

    kernel[(2,)](np.arange(8))
    with pytest.raises(tilewright.TilewrightError, match=r"(?s)program 1: too big.*device_assert"):
        kernel[(2,)](np.arange(8), debug=True)


def test_exp2_and_log2_are_exact_at_powers_of_two(chip):
    exponents = torch.arange(-149.0, 128.0)
    x = torch.stack([exponents, (2.0 ** exponents.double()).float()])
    apply[(1,)](x, out := torch.empty_like(x), ("exp2", "log2"), len(exponents))
    assert torch.equal(out, x.flip(0))


def test_integer_idioms_stay_on_the_vector_unit(chip):
    @triton.jit
    def kernel(x, out, label):
        lanes = tl.reshape(tl.arange(0, 8), (2, 4))
        a = tl.load(x + lanes)
        u = a.to(tl.uint32)
        results = (a // 8, a % 8, u // 4, u % 4, tl.umulhi(u, u + 12345), a != label, label > a, a <= label)
        for i in tl.static_range(len(results)):
            tl.store(out + i * 8 + lanes, results[i])

    a, out = np.int32([-(2**31), -9, -8, -1, 0, 7, 9, 2**31 - 1]), np.zeros((8, 8), np.int32)
    u, wide = a.astype(np.uint32), a.astype(np.int64)
    high = u.astype(np.uint64) * (u + 12345) >> 32
    for label in (2**32 + 7, -(2**32) - 1, 2**31):
        assert "scalar_loop" not in kernel[(1,)](a, out, label).asm["pto"]
        expected = [
            np.trunc(wide / 8),
            np.fmod(wide, 8),
            u // 4,
            u % 4,
            high,
            wide != label,
            label > wide,
            wide <= label,
        ]
        np.testing.assert_array_equal(out, [row.astype(np.int64).astype(np.int32) for row in expected])
