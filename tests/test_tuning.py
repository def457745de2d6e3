"""Autotuning, benchmarks, and the rest of the host side of the vendor's fork."""

import csv
import re
import threading
import time

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.ascend.testing import do_bench_npu
from triton.runtime import Autotuner
from triton.runtime.libentry import libentry, libtuner
from triton.tools import get_ascend_devices

import tilewright
from tilewright import settings


def data(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def grid_of(*pairs):
    return lambda meta: tuple(triton.cdiv(length, meta[name]) for length, name in pairs)


@triton.jit
def increment(x, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 3)
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + lanes, tl.load(x + lanes, lanes < n) + 1, lanes < n)


def blocks(*sizes):
    return [triton.Config({"BLOCK": size}) for size in sizes]


def scripted(*times):
    """A benchmark that gives these times, in turn."""
    remaining = iter(times)
    return lambda call, quantiles: (call(), next(remaining))[1]


def test_the_fastest_is_chosen_once_for_each_key(chip, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    tune = triton.autotune(blocks(16, 3, 64), ["n"], restore_value=["x"], do_bench=scripted(2, 1, 1, 2))
    kernel, x = tune(increment), np.zeros(100, np.float32)
    for n, best in ((100, 64), (50, 16), (100, 64)):
        kernel[grid_of((n, "BLOCK"))](x, n)
        assert kernel.best_config.kwargs == {"BLOCK": best}
    assert x.tolist() == [3] * 50 + [2] * 50
    assert capsys.readouterr().out.count("best config selected") == 2


def test_a_configuration_with_an_empty_grid_has_no_time_and_loses(forgiving):
    tuner = triton.autotune(blocks(128, 64), key=["n"])(increment)
    tuner[lambda meta: (64 // meta["BLOCK"],)](x := np.zeros(64, np.float32), 64)
    assert x.all()
    assert np.isnan(tuner.configs_timings[tuner.configs[0]]).all()


def test_reset_to_zero_takes_an_array(forgiving):
    x = np.full(40, 7, np.int32)
    triton.autotune(blocks(16, 64), ["n"], reset_to_zero=["x"])(increment)[grid_of((40, "BLOCK"))](x, n=40)
    assert (x == 1).all()


def test_configurations_that_do_not_fit_lose_in_silence(chip, capsys):
    x = np.zeros(100, np.float32)
    kernel = triton.autotune(blocks(1 << 17, 16), ["n"], restore_value=["x"], do_bench=scripted(1, 2))(increment)
    kernel[grid_of((100, "BLOCK"))](x, 100)
    assert kernel.best_config.kwargs == {"BLOCK": 16} and (x == 1).all() and "capacity" not in capsys.readouterr().err


def test_if_none_compiles_the_reason_is_raised(forgiving):
    configs = [triton.Config({"BLOCK": 3}, multibuffer=choice) for choice in (False, True)]
    with pytest.raises(triton.CompilationError, match="BLOCK != 3"):
        triton.autotune(configs, [])(increment)[(1,)](np.zeros(3, np.float32), 3)


@triton.jit
def softmax(out, x, n_rows, n_cols, COLS: tl.constexpr, SHARE: tl.constexpr, ROWS: tl.constexpr):
    for first in range(0, SHARE, ROWS):
        rows = tl.program_id(0) * SHARE + first + tl.arange(0, ROWS)[:, None]
        cols = tl.arange(0, COLS)[None, :]
        live = (rows < n_rows) & (n_cols > cols)
        powers = tl.exp(tl.load(x + rows * n_cols + cols, live, float("-inf")))
        tl.store(out + rows * n_cols + cols, powers / tl.sum(powers, 1)[:, None], live)


def test_tilings_are_made_from_the_source(chip):
    x, out = data(1001, 500), np.zeros((1001, 500), np.float32)
    kernel = triton.autotune([], ["n_rows", "n_cols"])(triton.heuristics({"COLS": lambda a: a["n_cols"]})(softmax))
    kernel[grid_of((1001, "SHARE"))](out, x, 1001, 500)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert (kernel.split_params, kernel.tiling_params) == ({"x": "SHARE"}, {"x": "ROWS"})
    assert kernel.low_dim_axes == kernel.reduction_axes == ["y"]
    assert 1 < len(kernel.configs) <= 3
    assert all(config.kwargs["SHARE"] % config.kwargs["ROWS"] == 0 for config in kernel.configs)


def test_a_fixed_grid_has_only_tiles_to_tune(forgiving):
    @triton.autotune([], ["m", "n"])
    @triton.jit
    def row_sums(out, x, m, n, M: tl.constexpr, N: tl.constexpr):
        for first in range(tl.program_id(0) * M, m, tl.num_programs(0) * M):
            rows, total = first + tl.arange(0, M), tl.zeros((M, N), tl.float32)
            for step in range(tl.cdiv(n, N)):
                cols = step * N + tl.arange(0, N)
                total += tl.load(x + rows[:, None] * n + cols[None, :], (rows < m)[:, None] & (cols < n)[None, :])
            tl.store(out + rows, total.sum(axis=-1), rows < m)

    x, out = data(77, 300), np.zeros(77, np.float32)
    row_sums[(4,)](out, x, 77, 300)
    np.testing.assert_allclose(out, x.sum(1), atol=1e-4)
    assert row_sums.tiling_params == {"x": "M", "y": "N"} and not row_sums.split_params
    assert row_sums.best_config.kwargs["N"] == 512, "a short reduction is done at once"


@triton.jit
def fill(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)


@pytest.mark.parametrize(
    "hints", [{"hints": {"split_params": {"x": "BLOCK"}}}, {"split_params": {"x": "BLOCK"}, "low_dims": ["x"]}]
)
def test_hints_say_what_the_source_does_not(forgiving, hints):
    x, grid = np.zeros(4096, np.int8), grid_of((4096, "BLOCK"))
    with pytest.raises(ValueError, match=r"Missing required arguments: \['BLOCK'\]"):
        triton.autotune([], ["n"])(fill)[grid](x, 4096)
    triton.autotune([], {"x": "n"}, **hints)(fill)[grid](x, 4096)
    assert x.all()


@pytest.mark.parametrize(
    ("key", "hints", "message"),
    [
        ({"q": "n"}, {}, "valid axis names"),
        ({"x": "n"}, {"low_dim_axes": "x"}, "must be a list"),
        ({"x": "n"}, {"split_params": {"y": "BLOCK"}}, "not in 'key': y"),
    ],
)
def test_bad_hints(key, hints, message):
    with pytest.raises(ValueError, match=message):
        triton.autotune([], key, hints=hints)(fill)


def test_libentry_above_and_below_a_tuner(forgiving):
    x, grid = np.zeros(40, np.float32), grid_of((40, "BLOCK"))
    tuner = libtuner(blocks(16, 64), ["n"], restore_value=["x"])
    compiled, constants = libentry()(tuner(increment))[grid](x, 40)
    assert compiled.name == "increment" and constants["BLOCK"] in (16, 64)
    tuner(libentry()(increment))[grid](x, 40)
    assert (x == 2).all()


def predicted_ms(function):
    with tilewright.profiling() as report:
        function()
    return sum(launch.time_us for launch in report.launches) / 1000


def incrementing(x, block, kernel=increment):
    return lambda: kernel[(triton.cdiv(x.size, block),)](x, x.size, block)


def test_do_bench_gives_the_predicted_time_of_one_call(chip, capsys):
    x = np.zeros(4096, np.float32)
    launch, bench = incrementing(x, 64), triton.testing.do_bench
    ms = pytest.approx(predicted_ms(launch), rel=1e-5)
    assert bench(launch) == bench(launch, return_mode="min") == bench(launch, quantiles=[0.5]) == ms
    assert bench(launch, return_mode="all") == [ms] and bench(launch, quantiles=[0.5, 0.2, 0.8]) == [ms] * 3
    assert capsys.readouterr().err.count(f"predicted for {settings.current().target.name}") == 1
    once, twice = do_bench_npu([launch, lambda: (launch(), launch())])
    assert once == do_bench_npu(launch) == ms and twice == pytest.approx(2 * once)


def test_a_function_is_called_once_and_once_more_to_be_checked(forgiving):
    x = np.zeros(4096, np.float32)
    with tilewright.checking() as report:
        triton.testing.do_bench(incrementing(x, 64))
    assert report.launches == 1 and (x == 2).all()
    with settings.muted():
        triton.testing.do_bench(incrementing(x, 64))
    assert (x == 3).all()


def test_a_function_without_kernels_is_timed_on_the_host_and_says_so(forgiving, capsys):
    median, least = triton.testing.do_bench(lambda: time.sleep(0.002), quantiles=[0.5, 0.2])
    assert median == least >= 2
    assert re.search(r"test_tuning.py:\d+ launches no compiled kernel", capsys.readouterr().err)


def test_the_least_predicted_time_wins(chip, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    x, sizes = np.zeros(1 << 17, np.float32), (16, 4096, 64)
    kernel = triton.autotune(blocks(*sizes, 3), ["n"])(increment)
    with tilewright.profiling() as report:
        kernel[grid_of((x.size, "BLOCK"))](x, x.size)
    assert (x == 1).all() and len(report.launches) == 1, "trials leave no mark"
    times = {config.kwargs["BLOCK"]: timing[0] for config, timing in kernel.configs_timings.items()}
    assert times == pytest.approx({size: predicted_ms(incrementing(x, size)) for size in sizes}, rel=1e-5)
    assert kernel.best_config.kwargs == {"BLOCK": 4096}
    out, err = capsys.readouterr()
    assert "predicted for" in err and re.search(r"predicted for \w+:\n +[\d.]+ us  BLOCK: 4096", out)
    assert "fails a static_assert  BLOCK: 3," in out


@triton.jit
def copy_once(x, out, done, BLOCK: tl.constexpr):
    if tl.load(done) == 0:
        tl.store(out + tl.arange(0, BLOCK), tl.load(x + tl.arange(0, BLOCK)))
        tl.store(done, 1)


@pytest.mark.parametrize("flag_type", [np.int32, np.float32])
def test_a_trial_never_marks_work_as_done_and_skips_it(forgiving, flag_type):
    x, out = data(16), np.zeros(16, np.float32)
    configs = [triton.Config({"BLOCK": 16}, multibuffer=choice) for choice in (False, True)]
    triton.autotune(configs, [])(copy_once)[(1,)](x, out, np.zeros(1, flag_type))
    np.testing.assert_array_equal(out, x)


def test_a_hook_sees_the_results_of_each_trial(forgiving):
    x, seen = np.zeros(64, np.float32), []
    kernel = triton.autotune(blocks(16, 64), [], post_hook=lambda named, exception: seen.append(named["x"][0]))
    kernel(increment)[grid_of((64, "BLOCK"))](x, 64)
    assert seen == [1, 2]


def test_another_chip_is_tuned_for_afresh():
    kernel, x = triton.autotune(blocks(16, 64), [], do_bench=scripted(1, 2, 2, 1))(increment), data(64)
    for target, best in (("a2", 16), ("a2", 16), ("a5", 64)):
        tilewright.activate(target)
        kernel[grid_of((64, "BLOCK"))](x, 64)
        assert kernel.best_config.kwargs == {"BLOCK": best}


def test_long_tuning_shows_progress(forgiving, monkeypatch, capsys):
    monkeypatch.setattr("tilewright.triton_backend.tuning.trials._QUIET_SECONDS", 0)
    triton.autotune(blocks(16, 64), [])(increment)[grid_of((64, "BLOCK"))](data(64), 64)
    lines = re.findall(r"autotuning increment: (\w+) configuration (\d) of 2", capsys.readouterr().err)
    assert lines == [("compiling", "1"), ("compiling", "2"), ("predicting", "1"), ("predicting", "2")]


def test_tritons_own_tuner_predicts_and_keeps_nothing_on_disk(chip, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    x = np.zeros(1 << 17, np.float32)
    for sizes, best in (((16, 4096), 4096), ((1 << 17, 16), 16)):
        kernel = Autotuner(increment, increment.arg_names, blocks(*sizes), ["n"], None, None, cache_results=True)
        kernel[grid_of((x.size, "BLOCK"))](x, x.size)
        assert kernel.best_config.kwargs == {"BLOCK": best}
    assert not list(tmp_path.iterdir())


def test_the_winners_profile_is_kept(forgiving, tmp_path):
    kernel = triton.autotune(blocks(16, 64), [], auto_prof_dir=tmp_path)(increment)
    kernel[grid_of((4096, "BLOCK"))](data(4096), 4096)
    (table,) = tmp_path.rglob("kernel_details.csv")
    (row,) = csv.DictReader(table.read_text().splitlines())
    assert float(row["Duration(us)"]) == pytest.approx(1000 * kernel.configs_timings[kernel.best_config][0], abs=1e-3)


def test_reinterpret_takes_an_array(forgiving):
    x = np.ones(5, np.float32)
    increment[(1,)](triton.reinterpret(x[1:], tl.int32), 4, 4)
    assert x.tolist() == [1, *[np.nextafter(np.float32(1), np.float32(2))] * 4]


def test_scripts_can_ask_for_the_chip(chip):
    assert get_ascend_devices.is_compile_on_910_95 == (chip == "a5")


def test_launch_options(forgiving):
    x = np.array([2**31 - 1] * 2, np.int32)
    ignored = {"stream": 0, "unit_flag": True, "compile_mode": "simd", "max_num_imprecise_acc_default": 0}
    ignored |= {"buf_slot_num_of_veccore": 1, "enable_dynamic_cv_pipeline": False}
    with pytest.raises(tilewright.TilewrightError, match="overflow"):
        increment[(1,)](x, 2, 2, debug=True, sanitize_overflow=True, **ignored)
    increment[(1,)](x, 2, 2, debug=True, **ignored)
    assert (x == -(2**31)).all()
    with pytest.raises(KeyError, match="unit_flags"):
        increment[(1,)](x, 2, 2, unit_flags=True)


def test_automatic_tiling_of_a_flattened_matrix(chip):
    @triton.autotune(configs=[], key=["rows", "cols"])
    @triton.jit
    def kernel(x, rows, cols, BLOCK: tl.constexpr):
        lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + lanes, lanes, lanes < rows * cols)

    kernel[lambda meta: (triton.cdiv(x.size, meta["BLOCK"]),)](x := np.zeros(4 * 50_000, np.int32), 4, 50_000)
    np.testing.assert_array_equal(x, np.arange(x.size))
    assert kernel.best_config.kwargs["BLOCK"] >= 1024


def test_a_warmup_leaves_the_tuning_of_another_thread_alone():
    def prune(configs, named, **constants):
        if warming.ident is None:
            warming.start()
            warming.join(0.5)
        return configs

    configs = [triton.Config({"BLOCK": size}) for size in (8, 16)]

    @triton.autotune(configs, key=[], prune_configs_by={"early_config_prune": prune})
    @triton.jit
    def fill(x, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), 1.0)

    fill.fn.warmup(x := np.zeros(16, np.float32), BLOCK=8, grid=(1,))
    warming = threading.Thread(target=lambda: fill.warmup(x, grid=(1,)))
    fill[(1,)](x)
    warming.join()
    assert x.sum() == fill.best_config.kwargs["BLOCK"]
