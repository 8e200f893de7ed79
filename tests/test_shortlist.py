"""The vocabulary shortlist and the narrowing beam."""

import pytest
import tiny
import torch

import hf_seqctl
from hf_seqctl.backends.shortlist import FREQUENT
from hf_seqctl.generation import plan
from hf_seqctl.search import beam

TOK = tiny.word_tokenizer([f"▁w{index}" for index in range(2 * FREQUENT)])
SOURCES = torch.tensor([[9000, 12000, 5, 16000], [7, 15000, 15001, 10000]])
NEWS = [
    "Firefighters in Queensland battled a huge bushfire near Toowoomba on Sunday as residents fled their homes.",
    "The Norwegian parliament approved a controversial plan to open the Arctic seabed to mining companies.",
    "Shares in Nintendo tumbled after the company postponed the launch of its new console until the autumn.",
    "Archaeologists in Peru have uncovered a temple and several skeletons that are about four thousand years old.",
]


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_a_shortlist_is_stock_decoding_with_the_other_tokens_banned(architecture):
    stock = tiny.model(architecture, TOK)
    model, options = hf_seqctl.control(stock, TOK), {"max_new_tokens": 8, "no_repeat_ngram_size": 1}
    ours = model.generate(SOURCES, shortlist=True, **options)
    for source, written in zip(SOURCES, ours, strict=True):
        first = tiny.log_probs(stock, source.tolist(), [])[0].topk(48).indices
        banned = sorted(set(range(FREQUENT + 1, len(TOK))) - {*source.tolist(), *first.tolist()})
        assert torch.equal(written, stock.generate(source[None], suppress_tokens=banned, **options)[0])
    assert not torch.equal(ours, model.generate(SOURCES, **options))


def test_shortlist_must_be_a_bool():
    with pytest.raises(ValueError, match="shortlist must be True, False or None"):
        hf_seqctl.control(tiny.model("gpt2", TOK), TOK).generate(SOURCES, shortlist=2000)


@pytest.mark.real
def test_a_fast_model_shortlists_headlines_and_not_translations(monkeypatch):
    verdicts, suits = [], plan.task_suits_shortlist
    monkeypatch.setattr(plan, "task_suits_shortlist", lambda *x: verdicts.append(suits(*x)) or verdicts[-1])
    write = hf_seqctl.pipeline("google/flan-t5-small", fast=True, num_beams=4, length_bytes=50)
    headlines = write(["Write a headline: " + text for text in NEWS * 2])
    write(["Translate to German: " + text for text in NEWS * 2])
    assert verdicts == [True, False]
    assert "Nintendo" in headlines[2]["generated_text"]
    assert headlines == write(["Write a headline: " + text for text in NEWS * 2], shortlist=True)


def test_a_fast_beam_narrows_and_keeps_its_width_for_several_results(monkeypatch):
    tok, rows, step = tiny.tokenizer(), [], beam.BeamSearch.step
    monkeypatch.setattr(beam.BeamSearch, "step", lambda search: rows.append(len(search.rows.owners)) or step(search))
    stock = tiny.model("mistral", tok)  # It has no graphs, so only the search differs.
    stock.lm_head.weight.data *= 4  # Or no beam would lead by much.
    inputs = tiny.encode(stock, tok) | {"num_beams": 4, "max_new_tokens": 10}

    def generate(fast, **options):
        rows.clear()
        return hf_seqctl.control(stock, tok, fast=fast).generate(**inputs, **options), sum(rows)

    assert 0 < generate(True)[1] < generate(False, length_bytes=999)[1]
    assert torch.equal(generate(True, num_return_sequences=2)[0], stock.generate(**inputs, num_return_sequences=2))
