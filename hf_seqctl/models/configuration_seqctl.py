"""The settings that a controlled model saves."""

from dataclasses import field, fields
from typing import Any

from transformers import PreTrainedConfig

from ..mmi.methods import as_method

FORMAT_VERSION = 1
TASKS = ("restate", "shorten")
#: What transformers itself adds to the settings, on saving or loading.
_STOCK_KEYS = ("attn_implementation", "auto_map", "experts_implementation", "name_or_path", "torch_dtype", "use_cache")


class SeqCtlConfig(PreTrainedConfig):
    """Our own settings. Any other attribute (`vocab_size`, `d_model`) is read from the backbone's config.

    Attributes:
        base_model: The Hub id or folder of the backbone; None when the checkpoint holds the backbone itself.
        origin: The Hub id that the backbone was first loaded by. Only the card uses it.
        prompt_prefix: What the pipeline and the trainer put before each source.
        prompt_suffix: What they put after it.
        styles: For each style that the model was taught, the prefix that asks for it.
        task: "restate" if a text should say nothing but what its source does, which turns every check on. "shorten"
            if, moreover, a source that fits needs no change.
        language: The only language that the model writes, such as "en". Other sources are shortened without it.
        generation_defaults: Default arguments of `generate`: budgets, `mmi`, and any stock argument.
        lora: Arguments of peft's `LoraConfig`, if the backbone carries LoRA weights.
    """

    __slots__ = ("_backbone_config",)  # A slot stays out of config.json.
    model_type = "seqctl"

    format_version: int = FORMAT_VERSION
    base_model: str | None = None
    origin: str | None = None
    prompt_prefix: str = ""
    prompt_suffix: str = ""
    styles: dict[str, str] = field(default_factory=dict)
    task: str | None = None
    language: str | None = None
    generation_defaults: dict[str, Any] = field(default_factory=dict)
    lora: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if not isinstance(self.format_version, int) or self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {self.format_version!r}, newer than the {FORMAT_VERSION} that "
                "this hf_seqctl reads. Upgrade hf_seqctl."
            )
        if unknown := [key for key in kwargs if not (key[0] == "_" or key in _STOCK_KEYS or hasattr(type(self), key))]:
            own = [item.name for item in fields(self) if not hasattr(PreTrainedConfig, item.name)]
            raise ValueError(f"{type(self).__name__} has no setting {unknown[0]!r}. It has {', '.join(own)}.")
        if self.task not in (None, *TASKS):
            raise ValueError(f"task must be one of {', '.join(TASKS)}, not {self.task!r}.")
        super().__post_init__(**kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Stock would make every later save copy this module. The model saves remote code of its own."""

    @property
    def mmi_model(self) -> str | None:
        """The name of the second model of the default MMI method."""
        method = as_method(self.generation_defaults.get("mmi"))
        return None if method is None else getattr(method, method.model_field)

    def rename_mmi_model(self, name: str) -> None:
        saved = self.generation_defaults["mmi"]
        method = as_method(saved)
        assert method is not None
        self.generation_defaults["mmi"] = saved | {method.model_field: name}

    def attach(self, backbone_config: PreTrainedConfig) -> None:
        self._backbone_config = backbone_config
        self.update({"is_encoder_decoder": backbone_config.is_encoder_decoder})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "quantization_config":
            raise AttributeError(name)
        return getattr(self._backbone_config, name)
