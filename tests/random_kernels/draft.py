"""A kernel being written: its lines, its arguments and what is in scope."""

import random
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

from random_kernels.model import FLOATS, TYPES
from random_kernels.program import Program

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 16, 17, 24, 31, 32, 32, 33, 48, 64, 65, 100, 128, 130)
LONG_ROWS = (257, 1000, 1024, 4096)
MOST_LANES = 4096
"""With padding. Blocks of this size leave room for many of them in UB."""
COUNTER_LIMIT = 4
SENTINEL = 113
COMBINERS = {
    "larger": "tl.maximum(a, b).to(a.dtype)",
    "smaller": "tl.where(a < b, a, b)",
    "either": "a | b",
    "both": "a & b",
    "parity": "a ^ b",
    "later": "tl.where(b != tl.full([], 0, b.dtype), b, a)",
    "total": "a + b",
    "product": "a * b",
    "plus_one": "a + b + 1",
}


class Variable(NamedTuple):
    name: str
    dtype: str
    shape: tuple


class Cursor(NamedTuple):
    """A pointer variable that moves through an input, and the text of a load through it."""

    name: str
    dtype: str
    shape: tuple
    load: str


class Theme(NamedTuple):
    """What a kernel is mostly about. Fewer sizes and types make more of its values fit each other."""

    statements: int
    irregularity: float
    """How often the axis of an access is anything but a plain range."""
    ranks: tuple = (0, 1, 1, 2, 2, 2, 2, 3, 3, 4)
    size_count: int = 3
    dtype_count: int = 3
    dtypes: tuple = (*TYPES, "float32", "float32", "float16", "int32")
    nesting: tuple = (0, 1, 2, 2)
    """How deep its expressions are."""
    uses_cube: bool = False
    rearranging: int = 0
    """The weight of scans, sorts, slices and the like, against 28 for other expressions."""
    sizes: tuple = SIZES


THEMES = {
    "accesses": Theme(3, 1.0),
    "expressions": Theme(3, 0.05, nesting=(2, 3, 3)),
    "control flow": Theme(7, 0.05, ranks=(0, 1, 2, 2, 2, 2), size_count=1, dtype_count=1, nesting=(0, 1, 1, 2)),
    "products": Theme(4, 0.2, ranks=(1, 2, 2, 2, 2), size_count=2, dtypes=("float32", "float16"), uses_cube=True),
    "rearranging": Theme(2, 0.05, ranks=(1, 1, 2, 2, 2, 3), nesting=(1, 2, 2), rearranging=25),
    "many axes": Theme(1, 0.1, ranks=(3, 4, 5, 6, 8), nesting=(1, 1, 2), rearranging=8, sizes=(1, 1, 2, 2, 2, 3, 3)),
    "everything": Theme(4, 0.5, uses_cube=True, rearranging=4),
}


class Draft:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.theme = theme = list(THEMES.values())[seed % len(THEMES)]
        self.sizes = self.random.choices(theme.sizes, k=theme.size_count)
        self.dtypes = self.random.choices(theme.dtypes, k=theme.dtype_count)
        self.grid = self.pick((1, 1, 1), (1, 1, 1), (2, 1, 1), (3, 1, 1), (2, 2, 1), (1, 2, 2))
        self.functions, self.lines, self.arguments = {}, [], {}
        self.variables, self.cursors = [], []
        self.counters = [f"tl.program_id({axis})" for axis, size in enumerate(self.grid) if size > 1]
        """Scalars from 0 up to `COUNTER_LIMIT`."""
        self.in_kernel = True
        """A called function can't see the kernel's arguments."""
        self.depth = self.names = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def irregular(self, probability):
        return self.chance(probability * self.theme.irregularity)

    def nesting(self):
        return self.pick(*self.theme.nesting)

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def dtype(self):
        return self.pick(*self.dtypes) if self.chance(0.85) else self.pick(*TYPES)

    def size(self):
        return self.pick(*self.sizes) if self.chance(0.85) else self.pick(1, 1, 2, 3)

    def shape(self):
        if self.variables and self.chance(0.5):
            return self.pick(*self.variables).shape
        if self.chance(0.03):
            return (self.pick(*LONG_ROWS),)
        while not fits(shape := tuple(self.size() for _ in range(self.pick(*self.theme.ranks)))):
            pass
        return shape

    def write(self, line):
        self.lines.append("    " * (self.depth + 1) + line)

    def define(self, dtype, shape, text):
        self.variables.append(variable := Variable(self.name("v"), dtype, shape))
        self.write(f"{variable.name} = {text}")
        return variable

    @contextmanager
    def block(self, header, *counters):
        self.write(header)
        outer = self.variables, self.cursors, self.counters
        self.variables, self.cursors, self.counters = [*outer[0]], [*outer[1]], [*outer[2], *counters]
        self.depth += 1
        yield
        self.depth -= 1
        self.variables, self.cursors, self.counters = outer

    def argument(self, prefix, value):
        self.arguments[name := self.name(prefix)] = value
        return name

    def number(self, value):
        """A literal or an argument. Triton makes a constant of an argument that is 1."""
        return self.argument("n", value) if self.in_kernel and value != 1 and self.chance(0.5) else str(value)

    def counter(self):
        if self.counters and self.chance(0.7):
            return self.pick(*self.counters)
        value = self.pick(0, 2, 3)
        return self.argument("n", value) if self.in_kernel else f"tl.full([], {value}, tl.int32)"

    def combiner(self, dtype):
        names = list(COMBINERS)
        name = self.pick(*(names[:1] if dtype in FLOATS else names[:6] if dtype == "int1" else names))
        self.functions[name] = f"def {name}(a, b):\n    return {COMBINERS[name]}"
        return name

    def numbers(self):
        return np.random.default_rng(self.random.getrandbits(32))

    def input(self, dtype, size):
        """Floats are small whole numbers, so that their sums are exact."""
        if dtype == "int1":
            data = self.numbers().random(size) < 0.5
        elif dtype in FLOATS or self.chance(0.4):
            data = self.numbers().integers(-4, 5, size).astype(TYPES[dtype])
        else:
            data = np.frombuffer(self.numbers().bytes(size * TYPES[dtype].itemsize), TYPES[dtype])
        return self.argument("in", data)

    def output(self, dtype, size):
        return self.argument("out", np.full(size, SENTINEL).astype(TYPES[dtype]))

    def program(self):
        kernel = "\n".join([f"def kernel({', '.join(self.arguments)}):", *self.lines])
        source = "\n\n".join(f"@triton.jit\n{function}\n" for function in (*self.functions.values(), kernel))
        return Program(source, self.arguments, self.grid)


def fits(shape):
    return (
        prod(shape) <= MOST_LANES and prod(shape) * 8 // min([size for size in shape if size > 1] or [8]) <= MOST_LANES
    )


def along(text, axis, rank):
    """A tensor with one axis, laid along `axis` of `rank`."""
    return text if rank == 1 else f"{text}[{', '.join(':' if i == axis else 'None' for i in range(rank))}]"
