"""Kernels of 5,000 operations, in several shapes, compile in a time that is nearly linear and give the right result."""

import os
import tempfile
import time
from contextlib import nullcontext
from unittest import mock

import numpy as np
import triton
import triton.language as tl
from triton.language.extra.cann import extension

import tilewright
from tilewright import pto

SIZES = (500, 1250, 2500, 5000)
MOST_GROWTH = 2
"""Of the time for one operation, from the second size to the last. A quadratic pass makes it nearly 4."""
LANES = tl.constexpr(16)
jit = triton.jit(do_not_specialize=["n"])


@jit
def chain(x, out, n, STEPS: tl.constexpr):
    """Wide enough to be fused."""
    lanes = tl.arange(0, 8 * LANES)
    value = tl.load(x + lanes)
    for step in tl.static_range(STEPS):
        value = tl.maximum(value, step) + 1
    tl.store(out + lanes, value)


@jit
def transfers(x, out, n, STEPS: tl.constexpr):
    lanes = tl.arange(0, LANES)
    for step in tl.static_range(STEPS):
        tl.store(out + step * LANES + lanes, tl.load(x + step * LANES + lanes) + 1)


@jit
def walking_in_a_loop(x, out, n, STEPS: tl.constexpr):
    for _ in range(n):
        lanes = tl.arange(0, LANES)
        for _ in tl.static_range(STEPS):
            tl.store(out + lanes, tl.load(x + lanes, mask=lanes < n * STEPS * LANES, other=0) + 1)
            lanes += LANES


@jit
def live_values(x, out, n, STEPS: tl.constexpr):
    """Triton copies a tuple to add to it, so it grows by rows."""
    lanes = tl.arange(0, LANES)
    first = tl.load(x + lanes)
    values = ()
    for row in tl.static_range(0, STEPS, 25):
        part = ()
        for step in tl.static_range(row, row + 25):
            part += (first + step,)
        values += part
    for step in tl.static_range(STEPS):
        first = tl.maximum(first, values[STEPS - 1 - step])
    tl.store(out + lanes, first)


@jit
def branches(x, out, n, STEPS: tl.constexpr):
    lanes = tl.arange(0, LANES)
    value = tl.load(x + lanes)
    for step in tl.static_range(STEPS):
        if n > step:
            value = value * 2
        else:
            value = value + 1
    tl.store(out + lanes, value)


@jit
def one_sided_in_a_loop(x, out, n, STEPS: tl.constexpr):
    lanes = tl.arange(0, LANES)
    value = tl.load(x + lanes) * 2
    for turn in range(n):
        for step in tl.static_range(STEPS):
            if turn < step:
                value += 1
    tl.store(out + lanes, value)


@jit
def scalars(x, out, n, STEPS: tl.constexpr):
    total = n
    for step in tl.static_range(STEPS):
        total = (total ^ step) + n
    tl.store(out, total)


@jit
def products(x, out, n, STEPS: tl.constexpr):
    square = tl.arange(0, LANES)[:, None] * LANES + tl.arange(0, LANES)
    total = tl.zeros((LANES, LANES), tl.float32)
    for step in tl.static_range(STEPS):
        block = tl.load(x + step * LANES + square)
        total = tl.maximum(total, tl.dot(block, block))
    tl.store(out + square, total)


@jit
def stored_products(x, out, n, STEPS: tl.constexpr):
    square = tl.arange(0, LANES)[:, None] * LANES + tl.arange(0, LANES)
    for step in tl.static_range(STEPS):
        block = tl.load(x + step * LANES + square)
        tl.store(out + square, tl.dot(block, block))


@jit
def reductions(x, out, n, STEPS: tl.constexpr):
    lanes = tl.arange(0, LANES)
    value = tl.load(x + lanes)
    for _ in tl.static_range(STEPS):
        value += tl.max(value) - tl.max(value + 1) + 2
    tl.store(out + lanes, value)


@jit
def loops(x, out, n, STEPS: tl.constexpr):
    lanes = tl.arange(0, LANES)
    value = tl.load(x + lanes)
    for _ in tl.static_range(STEPS):
        for turn in range(n):
            value += tl.load(x + turn * LANES + lanes)
    tl.store(out + lanes, value)


@triton.jit
def searched(x, position, STEPS: tl.constexpr):
    for _ in tl.static_range(STEPS):
        while tl.load(x + position) > 8:
            position += 1
        position += 1
    return position


@jit
def searches(x, out, n, STEPS: tl.constexpr):
    tl.store(out, searched(x, n - 1, STEPS))


@jit
def searches_in_a_loop(x, out, n, STEPS: tl.constexpr):
    position = n - 1
    for _ in range(n):
        position = searched(x, position, STEPS)
    tl.store(out, position)


@jit
def branches_by_core(x, out, n, STEPS: tl.constexpr):
    """Each vector core has half of the rows of a product, which is 0."""
    square = tl.arange(0, LANES)[:, None] * LANES + tl.arange(0, LANES)
    block, core = tl.load(x + square), extension.sub_vec_id()
    rows = extension.extract_slice(tl.dot(block, block * 0), (core * 8, 0), (8, LANES), (1, 1))
    own = core * 8 * LANES + tl.arange(0, 8)[:, None] * LANES + tl.arange(0, LANES)
    value = rows + tl.load(x + own)
    for step in tl.static_range(STEPS):
        if n > step * (core + 1):
            value = value * 2
        else:
            value = value + 1
    tl.store(out + own, value)


@jit
def elements(x, out, n, STEPS: tl.constexpr):
    for step in tl.static_range(STEPS):
        tl.store(out + step, tl.load(x + step) + 1)


@pto.jit
def pto_chain(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32), n: pto.i32, STEPS: pto.const_expr):
    tile = pto.alloc_tile([16], pto.f32)
    pto.tile.load(pto.make_tensor_view(x, shape=[16]), tile, offsets=[0])
    for step in pto.static_range(STEPS):
        pto.tile.maxs(tile, float(step), tile)
        pto.tile.adds(tile, 1.0, tile)
    pto.tile.store(tile, pto.make_tensor_view(out, shape=[16]), offsets=[0])


@pto.jit
def pto_transfers(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32), n: pto.i32, STEPS: pto.const_expr):
    source, destination = (pto.make_tensor_view(pointer, shape=[STEPS * 16]) for pointer in (x, out))
    for step in pto.static_range(STEPS):
        tile = pto.alloc_tile([16], pto.f32)
        pto.tile.load(source, tile, offsets=[step * 16])
        pto.tile.adds(tile, 1.0, tile)
        pto.tile.store(tile, destination, offsets=[step * 16])


@pto.jit
def pto_branches(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32), n: pto.i32, STEPS: pto.const_expr):
    tile = pto.alloc_tile([16], pto.f32)
    pto.tile.load(pto.make_tensor_view(x, shape=[16]), tile, offsets=[0])
    for step in pto.static_range(STEPS):
        if n > step:
            pto.tile.muls(tile, 2.0, tile)
        else:
            pto.tile.adds(tile, 1.0, tile)
    pto.tile.store(tile, pto.make_tensor_view(out, shape=[16]), offsets=[0])


def _scalars(x, steps):
    total = 1
    for step in range(steps):
        total = (total ^ step) + 1
    return [total]


def _products(x, steps):
    blocks = [x[step * 16 :][:256].reshape(16, 16) for step in range(steps)]
    return np.array([(block @ block).ravel() for block in blocks])


SHAPES = {
    "a chain": (2, [chain, pto_chain], lambda x, steps: x[:16] + steps),
    "transfers": (7, [transfers, pto_transfers], lambda x, steps: x[: steps * 16] + 1),
    "masked transfers": (9, [walking_in_a_loop], lambda x, steps: x[: steps * 16] + 1),
    "live values": (2, [live_values], lambda x, steps: x[:16] + steps - 1),
    "branches": (4, [branches, one_sided_in_a_loop, pto_branches], lambda x, steps: x[:16] * 2 + steps - 1),
    "branches by core": (5, [branches_by_core], lambda x, steps: x[:256] * 2 + steps - 1),
    "reductions": (6, [reductions], lambda x, steps: x[:16] + steps),
    "loops": (6, [loops], lambda x, steps: x[:16] * (steps + 1)),
    "searches": (6, [searches, searches_in_a_loop], lambda x, steps: [steps]),
    "elements": (5, [elements], lambda x, steps: x[:steps] + 1),
    "scalars": (2, [scalars], _scalars),
    "products": (5, [products], lambda x, steps: _products(x, steps).max(axis=0)),
    "stored products": (7, [stored_products], lambda x, steps: _products(x, steps)[-1]),
}
"""The operations in a step, the kernels, and what they give."""


def _seconds(kernel, steps, model, tool):
    x = np.random.default_rng(0).integers(0, 8, steps * 16 + 256).astype(np.float32)
    out, started = np.zeros_like(x), time.process_time()
    with tool() as report:
        kernel[(1,)](x, out, 1, STEPS=steps)
    seconds, expected = time.process_time() - started, model(x, steps)
    assert np.array_equal(out[: len(expected)], expected), f"{kernel.__name__} is wrong with {steps} steps"
    assert report is None or not report.findings, report.findings[0]
    return seconds


def _grow(tool):
    results = []
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, TILEWRIGHT_CACHE_DIR=cache):
        for operations, kernels, model in SHAPES.values():
            for kernel in kernels:
                # The first makes the helpers.
                _, *seconds = (_seconds(kernel, size // operations, model, tool) for size in (50, *SIZES))
                results.append(f"{kernel.__name__} {'/'.join(f'{each:.1f}' for each in seconds)}")
                assert seconds[-1] / SIZES[-1] <= MOST_GROWTH * seconds[1] / SIZES[1], results[-1]
    return f"CPU seconds for {'/'.join(map(str, SIZES))} operations: {', '.join(results)}"


def long_kernels():
    return _grow(nullcontext)


def long_kernels_under_check():
    return _grow(tilewright.checking)
