"""A fixed slice of the random kernels. From tests/, `python -m random_kernels FIRST_SEED COUNT` runs more."""

import pytest
from random_kernels.statements import generate
from splitting import split_at

import tilewright


@pytest.mark.parametrize("seed", range(21))
def test_kernel_agrees_with_numpy(chip, seed):
    program = generate(seed)
    disagreement = program.disagreement()
    assert disagreement is None, f"{disagreement}\n{program}"


@pytest.mark.parametrize("seed", range(21, 35))
def test_kernel_agrees_when_its_blocks_are_split(seed):
    tilewright.activate(("a2", "a5")[seed % 2], strict=True)
    with split_at(512):
        disagreement = (program := generate(seed)).disagreement()
    assert disagreement is None, f"{disagreement}\n{program}"
