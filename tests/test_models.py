"""Wrapping, learned length, saving and loading."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers as hf
from counters import BASIC_UNITS

import hf_seqctl
from hf_seqctl.length.budget import Budget

TOK = tiny.tokenizer()
FORMATS = Path(__file__).parent / "formats"


def adapter(architecture, trained=True, **settings):
    config = hf_seqctl.LengthAdapterConfig(max_trained_length=40, **settings)
    model = hf_seqctl.LengthAdapterModel(config, tiny.model(architecture, TOK), TOK)
    if trained:
        for weight in model.added_weights().values():
            weight.normal_(std=0.3)
    return model.eval()


def test_control_shares_weights_and_changes_nothing():
    stock = tiny.model("t5", TOK, width=512)
    before = (pickle.dumps(stock), stock.generation_config.to_dict())
    model = hf_seqctl.control(stock, TOK, length_bytes=20, num_beams=2)
    inputs = tiny.encode(stock, TOK)
    output = model.generate(**inputs)
    assert isinstance(model, hf.PreTrainedModel) and model.config.d_model == 512 and model.device == stock.device
    assert [*map(id, model.parameters())] == [*map(id, stock.parameters())]
    assert (len(pickle.dumps(stock)), stock.generation_config.to_dict()) == (len(before[0]), before[1])
    assert model(**inputs, labels=output).loss == stock(**inputs, labels=output).loss
    assert torch.equal(model.generate(**inputs, length_bytes=None, num_beams=1), stock.generate(**inputs))
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(clone.generate(**inputs), output)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_saved_model_keeps_its_weights_and_default_budget(architecture, tmp_path):
    stock = tiny.model(architecture, TOK)
    model, inputs = hf_seqctl.control(stock, TOK, length_bytes=12, prompt_prefix="say "), tiny.encode(stock, TOK)
    model.save_pretrained(tmp_path)
    expected = model.generate(**inputs)
    assert all(len(text.encode()) <= 12 for text in tiny.texts(stock, TOK, inputs, expected))
    assert "length_bytes" not in (tmp_path / "generation_config.json").read_text()
    auto = hf.AutoModelForSeq2SeqLM if stock.config.is_encoder_decoder else hf.AutoModelForCausalLM
    for loader in (hf_seqctl.AutoSeqCtlModel, auto):
        loaded = loader.from_pretrained(tmp_path)
        assert torch.equal(loaded.generate(**inputs), expected) and loaded.config.prompt_prefix == "say "


@pytest.mark.parametrize("method", ["lenemb", "leninit"])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_an_untrained_adapter_equals_its_backbone(architecture, method):
    stock = tiny.model(architecture, TOK)
    inputs, options = tiny.encode(stock, TOK), {"length_bytes": 20, "num_beams": 2, "checks": "none"}
    expected = hf_seqctl.control(stock, TOK).generate(**inputs, **options)
    untrained = adapter(
        architecture, trained=False, length_method=method, lora={"r": 2, "target_modules": "all-linear"}
    )
    assert torch.equal(untrained.generate(**inputs, **options), expected)
    assert not torch.equal(adapter(architecture, length_method=method).generate(**inputs, **options), expected)


@pytest.mark.parametrize("unit", BASIC_UNITS)
@pytest.mark.parametrize("method", ["lenemb", "leninit"])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_cached_beam_scores_equal_teacher_forced_scores(architecture, method, unit):
    model = adapter(architecture, length_method=method, length_unit=unit)
    inputs, limits = tiny.encode(model, TOK), [2, 4, 3] if unit == "words" else [10, 30, 20]
    options = {"num_beams": 3, "length_penalty": 0.0, "return_dict_in_generate": True, "output_scores": True}
    output = model.generate(**inputs, **{f"length_{unit}": limits}, **options, max_new_tokens=25, checks="none")
    for row, ids in enumerate(output.sequences[:, tiny.prompt_length(model, inputs) :]):
        source = inputs["input_ids"][row][inputs["attention_mask"][row] == 1].tolist()
        batch = model.prompter.pair_batch([source], [tiny.until_eos(ids)])
        labels = batch.pop("labels")
        logits = model(**batch, target_length=torch.tensor([limits[row]])).logits
        expected = logits.log_softmax(dim=-1).gather(2, labels[..., None]).sum()
        assert float(output.sequences_scores[row]) == pytest.approx(expected.item(), abs=2e-3)


def test_the_countdown_by_hand():
    tok = tiny.word_tokenizer(["▁go", "▁home"])
    ids, target = torch.tensor([[5, 5, 4, 5, 5], [5, 5, 4, 5, 5]]), torch.tensor([9, -1])
    for method, expected in (("lenemb", [-1, 9, 7, 2, 0]), ("leninit", [-1, 9, -1, -1, -1])):
        config = hf_seqctl.LengthAdapterConfig(length_method=method)
        model = hf_seqctl.LengthAdapterModel(config, tiny.model("llama", tok), tok)
        assert model.lengths_told(ids, 2, target).tolist() == [expected, [-1] * 5]


def test_a_budget_beyond_the_trained_range_or_the_source_is_only_a_ceiling():
    model = adapter("t5", max_source_share=0.5, prompt_prefix="the moon pulls the sea: ")
    sources = model.prompter.source_batch(model.prompter.source_ids(["the sea " * 20] * 2 + ["the sea " * 5] * 2))
    planned = model.planned_lengths(Budget.parse({"length_bytes": [40, 41, 19, 20]}), sources["input_ids"])
    assert planned.tolist() == [40, -1, 19, -1]
    assert model.planned_lengths(Budget.parse({"length_chars": 30}, 4), sources["input_ids"])[0] == 30


def test_merged_lora_gives_the_same_text():
    config = hf_seqctl.SeqCtlConfig(lora={"r": 2, "target_modules": "all-linear"})
    model = hf_seqctl.SeqCtlModel(config, tiny.model("llama", TOK, width=256), TOK).eval()
    inputs = tiny.encode(model, TOK)
    for _ in range(2):
        for weight in model.added_weights().values():
            weight.normal_(std=0.3)
        expected = model.backbone.generate(**inputs, max_new_tokens=6)
        assert torch.equal(model.generate(**inputs, max_new_tokens=6, length_bytes=999), expected)


@pytest.fixture
def saved_adapter(tmp_path):
    tiny.model("t5", TOK).save_pretrained(tmp_path / "base")
    model = adapter("t5", base_model=str(tmp_path / "base"), lora={"r": 2, "target_modules": "all-linear"})
    model.save_pretrained(tmp_path / "adapter")
    return model, tmp_path / "adapter"


def test_an_adapter_checkpoint_holds_only_what_was_added(saved_adapter):
    model, folder = saved_adapter
    assert [path.name for path in folder.rglob("*.safetensors")] == ["added.safetensors"]
    inputs = tiny.encode(model, TOK)
    for loader in (hf_seqctl.AutoSeqCtlModel, hf.AutoModelForSeq2SeqLM):
        assert torch.equal(
            loader.from_pretrained(folder).generate(**inputs, length_bytes=25),
            model.generate(**inputs, length_bytes=25),
        )


def test_an_adapter_whose_base_was_trained_saves_the_base_too(saved_adapter, tmp_path):
    model = hf_seqctl.AutoSeqCtlModel.from_pretrained(saved_adapter[1])
    with torch.no_grad():
        model.backbone.lm_head.weight.neg_()
    model.save_pretrained(tmp_path / "changed")
    loaded = hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path / "changed")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "format version 2, newer"), ({"length_features": 9}, "damaged.*length_input.weight")],
)
def test_a_changed_config_is_refused(saved_adapter, change, message):
    path = saved_adapter[1] / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        hf_seqctl.AutoSeqCtlModel.from_pretrained(path.parent)


def test_damaged_weights_are_refused(saved_adapter):
    path = saved_adapter[1] / "added.safetensors"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        hf_seqctl.AutoSeqCtlModel.from_pretrained(path.parent)


@pytest.mark.parametrize("name", ["controlled", "adapter"])
def test_format_1_checkpoints_still_write_the_same(name, tmp_path, monkeypatch):
    """Never regenerate these folders: they stand for what users have saved."""
    monkeypatch.chdir(shutil.copytree(FORMATS / "1", tmp_path / "1"))
    model = hf_seqctl.AutoSeqCtlModel.from_pretrained(name)
    expected = json.loads(Path("expected.json").read_text())[name]
    assert model.generate(torch.tensor([[4, 5, 6, 1]]), max_new_tokens=4).tolist() == expected


def test_a_format_1_recurrent_checkpoint_still_writes_and_scores_the_same():
    """It has a pointer, LenEmb, TF and IDF, coverage, sentence attention and the refinement unit."""
    expected = json.loads((FORMATS / "1" / "expected.json").read_text())["recurrent"]
    write = hf_seqctl.pipeline(FORMATS / "1" / "recurrent")
    assert [result["generated_text"] for result in write(expected["sources"])] == expected["texts"]
    prompter = write.model.prompter
    batch = prompter.pair_batch(prompter.source_ids(expected["sources"]), prompter.target_ids(expected["targets"]))
    assert write.model(**batch).loss.item() == pytest.approx(expected["loss"], abs=2e-4)
