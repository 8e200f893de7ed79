"""The recurrent encoder-decoder as a `PreTrainedModel`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from ...length.budget import Budget
from ...length.meter import meter_for
from ...length.planning import NO_LENGTH, planned_lengths
from ...length.units import unit_named
from ...runtime.backbone import OwnBackbone
from ...runtime.copied_words import CopiedWords
from ...runtime.internals import keep_own_settings, was_loaded
from .attention import Memory, ZeroLinear
from .configuration_rnn import RnnSeq2SeqConfig
from .decoder import Decoded, FeedingDecoder, FusedDecoder
from .encoder import Encoder, SentenceEncoder, Source
from .features import Features
from .heads import HEADS
from .length_input import LenEmb, LenInit, length_input
from .prompting import RnnPrompter
from .words import WordReader, embeddable

_EMBEDDING_DEVIATION = 0.3


class RnnCache(Memory):
    """Everything that the decoder carries from step to step."""

    def reorder_cache(self, rows: Tensor) -> None:
        self.update({name: tensor[rows] for name, tensor in self.items()})


@dataclass
class RnnSeq2SeqOutput(ModelOutput):
    """Steps and source positions are whole words, however many tokens spell them.

    Attributes:
        logits: [rows, steps, words]; log-probabilities. A pointer has an extra column for each unknown source word.
            They are left out when training on `labels`, which a shortlist would otherwise not speed up.
        token_losses: [rows, steps]; the negative log-probability of each label, 0 on padding.
        cross_attentions: One tensor [rows, 1, steps, source words].
        copy_probabilities: [rows, steps]; the share of each step's probability that goes to the pointer.
    """

    loss: Any = None
    logits: Any = None
    cache: Any = None
    token_losses: Any = None
    label_mask: Any = None
    source_mask: Any = None
    cross_attentions: Any = None
    copy_probabilities: Any = None


class RnnSeq2SeqForConditionalGeneration(PreTrainedModel, GenerationMixin, OwnBackbone):
    config_class = RnnSeq2SeqConfig
    prompter_class = RnnPrompter
    #: `forward` returns `token_losses`, as its steps are not the positions of `labels`.

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config)
        self.embedding = nn.Embedding(config.source_vocab_size, config.embedding_size)
        self.length_input = length_input(config)
        self.dropout = nn.Dropout(config.dropout)
        decoder = FeedingDecoder if config.input_feeding else FusedDecoder
        self.decoder = decoder(config, config.embedding_size + self.length_input.width)
        self.head = HEADS[config.pointer](config)
        self.post_init()
        # These decode to nothing, so writing one would silently drop a word.
        self.generation_config.suppress_tokens = [
            config.pad_token_id,
            config.unk_token_id,
            config.decoder_start_token_id,
        ]
        keep_own_settings(self.generation_config)

    def _init_weights(self, module: nn.Module) -> None:
        for name, weight in module.named_parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                nn.init.normal_(weight, std=_EMBEDDING_DEVIATION)
            elif isinstance(module, LenInit):
                nn.init.normal_(weight, std=len(weight) ** -0.5)
            elif name.startswith("weight") and not isinstance(module, ZeroLinear):
                nn.init.uniform_(weight, -self.config.initializer_range, self.config.initializer_range)
            elif not was_loaded(weight):
                nn.init.zeros_(weight)
                if isinstance(module, nn.LSTM | nn.LSTMCell) and name.startswith("bias_hh"):
                    nn.init.ones_(weight.chunk(4)[1])  # The forget gate.
        if isinstance(module, Features | SentenceEncoder | LenEmb):
            for buffer in module.buffers(recurse=False):
                nn.init.zeros_(buffer)

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.embedding

    def read_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        """Note what a new model must know of its tokens: their lengths, and which end a sentence. Both are saved."""
        meter = meter_for(tokenizer, self.config.vocab_size)
        if isinstance(self.length_input, LenEmb):
            self.length_input.costs.copy_(meter.costs(unit_named(self.config.length_unit), self.device)[[0, -1]])
        if self.encoder.sentences is not None:
            texts = meter.spelling.later_texts()[: self.config.source_vocab_size]
            ends = [text.endswith(tuple(".!?。！？\n")) for text in texts]
            self.encoder.sentences.ends_sentence.copy_(torch.tensor(ends))

    def forward(
        self,
        input_ids: Any = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Any = None,
        labels: Tensor | None = None,
        encoder_outputs: Source | None = None,
        cache: RnnCache | None = None,
        target_length: Any = None,
        label_smoothing: float = 0.0,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> RnnSeq2SeqOutput:
        """`target_length` is the length to plan for: one number, or one for each row."""
        config = self.config
        source = self.encoder(input_ids, attention_mask) if encoder_outputs is None else encoder_outputs
        words, spellings = decoder_input_ids, source.spellings
        if labels is not None or encoder_outputs is None:  # In `generate`, the decoder's inputs are words already.
            words, labels, spellings = self._read_target(decoder_input_ids, labels, source)
        length = torch.as_tensor(config.typical_length if target_length is None else target_length, device=words.device)
        length = length.expand(len(words))
        cache = cache or RnnCache(state=self.length_input.start(source.start, length))
        embedded = self.embedding(embeddable(words, config))
        inputs = torch.cat([embedded, *self.length_input(words, length, spellings, cache)], dim=2)
        decoded = self.decoder(self.dropout(inputs), source, cache)
        output: dict[str, Any] = {"cache": None if use_cache is False else cache, "source_mask": source.words >= 0}
        if labels is not None and self.training:
            losses, copies = self._training_losses(decoded, embedded, source.words, labels, label_smoothing)
        else:
            choices = self.head(decoded, embedded, source.words, labels)
            copyable = len(source.spellings) if config.pointer else 0
            output["logits"] = self.head.log_probs(choices, config.vocab_size + copyable)
            losses = None if labels is None else -self.head.label_log_probs(choices, labels).masked_fill(labels < 0, 0)
            copies = choices.copy.sum(dim=2) if config.pointer else None
        if labels is not None:
            mask = labels >= 0
            output |= {"loss": losses.sum() / mask.sum(), "token_losses": losses, "label_mask": mask}
        if config.attention != "none":
            output["cross_attentions"] = (decoded.attention[:, None],)
        return RnnSeq2SeqOutput(**output, copy_probabilities=copies)

    def _training_losses(
        self, decoded: Decoded, embedded: Tensor, source: Tensor, labels: Tensor, smoothing: float
    ) -> tuple[Any, Any]:
        """Each step's loss and copy probability. Real steps become rows, so the output layer skips the padding."""
        real = (labels >= 0).nonzero(as_tuple=True)
        *steps, inputs, wanted = (tensor[real][:, None] for tensor in (*decoded, embedded, labels))
        choices = self.head(Decoded(*steps), inputs, source[real[0]], wanted)
        losses = -self.head.label_log_probs(choices, wanted)
        if smoothing:
            losses = losses.lerp(-choices.generate.mean(dim=2), smoothing)

        def spread(values: Tensor) -> Tensor:
            return values.new_zeros(labels.shape).index_put(real, values[:, 0])

        return spread(losses), spread(choices.copy.sum(dim=2)) if self.config.pointer else None

    def _read_target(self, ids: Tensor | None, labels: Tensor | None, source: Source) -> tuple[Tensor, Any, Any]:
        """The decoder's inputs and labels as words, and the spellings of the unknown words on both sides."""
        reader = WordReader(self.config, source.spellings)
        if labels is not None:
            labels = reader.targets(labels)
            words = nn.functional.pad(labels[:, :-1].clamp(min=0), (1, 0), value=self.config.decoder_start_token_id)
        elif ids is not None:
            words = reader.targets(ids).clamp(min=0)
        else:
            raise ValueError("forward needs labels or decoder_input_ids.")
        return words, labels, reader.spellings

    def prepare_generation(
        self, kwargs: dict[str, Any], budget: Budget | None = None, sources: Callable[[], Sequence[str]] = list
    ) -> CopiedWords:
        """Encode the source into `kwargs`, add the length that `budget` asks for, and say what may be copied."""
        config = self.config
        if kwargs.get("encoder_outputs") is None:
            ids = kwargs.get("inputs", kwargs.get("input_ids"))
            if ids is None:
                raise ValueError("generate needs input_ids.")
            with torch.no_grad():
                kwargs["encoder_outputs"] = self.encoder(ids, kwargs.get("attention_mask"))
        source = kwargs["encoder_outputs"] = Source(**kwargs["encoder_outputs"])  # Beam search expands it in place.
        length = kwargs.pop("target_length", None)
        if config.length_method is not None:
            if length is None and budget is not None and budget.units:
                length = planned_lengths(budget, sources(), unit_named(config.length_unit), config.max_trained_length)
                length = length.masked_fill(length == NO_LENGTH, config.typical_length)
            length = torch.as_tensor(config.typical_length if length is None else length, device=self.device)
            kwargs["target_length"] = length.expand(len(source.words))
        elif length is not None:
            raise ValueError("target_length needs a model that was trained with a length_method.")
        copied = CopiedWords(config.vocab_size, source.spellings if config.pointer else (), config.pad_token_id)
        if kwargs.get("streamer") is not None:
            kwargs["streamer"] = copied.streamer(kwargs["streamer"])
        return copied

    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """Stock `generate`, which takes one step for each word. The ids that it returns spell out copied words."""
        kwargs = kwargs if inputs is None else {**kwargs, "input_ids": inputs}
        copied = self.prepare_generation(kwargs)
        return copied.spell_output(super().generate(None, *args, **kwargs))
