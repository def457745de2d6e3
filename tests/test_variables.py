"""The environment variables of Triton and of the vendor's fork. Printing and tuning have tests of their own."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilewright
from tilewright.dialects.text import parse


def mark(x):
    tl.static_print("compiling")
    tl.device_assert(tl.program_id(0) < 0, "checked")
    tl.store(x + tl.program_id(0), 1)


def launch(programs=1):
    """As a new process would: only the cache on disk knows the kernel."""
    x = np.zeros(programs, np.int8)
    triton.jit(mark)[(programs,)](x)
    assert x.all()


def test_all_blocks_parallel(chip, monkeypatch):
    with pytest.raises(tilewright.TilewrightError, match="grid-limit"):
        launch(70_000)
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    launch(70_000)


def test_debug(forgiving, monkeypatch):
    launch()
    with monkeypatch.context() as patch:
        patch.setenv("TRITON_DEBUG", "1")
        # Triton reads it once, when it is imported.
        patch.setattr(triton.knobs.runtime, "debug", triton.knobs.env_bool("TRITON_DEBUG").get())
        with pytest.raises(tilewright.TilewrightError, match="checked"):
            launch()


def test_always_compile(forgiving, monkeypatch, capsys):
    launch()
    capsys.readouterr()
    launch()
    assert not capsys.readouterr().out
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    launch()
    assert capsys.readouterr().out == "compiling\n"


def test_kernel_dump(forgiving, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_DUMP_DIR", str(tmp_path))
    launch()
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("TRITON_KERNEL_DUMP", "1")
    launch()
    launch()
    files = sorted(tmp_path.glob("*/*"))
    assert [file.name for file in files] == ["mark.pto", "mark.ttir.mlir"]
    for file, op in zip(files, ("pto.tstore", "tt.store"), strict=True):
        assert op in {inner.name for inner in parse(file.read_text(), file.name).walk()}


@pytest.mark.parametrize(("value", "dumps"), [("1", True), ("mark", True), ("other", False), ("0", False)])
def test_mlir_enable_dump(forgiving, monkeypatch, capsys, value, dumps):
    launch()
    monkeypatch.setenv("MLIR_ENABLE_DUMP", value)
    launch()
    text = capsys.readouterr().err
    assert ("IR Dump Before insert-sync (@mark)" in text) == ("pto.tstore" in text) == dumps
