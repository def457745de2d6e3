"""Kernels with GPU-sized blocks are split to fit the chip."""

import flash_attention
import matmul
import numpy as np
import pytest
import softmax
import triton
import triton.language as tl
from splitting import split_at

import tilewright
from tilewright import TilewrightError
from tilewright.cli.optimize import optimize

RNG = np.random.default_rng(3)


@pytest.fixture(params=["a2", "a5"])
def any_chip(request):
    tilewright.activate(request.param)


@pytest.fixture
def small_pieces():
    tilewright.activate(strict=True)
    with split_at(256):
        yield


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def uses_workspace(kernel):
    return "pto.ext.workspace" in kernel.asm["pto"]


def test_a_long_softmax_row(any_chip, capsys):
    x = normal(3, 131_000)
    kernel = softmax.softmax(x, out := np.empty_like(x))
    np.testing.assert_allclose(out, softmax.reference(x.astype(np.float64)), rtol=1e-4)
    assert kernel.metadata.fitted
    assert not uses_workspace(kernel)
    warning = capsys.readouterr().err
    assert warning.startswith("warning[capacity]: softmax_kernel needs")
    assert warning.count("warning") == 1
    assert "softmax.py:13   x = tl.load(" in warning
    assert "131072 x f32   512 KiB" in warning


def test_a_large_accumulator(forgiving):
    a, b = normal(300, 200, dtype=np.float16), normal(200, 500, dtype=np.float16)
    kernel = matmul.matmul(a, b, c := np.empty((300, 500), np.float32), 256, 256, 64)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-3)
    assert kernel.metadata.fitted
    assert kernel.metadata.buffer_bytes["UB"] == 0
    assert not uses_workspace(kernel)


def test_attention_with_large_blocks(any_chip):
    q, k, v = normal(3, 1, 700, 128, dtype=np.float16)
    kernel = flash_attention.attention(q, k, v, out := np.empty_like(q), 512, 512)
    assert kernel.metadata.fitted
    np.testing.assert_allclose(out, flash_attention.reference(q, k, v), atol=2e-3)


def test_opt_fits_an_exported_kernel_in_the_same_way(forgiving, tmp_path):
    x = normal(1, 70_000)
    texts = softmax.softmax(x, x.copy()).asm
    (file := tmp_path / "softmax.ttir.mlir").write_text(texts["ttir"])
    assert optimize(str(file), "all", "a2", None, locations=False).count("pto.tload") == texts["pto"].count("pto.tload")


def test_strict_mode_refuses(chip):
    x = normal(1, 70_000)
    with pytest.raises(TilewrightError, match=r"(?s)error\[capacity\].*BLOCK=\d+ fits"):
        softmax.softmax(x, x.copy())


def test_an_update_in_place_needs_no_workspace(forgiving):
    @triton.jit
    def kernel(weights, momenta, gradients, N: tl.constexpr):
        lanes = tl.arange(0, N)
        momentum = 0.5 * tl.load(momenta + lanes) + tl.load(gradients + lanes)
        weight = tl.load(weights + lanes)
        tl.store(momenta + lanes, momentum)
        tl.store(weights + lanes, weight - momentum)

    w, m, g = (normal(100_003) for _ in range(3))
    expected = w - (0.5 * m + g), 0.5 * m + g
    assert not uses_workspace(kernel[(1,)](w, m, g, len(w)))
    np.testing.assert_array_equal((w, m), expected)


@pytest.mark.parametrize("through_alias", [False, True])
def test_a_shift_in_place_reads_everything_first(small_pieces, through_alias):
    @triton.jit
    def kernel(source, target, N: tl.constexpr):
        lanes = tl.arange(0, N)
        tl.store((source if target is None else target) + lanes + 1, tl.load(source + lanes))

    x = normal(1001)
    expected = np.r_[x[0], x[:-1]]
    kernel[(1,)](x, x if through_alias else None, 1000)
    np.testing.assert_array_equal(x, expected)


def test_a_loop_that_stores_keeps_its_sums_in_the_workspace(small_pieces):
    @triton.jit
    def kernel(x, out, sums, rows, N: tl.constexpr):
        lanes = tl.arange(0, N)
        total, previous, seen = tl.zeros((N,), tl.float32), tl.zeros((N,), tl.float32), lanes < 0
        for row in range(rows):
            values = tl.load(x + row * N + lanes)
            tl.store(out + row * N + lanes, tl.where(seen, previous - tl.max(total), 0))
            total, previous, seen = total + values, total, seen | (values > 0)
        tl.store(sums + lanes, total)

    x = RNG.integers(-9, 9, (5, 777)).astype(np.float32)
    kernel[(1,)](x, out := np.empty_like(x), sums := np.empty(777, np.float32), 5, 777)
    totals, seen = np.cumsum(np.r_[np.zeros((2, 777)), x], axis=0), np.cumsum(np.r_[x[:1] * 0, x] > 0, axis=0) > 0
    np.testing.assert_array_equal(out, np.where(seen[:5], totals[:5] - totals[1:6].max(axis=1, keepdims=True), 0))
    np.testing.assert_array_equal(sums, x.sum(axis=0))


def test_a_loop_whose_pieces_depend_on_each_other(small_pieces):
    @triton.jit
    def kernel(x, N: tl.constexpr):
        at = x + tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        weights = tl.load(at)
        for _ in range(3):
            weights /= tl.sum(weights, 0)[None, :]
            weights /= tl.sum(weights, 1)[:, None]
        tl.store(at, weights)

    expected = (x := np.exp(normal(48, 48))).astype(np.float64)
    for axis in (0, 1) * 3:
        expected /= expected.sum(axis, keepdims=True)
    kernel[(1,)](x, 48)
    np.testing.assert_allclose(x, expected, rtol=1e-5)


@triton.jit
def _last_positive(left, right):
    return tl.where(right > 0, right, left)


@triton.jit
def _apply(x_ptr, out_ptr, FUNCTION: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :])
    if FUNCTION == "column sums":
        y = tl.sum(x, 0)
    elif FUNCTION == "row argmax":
        y = tl.argmax(x, 1)
    elif FUNCTION == "in order":
        y = tl.reduce(x, 1, _last_positive)
    elif FUNCTION == "centred":
        y = x - tl.max(x, 0)[None, :] - tl.min(x, 1)[:, None] + tl.sum(x)
    elif FUNCTION == "flat cumsum":
        y = tl.cumsum(tl.ravel(x))
    elif FUNCTION == "cumsum upwards":
        y = tl.cumsum(x, 0, reverse=True)
    elif FUNCTION == "regrouped":
        y = tl.trans(tl.reshape(tl.trans(x), (M, N)))
    elif FUNCTION == "flipped":
        y = tl.flip(tl.ravel(x), 0)
    elif FUNCTION == "interleaved":
        y = tl.interleave(x, -x)
    elif FUNCTION == "sorted":
        y = tl.sort(x, 1)
    elif FUNCTION == "histogram":
        y = tl.histogram(tl.ravel(x) + 50, 100)
    elif FUNCTION == "gathered":
        y = tl.gather(tl.ravel(x), tl.ravel(x) * 7 + 350, 0)
    elif FUNCTION == "gram":
        y = tl.dot(x.to(tl.float16), tl.trans(x).to(tl.float16))
    tl.store(out_ptr + tl.reshape(tl.arange(0, y.numel), y.shape), y)


_FUNCTIONS = {
    "column sums": lambda x: x.sum(0),
    "row argmax": lambda x: x.argmax(1),
    "in order": lambda x: [row[row > 0][-1] for row in x],
    "centred": lambda x: x - x.max(0) - x.min(1)[:, None] + x.sum(),
    "flat cumsum": np.cumsum,
    "cumsum upwards": lambda x: np.cumsum(x[::-1], 0)[::-1],
    "regrouped": lambda x: x.T.reshape(x.shape).T,
    "flipped": lambda x: x.ravel()[::-1],
    "interleaved": lambda x: np.stack([x, -x], -1),
    "sorted": np.sort,
    "histogram": lambda x: np.bincount(x.ravel() + 50, minlength=100),
    "gathered": lambda x: x.ravel()[x.ravel() * 7 + 350],
    "gram": lambda x: x @ x.T,
}


@pytest.mark.parametrize("function", _FUNCTIONS)
def test_ops_whose_lanes_depend_on_each_other(small_pieces, function):
    x = RNG.integers(-50, 50, (7, 601), np.int32)
    expected = np.ravel(_FUNCTIONS[function](x))
    _apply[(1,)](x, out := np.empty(len(expected), np.int32), function, *x.shape)
    np.testing.assert_array_equal(out, expected)


def test_atomics_happen_once(small_pieces):
    @triton.jit
    def kernel(counts, before, N: tl.constexpr):
        lanes = tl.arange(0, N)
        old = tl.atomic_add(counts + lanes, lanes)
        tl.store(before + lanes, old - tl.min(old))

    counts = RNG.integers(0, 99, 1000, np.int32)
    first = counts.copy()
    kernel[(1,)](counts, before := np.empty_like(counts), 1000)
    np.testing.assert_array_equal((counts, before), (first + np.arange(1000), first - first.min()))


def test_argmax_passes_over_a_piece_of_nans(small_pieces):
    x = np.r_[normal(300), np.full(700, np.nan, np.float32)]
    _apply[(1,)](x, out := np.empty(1, np.int32), "row argmax", 1, 1000)
    assert out == np.nanargmax(x)


def test_running_sums_of_halves_are_rounded_once(small_pieces):
    x = np.r_[2048, np.full(2047, 2**-9)].astype(np.float16)
    _apply[(1,)](x, out := np.empty_like(x), "flat cumsum", 1, len(x))
    np.testing.assert_array_equal(out, np.cumsum(x, dtype=np.float32).astype(np.float16))


def test_rows_that_overlap_are_all_read_first(small_pieces):
    @triton.jit
    def kernel(x, pitch):
        cols = tl.arange(0, 64)[None, :]
        at = x + tl.arange(0, 16)[:, None] * pitch + cols
        rows = tl.load(at)
        tl.store(at, rows + tl.max(rows, 1)[:, None], cols >= 8)

    x = np.arange(16 * 56 + 8, 0, -1, np.float32)
    expected = np.r_[x[:8], x[8:] + np.repeat(x[:-8:56], 56)]
    kernel[(1,)](x, 56)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("pitch", "step"), [(0, 1), (64, 0), (0, 0), (3, 1), (64, 1)])
@pytest.mark.parametrize("are_constant", [False, True])
def test_lanes_that_share_an_element_update_it_once(small_pieces, pitch, step, are_constant):
    @triton.jit
    def kernel(x, pitch, step):
        at = x + tl.arange(0, 16)[:, None] * pitch + tl.arange(0, 64)[None, :] * step
        tl.store(at, tl.load(at) + 1)

    x, expected = np.zeros((2, 1024), np.float32)
    expected[np.arange(16)[:, None] * pitch + np.arange(64) * step] = 1
    kernel[(1,)](x, *(map(tl.constexpr, (pitch, step)) if are_constant else (pitch, step)))
    np.testing.assert_array_equal(x, expected)


def test_a_block_pointer_whose_rows_coincide_is_updated_once(small_pieces):
    @triton.jit
    def kernel(x, pitch):
        block = tl.make_block_ptr(x, (16, 64), (pitch, 1), (0, 0), (16, 64), (1, 0))
        tl.store(block, tl.load(block) + 1)

    kernel[(1,)](x := np.zeros(64, np.float32), 0)
    assert (x == 1).all()


def test_a_copy_between_pointers_from_a_table(small_pieces):
    @triton.jit
    def kernel(table, N: tl.constexpr):
        source, target = (
            tl.load(table).to(tl.pointer_type(tl.float32)),
            tl.load(table + 1).to(tl.pointer_type(tl.float32)),
        )
        tl.store(target + tl.arange(0, N), tl.load(source + tl.arange(0, N)))

    x = normal(1001)
    expected = np.r_[x[0], x[:-1]]
    compiled = kernel[(1,)](np.array([x.ctypes.data, x[1:].ctypes.data]), 1000)
    np.testing.assert_array_equal(x, expected)
    assert compiled.metadata.buffer_bytes["UB"] < x.nbytes


def test_a_long_sort(forgiving):
    x = normal(1, 50_000)
    _apply[(1,)](x, out := np.empty_like(x), "sorted", *x.shape)
    np.testing.assert_array_equal(out, np.sort(x))


def test_printing_a_split_block(small_pieces, monkeypatch, capfd):
    @triton.jit
    def kernel(x):
        tl.device_print("x", tl.load(x + tl.arange(0, 600).reshape(2, 300)))

    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    kernel[(1,)](np.arange(600, dtype=np.int32) * 3)
    lines = capfd.readouterr().out.splitlines()
    assert [int(line.split()[-1]) for line in lines] == list(range(0, 1800, 3))
    assert "idx (1, 299)" in lines[-1]


def test_what_cannot_be_split_says_so(forgiving):
    @triton.jit
    def kernel(x, BINS: tl.constexpr):
        tl.store(x + tl.arange(0, BINS), tl.histogram(tl.load(x + tl.arange(0, 8)), BINS))

    with pytest.raises(TilewrightError, match=r"(?s)error\[capacity\].*tl.histogram.*this can't be split"):
        kernel[(1,)](np.zeros(1 << 16, np.int32), 1 << 16)
