import importlib
from pathlib import Path

import pytest

from tilewright.triton_backend import kernel

EXAMPLES = sorted(path.stem for path in (Path(__file__).parents[1] / "examples").glob("*.py"))
SCALAR_WORK = ("tilewright.scalar_loop", "pto.tsetval", "pto.mgather", "pto.mscatter", "pto.load_scalar")


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_checks_itself_and_has_no_scalar_loop(name, chip, monkeypatch):
    texts = []
    monkeypatch.setattr(kernel, "observers", [lambda compiled, variant: texts.append(compiled.text("pto", variant))])
    importlib.reload(importlib.import_module(name)).main()
    assert texts
    for text in texts:
        assert not [work for work in SCALAR_WORK if work in text]
