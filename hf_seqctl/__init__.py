"""Generated text that fits a real limit and still reads as finished. A name is imported when it is first used."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .registration import register_on_first_lookup

if TYPE_CHECKING:
    from .public import *  # noqa: F403

_WITHOUT_TORCH = {
    "shipped": ("DEFAULT_MODEL", "HEADLINE_MODEL"),
    "length.units": ("Unit", "register_unit"),
    "checks.protocol": ("Check", "Fault", "Output", "ReviewWarning"),
}


def __getattr__(name: str) -> Any:
    for module, names in _WITHOUT_TORCH.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    if name == "__all__" or (name.isidentifier() and not name.startswith("_")):
        if find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        if name in ("__all__", *(public := import_module(f"{__name__}.public")).__all__):
            return getattr(public, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__getattr__("__all__")]


register_on_first_lookup()
