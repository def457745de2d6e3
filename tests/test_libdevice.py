"""libdevice against float64, within the errors that docs/math.md states."""

import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from libdevice_reference import CASES, arguments, errors
from triton.compiler.errors import CompilationError
from triton.language.extra import libdevice as gpu_libdevice
from triton.language.extra.cann import libdevice
from triton.language.extra.cuda.libdevice import erfc

import tilewright
from tilewright.passes.select.scalar_loops import SCALAR_LOOP

PAGE = (Path(__file__).parents[1] / "docs" / "math.md").read_text()
STATED = {
    name: float(bound)
    for bound, names in re.findall(r"^\| ([\d.]+) \| (.*) \|$", PAGE, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}
COUNT = 2**24 if os.environ.get("TILEWRIGHT_TEST_EVERYTHING") else 2**16
BLOCK = 1000


@triton.jit
def apply(FUNCTION: tl.constexpr, out, inputs, n, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + lanes, FUNCTION(*[tl.load(x + lanes, mask=lanes < n) for x in inputs]), mask=lanes < n)


@triton.jit
def apply_to_scalars(FUNCTION: tl.constexpr, out, inputs):
    lane = tl.program_id(0)
    tl.store(out + lane, FUNCTION(*[tl.load(x + lane) for x in inputs]))


def call(name, *columns, dtype=None, is_vectorised=True):
    out = np.zeros(columns[0].size, dtype or columns[0].dtype)
    compiled = apply[(triton.cdiv(out.size, BLOCK),)](getattr(libdevice, name), out, columns, out.size, BLOCK)
    assert not is_vectorised or SCALAR_LOOP not in compiled.asm["pto"]
    return out


def assert_within(bound, name, columns, found):
    distance = errors(CASES[name], columns, found)
    worst = distance.argmax()
    assert distance[worst] <= bound, f"{name}{[float(column[worst]) for column in columns]} gave {found[worst]}"


def test_the_page_lists_what_is_measured():
    assert STATED.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_accuracy(name):
    """The chips take turns, as they run the same arithmetic."""
    tilewright.activate(("a2", "a5")[list(CASES).index(name) % 2], strict=True)
    columns = arguments(CASES[name], COUNT, np.float32)
    assert_within(STATED[name], name, columns, call(name, *columns))


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_next_to_a_quarter_turn_or_too_large(forgiving, name):
    angles = (np.arange(6000) * (np.pi / 2)).astype(np.float32)
    assert_within(STATED[name], name, [angles], call(name, angles))
    assert np.isnan(call(name, np.array([2e7, -1e30], np.float32))).all()


def test_powers_at_the_ends_of_the_range(forgiving):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.6, 1.6, COUNT)
    columns = [column.astype(np.float32) for column in (x, rng.uniform(-149, 127, COUNT) / np.log2(x))]
    assert_within(STATED["pow"], "pow", columns, call("pow", *columns))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["tanh", "pow", "lgamma"])
def test_narrow_floats_are_rounded_once(chip, name, dtype):
    columns = arguments(CASES[name], COUNT, dtype)
    assert_within(0.51, name, columns, call(name, *columns))


@pytest.mark.parametrize("name", ["atan2", "erfinv", "round", "pow"])
def test_scalars_agree_with_blocks(chip, name):
    columns = arguments(CASES[name], 3000, np.float32)
    out = np.zeros(3000, np.float32)
    apply_to_scalars[(out.size,)](getattr(libdevice, name), out, tuple(columns))
    np.testing.assert_array_equal(out, call(name, *columns))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_classes_and_neighbours(chip, dtype):
    x, y = arguments(CASES["copysign"], 4000, dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(call("nextafter", x, y).astype(float), np.nextafter(x, y).astype(float))
        for name, exact in {"isnan": np.isnan, "isinf": np.isinf, "isfinited": np.isfinite}.items():
            np.testing.assert_array_equal(call(name, x, dtype=bool), exact(x))
        np.testing.assert_array_equal(call("signbit", x, dtype=bool)[x == x], np.signbit(x)[x == x])


def test_exponents_and_conversions(chip):
    (x,) = arguments(CASES["logb"], 4000, np.float32)
    powers = np.random.default_rng(0).integers(-300, 300, x.size, np.int32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(call("ldexp", x, powers), np.ldexp(x, powers))
    np.testing.assert_array_equal(call("float_as_int", x, dtype=np.int32), x.view(np.int32))
    small = x[np.abs(x) < 2**30]
    np.testing.assert_array_equal(call("llrint", small, dtype=np.int64), np.rint(small))
    np.testing.assert_array_equal(call("float2int_rd", small, dtype=np.int32), np.floor(small))


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_integer_functions(chip, dtype):
    rng, bits = np.random.default_rng(0), np.iinfo(dtype).bits
    x, y = np.frombuffer(rng.bytes(50 * bits), dtype).reshape(2, -1).copy()
    x[:100] >>= rng.integers(0, bits, 100).astype(dtype)
    x[:2] = 0, np.iinfo(dtype).max
    digits = [format(int(word) % 2**bits, f"0{bits}b") for word in x]
    expected = {
        "popc": [text.count("1") for text in digits],
        "clz": [bits - len(text.lstrip("0")) for text in digits],
        "ffs": [text[::-1].find("1") + 1 for text in digits],
        "brev": [int(text[::-1], 2) for text in digits],
        "mulhi": [int(a) * int(b) >> bits for a, b in zip(x, y, strict=True)],
        "umulhi": [(int(a) % 2**bits) * (int(b) % 2**bits) >> bits for a, b in zip(x, y, strict=True)],
    }
    for name, numbers in expected.items():
        found = call(name, *(x, y)[: 1 + name.endswith("mulhi")], is_vectorised=bits == 32)
        assert [int(word) % 2**bits for word in found] == [number % 2**bits for number in numbers], name


def test_every_spelling_and_mixed_arguments(chip):
    @triton.jit
    def kernel(x, out):
        lanes = tl.arange(0, 7)
        a = tl.load(x + lanes)
        results = (
            gpu_libdevice.pow(a, 3) + libdevice.pow(2, a),
            tl.math.tanh(a) + erfc(a) + tl.extra.ascend.libdevice.gamma(a),
            a.atan2(1.0) + gpu_libdevice.ilogb(a) // 2 + libdevice.ilogb(a) / 2,
            tl.sum(libdevice.hypot(a[:, None], a[None, :].to(tl.float16)), 1),
        )
        for row in tl.static_range(4):
            tl.store(out + row * 7 + lanes, results[row])

    x, out = np.arange(1, 8, dtype=np.float32), np.zeros((4, 7), np.float32)
    kernel[(1,)](x, out)
    exponents = np.floor(np.log2(x))
    expected = [
        x**3 + 2**x,
        np.tanh(x) + CASES["erfc"].exact(x) + CASES["tgamma"].exact(x),
        np.arctan(x) + exponents // 2 + exponents / 2,
        np.hypot(x[:, None], x).sum(1),
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("isfinited", [np.int32], "Expected dtype fp16/fp32/bf16, but got int32"),
        ("popc", [np.float32], "Expected an integer of 32 or 64 bits, but got fp32"),
        ("pow", [np.float32], r"pow\(\) takes 2 arguments, not 1"),
    ],
)
def test_wrong_arguments(forgiving, name, columns, message):
    with pytest.raises(CompilationError, match=message):
        call(name, *(np.zeros(4, dtype) for dtype in columns))
