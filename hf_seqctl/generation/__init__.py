"""The one `generate`: arguments, then processors, then the search."""

from .arguments import check_defaults
from .run import Generated, generate

__all__ = ["Generated", "check_defaults", "generate"]
