"""`device_print` and the other aids to debugging."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.compiler.errors import CompileTimeAssertionFailure

import tilewright


@pytest.fixture
def lines(monkeypatch, capsys):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    return lambda: capsys.readouterr().out.splitlines()


@triton.jit
def show(x, N: tl.constexpr, HEX: tl.constexpr = False):
    tl.device_print("x", tl.load(x + tl.arange(0, N)), hex=HEX)


@pytest.mark.parametrize(
    ("value", "plain", "in_hex"),
    [
        (np.int8(-3), "-3", "0xfd"),
        (np.uint64(2**64 - 2), "18446744073709551614", "0xfffffffffffffffe"),
        (np.True_, "1", "0x01"),
        (np.float32(-1.5), "-1.500000", "0xbfc00000"),
        (np.float16(np.inf), "inf", "0x7c00"),
        (ml_dtypes.bfloat16(0.25), "0.250000", "0x3e80"),
    ],
)
def test_each_type(forgiving, lines, value, plain, in_hex):
    for is_hex, text in ((False, plain), (True, in_hex)):
        show[(1,)](np.full(2, value), 2, is_hex)
        assert lines() == [f"pid (0, 0, 0) idx ({lane}) x: {text}" for lane in range(2)]


def test_indices_operands_and_text(chip, lines):
    @triton.jit
    def kernel(x):
        tl.device_print("100%")
        print("both", tl.program_id(1), tl.arange(0, 2)[:, None] * 100 + tl.arange(0, 11)[None, :])
        tl.device_print("at", x + tl.arange(0, 1))

    kernel[(1, 2)](x := np.zeros(1, np.int32))
    assert lines() == [
        line
        for y in range(2)
        for line in (
            f"pid (0, {y}, 0) 100%",
            f"pid (0, {y}, 0) idx () both: (operand 0) {y}",
            *(f"pid (0, {y}, 0) idx ({i}, {j:2}) both: (operand 1) {i * 100 + j}" for i in (0, 1) for j in range(11)),
            f"pid (0, {y}, 0) idx (0) at: {x.ctypes.data:#x}",
        )
    ]


def test_programs_do_not_interleave(lines, monkeypatch):
    @triton.jit
    def kernel(turns):
        for turn in range(turns):
            tl.device_print("turn", turn)

    monkeypatch.setenv("TILEWRIGHT_THREADS", "4")
    tilewright.activate()
    kernel[(8,)](2000)
    assert lines() == [f"pid ({pid}, 0, 0) idx () turn: {turn}" for pid in range(8) for turn in range(2000)]


def test_a_kernel_with_a_product_prints_once(chip, lines):
    @triton.jit
    def kernel(x, out):
        square = tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.device_print("start")
        product = tl.dot(tl.load(x + square), tl.load(x + square))
        tl.device_print("p", product)
        tl.store(out + square, product + 1)

    x, out = np.arange(16, dtype=np.float32).reshape(4, 4), np.zeros((4, 4), np.float32)
    kernel[(1,)](x, out)
    products = [f"pid (0, 0, 0) idx {index} p: {value:f}" for index, value in np.ndenumerate(x @ x)]
    assert lines() == ["pid (0, 0, 0) start", *products]
    np.testing.assert_array_equal(out, x @ x + 1)


def test_without_the_variable_there_is_one_hint(chip, monkeypatch, capsys):
    monkeypatch.delenv("TRITON_DEVICE_PRINT", raising=False)
    for _ in range(2):
        show[(2,)](np.zeros(2, np.int8), 2)
    out, err = capsys.readouterr()
    assert not out and err.count("TRITON_DEVICE_PRINT=1") == 1


def test_too_many_lines_are_cut_short(forgiving, lines, monkeypatch, capsys):
    monkeypatch.setattr("tilewright.runtime.printing._LOG_WORDS", 25)
    show[(9,)](np.zeros(2, np.int8), 2)
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 3 and "the rest was dropped" in err


def test_what_was_printed_before_a_failed_assertion_is_shown(forgiving, lines):
    @triton.jit
    def kernel(n):
        tl.device_print("n", n)
        tl.device_assert(tl.arange(0, 8) < n, "too short", mask=tl.arange(0, 8) < 6)

    kernel[(1,)](6, debug=True)
    with pytest.raises(tilewright.TilewrightError, match="too short"):
        kernel[(1,)](5, debug=True)
    assert lines() == [f"pid (0, 0, 0) idx () n: {n}" for n in (6, 5)]


def test_static_print_and_assert(forgiving, lines, monkeypatch, tmp_path):
    @triton.jit
    def kernel(N: tl.constexpr):
        tl.static_print("block", N, tl.arange(0, N))
        tl.static_assert(N < 8, "N is too large")

    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    kernel[(3,)](5)
    (line,) = lines()
    assert line.startswith("block 5 int32[")
    with pytest.raises(CompileTimeAssertionFailure, match="N is too large"):
        kernel[(1,)](9)
