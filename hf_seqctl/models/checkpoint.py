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

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedModel

from ..runtime.linear import weight_sample

ADDED_WEIGHTS = "added.safetensors"
BACKBONE_FOLDER = "backbone"
MMI_FOLDER = "mmi_model"
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "token", "subfolder")


def hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that say where files come from."""
    return {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}


def local_folder(name: str | Path, subfolder: str = "", **options: Any) -> Path:
    return Path(name if Path(name).is_dir() else snapshot_download(str(name), **options)) / subfolder


def weights_sample(weights: Iterable[torch.Tensor]) -> torch.Tensor:
    """Values that show whether `weights` have changed, at any precision and on any device."""
    return torch.cat([weight_sample(weight).to("cpu", torch.bfloat16) for weight in weights])


def state_sample(state: dict[str, Any]) -> torch.Tensor:
    """`weights_sample` of a state dict, less what is offloaded, sharded or quantised."""
    plain = [state[name] for name in sorted(state) if type(state[name]) is torch.Tensor]
    return weights_sample([torch.zeros(1), *(item for item in plain if item.is_floating_point() and not item.is_meta)])


def load_stock_model(name: str | Path, **options: Any) -> PreTrainedModel:
    """An encoder-decoder or causal model, whichever `name` holds."""
    options = {"trust_remote_code": False, "use_safetensors": True, **options}
    config = AutoConfig.from_pretrained(name, trust_remote_code=options["trust_remote_code"], **hub_options(options))
    auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    try:
        return auto_class.from_pretrained(name, **options)
    except SafetensorError as error:
        raise ValueError(f"The weights in {name} are damaged: {error}") from error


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
