"""From decoder states to words: a softmax, optionally on a shortlist, and the two pointers."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ...backends.shortlist import shortlist
from .configuration_rnn import RnnSeq2SeqConfig
from .decoder import Decoded

#: Keeps the logarithm of a weight that has underflowed, and its gradient, finite.
_TINY = 1e-30


@dataclass(frozen=True)
class Choices:
    """The probability of every action at each step."""

    generate: Tensor  #: [rows, steps, columns]; log-probabilities.
    columns: Tensor  #: The word of each column, in order.
    source: Tensor  #: [rows, words]; the word at each position, negative for padding.
    copy: Any = None  #: [rows, steps, words]; probabilities.


class SoftmaxHead(nn.Module):
    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.config = config
        self.output = nn.Linear(config.hidden_size, config.target_vocab_size)

    def forward(self, decoded: Decoded, inputs: Tensor, source: Tensor, labels: Tensor | None) -> Choices:
        size, words = self.config.shortlist_size, self.output.out_features
        if size is None:
            logits, columns = self.output(decoded.attentional), torch.arange(words, device=source.device)
            return Choices(logits.float().log_softmax(dim=2), columns, source)
        # Training shares one list. Otherwise each row has its own, so that a text does not depend on its batch.
        needed = torch.cat([source, labels], dim=1).view(1, -1) if self.training and labels is not None else source
        allowed = shortlist(needed, size, words, always=self.config.decoder_start_token_id + 1)
        columns = allowed.any(dim=0).nonzero()[:, 0]
        weight, bias = self.output.weight.index_select(0, columns), self.output.bias[columns]
        logits = nn.functional.linear(decoded.attentional, weight, bias).float()
        if len(allowed) > 1:
            logits = logits.masked_fill(~allowed[:, None, columns], -torch.inf)
        return Choices(logits.log_softmax(dim=2), columns, source)

    def _generated(self, choices: Choices, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of generating each label, or the unknown token in its place; and which are known."""
        places = torch.searchsorted(choices.columns, labels).clamp(max=len(choices.columns) - 1)
        # One gather for both, as each would have a gradient as wide as the vocabulary.
        both = torch.stack([places, torch.full_like(places, self.config.unk_token_id)], dim=2)
        log_probs, unknown = choices.generate.gather(2, both).unbind(2)
        known = (choices.columns[places] == labels) & (log_probs > -torch.inf)
        return torch.where(known, log_probs, unknown), known

    def label_log_probs(self, choices: Choices, labels: Tensor) -> Tensor:
        """[rows, steps]. It needs no tensor as wide as the vocabulary."""
        return self._generated(choices, labels)[0]

    def log_probs(self, choices: Choices, width: int) -> Tensor:
        """[rows, steps, width]."""
        dense = choices.generate.new_full((*choices.generate.shape[:2], width), -torch.inf)
        return dense.index_copy(2, choices.columns, choices.generate)


class _PointerHead(SoftmaxHead):
    """A gate on the state, context and input divides the probability between generating and the attention weights."""

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__(config)
        self.gate = nn.Linear(config.hidden_size + config.encoder_size + config.embedding_size, 1)

    def forward(self, decoded: Decoded, inputs: Tensor, source: Tensor, labels: Tensor | None) -> Choices:
        choices = super().forward(decoded, inputs, source, labels)
        gate = self.gate(torch.cat([decoded.states, decoded.contexts, inputs], dim=2)).float()
        generate = choices.generate + nn.functional.logsigmoid(gate)
        return replace(choices, generate=generate, copy=decoded.attention * (-gate).sigmoid())

    @staticmethod
    def _positions(choices: Choices) -> Tensor:
        return choices.source.clamp(min=0)[:, None].expand_as(choices.copy)


class SwitchHead(_PointerHead):
    """Nallapati et al. 2016: a word outside the vocabulary is pointed to, at its first place. Routes never add up.

    One that the source lacks too is not trained on, so the model never learns to write the unknown token.
    """

    def label_log_probs(self, choices: Choices, labels: Tensor) -> Tensor:
        generated, known = self._generated(choices, labels)
        in_source, first = (choices.source[:, None] == labels[..., None]).max(dim=2)
        pointed = choices.copy.gather(2, first[..., None])[..., 0].clamp(min=_TINY).log()
        log_probs = torch.where(in_source & ~known, pointed, generated)
        return log_probs * (known | in_source) if self.training else log_probs

    def log_probs(self, choices: Choices, width: int) -> Tensor:
        return super().log_probs(choices, width).scatter_reduce(2, self._positions(choices), choices.copy.log(), "amax")


class PointerGeneratorHead(_PointerHead):
    """See et al. 2017: a word's probability is the sum over generating it and copying it from each of its places."""

    def label_log_probs(self, choices: Choices, labels: Tensor) -> Tensor:
        generated, known = self._generated(choices, labels)
        matches = choices.source[:, None] == labels[..., None]
        copied = (choices.copy * matches).sum(dim=2).clamp(min=_TINY).log()
        return torch.where(known | ~matches.any(dim=2), torch.logaddexp(generated, copied), copied)

    def log_probs(self, choices: Choices, width: int) -> Tensor:
        return super().log_probs(choices, width).exp().scatter_add(2, self._positions(choices), choices.copy).log()


HEADS = {None: SoftmaxHead, "switch": SwitchHead, "generator": PointerGeneratorHead}
