"""Results in the shapes that stock `generate` returns."""

from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig
from transformers.generation import (
    GenerateBeamDecoderOnlyOutput,
    GenerateBeamEncoderDecoderOutput,
    GenerateDecoderOnlyOutput,
    GenerateEncoderDecoderOutput,
)

from ..backends.protocol import Decoder
from ..runtime.batching import rank_in_group
from .record import Hypothesis
from .settings import SearchSettings


def output_dataclass(
    start: Decoder,
    sequences: Tensor,
    results: list[Hypothesis],
    settings: SearchSettings,
    config: GenerationConfig,
    encoder_decoder: bool,
) -> Any:
    """`scores` and `logits` are those along the returned texts. In a beam, `beam_indices` points at their rows."""
    beams, device = settings.width > 1, sequences.device
    owners = torch.arange(len(results), device=device) // (len(results) // len(settings.budget))
    places = owners * settings.width + rank_in_group(owners)
    generated = sequences[:, start.prompt_length :]
    fields: dict[str, Any] = {"sequences": sequences}
    if config.output_scores or config.output_logits:
        logits, scores = _replay(start, generated, owners, settings)
        for name, steps, wanted in (("scores", scores, config.output_scores), ("logits", logits, config.output_logits)):
            shape = (len(settings.budget) * settings.width, settings.meter.size)
            if wanted:
                fields[name] = tuple(step.new_full(shape, -torch.inf).index_copy_(0, places, step) for step in steps)
    if not beams:
        return (GenerateEncoderDecoderOutput if encoder_decoder else GenerateDecoderOnlyOutput)(**fields)
    lengths = torch.tensor([len(result.ids) for result in results], device=device)
    written = torch.arange(generated.shape[1], device=device) < lengths[:, None]
    fields["beam_indices"] = torch.where(written, places[:, None], -1)
    if config.output_scores:
        fields["sequences_scores"] = torch.tensor([result.score for result in results], device=device)
    return (GenerateBeamEncoderDecoderOutput if encoder_decoder else GenerateBeamDecoderOnlyOutput)(**fields)


def _replay(
    decoder: Decoder, generated: Tensor, owners: Tensor, settings: SearchSettings
) -> tuple[list[Tensor], list[Tensor]]:
    """Run the chosen texts again. That costs less than keeping the scores of every prefix that might be chosen."""
    rows, slots = torch.arange(len(generated), device=generated.device), rank_in_group(owners)
    decoder.advance(rows // (len(rows) // len(decoder.ids)), generated[:, :0])
    live = rows  # A row leaves at its token limit, which may be the end of its window.
    all_logits: list[Tensor] = []
    all_scores: list[Tensor] = []
    for step, tokens in enumerate(generated.T):
        logits, places = decoder.logits, rows[: len(live)]
        raw = logits.log_softmax(dim=1) if settings.width > 1 else logits
        scores, _ = settings.processors(decoder.ids, raw.clone(), owners[live], slots[live])
        # `fit` may end where a processor would not have; that token keeps the model's own score.
        chosen = places, tokens[live]
        scores[chosen] = torch.where((scores[chosen] == -torch.inf) & settings.fit, raw[chosen], scores[chosen])
        for steps, values in ((all_logits, logits), (all_scores, scores)):
            steps.append(values.new_zeros(len(rows), values.shape[1]).index_copy_(0, live, values))
        if step + 1 < generated.shape[1]:
            going = step + 1 <= settings.max_tokens[owners[live]]
            live = live[going]
            decoder.advance(places[going], tokens[live, None])
    return all_logits, all_scores
