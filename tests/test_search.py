"""Our loop against stock `generate`, teacher forcing and brute force."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch
import transformers as hf
from accelerate.hooks import ModelHook, add_hook_to_module
from counters import BASIC_UNITS, COUNT

import hf_seqctl
from hf_seqctl.checks.endings import ending_cost
from hf_seqctl.search import fit
from hf_seqctl.search.candidates import top_k

OPTIONS = [
    {},
    {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "min_new_tokens": 4},
    {"do_sample": True, "top_k": 20, "temperature": 0.8, "num_return_sequences": 2},
    {"num_beams": 4},
    {"num_beams": 4, "early_stopping": True, "length_penalty": 2.0, "num_return_sequences": 3},
    {"num_beams": 3, "early_stopping": "never", "encoder_repetition_penalty": 1.5, "eos_token_id": [1, 2]},
    {"num_beams": 3, "length_penalty": 0.0, "use_cache": False},
    {"num_beams": 3, "do_sample": True},
    {"num_beams": 2, "prefix_allowed_tokens_fn": lambda row, ids: [1, *range(10 + 20 * row, 30 + 20 * row)]},
]


def setup(architecture, family="metaspace", **options):
    tok = tiny.tokenizer(family)
    stock = tiny.model(architecture, tok, **options)
    return stock, hf_seqctl.control(stock, tok), tok, tiny.encode(stock, tok)


@pytest.mark.parametrize("options", OPTIONS, ids=range(len(OPTIONS)))
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_budget_that_never_binds_gives_stock_ids(architecture, options):
    for seed in range(3):
        stock, model, _, inputs = setup(architecture, seed=seed, eos_bias=1.5 * seed)
        torch.manual_seed(seed)
        expected = stock.generate(**inputs, **options, max_new_tokens=12)
        torch.manual_seed(seed)
        assert model.generate(**inputs, **options, max_new_tokens=12, length_bytes=5000).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("mistral", {"sliding_window": 4}), ("qwen2", {}), ("mamba", {"state_size": 4}), ("gemma2", {"head_dim": 8})],
)
@pytest.mark.parametrize("beams", [1, 3])
def test_other_caches(architecture, settings, beams):
    stock, model, tok, inputs = setup(architecture, **settings)
    expected = stock.generate(**inputs, num_beams=beams, max_new_tokens=8)
    assert torch.equal(model.generate(**inputs, num_beams=beams, max_new_tokens=8, length_bytes=5000), expected)
    output = model.generate(**inputs, num_beams=beams, length_bytes=[9, 60, 70])
    lengths = [len(text.encode()) for text in tiny.texts(stock, tok, inputs, output)]
    assert all(0 < length <= limit for length, limit in zip(lengths, [9, 60, 70], strict=True))


@pytest.mark.parametrize("family", ["metaspace", "tidied", "wordpiece"])
@pytest.mark.parametrize("unit", BASIC_UNITS)
def test_a_greedy_output_that_just_fits_is_kept(family, unit):
    for seed in range(6):
        stock, model, tok, inputs = setup("gpt2", family, seed=seed, eos_bias=3.0)
        expected = stock.generate(**inputs, max_new_tokens=15)
        limits = [max(1, COUNT[unit](text)) for text in tiny.texts(stock, tok, inputs, expected)]
        assert torch.equal(model.generate(**inputs, max_new_tokens=15, **{f"length_{unit}": limits}), expected)


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_batch_gives_what_single_calls_give(architecture, beams):
    """Case 6."""
    stock, model, tok, inputs = setup(architecture)
    together = tiny.texts(stock, tok, inputs, model.generate(**inputs, length_bytes=[20, 50, 90], num_beams=beams))
    for source, limit, text in zip(
        tok.batch_decode(inputs["input_ids"], skip_special_tokens=True), [20, 50, 90], together, strict=True
    ):
        alone = tiny.encode(stock, tok, [source])
        assert tiny.texts(stock, tok, alone, model.generate(**alone, length_bytes=limit, num_beams=beams)) == [text]


@pytest.mark.parametrize("strategy", ["fit", "fixlen", "fixrng"])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_beam_scores_equal_teacher_forced_scores(architecture, strategy):
    """For fixLen, that is the prefix's log-probability plus the unmasked log p(EOS)."""
    stock, model, _, inputs = setup(architecture)
    options = {"num_beams": 3, "length_penalty": 0.0, "return_dict_in_generate": True, "output_scores": True}
    output = model.generate(**inputs, length_bytes=[12, 20, 30], length_strategy=strategy, **options)
    steps = stock.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    for row, ids in enumerate(output.sequences[:, tiny.prompt_length(stock, inputs) :]):
        source = inputs["input_ids"][row][inputs["attention_mask"][row] == 1].tolist()
        expected = tiny.log_prob(stock, source, tiny.until_eos(ids))
        assert float(output.sequences_scores[row]) == pytest.approx(expected, abs=1e-3)
        assert float(steps[row].sum()) == pytest.approx(expected, abs=1e-3)


def toy(seed):
    tok = tiny.word_tokenizer(["▁go", "▁home", "▁now", "st"])
    stock = tiny.model("gpt2", tok, seed, eos_bias=-3.0)
    stock.generation_config.suppress_tokens = [0, 2, 3]
    texts = {}
    for length in range(6):
        for ids in itertools.product(range(4, 8), repeat=length):
            if len(text := tok.decode(ids)) <= 10:
                texts[ids] = text
    return tok, stock, {ids: (text, tiny.log_probs(stock, [4], list(ids))) for ids, text in texts.items()}


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_finds_the_best_fit_ending_that_brute_force_finds(seed):
    tok, stock, prefixes = toy(seed)
    total = {ids: float(rows[range(len(ids)), ids].sum()) for ids, (_, rows) in prefixes.items()}
    baseline = [0.0]
    for length in range(5):
        level = [ids for ids in prefixes if len(ids) == length]
        best_next = max(total[ids] + float(prefixes[ids][1][-1, [1, 4, 5, 6, 7]].max()) for ids in level)
        baseline.append(baseline[-1] + best_next - max(total[ids] for ids in level))

    def value(ids):
        text, rows = prefixes[ids]
        unused = 1 - len(text) / 10
        room = unused * (fit.ROOM_WEIGHTS[0] + fit.ROOM_WEIGHTS[1] * unused)
        regret = total[ids] - baseline[len(ids)]
        return regret + fit.END_WEIGHT * float(rows[-1, 1]) - room + fit.TOKEN_BONUS * len(ids) - ending_cost(text)

    output = hf_seqctl.control(stock, tok).generate(torch.tensor([[4]]), length_bytes=10, num_beams=150, checks="none")
    assert output[0, 1:].tolist() == [*max(prefixes, key=value), 1]


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_finds_the_likeliest_text_of_an_exact_length(seed):
    tok, stock, prefixes = toy(seed)
    # fixRng ends a text whose likeliest next word overruns, which at the exact length every word does.
    exact = [[*ids, 1] for ids, (text, _) in prefixes.items() if len(text) == 10]
    output = hf_seqctl.control(stock, tok).generate(
        torch.tensor([[4]]),
        length_bytes=10,
        min_length_bytes=10,
        length_strategy="fixrng",
        num_beams=150,
        length_penalty=0.0,
    )
    assert output[0, 1:].tolist() == max(exact, key=lambda ids: tiny.log_prob(stock, [4], ids))


def test_fixrng_without_real_bounds_is_plain_beam_search():
    stock, _, tok, inputs = setup("bart", eos_bias=3.0)
    options = {"num_beams": 4, "max_new_tokens": 10, "suppress_tokens": [0, 2, 3]}
    processor = hf_seqctl.FixRngLogitsProcessor(tok, prompt_length=1, min_length_bytes=0)
    assert torch.equal(
        stock.generate(**inputs, **options, logits_processor=[processor]), stock.generate(**inputs, **options)
    )


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("strategy", ["fit", "fixrng"])
def test_ranges_and_exact_lengths_are_met(mode, strategy):
    stock, model, tok, inputs = setup("llama", eos_bias=6.0)
    bounds = {"min_length_chars": [10, 25, 40], "length_chars": [15, 25, 41]}
    output = model.generate(**inputs, **bounds, **tiny.MODES[mode], length_strategy=strategy)
    lengths = list(map(len, tiny.texts(stock, tok, inputs, output)))
    assert 10 <= lengths[0] <= 15 and lengths[1] == 25 and 40 <= lengths[2] <= 41


class Collector:
    def __init__(self):
        self.puts, self.ended = [], False

    def put(self, ids):
        self.puts.append(ids)

    def end(self):
        self.ended = True


@pytest.mark.parametrize("family", ["metaspace", "byte_level"])
@pytest.mark.parametrize("strategy", ["fit", "fixlen"])
@pytest.mark.parametrize("sample", [False, True])
def test_a_streamer_gets_exactly_the_result(family, strategy, sample):
    sent_early = 0
    for seed in range(4):
        _, model, _, inputs = setup("llama", family, seed=seed)
        streamer, seen = Collector(), []

        def watch(ids, scores, streamer=streamer, seen=seen):
            seen.append(len(streamer.puts))
            return scores

        options = {"length_bytes": [130, 150, 140], "do_sample": sample, "length_strategy": strategy, "checks": "none"}
        torch.manual_seed(seed)
        output = model.generate(**inputs, **options, streamer=streamer, logits_processor=[watch])
        assert torch.equal(torch.column_stack(streamer.puts), output) and streamer.ended
        sent_early += seen[-1] - 1
        torch.manual_seed(seed)
        assert torch.equal(model.generate(**inputs, **options), output)
    assert sent_early > 0


@pytest.mark.parametrize("beams", [1, 3])
def test_stop_strings_and_criteria(beams):
    stock, model, tok, inputs = setup("llama")
    options = {"num_beams": beams, "max_new_tokens": 15}
    free = stock.generate(**inputs, **options)
    stop = tok.decode(free[0, -8])
    expected = stock.generate(**inputs, **options, stop_strings=[stop], tokenizer=tok)
    assert not torch.equal(expected, free)
    assert torch.equal(model.generate(**inputs, **options, stop_strings=[stop], length_bytes=999), expected)


def test_greedy_scores_and_logits_match_stock():
    stock, model, _, inputs = setup("t5")
    options = {
        "max_new_tokens": 5,
        "return_dict_in_generate": True,
        "output_scores": True,
        "output_logits": True,
        "repetition_penalty": 2.0,
    }
    ours, expected = model.generate(**inputs, **options, length_bytes=999), stock.generate(**inputs, **options)
    assert type(ours) is type(expected)
    torch.testing.assert_close((ours.scores, ours.logits), (expected.scores, expected.logits))


@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_embeddings_as_input(architecture):
    stock, model, _, inputs = setup(architecture)
    inputs["inputs_embeds"] = stock.get_input_embeddings()(inputs.pop("input_ids"))
    options = {"num_beams": 2, "max_new_tokens": 6}
    assert torch.equal(model.generate(**inputs, **options, length_bytes=999), stock.generate(**inputs, **options))


def test_sources_are_stored_once_and_finished_inputs_leave_the_batch():
    stock, model, _, inputs = setup("t5")
    rows, sources = [], []
    stock.lm_head.register_forward_hook(lambda _, args, out: rows.append(len(out)))
    stock.decoder.block[0].layer[1].EncDecAttention.k.register_forward_hook(
        lambda _, args, out: sources.append(len(out))
    )
    model.generate(**inputs, length_bytes=[5, 5, 60], num_beams=4)
    assert sources == [3] and rows[0] == 3 and rows[-1] <= 5 < max(rows)


def test_a_causal_prompt_is_read_once():
    stock, model, _, inputs = setup("llama")
    shapes = []
    stock.model.embed_tokens.register_forward_hook(lambda _, args, out: shapes.append(tuple(args[0].shape)))
    model.generate(**inputs, length_bytes=20, num_beams=4)
    assert shapes[0] == tuple(inputs["input_ids"].shape) and {width for _, width in shapes[1:]} == {1}


def test_a_huge_budget_allocates_no_more_than_a_small_one():
    """Case 8."""
    _, model, _, inputs = setup("t5")

    def allocated(limit):
        stop = hf.StoppingCriteriaList([lambda ids, scores: torch.full((len(ids),), ids.shape[1] > 3)])
        with torch.profiler.profile(profile_memory=True) as profile:
            model.generate(**inputs, length_bytes=limit, num_beams=2, stopping_criteria=stop)
        return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())

    allocated(50)
    assert allocated(100_000) <= 1.05 * allocated(50)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_cache_kept_in_place_gives_stock_ids_as_inputs_finish(architecture, beams):
    tok = tiny.tokenizer()
    stock = tiny.model(architecture, tok, eos_bias=1.0)
    inputs = tiny.encode(stock, tok, [text[:size] for text in tiny.CORPUS for size in (9, 30)])
    options = inputs | {"num_beams": beams, "max_new_tokens": 80, "early_stopping": True}
    expected = tiny.texts(stock, tok, inputs, stock.generate(**options))
    assert len({*map(len, expected)}) > 2
    output = hf_seqctl.control(stock, tok).generate(**options, length_bytes=9999)
    assert tiny.texts(stock, tok, inputs, output) == expected


def test_a_call_under_autocast_leaves_the_model_as_it_was():
    stock, model, _, inputs = setup("t5")
    expected = stock.generate(**inputs, num_beams=2, max_new_tokens=5)
    with torch.autocast("cpu"):
        model.generate(**inputs, length_bytes=20, num_beams=3)
    assert not any("forward" in vars(module) for module in stock.modules())
    assert torch.equal(stock.generate(**inputs, num_beams=2, max_new_tokens=5), expected)


def test_threads_share_a_model():
    _, model, _, inputs = setup("t5", width=256)

    def run(limit):
        return model.generate(**inputs, length_bytes=limit, num_beams=3).tolist()

    limits = [10, 25, 40, 55] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, limits)) == list(map(run, limits))


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_packed_weights_follow_the_model(architecture):
    stock, model, _, inputs = setup(architecture, width=512)
    head = stock.get_output_embeddings()
    optimiser = torch.optim.AdamW(stock.parameters(), lr=0.05, fused=True)

    def train():
        stock(**inputs, labels=inputs["input_ids"]).loss.backward()
        optimiser.step()

    def edit_one_row():
        head.weight.data[int(previous[0, -1])] *= -1

    previous = None
    for change in (lambda: None, train, edit_one_row, lambda: stock.double().float(), stock.bfloat16, stock.float):
        change()
        previous = stock.generate(**inputs, max_new_tokens=5, min_new_tokens=5)
        assert torch.equal(model.generate(**inputs, max_new_tokens=5, min_new_tokens=5, length_bytes=999), previous)
    assert head in hf_seqctl.backends.packing._PACKED


def test_a_model_with_a_replaced_forward_still_works():
    stock, model, _, inputs = setup("bart")
    expected = model.generate(**inputs, length_bytes=20, num_beams=3)
    add_hook_to_module(stock, ModelHook())
    assert torch.equal(model.generate(**inputs, length_bytes=20, num_beams=3), expected)


@pytest.mark.parametrize("size", [100, 4096, 5003])
def test_top_k_by_blocks(size):
    keys = torch.randn(7, size)
    keys[0, -1] = 9
    assert all(map(torch.equal, top_k(keys, 8), keys.topk(8)))


@pytest.mark.parametrize("architecture", ["t5", "bart", "llama"])
def test_packed_and_grouped_kernels_give_stock_logits(architecture, monkeypatch):
    monkeypatch.setattr(hf_seqctl.backends.unpadding, "_GROUP_TOKENS", 12)
    monkeypatch.setattr(hf_seqctl.backends.packing, "_FEWEST_WEIGHTS", 1)
    stock, model, _, inputs = setup(architecture)
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True}
    expected = stock.generate(**inputs, **options).logits
    torch.testing.assert_close(
        model.generate(**inputs, **options, length_bytes=999).logits, expected, atol=1e-4, rtol=0
    )
