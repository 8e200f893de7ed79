import pytest
import tiny

import hf_seqctl

TOK = tiny.tokenizer()
SOURCES = ["Storm hits the coast and the sea", "the moon", " ", "The tide rises"]


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.parametrize(
    "options",
    [
        {"length_strategy": "fixrng", "batch_size": 1},
        {"length_preset": "subtitle"},
        {"num_beams": 3, "num_return_sequences": 2, "length_words": 4},
    ],
)
def test_a_ladder_equals_separate_calls(architecture, options):
    write, limits = hf_seqctl.pipeline(tiny.model(architecture, TOK), TOK), [30, 8, 17]
    separate = [write(SOURCES, length_bytes=limit, **options) for limit in limits]
    assert write.ladder(SOURCES, length_bytes=limits, **options) == list(map(list, zip(*separate, strict=True)))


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
