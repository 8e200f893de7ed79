"""Words that a tokenizer cannot spell. The model reads and writes a plain stand-in, which is then changed back."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import regex
from anyascii import anyascii

from .items import find_items

_LOOK_ALIKES = dict(zip("{}<\\^~`", "[](/*-'", strict=True))
#: Above this share of letters that cannot be spelled, the model has too little left to read.
_MOST_LACKING = 0.3
_PICTURES = regex.compile(
    r"[\p{Emoji_Presentation}\p{Emoji_Modifier}\ufe0f]\u200d?|\p{Extended_Pictographic}\ufe0f\u200d?"
)


@dataclass(frozen=True)
class StandIns:
    """`by_word` maps a true spelling to its stand-in."""

    by_word: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.by_word)

    def applied(self, text: str) -> str:
        return self._words.sub(lambda match: self.by_word[match[0]], text) if self else text

    def restored(self, text: str) -> str:
        return self._stand_ins.sub(lambda match: self._spellings[match[0]], text) if self else text

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """A sentence may begin with one."""
        opening = {_capitalised(plain): _capitalised(word) for word, plain in self.by_word.items()}
        return opening | {plain: word for word, plain in self.by_word.items()}

    @cached_property
    def _words(self) -> regex.Pattern[str]:
        return _any_of(self.by_word)

    @cached_property
    def _stand_ins(self) -> regex.Pattern[str]:
        return _any_of(self._spellings)


def _capitalised(word: str) -> str:
    return word[:1].upper() + word[1:]


def _any_of(words: Iterable[str]) -> regex.Pattern[str]:
    def whole(word: str) -> str:
        return r"(?<!\p{L})" * word[0].isalpha() + regex.escape(word) + r"(?!\p{L})" * word[-1].isalpha()

    return regex.compile("|".join(map(whole, sorted(words, key=len, reverse=True))))


def is_readable(text: str, can_spell: Callable[[str], bool]) -> bool:
    letters = [character for character in text if character.isalpha()]
    return sum(not can_spell(letter) for letter in letters) <= _MOST_LACKING * len(letters)


def without_pictures(text: str, can_spell: Callable[[str], bool]) -> str:
    """`text` without the emoji that cannot be spelled."""
    return _PICTURES.sub(lambda match: match[0] if all(map(can_spell, match[0])) else "", text)


def stand_ins_for(text: str, can_spell: Callable[[str], bool]) -> StandIns:
    """One for each item and word of `text` that has a character for which `can_spell` is false."""
    lacking = {character for character in set(text) if not character.isspace() and not can_spell(character)}
    if not lacking or not is_readable(text, can_spell):
        return StandIns()
    words = [item.text for item in find_items(text) if not lacking.isdisjoint(item.text)]
    rest = _any_of(words).sub(" ", text) if words else text
    words += regex.findall(rf"[\w{regex.escape(''.join(lacking), special_only=False)}]+", rest)
    by_word: dict[str, str] = {}
    taken = text.casefold()
    for word in dict.fromkeys(word for word in words if not lacking.isdisjoint(word)):
        plain = "".join(_plain(character) if character in lacking else character for character in word)
        if plain and all(map(can_spell, plain.replace(" ", ""))):
            # A lone mark would be taken for the model's own punctuation.
            while (len(plain) == 1 and not plain.isalnum()) or _is_in(taken, plain.casefold()):
                plain += plain[-1]
            by_word[word], taken = plain, f"{taken} {plain.casefold()}"
    return StandIns(by_word)


def _is_in(text: str, word: str) -> bool:
    return word in text and _any_of([word]).search(text) is not None


def _plain(character: str) -> str:
    return "" if unicodedata.combining(character) else _LOOK_ALIKES.get(character) or anyascii(character)
