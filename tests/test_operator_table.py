"""`tilewright info ops`, and the page that it generates."""

import os
import random
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import tilewright
from tilewright import TilewrightError
from tilewright.cli import command
from tilewright.targets import find_target
from tilewright.triton_backend.operators import support
from tilewright.triton_backend.operators.probes import PROBES, TYPES

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"


def cells(text):
    tables = ([re.split(r"  +", line) for line in table.splitlines()] for table in text.strip().split("\n\n"))
    return {
        (chip, name, dtype): entry
        for (chip, *dtypes), *rows in tables
        for name, *entries in rows
        for dtype, entry in zip(dtypes, entries, strict=True)
    }


def test_the_page_is_current():
    """One type for each operator, or with TILEWRIGHT_TEST_EVERYTHING=1 all. If this fails, run `make operators`."""
    tilewright.activate()
    page, chips = cells(PAGE.read_text().split("```")[1]), [find_target(name).name for name in ("a2", "a5")]
    assert list(page) == [(chip, name, dtype) for chip in chips for name in PROBES for dtype in TYPES]
    pick = random.Random(0).choice
    sample = (
        page if os.environ.get("TILEWRIGHT_TEST_EVERYTHING") else [(pick(chips), x, pick([*TYPES])) for x in PROBES]
    )
    found = {(chip, name, dtype): support(PROBES[name], dtype, find_target(chip)) for chip, name, dtype in sample}
    assert found == {cell: page[cell] for cell in sample}


def test_one_operator_on_one_chip():
    table = cells(CliRunner().invoke(command, ["info", "ops", "--target", "a2", "*"]).stdout)
    assert [table["Ascend910B1", "*", dtype] for dtype in ("fp32", "int64", "e4m3")] == ["tile", "scalar", "-"]


def test_an_unknown_operator():
    with pytest.raises(TilewrightError, match="no operator is called 'summ'"):
        CliRunner().invoke(command, ["info", "ops", "summ"], catch_exceptions=False)
