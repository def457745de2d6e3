"""The checker across ranks. Each fault is found whichever rank runs first, and its twin is clean."""

import numpy as np
import pytest
from checked import findings, found
from comm_kernels import floats, receive, send, words

import tilewright
from tilewright import comm, pto

ALL = pto.Pipe.ALL
seeds = pytest.mark.parametrize("seed", [None, 1, 2])


def on_ranks(rank, seed=None, ranks=2):
    return found(lambda: comm.launch(rank, ranks, seed=seed))


def row(pointer, length=8):
    return pto.make_tensor_view(pointer, [length])


def tile_at(address):
    return pto.alloc_tile([8], pto.f32, addr=address)


def ones(address):
    (tile := tile_at(address)).fill(1.0)
    pto.pipe_barrier(ALL)
    return tile


@pto.jit(mode="explicit")
def store_then_put(own: floats, inbox: floats, *, WAITS: pto.const_expr):
    pto.tile.store(ones(0), row(own))  # store
    if WAITS:
        pto.set_flag("MTE3", "MTE2", 2)
        pto.wait_flag("MTE3", "MTE2", 2)
    pto.comm.put(row(own), row(pto.comm.remote(inbox, 1 - pto.comm.rank())), tile_at(32))  # put


@pytest.mark.parametrize(("waits", "expected"), [(False, ["pipe-hazard put store"]), (True, [])])
def test_a_put_before_the_store_has_finished(waits, expected):
    assert on_ranks(lambda world: store_then_put[1](world.zeros(8), world.zeros(8), WAITS=waits)) == expected


@pto.jit(mode="explicit")
def exchange(inbox: floats, flags: words, count: pto.i32, *, FAULT: pto.const_expr = None, OP: pto.const_expr = "add"):
    rank, ranks, tile = pto.comm.rank(), pto.comm.num_ranks(), ones(0)
    for peer in range(ranks):
        pto.tile.store(tile, row(pto.comm.remote(inbox, peer) + 8 * rank))  # store
    if FAULT != "no drain":
        pto.pipe_barrier(ALL)
    for peer in range(ranks):
        pto.comm.notify(pto.comm.remote(flags, peer) + rank, 1, op=OP)
    pto.pipe_barrier(ALL)
    pto.comm.wait(row(flags, ranks - (FAULT == "one too few")), count, cmp="ge")  # wait
    for peer in range(ranks):
        pto.tile.load(row(inbox + 8 * peer), tile_at(32))  # load
        pto.pipe_barrier(ALL)


@seeds
@pytest.mark.parametrize("fault", [None, "no drain", "one too few"])
def test_data_that_is_read_before_its_signal(fault, seed):
    def rank(world):
        exchange[1](world.zeros(24), world.zeros(3, np.int32), 1, FAULT=fault)

    assert on_ranks(rank, seed, 3) == ["race load store"] * bool(fault)


@seeds
@pytest.mark.parametrize("op", ["set", "add"])
@pytest.mark.parametrize("between", ["nothing", "zeroing", "counting"])
def test_signals_that_are_left_from_an_earlier_run(between, op, seed):
    def rank(world):
        inbox, flags = world.zeros(16), world.zeros(2, np.int32)
        for run in (1, 2, 3):
            exchange[1](inbox, flags, run if between == "counting" else 1, OP="add" if between == "counting" else op)
            world.barrier()
            if between == "zeroing":
                flags[:] = 0
                world.barrier()

    assert on_ranks(rank, seed) == ["race load store wait"] * (between == "nothing")


def test_a_wait_that_zero_satisfies_is_not_taken_for_a_stale_signal():
    def rank(world):
        exchange[1](world.zeros(16), world.zeros(2, np.int32), 0)

    (finding,) = findings(lambda: comm.launch(rank, 2))
    assert "must follow pipe_barrier(ALL)" in finding.help and "on the 0 that" in finding.related[-1].message


def test_a_stale_signal_is_named_with_its_value():
    def rank(world):
        inbox, flags = world.zeros(16), world.zeros(2, np.int32)
        for _ in range(2):
            exchange[1](inbox, flags, 1, OP="set")
            world.barrier()

    finding, *_ = findings(lambda: comm.launch(rank, 2))
    assert finding.help.startswith("zero the signals") and "on the 1 that" in finding.related[-1].message


def test_the_cure_for_a_race_leaves_out_flushes_that_the_compiler_adds():
    @pto.jit
    def kernel(word: words, flag: words):
        pto.store(pto.comm.rank(), pto.comm.remote(word, 0))
        pto.comm.notify(flag)

    (finding,) = findings(lambda: comm.launch(lambda world: kernel[1](*(world.zeros(1, np.int32) for _ in "ab")), 2))
    assert finding.help.startswith("have one wait for a signal")


@seeds
@pytest.mark.parametrize(("barrier", "expected"), [(False, ["race load put"]), (True, [])])
def test_a_buffer_that_is_filled_again_too_soon(barrier, expected, seed):
    def rank(world):
        inbox, flag, out = world.zeros(8), world.zeros(1, np.int32), np.zeros(8, np.float32)
        for run in (1, 2):
            receive[1](inbox, flag, out, run) if world.rank else send[1](out, inbox, flag, 1)
            if barrier:
                world.barrier()

    assert on_ranks(rank, seed) == expected


@seeds
def test_what_a_rank_has_heard_it_passes_on_from_launch_to_launch(seed):
    def rank(world):
        inbox, spare, unheard, flag = world.zeros(8), world.zeros(8), *(world.zeros(1, np.int32) for _ in range(2))
        out = np.zeros(8, np.float32)
        if world.rank:
            receive[1](inbox, flag, out, 1)
        else:
            send[1](out, inbox, unheard, 2)
        if world.rank < 2:
            send[1](out, spare, flag, world.rank + 1)

    assert on_ranks(rank, seed, 3) == []


@pto.jit(mode="explicit")
def by_dma(x: floats, inbox: floats, flag: words, space: pto.ptr(pto.i8), *, FAULT: pto.const_expr):
    peer, session = 1 - pto.comm.rank(), pto.comm.AsyncSession(pto.alloc_tile([256], pto.i8, addr=64), space)
    first = pto.comm.get_async(row(pto.comm.remote(x, peer)), row(x + 8), session)  # get
    second = pto.comm.put_async(row(x), row(pto.comm.remote(inbox, peer)), session)  # put
    if FAULT != "read early":
        first.wait(session)
    pto.tile.load(row(x + 8), tile_at(0))  # fetched
    if FAULT not in ("signalled early", "left"):
        second.wait(session)
    if FAULT != "left":
        pto.comm.notify(pto.comm.remote(flag, peer), 1)
        second.wait(session)
        pto.comm.wait(flag, 1)
        pto.tile.load(row(inbox), tile_at(32))  # received


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, []),
        ("read early", ["race fetched get"]),
        ("signalled early", ["race received put"]),
        ("left", ["race put"]),
    ],
)
def test_an_async_copy_that_is_not_waited_for(fault, expected):
    def rank(world):
        by_dma[1](world.zeros(16), world.zeros(8), world.zeros(1, np.int32), np.zeros(1024, np.int8), FAULT=fault)

    assert on_ranks(rank) == expected


@pto.jit
def broadcast(x: floats, out: floats, root: pto.i32):
    group = pto.comm.ParallelGroup([row(pto.comm.remote(out, peer)) for peer in (0, 1)], root)
    pto.comm.broadcast(row(x), group, pto.alloc_tile([8], pto.f32))  # broadcast


@pytest.mark.parametrize(
    ("roots", "expected"),
    [({1: 1}, []), ({1: 0}, ["comm-misuse broadcast"]), ({0: 0, 1: 1}, ["comm-misuse broadcast"])],
)
def test_only_the_one_root_issues_a_collective(roots, expected):
    def rank(world):
        out = world.zeros(8)
        if world.rank in roots:
            broadcast[1](np.ones(8, np.float32), out, roots[world.rank])

    assert on_ranks(rank) == expected


def test_a_deadlock_shows_the_cycle():
    @pto.jit
    def kernel(flags: words):
        rank = pto.comm.rank()
        pto.comm.wait(flags + (1 - rank), 1)  # wait
        pto.comm.notify(pto.comm.remote(flags, 1 - rank) + rank, 1)  # notify

    (deadlock,) = findings(lambda: comm.launch(lambda world: kernel[1](world.zeros(2, np.int32)), 2))
    assert [note.message for note in deadlock.related] == [
        "rank 0, block 0: a vector core waits until element 1 of flags is == 1, but it is 0",
        "rank 1, block 0: a vector core waits until element 0 of flags is == 1, but it is 0",
        "a waiting core has yet to come to this signal",
    ]


def test_a_race_is_found_although_its_wrong_result_stops_a_rank_first():
    def rank(world):
        inbox, flag, out = world.zeros(8), world.zeros(1, np.int32), np.zeros(8, np.float32)
        send[1](out + 1, inbox, flag, 0) if world.rank else receive[1](inbox, flag, out, 0)
        assert world.rank or out.all()
        world.barrier()

    with pytest.raises(AssertionError), tilewright.checking() as report:
        comm.launch(rank, 2)
    assert [finding.kind for finding in report.findings] == ["race"]
