"""The web app behind `seqctl demo` and the Space."""

from .server import launch

__all__ = ["launch"]
