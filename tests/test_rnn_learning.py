"""For each part, a toy task that is learned with it and not without; and training through recipes."""

import json
import random

import pytest
import rnn
import tiny
import torch
import transformers as hf

import hf_seqctl
from hf_seqctl.metrics import Outputs, repeated_ngrams
from hf_seqctl.training.attention_losses import coverage_loss
from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.run import train

WORDS = ["the", "cat", "dog", "bird", "ran", "sang", "saw", "end"]
POINTER = {"pointer": "generator", "attention": "additive"}
#: Attention one unit wide ranks the source in a single order, whatever the step.
NARROW = POINTER | {"attention_size": 1}


def name(rng):
    return "".join(rng.choices("QXZJK", k=5)).title()


def words(rng, count):
    return rng.choices(WORDS, k=count)


def reverse(rng):
    source = words(rng, 6)
    return " ".join(source), " ".join(reversed(source))


def fill(rng):
    return "the cat", " ".join(["dog"] * rng.randint(1, 6))


def greet(rng):
    source = [*words(rng, 3), who := name(rng)]
    rng.shuffle(source)
    return " ".join(source), f"the {who} ran"


def read_tag(rng):
    tag = rng.choice("NX")
    return hf_seqctl.TaggedText("the cat", pos=["X", tag], ner="O O"), {"N": "dog", "X": "bird"}[tag]


def spot_repeat(rng):
    first, second = name(rng), name(rng)
    return (f"{first} {first}", "dog") if rng.random() < 0.5 else (f"{first} {second}", "bird")


def list_names(rng):
    names = " ".join(name(rng) for _ in range(4))
    return names, names


def scattered_names(rng):
    names = [name(rng) for _ in range(6)]
    return " ".join("cat " * rng.randint(0, 3) + who for who in names), " ".join(names)


def sixteenth_sentence(rng):
    names = [name(rng) for _ in range(rng.randint(22, 30))]
    return " ".join(f"{who} {'cat ' * rng.randint(0, 1)}." for who in names), names[15]


TASKS = {
    "attention": (reverse, {"attention": "none"}, {"attention": "dot"}),
    "lenemb": (fill, {}, {"length_method": "lenemb", "length_unit": "words"}),
    "leninit": (fill, {}, {"length_method": "leninit", "length_unit": "words"}),
    "switch": (greet, {}, {"pointer": "switch", "shortlist_size": 14}),
    "generator": (greet, {}, {"pointer": "generator"}),
    "tags": (read_tag, {}, {"features": ["pos", "ner"], "tagger": None}),
    "tf": (spot_repeat, {}, {"features": ["tf"]}),
    "coverage": (scattered_names, POINTER | {"attention_size": 6}, {"coverage": True}),
    "temporal": (list_names, NARROW | {"attention_size": 2}, {"temporal_attention": True}),
    "refinement": (list_names, NARROW, {"refinement": True}),
    "hierarchical": (sixteenth_sentence, POINTER | {"cell": "gru"}, {"hierarchical": True}),
}
STEPS = {"attention": 200, "temporal": 100, "hierarchical": 30}


def accuracy(task, options, steps):
    model, rng = rnn.model(scramble=False, **options).train(), random.Random(0)
    optimizer, prompter = torch.optim.Adam(model.parameters(), 0.03, fused=True), model.prompter

    def batch(size):
        sources, targets = zip(*(task(rng) for _ in range(size)), strict=True)
        length = {"target_length": torch.tensor([len(text.split()) for text in targets])}
        return prompter.source_ids(sources), targets, length if model.config.length_method else {}

    for _ in range(steps):
        sources, targets, length = batch(16)
        output = model(**prompter.pair_batch(sources, prompter.target_ids(targets)), **length)
        loss = output.loss
        if model.config.coverage:
            loss = loss + coverage_loss(output.cross_attentions[0][:, 0], output.source_mask, output.label_mask).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    sources, targets, length = batch(50)
    written = rnn.texts(model, model.eval().generate(**prompter.source_batch(sources), **length, max_new_tokens=8))
    return sum(text == target for text, target in zip(written, targets, strict=True)) / 50


@pytest.mark.parametrize("part", TASKS)
def test_a_task_is_learned_with_its_part_and_not_without(part):
    task, without, added = TASKS[part]
    scores = [accuracy(task, options, STEPS.get(part, 60)) for options in (without, without | added)]
    assert scores[0] <= 0.7 and scores[1] >= 0.9, scores


def dataset(folder, task, **columns):
    rng = random.Random(0)
    folder.mkdir()
    for split, count in (("train", 400), ("validation", 4)):
        rows = [dict(zip(("source", "target"), task(rng), strict=True)) | columns for _ in range(count)]
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder)


def run(name, folder, data, **keys):
    sizes = {"embedding_size": 16, "hidden_size": 24, "per_device_train_batch_size": 16, "learning_rate": 0.02}
    keys = (
        sizes
        | {
            "small": True,
            "vocabulary_size": 8,
            "target_vocabulary_size": 2,
            "use_cpu": True,
            "disable_tqdm": True,
            "dropout": 0.0,
        }
        | keys
    )
    train(Recipe.from_file(name, dataset=data, output_dir=str(folder), **keys))
    return hf.AutoModelForSeq2SeqLM.from_pretrained(folder)


def test_case_13_a_name_is_copied_after_saving_and_counts_at_its_real_length(tmp_path):
    model = run("gui2019/pointer_generator", tmp_path / "out", dataset(tmp_path / "data", greet), max_steps=80)
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path / "out")("cat Żółkiewski saw dog", return_tensors="pt")
    full, options = "the Żółkiewski ran", {"num_beams": 4, "min_new_tokens": 0}
    assert rnn.texts(model, model.generate(**inputs, **options)) == [full]
    assert rnn.texts(model, model.generate(**inputs, **options, length_bytes=21)) == [full]
    for limit in range(8, 21):
        [text] = rnn.texts(model, model.generate(**inputs, **options, length_bytes=limit))
        assert len(text.encode()) <= limit and set(text.split()) <= {*WORDS, "Żółkiewski"}


def test_case_14_coverage_added_late_does_no_harm(tmp_path):
    data, rng = dataset(tmp_path / "data", list_names), random.Random(1)
    base = run("gui2019/pointer_generator", tmp_path / "base", data, max_steps=12, learning_rate=0.005)
    later = {"model": str(tmp_path / "base")}
    untrained = run("gui2019/coverage", tmp_path / "added", data, **later, max_steps=1, learning_rate=0.0)
    assert torch.allclose(untrained(**rnn.pairs(base)).logits, base(**rnn.pairs(base)).logits, atol=1e-5)
    covered = run("gui2019/coverage", tmp_path / "covered", data, **later, max_steps=60)
    sources = [list_names(rng)[0] for _ in range(20)]
    before, after = (
        [row["generated_text"] for row in hf_seqctl.pipeline(model)(sources, min_new_tokens=4, max_new_tokens=8)]
        for model in (base, covered)
    )
    assert repeated_ngrams(1).score(Outputs(after)) < repeated_ngrams(1).score(Outputs(before))
    assert all(len(set(text.split())) > 1 for text in after)


def test_two_phases_run_in_order_and_resume(tmp_path):
    data, out = dataset(tmp_path / "data", greet), tmp_path / "out"
    final = run("gui2019/aru_variance", out, data, max_steps=2)
    logs = [json.loads((folder / "training_summary.json").read_text()) for folder in (out / "first-phase", out)]
    assert logs[1]["train_loss"] > logs[0]["train_loss"]  # It includes the variance losses.
    stamp = (out / "first-phase" / "config.json").stat().st_mtime_ns
    again = run("gui2019/aru_variance", out, data, max_steps=2, resume=True)
    assert (out / "first-phase" / "config.json").stat().st_mtime_ns == stamp
    assert torch.equal(again.backbone.embedding.weight, final.backbone.embedding.weight)
    with pytest.raises(ValueError, match="pointer='generator', which cannot become 'switch'"):
        run("gui2019/aru", tmp_path / "other", data, model=str(out), pointer="switch")


def test_tags_come_from_columns_and_idf_is_saved(tmp_path):
    data = dataset(tmp_path / "data", greet, parts=["A", "B", "B", "A"], kinds="O O X O")
    columns = {"pos": "parts", "ner": "kinds"}
    model = run("nallapati2016/feats_lvt2k_ptr", tmp_path / "out", data, tag_columns=columns, max_steps=2)
    assert model.backbone.encoder.features.idf.any()
    text = hf_seqctl.TaggedText("cat dog", pos="B unseen", ner="X O")
    tokens = model.tokenizer.convert_ids_to_tokens(model.prompter.source_ids([text])[0])
    assert [token for token in tokens if ":" in token] == ["<pos:B>", "<ner:X>", "<pos:?>", "<ner:O>"]
    assert len(hf_seqctl.pipeline(model)(text, length_bytes=9)[0]["generated_text"]) <= 9


@pytest.mark.parametrize("architecture", ["t5", "bart"])
def test_the_variance_losses_work_on_cross_attention(tmp_path, architecture):
    tok, data = tiny.tokenizer(), dataset(tmp_path / "data", reverse)
    hf_seqctl.control(tiny.model(architecture, tok), tok).save_pretrained(tmp_path / "base")
    keys = {"model": str(tmp_path / "base"), "dataset": data, "max_steps": 20, "learning_rate": 0.01, "dropout": 0.0}
    sharpness = []
    for weight in (0.0, 0.1):
        extra = {"output_dir": str(tmp_path / str(weight)), "local_variance_weight": weight, "validation_rows": 0}
        model = train(Recipe.from_keys(keys | extra | {"use_cpu": True}))
        model.backbone.set_attn_implementation("eager")
        batch = rnn.pairs(model, ["cat dog the end saw"], ["saw end the dog cat"])
        sharpness.append(model(**batch, output_attentions=True).cross_attentions[-1].mean(dim=1).amax(dim=2).mean())
    assert sharpness[1] > 1.2 * sharpness[0]
