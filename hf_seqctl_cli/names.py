"""The names that flags offer. The library's own tables cannot be read without torch, so a test compares the two."""

from collections.abc import Collection
from dataclasses import dataclass

_ROUGE = ("rouge1", "rouge2", "rougeL")
_TUNABLE = (
    *_ROUGE,
    "rougeLsum",
    *(f"duc_{kind}" for kind in _ROUGE),
    *("bleu", "meteor", "mean_words", "mean_length"),
    *("cut_off_rate", "invention_rate", "repeat_rate", "repeated_trigrams"),
)
_UNTUNABLE = ("distinct1", "distinct2", "top_ten_share", "overrun_rate", "slack", "length_variance")


@dataclass(frozen=True)
class Names:
    units: Collection[str] = ("bytes", "chars", "words", "utf16", "nonspace", "graphemes", "width")
    presets: Collection[str] = ("sms", "subtitle", "seo-title", "meta-description")
    strategies: Collection[str] = ("fit", "fixlen", "fixrng")
    metrics: Collection[str] = _TUNABLE + _UNTUNABLE
    tunable_metrics: Collection[str] = _TUNABLE
