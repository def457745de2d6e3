import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import triton
import triton.language as tl
from flash_attention import attention

import tilewright


def attended(seed):
    q, k, v = np.random.default_rng(seed).standard_normal((3, 5, 300, 64)).astype(np.float16)
    attention(q, k, v, out := np.empty_like(q))
    return out


def test_results_do_not_depend_on_the_threads(monkeypatch):
    results = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("TILEWRIGHT_THREADS", threads)
        tilewright.activate(strict=True)
        results.append(attended(0))
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_launches_from_several_threads_and_after_fork(forgiving):
    expected = [attended(seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(attended, range(6))), expected)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_array_equal(pool.map(attended, range(6)), expected)


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_program_can_wait_for_one_that_starts_later(monkeypatch, threads):
    @triton.jit
    def relay(counts):
        mine = counts + tl.program_id(0)
        while tl.load(mine + 1, volatile=True) == 0:
            pass
        tl.store(mine, tl.load(mine + 1) + 1)

    monkeypatch.setenv("TILEWRIGHT_THREADS", threads)
    tilewright.activate("a2", strict=True)
    counts = np.int32([0] * 48 + [1])
    relay[(48,)](counts)
    assert counts.tolist() == list(range(49, 0, -1))
