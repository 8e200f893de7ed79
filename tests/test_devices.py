"""The same checks on the CPU and, where there is one, a GPU. Nothing is downloaded."""

import pytest
import rnn
import tiny
import torch

import hf_seqctl

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.mark.parametrize("architecture", ["t5", "llama"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("device", DEVICES)
def test_budgets_hold(device, dtype, architecture):
    tok = tiny.tokenizer("byte_level")
    config = hf_seqctl.LengthAdapterConfig()
    model = hf_seqctl.LengthAdapterModel(config, tiny.model(architecture, tok), tok).to(device, dtype)
    inputs = {key: value.to(device) for key, value in tiny.encode(model, tok).items()}
    extras = [
        {"length_strategy": "fixlen"},
        {"mmi": hf_seqctl.AntiLM()},
        {"mmi": hf_seqctl.Bidi(model), "num_beams": 2},
    ]
    for options in [*tiny.MODES.values(), *extras]:
        output = model.generate(**inputs, **options, length_bytes=[7, 20, 33], length_words=5)
        assert output.device.type == device
        for text, limit in zip(tiny.texts(model, tok, inputs, output), [7, 20, 33], strict=True):
            assert len(text.encode()) <= limit and len(text.split()) <= 5 and "\ufffd" not in text


@pytest.mark.parametrize("architecture", ["bart", "gpt2"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_loose_budget_gives_stock_ids(device, architecture):
    tok = tiny.tokenizer()
    stock = tiny.model(architecture, tok).to(device)
    inputs = {key: value.to(device) for key, value in tiny.encode(stock, tok).items()} | {"max_new_tokens": 8}
    ours = hf_seqctl.control(stock, tok).generate(**inputs, num_beams=3, length_bytes=999)
    assert torch.equal(ours, stock.generate(**inputs, num_beams=3))


@pytest.mark.parametrize("part", rnn.PARTS)
@pytest.mark.parametrize("device", DEVICES)
def test_a_recurrent_model_trains_decodes_and_saves(device, part, tmp_path):
    model = rnn.model(**rnn.PARTS[part])
    expected = model(**rnn.pairs(model)).loss
    model.to(device).train()
    batch = {key: value.to(device) for key, value in rnn.pairs(model).items() if torch.is_tensor(value)}
    with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
        model(**batch).loss.backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters())
    assert torch.allclose(model.eval()(**batch).loss.cpu(), expected, atol=1e-2)
    output = model.generate(batch["input_ids"], num_beams=3, length_bytes=20)
    assert max(len(text.encode()) for text in rnn.texts(model, output)) <= 20
    model.save_pretrained(tmp_path)
    assert torch.allclose(hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path)(**rnn.pairs(model)).loss, expected)
