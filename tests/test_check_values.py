"""Undefined values, offsets that overflow and masked-off lanes are followed to where they matter."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from checked import findings, found
from example_kernels import EXAMPLES

import tilewright
from tilewright import pto
from tilewright.dialects.control import functions, walk
from tilewright.tools import Tool
from tilewright.variants import Variant

floats = pto.ptr(pto.f32)


def ones(count, dtype=np.float32):
    return np.ones(count, dtype)


@triton.jit
def use(x, out, n, HOW: tl.constexpr):
    """Of a 16 x 16 matrix, only the first n rows matter."""
    rows, cols = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    values, lanes = tl.load(x + rows * 16 + cols).to(tl.float32), rows * 16 + cols  # load
    if HOW == "mask":
        tl.store(out + lanes, tl.exp(values), rows < n)
    elif HOW == "where":
        tl.store(out + lanes, tl.where(rows < n, values, 0))
    elif HOW == "and":
        tl.store(out + lanes, 1, (lanes < n * 16) & (values > 0))
    elif HOW == "sum":
        tl.store(out + rows, tl.sum(values, 1, keep_dims=True), rows < n)
    elif HOW == "transpose":
        tl.store(out + lanes, values.T * 2, cols < n)
    elif HOW == "dot":
        tl.store(out + lanes, tl.dot(values * 2, tl.full((16, 16), 1, tl.float32)) + 1, rows < n)
    elif HOW == "scan":
        tl.store(out + lanes, tl.cumsum(values, 0), rows < n)
    elif HOW == "int64":
        tl.store(out + lanes, values.to(tl.int64) * lanes.to(tl.int64), rows < n)
    elif HOW == "address":
        tl.store(out + lanes, tl.load(x + (values.to(tl.int32) & 1), rows < n))
    elif tl.max(tl.where(rows < n, values, 0)) > 5:
        tl.store(out, 1)


@pytest.mark.parametrize(
    "how", ["mask", "where", "and", "sum", "transpose", "dot", "scan", "int64", "address", "branch"]
)
def test_undefined_lanes_count_only_if_they_reach_a_result(chip, how):
    x = torch.empty(256, device="npu")
    x[:83] = 1
    assert found(lambda: use[(1,)](x, ones(256), 5, how)) == []
    assert found(lambda: use[(1,)](x, ones(256), 6, how)) == ["uninitialized load"]


@triton.jit
def copy(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int8, torch.bool, torch.bfloat16])
def test_a_stored_value_that_looks_like_poison_is_defined(forgiving, dtype):
    def empty():
        return torch.empty(32, dtype=dtype, device="npu")

    poison, out = empty().clone(), torch.zeros(32, dtype=dtype, device="npu")
    assert found(lambda: copy[(1,)](empty(), out, 32)) == ["uninitialized"]
    assert found(lambda: copy[(1,)](empty().copy_(poison), out, 32)) == []
    assert found(lambda: (copy[(1,)](poison, x := empty(), 32), copy[(1,)](x, out, 32))) == []
    assert found(lambda: (copy[(1,)](poison, x := empty(), 16), copy[(1,)](x, out, 32))) == ["uninitialized"]


@pytest.mark.tilewright_check(False)
def test_a_launch_that_was_not_checked_writes_too(forgiving):
    out, whole, half = ones(32), torch.empty(32, dtype=torch.int32, device="npu"), torch.empty(32, device="npu")
    copy[(1,)](-ones(32, np.int32), whole, 32)
    copy[(1,)](ones(32), half, 16)
    assert (found(lambda: copy[(1,)](whole, out, 32)), found(lambda: copy[(1,)](half, out, 32))) == (
        [],
        ["uninitialized"],
    )


@pytest.mark.parametrize("atomic", [tl.atomic_add, tl.atomic_max])
def test_an_atomic_reads_what_it_updates(chip, atomic):
    @triton.jit
    def kernel(out):
        atomic(out + tl.arange(0, 8), 1)  # atomic

    assert found(lambda: kernel[(2,)](torch.empty(8, dtype=torch.int32, device="npu"))) == ["uninitialized atomic"]
    assert found(lambda: kernel[(2,)](torch.zeros(8, dtype=torch.int32, device="npu"))) == []


def test_a_counter_that_was_never_cleared(forgiving):
    @triton.jit
    def kernel(counter, out):
        tl.store(out + tl.program_id(0), tl.atomic_add(counter, 1))

    assert found(lambda: kernel[(2,)](torch.empty(1, dtype=torch.int32, device="npu"), ones(2))) == ["uninitialized"]


def test_random_numbers_read_as_bytes_are_defined(forgiving):
    x = torch.randn(2048, dtype=torch.float16, device="npu").view(torch.uint8)
    assert found(lambda: copy[(1,)](x, ones(4096, np.uint8), 4096)) == []


@pytest.mark.parametrize(("left", "expected"), [(3, []), (-3, ["bad-extent"])])
def test_a_view_of_what_is_left(chip, left, expected):
    @pto.jit(target=chip)
    def kernel(x: pto.ptr(pto.f32), left: pto.i32):
        part = pto.partition_view(pto.make_tensor_view(x, [64]), offsets=[0], sizes=[left])
        pto.tile.load(part, pto.alloc_tile([64], pto.f32, valid_shape=[3]))

    assert found(lambda: kernel[1](ones(64), left)) == expected


def test_a_block_inherits_no_tile_from_the_one_before(chip):
    @pto.jit
    def kernel(out: floats):
        tile = pto.alloc_tile([8], pto.f32)
        if pto.get_block_idx() == 0:
            pto.tile.expands(1.0, tile)
        pto.tile.store(tile, pto.make_tensor_view(out, [16]), offsets=[8 * pto.get_block_idx()])  # store

    assert (found(lambda: kernel[1](ones(16))), found(lambda: kernel[2](ones(16)))) == ([], ["uninitialized store"])


@pytest.mark.parametrize(("stored", "expected"), [(5, []), (6, ["uninitialized abs store"])])
def test_stale_lanes_outside_a_valid_region(chip, stored, expected):
    @pto.jit
    def kernel(out: floats, n: pto.i32, stored: pto.i32):
        source, result = pto.alloc_tile([8], pto.f32), pto.alloc_tile([8], pto.f32)
        pto.tile.expands(1.0, source)
        source.valid_shape = [n]
        pto.tile.abs(source, result)  # abs
        result.valid_shape = [stored]
        pto.tile.store(result, pto.make_tensor_view(out, [8]))  # store

    assert found(lambda: kernel[1](ones(8), 5, stored)) == expected


@pytest.mark.parametrize("instruction", ["gather", "scatter"])
def test_an_index_outside_its_tile(chip, instruction):
    @pto.jit
    def kernel(first: pto.i32):
        source, result, indices = (pto.alloc_tile([8], dtype) for dtype in (pto.f32, pto.f32, pto.i32))
        pto.tile.expands(1.0, source)
        pto.tile.ci(first, indices)
        getattr(pto.tile, instruction)(source, indices, result)  # indexed

    assert [found(lambda at=at: kernel[1](at)) for at in (0, 1, -1)] == [[], *[["out-of-bounds indexed"]] * 2]


@triton.jit
def offset_by(x, ids, out, big, n, HOW: tl.constexpr):
    rows, cols = tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
    if HOW == "counted":
        at = rows * big + cols  # arithmetic
    elif HOW == "loaded rows":
        at = tl.load(ids + rows) * big + cols  # arithmetic
    elif HOW == "loaded lanes":
        at = tl.load(ids + rows + 0 * cols) * big + cols % 3  # arithmetic
    elif HOW == "shifted":
        at = (rows << 30) + cols  # arithmetic
    elif HOW == "summed":
        total = 0
        for _ in range(n - 1):
            total += big  # arithmetic
        at = total + 0 * rows + cols
    tl.store(out + rows * 8 + cols, tl.load(x + at, rows < n))  # load


@pytest.mark.parametrize("how", ["counted", "loaded rows", "loaded lanes", "shifted", "summed"])
def test_an_overflow_counts_only_in_a_live_lane(chip, how):
    def launch(n):
        return found(
            lambda: offset_by[(1,)](ones(8), np.arange(4, dtype=np.int32), ones(32), 2**30, n, how), ignore=ignore
        )

    ignore = ["out-of-bounds", "scalar-fallback"]
    assert (launch(2), launch(3)) == ([], ["index-overflow arithmetic load"])


def test_a_hash_may_wrap(chip):
    @triton.jit
    def kernel(x, out, seed):
        lanes = tl.arange(0, 64)
        mixed = (lanes + seed * 1664525) * 1103515245
        tl.store(
            out + lanes, tl.load(x + (mixed >> 8 & 63)) + tl.load(x + (tl.randint(seed, lanes) & 1023) % 61) + mixed
        )

    assert found(lambda: kernel[(1,)](ones(64), ones(64), 123_456)) == []


def test_an_overflow_in_a_hand_written_kernel(chip):
    @pto.jit
    def kernel(x: floats, chunk: pto.i32):
        start = chunk * 1_048_576  # product
        pto.tile.load(pto.make_tensor_view(pto.addptr(x, start), [8]), pto.alloc_tile([8], pto.f32))  # load

    assert (found(lambda: kernel[1](ones(8), 0)), found(lambda: kernel[1](ones(8), 4096))) == (
        [],
        ["index-overflow product load"],
    )


@triton.jit
def masked(x, ids, out, n, HOW: tl.constexpr):
    lanes = tl.arange(0, 16)
    index = tl.load(ids + lanes)
    at = index if HOW == "lookup" or HOW == "lookup in a range" else lanes - 1 if HOW == "unequal" else lanes
    if HOW == "lookup":
        live = index >= 0
    elif HOW == "unequal":
        live = lanes != 0
    elif HOW == "range and more":
        live = (lanes < n) & (index >= 0)
    elif HOW == "either":
        live = (lanes < n) | (index > 100)
    else:
        live = lanes < n
    tl.store(out + lanes, tl.load(x + at, live))  # load


@pytest.mark.parametrize(
    ("how", "n", "warns"),
    [
        ("lookup", 16, True),
        ("unequal", 16, True),
        ("either", 8, True),
        ("range", 8, False),
        ("range and more", 8, False),
        ("lookup in a range", 8, False),
        ("either", 16, False),
    ],
)
def test_a_dead_lane_outside_the_tensor_warns_unless_the_mask_is_a_range(chip, how, n, warns):
    ids = np.array([0] * 15 + [-1], np.int32)
    assert found(lambda: masked[(1,)](ones(n), ids, ones(16), n, how)) == ["masked-lane load"] * warns


def test_a_scalar_fallback_is_reported_only_where_it_runs(forgiving):
    @triton.jit
    def kernel(out, is_wide):
        lanes = tl.arange(0, 8)
        if is_wide:
            tl.store(out + tl.program_id(0) * 8 + lanes, lanes.to(tl.int64) * lanes)

    assert findings(lambda: kernel[(3,)](ones(24), False), ignore=()) == []
    (finding,) = findings(lambda: kernel[(3,)](ones(24), True), ignore=())
    assert (finding.kind, finding.count) == ("scalar-fallback", 3) and "muli on i64" in finding.message


@pytest.mark.parametrize("name", ["layer_norm", "flash_attention"])
def test_probes_change_no_instruction_address_or_flag(name):
    tilewright.activate()
    kernel, arguments = EXAMPLES[name]
    compiled = kernel.warmup(*arguments(), grid=(1,))

    def program(tool):
        module, compilation = compiled._variants.stages(Variant(tool=tool)).lowered("pto")
        ops = (op for op in walk(functions(module)[0]) if op.name.startswith("pto.t") or "flag" in op.name)
        return [(op.name, op.attributes, op.operand_types) for op in ops], compilation.buffer_bytes

    assert program(Tool.CHECK) == program(Tool.NONE)


@pto.jit(mode="explicit")
def doubles_three_times(x: floats, out: floats, *, LAST: pto.const_expr):
    """The first two iterations are right, so the third finds its bytes remembered."""
    x_view, out_view = (pto.make_tensor_view(pointer, shape=[64]) for pointer in (x, out))
    for step in range(pto.get_block_num() + 2):
        is_last = step == 2
        address = 1024 if is_last and LAST == "elsewhere" else 0
        loaded = pto.alloc_tile(shape=[64], dtype=pto.f32, valid_shape=[32], addr=0)
        pto.tile.load(x_view, loaded, offsets=[0])  # load
        if not (is_last and LAST == "early"):
            pto.pipe_barrier(pto.Pipe.ALL)
        count = 64 if is_last and LAST == "longer" else 32
        source = pto.alloc_tile(shape=[64], dtype=pto.f32, valid_shape=[count], addr=address)
        result = pto.alloc_tile(shape=[64], dtype=pto.f32, valid_shape=[count], addr=512)
        pto.tile.add(source, source, result)  # add
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.tile.store(result, out_view, offsets=[0])  # store
        pto.pipe_barrier(pto.Pipe.ALL)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("right", []),
        ("elsewhere", ["uninitialized add store"]),
        ("longer", ["uninitialized add store"]),
        ("early", ["pipe-hazard add load"]),
    ],
)
def test_a_fault_in_a_late_iteration(chip, last, expected):
    assert found(lambda: doubles_three_times[1](ones(64), ones(64), LAST=last)) == expected
