"""Skeletons on disk. They depend on a model's configuration alone, and hold none of its weights."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers
from filelock import FileLock
from huggingface_hub import cached_assets_path
from transformers import PreTrainedModel

OPSET = 23
DOMAIN = "hf_seqctl"
#: Placeholders for a linear layer, and for what a length adapter adds to a decoder block's input.
PRODUCT, BLOCK_INPUT = "Product", "BlockInput"
#: Settings that do not shape a graph.
_IGNORED = ("_name_or_path", "architectures", "dtype", "task_specific_params", "transformers_version")
_SHARED_FILES = [f"../../runtime/{name}.py" for name in ("backbone", "batching", "internals", "linear")]
_TRACER_FILES = ("tracing.py", "../shared_attention.py", "../twin.py", "skeletons.py", *_SHARED_FILES)

logger = transformers.logging.get_logger("transformers.hf_seqctl")


def skeletons_of(model: PreTrainedModel) -> dict[str, onnx.ModelProto]:
    """By name: `step` and, for an encoder-decoder, `encoder` and `sources`. They are traced when first needed."""
    settings = {key: value for key, value in model.config.to_dict().items() if key not in _IGNORED}
    arguments = [type(model).__name__, json.dumps(settings, sort_keys=True)]
    tracer = [(Path(__file__).parent / name).read_bytes() for name in _TRACER_FILES]
    key = hashlib.sha256(repr([arguments, torch.__version__, transformers.__version__, tracer]).encode()).hexdigest()
    folder = cached_assets_path("hf_seqctl", "graphs", model.config.model_type) / key[:32]
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            logger.warning("Tracing this architecture for fast=True. It happens once, and takes up to a minute.")
            _trace(arguments, folder)
    return {path.stem: onnx.load(path) for path in folder.glob("*.onnx")}


def _trace(arguments: list[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (staged := Path(scratch) / "skeletons").mkdir()
        command = [sys.executable, "-P", "-m", f"{__package__}.tracing", *arguments, str(staged)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        if result.returncode:
            raise RuntimeError(f"{arguments[0]} cannot be traced; leave out fast=True. {result.stderr[-2000:]}")
        staged.rename(folder)
