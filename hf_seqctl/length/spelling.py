"""What each token adds to the decoded text."""

import json
import random
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from transformers import PreTrainedTokenizerBase, TokenizersBackend
from transformers.convert_slow_tokenizer import bytes_to_unicode

from .utf8 import REPLACEMENT, completed_text

#: Text, or bytes for a token that is not valid UTF-8 by itself.
Piece = str | bytes
Pieces = tuple[list[Piece], list[Piece]]

_LONGEST_PIECE = 24
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_STRIP_ONE_SPACE = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


def as_bytes(piece: Piece) -> bytes:
    return piece.encode() if isinstance(piece, str) else piece


def _piece(raw: bytes) -> Piece:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


def _without_first_space(piece: Piece) -> Piece:
    return piece.removeprefix(" ") if isinstance(piece, str) else piece.removeprefix(b" ")


def _metaspace(tokens: list[str], step: dict[str, Any]) -> Pieces:
    mark, opening = step["replacement"], " " if step["prepend_scheme"] == "never" else ""
    return [token.replace(mark, opening) for token in tokens], [token.replace(mark, " ") for token in tokens]


def _byte_level(tokens: list[str]) -> Pieces:
    to_latin1 = {ord(symbol): byte for byte, symbol in bytes_to_unicode().items()}
    alphabet = set(map(chr, to_latin1))
    pieces = [
        _piece(token.translate(to_latin1).encode("latin-1")) if alphabet.issuperset(token) else token
        for token in tokens
    ]
    return pieces, pieces


def _byte_fallback(tokens: list[str], steps: list[dict[str, Any]]) -> Pieces | None:
    strip = steps[3:]
    if "String" not in steps[0]["pattern"] or strip not in ([], [_STRIP_ONE_SPACE]):
        return None
    mark, space = steps[0]["pattern"]["String"], steps[0]["content"]
    later = [
        _piece(bytes.fromhex(byte[1])) if (byte := _BYTE_TOKEN.fullmatch(token)) else token.replace(mark, space)
        for token in tokens
    ]
    return [_without_first_space(piece) if strip else piece for piece in later], later


def _wordpiece(tokens: list[str], prefix: str, decoder: Any) -> Pieces:
    def later(token: str) -> str:
        if token.removeprefix(prefix).isalnum():
            return token.removeprefix(prefix) if token.startswith(prefix) else " " + token
        return decoder.decode(["a", token])[1:]  # Punctuation has its own spacing.

    return [decoder.decode([token]) if " " in token else token for token in tokens], [later(t) for t in tokens]


def _known_pieces(tokenizer: PreTrainedTokenizerBase, size: int) -> Pieces | None:
    """Each token's piece when it comes first and when it comes later; None for a decoder that we do not model."""
    if any(
        getattr(tokenizer.__class__, name) is not getattr(TokenizersBackend, name) for name in ("decode", "_decode")
    ):
        return None
    backend = tokenizer.backend_tokenizer
    tokens = [backend.id_to_token(index) or "" for index in range(size)]
    if backend.decoder is None:
        return list(tokens), [" " + token for token in tokens]
    description = json.loads(backend.decoder.__getstate__())
    steps = description.get("decoders", [description])
    match [step["type"] for step in steps]:
        case ["Metaspace"]:
            return _metaspace(tokens, steps[0])
        case ["ByteLevel"]:
            return _byte_level(tokens)
        case ["Replace", "ByteLevel", "Strip"] if "String" in steps[0]["pattern"] and steps[2] == _STRIP_ONE_SPACE:
            _, later = _byte_level(
                [token.replace(steps[0]["pattern"]["String"], steps[0]["content"]) for token in tokens]
            )
            return [_without_first_space(piece) for piece in later], later
        case ["WordPiece"]:
            return _wordpiece(tokens, steps[0]["prefix"], backend.decoder)
        case ["Replace", "ByteFallback", "Fuse", *_]:
            return _byte_fallback(tokens, steps)
    return None


def special_ids(tokenizer: PreTrainedTokenizerBase) -> set[int]:
    """The ids that `skip_special_tokens` skips. The Rust backend has more of them than `all_special_ids` lists."""
    if isinstance(tokenizer, TokenizersBackend):
        return {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    return set(tokenizer.all_special_ids)


class Spelling:
    """The piece of each of `size` token ids, as the `first` surviving token and as a `later` one.

    With `known` false the pieces are estimates, and only `text` can be trusted.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, size: int) -> None:
        self.tokenizer = tokenizer
        self.size = size
        #: Ids that vanish before decoding.
        self.skipped = special_ids(tokenizer)
        if isinstance(tokenizer, TokenizersBackend):
            lookup = tokenizer.backend_tokenizer.id_to_token
            self.skipped.update(index for index in range(size) if lookup(index) is None)
            pieces = _known_pieces(tokenizer, size)
        else:
            self.skipped.update(range(len(tokenizer), size))
            pieces = None
        self.skipped = {index for index in self.skipped if index < size}
        self.known = pieces is not None
        #: Whether decoding deletes spaces across tokens, which makes the pieces an overestimate.
        self.tidied = self.known and self._tidies_spaces()
        self.first, self.later = pieces or self._estimated_pieces()
        for index in self.skipped:
            self.first[index] = self.later[index] = ""
        self.known = self.known and self._agrees_with_tokenizer()
        #: The fewest ids that spell some UTF-8 bytes, at the start of a text if `first`; None if no ids do.
        self.ids_for = lru_cache(maxsize=4096)(self._ids_for)

    def decode(self, ids: Sequence[int]) -> str:
        """The text on which a budget is defined."""
        return self.tokenizer.decode([index for index in ids if index not in self.skipped], skip_special_tokens=True)

    def text(self, ids: Sequence[int]) -> str:
        """`decode`, but a character that the last token leaves open takes its finished width where that is known."""
        if not self.known:
            return self.decode(ids)
        kept = [index for index in ids if index not in self.skipped]
        pieces = [self.first[index] for index in kept[:1]] + [self.later[index] for index in kept[1:]]
        text = completed_text(b"".join(map(as_bytes, pieces)))
        return self.tokenizer.clean_up_tokenization(text) if self.tidied else text

    def later_texts(self) -> list[str]:
        return _texts(self.later)

    def first_texts(self) -> list[str]:
        return _texts(self.first)

    def _ids_for(self, raw: bytes, first: bool) -> list[int] | None:
        rests: dict[int, list[int]] = {len(raw): []}
        for start in reversed(range(len(raw))):
            ids = self._ids_by_piece[not (first and start == 0)]
            ends = range(min(start + _LONGEST_PIECE, len(raw)), start, -1)
            if ways := [[ids[raw[start:end]], *rests[end]] for end in ends if end in rests and raw[start:end] in ids]:
                rests[start] = min(ways, key=len)
        return rests.get(0)

    @cached_property
    def _ids_by_piece(self) -> list[dict[bytes, int]]:
        """For the first token and for a later one. Of two ids with one piece, the one that begins a word is taken."""
        order = sorted(reversed(range(self.size)), key=lambda index: self.first[index] != self.later[index])
        return [{as_bytes(pieces[index]): index for index in order} for pieces in (self.first, self.later)]

    def _tidies_spaces(self) -> bool:
        tokenizer = self.tokenizer
        exempt = type(tokenizer.backend_tokenizer.model).__name__ == "BPE" and not getattr(
            tokenizer, "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output", False
        )
        return bool(tokenizer.clean_up_tokenization_spaces) and not exempt

    def _estimated_pieces(self) -> Pieces:
        anchor = self.tokenizer.encode("a", add_special_tokens=False)
        start = len(self.decode(anchor))
        ids = range(self.size)
        return [self.decode([index]) for index in ids], [self.decode([*anchor, index])[start:] for index in ids]

    def _agrees_with_tokenizer(self) -> bool:
        """A spot check, so that a decoder that behaves in a new way takes the slow path."""
        rng = random.Random(0)
        samples = [rng.choices(range(self.size), k=4) for _ in range(32)]
        return all(REPLACEMENT in (text := self.decode(ids)) or text == self.text(ids) for ids in samples)


def _texts(pieces: list[Piece]) -> list[str]:
    return [piece if isinstance(piece, str) else completed_text(piece) for piece in pieces]
