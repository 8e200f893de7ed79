"""Make the headline model's training folder from (lead sentence, headline) pairs.

    python recipes/headline/prepare.py NEWS_FOLDER runs/headline-data

Only rows whose `origin` is "allsides" are used, if there is such a column: the others have no permissive licence.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import datasets

from hf_seqctl.content.words import words
from hf_seqctl.metrics.diversity import repeats_a_word
from hf_seqctl.metrics.fitting import invented_terms

#: The share of a headline's longer words that its source must have. Below it, a model learns to make things up.
LEAST_SUPPORT = 0.6
#: Headlines under this many bytes are rare, so each is used twice.
SHORT = 38
WORD = re.compile(r"[A-Za-z]+")
#: A headline is still whole without what follows one of these.
TRAILING_CLAUSE = re.compile(r",? (?:after|amid|ahead of|despite|following|during|because|while|but) |; |, (?=says )")
PLAIN_QUOTES = str.maketrans("‘’“”", "''''")


def spellings(texts: Iterable[str]) -> dict[str, str]:
    """How each word is most often written when it does not open a text."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        for word in WORD.findall(text)[1:]:
            seen[word.lower()][word] += 1
    return {key: counts.most_common(1)[0][0] for key, counts in seen.items()}


def sentence_case(headline: str, source: str, usual: dict[str, str]) -> str:
    """Publishers differ in case. In the source's own spelling, a word can be copied token for token."""
    long_words = [word for word in WORD.findall(headline) if len(word) > 3]
    if sum(word[0].isupper() for word in long_words) < 0.9 * len(long_words):
        return headline
    own = spellings([source])

    def respell(match: re.Match[str]) -> str:
        word = match[0]
        if word.isupper() and len(word) <= 4 and word != "A":
            return word
        return own.get(word.lower()) or usual.get(word.lower()) or word.lower()

    text = WORD.sub(respell, headline)
    return text[0].upper() + text[1:]


def is_faithful(headline: str, source: str) -> bool:
    starts = {word[:5] for word in words(source)}
    supported = [word[:5] in starts for word in words(headline) if len(word) > 3]
    return (
        sum(supported) >= LEAST_SUPPORT * len(supported) > 0
        and len(headline.split()) >= 3
        and "?" not in headline
        and not invented_terms(headline, source)
        and not repeats_a_word(headline)
    )


def examples(rows: Iterable[dict[str, str]], usual: dict[str, str]) -> Iterator[dict[str, str]]:
    for row in rows:
        headline = sentence_case(row["target"].translate(PLAIN_QUOTES), row["source"], usual)
        shorter = [headline[: cut.start()] for cut in TRAILING_CLAUSE.finditer(headline)]
        for target in [headline, *(text for text in shorter if text.count("'") != 1)]:
            if is_faithful(target, row["source"]):
                yield from [{"source": row["source"], "target": target}] * (1 + (len(target.encode()) < SHORT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    splits = datasets.load_dataset(arguments.news).filter(lambda row: row.get("origin", "allsides") == "allsides")
    usual = spellings(splits["train"]["source"])
    for split in ("train", "validation"):
        rows = datasets.Dataset.from_list(list(examples(splits[split], usual)))
        rows.to_json(arguments.output / f"{split}.jsonl", force_ascii=False)


if __name__ == "__main__":
    main()
