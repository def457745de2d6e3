"""Off the CPU, `nn.LSTM` and `nn.GRU` call fused cells that have no CPU kernel. These are built from their parts."""

from __future__ import annotations

import torch
from torch import Tensor


def register(aten: torch.library.Library) -> None:
    # Above autograd, which then differentiates the parts and needs no workspace, the last result of each.
    for key in ("AutogradPrivateUse1", "PrivateUse1"):
        aten.impl("_thnn_fused_lstm_cell", _lstm_cell, key)
        aten.impl("_thnn_fused_gru_cell", _gru_cell, key)


def _lstm_cell(inputs: Tensor, hidden: Tensor, cell: Tensor, *biases: Tensor | None) -> tuple[Tensor, ...]:
    gates = sum((bias for bias in biases if bias is not None), inputs + hidden)
    admit, keep, candidate, emit = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru_cell(inputs: Tensor, hidden: Tensor, state: Tensor, *biases: Tensor | None) -> tuple[Tensor, ...]:
    if biases and biases[0] is not None:
        inputs, hidden = inputs + biases[0], hidden + biases[1]
    (reset, keep, _), candidates = (inputs + hidden).sigmoid().chunk(3, 1), slice(-state.shape[1], None)
    candidate = (inputs[:, candidates] + reset * hidden[:, candidates]).tanh()
    return candidate + keep * (state - candidate), state.new_empty(0)
