"""What a timing-only run may leave out."""

import linecache
from functools import partial

import numpy as np
import pytest
import triton
import triton.language as tl
from example_kernels import EXAMPLES

from tilewright import pto
from tilewright.dialects.common import location_of
from tilewright.dialects.control import functions, walk
from tilewright.dialects.pto import InstructionOp
from tilewright.passes.analysis.steering import skippable
from tilewright.perf.session import Profile
from tilewright.settings import current
from tilewright.variants import Variant

FLOATS, HALVES, INTEGERS = (np.zeros(4096, kind) for kind in (np.float32, np.float16, np.int32))


def parted(kernel):
    """The instructions that stay, and those that go."""
    gone = skippable(kernel, current().target.arch)
    return [op for op in walk(kernel) if isinstance(op, InstructionOp) and op not in gone], gone


def lowered(kernel, *arguments, storage=()):
    compiled = kernel.warmup(*arguments, grid=(1,))
    return functions(compiled._variants.stages(Variant(storage)).lowered("pto")[0])[0]


def marks(ops):
    """The comments on their source lines."""
    places = filter(None, map(location_of, ops))
    return {linecache.getline(place.file, place.line).partition("# ")[2].strip() for place in places} - {""}


def assert_as_marked(kernel):
    staying, gone = parted(kernel)
    assert marks(staying) == {"stays"} and marks(gone) == {"goes"}


def in_turn(*cases, first=0):
    """Each case on one chip, which keeps the file quick."""
    return [
        pytest.param(case, chip, id=f"{getattr(case, '__name__', case)}-{chip}")
        for number, case in enumerate(cases, first)
        for chip in [("a2", "a5")[number % 2]]
    ]


@pytest.mark.parametrize(("name", "chip"), in_turn("flash_attention", "matmul", "softmax"), indirect=["chip"])
def test_dense_kernels_lose_all_their_work(name, chip):
    kernel, arguments = EXAMPLES[name]
    staying, gone = parted(lowered(kernel, *arguments()))
    assert gone and not [op for op in staying if not op.results]


@triton.jit
def branches_on_a_sum(x, y, out, n):
    lanes = tl.arange(0, 256)
    for step in range(n):
        heavy = tl.exp(tl.load(y + step * 256 + lanes))  # goes
        tl.store(out + step * 256 + lanes, heavy)  # goes
        tl.debug_barrier()
        squares = tl.abs(tl.load(x + step * 256 + lanes))  # stays
        if tl.sum(squares) > 300:  # stays
            tl.store(out + lanes, 0.0)  # goes


@triton.jit
def gathers(indices, table, out, n):
    lanes = tl.arange(0, 64)
    rows = tl.load(indices + lanes) * 3  # stays
    picked = tl.load(table + rows)
    tl.store(out + lanes, tl.sqrt(picked))  # goes


@triton.jit
def converges(x, y, out, n):
    lanes = tl.arange(0, 64)
    error = tl.load(x + lanes)  # stays
    other = tl.load(y + lanes)  # goes
    while tl.max(error) > 1:  # stays
        error = error * 0.5  # stays
        other = other + error  # goes
    tl.store(out + lanes, other)  # goes


@triton.jit
def reads_back(x, scratch, out, n):
    lanes = tl.arange(0, 64)
    values = tl.abs(tl.load(x + lanes))  # stays
    tl.store(scratch + lanes, values)  # stays
    tl.debug_barrier()
    for step in range(tl.load(scratch + 5).to(tl.int32)):
        tl.store(out + step * 64 + lanes, values * 2)  # goes


@triton.jit
def counts(x, found, out, n):
    lanes = tl.arange(0, 64)
    values = tl.load(x + lanes)  # stays
    tl.store(found + lanes, (values * 4).to(tl.int32))  # stays
    tl.store(out + lanes, tl.exp(values))  # goes


@triton.jit
def branches_on_a_product(a, b, out, n):
    square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    left = tl.load(a + square)  # stays
    right = tl.load(b + square)  # stays
    product = tl.dot(left, right)  # stays
    if tl.max(product) > 10:
        tl.store(out + square, tl.exp(product))  # goes


@triton.jit
def prints(x, y, out, n):
    lanes = tl.arange(0, 8)
    tl.device_print("x", tl.load(x + lanes))  # stays
    tl.store(out + lanes, tl.load(y + lanes))  # goes


@triton.jit
def multiplies_paged_rows(table, a, out, n):
    lanes = tl.arange(0, 64)
    square = lanes[:, None] * 64 + lanes[None, :]
    for step in range(n):
        rows = tl.load(table + (step * 64 + lanes) // 16) * 64  # stays
        left = tl.load(a + rows[:, None] + lanes[None, :])
        product = tl.dot(left, tl.load(a + square))  # goes
        tl.store(out + square, tl.exp(product))  # goes


STEERED = {
    multiplies_paged_rows: (INTEGERS, HALVES, FLOATS),
    branches_on_a_sum: (FLOATS, FLOATS, FLOATS),
    gathers: (INTEGERS, FLOATS, FLOATS),
    converges: (FLOATS, FLOATS, FLOATS),
    reads_back: (FLOATS, FLOATS, FLOATS),
    counts: (FLOATS, INTEGERS, FLOATS),
    branches_on_a_product: (HALVES, HALVES, FLOATS),
    prints: (FLOATS, FLOATS, FLOATS),
}


@pytest.mark.parametrize(
    ("kernel", "chip"), in_turn(*STEERED, first=1) + in_turn(branches_on_a_product), indirect=["chip"]
)
def test_only_what_steers_stays(kernel, chip):
    assert_as_marked(lowered(kernel, *STEERED[kernel], 7))


def test_a_store_stays_if_another_argument_reads_it_back(forgiving):
    staying, _ = parted(lowered(branches_on_a_sum, FLOATS, FLOATS, FLOATS, 7, storage=(0, 1, 0, 3, 4, 5, 6)))
    assert "pto.texp" in {op.name for op in staying}


def assert_same_predictions(launch):
    both = []
    for timing_only in (True, False):
        with Profile(timing_only=timing_only).opened() as profile:
            launch()
        both.append([(each.time_us, each.busy, each.hbm_bytes, each.forms) for each in profile.predictions])
    assert both[0] and both[0] == both[1]
    return both[0][0][0]


def random_like(array, scale, seed):
    return (np.random.default_rng(seed).random(array.shape) * scale).astype(array.dtype)


@pytest.mark.parametrize(
    ("kernel", "chip"), in_turn(branches_on_a_sum, converges, reads_back, branches_on_a_product), indirect=["chip"]
)
def test_timing_only_predicts_the_same_where_data_steer(kernel, chip):
    def launch(scale):
        kernel[(1,)](*(random_like(array, scale, seed) for seed, array in enumerate(STEERED[kernel])), 7)

    small, large = (assert_same_predictions(partial(launch, scale)) for scale in (0.01, 4))
    assert small != large, "the data must matter for this test to mean anything"


@pytest.mark.parametrize(("name", "chip"), in_turn("layer_norm", "flash_attention"), indirect=["chip"])
def test_timing_only_predicts_the_same_for_the_examples(name, chip):
    kernel, arguments = EXAMPLES[name]
    assert_same_predictions(lambda: kernel[(1,)](*(np.copy(x) if np.ndim(x) else x for x in arguments())))


def test_a_later_launch_can_steer_by_integers(forgiving):
    def launch():
        found, out = np.zeros_like(INTEGERS), np.zeros_like(FLOATS)
        counts[(1,)](np.ones(64, np.float32), found, out, 7)
        branches_on_a_sum[(1,)](FLOATS.copy(), FLOATS.copy(), out, int(found[0]) + 3)

    assert_same_predictions(launch)


def test_the_arguments_of_a_hand_written_kernel_may_overlap(forgiving):
    @pto.jit(mode="explicit")
    def kernel(written: pto.ptr(pto.f32), read: pto.ptr(pto.f32)):
        tile, back = (pto.alloc_tile([1, 8], pto.f32, addr=address) for address in (0, 32))
        tile.fill(1.0)
        pto.tile.store(tile, pto.make_tensor_view(written, shape=[8]))
        pto.tile.load(pto.make_tensor_view(read, shape=[8]), back)
        if pto.load(back[0, 0]) > 0:
            pto.tile.exp(tile, tile)

    assert_same_predictions(lambda: kernel[1](x := np.zeros(8, np.float32), x))
