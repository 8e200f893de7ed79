"""Vetoes, terms to keep and protected spans are guarantees."""

import json
import random
import re
import warnings
from pathlib import Path

import pytest
import tiny
import torch
from counters import COUNT

import hf_seqctl
from hf_seqctl.constraints.spans import WholeSpans
from hf_seqctl.content.stand_ins import StandIns

pytestmark = pytest.mark.filterwarnings("ignore::hf_seqctl.LengthWarning")

BYTES = tiny.tokenizer("byte_level")


def json_grammar(tok, start):
    """Allows {"a": "letters and spaces"}, and EOS only after it."""
    opening, pieces = '{"a": "', [tok.decode([index], skip_special_tokens=True) for index in range(len(tok))]

    def allowed(_, ids):
        text = tok.decode(ids[start:])
        if text.endswith('"}'):
            return [tok.eos_token_id]
        body = re.compile(re.escape(opening) + '[a-z ]*("}?)?')
        return [
            i
            for i, piece in enumerate(pieces)
            if piece and (opening.startswith(text + piece) or body.fullmatch(text + piece))
        ] or [0]

    return allowed


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_a_grammar_that_forbids_ending_gets_an_ending_that_it_allows(architecture, mode):
    stock = tiny.model(architecture, BYTES)
    stock.get_output_embeddings().weight.data[BYTES.convert_tokens_to_ids('"')] = 0  # It seldom closes by itself.
    inputs = tiny.encode(stock, BYTES)
    allowed = json_grammar(BYTES, tiny.prompt_length(stock, inputs))
    limits = [9, 25, 60]
    output = hf_seqctl.control(stock, BYTES).generate(
        **inputs, **tiny.MODES[mode], length_chars=limits, prefix_allowed_tokens_fn=allowed
    )
    texts = tiny.texts(stock, BYTES, inputs, output)
    assert all("a" in json.loads(text) and len(text) <= limit for text, limit in zip(texts, limits, strict=True))


@pytest.mark.parametrize("beams", [1, 3])
def test_rows_with_no_allowed_ending_are_named_and_get_no_eos(beams):
    stock = tiny.model("t5", BYTES)
    inputs = tiny.encode(stock, BYTES) | {"num_beams": beams, "prefix_allowed_tokens_fn": json_grammar(BYTES, 1)}
    with pytest.warns(hf_seqctl.ReviewWarning) as caught:
        output = hf_seqctl.control(stock, BYTES).generate(**inputs, length_chars=[20, 8, 20], checks="none")
    assert caught[0].message.rows == [1] and "No ending" in str(caught[0].message)
    assert 1 not in output[1, : len(BYTES.encode(BYTES.decode(output[1], skip_special_tokens=True))) + 1].tolist()


def test_a_veto_is_seen_behind_a_minimum_and_as_a_huge_penalty():
    stock = tiny.model("gpt2", BYTES)
    inputs, stop = tiny.encode(stock, BYTES), BYTES.convert_tokens_to_ids(".")

    def only_after_a_full_stop(ids, scores):
        scores[ids[:, -1] != stop, 1] = -1e9
        return scores

    options = {"length_chars": 15, "min_new_tokens": 30, "logits_processor": [only_after_a_full_stop]}
    output = hf_seqctl.control(stock, BYTES).generate(**inputs, **options)
    assert all(text.endswith(".") for text in tiny.texts(stock, BYTES, inputs, output))


SPANS = ["https://ab.example/r/41", "help@ab.example", "{name}", "{{count}}", "${sum}", "%1$d", "$1,250.50", "SPRING20"]
TERMS = ["tide", "Zürich", "the moon", "東京", "SPRING20", "a"]
ROWS = 25


def broken_spans(text, source):
    """Starts of a span that stand alone in `text`, by a rule written apart from the constraint's."""
    starts = [(span, span[:size]) for span in SPANS if span in source for size in range(5, len(span))]
    return [start for span, start in starts if re.search(rf"(?<![A-Za-z0-9]){re.escape(start)}(?=\s|$)", text)]


def copier(source_ids, start):
    """Makes a random model go on as its source does, and begin its words, so that spans meet the limit."""

    def copying(ids, scores):
        sources = source_ids.repeat_interleave(len(ids) // len(source_ids), dim=0)
        follows = (sources[:, :-1] == ids[:, -1:]) & (ids.shape[1] > start)
        bonus = torch.zeros_like(scores).scatter_reduce_(1, sources[:, 1:], 3.0 + 6.0 * follows, "amax")
        return scores + bonus.index_fill_(1, torch.arange(4), 0)

    return copying


def seeded_cases(family, mode, batches):
    """Asserts on `batches` times `ROWS` texts, and returns how many held a whole span."""
    tok, rng, copied = tiny.tokenizer(family), random.Random(f"{family} {mode}"), 0
    for seed in range(batches):
        stock, unit = (
            tiny.model(rng.choice(tiny.ARCHITECTURES), tok, seed, eos_bias=rng.choice([0, 3])),
            rng.choice(["bytes", "chars", "words"]),
        )
        sources = [" ".join(rng.sample(SPANS, 2)) for _ in range(ROWS)]
        terms = [rng.sample(TERMS, rng.randint(0, 2)) for _ in range(ROWS)]
        limits = [max(COUNT[unit](" ".join(row)), 1) + rng.randint(0, 1 if unit == "words" else 24) for row in terms]
        inputs = tiny.encode(stock, tok, sources)
        options = tiny.MODES[mode] | {
            "logits_processor": [copier(inputs["input_ids"], tiny.prompt_length(stock, inputs))]
        }
        options["checks"] = None if seed % 5 == 4 else "none"  # A random model fails them all, and is searched again.
        output = hf_seqctl.control(stock, tok).generate(**inputs, **options, keep=terms, **{f"length_{unit}": limits})
        for text, source, row, limit in zip(
            tiny.texts(stock, tok, inputs, output), sources, terms, limits, strict=True
        ):
            assert COUNT[unit](text) <= limit and "\ufffd" not in text
            assert all(
                re.search(rf"(?<![a-z]){term}(?![a-z])" if term.isascii() else term, text)
                for term in row
                if term != "SPRING20"
            )
            assert all(term in text for term in row) and not broken_spans(text, source), (text, source, row)
            copied += any(span in text for span in SPANS if span not in row)
    return copied


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("family", ["byte_level", "byte_fallback"])
@pytest.mark.parametrize("batches", [1, pytest.param(50, marks=pytest.mark.large)])
def test_terms_are_kept_and_spans_stay_whole_within_the_budget(family, mode, batches):
    """The large setting has 10,000 cases in all."""
    assert seeded_cases(family, mode, batches) > 0


@pytest.mark.parametrize("family", ["metaspace", "wordpiece", "tidied", "unknown"])
@pytest.mark.parametrize(
    "options", [{"length_chars": 10}, {"max_new_tokens": 9}, {}, {"length_words": 2, "num_beams": 2}]
)
def test_terms_are_kept_by_any_tokenizer_and_under_any_limit(family, options):
    tok = tiny.tokenizer(family)
    [result] = hf_seqctl.pipeline(tiny.model("llama", tok, eos_bias=3.0), tok)(
        "the sea", keep=["moon", "Storm"], **options
    )
    assert {"moon", "Storm"} <= set(re.findall(r"[A-Za-z]+", result["generated_text"]))


def test_terms_that_cannot_fit_are_an_error_for_one_text_and_a_review_entry_in_bulk():
    write = hf_seqctl.pipeline(tiny.model("t5", BYTES), BYTES, length_chars=9, keep=["tide", "harbour"])
    with pytest.raises(ValueError, match=r"no room.*'harbour'"):
        write("the sea")
    with pytest.raises(ValueError, match="Row 1: "):
        write.model.generate(**tiny.encode(write.model, BYTES), length_chars=9, keep=[[], ["the harbour"], []])
    [result] = write(["the sea"])
    assert "tide" in result["generated_text"] and "'harbour'" in result["review"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": [["a"], ["b"]]}, "2 lists for 3 input rows"),
        ({"keep": ["a", " "]}, "not blank"),
        ({"keep": 5}, "list of terms"),
        ({"keep": "a", "length_bytes": 9, "length_strategy": "fixlen"}, "need length_strategy"),
        ({"constraints": [object()]}, "TextConstraint"),
        ({"checks": "some"}, '"all", "none"'),
        ({"seed": 1.5}, "whole number"),
    ],
)
def test_bad_arguments_are_named(options, message):
    stock = tiny.model("t5", BYTES)
    with pytest.raises(ValueError, match=message):
        hf_seqctl.control(stock, BYTES).generate(**tiny.encode(stock, BYTES), **options)


SOURCE = "Use SPRING20 by 3 May for $1,250 off at https://shop.example/r/41, {name}. Call 555-0121 or ask SPRING staff."


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("See http", "s://shop.example/r/41"),
        ("See http:", None),
        ("See https://shop.example/r/4 now", None),
        ("See https://shop.example/r/411", None),
        ("See https://shop.example/r/41/x", None),
        ("See https://shop.example/r/41. Bye", ""),
        ("See shop.example/r", "/41"),
        ("Hi {na", "me}"),
        ("Hi {name,", None),
        ("Save $1,2", "50"),
        ("Save $1.", None),
        ("Save $1,250, now", ""),
        ("Use SPRING2", "0"),
        ("Use SPRING21", None),
        ("Use SPR now", None),
        ("Ask SPRING staff", ""),
        ("Call 555-012.", None),
        ("The SPRINGS", ""),
    ],
)
def test_what_breaks_a_span(text, missing):
    spans = WholeSpans.of(SOURCE, StandIns(), [], copies=True, restates=False)
    assert (spans.completion(text) if spans.allows(text) else None) == missing


@pytest.mark.parametrize("text", ["125 less 113 is 12.", "Try https://other.example/a.", '{"a": 1}', "An RTX3090 is."])
def test_a_chat_model_may_write_numbers_links_and_codes_of_its_own(text):
    spans = WholeSpans.of("Is 125 at https://shop.example/r/41 in {name} an RTX3080?", StandIns(), [], False, False)
    assert all(spans.allows(text[:size]) for size in range(len(text) + 1)) and spans.may_end(text)


@pytest.mark.parametrize("beams", [1, 3])
def test_a_word_that_the_tokenizer_lacks_comes_back_and_is_counted_in_its_true_spelling(beams):
    tok = tiny.tokenizer()
    write = hf_seqctl.pipeline(tiny.model("t5", tok), tok, num_beams=beams)
    source, name = "The tide rises in Tălmö and the moon pulls the sea", "Tălmö"
    assert tok.unk_token_id in tok.encode(name)
    for limit in (7, 8, 12, 30):
        [result] = write(source, length_bytes=limit, keep=name)
        assert name in result["generated_text"] and len(result["generated_text"].encode()) <= limit
    with pytest.raises(ValueError, match="no room"):
        write(source, length_bytes=6, keep=name)


def test_a_constraint_on_ids_and_one_on_text_hold_together():
    class EvenIds(hf_seqctl.Constraint):
        def allows(self, drafts, tokens, scores):
            return (tokens % 2 == 0) | (tokens == 1)

    class Digits(hf_seqctl.TextConstraint):
        def allows(self, text):
            return set(text) <= set("0123456789")

    stock = tiny.model("t5", BYTES, eos_bias=-9.0)
    inputs = tiny.encode(stock, BYTES)
    for mode in tiny.MODES.values():
        with warnings.catch_warnings(action="ignore"):
            output = hf_seqctl.control(stock, BYTES).generate(
                **inputs, **mode, length_chars=6, constraints=[EvenIds(), Digits()], suppress_tokens=[0, 2]
            )
        assert all(text.isdigit() for text in tiny.texts(stock, BYTES, inputs, output))
        assert not (output[output > 1] % 2).any()


@pytest.mark.parametrize(("copies", "restates"), [(False, False), (True, False), (True, True)])
def test_a_source_can_always_be_copied(copies, restates):
    lines = (
        (Path(__file__).parents[1] / "recipes/shortening/data/validation.jsonl")
        .read_text(encoding="utf-8")
        .splitlines()
    )
    odd = [
        "Visit https://shop.example/sale/ today",
        "Retry in %ds",
        "See amazon.com.br or a.example?ref=1.",
        "Web3 We go",
    ]
    for source in [*odd, *(json.loads(line)["source"][:300] for line in lines[::3])]:
        if spans := WholeSpans.of(source, StandIns(), [], copies, restates):
            assert all(spans.allows(source[:size]) for size in range(len(source) + 1)) and spans.may_end(source), source


def test_a_term_may_differ_from_a_span_that_it_begins_like():
    write = hf_seqctl.pipeline(tiny.model("t5", BYTES), BYTES, length_chars=40, checks="none")
    [result] = write("PB-10 at https://a.example/old", keep=["PB-12", "https://a.example/new"])
    assert "PB-12" in result["generated_text"] and "https://a.example/new" in result["generated_text"]
