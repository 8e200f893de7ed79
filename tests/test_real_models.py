"""Needs that people reported against other tools, on pretrained models."""

import re
from functools import cache
from pathlib import Path

import pytest
import torch

import hf_seqctl

ARTICLE = (
    "The city council voted on Tuesday to close the old harbour bridge for two years while engineers replace its "
    "rusted steel deck. The bridge, which opened in 1931, carries about 40,000 vehicles a day between the port and the "
    "northern suburbs. Inspectors found cracks in three of its main beams last spring and warned that heavy lorries "
    "could no longer cross it safely. The repairs will cost 85 million dollars, most of it paid by the national "
    "government. Drivers will be sent through the river tunnel, and the city will add a free ferry for people on foot "
    "and on bicycles. Shop owners near the bridge said they feared losing half of their customers. The council "
    "promised to cut their taxes until the work is finished. Construction is expected to begin in March."
)
SENTENCE_END = re.compile(r"[.!?][\"”)]?\Z")
DANGLING = re.compile(r"\b(a|an|the|of|to|in|on|at|for|with|by|from|into|about|between|through|near)\W*\Z", re.I)


@cache
def writer(name, prefix=""):
    return hf_seqctl.pipeline(name, prompt_prefix=prefix, dtype=torch.float32)


def texts(results):
    return [result["generated_text"] for result in results]


@pytest.mark.large
def test_bart_ends_a_sentence_within_fifty_words():
    """Cases 1 and 4; the checkpoint asks for at least 56 tokens."""
    write = writer("facebook/bart-large-cnn")
    for text, limit in zip(texts(write([ARTICLE] * 2, length_words=[50, 30])), [50, 30], strict=True):
        assert limit / 2 <= len(text.split()) <= limit and SENTENCE_END.search(text), text
    ids = write.model.generate(**write.tokenizer(ARTICLE, return_tensors="pt"), length_bytes=40)[0].tolist()
    assert 0 < len(write.tokenizer.decode(ids, skip_special_tokens=True).encode()) <= 40
    assert not set(ids[2:-1]) & set(write.tokenizer.all_special_ids)


@pytest.mark.real
def test_t5_never_ends_on_an_article_or_preposition():
    """Case 2."""
    limits = list(range(30, 121))
    results = writer("google-t5/t5-small", "summarize: ")([ARTICLE] * len(limits), length_bytes=limits)
    for text, limit in zip(texts(results), limits, strict=True):
        assert 0 < len(text.encode()) <= limit and not DANGLING.search(text), text


@pytest.mark.real
@pytest.mark.parametrize("sample", [False, True])
def test_a_chat_model_ends_a_sentence(sample):
    """Case 3."""
    write = writer("HuggingFaceTB/SmolLM2-135M-Instruct")
    for text in texts(write(["Write a long essay on tides."] * (1 + 3 * sample), length_chars=200, do_sample=sample)):
        assert 60 <= len(text) <= 200 and SENTENCE_END.search(text), text


@pytest.mark.real
def test_gpt2_reaches_a_range_with_no_token_limit():
    """Cases 5 and 10."""
    write = writer("openai-community/gpt2")
    [text] = texts(write("The history of the harbour", min_length_bytes=300, length_bytes=400))
    assert 300 <= len(text.encode()) <= 400
    limits = list(range(1, 13))
    for prompt in ("東京で桜が咲いた。東京で桜が", "😀😀😀😀😀"):
        for text, limit in zip(texts(write([prompt] * 12, length_bytes=limits)), limits, strict=True):
            assert len(text.encode()) <= limit and "\ufffd" not in text


@pytest.mark.real
def test_a_headline_that_fits_is_stock_and_one_that_does_not_is_whole():
    write = writer("google/flan-t5-small", "Write a headline: ")
    lead = ARTICLE.split(". ")[0]
    [stock] = texts(write(lead, max_new_tokens=40))
    assert texts(write(lead, length_bytes=len(stock.encode()))) == [stock]
    [short] = texts(write(lead, length_bytes=len(stock.encode()) - 5))
    assert 0 < len(short) < len(stock) and not DANGLING.search(short)


@pytest.mark.real
def test_the_shipped_model_plans_for_its_budget_and_adds_no_filler():
    assert sum(path.stat().st_size for path in Path(hf_seqctl.HEADLINE_MODEL).iterdir()) <= 10_000_000
    write, limits = hf_seqctl.pipeline(hf_seqctl.HEADLINE_MODEL), [30, 50, 75]
    headlines = texts(write([ARTICLE.split(". ")[0] + "."] * 3, length_bytes=limits))
    lengths = [len(text.encode()) for text in headlines]
    assert 20 < lengths[0] <= 30 < lengths[1] <= 50 < lengths[2] <= 75 and not any(map(DANGLING.search, headlines))
    assert texts(write("The mayor resigned.", length_bytes=75)) == ["Mayor resigns"]


@pytest.mark.real
def test_the_default_model_keeps_what_matters():
    shipped = (hf_seqctl.DEFAULT_MODEL, hf_seqctl.HEADLINE_MODEL)
    assert sum(Path(folder, "added.safetensors").stat().st_size for folder in shipped) < 25_000_000
    write = hf_seqctl.pipeline()
    assert write("Cancel", length_chars=20) == [{"generated_text": "Cancel", "shortened": False, "review": []}]
    notice = (
        "Dear {first_name}, thank you for being a customer of ours for another year. We are writing to tell you that "
        "your bill of $42.10 is now due. Please pay it by 3 May at https://orla.example/pay"
    )
    [message] = texts(write(notice, length_preset="sms"))
    assert all(item in message for item in ("{first_name}", "$42.10", "https://orla.example/pay")), message
