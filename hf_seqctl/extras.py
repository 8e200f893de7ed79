"""Libraries that only some features need."""

from functools import cache
from importlib.util import find_spec

#: The modules of each extra in pyproject.toml.
EXTRAS = {
    "demo": ("gradio",),
    "metrics": ("rouge_score", "sacrebleu", "nltk", "evaluate"),
    "plots": ("matplotlib",),
}


class MissingExtraError(ImportError):
    """Its message is one line, with the command that installs the extra."""


@cache
def is_installed(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


def require(extra: str) -> None:
    if not is_installed(extra):
        raise MissingExtraError(
            f'This needs the {extra} extra. In your clone of hf_seqctl, run: pip install ".[{extra}]"'
        )
