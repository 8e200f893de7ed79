"""Lets the Auto classes of transformers load this checkpoint."""

try:
    from hf_seqctl import LengthAdapterConfig, LengthAdapterModel
except ModuleNotFoundError as error:
    if error.name != "hf_seqctl":
        raise
    raise ImportError(
        "This model needs the Python package hf_seqctl. Install it from a copy of its source (`pip install .` there)."
    ) from None

__all__ = ["LengthAdapterConfig", "LengthAdapterModel"]
