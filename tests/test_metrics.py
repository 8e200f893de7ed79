import random
import re
from pathlib import Path

import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from hf_seqctl import metrics
from hf_seqctl.metrics import Outputs

WORDS = "the a cat cats dog running runs sat on mat U.S. 3,000 , .".split()  # noqa: SIM905


def score(name, texts, **columns):
    return metrics.compute(Outputs(texts, **columns), [name])[name]


def random_texts(seed, count=40):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 14))) for _ in range(count)]


def test_bleu_is_sacrebleu():
    texts, first, second = map(random_texts, range(3))
    expected = sacrebleu.corpus_bleu(texts, [first, second]).score
    assert score("bleu", texts, references=list(zip(first, second, strict=True))) == expected > 0


@pytest.mark.parametrize("kind", ["rouge1", "rouge2", "rougeL"])
def test_rouge_is_rouge_score_on_english(kind):
    texts, references, scorer = random_texts(0), random_texts(1), RougeScorer([kind], use_stemmer=True)
    expected = [scorer.score(reference, text)[kind].fmeasure for reference, text in zip(references, texts, strict=True)]
    assert score(kind, texts, references=references) == pytest.approx(100 * sum(expected) / len(expected))


def test_duc_recall_cuts_and_pools():
    outputs = Outputs(["cats sat on mats"], [["a cat sat down", "dog on"]])
    # Cut at 11 bytes: "cats sat on" against "a cat sat d" and "dog on".
    assert metrics.duc_recall("rouge1", byte_cut=11).score(outputs) == pytest.approx(100 * 3 / 6)
    assert metrics.duc_recall("rouge2", byte_cut=11).score(outputs) == pytest.approx(100 * 1 / 4)


@pytest.mark.parametrize("name", ["rouge1", "rouge2", "duc_rouge1", "bleu"])
def test_japanese_is_scored(name):
    assert score(name, ["東京で桜が咲いた"], references=["東京で桜が咲いた"]) == pytest.approx(100)
    assert 0 < score(name, ["東京で桜が咲いた"], references=["大阪で桜が咲いた"]) < 100


def test_diversity_by_hand():
    assert (score("distinct1", ["a b", "a b"]), score("distinct2", ["a b", "a b"])) == (0.5, 0.25)
    assert score("distinct2", ["a", "b"]) == 0
    assert score("repeated_trigrams", ["a b c a b c"]) == 25
    assert score("repeat_rate", ["Facebook bans ads on facebook", "to be or not to be"]) == 50
    assert score("top_ten_share", [*map(str, range(20)), *["same"] * 20]) == pytest.approx(100 * 29 / 40)


def test_length_by_hand():
    names = ["overrun_rate", "slack", "length_variance"]
    assert metrics.compute(Outputs(["café", "ab"], budgets=[4, 5]), names) == dict(zip(names, [50, 1, 5], strict=True))
    assert score("slack", ["café", "ab"], budgets=[4, 5], unit="chars") == 1.5


def test_the_circular_cut_off_rate_names_its_successor():
    with pytest.raises(ValueError, match="use unfinished_rate"):
        score("cut_off_rate", ["Mayor resigns after"])


@pytest.mark.large
def test_the_judges_tell_a_fragment_and_a_misstatement_from_a_good_headline():
    sources = ["The mayor resigned on Monday after a scandal over building permits."]
    for text, unfinished, unsupported in (
        ("Mayor resigns", 0, 0),
        ("Mayor resigns after a", 100, 0),
        ("Mayor wins", 0, 100),
    ):
        assert score("unfinished_rate", [text], sources=sources) == unfinished
        assert unfinished or score("unsupported_rate", [text], sources=sources) == unsupported


def test_no_check_or_recipe_uses_a_judge():
    root = Path(metrics.__file__).parents[2]
    paths = [
        path
        for folder in ("hf_seqctl", "recipes")
        for kind in ("py", "yaml")
        for path in (root / folder).rglob(f"*.{kind}")
    ]
    users = {
        path.name
        for path in paths
        if re.search(r"flan-t5-large|bart-large-mnli|\bjudges\.\w|judges import", path.read_text())
    }
    assert users == {"judges.py", "catalogue.py"}


def test_invented_names_and_numbers():
    source = "The U.S. sent 3,000 troops to Poland"
    texts = ["Sending: US has 3000 in Poland", "Troops reach Peru", "U.S. sends 300"]
    assert [score("invention_rate", [text], sources=[source]) for text in texts] == [0, 100, 100]


def test_intervals_and_significance():
    references, rouge = random_texts(1, 200), metrics.METRICS["rouge1"]
    poor, also_poor, perfect = (
        Outputs(t, references) for t in (random_texts(0, 200), random_texts(2, 200), references)
    )
    low, high = metrics.interval(rouge, poor)
    error = rouge.rows(poor)[:, 0].std() / 200**0.5
    assert (low, high) == pytest.approx((rouge.score(poor) - 1.96 * error, rouge.score(poor) + 1.96 * error), abs=0.5)
    assert metrics.paired_p_value(rouge, poor, perfect) < 0.01 < metrics.paired_p_value(rouge, poor, also_poor)


def test_the_evaluate_module_loads_offline(monkeypatch):
    import evaluate

    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    module = evaluate.load(metrics.EVALUATE_MODULE, "rouge1+slack")
    result = module.compute(predictions=["a cat"], references=[["a dog", "no"]], budgets=[8])
    assert result == {"rouge1": 50, "slack": 3}


def test_meteor_by_hand(monkeypatch):
    class NoSynonyms:
        def synsets(self, word):
            return []

    from nltk.translate import meteor_score

    defaults = tuple(
        NoSynonyms() if item is meteor_score.wordnet else item for item in meteor_score.meteor_score.__defaults__
    )
    monkeypatch.setattr(meteor_score.meteor_score, "__defaults__", defaults)
    assert score("meteor", ["the cats sat down"], references=["The cat sat down."]) == pytest.approx(
        100 * (1 - 0.5 / 4**3)
    )


def test_mismatched_columns_are_refused():
    with pytest.raises(ValueError, match="2 texts but 1 references"):
        Outputs(["a", "b"], ["a"])
