"""What holds for every part of the recurrent model, and each paper's own properties."""

import math
import random

import pytest
import rnn
import torch
import transformers as hf

import hf_seqctl
from hf_seqctl.backends.shortlist import shortlist
from hf_seqctl.length.units import UNITS
from hf_seqctl.models.rnn import tagging
from hf_seqctl.models.rnn.attention import Temporal
from hf_seqctl.models.rnn.features import bin_of, frequency_bins
from hf_seqctl.models.rnn.vocabulary import train_tokenizer
from hf_seqctl.models.rnn.words import WordReader
from hf_seqctl.training.attention_losses import EPSILON, coverage_loss, global_variance_loss, local_variance_loss

every_part = pytest.mark.parametrize("part", rnn.PARTS)
BEAMS = {"num_beams": 3, "max_new_tokens": 7, "min_new_tokens": 3}


@every_part
def test_padding_changes_nothing(part):
    model = rnn.model(**rnn.PARTS[part])
    together = model(**rnn.pairs(model)).token_losses.sum(dim=1)
    alone = [
        model(**rnn.pairs(model, [s], [t])).token_losses.sum() for s, t in zip(rnn.SOURCES, rnn.TARGETS, strict=True)
    ]
    assert together.isfinite().all() and torch.allclose(together, torch.stack(alone), atol=1e-4)
    singles = [rnn.texts(model, model.generate(**rnn.inputs(model, [text]), **BEAMS))[0] for text in rnn.SOURCES]
    assert rnn.texts(model, model.generate(**rnn.inputs(model), **BEAMS)) == singles


@every_part
def test_cached_beams_equal_uncached_and_our_loop(part):
    model = rnn.model(**rnn.PARTS[part])
    options = rnn.inputs(model) | BEAMS | {"return_dict_in_generate": True, "output_scores": True}
    cached, uncached = (model.backbone.generate(**options, use_cache=flag) for flag in (True, False))
    assert torch.equal(cached.sequences, uncached.sequences)
    assert torch.allclose(cached.sequences_scores, uncached.sequences_scores, atol=1e-4)
    ours = model.generate(**options, length_bytes=9999)
    assert rnn.texts(model, ours.sequences) == rnn.texts(model, cached.sequences)
    assert torch.allclose(ours.sequences_scores, cached.sequences_scores, atol=1e-4)


@every_part
def test_save_and_reload_is_exact(part, tmp_path):
    model = rnn.model(**rnn.PARTS[part])
    model.backbone.save_pretrained(tmp_path / "plain")
    model.save_pretrained(tmp_path / "controlled")
    plain = hf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "plain")
    assert type(plain) is hf_seqctl.RnnSeq2SeqForConditionalGeneration
    assert all(torch.equal(weight, plain.state_dict()[name]) for name, weight in model.backbone.state_dict().items())
    for loaded in (plain, hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path / "controlled")):
        assert torch.allclose(loaded(**rnn.pairs(model)).logits, model(**rnn.pairs(model)).logits, atol=1e-5)
        assert torch.equal(loaded.generate(**rnn.inputs(model), **BEAMS), model.generate(**rnn.inputs(model), **BEAMS))
    assert rnn.inputs(loaded)["input_ids"].equal(rnn.inputs(model)["input_ids"])


@every_part
def test_budgets_and_mmi_hold(part):
    model, limits = rnn.model(**rnn.PARTS[part]), [9, 14, 23]
    reverse = hf_seqctl.Bidi(rnn.model(pointer="generator"))
    modes = [{}, {"do_sample": True}, {"length_strategy": "fixlen"}, {"mmi": hf_seqctl.AntiLM()}, {"mmi": reverse}]
    for options in modes:
        beams = 1 + 2 * ("mmi" in options)
        output = model.generate(**rnn.inputs(model), length_bytes=limits, num_beams=beams, **options)
        texts = rnn.texts(model, output)
        assert any(texts) and all(len(text.encode()) <= limit for text, limit in zip(texts, limits, strict=True))


@pytest.mark.parametrize("part", ["dot", "shortlist", "generator", "coverage"])
def test_the_loss_is_that_of_the_logits_and_they_total_one(part):
    model = rnn.model(**rnn.PARTS[part])
    batch = rnn.pairs(model, rnn.SOURCES[:1], ["the Zürich dog" if "pointer" in rnn.PARTS[part] else "the dog"])
    output = model(**batch)
    labels = WordReader(model.backbone.config).targets(batch["labels"])
    assert torch.allclose(output.logits.exp().sum(dim=2), torch.ones(1), atol=1e-5)
    assert torch.allclose(output.token_losses, -output.logits.gather(2, labels[..., None])[..., 0], atol=1e-5)


@pytest.mark.parametrize("kind", ["word", "subword"])
def test_a_vocabulary_loses_no_text_and_is_counted_by_table(kind):
    model, rng = rnn.model(kind=kind), random.Random(0)
    assert model.meter.spelling.known
    for _ in range(200):
        text = "".join(
            rng.choices(["the", "cat", " ", " ", "é", "⋯", "日本", "😀", "\n", "'s", "3.5", "##"], k=8)
        ).lstrip(" ")
        ids = model.tokenizer(text)["input_ids"]
        assert model.tokenizer.decode(ids, skip_special_tokens=True) == text
        assert model.meter.running_lengths(torch.tensor([ids]), UNITS["bytes"])[0, -1] == len(text.encode())


def test_frequent_target_words_come_first():
    tokenizer, layout = train_tokenizer(["x x x x y"], ["b a a c a b"], size=3, target_size=2)
    assert [tokenizer.decode([index]) for index in (4, 5, 6)] == ["a", "b", "x"]
    assert (layout["target_vocab_size"], layout["source_vocab_size"]) == (6, 7)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"attention": "none", "pointer": "switch"}, "pointer needs attention"),
        ({"coverage": True}, "additive"),
        ({"cell": "gru", "length_method": "leninit"}, "memory cell"),
        ({"encoder_merge": "concat"}, "Dot attention"),
        ({"attention": "additive", "coverage": True, "temporal_attention": True}, "choose one"),
        ({"features": ["colour"]}, "features must be"),
        ({"hidden_size": 0}, "hidden_size"),
    ],
)
def test_a_senseless_config_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        hf_seqctl.RnnSeq2SeqConfig(**options)


def test_forget_gates_start_at_one_and_other_gates_at_zero():
    backbone = rnn.model(scramble=False).backbone
    lstm, cell = backbone.encoder.rnn.rnn, backbone.decoder.cells[0]
    for bias in (lstm.bias_ih_l0 + lstm.bias_hh_l0, cell.bias_ih + cell.bias_hh):
        assert bias.tolist() == [0] * 16 + [1] * 16 + [0] * 32


def test_the_base_model_follows_the_papers_equations():
    model = rnn.model()
    net, batch = model.backbone, rnn.pairs(model, ["the cat ran"], ["a dog"])
    states, (_, cells) = net.encoder.rnn.rnn(net.encoder.embedding(batch["input_ids"][0]))
    h, s, m, fed = states[:, :16] + states[:, 16:], states[0, 16:], cells[1], torch.zeros(16)
    for word, logits in zip(batch["decoder_input_ids"][0], model(**batch).logits[0], strict=True):
        s, m = net.decoder.cells[0](torch.cat([net.embedding(word), fed]), (s, m))
        fed = net.decoder.combine(torch.cat([s, (h @ s).softmax(0) @ h])).tanh()
        expected = net.head.output(fed).log_softmax(0)
        assert torch.allclose(logits[: len(expected)], expected, atol=1e-5)


def test_lenemb_counts_real_bytes_down_to_zero():
    model = rnn.model(length_method="lenemb")
    told = []
    model.backbone.length_input.table.register_forward_hook(lambda module, args, output: told.append(args[0]))
    model(**rnn.pairs(model, ["the cat"], ["the Zürich dog ran away"]), target_length=17)
    assert told[0].tolist() == [[17, 14, 6, 2, 0, 0]]
    model.generate(**rnn.inputs(model, ["the cat"]), length_bytes=30)
    assert told[1].tolist() == [[30]]


def test_leninit_scales_the_cell_alone():
    model = rnn.model(length_method="leninit")
    part, state = model.backbone.length_input, torch.randn(1, 1, 2, 16)
    short, long = part.start(state, torch.tensor([20])), part.start(state, torch.tensor([40]))
    assert torch.equal(long[:, :, 1], 2 * short[:, :, 1]) and torch.equal(long[:, :, 0], state[:, :, 0])
    model(**rnn.pairs(model), target_length=2).loss.backward()
    assert part.cell.grad.any()


def test_a_shortlist_holds_the_source_and_is_topped_up():
    allowed = shortlist(torch.tensor([[7, 9, -100, 40], [2, 3, 8, 9]]), size=4, vocabulary=10, always=1)
    assert [row.nonzero()[:, 0].tolist() for row in allowed] == [[0, 1, 7, 9], [0, 2, 3, 8, 9]]


def test_a_shortlist_of_every_word_gives_ordinary_cross_entropy():
    plain, whole, short = (rnn.model(shortlist_size=size).train() for size in (None, 999, 5))
    batch = rnn.pairs(plain, ["the cat"], ["a dog"])
    expected = torch.nn.functional.cross_entropy(rnn.model()(**batch).logits[0], batch["labels"][0])
    assert torch.allclose(whole(**batch).loss, expected) and torch.allclose(plain(**batch).loss, expected)
    assert short(**batch).loss < expected


def test_features_widen_the_input_and_bins_are_monotone():
    model = rnn.model(**rnn.PARTS["features"], feature_size=5)
    assert model.backbone.encoder.rnn.rnn.input_size == 12 + 4 * 5
    for bins in (frequency_bins(torch.linspace(0, 1, 5000), 50), bin_of(torch.linspace(-1, 2, 99), 50)):
        assert (bins.diff() >= 0).all() and (bins[0], bins[-1]) == (0, 49)
    idf = model.backbone.encoder.features.idf[model.tokenizer("the cat bird")["input_ids"][:3]]
    assert idf.tolist() == pytest.approx([0, math.log(3 / 2), math.log(3)])


def test_tags_are_never_silently_blank():
    model = rnn.model(**rnn.PARTS["features"])
    with pytest.raises(ValueError, match="these ids have none"):
        model.generate(**model.tokenizer("the cat", return_tensors="pt"))
    with pytest.raises(ValueError, match="TaggedText"):
        hf_seqctl.pipeline(model)("the cat")
    with pytest.raises(ValueError, match="2 words but 1 pos"):
        hf_seqctl.TaggedText("the cat", pos=["X"])
    with pytest.raises(OSError, match="spacy download no_such_model"):
        tagging.tag_names("no_such_model")


def test_spacy_tags_raw_text():
    pytest.importorskip("en_core_web_sm")
    tokenizer, layout = train_tokenizer(rnn.TEXTS, rnn.TEXTS, tags=tagging.tag_names("en_core_web_sm"))
    config = hf_seqctl.RnnSeq2SeqConfig(features=["pos", "ner"], **layout)
    model = hf_seqctl.control(hf_seqctl.RnnSeq2SeqForConditionalGeneration(config), tokenizer, prompt_prefix="a ")
    tokens = tokenizer.convert_ids_to_tokens(model.prompter.source_ids(["She flew to Paris."])[0])
    assert [token[5:-1] for token in tokens if token.startswith("<pos")] == [
        "?",
        "PRON",
        "VERB",
        "ADP",
        "PROPN",
        "PUNCT",
    ]
    assert [token[5:-1] for token in tokens if token.startswith("<ner")][-2:] == ["GPE", "O"]


def test_the_switch_totals_one_and_points_at_the_first_place():
    model, seen = rnn.model(pointer="switch"), []
    model.backbone.head.register_forward_hook(lambda module, args, output: seen.append(output))
    losses = model(**rnn.pairs(model, ["a Zed cat Zed"], ["Zed cat"])).token_losses[0]
    generate, copy = seen[0].generate[0], seen[0].copy[0]
    assert torch.allclose(generate.exp().sum(dim=1) + copy.sum(dim=1), torch.ones(3))
    cat = model.tokenizer("cat")["input_ids"][0]
    assert torch.allclose(losses[:2], -torch.stack([copy[0, 1].log(), generate[1, cat]]))


def test_hierarchical_attention_multiplies_words_by_sentences():
    model = rnn.model(**rnn.PARTS["hierarchical"])
    batch, attention = rnn.pairs(model, ["a bird . the dog ran . cat"], ["a"]), model.backbone.decoder.attention
    sentence_scores = []
    attention.parts.hierarchical.scorer.register_forward_hook(lambda module, args, out: sentence_scores.append(out))
    both = model(**batch).cross_attentions[0][0, 0]
    torch.nn.init.zeros_(attention.parts.hierarchical.scorer.score.weight)
    uniform = model(**batch).cross_attentions[0][0, 0]
    del attention.parts["hierarchical"]
    words = model(**batch).cross_attentions[0][0, 0]
    product = words * sentence_scores[0][0].softmax(dim=1)[:, [0, 0, 0, 1, 1, 1, 1, 2, 2]]
    assert torch.allclose(uniform, words) and torch.allclose(both, product / product.sum(dim=1, keepdim=True))


def test_temporal_attention_divides_by_the_past():
    scores = torch.randn(1, 1, 5).repeat(1, 3, 1)
    scores[0, 2] = torch.randn(5)
    weights, raw = Temporal()(scores, None, None, {}).softmax(dim=2)[0], scores[0].exp()
    third = raw[2] / (raw[0] + raw[1])
    assert torch.allclose(weights, torch.stack([raw[0] / raw[0].sum(), torch.full((5,), 0.2), third / third.sum()]))


def test_the_gate_only_lowers_weights_and_an_open_one_changes_nothing():
    model = rnn.model(refinement=True, **rnn.ADDITIVE)
    batch, parts = rnn.pairs(model), model.backbone.decoder.attention.parts
    gate, seen = parts.refinement, []
    gate.register_forward_hook(lambda module, args, output: seen.append(output - args[0]))
    refined = model(**batch).cross_attentions[0]
    torch.nn.init.constant_(gate.weight.bias, 99.0)
    opened = model(**batch).cross_attentions[0]
    del parts["refinement"]
    plain = model(**batch).cross_attentions[0]
    assert (seen[0] <= 0).all() and torch.allclose(opened, plain) and not torch.allclose(refined, plain)


def unpadded(loss, attention):
    attention = torch.as_tensor(attention, dtype=torch.float32)[None]
    return float(loss(attention, torch.ones(1, attention.shape[2]).bool(), torch.ones(1, attention.shape[1]).bool()))


def test_attention_losses_by_hand():
    twice, apart = torch.eye(4)[[1, 1]], torch.eye(4)[[1, 2]]
    assert unpadded(coverage_loss, twice[:1]) == unpadded(coverage_loss, apart) == 0
    assert unpadded(coverage_loss, torch.eye(4)[[1] * 5]) == pytest.approx(4 / 5)
    assert unpadded(local_variance_loss, torch.full((2, 4), 0.25)) == pytest.approx(1 / EPSILON)
    assert unpadded(local_variance_loss, apart) == pytest.approx(1 / (1 / 4 + EPSILON))
    assert (unpadded(global_variance_loss, apart), unpadded(global_variance_loss, twice)) == (0, 0.25)


@pytest.mark.parametrize("loss", [coverage_loss, local_variance_loss, global_variance_loss])
def test_attention_losses_ignore_padding(loss):
    attention = torch.rand(1, 6, 9)
    padded = loss(attention, torch.arange(9)[None] < 5, torch.arange(6)[None] < 4)
    assert float(padded) == pytest.approx(unpadded(loss, attention[0, :4, :5]))


def test_a_streamer_gets_copied_words():
    model = rnn.model(pointer="generator")
    torch.nn.init.constant_(model.backbone.head.gate.bias, -30.0)
    for options in ({"max_new_tokens": 4, "min_new_tokens": 4}, {"length_bytes": 30, "min_length_bytes": 5}):
        streamer = hf.TextIteratorStreamer(model.tokenizer, skip_special_tokens=True)
        output = model.generate(**rnn.inputs(model, ["Zürich Okonkwo"]), streamer=streamer, **options)
        text = "".join(streamer)
        assert text == rnn.texts(model, output)[0] and {"Zürich", "Okonkwo"} >= set(text.split()) != set()
