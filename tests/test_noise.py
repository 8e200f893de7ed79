import random

import datasets
import pytest

from hf_seqctl import Noise, add_noise

TEXT = " ".join(map(str, range(2000)))


@pytest.mark.parametrize("text", [" Two  spaces,\nand a line ", "東京で Tokyo の桜", "", " "])
def test_zero_rates_change_nothing(text):
    assert add_noise(text, replace=0, drop=0, shuffle=0) == text


def test_observed_rates_match_the_settings():
    words = [word for seed in range(10) for word in add_noise(TEXT, random.Random(seed)).split()]
    assert 1 - len(words) / 20000 == pytest.approx(0.1, abs=0.006)
    assert words.count("<unk>") / 20000 == pytest.approx(0.1, abs=0.006)


@pytest.mark.parametrize("most", [1, 3])
def test_no_word_moves_further_than_allowed(most):
    words = add_noise(TEXT, random.Random(0), replace=0, drop=0, shuffle=most).split()
    assert max(abs(int(word) - place) for place, word in enumerate(words)) == most
    assert sorted(words) == sorted(TEXT.split())


def test_a_sentence_is_never_emptied():
    assert {add_noise("one two", random.Random(seed), replace=0, drop=1) for seed in range(20)} == {"one", "two"}
    assert all(add_noise("one", random.Random(seed)) == "one" for seed in range(50))


def test_text_without_spaces_is_noised_by_character():
    text = "東京で桜が咲いたと気象庁が発表した" * 5
    noised = add_noise(text, random.Random(0), unknown="_")
    assert 0.7 * len(text) < len(noised) < len(text) and "_" in noised and set(noised) <= {*text, "_"}


def test_impossible_rates_are_refused():
    with pytest.raises(ValueError, match="at most 1"):
        add_noise("a b", replace=0.7, drop=0.7)


def test_the_transform_touches_synthetic_sources_only_and_afresh_each_epoch():
    origins = [None, "forward", "backward"]
    noise = Noise(seed=1)
    rows = datasets.Dataset.from_dict({"source": [TEXT] * 3, "target": ["t"] * 3, "origin": origins}).with_transform(
        noise
    )
    first = rows[:]
    assert [source == TEXT for source in first["source"]] == [True, False, False] and first["target"] == ["t"] * 3
    assert rows[1]["source"] == first["source"][1]
    noise.epoch = 1
    assert rows[1]["source"] != first["source"][1]
