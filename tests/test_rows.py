"""A row's text depends on its input, its arguments and its seed, and on nothing else in the batch."""

import random

import pytest
import tiny
import torch

import hf_seqctl
from hf_seqctl.jobs import generate_file

pytestmark = pytest.mark.filterwarnings("ignore::hf_seqctl.LengthWarning")

TOK = tiny.tokenizer()
LARGEST = {"bytes": 50, "chars": 40, "words": 6, "graphemes": 30}
ROWS = 5


def random_model(rng, tok):
    stock = tiny.model(rng.choice(tiny.ARCHITECTURES), tok, rng.randrange(99), eos_bias=rng.choice([0, 2, 4])).double()
    if stock.config.model_type == "bart":
        stock.generation_config.update(min_length=rng.choice([0, 12, 30]), forced_eos_token_id=1)
    if rng.random() < 0.7:
        return hf_seqctl.control(stock, tok)
    model = hf_seqctl.LengthAdapterModel(hf_seqctl.LengthAdapterConfig(max_trained_length=40), stock, tok).eval()
    model.length_input.weight.data.normal_(std=0.3)
    return model


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("seed", range(6))
def test_a_text_is_the_same_alone_and_in_any_batch(seed, mode):
    rng = random.Random(f"{seed} {mode}")
    tok, unit = tiny.tokenizer(rng.choice(tiny.FAMILIES)), rng.choice(list(LARGEST))
    write = hf_seqctl.pipeline(random_model(rng, tok), **tiny.MODES[mode], seed=seed)
    strategy = rng.choice(["fit", "fit", "fit", "fixrng"])
    sources = [rng.choice(tiny.CORPUS)[: rng.randint(3, 40)] for _ in range(ROWS)]
    upper = [rng.randint(1, LARGEST[unit]) for _ in range(ROWS)]
    own = {f"length_{unit}": upper, f"min_length_{unit}": [rng.choice([0, 0, rng.randint(0, most)]) for most in upper]}
    if strategy == "fit":
        own["keep"] = [rng.choice([[], [], ["tide"]]) for _ in range(ROWS)]

    def results(rows, batch_size):
        options = {key: [values[row] for row in rows] for key, values in own.items()}
        written = write([sources[row] for row in rows], batch_size, length_strategy=strategy, **options)
        return {row: (one["generated_text"], *one["review"]) for row, one in zip(rows, written, strict=True)}

    alone = results(range(ROWS), 1)
    assert results(range(ROWS), ROWS) == alone
    assert results(rng.sample(range(ROWS), 4), 2).items() <= alone.items()


@pytest.mark.parametrize("beams", [1, 3])
def test_a_long_prompt_takes_no_room_from_its_neighbour(beams):
    stock = tiny.model("gpt2", TOK, eos_bias=-9.0)
    model, options = hf_seqctl.control(stock, TOK), {"length_bytes": 60, "num_beams": beams}
    mask = torch.tensor([[1] * 125, [0] * 122 + [1] * 3])
    scores = {"return_dict_in_generate": True, "output_scores": True}
    together = model.generate(input_ids=9 * mask, attention_mask=mask, **options, **scores).sequences[:, 125:]
    alone = model.generate(torch.full((1, 3), 9), **options)[0, 3:]
    assert together[1].tolist() == alone.tolist() and len(alone) > 10
    assert len(tiny.until_eos(together[0])) <= 3


def test_a_word_budget_sets_the_token_limit_of_its_own_row():
    stock = tiny.model("llama", TOK)
    endless = {"sequence_bias": [[[TOK.convert_tokens_to_ids("e")], 99.0]], "checks": "none"}
    write = hf_seqctl.pipeline(stock, TOK, **endless)
    assert write(["the sea"] * 2, length_words=[1, 6])[0] == write("the sea", length_words=1)[0]


def test_seeds_differ_and_leave_the_global_stream_alone():
    write = hf_seqctl.pipeline(tiny.model("t5", TOK), TOK, do_sample=True, max_new_tokens=8)
    state = torch.get_rng_state()
    samples = [result["generated_text"] for result in write(["the sea"] * 3, seed=[1, 2, 1])]
    assert samples[0] == samples[2] != samples[1] and torch.equal(torch.get_rng_state(), state)
    [group] = write("the sea", seed=1, num_return_sequences=2)
    assert samples[0] == group[0]["generated_text"] != group[1]["generated_text"]


def test_a_seeded_file_is_the_same_at_any_batch_size(tmp_path):
    (tmp_path / "in.txt").write_text("".join(f"{text[:20]}\n" for text in tiny.CORPUS * 3))
    write = hf_seqctl.pipeline(tiny.model("t5", TOK), TOK)
    for size in (1, 5):
        generate_file(
            write,
            tmp_path / "in.txt",
            tmp_path / f"{size}.csv",
            seed=3,
            do_sample=True,
            length_chars=20,
            batch_size=size,
        )
    assert (tmp_path / "1.csv").read_bytes() == (tmp_path / "5.csv").read_bytes()


@pytest.mark.real
def test_another_rows_minimum_changes_no_headline():
    write = hf_seqctl.pipeline("google/flan-t5-small", prompt_prefix="Write a headline: ", length_chars=35)
    leads = [
        "Firefighters in Queensland battled a huge bushfire near Toowoomba on Sunday as residents fled their homes.",
        "The Norwegian parliament approved a controversial plan to open the Arctic seabed to mining companies.",
        "Archaeologists in Peru have uncovered a temple and several skeletons that are about four thousand years old.",
        "The central bank raised interest rates by a quarter of a point on Thursday, its third increase this year.",
    ]
    raised, plain = ([one["generated_text"] for one in write(leads, min_length_chars=[0, 0, 0, n])] for n in (1, 0))
    assert raised[:3] == plain[:3]


def test_a_row_with_no_terms_does_not_depend_on_a_neighbours():
    write = hf_seqctl.pipeline(tiny.model("t5", TOK, eos_bias=3.0), TOK, keep=[["tide"], []], max_new_tokens=12)
    assert write(["the sea", "the moon in Tălmö"], batch_size=1) == write(
        ["the sea", "the moon in Tălmö"], batch_size=2
    )
