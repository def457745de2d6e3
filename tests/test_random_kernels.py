"""A fixed slice of the random kernels. From tests/, `python -m random_kernels FIRST_SEED COUNT` runs more."""

import pytest
from random_kernels.statements import generate


@pytest.mark.parametrize("seed", range(25))
def test_kernel_agrees_with_numpy(chip, seed):
    program = generate(seed)
    disagreement = program.disagreement()
    assert disagreement is None, f"{disagreement}\n{program}"
