"""Block pointers, against NumPy."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError


def is_plain_transfers(kernel):
    return not any(word in kernel.asm["pto"] for word in ("scalar_loop", "workspace", "mgather"))


@triton.jit
def move_block(x, out, rows, cols, row_step, col_step, row, col, ORDER: tl.constexpr, PADDING: tl.constexpr):
    source = tl.make_block_ptr(x, (rows, cols), (row_step, col_step), (row, col), (7, 13), ORDER)
    target = tl.make_block_ptr(out, (7, 13), (13, 1), (0, 0), (7, 13), (1, 0))
    tl.store(target, tl.load(source, boundary_check=(0, 1), padding_option=PADDING))


@pytest.mark.parametrize(
    ("layout", "padding", "fill"), [("C", "zero", 0), ("F", "nan", np.nan), ("every other", "", 0)]
)
def test_a_block_may_overhang_on_any_side(chip, layout, padding, fill):
    x = np.arange(1, 421, dtype=np.float32).reshape(10, 42)
    x = x[:, ::2] if layout == "every other" else np.array(x[:, :21], order=layout)
    padded, out = np.pad(x, 40, constant_values=fill), np.empty((7, 13), np.float32)
    for row, col in [(0, 0), (6, 15), (-3, 2), (2, -5), (-2, -12), (-7, 0), (3, 30), (-30, -30)]:
        order = (0, 1) if layout == "F" else (1, 0)
        move_block[(1,)](x, out, *x.shape, *(step // 4 for step in x.strides), row, col, order, padding)
        np.testing.assert_array_equal(out, padded[row + 40 : row + 47, col + 40 : col + 53])


def test_a_store_stays_within_the_shape(chip):
    @triton.jit
    def kernel(out, first):
        tl.make_block_ptr(out + 8, 10, 1, first, 6, 0).store(first, boundary_check=0)

    out = np.zeros(26, np.int16)
    for first in (-4, 7):
        kernel[(1,)](out, first)
    assert out.tolist() == [0] * 8 + [-4, -4, 0, 0, 0, 0, 0, 7, 7, 7] + [0] * 8


@triton.jit
def following(block, STEP: tl.constexpr):
    return tl.advance(block, (0, STEP)), tl.load(block, boundary_check=(0, 1))


def test_through_loops_branches_and_calls(chip):
    @triton.jit
    def kernel(x, y, out, rows, cols):
        row = tl.program_id(0) * 5
        left = tl.make_block_ptr(x, (rows, cols), (cols, 1), (row, 0), (5, 16), (1, 0))
        right = tl.make_block_ptr(y, (rows, cols), (cols, 1), (row, 0), (5, 16), (1, 0))
        block, total = left if row == 0 else right, tl.zeros((5, 16), tl.float32)
        for step in range(4):
            block, values = following(block, 16)
            if step == 1:
                block = block.advance((0, 16))
            total += values
        sums = tl.make_block_ptr(out, (rows,), (1,), (row,), (5,), (0,))
        tl.store(sums, tl.sum(total, 1).to(sums.dtype.element_ty), boundary_check=(0,))

    x, y = np.random.default_rng(0).integers(0, 9, (2, 9, 70)).astype(np.float32)
    out = np.zeros(9, np.float16)
    compiled = kernel[(2,)](x.copy(), y.copy(), out, 9, 70)
    np.testing.assert_array_equal(out, np.delete(np.r_[x[:5], y[5:]], np.s_[32:48], axis=1).sum(1))
    assert is_plain_transfers(compiled)


def test_four_axes_in_any_order(chip):
    @triton.jit
    def kernel(x, out):
        source = tl.make_block_ptr(x, (5, 3, 6, 4), (1, 120, 5, 30), (0, 0, 0, 0), (8, 2, 6, 3), (0, 2, 3, 1))
        target = tl.make_block_ptr(out, (5, 3, 6, 4), (72, 24, 4, 1), (0, 0, 0, 0), (8, 2, 6, 3), (3, 2, 1, 0))
        for _ in range(2):
            values = tl.load(source.advance((0, 0, 0, 1)), boundary_check=(0, 1), care_padding=False)
            tl.store(target.advance((0, 0, 0, 1)), values, boundary_check=(1, 0))
            source, target = tl.advance(source, (0, 2, 0, 0)), tl.advance(target, (0, 2, 0, 0))

    x, out = np.arange(360, dtype=np.int32).reshape(3, 4, 6, 5), np.zeros((5, 3, 6, 4), np.int32)
    assert is_plain_transfers(kernel[(1,)](x, out))
    np.testing.assert_array_equal(out, x.transpose(3, 0, 2, 1) * (np.arange(4) > 0))


@triton.jit
def misuse(x, WHAT: tl.constexpr):
    block = tl.make_block_ptr(x, (8,), (1,), (0,), (8,), (0,))
    if WHAT == "permutation":
        tl.make_block_ptr(x, (8,), (1,), (0,), (8,), (1,))
    if WHAT == "one entry for each":
        block = tl.advance(block, (1, 1))
    if WHAT == "not being used":
        tl.advance(block, (1,))
    if WHAT == "different axes":
        tl.load(block, boundary_check=(1,))
    if WHAT == "integer block pointers":
        tl.load(block, padding_option="nan")
    if WHAT == "cannot be specified":
        tl.load(block, mask=True)
    if WHAT == "mismatch":
        tl.store(block, tl.arange(0, 4))
    if WHAT == "need a block pointer":
        tl.load(x, boundary_check=(0,))
    if WHAT == "re-assigned":
        for i in range(2):
            block = tl.make_block_ptr(x, (8,), (1,), (i,), (4,), (0,))


@pytest.mark.parametrize(
    "what",
    [
        *("permutation", "one entry for each", "not being used", "different axes", "integer block pointers"),
        *("cannot be specified", "mismatch", "need a block pointer", "re-assigned"),
    ],
)
def test_misuse(forgiving, what):
    with pytest.raises(CompilationError) as failure:
        misuse[(1,)](np.zeros(8, np.int32), what)
    assert what in failure.value.error_message
