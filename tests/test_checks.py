"""What checks find, and how they choose a text."""

import json
import math

import pytest
import tiny
import torch

import hf_seqctl
from hf_seqctl import Fault, Output
from hf_seqctl.checks.gate import Contender, leaders
from hf_seqctl.checks.meaning import Inventions, Language, Omissions, Repeats
from hf_seqctl.cli import main
from hf_seqctl.generation.checking import believer_without_length
from hf_seqctl.search.belief import Belief

pytestmark = pytest.mark.filterwarnings("ignore::hf_seqctl.LengthWarning")

TOK = tiny.tokenizer()
SOURCE = (
    "The Federal Reserve fined Orla Bank $1,200 on 3 December; two staff of Chinese firms may appeal at orla.example/a."
)


@pytest.mark.parametrize(
    ("text", "invented"),
    [
        ("On Dec 3 the Fed fined Orla Bank $1200", None),
        ("2 staff from China appeal", None),
        ("Fed fined Orla Bank $1,300", '"1,300"'),
        ("Fed fines Barclays, four staff appeal", '"four", "Barclays"'),
        ("Appeal at http://orla.example/b", '"http://orla.example/b"'),
    ],
)
def test_names_numbers_and_links_that_the_source_lacks(text, invented):
    fault = Inventions().fault(Output(SOURCE, text))
    assert (fault and fault.reason) == (invented and f"The source does not have {invented}.")
    assert Inventions().fault(Output(SOURCE, text, restates=False)) is None


def test_a_link_is_always_missed_and_an_amount_only_if_it_had_room():
    def reason(**fields):
        return getattr(
            Omissions().fault(Output(SOURCE, "The Federal Reserve fined Orla Bank.", **fields)), "reason", None
        )

    assert reason(room=3) == 'It leaves out "orla.example/a".' and reason(room=3, style="title") is None
    assert reason(room=40) == 'It leaves out "orla.example/a", "$1,200".'


def test_a_phone_number_or_a_link_said_twice_is_a_repeat():
    for item in ("020 7946 0312", "a.example/b"):
        assert Repeats().fault(Output(f"To rebook, use {item}.", f"Use {item}: {item}"))
        assert not Repeats().fault(Output(f"To rebook, use {item}.", f"Use {item}"))


def test_a_change_of_language():
    german = "Ihre Bestellung wurde heute versandt und kommt morgen an."
    assert Language().fault(Output(german, "Your order has been shipped and will arrive"))
    assert not Language().fault(Output(german, "Bestellung versandt"))


class Bans(hf_seqctl.Check):
    def __init__(self, word, weight=10):
        self.word, self.weight, self.read = word, weight, []

    def fault(self, output):
        self.read.append(output.text)
        return Fault(f"It has {self.word}.", self.weight) if self.word in output.text else None


def test_the_first_that_passes_wins_and_a_later_check_reads_only_what_may_win():
    pools = [[Contender(Output("", text)) for text in texts] for texts in (["a", "b", "c", "d"], ["ab", "b", "a"])]
    cheap, costly = Bans("a", 1), Bans("b", 5)
    assert leaders(pools, [cheap, costly], 1) == [[2], [2]]
    assert sorted(costly.read) == ["a", "ab", "b", "b", "c"] and pools[1][2].reasons == ["It has a."]


def scripted(words, odds):
    """A model whose next word depends only on the last: `odds` maps a word to {next word: probability}."""
    tok = tiny.word_tokenizer([word if word == "." else f"▁{word}" for word in words])
    ids = {word: 4 + index for index, word in enumerate(words)} | {"start": 0, "end": 1}
    table = torch.full((len(tok), len(tok)), -30.0)
    for word, following in odds.items():
        for other, probability in following.items():
            table[ids[word], ids[other]] = math.log(probability)
    stock = tiny.model("t5", tok)

    def look_up(module, args, kwargs, output):
        output.logits = table[kwargs["decoder_input_ids"]]
        return output

    stock.register_forward_hook(look_up, with_kwargs=True)
    return hf_seqctl.pipeline(stock, tok, num_beams=3)


def test_a_budget_does_not_drop_a_negation_that_the_free_text_has():
    words = ["Nimm", "das", "bitte", "nicht", "take", "not"]
    odds = {"start": {"Nimm": 1}, "Nimm": {"das": 1}, "das": {"bitte": 0.9, "nicht": 0.01, "end": 0.09}}
    write = scripted(words, odds | {"bitte": {"nicht": 0.8, "end": 0.2}, "nicht": {"end": 1}})
    assert write("take not", length_chars=99) == [
        {"generated_text": "Nimm das bitte nicht", "shortened": False, "review": []}
    ]
    assert write("take not", length_chars=15, checks="none")[0]["generated_text"] == "Nimm das bitte"
    assert write("take not", length_chars=15) == [{"generated_text": "Nimm das nicht", "shortened": True, "review": []}]
    assert write("take not", length_chars=9)[0]["generated_text"] not in ("Nimm das", "Nimm das bitte")


def test_a_text_that_the_model_believes_unfinished_gives_way_or_is_flagged():
    odds = {"start": {"Ice": 1}, "Ice": {"melts": 1}, "melts": {"faster": 0.93, "end": 0.07}}
    write = scripted(
        ["Ice", "melts", "faster", "everywhere"],
        odds | {"faster": {"everywhere": 0.97, "end": 0.03}, "everywhere": {"end": 1}},
    )
    assert write("Ice", length_chars=16, checks="none")[0]["generated_text"] == "Ice melts faster"
    assert write("Ice", length_chars=16) == [{"generated_text": "Ice melts", "shortened": True, "review": []}]
    assert write("Ice", length_chars=5)[0]["review"] == ["It may be unfinished."]


def test_a_loop_under_a_lower_bound_is_searched_again():
    words = ["rain", "falls", "today", "softly", "here"]
    odds = {"start": {"rain": 1}, "rain": {"falls": 1}, "falls": {"rain": 0.5, "end": 0.5, "softly": 1e-5}}
    write = scripted(words, odds | {"softly": {"here": 1}, "here": {"end": 1}})
    bounds = {"min_length_chars": 20, "length_chars": 22, "num_beams": 1}
    assert write("today", **bounds, checks="none")[0]["generated_text"] == "rain falls rain falls"
    assert write("today", **bounds)[0]["generated_text"].count("rain falls") == 1


def test_belief_by_hand():
    tok = tiny.word_tokenizer(["▁go", "▁Dr", "▁Then", "."])
    belief = Belief(hf_seqctl.control(tiny.model("gpt2", tok), tok).meter, torch.tensor([1]))
    log_probs = torch.tensor([0, 0.1, 0, 0, 0.3, 0.05, 0.35, 0.2]).log().expand(3, -1)
    ids, last = torch.tensor([[4, 4], [4, 7], [5, 7]]), torch.tensor([0.9, 0.5, 0.5]).log()
    found = belief.finished(ids, last, log_probs, belief.ends(log_probs)).exp()
    assert found.tolist() == pytest.approx([0.1 + 0.2, 0.5 * (0.1 + 0.05 + 0.35), 0.5 * 0.1])


@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_belief_with_no_length_told_is_that_of_one_plain_pass(architecture):
    stock = tiny.model(architecture, TOK)
    model, sources, texts = hf_seqctl.control(stock, TOK), [[9, 10, 11], [12]], [[20, 21, 22, 23], [24]]
    believer = believer_without_length(stock, model.prompter, model.meter, sources, {})
    with torch.no_grad():
        found = believer([Output("", "", row=row, ids=[*ids, 1]) for row, ids in enumerate(texts)])
    ends = [
        1,
        *(
            index
            for index, text in enumerate(model.meter.spelling.later_texts())
            if text in list(".!?。") or (text[:1] == "\n" and text.isspace())
        ),
    ]
    expected = [
        float(tiny.log_probs(stock, source, ids)[-1, ends].logsumexp(0))
        for source, ids in zip(sources, texts, strict=True)
    ]
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_check_of_your_own_chooses_the_text_and_alternatives_follow():
    write = hf_seqctl.pipeline(tiny.model("t5", TOK), TOK, num_beams=4, length_chars=25)
    [plain] = write("the sea", checks="none", alternatives=3)
    first, second = plain["generated_text"], plain["alternatives"][0]["generated_text"]

    class NotTheFirst(hf_seqctl.Check):
        def fault(self, output):
            return "It is the first." if output.text == first else None

    assert write("the sea", checks=["none", NotTheFirst()])[0]["generated_text"] == second
    assert len({first, *(other["generated_text"] for other in plain["alternatives"])}) == 4
    with pytest.warns(hf_seqctl.ReviewWarning) as caught:
        write.model.generate(**tiny.encode(write.model, TOK), length_chars=9, checks=["none", Bans("")])
    assert caught[0].message.reasons == {row: ["It has ."] for row in range(3)}


def test_the_command_puts_reasons_on_standard_error_and_in_json(tmp_path, capsys):
    hf_seqctl.control(tiny.model("t5", TOK), TOK).save_pretrained(tmp_path)
    capsys.readouterr()
    command = ["generate", "--model", str(tmp_path), "--chars", "12", "Привет, как дела"]
    assert main(command) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Review: The model cannot read")
    assert main([*command, "--json"]) == 0
    assert "cannot read" in json.loads(capsys.readouterr().out)["review"][0]


@pytest.fixture
def shortener():
    config = hf_seqctl.LengthAdapterConfig(
        task="shorten", language="en", length_unit="chars", max_trained_length=60, styles={"title": "the title: "}
    )
    return hf_seqctl.pipeline(hf_seqctl.LengthAdapterModel(config, tiny.model("t5", TOK), TOK).eval(), checks="none")


@pytest.mark.parametrize("text", ["Cancel", " Hi  {name}!\n", "Abbrechen", "キャンセル", "5 €"])
@pytest.mark.parametrize("limit", [{"length_chars": 20}, {"length_preset": "sms"}, {"length_preset": "seo-title"}])
def test_a_text_that_fits_comes_back_unchanged(shortener, text, limit):
    if "\n" not in text or "seo-title" not in limit.values():
        assert shortener(text, **limit) == [{"generated_text": text, "shortened": False, "review": []}]


def test_a_lower_bound_adds_no_filler_and_a_page_gets_a_new_title(shortener):
    [result] = shortener("The tide rises.", min_length_chars=40, length_chars=60)
    assert result["generated_text"] == "The tide rises." and result["below_minimum"] and result["review"]
    page = "The tide rises and the tide falls."
    inputs = tiny.encode(shortener.model, TOK, ["the title: " + page])
    expected = tiny.texts(
        shortener.model, TOK, inputs, shortener.model.generate(**inputs, length_chars=9, checks="none")
    )
    assert [shortener(page, length_chars=9, style="title")[0]["generated_text"]] == expected


def test_curly_quotes_do_not_halve_a_text_message(shortener):
    [result] = shortener("We’re open – " + "come in " * 12 + "today", length_preset="sms")
    assert result["generated_text"] == "We're open - " + "come in " * 12 + "today"


def test_another_language_and_a_long_limit_lose_whole_sentences_and_say_so(shortener):
    [german] = shortener(
        "Ihre Bestellung wurde heute versandt. Wir wünschen Ihnen viel Freude.", length_chars=45, keep="A1"
    )
    assert german["generated_text"] == "Ihre Bestellung wurde heute versandt. A1" and "language" in german["review"][0]
    parts = [f"This is the story of the tide on day {day}. " for day in range(9)]
    [long] = shortener("".join(parts), length_chars=170)
    assert long["generated_text"] == "".join(parts[:4]).strip() and "sentences were left out" in long["review"][0]
