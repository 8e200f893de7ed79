"""The one `generate`: arguments, then processors, then the search."""

from .arguments import check_defaults
from .backends import backend_for
from .run import Generated, generate

__all__ = ["Generated", "backend_for", "check_defaults", "generate"]
