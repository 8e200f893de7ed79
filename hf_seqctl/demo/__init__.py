"""The web app behind `seqctl demo` and the Space."""

from ..extras import require

require("demo")

from .server import launch  # noqa: E402

__all__ = ["launch"]
