"""What the launch path keeps from one launch to the next, and what it must not."""

import gc
import os
import signal
import sys
import threading
import weakref
from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from vector_add import add

import tilewright
from tilewright import comm, pto
from tilewright.forking import holds_off_forks, new_lock
from tilewright.native.executable import Parameter
from tilewright.runtime.buffers import buffer_of
from tilewright.runtime.storages import Storages

pytestmark = [pytest.mark.tilewright_check(False), pytest.mark.usefixtures("forgiving")]
STEP = tl.constexpr(1)


@pytest.mark.parametrize("within", [nullcontext, comm.Stream, tilewright.checking])
def test_launches_leave_nothing_behind(within):
    def blocks_after(count):
        for _ in range(count):
            add(x := np.ones(2000, np.float32), x, np.empty_like(x))
        gc.collect()
        return sys.getallocatedblocks()

    with within():
        before = blocks_after(50)
        assert blocks_after(300) - before < 100


def test_helper_threads_let_go_of_the_tensors(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_THREADS", "4")
    tilewright.activate()
    for _ in range(10):
        add(x := np.ones(1 << 20, np.float32), x, out := np.empty_like(x))
        assert (out == 2).all()
        gone, out = weakref.ref(out), None
        assert gone() is None


@pytest.mark.parametrize("dtype", [np.int8, np.float32, ml_dtypes.bfloat16])
def test_an_arrays_buffer_is_where_numpy_says(dtype):
    whole = np.zeros((6, 8), dtype, order="F")
    gapped = np.ndarray((3,), dtype, bytearray(64), strides=(16,))
    for owner, view in [(whole, whole), (whole, whole[::-2, 3:]), (whole, whole[2:2]), (gapped, gapped[1:])]:
        view.flags.writeable = view is whole
        low, high = np.lib.array_utils.byte_bounds(owner)
        assert buffer_of(view) == (low, high - low, view.ctypes.data - low, view is whole)


@pytest.mark.parametrize(
    ("spans", "sharers"),
    [
        ([(100, 8), (108, 8), (116, 8)], ()),
        ([(100, 8), (100, 8), (116, 8)], ()),
        ([(100, 8), (200, 8), (100, 8)], (0, 1, 2, 0)),
        ([(104, 8), (200, 8), (100, 8)], (0, 1, 2, 0)),
        ([(100, 99), (110, 8), (150, 8)], (0, 1, 0, 0)),
        ([(100, 8), (200, 8), (104, 0)], ()),
    ],
)
def test_only_a_shared_storage_that_is_written_makes_a_variant(spans, sharers):
    read, written = Parameter("f32", True, False, True), Parameter("f32", True, True, False)
    storages = Storages([read, Parameter("i32", False, False, False), read, written])
    first, *rest = ((*span, 0, True) for span in spans)
    assert storages.survey([first, 7, *rest]) == storages.survey([first, 7, *rest]) == (sharers, False)


def test_a_storage_is_huge_by_its_elements():
    survey = Storages([Parameter("f32", True, True, False)]).survey
    assert [survey([(64, 4 * count, 0, True)])[1] for count in (2**31 - 1, 2**31)] == [False, True]


def test_a_warm_launch_still_runs_hooks_and_sees_changed_globals(monkeypatch):
    @triton.jit
    def bump(x):
        tl.store(x, tl.load(x) + STEP)

    x, calls = np.zeros(1, np.int32), []
    bump[(1,)](x)
    bump.add_pre_run_hook(lambda *arguments, **named: calls.append(arguments))
    bump[lambda meta: (len(meta["x"]),)](x)
    assert x[0] == 2 and len(calls) == 1
    monkeypatch.setitem(globals(), "STEP", tl.constexpr(2))
    with pytest.raises(RuntimeError, match="STEP has changed"):
        bump[(1,)](x)


def test_cdiv_takes_all_that_tritons_does():
    assert triton.cdiv(7, 2) == triton.cdiv(tl.constexpr(7), 2) == triton.cdiv(7, y=2) == 4
    assert type(triton.cdiv(tl.constexpr(7), 2)) is int


def test_each_form_of_a_call_finds_its_parameters():
    @pto.jit
    def put(out: pto.ptr(pto.i32), a: pto.i32, K: pto.const_expr = 100, b: pto.i32 = 3):
        pto.store(K + 10 * a + b, out, 0)

    out = np.zeros(1, np.int32)
    calls = [((1,), {}, 113), ((1, 200, 2), {}, 212), ((), {"b": 4, "a": 5}, 154), ((), {"a": 4, "b": 5}, 145)]
    for arguments, named, expected in 2 * calls:
        put[1](out, *arguments, **named)
        assert out[0] == expected
    with pytest.raises(tilewright.TilewrightError, match="multiple values for argument 'a'"):
        put[1](out, 1, a=2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_a_compile_and_frees_the_locks_of_other_threads():
    lock, steps, has_begun, has_forked = new_lock(), [], threading.Event(), threading.Event()

    @holds_off_forks
    def compile_slowly():
        has_begun.set()
        has_forked.wait(0.1)
        steps.append("compiled")

    def work():
        with lock:
            compile_slowly()
            has_forked.wait()

    (thread := threading.Thread(target=work)).start()
    has_begun.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        holds_off_forks(os._exit)(0 if steps and lock.acquire(blocking=False) else 1)
    has_forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_compiled_kernel_takes_what_was_specialised_without_its_constexprs(chip):
    @triton.jit
    def fill(out, stride, unused, N: tl.constexpr):
        tl.store(out + tl.arange(0, N) * stride, 7)

    compiled, out = fill[(1,)](np.zeros(4, np.int32), 1, None, 4), np.zeros(4, np.int32)
    compiled[(1, 1, 1, 1)](out, 1, None)
    assert out.tolist() == [7] * 4
