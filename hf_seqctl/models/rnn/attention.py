"""Attention over the source, as a scorer followed by parts that each adjust the scores.

All steps of a target are scored at once, except under coverage. What a part must remember between calls goes in
`memory`, with one row per text, so that it follows the beams.
"""

import torch
from torch import Tensor, nn

from .configuration_rnn import RnnSeq2SeqConfig
from .encoder import SENTENCE_POSITION_SIZE, Source

Memory = dict[str, Tensor]


class DotScorer(nn.Module):
    def forward(self, queries: Tensor, states: Tensor, memory: Memory) -> Tensor:
        return queries @ states.transpose(1, 2)


class AdditiveScorer(nn.Module):
    """v . tanh(W_h h + W_s s + b), with See et al.'s w_c c inside it if `coverage` is on."""

    def __init__(self, config: RnnSeq2SeqConfig, state_size: int, name: str, coverage: bool = False) -> None:
        super().__init__()
        size, self._keys = config.attention_size or config.hidden_size, f"{name}_keys"
        self.key, self.query = nn.Linear(state_size, size, bias=False), nn.Linear(config.hidden_size, size)
        self.score = nn.Linear(size, 1, bias=False)
        self.coverage = ZeroLinear(1, size) if coverage else None

    def forward(self, queries: Tensor, states: Tensor, memory: Memory) -> Tensor:
        if self._keys not in memory:
            memory[self._keys] = self.key(states)
        hidden = memory[self._keys][:, None] + self.query(queries)[:, :, None]
        if self.coverage is not None and "coverage" in memory:
            hidden = hidden + self.coverage(memory["coverage"][..., None])
        return self.score(hidden.tanh_())[..., 0]


class ZeroLinear(nn.Linear):
    """Starts at zero, so that a part added to a trained model at first changes nothing."""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, bias)


class Temporal(nn.Module):
    """Divides each exponentiated score by the sum of that word's earlier ones (Nallapati et al. 2016)."""

    def forward(self, scores: Tensor, queries: Tensor, source: Source, memory: Memory) -> Tensor:
        past = memory.get("past_scores")
        totals = (scores if past is None else torch.cat([past, scores], dim=1)).logcumsumexp(dim=1)
        memory["past_scores"] = totals[:, -1:]
        return scores - (nn.functional.pad(totals, (0, 0, 1, 0)) if past is None else totals)[:, :-1]


class Hierarchical(nn.Module):
    """Multiplies each word's attention by its sentence's (Nallapati et al. 2016). The one softmax renormalises."""

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.scorer = AdditiveScorer(config, config.encoder_size + SENTENCE_POSITION_SIZE, "sentence")
        self.scorer.score = ZeroLinear(self.scorer.score.in_features, 1)

    def forward(self, scores: Tensor, queries: Tensor, source: Source, memory: Memory) -> Tensor:
        places = source.sentence_of_word[:, None].expand_as(scores)
        return scores + self.scorer(queries, source.sentences, memory).gather(2, places)


class Refinement(nn.Module):
    """Gui et al.'s gate on each weight: r = sigmoid((W_s s) . h + w_a a + b). Reading the word's state `h`, and not
    its position, lets it serve a source of any length."""

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.query, self.weight = ZeroLinear(config.hidden_size, config.encoder_size), ZeroLinear(1, 1, bias=True)

    def gate_logits(self, weights: Tensor, queries: Tensor, states: Tensor) -> Tensor:
        return self.query(queries) @ states.transpose(1, 2) + self.weight(weights[..., None].to(queries))[..., 0]

    def forward(self, scores: Tensor, queries: Tensor, source: Source, memory: Memory) -> Tensor:
        weights = _without_padding(scores, source).softmax(dim=2)
        return scores + nn.functional.logsigmoid(self.gate_logits(weights, queries, source.last_hidden_state).float())


def _without_padding(scores: Tensor, source: Source) -> Tensor:
    return scores.masked_fill(source.words[:, None] < 0, -torch.inf)


class Attention(nn.Module):
    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.tracks_coverage = config.coverage
        additive = config.attention == "additive"
        self.scorer = AdditiveScorer(config, config.encoder_size, "word", config.coverage) if additive else DotScorer()
        self.parts = nn.ModuleDict()
        if config.temporal_attention:
            self.parts["temporal"] = Temporal()
        if config.hierarchical:
            self.parts["hierarchical"] = Hierarchical(config)
        if config.refinement:
            self.parts["refinement"] = Refinement(config)

    def forward(self, queries: Tensor, source: Source, memory: Memory) -> Tensor:
        """[rows, steps, words] in float32, for `queries` [rows, steps, hidden size]."""
        if not self.tracks_coverage:
            return self._weights(queries, source, memory)
        steps = []
        for query in queries.split(1, dim=1):
            steps.append(self._weights(query, source, memory))
            memory["coverage"] = steps[-1].to(query) + memory.get("coverage", 0.0)
        return torch.cat(steps, dim=1)

    def _weights(self, queries: Tensor, source: Source, memory: Memory) -> Tensor:
        scores = self.scorer(queries, source.last_hidden_state, memory).float()
        for part in self.parts.values():
            scores = part(scores, queries, source, memory)
        return _without_padding(scores, source).softmax(dim=2)
