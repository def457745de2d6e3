"""Bad input gets an error at the user's line."""

import pickle

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.language.extra import libdevice
from triton.runtime.errors import OutOfResources

import tilewright
from tilewright import TilewrightError


@triton.jit
def unsupported(x, WHAT: tl.constexpr):
    values = tl.load(x + tl.arange(0, 8))
    if WHAT == "fp64":
        values = values.to(tl.float64)
    if WHAT == "libdevice.j0":
        values = libdevice.j0(values)
    if WHAT == "inline assembly":
        values = tl.inline_asm_elementwise("nop", "=r,r", [values], tl.float32, True, 1)
    tl.store(x + tl.arange(0, 8), values)


@pytest.mark.parametrize(
    ("what", "line"),
    [
        ("fp64", "tl.float64"),
        ("libdevice.j0", "values = libdevice"),
        ("inline assembly", "tl.inline_asm"),
    ],
)
def test_unsupported_operation(forgiving, what, line):
    with pytest.raises(TilewrightError, match=rf"error\[unsupported\]: .*{what}.*\n.*test_errors.py:\d+ .*{line}"):
        unsupported[(1,)](np.zeros(8, np.float32), what)


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 3, "not three")
    for start in range(0, n, BLOCK):
        lanes = start + tl.arange(0, BLOCK)
        values = tl.load(x + lanes, mask=lanes < n)
        tl.store(out + lanes, values * 2, mask=lanes < n)


X = np.ones(8, np.float32)


@pytest.mark.parametrize(
    ("grid", "x", "out", "message"),
    [
        ((1,), X.astype(np.complex64), X, "can't take a tensor of complex64"),
        ((1,), np.zeros(8), X, "x is fp64"),
        ((1,), X.astype(">f4"), X, "x has the wrong byte order"),
        ((1,), torch.ones(8, device="meta"), X, "x is .* on meta"),
        ((1.5,), X, X, "made of integers"),
        ((-1,), X, X, "must have from 0"),
        ((1 << 16, 1 << 16), X, X, "must have from 0"),
        ((1, 1, 1, 2), X, X, "at most three axes"),
    ],
)
def test_wrong_argument(forgiving, grid, x, out, message):
    with pytest.raises(TilewrightError, match=rf"{message}.*\n.*test_errors.py:\d+ .*double\[grid\]"):
        double[grid](x, out, 8, 8)
    assert (X == 1).all()


def test_a_compiled_kernel_refuses_other_types(forgiving):
    compiled = double[(1,)](X, X.copy(), 8, 8)
    with pytest.raises(TilewrightError, match="out holds i8, but the kernel was compiled for fp32"):
        compiled[(1,)](X, np.zeros(32, np.int8), 8)
    with pytest.raises(TilewrightError, match="compiled for int32"):
        compiled[(1,)](X, X.copy(), 1 << 40)


def test_a_read_only_array_is_never_written(forgiving):
    frozen = np.frombuffer(bytes(32), np.float32)
    double[(1,)](frozen, out := X.copy(), 8, 8)
    assert not out.any()
    with pytest.raises(TilewrightError, match=r"writes to out, which is read-only\n.*tl.store"):
        double[(1,)](X, frozen, 8, 8)
    assert not frozen.any()


def test_tritons_own_errors_keep_their_types(forgiving):
    with pytest.raises(CompileTimeAssertionFailure, match="not three"):
        double[(1,)](X, X, 8, 3)
    with pytest.raises(CompilationError, match="end argument must be greater"):
        double[(1,)](X, X, 8, 0)
    with pytest.raises(KeyError, match="unrecognised"):
        double[(1,)](X, X, 8, 8, no_such_option=1)
    with pytest.raises(TypeError, match="argument of type: list"):
        double[(1,)]([1.0], X, 8, 8)
    with pytest.raises(TypeError, match="missing"):
        double[(1,)](X, X)


def test_unknown_target():
    with pytest.raises(TilewrightError, match=r"unknown target 'Ascend910B9'\n  help: did you mean Ascend910B\d"):
        tilewright.activate("Ascend910B9")


def test_a_block_that_does_not_fit(chip):
    message = r"capacity\]: double needs 512 KiB of UB; Ascend\w+ has (192|248) KiB\n.*values = tl.load.*131072 x f32"
    fits = {"a2": 16384, "a5": 32768}[chip]
    with pytest.raises(TilewrightError, match=message + f"   512 KiB\n  help: BLOCK={fits} fits"):
        double[(1,)](X, X.copy(), 8, 1 << 17)


def test_like_values_of_one_line_share_a_note(chip):
    @triton.jit
    def product(x, y, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at) * tl.load(y + at))

    with pytest.raises(TilewrightError, match=r"\(y \+ at\)\)   2 values of 65536 x f32   512 KiB\n  help"):
        product[(1,)](X, X.copy(), 1 << 16)


def test_double_buffers_are_given_up_with_a_warning(forgiving, capsys):
    x, out = np.arange(100_000, dtype=np.float32), np.zeros(100_000, np.float32)
    assert double[(1,)](x, out, len(x), 48_000, multibuffer=False).metadata.buffer_bytes["UB"] == 192_000
    assert double[(1,)](x, out, len(x), 8_000).metadata.buffer_bytes["UB"] == 2 * 32_000
    assert not capsys.readouterr().err
    double[(1,)](x, out, len(x), 48_000)
    np.testing.assert_array_equal(out, 2 * x)
    assert "warning[capacity]: double needs 375 KiB of UB; Ascend910B1 has 192 KiB" in capsys.readouterr().err


def test_a_grid_past_the_vendors_limit_runs_with_a_warning(forgiving, capsys, monkeypatch):
    @triton.jit
    def kernel(out):
        tl.store(out + tl.program_id(0) * 8 + tl.program_id(1), 1)

    out = np.zeros(65_536, np.int8)
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    kernel[(8192, 8)](out.copy())
    assert not capsys.readouterr().err
    monkeypatch.delenv("TRITON_ALL_BLOCKS_PARALLEL")
    kernel[(8192, 8)](out)
    assert out.all() and "warning[grid-limit]" in capsys.readouterr().err


@pytest.mark.parametrize("step", [0, -2])
def test_a_step_that_would_never_arrive(forgiving, step):
    @triton.jit
    def kernel(out, step):
        for i in range(0, 8, step):
            tl.store(out + i, 0.0)

    with pytest.raises(TilewrightError, match=r"step must be positive.*\n.*for i in range"):
        kernel[(1,)](X.copy(), step)


def test_recursion(forgiving):
    with pytest.raises(TilewrightError, match=r"recursion is not supported\n.*recurse\(x, n - 1\)"):
        recurse[(1,)](X.copy(), 4)


@triton.jit
def recurse(x, n):
    if n > 0:
        recurse(x, n - 1)
    tl.store(x, n)


def test_an_error_holds_its_message_and_crosses_processes(forgiving):
    @triton.jit
    def count(x, out):
        tl.store(out + tl.arange(0, 1 << 17), tl.histogram(tl.load(x + tl.arange(0, 8)), 1 << 17))

    with pytest.raises(OutOfResources) as raised:
        count[(1,)](np.zeros(8, np.int32), np.zeros(1 << 17, np.int32))
    for failure in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(failure, TilewrightError) and isinstance(failure, OutOfResources)
        assert failure.args == (str(failure),) and str(failure).startswith("error[capacity]: count needs")
