"""What a release wrote goes on working. Its folder in `data/` holds that as it was written, and is never updated."""

import json
import shutil
from pathlib import Path

import commands
import numpy as np
import pytest
from vendor_tools import has_compiler

import tilewright
from tilewright import TilewrightError, comm
from tilewright.export import Exporter

STORED = Path(__file__).parent / "data" / "release-0.1"


@pytest.fixture(autouse=True)
def strict():
    tilewright.activate(strict=True)


def test_a_vector_kernel():
    x, y = np.random.default_rng(0).standard_normal((2, 1500), np.float32)
    tilewright.load(STORED / "add_kernel.pto")[2](x, y, out := np.zeros_like(x), len(x))
    assert np.array_equal(out, x + y)


def test_a_kernel_for_both_kinds_of_core():
    x = np.random.default_rng(0).integers(-4, 5, (16, 16))
    tilewright.load(STORED / "square.pto")[1](x.astype(np.float16), out := np.zeros((16, 16), np.float32))
    assert np.array_equal(out, 2 * x @ x)


def test_a_kernel_with_addresses_atomics_prints_and_assertions(capsys, monkeypatch):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    swap, far, near = tilewright.load(STORED / "swap.pto"), np.arange(8, dtype=np.int32), np.full(8, 9, np.int32)
    swap[1](np.array([far.ctypes.data]), near, near)
    assert (far.tolist(), near.tolist()) == ([9] * 8, list(range(8)))
    assert "block: 0" in capsys.readouterr().out
    with pytest.raises(TilewrightError, match="no tensor"):
        swap[1](np.array([0]), near, near)


def test_a_kernel_for_several_ranks():
    pass_on = tilewright.load(STORED / "pass_on.pto")

    def on_rank(world):
        pass_on[1](world.zeros(1, np.int32), world.zeros(1, np.int32), out := np.zeros(1, np.int32))
        return out[0]

    assert comm.launch(on_rank, ranks=3) == [2, 0, 1]


def test_export_knows_the_files_as_its_own(tmp_path):
    shutil.copy(STORED / "add_kernel.pto", tmp_path)
    Exporter(tmp_path, "pto").add("add_kernel", "Ascend910B1", "// anew", allows_overlap=False)
    assert (tmp_path / "add_kernel.pto").read_text().endswith("// anew")


def fields(value, path=""):
    """The path and type of each."""
    yield path, type(value).__name__
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else (("[]", item) for item in value):
            yield from fields(item, f"{path}/{name}")


@pytest.mark.parametrize("tool", ["check", "profile"])
def test_what_reads_a_stored_report_reads_a_new_one(tool):
    stored = json.loads((STORED / f"{tool}.json").read_text())
    asks_vendor = "vendor" in stored and has_compiler()
    if not asks_vendor:
        stored.pop("vendor", None)
    done = commands.tilewright(tool, *["--vendor"] * asks_vendor, "--json", "-", STORED / "total.py")
    written = json.loads(done.stdout)
    assert written["version"] == stored["version"]
    # Where CANN is installed, there is an object file.
    assert set(fields(stored)) - set(fields(written)) <= {("/vendor/[]/object", "NoneType")}
