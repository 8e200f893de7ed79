"""The one `generate`: arguments, a plan, the search, and the checks."""

from .call import Generated, generate
from .defaults import OwnOptions, check_defaults, merged_options, own_keys
from .plan import Plan, backend_for
from .rules import SourceText

__all__ = [
    "Generated",
    "OwnOptions",
    "Plan",
    "SourceText",
    "backend_for",
    "check_defaults",
    "generate",
    "merged_options",
    "own_keys",
]
