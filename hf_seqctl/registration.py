"""Makes our model types and pipeline task known to transformers when it first looks one up.

Registering them at once would load torch on `import hf_seqctl`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import wrapt

_LOOKUPS = {
    "transformers.models.auto.configuration_auto": ("AutoConfig.from_pretrained", "AutoConfig.for_model"),
    "transformers.pipelines.base": ("PipelineRegistry.check_task", "PipelineRegistry.get_supported_tasks"),
}


def _after_registering(lookup: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
    import_module(f"{__package__}.pipelines")  # It registers its task, and imports the models, which register too.
    return lookup(*args, **kwargs)


def _watch(module: Any) -> None:
    for name in _LOOKUPS[module.__name__]:
        wrapt.wrap_function_wrapper(module, name, _after_registering)


def register_on_first_lookup() -> None:
    for name in _LOOKUPS:
        wrapt.register_post_import_hook(_watch, name)
