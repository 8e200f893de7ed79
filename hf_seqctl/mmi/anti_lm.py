"""MMI-antiLM inside the search."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedModel, PreTrainedTokenizerBase

from ..backends.choice import exact_backend
from ..backends.protocol import Backend, Decoder
from ..runtime.backbone import OwnBackbone, id_list, vocabulary_size
from ..runtime.prompting import Prompter, prompter_for
from .methods import AntiLM


def check_same_vocabulary(lm: Prompter, main: Prompter) -> None:
    sizes = vocabulary_size(lm.backbone), vocabulary_size(main.backbone)
    if sizes[0] != sizes[1] or (
        lm.tokenizer is not main.tokenizer and lm.tokenizer.get_vocab() != main.tokenizer.get_vocab()
    ):
        raise ValueError(
            f"The language model's vocabulary ({sizes[0]} tokens) differs from the main model's ({sizes[1]} tokens). "
            "Pass an lm with the same tokenizer, or none to use the main model with an empty source."
        )


class AntiLMLogitsProcessor(LogitsProcessor):
    """Adds `method`'s terms to each step's scores. It caches the language model's state, so use one per thread.

    Args:
        method: The weights. Its `lm`, if any, must be a model and not a name.
        model: The main model, which gives p(T) from an empty source unless `method.lm` is set.
        tokenizer: The tokenizer of both.
        prompt_length: The width of a causal model's `input_ids`; 1 for an encoder-decoder.
        backend: Gives what runs the language model.
    """

    row_agnostic = True

    def __init__(
        self,
        method: AntiLM,
        model: PreTrainedModel | Prompter,
        tokenizer: PreTrainedTokenizerBase,
        *,
        prompt_length: int,
        backend: Callable[[Prompter], Backend] | None = None,
    ) -> None:
        main = prompter_for(model, tokenizer)
        self.lm = main if method.lm is None else prompter_for(method.lm, tokenizer)
        check_same_vocabulary(self.lm, main)
        self.method, self.prompt_length = method, prompt_length
        self._backend = None if backend is None else backend(self.lm)
        self.eos_ids = id_list(main.backbone.generation_config.eos_token_id)
        self._start: Decoder | None = None
        self._decoder: Decoder | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        method, written = self.method, input_ids[:, self.prompt_length :]
        if method.weight and written.shape[1] < method.first_tokens:
            bonus = -method.weight * self._word_log_probs(written, scores.shape[1]).to(scores)
            if method.plausibility:
                plausible = scores >= scores.amax(dim=1, keepdim=True) + math.log(method.plausibility)
                least = bonus.masked_fill(~plausible, torch.inf).amin(dim=1, keepdim=True)
                bonus = torch.where(plausible, bonus, torch.minimum(bonus, least))
            scores = scores + bonus
        if method.length_bonus:
            per_token = scores.new_full(scores.shape[1:], method.length_bonus)
            per_token[self.eos_ids] = 0.0
            scores = scores + per_token
        return scores

    def _word_log_probs(self, written: Tensor, width: int) -> Tensor:
        """A word that only the source makes possible, by a pointer or a shortlist, is as likely as any unknown word."""
        if not isinstance(self.lm.backbone, OwnBackbone):
            return self._log_probs(written)
        unknown = self.lm.tokenizer.unk_token_id
        log_probs = self._log_probs(written.masked_fill(written >= vocabulary_size(self.lm.backbone), unknown))
        log_probs = torch.nn.functional.pad(log_probs, (0, width - log_probs.shape[1]), value=-torch.inf)
        return torch.where(log_probs > -torch.inf, log_probs, log_probs[:, unknown, None])

    @torch.no_grad()
    def _log_probs(self, written: Tensor) -> Tensor:
        """[rows, vocabulary]. p(T) does not depend on the source, so equal prefixes are scored once in the batch."""
        if self._start is None or not written.shape[1]:
            self._start, self._decoder = self._read_empty_source(), None
        if not written.shape[1]:
            return self._start.log_probs().expand(len(written), -1)
        prefixes, places = written.to(self._start.ids.device).unique(dim=0, return_inverse=True)
        decoder = self._decoder
        known = decoder.ids[:, decoder.prompt_length :] if decoder is not None else None
        parents = _rows_in(known, prefixes[:, :-1]) if known is not None else None
        if decoder is not None and parents is not None:
            decoder.advance(parents, prefixes[:, -1:])
        else:
            decoder = self._decoder = self._start.fork()
            decoder.advance(prefixes.new_zeros(len(prefixes)), prefixes)
        return decoder.log_probs()[places]

    def _read_empty_source(self) -> Decoder:
        backend = self._backend or exact_backend(self.lm.backbone).backend
        model = backend.model
        ids = torch.tensor(self.lm.source_ids([""]), device=model.device)
        if not self.lm.is_encoder_decoder:
            return backend.decoder(ids, {"use_cache": True}, None)
        kwargs = {"use_cache": True, "encoder_outputs": model.get_encoder()(input_ids=ids, return_dict=True)}
        return backend.decoder(ids.new_full((1, 1), self.lm.decoder_start_id or 0), kwargs, None)


def _rows_in(table: Tensor, rows: Tensor) -> Tensor | None:
    """The index in `table` of each of `rows`; None unless all are there."""
    if table.shape[1] != rows.shape[1]:
        return None
    _, classes = torch.cat([table, rows]).unique(dim=0, return_inverse=True)
    index = torch.full_like(classes, -1)
    index[classes[: len(table)]] = torch.arange(len(table), device=table.device)
    found = index[classes[len(table) :]]
    return found if (found >= 0).all() else None
