"""An augmentation recipe: the keys of a training recipe, beside those of the strategy."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ..training.recipe import Recipe
from ..training.recipe_files import check_keys, read_recipe, typed
from .settings import SynthesisSettings

SIDES = ("both", "source", "target")
_BLOCKS = ("forward_training", "backward_training", "noised_training", "clean_training")


@dataclass(kw_only=True)
class AugmentRecipe(SynthesisSettings):
    """docs/augmentation.md describes each key."""

    output_dir: str
    stages_dir: str | None = None
    stage: str | None = None

    source_texts: str | None = None
    target_texts: str | None = None
    source_texts_column: str | None = None
    target_texts_column: str | None = None
    genuine_share: float | None = None

    forward_model: str | None = None
    backward_model: str | None = None
    second_forward_model: str | None = None
    second_backward_model: str | None = None

    sides: str = "both"
    noise: bool = True
    clean_tuning: bool = True
    same_models: bool = False
    clean_rows: int | None = None

    #: The keys of `Recipe` that every training stage shares; a recipe file gives them beside the other keys.
    training: dict[str, Any] = field(default_factory=dict)
    forward_training: dict[str, Any] = field(default_factory=dict)
    backward_training: dict[str, Any] = field(default_factory=dict)
    noised_training: dict[str, Any] = field(default_factory=dict)
    clean_training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sides not in SIDES:
            raise ValueError(f"sides must be one of {', '.join(SIDES)}, not {self.sides!r}.")
        if self.genuine_share is not None and not 0 < self.genuine_share < 1:
            raise ValueError(f"genuine_share must be between 0 and 1, not {self.genuine_share!r}.")
        for block in _BLOCKS:  # A mistake in the last stage is found before the first.
            self.training_recipe(getattr(self, block))

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> "AugmentRecipe":
        """Read a YAML file, or a shipped recipe by name. An override of the trainer's keys applies to every stage."""
        keys = read_recipe(path, overrides)
        for block in keys.keys() & _BLOCKS:
            keys[block] = Recipe.without_trainer_keys(keys[block], overrides)
        keys |= overrides
        own = {item.name: item for item in fields(cls) if item.name != "training"}
        check_keys(keys, {*own, *Recipe.known_keys()})
        if not keys.get("output_dir"):
            raise ValueError("The recipe needs 'output_dir'; add the key, or pass --output_dir.")
        values = {key: typed(key, keys.pop(key), str(own[key].type)) for key in keys.keys() & own.keys()}
        return cls(**values, training=keys)

    @property
    def synthesis_settings(self) -> SynthesisSettings:
        return SynthesisSettings(**{item.name: getattr(self, item.name) for item in fields(SynthesisSettings)})

    def training_recipe(self, changes: dict[str, Any]) -> Recipe:
        unset = {"model": self.forward_model or self.backward_model, "dataset": self.source_texts or self.target_texts}
        return Recipe.from_keys({**unset, **self.training, "output_dir": self.output_dir, **changes})
