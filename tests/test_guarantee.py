"""No output is over budget or broken, whatever the tokenizer, unit, strategy and decoding mode."""

import itertools
import random
import warnings

import pytest
import tiny
import torch
import transformers as hf
from counters import COUNT

import hf_seqctl

ROWS = 24
LARGEST = {"bytes": 24, "chars": 16, "words": 3}


def random_budget(rng, units):
    bounds = {f"length_{unit}": [rng.randint(1, LARGEST[unit]) for _ in range(ROWS)] for unit in units}
    if rng.random() < 0.4:
        bounds[f"min_length_{units[0]}"] = [rng.randint(0, limit) for limit in bounds[f"length_{units[0]}"]]
    return bounds


def check(texts, bounds, short_rows):
    per_input, short = len(texts) // ROWS, set()
    for (row, text), (key, limits) in itertools.product(enumerate(texts), bounds.items()):
        length = COUNT[key.rpartition("_")[2]](text)
        assert "\ufffd" not in text
        if not key.startswith("min_"):
            assert length <= limits[row // per_input], (text, key)
        elif length < limits[row // per_input]:
            short.add(row)
    assert short_rows is None or set(short_rows) == short


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("family", tiny.ALL_FAMILIES)
def test_budgets_hold(family, mode):
    """With the four main families alone: 16 tests of 20 batches of 24 or 48 results, over 11,000 in all."""
    tok, rng = tiny.tokenizer(family), random.Random(f"{family} {mode}")
    unit_sets = [["bytes"], ["chars"], ["words"], ["words", "bytes"], ["chars", "words", "bytes"]]
    cases = list(itertools.product(unit_sets, ["fit", "fit", "fixlen", "fixrng"]))
    for seed, (units, strategy) in enumerate(cases if family in tiny.FAMILIES else cases[::3]):
        stock = tiny.model(rng.choice(tiny.ARCHITECTURES), tok, seed, eos_bias=rng.choice([0, 3]))
        inputs = tiny.encode(stock, tok, [rng.choice(tiny.CORPUS)[: rng.randint(3, 12)] for _ in range(ROWS)])
        bounds = random_budget(rng, units)
        options = tiny.MODES[mode] | {"num_return_sequences": 1 if mode == "greedy" else 2}
        options["checks"] = None if seed % 7 == 0 else "none"  # A random model fails them, and is searched again.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            output = hf_seqctl.control(stock, tok).generate(**inputs, **bounds, **options, length_strategy=strategy)
        short = [row for item in caught if item.category is hf_seqctl.LengthWarning for row in item.message.rows]
        check(tiny.texts(stock, tok, inputs, output), bounds, short)


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_processors_hold_budgets_in_stock_generate(family, mode):
    """Case 7: each mask follows its row as stock beam search reorders them."""
    tok, rng = tiny.tokenizer(family), random.Random(f"{family} {mode}")
    for seed, processor in enumerate([hf_seqctl.FixLenLogitsProcessor, hf_seqctl.FixRngLogitsProcessor] * 2):
        stock = tiny.model(tiny.ARCHITECTURES[seed], tok, seed)
        inputs = tiny.encode(stock, tok, [rng.choice(tiny.CORPUS)[: rng.randint(3, 12)] for _ in range(ROWS)])
        bounds = random_budget(rng, ["bytes", "words"])
        settings = {"prompt_length": tiny.prompt_length(stock, inputs), **bounds}
        output = stock.generate(
            **inputs,
            **tiny.MODES[mode],
            max_new_tokens=30,
            logits_processor=[processor(tok, **settings)],
            stopping_criteria=[hf_seqctl.LengthStoppingCriteria(tok, **settings)] if seed > 1 else [],
        )
        check(tiny.texts(stock, tok, inputs, output), bounds, None)


@pytest.mark.parametrize("family", ["byte_level", "byte_fallback"])
@pytest.mark.parametrize("strategy", ["fit", "fixlen", "fixrng"])
def test_a_four_byte_character_is_never_begun_with_three_bytes_left(family, strategy):
    """Case 10."""
    tok = tiny.tokenizer(family)
    script = tok("桜😀😀😀", add_special_tokens=False).input_ids
    stock = tiny.model("gpt2", tok)
    inputs = tiny.encode(stock, tok, ["東京"])
    start = inputs["input_ids"].shape[1]

    def follow_script(ids, scores):
        return scores.index_fill(1, torch.tensor(script[min(ids.shape[1] - start, len(script) - 1)]), 50.0)

    output = hf_seqctl.control(stock, tok).generate(
        **inputs, length_bytes=10, length_strategy=strategy, logits_processor=[follow_script]
    )
    text = tiny.texts(stock, tok, inputs, output)[0]
    assert text.startswith("桜") and len(text.encode()) <= 10 and "\ufffd" not in text
    assert strategy == "fit" or text == "桜😀"


def test_a_character_left_open_by_the_token_limit_is_trimmed():
    tok = tiny.tokenizer("byte_fallback")
    stock = tiny.model("llama", tok)
    inputs = tiny.encode(stock, tok)
    bias = [[[tok.convert_tokens_to_ids("<0xF0>")], 100.0]]
    output = hf_seqctl.control(stock, tok).generate(**inputs, length_bytes=50, max_new_tokens=6, sequence_bias=bias)
    assert [len(text.encode()) for text in tiny.texts(stock, tok, inputs, output)] == [4, 4, 4]


def test_a_tokenizer_without_a_rust_backend():
    tok = hf.ByT5Tokenizer(extra_ids=4)
    stock = tiny.model("t5", tok, vocab_size=len(tok) + 3)
    inputs = tiny.encode(stock, tok)
    output = hf_seqctl.control(stock, tok).generate(**inputs, length_bytes=[3, 5, 8], num_beams=2)
    texts = tiny.texts(stock, tok, inputs, output)
    assert all(0 < len(text.encode()) <= limit for text, limit in zip(texts, [3, 5, 8], strict=True))


def test_a_new_unit_is_one_small_class(monkeypatch):
    class Utf16(hf_seqctl.Unit):
        name = "utf16"

        def count(self, text):
            return len(text.encode("utf-16-le")) // 2

    monkeypatch.setitem(hf_seqctl.length.units.UNITS, "utf16", hf_seqctl.length.units.UNITS["utf16"])
    hf_seqctl.register_unit(Utf16())  # It replaces ours, once.
    with pytest.raises(ValueError, match="already exists"):
        hf_seqctl.register_unit(Utf16())
    tok = tiny.tokenizer("byte_level")
    stock = tiny.model("gpt2", tok)
    inputs = tiny.encode(stock, tok)
    output = hf_seqctl.control(stock, tok).generate(**inputs, length_utf16=9, min_length_utf16=9, do_sample=True)
    assert [len(text.encode("utf-16-le")) for text in tiny.texts(stock, tok, inputs, output)] == [18] * 3
