"""Very many launches, launches from several threads, and launches after fork."""

import gc
import itertools
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
import triton
import triton.language as tl
from _support import example

import tilewright
from tilewright import comm

LAUNCHES, STRETCHES = 100_000, 5
THREADS = 8
_salts = itertools.count(1)


@triton.jit
def _bump(x, n, STEP: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + lanes, tl.load(x + lanes, lanes < n) + STEP, lanes < n)


def _tuned():
    return triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 1024)], ["n"], restore_value=["x"])(_bump)


def _bumped(x, step=1):
    _bump[(triton.cdiv(len(x), 1024),)](x, len(x), step, 1024)
    return x


def _usage():
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([resident, len(gc.get_objects()), sys.getallocatedblocks(), threading.active_count()])


def _without_a_leak(launch, make=lambda: np.zeros(3000, np.float32)):
    """Each launch adds 1 to a counter, and to a tensor that is new."""
    counter, warming = make(), 1000

    def repeat(count):
        for _ in range(count // 2):
            launch(counter)
            launch(make())

    repeat(warming)
    # Counting the objects takes megabytes, which the allocator may keep.
    _usage(), _usage()
    usages, started = [_usage()], time.thread_time()
    for _ in range(STRETCHES):
        repeat(LAUNCHES // STRETCHES)
        usages.append(_usage())
    seconds = time.thread_time() - started
    resident, objects, blocks, threads = usages[-1] - usages[0]
    # A leak grows in every stretch. A helper thread takes its 2 MiB once, whenever a launch is first held up.
    steady = np.median(np.diff(usages, axis=0)[:, 0]) * STRETCHES
    result = (
        f"{LAUNCHES:,} launches in {seconds:.0f} s; growth: {resident / 1024:.0f} KiB resident "
        f"({steady / 1024:.0f} steady), {objects} objects, {blocks} of Python's blocks, {threads} threads"
    )
    assert steady < 8 * LAUNCHES and resident < 2**23, result
    assert max(objects, blocks) < LAUNCHES / 100 and threads <= 0, result
    return result, counter, (warming + LAUNCHES) // 2


def _counted(launch, *make, wait=lambda: None):
    result, counter, expected = _without_a_leak(launch, *make)
    wait()
    assert (counter == expected).all(), counter
    return result


def many_on_arrays():
    return _counted(_bumped)


def many_on_npu_tensors():
    import torch_npu  # noqa: F401

    return _counted(_bumped, lambda: torch.zeros(3000, device="npu"))


def many_on_a_stream():
    with comm.Stream() as stream:
        return _counted(_bumped, wait=stream.synchronize)


def many_under_check():
    with tilewright.checking() as report:
        result = _counted(_bumped)
    assert not report.findings and report.launches > LAUNCHES, report
    return result


def many_autotuned():
    kernel = _tuned()
    return _counted(lambda x: kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x), 1))


def many_of_pto():
    kernel, ones = example("pto/add_auto").add_kernel, np.ones(3000, np.float32)
    return _counted(lambda x: kernel[2](x, ones, x, len(x)))


@contextmanager
def _empty_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILEWRIGHT_CACHE_DIR"] = folder
        yield


def from_threads():
    """All start at once on an empty cache. Some kernels are the same for all, and some are each thread's own."""
    rounds, start, tuned, add = 200, threading.Barrier(THREADS), _tuned(), example("pto/add_auto").add_kernel

    def work(number):
        short, long = np.zeros(3000, np.float32), torch.zeros(1 << 18)
        start.wait()
        with comm.Stream() if number % 4 == 3 else nullcontext() as stream:
            for _ in range(rounds):
                _bumped(_bumped(short), step=number + 2)
                _bumped(long)
                add[2](short, np.ones_like(short), short, len(short))
                tuned[lambda meta: (triton.cdiv(len(short), meta["BLOCK"]),)](short, len(short), 1)
            if stream:
                stream.synchronize()
        assert (short == rounds * (number + 5)).all() and (long == rounds).all(), (number, short, long)

    sys.setswitchinterval(1e-4)
    with _empty_cache(), ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
    return f"{THREADS} threads, {THREADS * rounds * 5:,} launches from an empty cache, all exact"


def _in_a_child(work):
    if not (child := os.fork()):
        try:
            signal.alarm(120)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == 0, "a child hung" if status == -signal.SIGALRM else f"a child ended with {status}"


def after_fork():
    """While the parent's other threads compile, tune, allocate and launch. Each child does the same."""
    import torch_npu  # noqa: F401

    forks, tuned, is_over = 12, _tuned(), threading.Event()

    def compile_one():
        step = next(_salts)
        assert (_bumped(np.zeros(3000, np.float32), step) == step).all()

    def tune_one():
        x = np.zeros(3000 + next(_salts), np.float32)
        tuned[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x), 1)
        assert (x == 1).all()

    def launch_some():
        assert _bumped(torch.zeros(3000, device="npu")).cpu().numpy().all()
        with comm.Stream() as stream:
            x = _bumped(np.zeros(3000, np.float32))
        stream.synchronize()
        assert x.all() and _bumped(np.zeros(1 << 20, np.float32)).all()

    def repeat(work):
        while not is_over.is_set():
            work()

    works = compile_one, tune_one, launch_some
    with _empty_cache(), ThreadPoolExecutor(len(works)) as pool:
        busy = [pool.submit(repeat, work) for work in works]
        try:
            for _ in range(forks):
                time.sleep(0.1)
                _in_a_child(lambda: [work() for work in works])
        finally:
            is_over.set()
        for thread in busy:
            thread.result()
    return f"{forks} children compiled, tuned and launched, forked while {len(works)} threads did so"
