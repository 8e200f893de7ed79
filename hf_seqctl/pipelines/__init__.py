"""Texts in, texts out."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedModel, PreTrainedTokenizerBase
from transformers.pipelines import PIPELINE_REGISTRY

from ..models.auto import AutoSeqCtlModel
from ..shipped import DEFAULT_MODEL
from .writing import SeqCtlPipeline

__all__ = ["SeqCtlPipeline", "pipeline"]

TASK = "controlled-generation"
_LOADING_OPTIONS = ("dtype", "device_map", "revision", "token", "cache_dir", "local_files_only", "trust_remote_code")


def pipeline(
    model: str | Path | PreTrainedModel = DEFAULT_MODEL,
    tokenizer: PreTrainedTokenizerBase | None = None,
    **kwargs: Any,
) -> SeqCtlPipeline:
    """A pipeline for a name, a folder or a model.

    Args:
        kwargs: `device`, `batch_size`, `fast`, `prompt_prefix`, `prompt_suffix`, options of `from_pretrained` such as
            `dtype`, and default arguments of `generate`. A model object stays on its device unless `device` is given.
    """
    if isinstance(model, str | Path):
        loading = {key: kwargs.pop(key) for key in _LOADING_OPTIONS if key in kwargs}
        if not torch.accelerator.is_available():  # Most CPUs are many times slower in half precision.
            loading.setdefault("dtype", torch.float32)
        loaded = AutoSeqCtlModel.from_pretrained(model, **loading)
        kwargs = {"device": loaded.device, **kwargs} if "device_map" in loading else kwargs
    else:
        loaded, kwargs = model, {"device": model.device, **kwargs}
        if hasattr(model, "hf_device_map"):
            kwargs["device"] = None
    return SeqCtlPipeline(loaded, tokenizer, **kwargs)


PIPELINE_REGISTRY.register_pipeline(
    TASK, pipeline_class=SeqCtlPipeline, pt_model=(AutoModelForSeq2SeqLM, AutoModelForCausalLM), type="text"
)
