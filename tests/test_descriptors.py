import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright

SHAPE, BLOCK = (2, 3, 4, 7, 29), (2, 1, 3, 5, 16)
PAD = 32


def ragged(shape, dtype):
    """Its rows are 32 elements apart, but shorter than that."""
    storage = np.random.default_rng(0).integers(1, 100, (*shape[:-1], 32)).astype(dtype)
    return storage[..., : shape[-1]]


def element_strides(array):
    return tuple(stride // array.itemsize for stride in array.strides)


@triton.jit
def on_device(x, tile, y, shape, strides, tile_shape, tile_strides, at, BLOCK: tl.constexpr, PADDING: tl.constexpr):
    source = tl.make_tensor_descriptor(x, shape, strides, BLOCK, padding_option=PADDING)
    block = tl.load_tensor_descriptor(source, at)
    tl.store_tensor_descriptor(
        tl.make_tensor_descriptor(tile, tile_shape, tile_strides, BLOCK), [0] * len(BLOCK), block
    )
    tl.store_tensor_descriptor(tl.make_tensor_descriptor(y, shape, strides, BLOCK), at, block)


@triton.jit
def from_host(x, tile, y, at):
    block = x.load(at)
    tile.store([0] * len(at), block)
    y.store(at, block)


@pytest.mark.parametrize("rank", range(1, 6))
@pytest.mark.parametrize(
    ("dtype", "padding", "where"),
    [(np.float32, "nan", "host"), (np.float16, "nan", "device"), (np.int8, "zero", "device")],
)
def test_padding_and_clipping_on_both_sides(chip, rank, dtype, padding, where):
    shape, block = SHAPE[-rank:], BLOCK[-rank:]
    x = ragged(shape, dtype)
    for corner in (
        (0,) * 5,
        (0, 2, 2, 4, 20),
        (-1, 0, -2, -3, -5),
        (0, 0, 0, 2, -16),
        (0, -1, 0, 0, 0),
        (0, 0, 0, 9, 3),
    ):
        at, tile, y = corner[-rank:], np.zeros(block, dtype), np.zeros_like(x.base)[..., : shape[-1]]
        if where == "host":
            kernel = from_host[(1,)](*(TensorDescriptor.from_tensor(a, list(block), padding) for a in (x, tile, y)), at)
        else:
            kernel = on_device[(1,)](
                x, tile, y, shape, element_strides(x), block, element_strides(tile), at, block, padding
            )
        window = tuple(slice(PAD + first, PAD + first + size) for first, size in zip(at, block, strict=True))
        index = np.ix_(*(np.arange(part.start, part.stop) - PAD for part in window))
        inside = np.all(np.broadcast_arrays(*((i >= 0) & (i < n) for i, n in zip(index, shape, strict=True))), axis=0)
        clipped = tuple(np.clip(i, 0, n - 1) for i, n in zip(index, shape, strict=True))
        np.testing.assert_array_equal(tile, np.where(inside, x[clipped], np.nan if padding == "nan" else 0))
        np.testing.assert_array_equal(y[clipped][inside], tile[inside])
        assert np.count_nonzero(y.base) == inside.sum()
    assert "scalar_loop" not in kernel.asm["pto"]


@triton.jit
def rows_of(pointer, rows):
    if rows == 0:
        return tl.make_tensor_descriptor(pointer, [1, 8], [8, 1], [2, 8])
    return tl.make_tensor_descriptor(pointer, [rows, 8], [8, 1], [2, 8])


@triton.jit
def first_block(descriptor):
    return descriptor.load([0, 0])


def test_through_loops_branches_and_calls(chip):
    @triton.jit
    def kernel(x, y, out, steps):
        current, other = rows_of(x, 0), rows_of(y, steps)
        for step in range(steps):
            out.store([2 * step, 0], first_block(current))
            if step != 1:
                current, other = other, current
        while steps > 0:
            current = rows_of(x + 8 * steps, steps)
            steps -= 1
        out.store([8, 0], first_block(current))

    x, y, out = torch.rand(8, 8), torch.rand(8, 8), torch.empty(10, 8)
    kernel[(1,)](x, y, TensorDescriptor.from_tensor(out, [2, 8]), 4)
    zeros = torch.zeros(1, 8)
    assert torch.equal(out, torch.cat([x[:1], zeros, y[:2], y[:2], x[:1], zeros, x[1:2], zeros]))


@pytest.mark.parametrize("first", [0, 8, -8, -5])
def test_a_dot_takes_padded_blocks(chip, first):
    @triton.jit
    def kernel(a, b, c, first):
        c.store([first, first], tl.dot(a.load([first, first]), b.load([first, first]).T))

    a, b, c = torch.randn(24, 24), torch.randn(24, 24), torch.zeros(24, 24)
    kernel[(1,)](*(TensorDescriptor.from_tensor(tensor, [20, 20]) for tensor in (a, b, c)), first)
    part, expected = (slice(max(first, 0), first + 20),) * 2, torch.zeros(24, 24)
    expected[part] = a[part] @ b[part].T
    torch.testing.assert_close(c, expected)


@triton.jit
def with_strides(x, outer, inner):
    block = tl.make_tensor_descriptor(x, [2, 4], [outer, inner], [2, 4]).load([0, 0])
    tl.store(x + tl.arange(0, 4), tl.sum(block, 0))


def test_stride_rules(chip):
    x = np.ones(32, np.float32)
    with pytest.raises(
        tilewright.TilewrightError, match=r"(?s)alignment.*multiple of 16 bytes.*make_tensor_descriptor"
    ):
        with_strides[(1,)](x, 5, 1)
    with pytest.raises(tilewright.TilewrightError, match="last stride of a tensor descriptor must be 1"):
        with_strides[(1,)](x, 8, 2)
    with pytest.raises(AssertionError, match="16-byte aligned"):
        TensorDescriptor(x, [2, 4], [5, 1], [2, 4])
    assert (x == 1).all()
