"""The two ways to get a controlled model, and registration with transformers' Auto classes."""

from pathlib import Path
from typing import Any

from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    GenerationConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..generation import own_keys
from .adapter.modeling_adapter import LengthAdapterModel
from .configuration_seqctl import SeqCtlConfig
from .modeling_seqctl import MODEL_CLASSES, SeqCtlModel, load_model
from .rnn.configuration_rnn import RnnSeq2SeqConfig
from .rnn.modeling_rnn import RnnSeq2SeqForConditionalGeneration

_PROMPT_KEYS = ("prompt_prefix", "prompt_suffix")


def control(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **settings: Any) -> SeqCtlModel:
    """Give an encoder-decoder or causal model our `generate`. The weights are shared and `model` is left as it was.

    Args:
        settings: `prompt_prefix`, `prompt_suffix`, and defaults for `generate` such as `length_bytes=50`. They are
            saved with the result. `fast=True`, which is not saved, allows speed-ups that may change the text.
    """
    if isinstance(model, SeqCtlModel):
        return _apply(model.sharing_weights(tokenizer), settings)
    if hasattr(model, "get_base_model"):  # A PeftModel: its layers live inside the base model.
        if model.active_peft_config.is_prompt_learning:
            raise ValueError("Prompt-learning peft models are not supported; LoRA and other layer adapters are.")
        model = model.get_base_model()
    if not isinstance(model, PreTrainedModel) or not model.can_generate():
        raise TypeError(f"control needs a transformers model that can generate text, not a {type(model).__name__}.")
    return _apply(SeqCtlModel(SeqCtlConfig(), model, tokenizer), settings)


def _apply(model: SeqCtlModel, settings: dict[str, Any]) -> SeqCtlModel:
    model.fast = settings.pop("fast", model.fast)
    if not isinstance(model.fast, bool):
        raise ValueError(f"fast must be True or False, not {model.fast!r}.")
    if settings.keys() & _PROMPT_KEYS:
        model.name_or_path = ""  # Its old name would load it without this prompt.
    model.config.update({key: value for key, value in settings.items() if key in _PROMPT_KEYS})
    model.set_generation_defaults(**{key: value for key, value in settings.items() if key not in _PROMPT_KEYS})
    return model


class AutoSeqCtlModel:
    """Loads a stock checkpoint, an adapter or a saved controlled model, with its tokenizer."""

    @staticmethod
    def from_pretrained(name: str | Path, **options: Any) -> SeqCtlModel:
        """Takes the settings of `control`, and the options of transformers' `from_pretrained`."""
        ours = {"fast", *own_keys(), *_PROMPT_KEYS, *GenerationConfig().to_dict()}
        settings = {key: options.pop(key) for key in ours & options.keys()}
        return _apply(load_model(name, **options), settings)


def _register_models() -> None:
    AutoConfig.register(RnnSeq2SeqConfig.model_type, RnnSeq2SeqConfig)
    AutoModelForSeq2SeqLM.register(RnnSeq2SeqConfig, RnnSeq2SeqForConditionalGeneration)
    for model_class in (SeqCtlModel, LengthAdapterModel):
        config_class = model_class.config_class
        MODEL_CLASSES[config_class] = model_class
        AutoConfig.register(config_class.model_type, config_class)
        AutoModelForSeq2SeqLM.register(config_class, model_class)
        AutoModelForCausalLM.register(config_class, model_class)


_register_models()
