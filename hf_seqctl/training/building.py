"""The model that a recipe trains."""

from pathlib import Path
from typing import Any

import torch

from ..data.loading import Pairs
from ..models.adapter.configuration_adapter import LengthAdapterConfig
from ..models.adapter.modeling_adapter import LengthAdapterModel
from ..models.auto import AutoSeqCtlModel
from ..models.configuration_seqctl import SeqCtlConfig
from ..models.modeling_seqctl import SeqCtlModel
from ..models.rnn.modeling_rnn import RnnSeq2SeqForConditionalGeneration
from .building_rnn import new_rnn, with_parts
from .recipe import NEW_RNN, Recipe


def build_model(recipe: Recipe, pairs: Pairs) -> SeqCtlModel:
    model = new_rnn(recipe, pairs) if recipe.model == NEW_RNN else _loaded(recipe)
    if recipe.lora_rank and isinstance(model.backbone, RnnSeq2SeqForConditionalGeneration):
        raise ValueError("lora_rank is for pretrained Transformers; a recurrent model trains all of its weights.")
    for key in ("prompt_prefix", "prompt_suffix", "task", "language"):
        if getattr(recipe, key) is not None:
            setattr(model.config, key, getattr(recipe, key))
    model.config.styles = model.config.styles | recipe.styles
    if recipe.uses_cpu and recipe.trainer.get("bf16"):  # The fused kernel's backward pass is slow there.
        model.backbone.set_attn_implementation("eager")
    model.set_generation_defaults(**recipe.generation)
    if recipe.freeze_encoder:
        if not model.config.is_encoder_decoder:
            raise ValueError(f"freeze_encoder is set, but {recipe.model} is a causal model and has no encoder.")
        model.get_encoder().requires_grad_(False)
    if recipe.dropout is not None and not isinstance(model.backbone, RnnSeq2SeqForConditionalGeneration):
        _set_dropout(model, recipe.dropout)
    return model


def _loaded(recipe: Recipe) -> SeqCtlModel:
    """The recipe's model with its LoRA and length weights. One that already has such weights trains them further."""
    model = AutoSeqCtlModel.from_pretrained(
        recipe.model, dtype=torch.float32, trust_remote_code=recipe.trust_remote_code
    )
    if isinstance(model.backbone, RnnSeq2SeqForConditionalGeneration):
        return with_parts(model, recipe)
    if recipe.rnn:
        raise ValueError(f"{next(iter(recipe.rnn))!r} is a key of the recurrent model, and {recipe.model} is not one.")
    if not model.added_weights():
        return _extend(model, recipe)
    if (recipe.length_method or None) not in (None, getattr(model.config, "length_method", None)):
        raise ValueError(f"{recipe.model} has trained weights of another kind than {recipe.length_method!r}.")
    if recipe.max_source_share is not None:
        model.config.max_source_share = recipe.max_source_share
    return model


def _extend(stock: SeqCtlModel, recipe: Recipe) -> SeqCtlModel:
    backbone = stock.backbone
    kept = ("prompt_prefix", "prompt_suffix", "styles", "task", "language", "generation_defaults", "origin")
    settings: dict[str, Any] = {key: getattr(stock.config, key) for key in kept}
    if recipe.lora_rank:
        targets = recipe.lora_targets
        if recipe.freeze_encoder and targets == "all-linear":
            decoder = set(backbone.get_decoder().modules())
            linear = [(name, module) for name, module in backbone.named_modules() if type(module) is torch.nn.Linear]
            names = sorted({name.rpartition(".")[2] for name, module in linear if module in decoder})
            targets = rf"(.*\.)?decoder\..*\.({'|'.join(names)})"
        settings["lora"] = {"r": recipe.lora_rank, "lora_alpha": recipe.lora_rank, "target_modules": targets}
        base = Path(backbone.name_or_path)
        settings["base_model"] = str(base.resolve()) if base.is_dir() else backbone.name_or_path
    if recipe.length_method is None:
        return SeqCtlModel(SeqCtlConfig(**settings), backbone, stock.tokenizer)
    for key in ("length_method", "length_unit", "max_trained_length", "max_source_share"):
        settings[key] = getattr(recipe, key)
    return LengthAdapterModel(LengthAdapterConfig(**settings), backbone, stock.tokenizer)


def _set_dropout(model: torch.nn.Module, rate: float) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = rate
        for name in ("dropout", "attention_dropout", "activation_dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, rate)
