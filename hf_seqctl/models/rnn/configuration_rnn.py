"""Settings of the recurrent model. docs/recurrent-models.md maps each to its paper."""

from dataclasses import field
from typing import Any

from transformers import PreTrainedConfig

from ...length.units import unit_named

TAG_FEATURES = ("pos", "ner")
FEATURES = (*TAG_FEATURES, "tf", "idf")
_CHOICES = {
    "cell": ("lstm", "gru"),
    "encoder_merge": ("sum", "concat"),
    "attention": ("dot", "additive", "none"),
    "pointer": (None, "switch", "generator"),
    "length_method": (None, "lenemb", "leninit"),
}
_NEED_ATTENTION = ("input_feeding", "pointer", "coverage", "temporal_attention", "hierarchical", "refinement")
_SIZES = ("vocab_size", "embedding_size", "hidden_size", "num_layers", "feature_size", "feature_bins")


class RnnSeq2SeqConfig(PreTrainedConfig):
    """A bidirectional encoder and a decoder of the same depth.

    Attributes:
        encoder_merge: How the two directions are joined.
        initializer_range: Weights start uniform within it: by default 0.1, or more in a model so narrow that it would
            pass too little signal to learn from.
        input_feeding: Give the decoder its last attentional state. By default, on with dot attention.
        attention_size: The width of additive attention; by default `hidden_size`.
        pointer: "switch" (Nallapati et al. 2016) or "generator" (See et al. 2017).
        shortlist_size: The large vocabulary trick: the softmax covers source words and frequent ones, this many in all.
        features: Any of "pos", "ner", "tf" and "idf", each in a table `feature_size` wide.
        tagger: The spaCy model that gives tags; None if the caller gives them.
        length_table_size: LenEmb's rows. A longer remainder uses the last.
        max_trained_length: The longest length that the model plans for. A larger budget is only a ceiling.
        typical_length: What it plans for when it is told no length.
        source_vocab_size: Ids below it have an embedding; the others only spell unknown words. 0 means all.
        target_vocab_size: Ids below it can be generated; the others can only be copied. 0 means all of those.
        continuation_ids: The range of ids that continue an unknown word.
        tag_ids: For "pos" and "ner", the range of ids that are tags of the word before them.
    """

    model_type = "rnn_seq2seq"

    cell: str = "lstm"
    num_layers: int = 1
    embedding_size: int = 100
    hidden_size: int = 200
    encoder_merge: str = "sum"
    dropout: float = 0.0
    initializer_range: float | None = None

    attention: str = "dot"
    attention_size: int | None = None
    input_feeding: bool | None = None
    coverage: bool = False
    temporal_attention: bool = False
    hierarchical: bool = False
    refinement: bool = False

    pointer: str | None = None
    shortlist_size: int | None = None

    features: list[str] = field(default_factory=list)
    feature_size: int = 14
    feature_bins: int = 50
    tagger: str | None = "en_core_web_sm"

    length_method: str | None = None
    length_unit: str = "bytes"
    length_table_size: int = 300
    max_trained_length: int = 299
    typical_length: int = 50

    vocab_size: int = 1000
    source_vocab_size: int = 0
    target_vocab_size: int = 0
    continuation_ids: list[int] | None = None
    tag_ids: dict[str, list[int]] = field(default_factory=dict)
    pad_token_id: int = 0
    eos_token_id: int = 1
    unk_token_id: int = 2
    decoder_start_token_id: int = 3
    is_encoder_decoder: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        self.source_vocab_size = self.source_vocab_size or self.vocab_size
        self.target_vocab_size = self.target_vocab_size or self.source_vocab_size
        if self.input_feeding is None:
            self.input_feeding = self.attention == "dot"
        self._check_values()
        self._check_combination()
        self.initializer_range = self.initializer_range or min(max(8 / self.hidden_size, 0.1), 0.5)
        super().__post_init__(**kwargs)

    @property
    def encoder_size(self) -> int:
        return self.hidden_size * (2 if self.encoder_merge == "concat" else 1)

    @property
    def tag_features(self) -> list[str]:
        return [name for name in TAG_FEATURES if name in self.features]

    def _check_values(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {getattr(self, name)!r}.")
        for name in (*_SIZES, "length_table_size", "attention_size", "shortlist_size"):
            value = getattr(self, name)
            if not (value is None and name not in _SIZES) and (not isinstance(value, int) or value < 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if isinstance(self.features, str) or not set(self.features) <= set(FEATURES):
            raise ValueError(f"features must be a list of some of {', '.join(FEATURES)}, not {self.features!r}.")
        unit_named(self.length_unit)

    def _check_combination(self) -> None:
        if self.attention == "none" and (parts := [name for name in _NEED_ATTENTION if getattr(self, name)]):
            raise ValueError(f"{parts[0]} needs attention, and attention is 'none'.")
        if self.coverage and self.attention != "additive":
            raise ValueError("coverage is an input of additive attention; set attention='additive'.")
        if self.coverage and self.temporal_attention:
            raise ValueError("coverage and temporal_attention both discount past attention; choose one.")
        if self.attention == "dot" and self.encoder_merge == "concat":
            raise ValueError("Dot attention needs encoder states as wide as the decoder's; set encoder_merge='sum'.")
        if self.length_method == "leninit" and self.cell != "lstm":
            raise ValueError("LenInit sets the memory cell, which a GRU lacks; set cell='lstm'.")
        if not self.target_vocab_size <= self.source_vocab_size <= self.vocab_size:
            raise ValueError("The sizes must satisfy target_vocab_size <= source_vocab_size <= vocab_size.")
