"""How much a visitor may send, and how a refusal reaches them."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from . import cards

MOST_TEXT_CHARS = 5_000
MOST_MESSAGE_CHARS = 500
MOST_RUNGS = 8
MOST_UPLOAD_MB = 2
MOST_UNPACKED_MB = 20
MOST_ROWS = 500
MOST_WAITING = 64

_Arguments = ParamSpec("_Arguments")


def checked_text(text: str | None, most: int) -> str:
    text = (text or "").strip()
    if not text:
        raise ValueError("Paste some text first, or pick an example.")
    if len(text) > most:
        raise ValueError(f"The text has {len(text):,} characters; the most is {most:,}.")
    return text


def showing_problems(action: Callable[_Arguments, str]) -> Callable[_Arguments, str]:
    """Put the reason for refusing an input where its result would have been."""

    @wraps(action)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> str:
        try:
            return action(*args, **kwargs)
        except ValueError as error:
            return cards.problem(str(error))

    return run
