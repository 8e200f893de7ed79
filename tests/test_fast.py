"""`fast=True`: the graphs against stock transformers, and the guarantee under int8."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import tiny
import torch
import transformers as hf

import hf_seqctl
from hf_seqctl.backends.graphs import backend, quantization
from hf_seqctl.backends.graphs.engine import Engine
from hf_seqctl.generation import backend_for

TOK = tiny.tokenizer("byte_level")
#: Tracing one takes about half a minute.
OTHERS = [pytest.param(name, marks=pytest.mark.large) for name in backend.TRACEABLE if name not in tiny.ARCHITECTURES]


def fast(stock):
    model = hf_seqctl.control(stock, TOK, fast=True)
    assert isinstance(backend_for(model).backend, backend.GraphBackend)
    return model


@pytest.fixture
def unrounded(monkeypatch):
    """Graphs in fp32, which must then compute what the model does."""
    monkeypatch.setattr(backend, "Engine", partial(Engine, int8=False))


def first_logits(model, inputs):
    options = {"max_new_tokens": 1, "return_dict_in_generate": True, "output_logits": True}
    return model.generate(**inputs, length_bytes=30, **options).logits[0]


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, *OTHERS])
def test_graphs_follow_rows_as_they_branch_and_end(architecture, unrounded):
    stock = tiny.model(architecture, TOK)
    runner, inputs = backend_for(fast(stock)).backend, tiny.encode(stock, TOK)
    sources = [ids[mask == 1].tolist() for ids, mask in zip(*inputs.values(), strict=True)]
    prompts = inputs["input_ids"]
    if stock.config.is_encoder_decoder:
        inputs["encoder_outputs"] = runner.model.get_encoder()(**inputs)
        prompts = torch.full((3, 1), stock.config.decoder_start_token_id)
    decoder, owners = runner.decoder(prompts, inputs, None), torch.arange(3)
    for parents, new in (([0, 0, 1, 2, 2, 2], 1), ([1, 0, 3, 5], 3), ([1, 2, 3], 0), ([2, 1], 1), ([0], 1)):
        parents = torch.tensor(parents)
        decoder.advance(parents, torch.randint(4, len(TOK), (len(parents), new)))
        owners = owners[parents]
        for owner, ids, ours in zip(owners, decoder.ids, decoder.log_probs(), strict=True):
            expected = tiny.log_probs(stock, sources[owner], ids[decoder.prompt_length :].tolist())[-1]
            assert torch.allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_budgets_hold_in_every_mode(architecture):
    model = fast(tiny.model(architecture, TOK))
    inputs = tiny.encode(model, TOK)
    extras = [
        {"length_strategy": "fixlen"},
        {"length_strategy": "fixrng", "num_beams": 2},
        {"mmi": hf_seqctl.AntiLM()},
        {"mmi": hf_seqctl.Bidi(model), "num_beams": 2},
    ]
    for options in [*tiny.MODES.values(), *extras]:
        limits = torch.randint(1, 40, (3,)).tolist()
        output = model.generate(**inputs, **options, length_bytes=limits, length_words=5)
        for text, limit in zip(tiny.texts(model, TOK, inputs, output), limits, strict=True):
            assert len(text.encode()) <= limit and len(text.split()) <= 5 and "\ufffd" not in text


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_graphs_carry_lora_and_the_length_input(architecture, unrounded):
    config = hf_seqctl.LengthAdapterConfig(
        max_trained_length=40, lora={"r": 2, "lora_alpha": 2, "target_modules": "all-linear"}
    )
    model = hf_seqctl.LengthAdapterModel(config, tiny.model(architecture, TOK), TOK).eval()
    inputs = tiny.encode(model, TOK)
    assert sum(".lora_" in name for name in model.added_weights()) >= 16
    untrained = first_logits(model, inputs)
    for weight in model.added_weights().values():
        weight.normal_(std=0.3)
    options = {"length_bytes": [9, 20, 33], "length_strategy": "fixlen"}
    expected, ids = first_logits(model, inputs), model.generate(**inputs, **options)
    assert not torch.allclose(expected, untrained, atol=0.1)
    assert torch.allclose(first_logits(fast(model), inputs), expected, atol=1e-3)
    assert torch.equal(fast(model).generate(**inputs, **options), ids)
    assert not model.fast


def test_graphs_follow_changed_weights(unrounded):
    stock = tiny.model("gpt2", TOK)
    model, inputs = fast(stock), tiny.encode(stock, TOK)
    weight = stock.transformer.h[0].mlp.c_fc.weight
    for change in (lambda: weight.data.neg_(), lambda: weight.detach()[3, 5].add_(9)):
        before = first_logits(model, inputs)
        change()
        expected = first_logits(hf_seqctl.control(stock, TOK), inputs)
        assert torch.allclose(first_logits(model, inputs), expected, atol=1e-3)
        assert not torch.allclose(before, expected, atol=1e-3)


def test_what_graphs_cannot_see_runs_in_torch():
    stock = tiny.model("gpt2", TOK)
    model, inputs = fast(stock), tiny.encode(stock, TOK)
    with stock.transformer.ln_f.register_forward_hook(lambda *call: call[2] * 0):
        assert not first_logits(model, inputs).any()
    typed = inputs | {"token_type_ids": torch.ones_like(inputs["input_ids"])}
    assert torch.equal(first_logits(model, typed), first_logits(hf_seqctl.control(stock, TOK), typed))
    other = tiny.model("mistral", TOK)
    options = {"max_new_tokens": 6, **inputs}
    assert torch.equal(hf_seqctl.control(other, TOK, fast=True).generate(**options), other.generate(**options))


def test_threads_share_one_engine():
    model = fast(tiny.model("t5", TOK))
    inputs, limits = tiny.encode(model, TOK), range(10, 34, 3)

    def write(limit):
        return model.generate(**inputs, length_bytes=limit, num_beams=3).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, limits)) == list(map(write, limits))


def test_fast_is_not_saved_and_must_be_a_bool(tmp_path):
    stock = tiny.model("gpt2", TOK)
    hf_seqctl.control(stock, TOK, fast=True).save_pretrained(tmp_path)
    assert not hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path).fast
    assert hf_seqctl.pipeline(tmp_path, fast=True).model.fast
    with pytest.raises(ValueError, match="fast must be True or False"):
        hf_seqctl.control(stock, TOK, fast="yes")


def test_smoothing_keeps_small_channels_beside_an_outlier():
    matrix, typical = torch.randn(16, 64), torch.ones(64).index_fill(0, torch.tensor(3), 500)
    matrix[:, 3] /= 500
    hidden = torch.randn(8, 64) * typical

    def error(weights, scales, smoothing):
        step = (hidden * smoothing).abs().max() / 127
        product = (hidden * smoothing / step).round() * step @ (weights * scales[:, None]).T
        return (product - hidden @ matrix.T).norm() / (hidden @ matrix.T).norm()

    assert error(*quantization.quantized(matrix, typical)) < 0.05 < 0.5 < error(matrix, torch.ones(16), 1)


@pytest.mark.real
def test_int8_stays_close_to_a_real_t5():
    name = "google/flan-t5-small"
    stock, tok = hf.AutoModelForSeq2SeqLM.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)
    texts = ["Write a headline: Heavy snow closed every school in the county on Friday.", "Who wrote Hamlet?"]
    inputs = tiny.encode(stock, tok, texts)
    exact, rounded = (first_logits(hf_seqctl.control(stock, tok, fast=on), inputs) for on in (False, True))
    divergence = (exact.softmax(1) * (exact.log_softmax(1) - rounded.log_softmax(1))).sum(dim=1)
    assert 1e-6 < divergence.max() < 0.05
