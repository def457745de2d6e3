"""The FIFOs between a cube core and its vector cores."""

import numpy as np
import pytest
from conformance.directives import proves, refuses
from hand_written import failure, loaded, unordered

import tilewright
from tilewright import pto

F32, F16 = pto.ptr(pto.f32), pto.ptr(pto.f16)
SIZE = 32


def share(pointer, step, split, rows=SIZE):
    """This vector core's part of one of a series of matrices, or with no split all of it."""
    sizes = [rows // (1 + (split == 1)), SIZE // (1 + (split == 2))]
    corner = [pto.get_subblock_idx() * size if split == axis else 0 for axis, size in enumerate(sizes, 1)]
    return pto.partition_view(pto.make_tensor_view(pointer + step * rows * SIZE, [rows, SIZE]), corner, sizes)


def whole(view):
    return pto.partition_view(view, [0, 0], view.shape)


def shape_of(split):
    return [SIZE // (1 + (split == 1)), SIZE // (1 + (split == 2))]


def times(matrix, weights):
    """`matrix` is in L1."""
    right, left = (pto.alloc_tile([SIZE, SIZE], pto.f16, memory_space=space) for space in ("right", "left"))
    staged = pto.alloc_tile([SIZE, SIZE], pto.f16, memory_space="mat")
    product = pto.alloc_tile([SIZE, SIZE], pto.f32, memory_space="acc")
    pto.tile.load(share(weights, 0, 0), staged)
    pto.tile.mov(staged, right)
    pto.tile.mov(matrix, left)
    pto.tile.matmul(left, right, product)
    return product


def inputs(*leading, seed=0):
    random = np.random.default_rng(seed)
    x, w = (random.integers(-4, 5, (*axes, SIZE, SIZE)).astype(np.float16) for axes in (leading, ()))
    return x, w, np.zeros(x.shape, np.float32)


@pto.jit
def round_trip(
    x: F16, w: F16, out: F32, n: pto.i32, split: pto.const_expr, depth: pto.const_expr, lead: pto.const_expr
):
    """The vector cores send `lead` matrices ahead of the products that they take back. Sections are in the loop."""
    fifo = pto.pipe.bidirectional(id=0, slot_size=SIZE * SIZE * 4, slot_num=depth)
    first = pto.get_block_idx() * n
    with pto.section("cube"):
        fifo.init_cube()
    with pto.section("vector"):
        fifo.init_simd()
    for step in range(n + lead):
        with pto.section("vector"):
            if step < n:
                tile = pto.alloc_tile(shape_of(split), pto.f16)
                pto.tile.load(share(x, first + step, split), tile)
                fifo.v2c.push(tile, split)
            if step >= lead:
                entry = fifo.c2v.pop(split, shape=shape_of(split), dtype=pto.f32)
                pto.tile.store(entry, share(out, first + step - lead, split))
                fifo.c2v.free(split=split)
        with pto.section("cube"):
            if step < n:
                product = times(fifo.v2c.pop(split, shape=[SIZE, SIZE], dtype=pto.f16), w)
                fifo.v2c.free(split=split)
                fifo.c2v.push(product, split)


@proves("TPUSH", "TPOP", "TFREE")
@pytest.mark.parametrize(("split", "depth", "lead"), [(0, 2, 1), (1, 1, 0), (1, 5, 3), (2, 4, 2)])
@pytest.mark.tilewright_check(ignore="race")
def test_entries_arrive_in_order_both_ways(chip, split, depth, lead):
    kernel = round_trip.compile(split=split, depth=depth, lead=lead)
    for n in (0, 1, 4, 13):
        x, w, out = inputs(3 * n, seed=n)
        kernel[3](x, w, out, n)
        assert (out == x @ w).all()
    assert "pto.tpush_to_aic" in kernel.mlir_text() and "pto.sync" not in kernel.mlir_text()
    # With no split, both vector cores of A2 store the same bytes.
    assert not [problem for problem in unordered(kernel, n=13) if split or "vector1" not in problem]


@refuses("TPUSH")
def test_a_full_fifo_holds_its_producer_back(chip):
    x, w, out = inputs(9)
    words = "waits for room in a FIFO of 2"
    assert len(failure(lambda: round_trip[1](x, w, out, 9, split=1, depth=2, lead=8), "deadlock", words)) == 2


@pto.jit
def one_way(
    x: F16, w: F16, out: F32, rows: pto.i32, pushes: pto.i32, pops: pto.i32, frees: pto.i32, slot: pto.const_expr = 4096
):
    fifo = pto.pipe.c2v(id=3, slot_size=slot, slot_num=2)
    with pto.section("cube"):
        fifo.init_cube()
        matrix = pto.alloc_tile([SIZE, SIZE], pto.f16, memory_space="mat")
        for step in range(pushes):
            pto.tile.load(share(x, step, 0), matrix)
            product = times(matrix, w)
            product.valid_shape = [rows, SIZE]
            fifo.push(product, 1)  # push
    with pto.section("vector"):
        fifo.init_simd()
        for step in range(pops):
            entry = fifo.pop(1, valid_shape=[rows // 2, SIZE], shape=shape_of(1), dtype=pto.f32)  # pop
            pto.tile.store(entry, share(out, step, 1, rows))
            for _ in range(frees):
                fifo.free(split=1)  # free


@pytest.mark.parametrize("rows", [2, 10, 32])
def test_only_the_valid_region_travels(chip, rows):
    (x, w, _), out = inputs(5), np.zeros((5, rows, SIZE), np.float32)
    one_way[1](x, w, out, rows, 5, 5, 1)
    assert (out == (x @ w)[:, :rows]).all()
    assert not unordered(one_way.compile(), rows=rows, pushes=5, pops=5, frees=1)


@refuses("TPOP")
def test_a_fifo_that_is_never_satisfied_is_a_deadlock(chip):
    arguments = (*inputs(4), SIZE)
    assert failure(lambda: one_way[1](*arguments, 1, 2, 1), "deadlock", "a FIFO that is empty") == ["pop"]
    assert failure(lambda: one_way[1](*arguments, 2, 1, 1), "deadlock", "has finished, and waits") == ["push"]
    assert failure(lambda: one_way[1](*arguments, 1, 1, 1, slot=1024), "capacity", "slots of 1 KiB") == ["push"]


@refuses("TFREE")
def test_on_a5_each_entry_is_freed_once():
    tilewright.activate("a5", strict=True)
    arguments = (*inputs(4), SIZE)
    assert failure(lambda: one_way[1](*arguments, 4, 4, 0), "deadlock") == ["push", "pop"]
    assert failure(lambda: one_way[1](*arguments, 4, 4, 2), "illegal", "more entries than it has popped") == ["free"]


def test_on_a5_an_entry_that_is_used_after_its_free_is_a_race():
    @pto.jit(target="a5")
    def kernel(x: F16, w: F16, out: F32):
        fifo = pto.pipe.c2v(id=0, slot_size=SIZE * SIZE * 4, slot_num=1)
        with pto.section("cube"):
            fifo.init_cube()
            pto.tile.load(share(x, 0, 0), matrix := pto.alloc_tile([SIZE, SIZE], pto.f16, memory_space="mat"))
            for _ in range(2):
                fifo.push(times(matrix, w), 1)
        with pto.section("vector"):
            fifo.init_simd()
            for step in range(2):
                entry = fifo.pop(1, shape=shape_of(1), dtype=pto.f32)
                fifo.free(split=1)
                pto.tile.store(entry, share(out, step, 1))

    with tilewright.checking() as report:
        kernel[1](*inputs(2))
    assert [(x.kind, x.help.startswith("free a FIFO's entry only after")) for x in report.findings] == [("race", True)]


@proves("TALLOC")
@pytest.mark.parametrize("split", [1, 2])
def test_entries_can_be_views_of_global_memory(chip, split):
    @pto.jit
    def kernel(x: F16, w: F16, out: F32, slots: F32):
        fifo = pto.pipe.c2v(id=0, slot_num=3, gm_slot_tensor=pto.make_tensor_view(slots, [SIZE, SIZE]))
        with pto.section("cube"):
            fifo.init_cube()
            matrix = pto.alloc_tile([SIZE, SIZE], pto.f16, memory_space="mat")
            for step in range(7):
                pto.tile.load(share(x, step, 0), matrix)
                slot = fifo.alloc(split)
                pto.tile.store(times(matrix, w), whole(slot))
                fifo.push(slot, split)
        with pto.section("vector"):
            fifo.init_simd()
            tile = pto.alloc_tile(shape_of(split), pto.f32)
            for step in range(7):
                slot = fifo.pop(split)
                pto.tile.load(whole(slot), tile)
                fifo.free(slot, split)
                pto.tile.store(tile, share(out, step, split))

    (x, w, out), slots = inputs(7), np.zeros((3, SIZE, SIZE), np.float32)
    kernel[1](x, w, out, slots)
    assert (out == x @ w).all() and (slots == out[[6, 4, 5]]).all()
    assert not unordered(kernel.compile())


TWO_FUNCTIONS = """!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!half = !pto.tile_buf<vec, 8x16xf32>
func.func @both(%slots: !pto.ptr<f32>) attributes {pto.entry} {
  call @cube(%slots) : (!pto.ptr<f32>) -> ()
  call @vector(%slots) : (!pto.ptr<f32>) -> ()
  return
}
func.func private @cube(%slots: !pto.ptr<f32>) attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
  %ring = pto.import_reserved_buffer {name = "ring", peer_func = @vector} -> i32
  %fifo = pto.initialize_l2g2l_pipe {dir_mask = 1, slot_size = 1024, slot_num = 4}
    (%slots : !pto.ptr<f32>, %ring : i32) -> !pto.pipe
  %product = pto.alloc_tile : !acc
  pto.tpush(%product, %fifo : !acc, !pto.pipe) {split = 1}
  return
}
func.func private @vector(%slots: !pto.ptr<f32>) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %ring = pto.reserve_buffer {name = "ring", size = 4096, location = <vec>, auto = true} -> i32
  %fifo = pto.initialize_l2g2l_pipe {dir_mask = 1, slot_size = 1024, slot_num = 4 }
    (%slots : !pto.ptr<f32>, %ring : i32) -> !pto.pipe
  %entry = pto.declare_tile -> !half
  pto.tpop(%entry, %fifo : !half, !pto.pipe) {split = 1 }
  pto.texp ins(%entry : !half) outs(%entry : !half)
  pto.tfree(%fifo : !pto.pipe) {split = 1 }
  return
}"""


@pytest.mark.tilewright_check(ignore="uninitialized")
def test_the_ends_may_be_two_functions_and_survive_export(chip, tmp_path):
    exported = loaded(tmp_path, TWO_FUNCTIONS, insert_sync=True).mlir_text()
    kernel, slots = loaded(tmp_path, exported), np.zeros((4, 256), np.float32)
    kernel[1](slots)
    # Nothing was multiplied, so the poison in L0C is what travels.
    assert np.isnan(slots[0]).all() and not slots[1:].any()
    assert not unordered(kernel)


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("slot_num = 4 }", "slot_num = 8}", "illegal", "the two ends of a FIFO disagree"),
        ("slot_num = 4 }", "slot_num = 4, flag_base = 2}", "deadlock", "opens the other end"),
        ("slot_num = 4 }", "slot_num = 4, nosplit = true}", "illegal", "split must be 0"),
        ("{split = 1 }", "{split = 0}", "illegal", "must all be split, or none"),
        ("{split = 1 }", "{split = 3}", "syntax", "split runs from 0 to 2"),
        ("dir_mask = 1", "dir_mask = 2", "illegal", "carries nothing to the vector core"),
        ("size = 4096", "size = 256", "capacity", "runs past the 256 bytes"),
        ("<vec>, auto", "<mat>, auto", "illegal", "must be in UB, not L1"),
        ('"ring", size', '"other", size', "illegal", 'a buffer named "ring"'),
    ],
)
@pytest.mark.tilewright_check(ignore="uninitialized")
def test_a_misdeclared_fifo_is_refused(tmp_path, old, new, kind, words):
    assert failure(
        lambda: loaded(tmp_path, TWO_FUNCTIONS.replace(old, new))[1](np.zeros(1024, np.float32)), kind, words
    )


@refuses("TALLOC")
def test_only_a_fifo_of_views_has_slots_to_allocate(chip):
    @pto.jit
    def kernel():
        fifo = pto.pipe.c2v(id=0, slot_size=1024)
        with pto.section("cube"):
            fifo.init_cube()
            fifo.alloc()  # here

    assert failure(kernel.compile, "language", "gm_slot_tensor") == ["here"]


def test_an_event_on_an_id_of_a_fifo_is_warned_of(chip):
    @pto.jit
    def kernel(event: pto.const_expr):
        fifo = pto.pipe.c2v(id=0, slot_size=1024)  # fifo
        with pto.section("cube"):
            fifo.init_cube()
        with pto.section("vector"):
            fifo.init_simd()
            pto.wait_cross_flag("MTE2", event)  # wait

    kernel.compile(event=1)
    assert failure(lambda: kernel.compile(event=0), "unpaired-flag", "the ids 0 to 1")[0] == "wait"
