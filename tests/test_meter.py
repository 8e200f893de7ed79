import random
import unicodedata

import pytest
import tiny
import torch
import transformers as hf
from counters import COUNT

from hf_seqctl.length.budget import Budget
from hf_seqctl.length.meter import meter_for
from hf_seqctl.length.rule import Room
from hf_seqctl.length.units import UNITS

ADDITIVE = [name for name, unit in UNITS.items() if unit.additive]


def valid_sequences(meter, count, length):
    """Random rows that keep UTF-8 valid, rich in short, special and partial tokens."""
    short = torch.tensor([len(piece) <= 2 for piece in meter.spelling.later])
    partial = torch.tensor([isinstance(piece, bytes) for piece in meter.spelling.later])
    weights = sum(group / group.sum().clamp(min=1) for group in (short, partial, torch.ones_like(short)))
    ids = torch.zeros(count, 0, dtype=torch.long)
    for _ in range(length):
        allowed = meter.valid_next(ids.device)[meter.tally(ids, []).utf8_state]
        ids = torch.cat([ids, torch.multinomial(allowed * weights, 1)], dim=1)
    return ids[meter.tally(ids, []).utf8_state == 0]


def counted(name, text):
    """Oniguruma lacks Unicode's newer rule that a virama joins Indic consonants, so it cannot judge such a text."""
    has_virama = any(unicodedata.combining(character) == 9 for character in text)
    return (UNITS[name].count if name == "graphemes" and has_virama else COUNT[name])(text)


def check_counts(tok, size, count=600):
    meter = meter_for(tok, size)
    ids = valid_sequences(meter, count, 6)
    texts = tok.batch_decode(ids, skip_special_tokens=True)
    assert len(texts) > count / 5
    for names in (ADDITIVE, UNITS):
        used = meter.tally(ids, [UNITS[name] for name in names]).used
        assert used.tolist() == [[counted(name, text) for name in names] for text in texts]
    return meter, texts


@pytest.mark.parametrize("family", tiny.ALL_FAMILIES)
def test_counts_equal_those_of_the_decoded_text(family):
    tok = tiny.tokenizer(family)
    meter, texts = check_counts(tok, len(tok) + 5)
    assert meter.spelling.known == (family != "unknown")
    assert family == "unknown" or "\ufffd" not in "".join(texts)


@pytest.mark.real
@pytest.mark.parametrize(
    "name",
    [
        "google/flan-t5-small",
        "google-t5/t5-small",
        "facebook/bart-large-cnn",
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-bert/bert-base-multilingual-cased",
    ],
)
def test_real_tokenizers_are_counted_by_tables(name):
    tok = hf.AutoTokenizer.from_pretrained(name)
    assert check_counts(tok, len(tok) + 28, count=100)[0].spelling.known


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "tidied"])
@pytest.mark.parametrize("unit", ADDITIVE)
def test_the_next_token_fits_exactly_when_its_decoding_does(family, unit):
    tok, rng = tiny.tokenizer(family), random.Random(0)
    meter = meter_for(tok, len(tok))
    ids = valid_sequences(meter, 300, 5)
    texts = tok.batch_decode(ids, skip_special_tokens=True)
    before = [COUNT[unit](meter.spelling.text(row)) for row in ids[:, :-1].tolist()]
    limits = [max(1, used + rng.randint(0, 2)) for used in before]
    room = Room.measure(meter, Budget.parse({f"length_{unit}": limits}), ids[:, :-1])
    expected = [COUNT[unit](text) <= limit for text, limit in zip(texts, limits, strict=True)]
    assert room.fits(torch.zeros(len(ids), 1), ids[:, -1:])[:, 0].tolist() == expected
    assert 0 < sum(expected) < len(expected)


def test_a_split_no_break_space_separates_words():
    tok = tiny.tokenizer("byte_fallback")
    ids = tok.convert_tokens_to_ids(["a", "<0xC2>", "<0xA0>", "b"])
    assert meter_for(tok, len(tok)).tally(torch.tensor([ids]), [UNITS["words"]]).used.item() == 2


def test_tables_follow_a_changed_tokenizer():
    tok = tiny.word_tokenizer(["▁a"])
    assert not meter_for(tok, 6).visible(torch.device("cpu"))[5]
    tok.add_tokens(["zebra"])
    assert meter_for(tok, 6).running_lengths(torch.tensor([[5]]), UNITS["bytes"]).tolist() == [[0, 5]]
