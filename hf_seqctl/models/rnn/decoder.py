"""The decoder's recurrence: one fused call for a whole target, or a step at a time when attention feeds back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .attention import Attention, Memory
from .configuration_rnn import RnnSeq2SeqConfig
from .encoder import Source


class Decoded(NamedTuple):
    """Each is [rows, steps, ...]. Without attention, the last two have no columns."""

    states: Tensor
    attentional: Tensor
    contexts: Tensor
    attention: Tensor


class _Decoder(nn.Module):
    """`memory["state"]` is [rows, layers, 1 or 2, hidden size]: the hidden state and, for an LSTM, the cell."""

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.attention = None if config.attention == "none" else Attention(config)
        context_size = 0 if self.attention is None else config.encoder_size
        self.combine = nn.Linear(config.hidden_size + context_size, config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)

    def _attend(self, states: Tensor, source: Source, memory: Memory) -> Decoded:
        contexts = weights = states[..., :0]
        if self.attention is not None:
            weights = self.attention(states, source, memory)
            contexts = weights.to(source.last_hidden_state) @ source.last_hidden_state
        attentional = self.dropout(self.combine(torch.cat([states, contexts], dim=2)).tanh())
        return Decoded(states, attentional, contexts, weights)


class FusedDecoder(_Decoder):
    def __init__(self, config: RnnSeq2SeqConfig, input_size: int) -> None:
        super().__init__(config)
        layers = config.num_layers
        self.rnn = (nn.LSTM if config.cell == "lstm" else nn.GRU)(
            input_size, config.hidden_size, layers, batch_first=True, dropout=config.dropout * (layers > 1)
        )

    def forward(self, inputs: Tensor, source: Source, memory: Memory) -> Decoded:
        state = memory["state"].permute(2, 1, 0, 3).contiguous().unbind()
        states, last = self.rnn(inputs, state if len(state) > 1 else state[0])
        memory["state"] = torch.stack(last if len(state) > 1 else [last]).permute(2, 1, 0, 3)
        return self._attend(states, source, memory)


class FeedingDecoder(_Decoder):
    """Each step also reads the last attentional state (Luong et al. 2015)."""

    def __init__(self, config: RnnSeq2SeqConfig, input_size: int) -> None:
        super().__init__(config)
        size, cell = config.hidden_size, nn.LSTMCell if config.cell == "lstm" else nn.GRUCell
        self.cells = nn.ModuleList(
            cell(size + (0 if layer else input_size), size) for layer in range(config.num_layers)
        )

    def forward(self, inputs: Tensor, source: Source, memory: Memory) -> Decoded:
        layers = [layer.unbind(1) for layer in memory["state"].unbind(1)]
        fed = memory.get("fed", torch.zeros_like(layers[0][0]))
        steps = []
        for step in inputs.unbind(1):
            hidden = torch.cat([step, fed], dim=1)
            for index, (cell, state) in enumerate(zip(self.cells, layers, strict=True)):
                hidden = self.dropout(hidden) if index else hidden
                layers[index] = cell(hidden, state) if len(state) > 1 else (cell(hidden, state[0]),)
                hidden = layers[index][0]
            steps.append(self._attend(hidden[:, None], source, memory))
            fed = steps[-1].attentional[:, 0]
        memory.update(fed=fed, state=torch.stack([torch.stack(layer, dim=1) for layer in layers], dim=1))
        return Decoded(*(torch.cat(parts, dim=1) for parts in zip(*steps, strict=True)))
