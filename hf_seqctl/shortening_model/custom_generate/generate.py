"""Gives a stock model the `generate` of hf_seqctl, with its length budgets and MMI."""

from typing import Any
from weakref import WeakKeyDictionary

from transformers import AutoTokenizer

try:
    from hf_seqctl import control
except ModuleNotFoundError as error:
    if error.name != "hf_seqctl":
        raise
    raise ImportError(
        "This model needs the Python package hf_seqctl. Install it from a copy of its source (`pip install .` there)."
    ) from None

_tokenizers: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def generate(*args: Any, model: Any = None, tokenizer: Any = None, **kwargs: Any) -> Any:
    if tokenizer is None:
        if not model.name_or_path:
            raise ValueError("This model has no name to load its tokenizer by; pass tokenizer=.")
        if model not in _tokenizers:
            _tokenizers[model] = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
        tokenizer = _tokenizers[model]
    return control(model, tokenizer).generate(*args, **kwargs)
