import pytest
import rnn
import tiny

import hf_seqctl

TOK = tiny.tokenizer()
SOURCES = ["Storm hits the coast and the sea", "the moon", " ", "The tide rises"]


def without_scores(results):
    """Bidi's candidates have scores, which another batch rounds differently."""
    return list(map(without_scores, results)) if isinstance(results, list) else results | {"candidates": None}


@pytest.mark.parametrize("architecture", ["t5", "bart", "llama"])
@pytest.mark.parametrize(
    "options",
    [
        {"length_strategy": "fixrng", "batch_size": 1},
        {"length_preset": "subtitle"},
        {"num_beams": 3, "num_return_sequences": 2, "length_words": 4},
        {"num_beams": 2, "mmi": hf_seqctl.AntiLM(lm=tiny.model("llama", TOK))},
        {"num_beams": 2, "mmi": hf_seqctl.Bidi(tiny.model("t5", TOK))},
    ],
)
def test_a_ladder_equals_separate_calls(architecture, options):
    write, limits = hf_seqctl.pipeline(tiny.model(architecture, TOK), TOK), [20, 6, 12]
    separate = [write(SOURCES, length_bytes=limit, **options) for limit in limits]
    ladder = write.ladder(SOURCES, length_bytes=limits, **options)
    assert without_scores(ladder) == without_scores(list(map(list, zip(*separate, strict=True))))


@pytest.mark.parametrize("part", ["lenemb", "leninit", "shortlist", "switch", "hierarchical", "refinement"])
def test_a_recurrent_model_has_a_ladder(part):
    write = hf_seqctl.pipeline(rnn.model(**rnn.PARTS[part]), num_beams=2)
    separate = [write(rnn.SOURCES, length_width=limit) for limit in (9, 20)]
    assert write.ladder(rnn.SOURCES, length_width=[9, 20]) == list(map(list, zip(*separate, strict=True)))


def test_the_encoder_reads_each_input_once():
    stock, rows = tiny.model("t5", TOK), []
    stock.encoder.block[0].register_forward_pre_hook(lambda module, arguments: rows.append(len(arguments[0])))
    hf_seqctl.pipeline(stock, TOK).ladder(SOURCES, length_chars=[10, 20, 30], num_beams=2)
    assert sum(rows) == 3


def test_a_missed_minimum_names_the_input():
    write = hf_seqctl.pipeline(tiny.model("t5", TOK), TOK)
    with pytest.warns(hf_seqctl.LengthWarning) as caught:
        [rungs] = write.ladder("the sea", min_length_chars=[1, 50], length_bytes=10)
    assert [result["below_minimum"] for result in rungs] == [False, True] and caught[0].message.rows == [0]


@pytest.mark.parametrize("bounds", [{}, {"length_bytes": []}, {"length_bytes": [9], "length_words": [2, 3]}])
def test_a_ladder_needs_lists_of_one_length(bounds):
    with pytest.raises(ValueError, match="rung"):
        hf_seqctl.pipeline(tiny.model("t5", TOK), TOK).ladder("the sea", **bounds)
