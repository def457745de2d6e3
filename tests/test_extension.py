"""The tensor functions of `cann.extension`, against NumPy."""

import commands
import numpy as np
import pytest
import triton
import triton.language as tl
import triton.language.extra.cann.extension as al
from triton.compiler.errors import CompilationError
from triton.language.extra.cann.extension import PIPE, parallel
from triton.language.extra.kernels import gather_2d_simd

from tilewright import TilewrightError


@triton.jit
def dense(ROWS: tl.constexpr, COLS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype(dtype)


def test_slices_under_every_spelling(chip):
    @triton.jit
    def kernel(x, out, row):
        whole = tl.load(x + dense(7, 13))
        part = al.extract_slice(whole, (row, 1), (2, 4), (2, 3)) + tl.get_element(whole, (row, 12))
        whole = tl.insert_slice(whole, part, [0, row], [2, 4], [1, 1])
        tl.store(
            out + dense(7, 13),
            whole.insert_slice(whole.extract_slice((0, 0), (1, 13), (1, 1)), (6, 0), (1, 13), (1, 1)),
        )

    x, out = numbers(7, 13), np.empty((7, 13), np.float32)
    kernel[(1,)](x, out, 3)
    x[:2, 3:7] = x[3:6:2, 1:11:3] + x[3, 12]
    x[6] = x[0]
    np.testing.assert_array_equal(out, x)


def test_sort_and_flip(chip):
    @triton.jit
    def kernel(x, out):
        tl.store(out + dense(3, 11), al.flip(al.sort(tl.load(x + dense(3, 11)), descending=True), 0))

    x, out = numbers(3, 11, dtype=np.uint8) * 7, np.empty((3, 11), np.uint8)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, np.sort(x)[::-1, ::-1])


def test_hints_change_nothing(chip):
    @triton.jit
    def kernel(x, n):
        values = tl.load(x + tl.arange(0, 8), care_padding=False)
        al.compile_hint(values, "any", [1, 2])
        tl.multibuffer(values, 2)
        al.debug_barrier(al.SYNC_IN_VF.VV_ALL)
        with al.scope(core_mode="cube", disable_auto_sync=True):
            for i in parallel(2, n, step=3, bind_sub_block=True):
                values += i
        for i in tl.parallel(al.sub_vec_num()):
            values *= 2 + i
        tl.store(x + tl.arange(0, 8), values)

    x = np.arange(8, dtype=np.int32)
    assert "section" not in kernel[(1,)](x, 9).asm["pto"]
    np.testing.assert_array_equal(x, (np.arange(8) + 2 + 5 + 8) * 6)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_index_select_stops_at_the_end_of_the_tensor(chip, index_type):
    @triton.jit
    def kernel(x, index, out, cols):
        picked = al.index_select_simd(x, 1, tl.load(index + tl.arange(0, 3)), (4, 9, cols), (1, -1, 8), (2, -1, 16))
        tl.store(out + dense(6, 16), picked.reshape(6, 16))

    x, index, out = numbers(4, 9, 21), np.array([8, 0, 5], index_type), np.empty((2, 3, 16), np.float32)
    assert "mgather" not in kernel[(1,)](x, index, out, 21).asm["pto"]
    np.testing.assert_array_equal(out, np.pad(x[1:3, index, 8:], ((0, 0), (0, 0), (0, 3))))


def test_index_put_drops_the_tail_and_stray_indices(chip):
    @triton.jit
    def kernel(out, index, x, stride):
        values = tl.load(x + dense(5, 8))
        al.index_put(out, tl.load(index + tl.arange(0, 5)), values, 0, 6, (14, 9), (10, 2), (stride, 1))

    x, out = numbers(5, 8), np.zeros((6, 9), np.float32)
    kernel[(1,)](out, np.array([4, 6, 0, -1, 2], np.int32), x, 9)
    expected = np.zeros_like(out)
    expected[[4, 0], 2:] = x[[0, 2], :7]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dim", [0, 1])
def test_gather_and_scatter_in_global_memory(chip, dim):
    @triton.jit
    def kernel(x, index, gathered, scattered, DIM: tl.constexpr):
        indices = tl.load(index + dense(4, 4))
        values = al.gather_out_to_ub(x, indices, 5, DIM, (7, 1), (4, 6), (1, 2), other=-1.0)
        tl.store(gathered + dense(4, 4), values)
        al.scatter_ub_to_out(scattered, values, indices, 5, DIM, (7, 1), (4, 6), (1, 2))

    x, index = numbers(6, 7) + 1, (np.arange(4)[:, None] + 2 * np.arange(4)).astype(np.int16) % 7
    gathered, scattered = np.empty((4, 4), np.float32), np.zeros_like(x)
    kernel[(1,)](x, index, gathered, scattered, dim)
    expected, touched = np.full((4, 4), -1.0), np.zeros_like(x)
    for i, j in np.argwhere(index[:3] < 5):
        place = (1 + i, 2 + index[i, j]) if dim else (1 + index[i, j], 2 + j)
        expected[i, j] = touched[place] = x[place]
    np.testing.assert_array_equal(gathered, expected)
    np.testing.assert_array_equal(scattered, touched)


def test_the_gather_kernel(chip):
    x, index, out = numbers(11, 19), numbers(11, 5, dtype=np.int32) % 19, np.empty((11, 5), np.float32)
    gather_2d_simd[(2,)](x, index, out, 11, 19, 5, XBLOCK=6, XBLOCK_SUB=4)
    np.testing.assert_array_equal(out, np.take_along_axis(x, index, 1))


def test_a_custom_op_is_named_as_not_simulated(forgiving):
    @al.register_custom_op
    class fast_thing:
        core, pipe, mode, bitcode = al.CORE.VECTOR, PIPE.PIPE_V, al.MODE.SIMD, "thing.bc"

    @triton.jit
    def kernel(x):
        al.custom("fast_thing", x, al.int64(0))

    with pytest.raises(TilewrightError, match=r"custom op fast_thing .*\n.*al.custom.*\n.*bitcode is not simulated"):
        kernel[(1,)](np.zeros(1, np.float32))


@triton.jit
def misuse(x, n, WHAT: tl.constexpr):
    values = tl.arange(0, 8)
    if WHAT == "constexpr integers":
        al.extract_slice(values, (0,), (n,), (1,))
    if WHAT == "`sub` must be":
        al.insert_slice(values, values.to(tl.uint32), (0,), (8,), (1,))
    if WHAT == "one entry for each":
        al.get_element(values, (0, 0))
    if WHAT == "`dim` must be":
        al.gather_out_to_ub(x, values, 8, 1, (1,), (8,), (0,))
    if WHAT == "from cube to cube":
        al.sync_block_set("cube", "cube", 0)
    if WHAT == "`event_id` must be":
        al.sync_block_wait("cube", "vector", 16)
    if WHAT == "members of PIPE":
        al.sync_block_set("cube", "vector", 0, PIPE.PIPE_FIX)
    if WHAT == "`core_mode` must be":
        with al.scope(core_mode="scalar"):
            values += 1


@pytest.mark.parametrize(
    "what",
    [
        *("constexpr integers", "`sub` must be", "one entry for each", "`dim` must be", "from cube to cube"),
        *("`event_id` must be", "members of PIPE", "`core_mode` must be"),
    ],
)
def test_misuse(forgiving, what):
    with pytest.raises(CompilationError) as failure:
        misuse[(1,)](np.zeros(8, np.float32), 3, what)
    assert what in failure.value.error_message


INTERPRETED = """
import triton.language.extra.cann.extension as al

@triton.jit
def kernel(x, out, n):
    block = tl.make_block_ptr(x, (n,), (1,), (-1,), (4,), (0,))
    total = tl.zeros((8,), tl.float32)
    with al.scope(core_mode="vector"):
        for i in al.parallel(al.sub_vec_num()):
            total = al.insert_slice(total, al.sort(tl.load(block, boundary_check=(0,))), (i,), (4,), (2,))
            block = tl.advance(block, (1,)).advance((3,))
    part = al.flip(tl.extract_slice(total, (2,), (4,), (1,))) + al.get_element(total, (7,))
    tl.store(out + tl.arange(0, 4), part)

out = np.zeros(4, np.float32)
kernel[(1,)](np.float32([3, 1, 2, 6, 4, 5]), out, 6)
print(out.tolist())
"""


def test_the_interpreter_runs_them_too(tmp_path):
    (script := tmp_path / "script.py").write_text(commands.PREAMBLE + INTERPRETED)
    result = commands.tilewright("run", script, TRITON_INTERPRET=1)
    assert result.stdout == "[11.0, 8.0, 10.0, 7.0]\n", result.stderr
