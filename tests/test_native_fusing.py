"""Fused native code, against the same programs run one instruction at a time."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from conformance.cases import IS_EXHAUSTIVE
from overlapping_programs import ELEMENTS, generate
from pto_programs import TARGETS, Bench, compiled
from random_kernels.statements import generate as generate_triton

import tilewright
from tilewright import pto
from tilewright.native.cpu import CPUS, host_cpu
from tilewright.targets import Arch

pytestmark = pytest.mark.tilewright_check(enabled=False)
WIDE = replace(host_cpu(), lanes=CPUS["avx512"].lanes)


def global_memory_after(bench, seed, flag):
    memory, start, size = np.zeros(Bench.BYTES, np.uint8), Bench.GLOBAL_MEMORY, 4 * ELEMENTS
    for first, count in ((1024, 8192), (start, 2 * size)):
        memory[first : first + count] = np.random.default_rng([seed, first]).integers(256, size=count)
    bench.run(memory, [range(start, start + size), range(start + size, start + 2 * size), flag])
    return memory[start:]


@pytest.mark.parametrize("is_ragged", [False, True])
def test_tiles_that_overlap_give_the_same_bytes(is_ragged):
    routines = set()
    for seed in range(1000 if IS_EXHAUSTIVE else 20):
        cpu = WIDE if seed % 50 == 49 else host_cpu()
        plain, fused = (
            Bench(compiled(generate(seed, is_ragged), TARGETS[Arch.A5], cpu, fuses=fuses, verifies=False))
            for fuses in (False, True)
        )
        routines |= {name.split(".")[0] + ".store" * (".store" in name) for name in fused.executable.helpers}
        for flag in (0, 1):
            assert np.array_equal(*(global_memory_after(bench, seed, flag) for bench in (plain, fused))), seed
    assert routines >= {"chain", "distance", "distance.store"}


def routines_of(kernel):
    return [name for loaded in kernel._variants.loaded.values() for name in loaded.executable.helpers]


@triton.jit
def many_steps(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y = tl.load(x_ptr + offsets, mask=offsets < n), tl.load(y_ptr + offsets, mask=offsets < n)
    z = (x * y + x).to(tl.float32)
    z = tl.where(z > y, tl.exp(z) / (y + 2), tl.maximum(tl.log(z), -0.0)) + tl.minimum(x, y)
    tl.store(out_ptr + offsets, z * tl.sqrt(z * z), mask=offsets < n)


@pytest.mark.parametrize(("target", "dtype"), [("a2", "float16"), ("a5", "bfloat16"), ("a5", "float32")])
def test_every_rounding_is_kept(target, dtype):
    tilewright.activate(target, strict=True)
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    any_bits = rng.integers(256, size=(2, 30_000 * size), dtype=np.uint8).view(dtype)
    special = np.array([0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan, 86.5, -87.5, -103], dtype)
    pairs, ordinary = np.reshape(np.meshgrid(special, special), (2, -1)), rng.normal(0, 3, (2, 30_000)).astype(dtype)
    x, y = map(np.array, np.concatenate([any_bits, pairs, ordinary], axis=1))
    fused, plain = np.zeros_like(x), np.zeros_like(x)
    kernel = many_steps[(triton.cdiv(len(x), 1024),)](x, y, fused, len(x), BLOCK=1024)
    with tilewright.checking():
        many_steps[(triton.cdiv(len(x), 1024),)](x, y, plain, len(x), BLOCK=1024)
    assert any(name.startswith("chain.") and "texp" in name for name in routines_of(kernel))
    is_number = ~np.isnan(plain)
    assert np.array_equal(np.isnan(fused), ~is_number)
    assert fused[is_number].tobytes() == plain[is_number].tobytes()


@triton.jit
def swap_doubled(x_ptr, y_ptr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    x, y = tl.load(x_ptr + offsets), tl.load(y_ptr + offsets)
    tl.store(x_ptr + offsets, y * 2)
    tl.store(y_ptr + offsets, x * 2)


@triton.jit
def add_one(x_ptr, out_ptr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) + 1)


def test_a_load_keeps_what_a_later_store_overwrites(forgiving):
    x, y = np.arange(256, dtype=np.float32), -np.arange(256, dtype=np.float32)
    swap_doubled[(1,)](x, y, BLOCK=256)
    assert np.array_equal(x, -2 * np.arange(256)) and np.array_equal(y, 2 * np.arange(256))
    both = np.arange(320, dtype=np.float32)
    add_one[(1,)](both, both[64:], BLOCK=256)
    assert np.array_equal(both[64:], np.arange(256) + 1)


@pto.jit(mode="explicit")
def add_one_by_hand(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32)):
    tile = pto.alloc_tile([256], pto.f32, addr=0)
    pto.tile.load(pto.make_tensor_view(x, shape=[256]), tile)
    pto.pipe_barrier(pto.Pipe.ALL)
    pto.tile.adds(tile, 1.0, tile)
    pto.pipe_barrier(pto.Pipe.ALL)
    pto.tile.store(tile, pto.make_tensor_view(out, shape=[256]))


def test_the_arguments_of_an_explicit_kernel_may_overlap():
    both = np.arange(320, dtype=np.float32)
    add_one_by_hand[1](both, both[64:])
    assert np.array_equal(both[64:], np.arange(256) + 1)


@pto.jit(mode="explicit")
def doubles_then_shows_all(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32), n: pto.i32):
    """The last turn is short, and stores lanes that only the turn before has written."""
    x_view, out_view = (pto.make_tensor_view(pointer, shape=[512]) for pointer in (x, out))
    for start in range(0, n, 256):
        tile = pto.alloc_tile([256], pto.f32, addr=0, valid_shape=[min(256, n - start)])
        pto.tile.load(x_view, tile, offsets=[start])
        pto.tile.muls(tile, 2.0, tile)
        if start:
            pto.tile.store(pto.alloc_tile([256], pto.f32, addr=0), out_view, offsets=[start])
        else:
            pto.tile.store(tile, out_view, offsets=[start])


def test_a_short_tile_keeps_the_rest_of_a_whole_one(forgiving):
    x, out = np.arange(512, dtype=np.float32), np.zeros(512, np.float32)
    doubles_then_shows_all[1](x, out, 300)
    assert np.array_equal(out, 2 * np.r_[x[:300], x[44:256]])


@pto.jit(mode="explicit")
def shows_more_each_turn(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32), n: pto.i32):
    """Each turn stores more lanes than the last has doubled."""
    x_view, out_view = (pto.make_tensor_view(pointer, shape=[256]) for pointer in (x, out))
    whole, source = (pto.alloc_tile([256], pto.f32, addr=address) for address in (0, 1024))
    pto.tile.load(x_view, source)
    for count in range(64, n, 64):
        part = pto.alloc_tile([256], pto.f32, addr=0, valid_shape=[count])
        pto.tile.store(part, out_view, offsets=[0])
        pto.tile.adds(source, 1.0, whole)
        pto.tile.muls(whole, 2.0, pto.alloc_tile([256], pto.f32, addr=2048))
        pto.tile.muls(pto.alloc_tile([256], pto.f32, addr=1024, valid_shape=[count]), 2.0, part)


def test_a_valid_shape_is_another_in_the_next_iteration(forgiving):
    x, out = np.arange(256, dtype=np.float32), np.zeros(256, np.float32)
    shows_more_each_turn[1](x, out, 129)
    assert np.array_equal(out[:128], np.r_[2 * x[:64], x[64:128] + 1])


@pto.jit(mode="explicit")
def compares_a_hundred(x: pto.ptr(pto.f32), out: pto.ptr(pto.ui8)):
    """The lanes after the hundredth are ones that nothing needs."""
    whole, part = (pto.alloc_tile([256], pto.f32, addr=0, valid_shape=[count]) for count in (256, 100))
    mask = pto.alloc_tile([32], pto.ui8, addr=1024)
    pto.tile.load(pto.make_tensor_view(out, shape=[32]), mask)
    pto.tile.expands(-1.0, whole)
    pto.tile.abs(whole, whole)
    pto.tile.load(pto.make_tensor_view(x, shape=[100]), part)
    pto.tile.cmps(part, 2.0, mask, cmp_mode="ne")
    pto.tile.store(mask, pto.make_tensor_view(out, shape=[32]))


def test_lanes_past_a_comparison_leave_no_trace(forgiving):
    x, out = np.arange(100, dtype=np.float32) % 3, np.full(32, 0x5A, np.uint8)
    compares_a_hundred[1](x, out)
    assert np.array_equal(out, np.r_[np.packbits(x != 2, bitorder="little"), [0x5A] * 19])


FILLS_THEN = """
!tile = !pto.tile_buf<vec, 8x32xf32>
!whole = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<8x32xf32>
!deeper = !pto.partition_tensor_view<1x8x32xf32>
func.func @fills(%x: !pto.ptr<f32>, %count: i32) {
  %n = arith.index_cast %count : i32 to index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %one = arith.constant 1.0 : f32
  %start = arith.constant 0 : i64
  %view = pto.make_tensor_view %x, shape = [%c8, %c32], strides = [%c32, %c1] : !whole
  %part = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c8, %c32] : !whole -> !part
  %tile = pto.alloc_tile addr = %start : !tile
  pto.texpands ins(%one : f32) outs(%tile : !tile)
  pto.tneg ins(%tile : !tile) outs(%tile : !tile)
"""
LOADS_FEWER_ROWS_THAN_STATED = """
  %rows = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%n, %c32] : !whole -> !part
  pto.tload ins(%rows : !part) outs(%tile : !tile)
  pto.tstore ins(%tile : !tile) outs(%part : !part)
"""
LOADS_FEWER_ROWS_AT_ANOTHER_RANK = """
  %c5 = arith.constant 5 : index
  %rows = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c5, %c32] : !whole -> !deeper
  pto.tload ins(%rows : !deeper) outs(%tile : !tile)
  pto.tstore ins(%tile : !tile) outs(%part : !part)
"""
STEPS_BACK_BY_A_BOOLEAN = """
  %step = arith.constant 1024 : i64
  %holds = arith.cmpi sgt, %n, %c0 : index
  %sign = arith.extsi %holds : i1 to i64
  %back = arith.muli %sign, %step : i64
  %address = arith.addi %back, %step : i64
  %same = pto.alloc_tile addr = %address : !tile
  pto.tstore ins(%same : !tile) outs(%part : !part)
"""
WRAPS_IN_A_BYTE = """
  %step = arith.constant 1024 : i64
  %low = arith.constant 2 : i32
  %high = arith.constant 256 : i32
  %bit = arith.andi %count, %low : i32
  %sum = arith.addi %bit, %high : i32
  %byte = arith.trunci %sum : i32 to i8
  %slot = arith.extui %byte : i8 to i64
  %address = arith.muli %slot, %step : i64
  %same = pto.alloc_tile addr = %address : !tile
  pto.tstore ins(%same : !tile) outs(%part : !part)
"""


@pytest.mark.parametrize(
    ("ending", "loaded"),
    [
        (LOADS_FEWER_ROWS_THAN_STATED, 5),
        (LOADS_FEWER_ROWS_AT_ANOTHER_RANK, 5),
        (STEPS_BACK_BY_A_BOOLEAN, 0),
        (WRAPS_IN_A_BYTE, 0),
    ],
    ids=["view", "rank", "sign", "wrap"],
)
def test_a_fill_is_kept_for_a_reader_that_only_the_run_reveals(forgiving, tmp_path, ending, loaded):
    (path := tmp_path / "fills.pto").write_text(FILLS_THEN + ending + "return }")
    tilewright.load(path, insert_sync=True)[1](x := np.full((8, 32), 7, np.float32), 5)
    assert (x[:loaded] == 7).all() and (x[loaded:] == -1).all()


@pytest.mark.parametrize("example", ["add", "add_auto"])
def test_run_time_valid_shapes_and_addresses_are_fused(example):
    kernel = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "pto" / f"{example}.py"))["add_kernel"]
    x, y, out = np.random.default_rng(0).random((3, 10_000), np.float32)
    kernel[1](x.copy(), y.copy(), out, len(x))
    assert np.array_equal(out, x + y)
    routines = {".".join(name.split(".")[::3]) for name in routines_of(kernel.compile())}
    assert routines >= {"distance.load", "distance.store"}


def test_accesses_outside_an_allocation_are_still_caught():
    tilewright.activate(strict=True)
    whole, short, locked = np.zeros(256, np.float32), np.zeros(255, np.float32), np.zeros(256, np.float32)
    locked.flags.writeable = False
    for arguments, words in (((short, whole), "x_ptr"), ((whole, short), "out_ptr"), ((whole, locked), "read-only")):
        with pytest.raises(tilewright.TilewrightError, match=words):
            add_one[(1,)](*arguments, BLOCK=256)
    assert not locked.any()


@pytest.mark.parametrize("seed", range(35, 39))
def test_random_kernels_agree_when_fused(seed):
    tilewright.activate(("a2", "a5")[seed % 2], strict=True)
    disagreement = (program := generate_triton(seed)).disagreement(unchecked_too=True)
    assert disagreement is None, f"{disagreement}\n{program}"
