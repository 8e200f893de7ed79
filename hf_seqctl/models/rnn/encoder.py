"""The bidirectional encoder, over words and optionally over sentences."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers.utils import ModelOutput

from .configuration_rnn import RnnSeq2SeqConfig
from .features import Features
from .words import WordReader, embeddable

#: Later sentences share the last position embedding.
_SENTENCE_POSITIONS = 100
SENTENCE_POSITION_SIZE = 16


@dataclass
class Source(ModelOutput):
    """An encoded batch. Every tensor has one row per input, so `generate` can repeat it for beams."""

    last_hidden_state: Tensor  #: [rows, words, encoder size]
    words: Any = None  #: [rows, words]; negative for padding.
    start: Any = None  #: [rows, layers, 1 or 2, hidden size]; the backward state and cell at the first word.
    sentences: Any = None  #: [rows, sentences, width]
    sentence_of_word: Any = None  #: [rows, words]
    spellings: Any = None  #: The `Spellings` of the unknown words.


class BidirectionalRnn(nn.Module):
    def __init__(self, config: RnnSeq2SeqConfig, input_size: int, layers: int) -> None:
        super().__init__()
        self.sums_directions = config.encoder_merge == "sum"
        self.rnn = (nn.LSTM if config.cell == "lstm" else nn.GRU)(
            input_size,
            config.hidden_size,
            layers,
            batch_first=True,
            dropout=config.dropout * (layers > 1),
            bidirectional=True,
        )

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        states, last = self.rnn(pack_padded_sequence(inputs, lengths.cpu(), batch_first=True, enforce_sorted=False))
        states = pad_packed_sequence(states, batch_first=True)[0]
        last = torch.stack(last, dim=2) if isinstance(last, tuple) else last[:, :, None]
        return states.unflatten(2, (2, -1)).sum(dim=2) if self.sums_directions else states, last[1::2].transpose(0, 1)


class SentenceEncoder(nn.Module):
    """A second RNN over the mean word state of each sentence, joined with the sentence's position."""

    ends_sentence: Tensor

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.rnn = BidirectionalRnn(config, config.encoder_size, layers=1)
        self.positions = nn.Embedding(_SENTENCE_POSITIONS, SENTENCE_POSITION_SIZE)
        self.register_buffer("ends_sentence", torch.zeros(config.source_vocab_size, dtype=torch.bool))

    def forward(self, states: Tensor, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        ends = self.ends_sentence[ids]
        begins = nn.functional.pad(ends[:, :-1] & ~ends[:, 1:] & mask[:, 1:], (1, 0))
        sentence_of_word = begins.cumsum(dim=1)
        members = (nn.functional.one_hot(sentence_of_word) * mask[..., None]).transpose(1, 2).to(states)
        means = members @ states / members.sum(dim=2, keepdim=True).clamp(min=1)
        sentences, _ = self.rnn(means, sentence_of_word[:, -1] + 1)
        places = torch.arange(sentences.shape[1], device=ids.device).clamp(max=_SENTENCE_POSITIONS - 1)
        sentences = torch.cat([sentences, self.positions(places).expand(len(ids), -1, -1)], dim=2)
        return {"sentences": sentences, "sentence_of_word": sentence_of_word}


class Encoder(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.source_vocab_size, config.embedding_size)
        self.features = Features(config)
        self.dropout = nn.Dropout(config.dropout)
        self.rnn = BidirectionalRnn(config, config.embedding_size + self.features.width, config.num_layers)
        self.sentences = SentenceEncoder(config) if config.hierarchical else None

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any) -> Source:
        reader = WordReader(self.config)
        words, tags = reader.sources(input_ids, attention_mask)
        ids, mask = embeddable(words, self.config), words >= 0
        inputs = torch.cat([self.embedding(ids), *self.features(words, tags)], dim=2)
        states, start = self.rnn(self.dropout(inputs), mask.sum(dim=1))
        sentences = {} if self.sentences is None else self.sentences(states, ids, mask)
        return Source(states, words, start, spellings=reader.spellings, **sentences)
