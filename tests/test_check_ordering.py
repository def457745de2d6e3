"""What the checker takes to order two accesses, within a core and between cores and programs."""

import numpy as np
import pytest
import triton
import triton.language as tl
import triton.language.extra.cann.extension as al
from checked import findings, found

import tilewright
from tilewright import pto

floats, words = pto.ptr(pto.f32), pto.ptr(pto.i32)


def zeros(count, dtype=np.float32):
    return np.zeros(count, dtype)


@pytest.mark.parametrize(
    ("chip", "program", "expected"),
    [
        ("a2", "load, abs", "pipe-hazard"),
        ("a2", "load, set MTE2 V, wait MTE2 V, abs", None),
        ("a2", "set MTE2 V, load, wait MTE2 V, abs", "pipe-hazard"),
        ("a2", "load, set MTE2 V, wait MTE2 V, store", "pipe-hazard"),
        ("a2", "load, set MTE2 V, wait MTE2 V, set V MTE3, wait V MTE3, store", None),
        ("a2", "load, set MTE2 S, wait MTE2 S, store", None),
        ("a2", "get, load", "pipe-hazard"),
        ("a2", "get, store", None),
        ("a2", "abs, abs", "pipe-hazard"),
        ("a5", "abs, abs", None),
        ("a2", "copy, abs", "pipe-hazard"),
        ("a5", "store, store", "pipe-hazard"),
        ("a5", "add, add", None),
        ("a5", "add, store", "pipe-hazard"),
        ("a2", "abs, barrier V, abs", None),
        ("a2", "abs, barrier V, store", "pipe-hazard"),
        ("a2", "abs, barrier ALL, store", None),
        ("a2", "store, copy, set V MTE2, wait V MTE2, load", "pipe-hazard"),
        ("a2", "set V S", "unpaired-flag"),
        ("a2", "wait V S", "deadlock"),
        ("a2", "set V S, set V S, wait V S, wait V S", "unpaired-flag"),
        ("a5", "take MTE2, load, release MTE2, take V, abs, release V", None),
        ("a5", "take MTE2, release MTE2, load, take V, abs, release V", "pipe-hazard"),
        ("a5", "take V", "unpaired-flag"),
    ],
)
def test_the_pipes_of_one_core(chip, program, expected):
    @pto.jit(mode="explicit", target=chip)
    def kernel(x: floats, out: floats):
        tile, result = pto.alloc_tile([8], pto.f32, addr=0), pto.make_tensor_view(out, [8])
        steps = {
            "load": lambda: pto.tile.load(pto.make_tensor_view(x, [8]), tile),
            "store": lambda: pto.tile.store(tile, result),
            "add": lambda: pto.tile.store(tile, result, atomic_type="atomic_add"),
            "abs": lambda: pto.tile.abs(tile, tile),
            "copy": lambda: pto.tile.abs(tile, pto.alloc_tile([8], pto.f32, addr=32)),
            "get": lambda: pto.store(pto.load(tile[0]), out, 16),
            "set": pto.set_flag,
            "wait": pto.wait_flag,
            "barrier": pto.pipe_barrier,
            "take": lambda pipe: pto.get_buf(pipe, 3),
            "release": lambda pipe: pto.rls_buf(pipe, 3),
        }
        for word, *pipes in map(str.split, f"load, barrier ALL, {program}".split(",")):
            steps[word](*pipes)

    assert {finding.kind for finding in findings(lambda: kernel[1](zeros(8), zeros(32)))} == {expected} - {None}


@pytest.mark.parametrize(("width", "expected"), [(5, []), (6, ["race store"])])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_neighbouring_blocks_of_columns(chip, width, dtype, expected):
    @triton.jit
    def kernel(out, width):
        rows, cols = tl.arange(0, 16)[:, None], tl.arange(0, 8)
        tl.store(out + rows * 41 + tl.program_id(0) * 5 + cols, 1, cols < width)  # store

    assert found(lambda: kernel[(8,)](zeros(16 * 41, dtype), width)) == expected


def test_one_race_among_many_programs_names_both_and_the_element(chip):
    @triton.jit
    def kernel(out):
        program = tl.program_id(0) + 100 * tl.program_id(1)
        tl.store(out + tl.where(program == 4321, 17, program), 1)

    (finding,) = findings(lambda: kernel[(100, 50)](zeros(5003)[3:]))
    assert "program (21, 43, 0) writes element 17 of out, which program (17, 0, 0) writes" in finding.message
    assert finding.count == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_race_is_one_finding_whichever_ran_first(chip, step):
    @triton.jit
    def kernel(x, y, out, step):
        program = tl.program_id(0)
        tl.store(x + program, 1)  # store
        tl.store(out + program, tl.load(y + (program + step + 4) % 4))  # load

    x = zeros(4)
    assert found(lambda: kernel[(4,)](x, x.view(), zeros(4), step)) == ["race load store"]
    assert found(lambda: kernel[(4,)](x, zeros(4), zeros(4), step)) == []


@pytest.mark.parametrize(
    ("fault", "expected"), [(None, []), ("relaxed", ["race"]), ("own lock", ["race"]), ("plain release", [])]
)
def test_a_lock_orders_what_it_guards(chip, fault, expected):
    @triton.jit
    def kernel(locks, total, FAULT: tl.constexpr):
        lock, lanes = locks + (tl.program_id(0) if FAULT == "own lock" else 0), tl.arange(0, 64)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total + lanes, tl.load(total + lanes) + 1)
        if FAULT == "plain release":
            tl.debug_barrier()
            tl.store(lock, 0)
        else:
            tl.atomic_xchg(lock, 0, sem="relaxed" if FAULT == "relaxed" else "release")

    assert found(lambda: kernel[(300,)](zeros(300, np.int32), zeros(64), fault)) == expected


def test_a_lock_around_cube_and_vector_work(chip):
    @triton.jit
    def kernel(x, total, lock):
        square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
        product = tl.dot(tl.load(x + square), tl.load(x + square))
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total + square, tl.load(total + square) + product)
        tl.atomic_xchg(lock, 0)

    assert found(lambda: kernel[(4,)](zeros(1024, np.float16), zeros(1024), zeros(1, np.int32))) == []


@pytest.mark.parametrize(
    ("wanted", "start", "expected"), [(3, 0, []), (2, 0, ["race sum part"]), (3, 3, ["race sum part"])]
)
def test_a_poll_learns_only_of_the_arrivals_that_it_needs(forgiving, wanted, start, expected):
    @triton.jit
    def kernel(parts, count, wanted):
        if tl.program_id(0) < 3:
            tl.store(parts + tl.program_id(0), 1)  # part
            tl.atomic_add(count, 1)
        else:
            while wanted + 0 * tl.num_programs(0) > tl.load(count):
                pass
            tl.store(parts + 3, tl.sum(tl.load(parts + tl.arange(0, 3))))  # sum

    assert found(lambda: kernel[(4,)](zeros(4), np.full(1, start, np.int32), wanted)) == expected


@triton.jit
def volatile_update(word, table):
    tl.store(word, tl.load(word, volatile=True) + 1)


@triton.jit
def two_stores_around_a_poll(word, table):
    if tl.program_id(0) == 1:
        tl.store(table, tl.load(word, volatile=True))
    else:
        tl.store(word, 1)


@triton.jit
def work_queue(word, table):
    while tl.atomic_add(word, 1) < 40:
        tl.store(table, tl.load(table) + 1)


@triton.jit
def search_while_written(word, table):
    if tl.program_id(0) == 0:
        tl.store(table + tl.arange(0, 64), tl.arange(0, 64))
    at = 0
    while tl.load(table + at) < 9:
        at += 1
    tl.atomic_max(word, at, sem="relaxed")


@triton.jit
def guess_and_swap(word, table):
    guess, is_done = tl.load(word), False
    while not is_done:
        seen = tl.atomic_cas(word, guess, 2 * guess + 1)
        is_done, guess = seen == guess, seen


@pytest.mark.parametrize(
    "kernel", [volatile_update, two_stores_around_a_poll, work_queue, search_while_written, guess_and_swap]
)
def test_what_resembles_a_poll_hides_no_race(forgiving, kernel):
    kinds = set(found(lambda: kernel[(3,)](zeros(1, np.int32), np.arange(64, dtype=np.int32))))
    assert kinds == (set() if kernel is guess_and_swap else {"race"})


@pytest.mark.parametrize(("last", "expected"), [(299, []), (298, ["race sum part"])])
def test_the_last_program_sums_what_the_others_left(chip, last, expected):
    @triton.jit
    def kernel(parts, count, out, last):
        tl.store(parts + tl.program_id(0), 1)  # part
        if tl.atomic_add(count, 1) == last:
            tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 300))))  # sum
            tl.store(count + 1, 0)

    assert found(lambda: kernel[(300,)](zeros(300), zeros(2, np.int32), zeros(1), last)) == expected


@pytest.mark.parametrize(("drains", "expected"), [(True, []), (False, ["race load store"])])
def test_a_signal_covers_only_what_was_drained(chip, drains, expected):
    @triton.jit
    def kernel(data, ready, out, DRAINS: tl.constexpr):
        if tl.program_id(0) == 1:
            tl.store(data + tl.arange(0, 8), 1)  # store
            if DRAINS:
                tl.debug_barrier()
            tl.store(ready, 1)
        else:
            while tl.load(ready) == 0:
                pass
            tl.store(out + tl.program_id(0), tl.sum(tl.load(data + tl.arange(0, 8))))  # load

    assert found(lambda: kernel[(3,)](zeros(8), zeros(1, np.int32), zeros(3), drains)) == expected


def test_atomics_race_only_with_plain_accesses(chip):
    @triton.jit
    def kernel(out, CLEARS: tl.constexpr):
        lanes = tl.arange(0, 8)
        if CLEARS and tl.program_id(0) == 0:
            tl.store(out + lanes, 0)  # clear
        tl.atomic_add(out + lanes, 1)  # add

    assert found(lambda: kernel[(500,)](zeros(8), False)) == []
    assert found(lambda: kernel[(500,)](zeros(8), True)) == ["race add clear"]


@pytest.mark.parametrize(("waits", "expected"), [(True, []), (False, ["race"])])
def test_a_triton_kernel_that_places_its_own_work(chip, waits, expected):
    @triton.jit
    def kernel(a, mail, out, WAITS: tl.constexpr):
        lanes = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        with al.scope(core_mode="vector"):
            al.sync_block_wait("cube", "vector", 1)
            if WAITS:
                al.sync_block_wait("cube", "vector", 0)
            tl.store(out + lanes, tl.load(mail + lanes) + 1)
            if not WAITS:
                al.sync_block_wait("cube", "vector", 0)
        with al.scope(core_mode="cube"):
            al.sync_block_set("cube", "vector", 1)
            tl.store(mail + lanes, tl.dot(tl.load(a + lanes), tl.load(a + lanes)))
            al.sync_block_set("cube", "vector", 0)

    assert found(lambda: kernel[(1,)](zeros(256), zeros(256), zeros(256), waits)) == expected


@pytest.mark.parametrize(("pipe", "expected"), [("MTE3", []), ("MTE2", ["race load store"])])
def test_a_cross_core_event_follows_the_pipe_that_it_names(chip, pipe, expected):
    @pto.jit(mode="explicit")
    def kernel(mail: floats):
        with pto.section("vector"):
            tile = pto.alloc_tile([8, 16], pto.f32, addr=0)
            pto.tile.expands(1.0, tile)
            pto.pipe_barrier("ALL")
            pto.tile.store(tile, pto.make_tensor_view(mail, [16, 16]), offsets=[8 * pto.get_subblock_idx(), 0])  # store
            pto.set_cross_flag(pipe, 0)
        with pto.section("cube"):
            for event in (0, 16)[: 1 + (chip == "a5")]:
                pto.wait_cross_flag("MTE2", event)
            matrix = pto.alloc_tile([16, 16], pto.f32, memory_space="mat", addr=0)
            pto.tile.load(pto.make_tensor_view(mail, [16, 16]), matrix)  # load

    assert found(lambda: kernel[1](zeros(256))) == expected


@pytest.mark.parametrize("barrier", ["hard", "soft", "event"])
@pytest.mark.parametrize(("left_out", "expected"), [(None, []), ("drain", ["race"]), ("second barrier", ["race"])])
def test_barriers_for_all_blocks(barrier, left_out, expected):
    def meet(counter):
        if barrier == "event":
            pto.set_cross_flag("MTE2", 2, ffts_mode=0)
            pto.wait_cross_flag("MTE2", 2)
        else:
            pto.syncall("aiv_only", workspace=counter if barrier == "soft" else None)

    @pto.jit(mode="explicit", target="a2")
    def kernel(x: floats, counter: words):
        tile, view, block = pto.alloc_tile([8], pto.f32, addr=0), pto.make_tensor_view(x, [32]), pto.get_block_idx()
        pto.tile.expands(1.0, tile)
        pto.pipe_barrier("ALL")
        for _ in range(3):
            pto.tile.store(tile, view, offsets=[8 * block])
            if left_out != "drain":
                pto.pipe_barrier("ALL")
            meet(counter)
            pto.tile.load(view, pto.alloc_tile([8], pto.f32, addr=32), offsets=[8 * ((block + 1) % 4)])
            pto.pipe_barrier("ALL")
            if left_out != "second barrier":
                meet(counter)

    assert found(lambda: kernel[4](zeros(32), zeros(16, np.int32))) == expected


@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [
        ("line fence", "", None),
        ("all fence", "", None),
        ("", "", "follow it with dcci and fence()"),
        ("fence", "", "follow it with dcci and fence()"),
        ("other fence", "", "follow it with dcci and fence()"),
        ("line", "", "with fence()"),
        ("fence line", "", "with fence()"),
        ("peek line fence", "", "add dcci of that address before the load"),
        ("peek line fence", "theirs", None),
        ("peek all fence", "", None),
    ],
)
def test_scalar_stores_need_a_flush_and_a_fence(chip, before, after, advice):
    @pto.jit(mode="explicit", kernel_kind="vector")
    def kernel(x: floats, out: floats):
        own, theirs = 16 * pto.get_block_idx(), 16 * (1 - pto.get_block_idx())
        steps = {
            "line": lambda: pto.dcci(pto.addptr(x, own + 5)),
            "other": lambda: pto.dcci(pto.addptr(x, 32)),
            "theirs": lambda: pto.dcci(pto.addptr(x, theirs)),
            "peek": lambda: pto.store(pto.load(x, theirs + 1), out, own),
            "all": pto.dcci,
            "fence": pto.fence,
        }
        if "peek" in before:
            steps["peek"]()
            pto.syncall("aiv_only")
        pto.store(1.0, x, own)
        for step in before.removeprefix("peek").split():
            steps[step]()
        pto.syncall("aiv_only")
        for step in after.split():
            steps[step]()
        pto.store(pto.load(x, theirs), out, own)

    helps = [finding.help for finding in findings(lambda: kernel[2](zeros(48), zeros(32)))]
    assert [advice in help for help in helps] == [True] * (advice is not None), helps


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize(("left_out", "expected"), [(None, []), ("writer's", ["race"]), ("reader's", ["race"])])
def test_a_poll_needs_a_flush_on_both_sides(chip, writer, left_out, expected):
    @pto.jit(mode="explicit", kernel_kind="vector")
    def kernel(ready: words):
        if pto.get_block_idx() == writer:
            pto.store(1, ready, 0)
            if left_out != "writer's":
                pto.dcci(ready)
        else:
            while pto.load(ready, 0) == 0:
                if left_out != "reader's":
                    pto.dcci(ready)

    assert found(lambda: kernel[2](zeros(16, np.int32))) == expected


def test_auto_mode_flushes_a_line_that_a_transfer_has_changed(chip):
    @pto.jit
    def kernel(x: floats):
        tile = pto.alloc_tile([8], pto.f32)
        for _ in range(2):
            tile.fill(pto.load(x, 1) + 1)
            pto.tile.store(tile, pto.make_tensor_view(x, [8]))

    assert found(lambda: kernel[1](zeros(8))) == []


def test_a_scalar_store_beside_another_cores_transfer(chip):
    @pto.jit
    def kernel(out: floats, at: pto.i32):
        if pto.get_block_idx() == 0:
            pto.store(1.0, out, at)  # scalar
        else:
            pto.tile.expands(1.0, tile := pto.alloc_tile([8], pto.f32))
            pto.tile.store(tile, pto.make_tensor_view(out, [8]))  # tile

    kinds = [found(lambda at=at: kernel[2](zeros(32), at)) for at in (7, 8, 16)]
    assert kinds == [["race tile scalar"], ["false-sharing tile scalar"], []]


def test_a_deadlock_says_who_waits_for_what():
    @triton.jit
    def kernel(flags):
        if tl.program_id(0) != 2:
            while tl.load(flags + 3) == 0:  # poll
                pass

    tilewright.activate("a2")
    (finding,) = findings(lambda: kernel[(60,)](zeros(4, np.int32)))
    assert (finding.kind, finding.related[0].message) == (
        "deadlock",
        "programs 0 to 1, 3 to 48: a vector core polls element 3 of flags",
    )
    assert finding.help == "program 2 finished; programs 49 to 59 can't start, as every core of the chip is taken"


def test_blocks_that_wait_at_different_barriers(chip):
    @pto.jit(kernel_kind="vector")
    def kernel(counter: words):
        if pto.get_block_idx() < 3:
            pto.syncall("aiv_only")  # hard
        else:
            pto.syncall("aiv_only", workspace=counter)  # soft

    assert found(lambda: kernel[5](zeros(16, np.int32))) == ["deadlock hard soft"]


def test_a_poll_with_an_empty_body_is_kept(chip):
    @pto.jit(target=chip)
    def kernel(flag: words):
        while pto.load(flag, 0) == 0:
            pass

    assert [finding.kind for finding in findings(lambda: kernel[1](zeros(16, np.int32)))] == ["deadlock"]


def test_a_long_loop_that_reads_memory_is_no_deadlock(chip):
    @triton.jit
    def kernel(x, out, n):
        total = 0
        while total < n:
            total += tl.load(x)
        tl.store(out, total)

    assert found(lambda: kernel[(1,)](np.ones(1, np.int32), zeros(1, np.int32), 1_000_000)) == []
