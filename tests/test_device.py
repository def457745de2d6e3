"""The stand-in `npu` device, against torch on the CPU."""

import copy
import gc
import io
import pickle

import pytest
import torch
import torch_npu
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tilewright import TilewrightError, torch_device


def sample(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def assert_same(on_device, on_cpu):
    assert on_device.device == torch.device("npu:0")
    torch.testing.assert_close(on_device.cpu(), on_cpu)


@triton.jit
def double(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out_ptr + at, tl.load(x_ptr + at, mask=at < n) * 2, mask=at < n)


def test_a_kernel_writes_through_a_view_and_the_rest_stays_poison(chip):
    x, out = sample(13), torch.empty(20, device=triton.runtime.driver.active.get_active_torch_device())
    double[(1,)](x.npu(), out[3:], 13, BLOCK=16)
    assert_same(out[3:16], x * 2)
    assert out[:3].isnan().all()
    assert out[16:].isnan().all()
    assert torch.empty_like(out, dtype=torch.int16).tolist() == [-1] * 20


def test_mixing_devices_is_an_error(chip):
    x = sample(4)
    with pytest.raises(RuntimeError, match="same device"):
        x.npu() + x
    with pytest.raises(ValueError, match=r"x_ptr cannot be accessed from Triton \(cpu tensor\?\)"):
        double[(1,)](x, x.npu(), 4, BLOCK=4)
    with pytest.raises(TypeError, match="npu:0 device type tensor to numpy"):
        x.npu().numpy()
    with pytest.raises(TilewrightError, match="there is no npu:1"):
        x.to("npu:1")


OPERATIONS = {
    "numbers": lambda x: (x.int() % 3 & 1) * 2.5 - x.sum() * torch.tensor(2),
    "views": lambda x: x.T[1:].unfold(1, 2, 1).reshape(-1).view(torch.int32),
    "indices on the cpu": lambda x: x[torch.tensor([2, 0]), 1:][:, [0]],
    "mask": lambda x: x[x > 0],
    "out is resized": lambda x: torch.cat([x, x], out=x.new_empty(0)),
    "in place": lambda x: x[1].mul_(2)._base.index_fill_(1, x.new_zeros(1).long(), 7),
    "several results": lambda x: x.half().sort(dim=0).indices,
    "lazy conjugate": lambda x: (z := torch.complex(x, x)).conj() @ z.T,
    "factory": lambda x: torch.tril_indices(3, 3, device=x.device) + torch.arange(6, device=x.device),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operators(name):
    assert_same(OPERATIONS[name](sample(3, 5).npu()), OPERATIONS[name](sample(3, 5)))


def test_views_follow_a_storage_that_is_resized():
    x = torch.arange(4.0).npu()
    view = x[2:]
    x.resize_(1 << 20)[2] = 9
    assert view.tolist() == [9, 3]
    assert x[4:].isnan().all()


def test_what_a_card_takes_and_the_cpu_does_not():
    x = torch.zeros(2, dtype=torch.int8, device="npu")
    x[0] = 2**31 + 3
    assert x.tolist() == [3, 0]
    floats = torch.tensor([-1e30, torch.inf, torch.nan, -2.5], device="npu")
    assert floats.int().tolist() == [-(2**31), 2**31 - 1, 0, -2]
    assert x.new_empty(4, dtype=torch.int64).copy_(floats).tolist() == [-(2**63), 2**63 - 1, 0, -2]
    assert torch.allclose(floats, floats.double(), equal_nan=True)
    assert_same(x.bool() // x.new_ones(2).bool(), torch.tensor([True, False]))
    assert_same(x.to(torch.uint32) - 1, torch.tensor([2, 2**32 - 1], dtype=torch.uint32))


MODELS = {
    "convolution": lambda: nn.Sequential(nn.Conv1d(3, 4, 2), nn.GroupNorm(2, 4), nn.SiLU()),
    "transformer": lambda: nn.TransformerEncoderLayer(6, 2, 8, dropout=0),
    "lstm": lambda: nn.LSTM(6, 5),
    "gru": lambda: nn.GRU(6, 5),
    "gru without bias": lambda: nn.GRU(6, 5, bias=False),
}


@pytest.mark.parametrize("name", MODELS)
def test_gradients(name):
    reference = MODELS[name]()
    model = copy.deepcopy(reference).npu()
    for module, x in ((reference, sample(2, 3, 6)), (model, sample(2, 3, 6).npu())):
        module(x)[0].sin().sum().backward()
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        assert_same(ours.grad, theirs.grad)


def test_an_exception_in_a_gradient_hook_reaches_the_caller():
    y = sample(3).npu().requires_grad_() * 2
    y.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()


def saved_and_loaded(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_on_the_device_and_their_own(duplicate):
    x = sample(3, 4).npu()
    twin = duplicate(x[1:].T)
    storage = x.untyped_storage().clone()
    x.zero_()
    assert_same(twin, sample(3, 4)[1:].T)
    assert_same(x.set_(storage), sample(12))


def test_the_device_has_random_numbers_of_its_own():
    def draw():
        return functional.dropout(torch.rand(50, device="npu"))

    torch.manual_seed(3)
    first, on_cpu = draw(), torch.rand(50)
    torch.manual_seed(3)
    assert torch.equal(torch.rand(50), on_cpu)
    assert not torch.equal(torch.rand(50, device="npu").cpu(), on_cpu)
    torch.npu.manual_seed(3)
    assert torch.equal(draw(), first)
    x = torch.ones(50, device="npu", requires_grad=True)
    (kept := checkpoint(functional.dropout, x, use_reentrant=False)).sum().backward()
    assert torch.equal(x.grad, kept)


def test_generators():
    ours, cpus = torch.Generator(device="npu").manual_seed(1), torch.Generator().manual_seed(1)
    assert (ours.device.type, cpus.device.type) == ("npu", "cpu")
    assert all(isinstance(each, torch.Generator) for each in (ours, cpus, torch.default_generator))
    assert_same(torch.randn(5, device="npu", generator=copy.deepcopy(ours)), torch.randn(5, generator=cpus))


def test_autocast():
    x = sample(4, 4).npu().requires_grad_()
    with torch.npu.amp.autocast(dtype=torch.bfloat16):
        product = x @ x
        loss = product.softmax(1).log().sum()
        assert (sample(2, 2) @ sample(2, 2)).dtype == torch.float32
    loss.backward()
    assert (product.dtype, loss.dtype, x.grad.dtype) == (torch.bfloat16, torch.float32, torch.float32)
    assert_same(product, sample(4, 4).bfloat16() @ sample(4, 4).bfloat16())


def test_memory_is_counted_while_it_lives():
    gc.collect()
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    view = torch.empty(1000, device="npu")[10:]
    address = view.data_ptr()
    assert torch.npu.memory_allocated() == before + 4096
    assert torch_device.storage_holding(address) == (address - 40, 4000)
    del view
    assert (torch.npu.memory_allocated(), torch.npu.max_memory_allocated()) == (before, before + 4096)
    assert torch_device.storage_holding(address) != (address - 40, 4000)


def test_streams_and_events(forgiving, capsys):
    side, (start, end) = torch.npu.Stream(), (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    with torch.npu.stream(side):
        assert torch.npu.current_stream() is side
        sample(2).npu().record_stream(side)
    assert torch.npu.current_stream().npu_stream != side.npu_stream
    with pytest.raises(RuntimeError, match="must be recorded"):
        start.elapsed_time(end)
    torch.npu.current_stream().wait_event(side.record_event(end))
    assert start.elapsed_time(end) >= 0 and "time the simulator on this CPU" in capsys.readouterr().err


def test_properties_are_those_of_the_chip(chip):
    from asc_op_compile_base.common import platform
    from tbe.common.platform import get_soc_spec

    name, cubes, ub = {"a2": ("Ascend910B1", 24, 192), "a5": ("Ascend950PR_9599", 36, 248)}[chip]
    torchs, tritons = torch.npu.get_device_properties(0), triton.runtime.driver.active.utils.get_device_properties(0)
    assert (torchs.name, torchs.cube_core_num, torchs.vector_core_num) == (name, cubes, 2 * cubes)
    assert (tritons["num_aicore"], tritons["num_vectorcore"]) == (cubes, 2 * cubes)
    assert get_soc_spec("UB_SIZE") == platform.get_soc_spec("UB_SIZE") == ub * 1024


def test_what_is_not_simulated_is_named_when_it_is_used():
    from torch_npu import npu_fusion_attention

    with pytest.raises(TilewrightError, match=r"torch_npu\.npu_fusion_attention is one of CANN's fused operators"):
        npu_fusion_attention(sample(2))
    for call in (torch.ops.npu.npu_rms_norm, sample(2).npu().npu_format_cast):
        with pytest.raises(TilewrightError, match="fused operators"):
            call(2)
    assert not hasattr(torch_npu, "no_such_name")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_products_of_narrow_floats_are_rounded_once(dtype):
    a, b = sample(9, 300).to(dtype), sample(300, 7).to(dtype)
    assert torch.equal((a.npu() @ b.npu()).cpu(), (a.float() @ b.float()).to(dtype))


def test_uniform_integers_are_truncated_floats():
    assert set(torch.empty(99, dtype=torch.int32, device="npu").uniform_(0, 3).tolist()) == {0, 1, 2}
