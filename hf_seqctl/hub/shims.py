"""The remote code in a checkpoint. It only hands over to the installed package, so old checkpoints get every fix."""

import json
from pathlib import Path
from typing import Any

MUST_INSTALL = (
    "This model needs the Python package hf_seqctl. Install it from a copy of its source (`pip install .` there)."
)
_MODULE = "modeling_seqctl"
_GENERATE_FILE = "custom_generate/generate.py"

# Outside a `try`, transformers would catch a missing import first, and advise installing that name from PyPI.
_IMPORT = f"""\
try:
    from hf_seqctl import {{names}}
except ModuleNotFoundError as error:
    if error.name != "hf_seqctl":
        raise
    raise ImportError(
        "{MUST_INSTALL}"
    ) from None
"""
_GENERATE = f'''\
"""Gives a stock model the `generate` of hf_seqctl, with its length budgets and MMI."""

from typing import Any
from weakref import WeakKeyDictionary

from transformers import AutoTokenizer

{_IMPORT.format(names="control")}
_tokenizers: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def generate(*args: Any, model: Any = None, tokenizer: Any = None, **kwargs: Any) -> Any:
    if tokenizer is None:
        if not model.name_or_path:
            raise ValueError("This model has no name to load its tokenizer by; pass tokenizer=.")
        if model not in _tokenizers:
            _tokenizers[model] = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
        tokenizer = _tokenizers[model]
    return control(model, tokenizer).generate(*args, **kwargs)
'''


def has_other_generate(folder: str | Path) -> bool:
    path = Path(folder) / _GENERATE_FILE
    return path.exists() and "from hf_seqctl import" not in path.read_text(encoding="utf-8")


def add_custom_generate(folder: str | Path) -> None:
    """Write `custom_generate/generate.py` into `folder`.

    A stock checkpoint with that file takes our arguments of `generate` once loaded with `trust_remote_code=True`.
    Any other stock model takes them with `generate(custom_generate=folder, trust_remote_code=True)`.
    """
    path = Path(folder) / _GENERATE_FILE
    if has_other_generate(folder):
        raise FileExistsError(f"{path} holds another generate function; move it away first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_GENERATE, encoding="utf-8")


def auto_class_name(config: Any) -> str:
    return "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"


def add_auto_classes(folder: Path, model: Any) -> dict[str, str]:
    """Write the module that the stock Auto classes import, and return the `auto_map` that points to it."""
    classes = {"AutoConfig": type(model.config).__name__, auto_class_name(model.config): type(model).__name__}
    header = '"""Lets the Auto classes of transformers load this checkpoint."""\n\n'
    names = list(classes.values())
    code = f"{header}{_IMPORT.format(names=', '.join(names))}\n__all__ = {json.dumps(names)}\n"
    (folder / f"{_MODULE}.py").write_text(code, encoding="utf-8")
    return {auto_class: f"{_MODULE}.{name}" for auto_class, name in classes.items()}
