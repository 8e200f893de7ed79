"""What runs a call, and that the caller's model and stock's calls are left alone."""

import logging

import peft
import pytest
import tiny
import torch
import transformers as hf

import hf_seqctl
from hf_seqctl.cli import main
from hf_seqctl.runtime import internals
from hf_seqctl.search.beam import BeamSearch
from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.run import train

TOK = tiny.tokenizer()


def experts():
    return tiny.model("qwen3_moe", TOK, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=16, head_dim=16)


@pytest.mark.parametrize("beams", [1, 3])
def test_lora_on_fused_experts_gives_stock_ids_and_is_left_whole(beams):
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, r=2)
    adapted = peft.get_peft_model(experts(), config).eval()
    inputs = tiny.encode(adapted, TOK) | {"max_new_tokens": 6, "num_beams": beams}
    expected, names = adapted.generate(**inputs), list(adapted.state_dict())
    assert any(type(module).__name__ == "ParamWrapper" for module in adapted.modules())
    assert torch.equal(hf_seqctl.control(adapted, TOK).generate(**inputs, length_bytes=999), expected)
    assert torch.equal(adapted.generate(**inputs), expected) and list(adapted.state_dict()) == names


def test_the_length_recipe_trains_such_a_model_and_generates_with_it(tmp_path):
    experts().save_pretrained(tmp_path / "base")
    TOK.save_pretrained(tmp_path / "base")
    (tmp_path / "rows.csv").write_text("source,target\n" + "the tide rises,the tide\n" * 4)
    keys = {"model": tmp_path / "base", "dataset": tmp_path / "rows.csv", "output_dir": tmp_path / "out"}
    train(
        Recipe.from_file(
            "kikuchi2016/lenemb", **{key: str(path) for key, path in keys.items()}, max_steps=2, freeze_encoder=False
        )
    )
    assert 0 < len(hf_seqctl.pipeline(tmp_path / "out")("the tide", length_bytes=12)[0]["generated_text"]) <= 12


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"num_beams": 2, "seed": 1}])
def test_a_call_with_nothing_of_ours_never_reaches_our_loop(options, monkeypatch):
    monkeypatch.delattr(BeamSearch, "step")
    stock = tiny.model("t5", TOK)
    model, inputs = hf_seqctl.control(stock, TOK), tiny.encode(stock, TOK) | {"max_new_tokens": 5}
    assert torch.equal(
        model.generate(**inputs, **options), stock.generate(**inputs, num_beams=options.get("num_beams", 1))
    )
    assert model.plan(**inputs, **options).choices == {"loop": "stock"}


def test_a_model_with_its_own_generate_gets_its_arguments():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": len(TOK), "bos_token_id": 3, "sep_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
    config = hf.BlipConfig(text_config=text, vision_config=sizes | {"image_size": 8, "patch_size": 4})
    blip, pixels = hf.BlipForConditionalGeneration(config).eval(), torch.randn(2, 3, 8, 8)
    expected = blip.generate(pixel_values=pixels, max_new_tokens=3)
    assert expected.shape == (2, 4)
    assert torch.equal(hf_seqctl.control(blip, TOK).generate(pixel_values=pixels, max_new_tokens=3), expected)
    assert torch.equal(hf_seqctl.control(blip, TOK, max_new_tokens=3).generate(pixel_values=pixels), expected)


def test_the_plan_says_what_is_not_honoured_and_why(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    stock = tiny.model("olmo", TOK)
    plan = hf_seqctl.control(stock, TOK, fast=True).plan(
        **tiny.encode(stock, TOK), length_bytes=9, shortlist=True, keep="a"
    )
    assert "backend: tuned torch, because there are no graphs for the architecture olmo" in str(plan)
    assert "shortlist: none, because the vocabulary has under 16,384 tokens" in str(plan)
    assert plan.choices["constraints"] == "RequiredTerms, WithinBudget" and plan.choices["cache"] == "kept in place"
    assert "fast=True is not honoured" in caplog.text and "shortlist=True is not honoured" in caplog.text


def test_the_command_prints_the_plan(tmp_path, capsys):
    hf_seqctl.control(tiny.model("t5", TOK), TOK).save_pretrained(tmp_path)
    assert main(["generate", "--model", str(tmp_path), "--bytes", "9,20", "--plan", "the sea"]) == 0
    assert "cache: the source is stored once for all beams" in capsys.readouterr().out


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.parametrize("cause", ["SEQCTL_SPEEDUPS is 0", "not tested on torch 2"])
def test_the_plain_path_gives_the_same_texts_with_no_private_speed_up(architecture, cause, monkeypatch):
    stock = tiny.model(architecture, TOK, width=256)
    inputs = tiny.encode(stock, TOK) | {"length_bytes": [9, 20, 40], "num_beams": 3}
    expected = hf_seqctl.control(stock, TOK).generate(**inputs)
    if "is 0" in cause:
        monkeypatch.setenv("SEQCTL_SPEEDUPS", "0")
    else:
        monkeypatch.setitem(internals.TESTED_VERSIONS, torch, [("1", "0")])
    monkeypatch.delattr("hf_seqctl.backends.torch_backend.tuned_twin")
    assert torch.equal(hf_seqctl.control(stock, TOK).generate(**inputs), expected)
    plan = hf_seqctl.control(stock, TOK, fast=True).plan(**inputs)
    assert plan.choices["backend"] == "plain torch" and cause in plan.reasons["backend"]


def test_an_unknown_setting_of_a_config_is_refused():
    with pytest.raises(ValueError, match=r"no setting 'lora_rank'\. It has .*lora"):
        hf_seqctl.LengthAdapterConfig(lora_rank=2)
