"""Every lanewise op and every cast, in every type and operand form, on edge values and bit for bit."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from random_kernels.model import FLOATS, INTEGERS, TYPES
from random_kernels.program import Program, differs

EXTREMES = ["tl.minimum(a, b)", "tl.maximum(a, b)"]
ARITHMETIC = ["a + b", "a - b", "a * b", *EXTREMES]
COMPARISONS = [f"a {sign} b" for sign in ("<", "<=", ">", ">=", "==", "!=")]
BITWISE = ["a & b", "a | b", "a ^ b", "~a"]


class Form(NamedTuple):
    """A way to pair every left operand with every right one. Each leads to other instructions."""

    left: str
    right: str
    """Indices into arrays that repeat their `n` values."""
    loops: str = ""
    """Which of `i` and `j` are scalars."""
    only: tuple = ()
    """The operations that have instructions for this form, if not all do."""


FORMS = {
    "tensors": Form("i + j", "i * n + j"),
    "tensor and row": Form("i + j", "j", only=(*ARITHMETIC, "a / b")),
    "tensor and column": Form("i + j", "i", only=(*ARITHMETIC, "a / b")),
    "tensor and scalar": Form("j", "i", loops="i"),
    "scalar and tensor": Form("i", "j", loops="i", only=("a - b", *COMPARISONS)),
    "scalars": Form("i", "j", loops="ij"),
}


def edge_values(dtype):
    if dtype == "int1":
        return np.array([False, True])
    if dtype in FLOATS:
        limits = ml_dtypes.finfo(TYPES[dtype])
        extremes = map(float, (limits.smallest_subnormal, limits.tiny, 1 + limits.eps, limits.max, limits.min))
        return np.array([0.0, -0.0, 1, -1, 0.1, 2.5, -7.5, *extremes, np.inf, -np.inf, np.nan]).astype(TYPES[dtype])
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    numbers = {0, 1, 2, 7, 100, limits.max // 3, limits.max - 1, limits.max, limits.min, limits.min + 1}
    return np.array(sorted(numbers | {middle, middle - 1, middle - 3}), dtype)


def operations(dtype):
    """Besides `a` and `b`, they may use a divisor `d` and a shift `s`, which are always in range."""
    shared = [*ARITHMETIC, *COMPARISONS, "tl.where(a < b, a, b)"]
    if dtype == "int1":
        # Sums of loaded booleans are int8, as in the vendor's fork.
        return [*(text for text in shared if text not in ("a + b", "a - b")), "~a + ~b", "~a - ~b", *BITWISE]
    if dtype in FLOATS:
        roundings = ["tl.floor(a)", "tl.ceil(a)"] if dtype == "float32" else []
        return [*shared, "a / b", "a % b", "tl.abs(a)", *roundings]
    return [*shared, *BITWISE, "a // d", "a % d", "a << s", "a >> s", "-a", "tl.abs(a)"]


def right_operands(dtype):
    b = edge_values(dtype)
    if dtype not in INTEGERS:
        return {"b": b}
    bits = b.itemsize * 8
    shifts = np.resize([0, 1, 3, bits // 2, bits - 2, bits - 1], b.size).astype(dtype)
    return {"b": b, "d": np.where((b == 0) | (b == -1), b.dtype.type(5), b), "s": shifts}


def program_of(lines, arguments):
    return Program("\n    ".join([f"@triton.jit\ndef kernel({', '.join(arguments)}):", *lines]) + "\n", arguments)


def wrong_lanes(found, expected, *, zeros_have_signs=True):
    if expected.dtype.kind in "iub" or not zeros_have_signs:
        return differs(found, expected)
    return differs(found, expected) | ((expected == 0) & (np.signbit(found) != np.signbit(expected)))


@pytest.mark.parametrize("dtype", TYPES)
def test_operations(chip, dtype):
    operands = {"a": edge_values(dtype), **right_operands(dtype)}
    n, lines, cases = operands["a"].size, [], []
    for number, (title, form) in enumerate(FORMS.items()):
        lanes = {"i": f"tl.arange(0, {n})[:, None]", "j": f"tl.arange(0, {n})"}
        lines += [f"{index} = {text}" for index, text in lanes.items() if index not in form.loops]
        lines += ["    " * depth + f"for {index} in range(n):" for depth, index in enumerate(form.loops)]
        body = [f"{x} = tl.load({x}_ptr + {form.left if x == 'a' else form.right})" for x in operands]
        body.append("p = out + i * n + j")
        for text in operations(dtype):
            if text in form.only or not form.only:
                body.append(f"tl.store(p + {len(cases) * n * n}, {text})")
                cases.append((title, text))
        lines += ["    " * len(form.loops) + line for line in body]
        # A name can't change its type in a loop, so each form has its own.
        lines = [re.sub(r"\b[abdsijp]\b", rf"\g<0>{number}", line) for line in lines]
    arguments = {f"{x}_ptr": np.resize(values, n * n) for x, values in operands.items()}
    arguments["out"] = np.zeros(len(cases) * n * n, TYPES[dtype])
    program = program_of([re.sub(r"\bn\b", str(n), line) for line in lines], arguments)

    found, expected = (arrays["out"].reshape(-1, n, n) for arrays in (program.run(), program.evaluate()))

    wrong = {
        (title, text): (found[k][lanes], expected[k][lanes])
        for k, (title, text) in enumerate(cases)
        if (lanes := wrong_lanes(found[k], expected[k], zeros_have_signs=text not in EXTREMES)).any()
    }
    assert not wrong


def values_to_cast(source, target):
    """The edges of both types, and numbers that round. A float must fit the integer that it becomes."""
    ties = [
        255,
        256,
        257,
        259,
        2049,
        2051,
        32768,
        65519,
        65520,
        2**24 + 1,
        2**24 + 3,
        2**31 + 2**7 + 1,
        2**63 + 2**39 + 1,
    ]
    if source not in FLOATS:
        wide = np.array(ties, np.uint64)
        more = [wide, -wide, edge_values(target)[: None if target in INTEGERS else 0]]
        return np.concatenate([edge_values(source), *(part.astype(TYPES[source]) for part in more)])
    fractions = [0.5, 0.999, 1.5, 126.99, 127.5, 255.9, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 2**-25, 3 * 2**-25]
    numbers = np.array([*ties, *fractions, 2**31 - 128, 2**32 - 256, 2**63 - 2**39, 2**64 - 2**40], np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [edge_values(source), numbers, -numbers, edge_values(target).astype(np.float64)]
        values = np.concatenate([part.astype(TYPES[source]) for part in parts])
    if target not in INTEGERS:
        return values
    whole, limits = np.trunc(values.astype(np.float64)), np.iinfo(target)
    return values[(whole >= limits.min) & (whole < float(limits.max + 1))]


@pytest.mark.parametrize("source", TYPES)
def test_casts(chip, source):
    lines, arguments, casts = [], {}, {}
    for target in TYPES:
        values = values_to_cast(source, target)
        casts[target] = values, f"to(tl.{target})"
        if TYPES[target].itemsize == values.itemsize and "int1" not in (source, target):
            casts[f"{target}_bits"] = values[values == values], f"to(tl.{target}, bitcast=True)"
    for name, (values, cast) in casts.items():
        n = values.size
        arguments |= {f"for_{name}": values, name: np.zeros(2 * n, TYPES[name.removesuffix("_bits")])}
        lines += [
            f"tl.store({name} + tl.arange(0, {n}), tl.load(for_{name} + tl.arange(0, {n})).{cast})",
            f"for i in range({n}):",
            f"    tl.store({name} + {n} + i, tl.load(for_{name} + i).{cast})",
        ]
    program = program_of(lines, arguments)

    found, expected = program.run(), program.evaluate()

    wrong = {
        name: (np.tile(values, 2)[lanes], found[name][lanes], expected[name][lanes])
        for name, (values, _) in casts.items()
        if (lanes := wrong_lanes(found[name], expected[name])).any()
    }
    assert not wrong
