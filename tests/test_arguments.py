import pickle

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

import hf_seqctl
from hf_seqctl.length.repeated_words import RepeatedWordLogitsProcessor

TOK = tiny.tokenizer()


@pytest.fixture
def stock():
    return tiny.model("gpt2", TOK)


def generate(stock, **options):
    inputs = tiny.encode(stock, TOK)
    return tiny.texts(stock, TOK, inputs, hf_seqctl.control(stock, TOK).generate(**inputs, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length_bytes": 0}, "length_bytes.*not 0"),
        ({"length_chars": -3}, "length_chars.*not -3"),
        ({"length_words": 2.5}, "not 2.5"),
        ({"length_bytes": True}, "not True"),
        ({"length_bytes": "50"}, "not '50'"),
        ({"length_bytes": torch.tensor([5.5, 6, 7])}, "not 5.5"),
        ({"length_bytes": [5, None, 7]}, "not None"),
        ({"length_bytes": [5, 6]}, "2 values for 3 input rows"),
        ({"length_bytes": [5]}, "1 values for 3 input rows"),
        ({"min_length_bytes": 70, "length_bytes": 60}, "min_length_bytes=70 is above length_bytes=60"),
        ({"length_bytes": 5, "length_strategy": "best"}, "not 'best'"),
        ({"length_strategy": "fixlen"}, "needs a budget"),
        ({"length_preset": "tweet"}, "sms, subtitle, seo-title, meta-description, not 'tweet'"),
        ({"length_preset": ["sms"] * 3}, "length_preset must be one of"),
        ({"length_preset": "seo-title", "min_length_chars": 61}, "min_length_chars=61 is above the 60"),
        ({"length_bytes": 5, "length_encoding": "sjis2"}, "shift_jis.*not 'sjis2'"),
        ({"length_bytes": 5, "length_encoding": "base64"}, "not 'base64'"),
        ({"length_bytes": 5, "length_encoding": 932}, "not 932"),
        ({"length_bytes": 1, "length_encoding": "utf-16"}, "at least 2"),
        ({"length_btyes": 5}, "length_btyes"),
        ({"length_bytes": 5, "cache_implementation": "paged"}, "cache_implementation"),
        ({"length_bytes": 5, "prompt_lookup_num_tokens": 3}, "prompt_lookup_num_tokens"),
        ({"length_bytes": 5, "output_attentions": True, "return_dict_in_generate": True}, "output_attentions"),
        ({"length_bytes": 5, "guidance_scale": 2.0}, "guidance_scale"),
        ({"length_bytes": 5, "custom_generate": print}, "custom_generate"),
        ({"length_bytes": 5, "num_beams": 2, "streamer": object()}, "streamer"),
    ],
)
def test_bad_arguments_are_named(stock, options, message):
    with pytest.raises(ValueError, match=message):
        generate(stock, **options)


def test_two_units_hold_together(stock):
    """Case 9."""
    texts = generate(stock, length_bytes=60, length_words=6)
    assert all(0 < len(text.encode()) <= 60 and len(text.split()) <= 6 for text in texts)


def test_budgets_may_be_arrays(stock):
    expected = generate(stock, length_bytes=[5, 9, 14])
    assert generate(stock, length_bytes=np.array([5, 9, 14])) == expected
    assert generate(stock, length_bytes=torch.tensor([5, 9, 14])) == expected


def test_rows_below_their_lower_bound_are_listed(stock):
    with pytest.warns(hf_seqctl.LengthWarning) as caught:
        texts = generate(stock, min_length_chars=[1, 30, 1], length_bytes=10)
    assert pickle.loads(pickle.dumps(caught[0].message)).rows == [1]
    assert all(len(text.encode()) <= 10 for text in texts)


def test_no_default_token_limit_interferes():
    """Case 5."""
    stock = tiny.model("llama", TOK)
    stock.generation_config.max_length = 20
    assert all(300 <= len(text.encode()) <= 400 for text in generate(stock, min_length_bytes=300, length_bytes=400))


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("minimum", [30, 56])
def test_an_inherited_minimum_does_not_pad(beams, minimum):
    """Case 4."""
    stock = tiny.model("bart", TOK)
    stock.generation_config.update(min_length=minimum, forced_bos_token_id=3, forced_eos_token_id=1)
    output = hf_seqctl.control(stock, TOK).generate(**tiny.encode(stock, TOK), length_bytes=40, num_beams=beams)
    for row in output[:, 1:]:
        ids = tiny.until_eos(row)
        assert ids[0] == 3 and ids[-1] == 1 and ids[-2] > 3
        assert len(TOK.decode(ids, skip_special_tokens=True).encode()) <= 40


def test_generation_stays_within_the_window(stock):
    model = hf_seqctl.control(stock, TOK)
    assert model.generate(torch.full((1, 120), 9), length_bytes=5000).shape[1] <= 128
    with pytest.raises(ValueError, match="window of 128"):
        model.generate(torch.full((1, 128), 9), length_bytes=5)
    with pytest.raises(ValueError, match="200 tokens, more than the model's window of 128"):
        hf_seqctl.control(tiny.model("bart", TOK), TOK).generate(torch.full((1, 200), 9), length_bytes=5)


def test_a_visible_pad_token_adds_no_text(stock):
    texts = generate(stock, length_bytes=[3, 30, 30], pad_token_id=20)
    assert len(texts[0].encode()) <= 3


def test_a_model_without_eos(stock):
    stock.generation_config.eos_token_id = None
    assert all(0 < len(text.encode()) <= 20 for text in generate(stock, length_bytes=20, num_beams=2))


def test_a_budget_on_a_generation_config_is_not_ignored(stock):
    expected = generate(stock, length_bytes=9)
    assert generate(stock, generation_config=hf.GenerationConfig(length_bytes=9)) == expected
    stock.generation_config.length_bytes = 9
    assert generate(stock) == expected


def test_a_mismatched_tokenizer_is_refused(stock):
    with pytest.raises(ValueError, match=f"380 tokens and the model has {len(TOK)}"):
        hf_seqctl.control(stock, tiny.tokenizer("byte_level"))
    with pytest.raises(ValueError, match="model has 5000"):
        hf_seqctl.control(tiny.model("gpt2", TOK, vocab_size=5000), TOK)
    with pytest.raises(ValueError, match="ends its texts with id 50"):
        hf_seqctl.control(tiny.model("gpt2", TOK, eos_token_id=50), TOK)


def test_a_long_word_is_penalised_when_it_comes_again():
    tok = tiny.word_tokenizer(["▁Storm", "▁storm", "▁the", "▁coast"])
    processor = RepeatedWordLogitsProcessor(tok, 3.0, prompt_length=1)
    scores = processor(torch.tensor([[7, 4, 6], [4, 6, 7]]), torch.zeros(2, 8))
    assert scores[:, 4:].tolist() == [[-3, -3, 0, 0], [0, 0, 0, -3]]
    write = hf_seqctl.pipeline(tiny.model("llama", tok), tok, sequence_bias=[[[4], 50.0]], max_new_tokens=3)
    assert write("the")[0]["generated_text"] == "Storm Storm Storm"
    assert write("the", repeated_word_penalty=99)[0]["generated_text"].lower().count("storm") == 1
