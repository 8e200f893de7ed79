"""Training a tokenizer for the recurrent model.

Both kinds lose no text. A word-level one spells an unknown word in pieces, which the model reads as one word, so a
pointer can copy it and a budget can count it.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import TokenizersBackend

KINDS = ("word", "subword")
SPECIAL_TOKENS = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
#: Begins a piece that continues a word. It is not in the byte alphabet, so no text can be mistaken for it.
CONTINUES = "⋯"
#: The tag of a word whose own tag was not seen in training.
OTHER_TAG = "?"
_WORD = r" ?\w{1,40}(?:[.,]\d{1,9}|\.\p{L}\b){0,9}|['’](?:s|t|re|ve|ll|d|m)\b| ?[^\w\s]|\s"


def tag_token(feature: str, tag: str) -> str:
    return f"<{feature}:{tag}>"


def train_tokenizer(
    sources: Sequence[str],
    targets: Sequence[str],
    kind: str = "word",
    size: int = 30_000,
    target_size: int | None = None,
    lowercase: bool = False,
    tags: Mapping[str, Iterable[str]] | None = None,
) -> tuple[TokenizersBackend, dict[str, Any]]:
    """A tokenizer for both sides, and the settings of `RnnSeq2SeqConfig` that describe it.

    Args:
        size: The most words or subwords.
        target_size: The most words that the decoder can generate.
        tags: The tags of each tag feature.
    """
    if kind not in KINDS:
        raise ValueError(f"vocabulary must be one of {', '.join(KINDS)}, not {kind!r}.")
    if kind == "subword" and target_size is not None:
        raise ValueError("target_vocabulary_size is for word vocabularies: a subword decoder needs every piece.")
    train = _words if kind == "word" else _subwords
    backend, layout = train(sources, targets, size, target_size or size, lowercase)
    backend.add_special_tokens(list(SPECIAL_TOKENS.values()))
    layout |= {"tag_ids": {}}
    for feature, names in (tags or {}).items():
        start = backend.get_vocab_size()
        backend.add_special_tokens([tag_token(feature, name) for name in sorted({*names, OTHER_TAG})])
        layout["tag_ids"][feature] = [start, backend.get_vocab_size()]
    backend.decoder = decoders.Sequence([decoders.Replace(CONTINUES, ""), decoders.ByteLevel(), decoders.Strip(" ", 1)])
    backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = TokenizersBackend(
        tokenizer_object=backend, model_input_names=["input_ids", "attention_mask"], **SPECIAL_TOKENS
    )
    return tokenizer, layout | {"vocab_size": len(tokenizer)}


def _backend(model: models.Model, lowercase: bool) -> Tokenizer:
    backend = Tokenizer(model)
    if lowercase:
        backend.normalizer = normalizers.Lowercase()
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Metaspace(" ", prepend_scheme="first", split=False),
            pre_tokenizers.Split(Regex(_WORD), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return backend


def _subwords(
    sources: Sequence[str], targets: Sequence[str], size: int, _: int, lowercase: bool
) -> tuple[Tokenizer, dict[str, Any]]:
    backend = _backend(models.BPE(), lowercase)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(SPECIAL_TOKENS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(chain(sources, targets), trainer)
    return backend, {"source_vocab_size": backend.get_vocab_size()}


def _frequent_words(texts: Iterable[str], size: int, lowercase: bool) -> list[str]:
    backend = _backend(models.WordLevel(), lowercase)
    backend.train_from_iterator(texts, trainers.WordLevelTrainer(vocab_size=size, show_progress=False))
    vocabulary = backend.get_vocab()
    return sorted(vocabulary, key=vocabulary.__getitem__)


def _words(
    sources: Sequence[str], targets: Sequence[str], size: int, target_size: int, lowercase: bool
) -> tuple[Tokenizer, dict[str, Any]]:
    """Target words come first, the most frequent first, so that the decoder's words and a shortlist are prefixes."""
    generated = [*SPECIAL_TOKENS.values(), *_frequent_words(targets, min(size, target_size), lowercase)]
    known = list(dict.fromkeys(generated + _frequent_words(chain(sources, targets), size, lowercase)))
    known = known[: size + len(SPECIAL_TOKENS)]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    initial = list(dict.fromkeys(known + alphabet))
    ids = {token: index for index, token in enumerate(initial + [CONTINUES + byte for byte in alphabet])}
    model = models.WordPiece(ids, unk_token="<unk>", continuing_subword_prefix=CONTINUES, max_input_chars_per_word=1000)
    layout = {
        "source_vocab_size": len(known),
        "target_vocab_size": len(generated),
        "continuation_ids": [len(initial), len(ids)],
    }
    return _backend(model, lowercase), layout
