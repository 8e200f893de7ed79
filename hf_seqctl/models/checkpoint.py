"""The files of a checkpoint.

config.json             our settings and the format version
generation_config.json  the backbone's stock generation settings
tokenizer files
added.safetensors       LoRA and length weights, if there are any
backbone/               a stock checkpoint, unless config.json names a base model
modeling_seqctl.py      remote code for the stock Auto classes
custom_generate/        remote code that gives any stock model our `generate`
mmi_model/              only in an upload: the second model of the default MMI method, if that was a local folder
"""

import logging
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedModel

ADDED_WEIGHTS = "added.safetensors"
BACKBONE_FOLDER = "backbone"
MMI_FOLDER = "mmi_model"
#: What an earlier save may have left that a new one need not write, and that would change how it loads.
OPTIONAL_FILES = (ADDED_WEIGHTS, BACKBONE_FOLDER, "chat_template.jinja", "additional_chat_templates")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "token", "subfolder")


def _is_news(record: logging.LogRecord) -> bool:
    """transformers marks every T5 as tied, and then warns about those, such as Flan-T5, that rightly are not."""
    return "to tie shared.weight to lm_head.weight, but both are present" not in record.getMessage()


def hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that say where files come from."""
    return {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}


def holds_path(folder: str | Path, other: str | Path) -> bool:
    """Whether `other` is a local path that is `folder` or lies in it."""
    return Path(other).exists() and Path(other).resolve().is_relative_to(Path(folder).resolve())


def check_finite(weights: dict[str, Any]) -> None:
    for name, weight in weights.items():
        if (
            type(weight) is torch.Tensor
            and weight.is_floating_point()
            and not weight.is_meta
            and not weight.isfinite().all()
        ):
            raise ValueError(f"{name} is not finite, so training has diverged. Nothing was saved; lower the rate.")


def local_folder(name: str | Path, subfolder: str = "", **options: Any) -> Path:
    return Path(name if Path(name).is_dir() else snapshot_download(str(name), **options)) / subfolder


def load_stock_model(name: str | Path, **options: Any) -> PreTrainedModel:
    """An encoder-decoder or causal model, whichever `name` holds."""
    options = {"trust_remote_code": False, "use_safetensors": True, **options}
    config = AutoConfig.from_pretrained(name, trust_remote_code=options["trust_remote_code"], **hub_options(options))
    auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(_is_news)
    try:
        return auto_class.from_pretrained(name, **options)
    except SafetensorError as error:
        raise ValueError(f"The weights in {name} are damaged: {error}") from error
    finally:
        logger.removeFilter(_is_news)


def read_added_weights(folder: Path, expected: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The saved weights, which must have exactly the names and shapes of `expected`."""
    path = folder / ADDED_WEIGHTS
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise ValueError(f"The checkpoint is damaged: {path} cannot be read ({error}).") from error
    shapes = [{(name, tensor.shape) for name, tensor in side.items()} for side in (weights, expected)]
    if wrong := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
        raise ValueError(
            f"The checkpoint is damaged, or was made for another base model: {len(wrong)} weights in {path} are "
            f"missing, unexpected or of the wrong shape, among them {wrong[0]}."
        )
    return weights
