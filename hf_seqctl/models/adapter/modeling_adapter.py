"""LenEmb and LenInit on a pretrained backbone."""

from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...backends.protocol import StepInputs
from ...length.budget import Budget
from ...length.planning import NO_LENGTH, planned_lengths
from ...length.units import unit_named
from ...runtime.backbone import decoder_blocks
from ...runtime.internals import has_keyword_hooks
from ...runtime.teacher_forcing import IGNORED
from ..modeling_seqctl import SeqCtlModel
from .configuration_adapter import LengthAdapterConfig
from .length_input import KEYWORD, LengthInput


class LengthAdapterModel(SeqCtlModel):
    """A backbone that plans its text for a length. It adds hooks to `backbone`, which it therefore owns."""

    config_class = LengthAdapterConfig

    def __init__(
        self, config: LengthAdapterConfig, backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
    ) -> None:
        if any(map(has_keyword_hooks, decoder_blocks(backbone))):
            raise ValueError("This backbone already belongs to a length adapter; load a fresh copy.")
        super().__init__(config, backbone, tokenizer)
        self.length_input = LengthInput(backbone, config.length_features, config.max_trained_length)

    def forward(
        self,
        input_ids: Any = None,
        attention_mask: Any = None,
        labels: Any = None,
        target_length: Tensor | None = None,
        prompt_length: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """The backbone's `forward` over whole sequences.

        Args:
            target_length: [rows]; the length to plan for, or -1 for none.
            prompt_length: For a causal model, how many columns of `input_ids` are the prompt. It defaults to those
                before the first kept logit or, row by row, the first label.
        """
        if target_length is not None:
            if self.config.is_encoder_decoder:
                if kwargs.get("decoder_input_ids") is None:
                    kwargs["decoder_input_ids"] = self.backbone.prepare_decoder_input_ids_from_labels(labels)
                ids, start = kwargs["decoder_input_ids"], prompt_length or 1
            else:
                ids, start = input_ids, prompt_length or self._prompt_length(input_ids, labels, kwargs)
            kwargs[KEYWORD] = self.length_input.features(self.lengths_told(ids, start, target_length))
        return super().forward(input_ids, attention_mask, labels, **kwargs)

    @staticmethod
    def _prompt_length(input_ids: Tensor, labels: Tensor | None, kwargs: dict[str, Any]) -> Any:
        if kwargs.get("logits_to_keep"):
            return input_ids.shape[1] - kwargs["logits_to_keep"] + 1
        if labels is None:
            raise ValueError("target_length on a causal model needs prompt_length or labels.")
        return (labels != IGNORED).long().argmax(dim=1, keepdim=True)

    def lengths_told(self, ids: Tensor, prompt_length: int | Tensor, target_length: Tensor) -> Tensor:
        """[rows, positions]: the length given at each decoder position, from the last of the prompt on."""
        step = torch.arange(1, ids.shape[1] + 1, device=ids.device)[None] - prompt_length
        target = target_length.to(ids.device)[:, None]
        if self.config.length_method == "leninit":
            return torch.where(step == 0, target, NO_LENGTH)
        written = ids.masked_fill(step <= 0, min(self.meter.spelling.skipped))
        used = self.meter.running_lengths(written, unit_named(self.config.length_unit))[:, 1:]
        return torch.where((step >= 0) & (target != NO_LENGTH), (target - used).clamp(min=0), NO_LENGTH)

    def step_inputs(self, planned: Tensor | None) -> StepInputs | None:
        if planned is None or (planned == NO_LENGTH).all():
            return None

        def inputs(ids: Tensor, prompt_length: int, owners: Tensor, width: int) -> dict[str, Any]:
            lengths = self.lengths_told(ids, prompt_length, planned.to(owners.device)[owners])
            return {KEYWORD: self.length_input.features(lengths[:, -width:])}

        return inputs

    def block_weights(self) -> Tensor:
        return (self.length_input.weight.detach() * self.length_input.scales[:, None, None]).float()

    def planned_lengths(self, budget: Budget, source_ids: Tensor | None) -> Tensor:
        """[rows]: the length that each input aims for, or NO_LENGTH where its budget is only a ceiling."""
        config, unit = self.config, unit_named(self.config.length_unit)
        sources = self.prompter.source_texts(source_ids.tolist()) if source_ids is not None else []
        return planned_lengths(
            budget, sources, unit, config.max_trained_length, config.max_source_share, bool(config.task)
        )
