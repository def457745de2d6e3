"""Products, and kernels in which the cube and the vector cores work together. Small integers keep them exact."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl


def integers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


@triton.jit
def block(pointer, ROWS: tl.constexpr, COLS: tl.constexpr):
    return pointer + tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]


@triton.jit
def product(a, b, c, M: tl.constexpr, K: tl.constexpr, N: tl.constexpr, FORM: tl.constexpr):
    x = tl.load(block(a, K, M)).T if FORM == "transposed" else tl.load(block(a, M, K))
    y = tl.load(block(b, N, K)).T if FORM == "transposed" else tl.load(block(b, K, N))
    if FORM == "computed":
        tl.store(block(c, M, N), tl.dot(-x, -y) + 1)
    else:
        tl.store(block(c, M, N), tl.dot(x, y))


def check_product(m, k, n, form, dtype):
    a, b = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype, seed=1)
    c = np.zeros((m, n), np.int32 if dtype is np.int8 else np.float32)
    stored = (a.T.copy(), b.T.copy()) if form == "transposed" else (a, b)
    kernel = product[(1,)](*stored, c, m, k, n, form)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64) + (form == "computed"))
    return kernel


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.int8])
@pytest.mark.parametrize("form", ["plain", "transposed", "computed"])
def test_every_type(chip, dtype, form):
    check_product(34, 50, 21, form, dtype)


@pytest.mark.parametrize("shape", [(1, 40, 9), (9, 1, 12), (6, 24, 1), (2, 2, 2), (13, 17, 19), (1, 1, 1)])
@pytest.mark.parametrize("form", ["plain", "computed"])
def test_thin_and_odd_shapes(chip, shape, form):
    check_product(*shape, form, np.float16)


@pytest.mark.parametrize("shape", [(128, 500, 128), (64, 5000, 48), (300, 200, 300), (2000, 16, 16)])
@pytest.mark.parametrize("form", ["plain", "transposed"])
def test_products_larger_than_l0_or_l1(chip, shape, form):
    kernel = check_product(*shape, form, np.float16)
    assert kernel.metadata.buffer_bytes["UB"] == 0


def test_a_large_operand_that_the_vector_cores_compute(chip):
    check_product(48, 800, 16, "computed", np.float32)


@pytest.mark.parametrize("batch", [1, 3])
def test_batched(chip, batch):
    @triton.jit
    def kernel(a, b, c, B: tl.constexpr):
        each = tl.arange(0, B)[:, None, None]
        x = tl.load(block(a, 6, 20)[None] + each * 120)
        y = tl.load(block(b, 10, 20)[None] + each * 200)
        at = block(c, 6, 10)[None] + each * 60
        tl.store(at, tl.dot(x * 2, tl.permute(y, (0, 2, 1)), tl.load(at)))

    a, b, c = integers(batch, 6, 20), integers(batch, 10, 20), integers(batch, 6, 10)
    expected = 2 * a @ b.swapaxes(1, 2) + c
    kernel[(1,)](a, b, c, batch)
    np.testing.assert_array_equal(c, expected)


@triton.jit(do_not_specialize=["steps"])
def accumulate(a, b, c, steps, STYLE: tl.constexpr):
    total = tl.load(block(c, 16, 16)) if STYLE == "biased" else tl.zeros((16, 16), tl.float32)
    for step in range(steps):
        x, y = tl.load(block(a + step * 256, 16, 16)), tl.load(block(b, 16, 16))
        if STYLE == "skipping":
            if step % 2 == 1:
                total += tl.dot(x, y)
        elif STYLE == "nested":
            for _ in range(step):
                total = tl.dot(x, y, total)
        else:
            if STYLE == "watched":
                tl.store(block(c + 256 + step * 256, 16, 16), total)
            total = tl.dot(x, y, total * 2 if STYLE == "rescaled" else total)
    tl.store(block(c, 16, 16), total)


@pytest.mark.parametrize("style", ["plain", "skipping", "nested", "biased", "rescaled", "watched"])
def test_accumulators(chip, style):
    a, b = integers(4, 16, 16), integers(16, 16)
    for steps in (0, 1, 4):
        c = integers(5, 16, 16, seed=1)
        expected, total = c.copy(), c[0] * (style == "biased")
        for step in range(steps):
            expected[1 + step] = total if style == "watched" else c[1 + step]
            times = {"skipping": step % 2, "nested": step}.get(style, 1)
            total = total * (2 if style == "rescaled" else 1) + times * a[step] @ b
        expected[0] = total
        kernel = accumulate[(1,)](a, b, c, steps, style)
        np.testing.assert_array_equal(c, expected)
    stays_in_l0c = style in ("plain", "skipping", "nested")
    assert ("section.vector" not in kernel.asm["pto"]) == stays_in_l0c


def test_rows_are_shared_between_the_two_vector_cores(chip):
    whole, shared = (check_product(rows, 16, 256, "computed", np.float16) for rows in (127, 128))
    assert shared.metadata.buffer_bytes["UB"] < 0.6 * whole.metadata.buffer_bytes["UB"]


def test_exchanges_use_global_memory_only_on_a2(chip):
    text = check_product(32, 32, 32, "computed", np.float16).asm["pto"]
    assert ("pto.ext.workspace" in text, "pto.tinsert" in text) == (chip == "a2", chip == "a5")


def test_rows_that_depend_on_each_other(chip):
    @triton.jit
    def kernel(a, c, sums):
        x = tl.load(block(a, 16, 16))
        square = tl.dot(x, x)
        tl.store(block(c, 16, 16), square + square.T)
        tl.store(sums + tl.arange(0, 16), tl.sum(square, 0))

    a, c, sums = integers(16, 16), np.zeros((16, 16), np.float32), np.zeros(16, np.float32)
    kernel[(1,)](a, c, sums)
    np.testing.assert_array_equal(c, a @ a + (a @ a).T)
    np.testing.assert_array_equal(sums, (a @ a).sum(0))


def test_a_vector_result_steers_the_cube(chip):
    @triton.jit
    def kernel(a, c, count):
        x = tl.load(block(a, 16, 16))
        power, steps = x, 0
        while tl.max(tl.abs(power)) < 1000:
            power = tl.dot(power, x)
            steps += 1
        tl.store(block(c, 16, 16), power)
        tl.store(count, tl.load(count) + steps)

    a, c, count = integers(16, 16), np.zeros((16, 16), np.float32), np.array([10], np.int32)
    kernel[(1,)](a, c, count)
    powers = [np.linalg.matrix_power(a, n) for n in range(1, 8)]
    steps = next(n for n, power in enumerate(powers) if abs(power).max() >= 1000)
    np.testing.assert_array_equal(c, powers[steps])
    assert count[0] == 10 + steps


@pytest.mark.parametrize("aliased", [False, True])
def test_cores_see_each_others_stores(chip, aliased):
    @triton.jit
    def kernel(a, also_a, ALIASED: tl.constexpr):
        again = also_a if ALIASED else a
        for _ in range(2):
            tl.store(block(a, 16, 16), tl.load(block(again, 16, 16)).T % 3 + 1)
            x = tl.load(block(again, 16, 16))
            tl.store(block(a, 16, 16), tl.dot(x, x))

    a = expected = abs(integers(16, 16))
    for _ in range(2):
        expected = (expected.T % 3 + 1) @ (expected.T % 3 + 1)
    kernel[(1,)](a, a, aliased)
    np.testing.assert_array_equal(a, expected)


def test_the_grouped_matmul_of_tritons_tutorial(chip):
    @triton.jit
    def kernel(a, b, c, M, N, K, am, ak, bk, bn, BLOCK: tl.constexpr):
        rows, cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        depth = tl.arange(0, 32)
        x = a + ((rows % M)[:, None] * am + depth[None, :] * ak)
        y = b + (depth[:, None] * bk + (cols % N)[None, :] * bn)
        total = tl.zeros((BLOCK, BLOCK), tl.float32)
        for k in range(tl.cdiv(K, 32)):
            total = tl.dot(
                tl.load(x, depth[None, :] < K - k * 32, 0), tl.load(y, depth[:, None] < K - k * 32, 0), total
            )
            x += 32 * ak
            y += 32 * bk
        total = tl.where(total >= 0, total, 0.5 * total)
        tl.store(c + rows[:, None] * N + cols, total.to(tl.float16), (rows[:, None] < M) & (cols < N))

    a = integers(70, 50, dtype=np.float16)
    for b in (integers(50, 45, dtype=np.float16), integers(45, 50, dtype=np.float16).T):
        c = np.zeros((70, 45), np.float16)
        compiled = kernel[(3, 2)](a, b, c, 70, 45, 50, 50, 1, *(step // 2 for step in b.strides), 32)
        np.testing.assert_array_equal(c, np.where(a @ b >= 0, a @ b, a @ b / 2))
        assert "scalar_loop" not in compiled.asm["pto"]


def test_indirect_rows_feed_the_cube(chip):
    @triton.jit
    def kernel(a, index, b, c):
        rows = tl.load(index + tl.arange(0, 8))[:, None]
        result = tl.dot(tl.load(a + rows * 16 + tl.arange(0, 16)), tl.load(block(b, 16, 16)), out_dtype=tl.float16)
        tl.store(c + rows * 16 + tl.arange(0, 16), result)

    a, b, c = integers(20, 16, dtype=np.float16), integers(16, 16, dtype=np.float16), np.zeros((20, 16), np.float16)
    index = np.array([9, 2, 19, 4, 0, 11, 5, 7], np.int32)
    kernel[(1,)](a, index, b, c)
    np.testing.assert_array_equal(c, np.where(np.isin(np.arange(20), index)[:, None], a @ b, 0))


@pytest.mark.parametrize("steps", [None, 2])
def test_more_accumulators_than_l0c_holds(chip, steps):
    @triton.jit
    def kernel(a, b, c, steps):
        x, y = tl.load(block(a, 128, 16)), tl.load(block(b, 16, 128))
        if steps is None:
            first, second, third = tl.dot(x, y), tl.dot(y.T, x.T), tl.dot(x, x.T)
        else:
            first = tl.zeros((128, 128), tl.float32)
            second, third = first, first
            for _ in range(steps):
                first, second = tl.dot(x, y, first), tl.dot(y.T, x.T, second)
                third = tl.dot(x, x.T, third)
        tl.store(block(c, 128, 128), first)
        tl.store(block(c + 128 * 128, 128, 128), second)
        tl.store(block(c + 256 * 128, 128, 128), third)

    a, b, c = integers(128, 16), integers(16, 128), np.zeros((3, 128, 128), np.float32)
    kernel[(1,)](a, b, c, steps)
    np.testing.assert_array_equal(c, np.stack([a @ b, (a @ b).T, a @ a.T]) * (steps or 1))


def test_arguments_that_overlap_without_sharing_a_storage_object(chip):
    @triton.jit
    def kernel(a, b, c):
        tl.store(block(c, 256, 256), tl.dot(tl.load(block(a, 256, 256)), tl.load(block(b, 256, 256))))

    memory, b = integers(257, 256, dtype=np.float16), integers(256, 256, dtype=np.float16)
    expected = memory[1:].astype(np.float32) @ b
    kernel[(1,)](np.frombuffer(memory.data, np.float16, offset=512), b, c := memory[1:])
    np.testing.assert_array_equal(c, expected)


def test_a_column_major_result_is_still_shared_between_the_vector_cores(chip):
    @triton.jit
    def kernel(a, b, c):
        tl.store(block(c, 128, 128).T, tl.dot(tl.load(block(a, 128, 16)), tl.load(block(b, 16, 128))) + 1)

    a, b, c = integers(128, 16), integers(16, 128), np.zeros((128, 128), np.float32)
    assert kernel[(1,)](a, b, c).metadata.buffer_bytes["UB"] <= 96 * 1024
    np.testing.assert_array_equal(c.T, a @ b + 1)


def test_a_batch_that_is_stored_at_once(chip):
    @triton.jit
    def kernel(a, b, out):
        at = tl.arange(0, 2 * 32 * 32).reshape(2, 32, 32)
        tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))

    a, b = np.random.default_rng(0).integers(-4, 5, (2, 2, 32, 32)).astype(np.float16)
    kernel[(1,)](a, b, out := np.empty(a.shape, np.float32))
    np.testing.assert_array_equal(out, a @ b)
