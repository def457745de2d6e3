import importlib
import re
from pathlib import Path

import pytest
from commands import tilewright
from vendor_tools import has_compiler

from tilewright.variants import observing

FOLDER = Path(__file__).parents[1] / "examples"
EXAMPLES = sorted({path.stem for path in FOLDER.glob("*.py")} - {"liger_llama"})
SCALAR_WORK = ("tilewright.scalar_loop", "pto.tsetval", "pto.mgather", "pto.mscatter", "pto.load_scalar")


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_checks_itself_and_has_no_scalar_loop(name, chip):
    texts = []
    with observing(lambda kernel, variant: texts.append(kernel.text("pto", variant))):
        importlib.reload(importlib.import_module(name)).main()
    assert texts
    for text in texts:
        assert not [work for work in SCALAR_WORK if work in text]


def test_ligers_ascend_kernels_match_torch(tmp_path):
    """In a process of its own, as Liger patches torch."""
    (script := tmp_path / "main.py").write_text(
        "import runpy\n"
        "from tilewright.variants import observing\n"
        "with observing(lambda kernel, variant: print(kernel.src.fn.fn.__module__)):\n"
        f"    runpy.run_path({str(FOLDER / 'liger_llama.py')!r}, run_name='__main__')\n"
    )
    done = tilewright("check", *["--vendor"] * has_compiler(), script)
    assert done.returncode == 0 and done.stderr.endswith("0 errors, 0 warnings\n"), done.stderr
    assert "match the unpatched model's" in done.stdout
    verdicts = re.findall(r"^vendor: .* on \w+: (\w+)", done.stderr, re.M)
    assert set(verdicts) == ({"accepted"} if has_compiler() else set())
    compiled = {line for line in done.stdout.splitlines() if line.startswith("liger_kernel")}
    wanted = ("rms_norm", "layer_norm", "swiglu", "rope", "cross_entropy")
    assert compiled == {f"liger_kernel.ops.backends._ascend.ops.{name}" for name in wanted}
