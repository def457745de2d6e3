"""Runs the FileCheck tests in `lit/`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright.passes import pipeline

SUITE = Path(__file__).parent / "lit"


@pytest.mark.parametrize("folder", sorted(path.name for path in SUITE.glob("[a-z]*/")))
def test_lit_suite(folder, tmp_path):
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    command = [*lit, "--verbose", "--workers=1", f"--param=output={tmp_path}", SUITE / folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("PASS: ") == len(list((SUITE / folder).iterdir()))


def test_every_pass_has_a_file_that_runs_it():
    files = (SUITE / "passes").iterdir()
    tested = {file.stem for file in files if re.search(rf"RUN: .* -p {file.stem}[ ,]", file.read_text())}
    assert tested == set(pipeline.PASSES)
