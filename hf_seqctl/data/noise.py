"""Word noise for synthetic sources (Edunov et al. 2018; Wu et al. 2019)."""

import random
from dataclasses import dataclass
from typing import Any

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
#: A word between spaces or, in a script that has none, one character as a reader sees it.
_WORD = regex.compile(rf"(?={_UNSPACED})\X|(?:(?!{_UNSPACED})\S)+")


def add_noise(
    text: str,
    rng: random.Random | None = None,
    *,
    replace: float = 0.1,
    drop: float = 0.1,
    shuffle: int = 3,
    unknown: str = "<unk>",
) -> str:
    """`text` with some words dropped or replaced by `unknown`, and the rest moved by at most `shuffle` places.

    `replace` and `drop` are each word's chances. At least one real word always stays.
    """
    if min(replace, drop, shuffle) < 0 or replace + drop > 1:
        raise ValueError(
            f"replace={replace}, drop={drop} and shuffle={shuffle} must not be negative, and the two rates must add "
            "up to at most 1."
        )
    rng, words, gaps = rng or random.Random(), _WORD.findall(text), _WORD.split(text)
    if not words:
        return text
    draws = [rng.random() for _ in words]
    if max(draws) < drop + replace:
        draws[rng.randrange(len(draws))] = 1.0
    kept = [place for place, draw in enumerate(draws) if draw >= drop]
    keys = {place: place + rng.random() * (shuffle + 1) for place in range(len(kept))}
    moved = [kept[place] for place in sorted(keys, key=keys.__getitem__)]
    written = [words[place] if draws[place] >= drop + replace else unknown for place in moved]
    # The spaces and line breaks stay where they were.
    separators = [gaps[0], *(gaps[place] for place in kept[1:])]
    return "".join(gap + word for gap, word in zip(separators, written, strict=True)) + gaps[-1]


@dataclass
class Noise:
    """A transform for `Dataset.with_transform` or a batched `map`. It noises `source` where `origin` is synthetic.

    The noise depends only on `seed`, `epoch` and the pair, so set `epoch` to draw it afresh.
    """

    replace: float = 0.1
    drop: float = 0.1
    shuffle: int = 3
    unknown: str = "<unk>"
    seed: int = 0
    epoch: int = 0

    def __post_init__(self) -> None:
        self.source("", "")  # Checks the rates.

    def source(self, source: str, target: str) -> str:
        rng = random.Random(f"{self.seed} {self.epoch} {source} {target}")
        return add_noise(source, rng, replace=self.replace, drop=self.drop, shuffle=self.shuffle, unknown=self.unknown)

    def __call__(self, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if "source" not in batch:  # Another column was asked for.
            return batch
        if missing := {"target", "origin"} - batch.keys():
            raise ValueError(f"Noise needs the column {min(missing)!r}; read whole rows.")
        rows = zip(batch["source"], batch["target"], batch["origin"], strict=True)
        return batch | {"source": [self.source(s, t) if origin in SYNTHETIC_ORIGINS else s for s, t, origin in rows]}


#: "forward" rows have a real source, and "backward" rows a real target.
SYNTHETIC_ORIGINS = ("forward", "backward")
