"""The recurrent model that a recipe trains: a new one with its vocabulary, or a checkpoint with parts added."""

from itertools import islice
from typing import Any

import numpy as np

from ..data.loading import Pairs
from ..length.units import unit_named
from ..models.auto import control
from ..models.modeling_seqctl import SeqCtlModel
from ..models.rnn.configuration_rnn import RnnSeq2SeqConfig
from ..models.rnn.modeling_rnn import RnnSeq2SeqForConditionalGeneration
from ..models.rnn.tagging import tag_list, tag_names
from ..models.rnn.vocabulary import train_tokenizer
from .recipe import Recipe

#: The vocabulary and the other statistics come from this many rows at most.
_MOST_ROWS = 1_000_000
#: What can be changed in a trained model.
_ADDABLE = ("coverage", "temporal_attention", "hierarchical", "refinement", "shortlist_size", "dropout")
#: What a checkpoint must have as the recipe says. Its sizes are its own.
_FIXED = ("cell", "attention", "pointer", "features", "length_method")


def _settings(recipe: Recipe) -> dict[str, Any]:
    shared = {"dropout": recipe.dropout, "length_method": recipe.length_method}
    return recipe.rnn | {key: value for key, value in shared.items() if value is not None}


def new_rnn(recipe: Recipe, pairs: Pairs) -> SeqCtlModel:
    settings = _settings(recipe) | {"length_unit": recipe.length_unit}
    draft = RnnSeq2SeqConfig(**settings)  # A bad combination is refused before any work.
    features = draft.tag_features
    if features and not (draft.tagger or recipe.tag_columns):
        raise ValueError(f"The {features[0]} feature needs a tagger or tag_columns.")
    rows = list(islice(pairs, _MOST_ROWS))
    sources, targets = [row["source"] for row in rows], [row["target"] for row in rows]
    if recipe.tag_columns:
        if missing := [name for name in features if name not in recipe.tag_columns]:
            raise ValueError(f"tag_columns names no column for the {missing[0]} feature.")
        tags = {name: {tag for row in rows for tag in tag_list(row[recipe.tag_columns[name]])} for name in features}
        settings["tagger"] = None
    else:
        tags = {name: set(tag_names(draft.tagger)[name]) for name in features} if draft.tagger else {}
    tokenizer, layout = train_tokenizer(
        sources,
        targets,
        recipe.vocabulary,
        recipe.vocabulary_size,
        recipe.target_vocabulary_size,
        recipe.lowercase,
        tags,
    )
    lengths = np.percentile([*map(unit_named(recipe.length_unit).count, targets)] or [1], [50, 99.5]).astype(int)
    layout["typical_length"], layout["max_trained_length"] = lengths.tolist()
    model = RnnSeq2SeqForConditionalGeneration(RnnSeq2SeqConfig(**settings, **layout))
    model.generation_config.max_new_tokens = recipe.max_target_tokens
    model.read_tokenizer(tokenizer)
    if "idf" in model.config.features:
        model.encoder.features.count_documents(tokenizer(source)["input_ids"] for source in sources)
    return control(model, tokenizer)


def with_parts(loaded: SeqCtlModel, recipe: Recipe) -> SeqCtlModel:
    """`loaded` with the recipe's attention parts. New parts start out changing nothing."""
    old, settings = loaded.backbone, _settings(recipe)
    for key in _FIXED:
        if (has := getattr(old.config, key)) != settings.get(key, has):
            raise ValueError(f"{recipe.model} has {key}={has!r}, which cannot become {settings[key]!r} after training.")
    changes = {key: settings[key] for key in _ADDABLE if key in settings}
    model = RnnSeq2SeqForConditionalGeneration(RnnSeq2SeqConfig.from_dict(old.config.to_dict() | changes))
    model.load_state_dict(old.state_dict(), strict=False)
    model.generation_config = loaded.generation_config
    model.read_tokenizer(loaded.tokenizer)
    return SeqCtlModel(loaded.config, model, loaded.tokenizer)
