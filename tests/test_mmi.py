import json
import math

import numpy as np
import pytest
import tiny
import torch

import hf_seqctl
from hf_seqctl import AntiLM, Bidi, Candidate
from hf_seqctl.cli import main
from hf_seqctl.mmi import reranking
from hf_seqctl.mmi.mert import Mert
from hf_seqctl.training.mmi_tuning import tune_mmi

TOK = tiny.tokenizer()
SOURCES = ["The tide rises", "Storm hits the coast and the sea", "the moon"]
SCORED = {"return_dict_in_generate": True, "output_scores": True}


def setup(architecture, **options):
    stock = tiny.model(architecture, TOK, **options)
    return stock, hf_seqctl.control(stock, TOK), tiny.encode(stock, TOK, SOURCES)


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
@pytest.mark.parametrize("method", [AntiLM(weight=0), AntiLM(first_tokens=0)])
@pytest.mark.parametrize("mode", tiny.MODES)
def test_anti_lm_switched_off_is_plain_decoding(architecture, method, mode):
    stock, model, inputs = setup(architecture, eos_bias=2.0)
    torch.manual_seed(0)
    expected = stock.generate(**inputs, **tiny.MODES[mode])
    torch.manual_seed(0)
    assert torch.equal(model.generate(**inputs, **tiny.MODES[mode], mmi=method), expected)


@pytest.mark.parametrize("own_lm", [False, True])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_anti_lm_scores_match_an_uncached_computation(architecture, own_lm):
    stock, model, inputs = setup(architecture, eos_bias=1.0)
    lm = tiny.model("llama", TOK, seed=5) if own_lm else None
    method = AntiLM(0.4, 3, 0.2, lm, plausibility=0)
    output = model.generate(**inputs, num_beams=4, max_new_tokens=8, mmi=method, **SCORED)
    for source, row, score in zip(SOURCES, output.sequences, output.sequences_scores, strict=True):
        ids = tiny.until_eos(row[tiny.prompt_length(stock, inputs) :])
        forward, anti = tiny.log_prob(stock, TOK.encode(source), ids), tiny.log_prob(lm or stock, [3], ids[:3])
        assert float(score) == pytest.approx(forward - 0.4 * anti + 0.2 * (len(ids) - (ids[-1] == 1)), abs=1e-3)
    processor = hf_seqctl.AntiLMLogitsProcessor(method, stock, TOK, prompt_length=tiny.prompt_length(stock, inputs))
    in_stock = stock.generate(**inputs, num_beams=4, max_new_tokens=8, length_penalty=0.0, logits_processor=[processor])
    assert torch.equal(in_stock, output.sequences)


def test_the_language_model_scores_equal_prefixes_once_and_stops_at_the_cut_off():
    _, model, _ = setup("t5")
    lm, shapes = tiny.model("llama", TOK), []
    lm.model.embed_tokens.register_forward_hook(lambda _, args, out: shapes.append(tuple(args[0].shape)))
    inputs = tiny.encode(model, TOK, ["the moon"] * 5)
    model.generate(**inputs, num_beams=4, min_new_tokens=10, mmi=AntiLM(first_tokens=3, lm=lm))
    assert shapes == [(1, 1), (4, 1), (4, 1)]


def test_an_implausible_token_gains_on_no_plausible_one():
    stock, _, _ = setup("t5")
    scores = torch.randn(6, len(TOK)).mul(3).log_softmax(dim=1)
    processor = hf_seqctl.AntiLMLogitsProcessor(AntiLM(weight=5.0), stock, TOK, prompt_length=1)
    gains = processor(torch.zeros(6, 1, dtype=torch.long), scores) - scores
    for row, gain in zip(scores, gains, strict=True):
        plausible = row >= row.max() + math.log(AntiLM().plausibility)
        assert gain[~plausible].max() <= gain[plausible].min() + 1e-4


def test_a_stock_phrase_loses_its_place():
    """Case 11: "dunno" follows any message more often than the reply that belongs to it does."""
    tok = tiny.word_tokenizer(["▁tea", "▁rain", "▁dunno", "▁milk", "▁umbrella"])
    stock = tiny.model("t5", tok, dropout_rate=0.0)
    pairs = [(4, 6)] * 3 + [(4, 7)] * 2 + [(5, 6)] * 3 + [(5, 8)] * 2 + [(3, 6)] * 3 + [(3, 7), (3, 8)]
    sources, labels = torch.tensor([[a] for a, _ in pairs]), torch.tensor([[b, 1] for _, b in pairs])
    optimiser = torch.optim.Adam(stock.parameters(), lr=0.003)
    for _ in range(120):
        optimiser.zero_grad()
        stock(input_ids=sources, labels=labels).loss.backward()
        optimiser.step()
    write = hf_seqctl.pipeline(stock, tok, num_beams=2)
    for weight, expected in ((0.0, ["dunno", "dunno"]), (0.8, ["milk", "umbrella"])):
        assert [result["generated_text"] for result in write(["tea", "rain"], mmi=AntiLM(weight))] == expected


@pytest.mark.parametrize("reverse_architecture", ["bart", "llama"])
@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_bidi_scores_equal_those_of_one_pair_at_a_time(architecture, reverse_architecture):
    """Case 12, with another tokenizer for the reverse model."""
    stock, model, inputs = setup(architecture, eos_bias=4.0)
    other = tiny.tokenizer("byte_level")
    reverse = tiny.model(reverse_architecture, other, seed=3)
    method = Bidi(hf_seqctl.control(reverse, other), weight=0.7, length_bonus=0.3)
    output = model.generate(**inputs, num_beams=3, max_new_tokens=8, mmi=method, **SCORED)
    winners = tiny.texts(stock, TOK, inputs, output.sequences)
    assert max(map(len, output.candidates)) > 3, "every hypothesis that ends joins the list"
    for source, candidates, winner in zip(SOURCES, output.candidates, winners, strict=True):
        for item in candidates:
            backward = tiny.log_prob(reverse, other.encode(item.text.strip()) or [3], [*other.encode(source), 1])
            forward = tiny.log_prob(stock, TOK.encode(source), item.ids)
            total = forward + 0.7 * backward + 0.3 * (len(item.ids) - (item.ids[-1] == 1))
            assert (item.forward, item.reverse, item.score) == pytest.approx((forward, backward, total), abs=2e-3)
        assert winner == max(candidates, key=lambda item: item.score).text


@pytest.mark.parametrize("method", ["antilm", "bidi"])
@pytest.mark.parametrize("strategy", ["fit", "fixrng"])
def test_mmi_keeps_a_budget(method, strategy):
    stock, model, inputs = setup("t5")
    mmi = AntiLM() if method == "antilm" else Bidi(tiny.model("t5", TOK, seed=2))
    output = model.generate(
        **inputs, num_beams=4, mmi=mmi, length_bytes=[8, 20, 30], min_length_bytes=4, length_strategy=strategy
    )
    lengths = [len(text.encode()) for text in tiny.texts(stock, TOK, inputs, output)]
    assert all(4 <= length <= limit for length, limit in zip(lengths, [8, 20, 30], strict=True))


def test_candidates_from_anywhere_get_every_score():
    stock, model, _ = setup("t5")
    reverse = tiny.model("t5", TOK, seed=2)
    ranked = hf_seqctl.rerank(model, "the moon", ["the sea", "Storm hits the coast"], Bidi(reverse))
    assert ranked[0].score > ranked[1].score
    for item in ranked:
        ids, source = [*TOK.encode(item.text), 1], TOK.encode("the moon")
        expected = (
            tiny.log_prob(stock, source, ids),
            tiny.log_prob(reverse, ids[:-1], [*source, 1]),
            tiny.log_prob(stock, [3], ids[: AntiLM().first_tokens]),
        )
        assert (item.forward, item.reverse, item.anti_lm) == pytest.approx(expected, abs=1e-3)


def test_on_a_joint_distribution_bidi_ranks_like_anti_lm():
    joint = np.random.default_rng(0).dirichlet(np.ones(80)).reshape(4, 20)
    forward, reverse, prior = np.log(joint[0] / joint[0].sum()), np.log(joint[0] / joint.sum(0)), np.log(joint.sum(0))
    candidates = [[Candidate(str(t), [], 1, forward[t], reverse[t], prior[t]) for t in range(20)]]
    orders = [
        [c.text for c in reranking.ranked(candidates, m)[0]] for m in (AntiLM(0.6), Bidi("x", 0.6 / 0.4), AntiLM(0))
    ]
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize("seed", range(5))
def test_a_line_search_is_as_good_as_a_dense_grid(seed):
    rng = np.random.default_rng(seed)
    features = [rng.integers(-4, 5, (8, 3)) + rng.normal(size=(8, 3)) * [1, 1, 0] for _ in range(12)]
    mert = Mert(features, [rng.random((8, 2)) for _ in features], lambda sums: sums[0] / sums[1])
    start = np.array([1.0, 0.0, 0.0])
    for direction in (*np.eye(3)[1:], rng.normal(size=3)):
        grid = max(mert.score(start + step * direction) for step in np.linspace(-20, 20, 801))
        assert mert.score(mert.line_search(start, direction)) >= grid - 1e-9
    assert mert.score(mert.tune(start)) >= mert.score(start)


def test_tuning_finds_weights_that_pick_the_references():
    generic, right = "I do not know at all", "the tide is high today"
    lists = [[Candidate(generic, [], 6, -1.0, -9.0), Candidate(right, [], 5, -3.0, -4.0)]] * 3
    tuned = tune_mmi(lists, [[right]] * 3, Bidi("reverse"))
    assert (tuned.before, tuned.after) == pytest.approx((0, 100))
    assert reranking.ranked(lists, tuned.method)[0][0].text == right


@pytest.mark.parametrize("method", ["antilm", "bidi"])
def test_tuned_weights_become_the_models_defaults(method, tmp_path, capsys):
    _, model, inputs = setup("t5")
    model.save_pretrained(tmp_path / "forward")
    setup("t5", seed=1)[1].save_pretrained(tmp_path / "reverse")
    data = tmp_path / "rows.jsonl"
    data.write_text("\n".join(json.dumps({"source": source, "target": tiny.CORPUS[0]}) for source in SOURCES))
    command = ["tune-mmi", "--model", str(tmp_path / "forward"), "--dataset", str(data), "--num-beams", "3"]
    command += ["--metric", "rouge1", "--n-best", str(tmp_path / "lists.json"), "--mmi", method]
    command += ["--reverse-model", str(tmp_path / "reverse")] * (method == "bidi")
    assert main(command) == main(command) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert first == second and first["after"] >= first["before"]
    weights = {key: first[key] for key in ("weight", "length_bonus")}
    mmi = AntiLM(**weights) if method == "antilm" else Bidi(str(tmp_path / "reverse"), **weights)
    loaded = hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path / "forward")
    assert loaded.config.generation_defaults["mmi"] == mmi.to_dict()
    assert torch.equal(loaded.generate(**inputs), model.generate(**inputs, num_beams=3, mmi=mmi))
    assert main([*command, "--max-rows", "2"]) == 2 and "other models, rows or settings" in capsys.readouterr().err


def test_bad_input_says_what_to_change():
    _, model, inputs = setup("t5")
    with pytest.raises(ValueError, match="weight must be a finite number, not nan"):
        AntiLM(weight=math.nan)
    with pytest.raises(ValueError, match="length_bonus must be a finite number, not inf"):
        Bidi(model, length_bonus=math.inf)
    with pytest.raises(ValueError, match=r"vocabulary .* differs"):
        model.generate(**inputs, mmi=AntiLM(lm=tiny.model("gpt2", tiny.tokenizer("byte_level"))))
    with pytest.raises(ValueError, match="pass num_beams"):
        model.generate(**inputs, mmi=Bidi(model))
    with pytest.raises(ValueError, match="at least two candidates"):
        hf_seqctl.rerank(model, "the moon", ["the sea"], Bidi(model))
    with pytest.raises(ValueError, match="tuning set is empty"):
        tune_mmi([], [], AntiLM())
