"""Triton takes any object with `dtype` and `data_ptr()` for a pointer. Libraries such as FlagGems pass their own."""

from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl

import tilewright


@triton.jit
def backwards(x, out):
    lanes = tl.arange(0, 4)
    tl.store(out + lanes, tl.load(x - lanes))


def pointer(tensor, element, **more):
    return SimpleNamespace(dtype=tensor.dtype, data_ptr=lambda: tensor.data_ptr() + element * tensor.itemsize, **more)


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize("link", ["none", "base", "untyped_storage"])
def test_the_address_is_that_of_data_ptr_and_the_bounds_those_of_the_storage(device, link):
    tilewright.activate(strict=True)
    x, out = torch.arange(8.0, device=device), torch.zeros(4, device=device)
    more = {"none": {}, "base": {"base": x[1:]}, "untyped_storage": {"untyped_storage": x.untyped_storage}}[link]
    backwards[(1,)](pointer(x, 6, **more), out)
    assert out.tolist() == [6, 5, 4, 3]
    with tilewright.checking() as report:
        backwards[(1,)](pointer(x, 2, **more), out)
    assert [finding.kind for finding in report.findings] == ["out-of-bounds"]


def test_an_address_in_no_tensor(forgiving):
    with pytest.raises(tilewright.TilewrightError, match="0x40, is in no live tensor"):
        backwards[(1,)](SimpleNamespace(dtype=torch.float32, data_ptr=lambda: 64), torch.zeros(4))
