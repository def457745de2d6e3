"""Liger-Kernel's Ascend kernels against torch, and then in one training step of a small Llama.

Needs `pip install torch liger-kernel transformers`.
"""

import copy

import torch
import torch_npu  # noqa: F401
from liger_kernel import transformers as liger
from liger_kernel.transformers.functional import liger_swiglu
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from tilewright.testing import assert_close

BATCH, LENGTH, WIDTH, HEADS, VOCABULARY = 2, 37, 96, 4, 500


def randn(*shape):
    return torch.randn(shape, device="npu")


def results_and_gradients(function, inputs):
    """Liger's kernels overwrite their inputs, so each function gets copies."""
    leaves = [x.clone().requires_grad_() for x in inputs]
    results = function(*(leaf.clone() for leaf in leaves))
    results = results if isinstance(results, tuple) else (results,)
    values = [result.detach().clone() for result in results]
    sum(result.sin().sum() for result in results).backward()
    parameters = function.parameters() if isinstance(function, nn.Module) else ()
    return values + [tensor.grad for tensor in (*leaves, *parameters)]


def compare(name, ligers, torchs, *inputs):
    if isinstance(torchs, nn.Module):
        for parameter in torchs.npu().parameters():
            nn.init.normal_(parameter)
        ligers.npu().load_state_dict(torchs.state_dict())
    pairs = zip(results_and_gradients(ligers, inputs), results_and_gradients(torchs, inputs), strict=True)
    for actual, expected in pairs:
        assert_close(actual, expected)
    print(f"{name}: matches torch, forward and backward")


def compare_layers():
    x, gate = randn(2, BATCH, LENGTH, WIDTH)
    compare("RMSNorm", liger.LigerRMSNorm(WIDTH, 1e-6), nn.RMSNorm(WIDTH, 1e-6), x)
    compare("LayerNorm", liger.LigerLayerNorm(WIDTH, 1e-6, bias=True), nn.LayerNorm(WIDTH, 1e-6), x)
    compare("SwiGLU", liger_swiglu, lambda gate, x: nn.functional.silu(gate) * x, gate, x)

    angles = randn(1, LENGTH, WIDTH // HEADS // 2).repeat(1, 1, 2)
    compare(
        "RoPE",
        lambda q, k: liger.liger_rotary_pos_emb(q, k, angles.cos(), angles.sin()),
        lambda q, k: apply_rotary_pos_emb(q, k, angles.cos(), angles.sin()),
        *(randn(BATCH, heads, LENGTH, WIDTH // HEADS) for heads in (HEADS, HEADS // 2)),
    )

    labels = torch.randint(VOCABULARY, (LENGTH,), device="npu")
    labels[::5] = -100
    compare(
        "cross-entropy",
        lambda logits: liger.LigerCrossEntropyLoss()(logits, labels),
        lambda logits: nn.functional.cross_entropy(logits, labels),
        randn(LENGTH, VOCABULARY),
    )


def training_step(model, tokens):
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    return loss


def compare_llamas():
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=200,
        num_hidden_layers=2,
        num_attention_heads=HEADS,
        num_key_value_heads=HEADS // 2,
    )
    plain, tokens = LlamaForCausalLM(config).npu(), torch.randint(VOCABULARY, (BATCH, LENGTH), device="npu")
    patched = copy.deepcopy(plain)
    # Patching changes transformers itself, so the plain model goes first.
    expected = training_step(plain, tokens)
    liger.apply_liger_kernel_to_llama(model=patched, cross_entropy=True, fused_linear_cross_entropy=False)
    assert_close(loss := training_step(patched, tokens), expected)
    for ours, theirs in zip(patched.parameters(), plain.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, atol=1e-6)
        assert_close(ours, theirs, atol=1e-6)
    print(f"Llama: the loss ({loss:.4f}), gradients and new weights match the unpatched model's")


def main():
    torch.manual_seed(0)
    compare_layers()
    compare_llamas()


if __name__ == "__main__":
    main()
