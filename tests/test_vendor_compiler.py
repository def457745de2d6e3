"""`check --vendor`, with the real compiler and with tools that misbehave."""

import importlib.util
import json
import os
import re
import signal
import time
from pathlib import Path

import commands
import numpy as np
import pytest
import triton
import triton.language as tl
from vendor_tools import require_compiler, submitted

import tilewright
from tilewright import pto
from tilewright.cli.judging import judged
from tilewright.diagnostics import Location
from tilewright.export.vendor import find_compiler, judge, time_limit
from tilewright.targets import Arch, Space, find_target

A2, A5 = find_target("a2"), find_target("a5")
LOWERS = "mkdir temps; echo hacc.entry > temps/module.hivm.opt.mlir\n"
ACCEPTS = LOWERS + "echo '[ERROR] Cannot find hivmc under $PATH'; exit 1"
SCRIPT = (
    commands.PREAMBLE
    + """
@triton.jit
def double(x, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i) * 2)

for block in map(int, sys.argv[1:]):
    double[(1,)](np.ones(block, np.float32), block)
"""
)


@triton.jit
def double(x, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i) * 2)


def launched(block, **options):
    with submitted() as kernels:
        double[(1,)](np.ones(block, np.float32), block, **options)
    (kernel,) = kernels
    return kernel


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Puts a shell script on the PATH as the compiler. `$HERE` is a folder that outlasts it."""

    def install(body, name="bishengir-compile"):
        (tool := tmp_path / name).write_text(f"#!/bin/sh\nHERE='{tmp_path}'\n{body}\n")
        tool.chmod(0o755)
        return tool

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    tilewright.activate("a2")
    return install


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid_file):
    try:
        return Path("/proc", pid_file.read_text().strip(), "stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("target", [A2, A5], ids=["a2", "a5"])
def test_the_real_compiler_accepts_a_kernel_and_rejects_an_oversized_one(target, tmp_path):
    require_compiler()
    (script := tmp_path / "核 k.py").write_text(SCRIPT)
    result = commands.tilewright("check", "--vendor", "--target", target.name, "--json", "-", script, 256, 256, 65536)
    report = json.loads(result.stdout)
    figures = [(x["variant"], x["verdict"], x["ub_bytes"], x["fitted"]) for x in report["vendor"]]
    assert figures == [("*fp32, BLOCK=256", "accepted", 1024, False), ("*fp32, BLOCK=65536", "rejected", 262144, True)]
    assert f"double(*fp32, BLOCK=256) on {target.name}: accepted; UB 1 KiB (Tilewright: 1 KiB)" in result.stderr
    (finding,) = (x for x in report["findings"] if x["kind"] == "vendor-rejects")
    assert (finding["file"], finding["line"], finding["severity"], result.returncode) == (str(script), 7, "warning", 0)
    assert f"needs 256 KiB of UB; {target.name} has {target.capacity[Space.UB] // 1024} KiB" in finding["message"]


@pytest.mark.parametrize("target", [A2, A5], ids=["a2", "a5"])
def test_an_error_of_the_real_compiler_has_its_source_line(target, forgiving):
    require_compiler()
    kernel = launched(256)._replace(target=target.name)
    _, (finding,) = judged(kernel._replace(linalg=re.sub(r"arith.mulf (%\w+), %\w+", r"math.cbrt \1", kernel.linalg)))
    assert "failed to legalize operation 'math.cbrt'" in finding.message
    assert finding.notes[0].location.text == "tl.store(x + i, tl.load(x + i) * 2)"


def test_a_layout_failure_on_a5_has_its_reason_and_line(forgiving):
    @triton.jit
    def kernel(x, where, out):
        i = tl.arange(0, 64)
        tl.store(out + i, tl.gather(tl.load(x + i), (tl.load(where + i) % 64).to(tl.int32), 0))

    require_compiler()
    tilewright.activate("a5")
    words = np.zeros(64, np.uint32)
    (complaint,) = judge(kernel.warmup(words, np.zeros(64, np.uint8), words, grid=(1,)).asm["linalg"], A5).errors
    assert "Layout Analysis Failure at" in complaint.message and "tl.gather" in complaint.location.text


def test_multibuffer_reaches_the_real_compiler(forgiving):
    @triton.jit
    def rows(x, y, n):
        for row in range(n):
            i = row * 256 + tl.arange(0, 256)
            tl.store(y + i, tl.load(x + i))

    require_compiler()
    with submitted() as kernels:
        for multibuffer in (None, False):
            rows[(1,)](np.ones(512, np.float32), np.ones(512, np.float32), 2, multibuffer=multibuffer)
    entries = [judged(kernel)[0] for kernel in kernels]
    assert [(x.variant, x.ub_bytes) for x in entries] == [("*fp32", 2048), ("*fp32, multibuffer=False", 1024)]


def test_launch_options_become_flags(fake, tmp_path, monkeypatch):
    fake(f'echo "$@" > $HERE/flags; {ACCEPTS}')
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    judged(launched(256, unit_flag=True, tile_mix_cube_loop=4, enable_vf_fusion=True, num_warps=8))
    flags = set((tmp_path / "flags").read_text().split())
    assert {"--enable-hivm-unit-flag-sync=true", "--tile-mix-cube-loop=4", "--enable-auto-blockify-loop=true"} < flags
    assert not any("vf-fusion" in flag or "warps" in flag for flag in flags)


def test_a_flag_that_the_compiler_does_not_know_is_left_out_and_named(forgiving):
    require_compiler()
    entry, findings = judged(launched(256, enable_flatten=False))
    assert (entry.verdict, findings) == ("accepted", [])
    assert "doesn't know them: --enable-flatten=false" in str(entry)


def test_only_the_choice_of_an_autotuner_is_judged(forgiving):
    tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 128)], key=[])(double)
    with submitted() as kernels:
        tuned[(1,)](np.ones(256, np.float32))
    assert [kernel.variant for kernel in kernels] == [f"*fp32, BLOCK={tuned.best_config.kwargs['BLOCK']}"]


def test_kernels_without_linalg_are_said_to_have_none(fake, monkeypatch):
    @pto.jit
    def nothing():
        pass

    @triton.jit
    def store(x):
        tl.store(x, 1.0)

    def refuse(module, settings):
        raise tilewright.diagnostics.error("unsupported", "this has no Linalg form", Location("k.py", 3))

    fake("kill -SEGV $$")
    monkeypatch.setattr("tilewright.export.linalg.to_linalg", refuse)
    with submitted() as kernels:
        nothing[1]()
        store[(1,)](x := np.zeros(1, np.float32))
    (first, none), (second, nor) = map(judged, kernels)
    assert (first.verdict, second.verdict, none, nor, x[0]) == ("no-linalg", "unconverted", [], [], 1)
    assert "a PTO kernel, which has no Linalg" in str(first)
    assert "k.py:3: this has no Linalg form" in str(second)


def test_a_missing_compiler_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(tilewright.TilewrightError, match=r"pip install 'tilewright\[ascendnpu-ir\]'"):
        find_compiler(Arch.A5)


def test_the_path_comes_first_and_a5_has_its_own_compiler(fake):
    plain = fake("")
    assert find_compiler(Arch.A5) == plain
    own = fake("", "bishengir-compile-a5")
    assert (find_compiler(Arch.A2A3), find_compiler(Arch.A5)) == (plain, own)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (LOWERS + "echo 'a.cpp:1: Assertion x failed.'; kill -SEGV $$", "crashed (Segmentation fault): a.cpp:1: Asse"),
        ("echo 'Stack dump:'; exit 1", "crashed"),
        ("yes", "printed more than 16 MiB, and was stopped"),
        ("exit 0", "ended with status 0 and no verdict"),
        (r"printf '\377\033[2J?'; exit 9", "ended with status 9 and no verdict: \ufffd [2J?"),
        ("wait", "had not ended after 1 s, and was stopped"),
        ("exec >&- 2>&-; wait", "had not ended after 1 s, and was stopped"),
    ],
)
def test_a_tool_that_misbehaves_is_stopped_with_its_children(fake, tmp_path, monkeypatch, body, said):
    fake(f"sleep 600 & echo $! > $HERE/child; pwd > $HERE/folder\n{body}")
    monkeypatch.setenv("TILEWRIGHT_VENDOR_SECONDS", "1" if "wait" in body else "100")
    entry, (finding,) = judged(launched(256))
    assert (entry.verdict, finding.kind) == ("failed", "vendor-rejects")
    assert finding.message.startswith(f"double: bishengir-compile {said}")
    assert not Path((tmp_path / "folder").read_text().strip()).exists()
    wait_until(lambda: has_ended(tmp_path / "child"))


def test_a_crash_that_does_not_recur_is_passed_over(fake):
    fake(f"test -e $HERE/crashed || {{ touch $HERE/crashed; kill -SEGV $$; }}; {ACCEPTS}")
    assert judge("a", A2).accepted


def test_a_crash_on_a_while_loop_says_what_to_try(fake):
    @triton.jit
    def halve(x, n):
        block = tl.load(x + tl.arange(0, 8))
        while n > 0:
            block, n = block / 2, n - 1
        tl.store(x + tl.arange(0, 8), block)

    fake("kill -SEGV $$")
    with submitted() as kernels:
        halve[(1,)](np.ones(8, np.float32), 3)
    assert ["use `for`" in judged(kernel)[1][0].help for kernel in (*kernels, launched(256))] == [True, False]


@pytest.mark.parametrize(("block", "is_padded"), [(256, True), (1 << 15, False)])
def test_an_overflow_of_small_blocks_is_put_down_to_padding(fake, block, is_padded):
    fake("echo 'error: ub overflow, requires 2097152 bits while 1572864 bits available!'; exit 1")
    _, (finding,) = judged(launched(block))
    assert ("pads each row" in finding.help) == is_padded and "smaller blocks" in finding.help


def test_a_tool_that_cannot_start_is_reported(fake):
    fake("").write_bytes(b"\x7fELF")
    assert judge("", A2).failure == "bishengir-compile can't be started: Exec format error"


def test_an_interrupted_check_stops_the_compiler_and_still_reports(fake, tmp_path):
    fake("echo $$ > $HERE/draft; mv $HERE/draft $HERE/pid; exec sleep 600")
    (tmp_path / "k.py").write_text(SCRIPT)
    process = commands.start("check", "--vendor", "--json", "-", tmp_path / "k.py", 256)
    wait_until((tmp_path / "pid").exists)
    process.send_signal(signal.SIGTERM)
    result = commands.finish(process)
    assert (result.returncode, json.loads(result.stdout)["launches"]) == (130, 1)
    assert "interrupted after 0 of 1 kernels" in result.stderr
    assert has_ended(tmp_path / "pid")


def test_the_object_file_is_kept(fake):
    fake(LOWERS + "printf code > kernel.o")
    entry, findings = judged(launched(256))
    assert (entry.verdict, Path(entry.object).read_bytes(), findings) == ("accepted", b"code", [])
    assert f"object file: {entry.object}" in str(entry)


def test_an_error_in_the_last_step_is_a_rejection(fake):
    fake(LOWERS + """echo 'loc(callsite("k.py":3:1 at "m.py":9:1)): error: no such intrinsic'; exit 1""")
    verdict = judge("", A2)
    assert not verdict.accepted
    assert [(x.message, x.location) for x in verdict.errors] == [("no such intrinsic", ("k.py", 3))]


def test_verdicts_are_cached_and_failures_are_not(fake, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    fake(f"printf . >> $HERE/runs; grep -q crash kernel.mlir && kill -ABRT $$; {ACCEPTS}")

    def runs(*arguments):
        (tmp_path / "runs").write_text("")
        judge(*arguments)
        return len((tmp_path / "runs").read_text())

    assert [runs("a", A2), runs("a", A2), runs("b", A2), runs("a", A2, {"multibuffer": False})] == [1, 0, 1, 1]
    assert [runs("crash", A2), runs("crash", A2)] == [2, 2]
    fake(f"printf . >> $HERE/runs; {ACCEPTS}")
    assert runs("a", A2) == 1


@pytest.mark.parametrize("given", ["0", "soon", "-1", "nan"])
def test_a_bad_time_limit_is_refused(monkeypatch, given):
    monkeypatch.setenv("TILEWRIGHT_VENDOR_SECONDS", given)
    with pytest.raises(tilewright.TilewrightError, match="must be a number above 0"):
        time_limit()
