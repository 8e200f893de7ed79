"""Several rows for each input, from one pass of the encoder."""

from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

from .decoder import select_rows


def repeated_inputs(backbone: PreTrainedModel, inputs: dict[str, Any], times: int) -> dict[str, Any]:
    """Arguments for `generate` that hold each row of `inputs` `times` times in a row, already encoded."""
    ids = inputs["input_ids"]
    if backbone.config.is_encoder_decoder:
        encode = backbone._maybe_prepare_encoder_kwargs_for_generation
        inputs = encode(ids, dict(inputs), "input_ids", GenerationConfig())
    rows = torch.arange(len(ids), device=ids.device).repeat_interleave(times)
    return {key: select_rows(value, rows) for key, value in inputs.items()}
