"""Items, stand-ins, negations, repeats and languages, against hand-made cases."""

import random

import pytest

from hf_seqctl.content.items import find_items, has_term
from hf_seqctl.content.language import is_other_language
from hf_seqctl.content.leaving_out import leave_out
from hf_seqctl.content.negation import added_negation, lost_negation
from hf_seqctl.content.qualifiers import lost_qualifier
from hf_seqctl.content.repeats import padding, repeat
from hf_seqctl.content.stand_ins import stand_ins_for
from hf_seqctl.content.words import sentences


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (
            "link",
            [
                "https://a.example/p?x=1",
                "www.shop.example.com",
                "go.example/Ab3",
                "bbc.co.nz",
                "a.example?ref=1",
                "https://a.example/München/",
            ],
        ),
        ("address", ["first.last+tag@mail.example.org"]),
        ("placeholder", ["{x}", "{{x}}", "{{ user.name }}", "%s", "%1$d", "${x}", "%(count)s", "%.2f", "<b>"]),
        ("phone", ["555-0121", "020 7946 0123", "+44 20 7946 0123", "(212) 555-0188"]),
        ("amount", ["£1,250.50", "₹500", "12.5%", "45€"]),
        ("code", ["SPRING20", "PB-10", "23A"]),
        ("number", ["7:30", "2024"]),
    ],
)
def test_items_are_found_without_the_punctuation_around_them(kind, texts):
    for text in texts:
        assert [item[:2] for item in find_items(f"See ({text}), or {text}.")] == [(kind, text)] * 2


def test_a_term_is_not_found_inside_a_word_except_where_there_are_no_spaces():
    assert has_term("a cat.", "cat") and has_term("今日東京で", "東京") and has_term("C++17", "C++")
    assert not has_term("$5,000 or 1.5", "$5") and not has_term("1.5", "5") and has_term("$5, or 7", "$5")
    assert not has_term("category", "cat") and not has_term("a Cat", "cat")


def spells(character):
    return character.isascii() and character not in "{}<"


def test_stand_ins_are_plain_and_come_back():
    text = "Dear {name}, fly from São Paulo to Łódź for ₹500 and ask Sao or [name] for the éclair"
    stand_ins = stand_ins_for(text, spells)
    plain = stand_ins.applied(text)
    assert all(map(spells, plain)) and "Lodz for Rs500" in plain and stand_ins.restored(plain) == text
    assert stand_ins.restored("Eclair in Lodz's cafe, Lodzer") == "Éclair in Łódź's cafe, Lodzer"


@pytest.mark.parametrize("seed", range(20))
def test_any_text_survives_its_stand_ins(seed):
    rng = random.Random(seed)
    pieces = ["Jose", "José", "jose", "{a}", "[a]", "{{a}}", "<", "(", "<b>", "m²", "m2", "the morning", "harbour"]
    text = " ".join([*rng.choices(pieces, k=8), "and a long plain tail of words"])
    stand_ins = stand_ins_for(text, spells)
    assert stand_ins.restored(stand_ins.applied(text)) == text


@pytest.mark.parametrize(
    ("witness", "text", "lost"),
    [
        (
            "Bitte nehmen Sie diese Tabletten nicht mit Alkohol.",
            "Bitte nehmen Sie diese Tabletten mit Alkohol.",
            "nicht",
        ),
        ("Ich mag das nicht.", "Ich mag das.", "nicht"),
        ("Ich mag das nicht.", "Ich mag es nicht", None),
        ("Je n'aime pas le café.", "J'aime le café.", "pas"),
        ("Не принимайте таблетки с алкоголем.", "Принимайте таблетки с алкоголем.", "Не"),
        ("この薬は飲まないでください。", "この薬は飲んでください。", "ない"),
        ("Er kommt morgen, aber sie kann leider nicht.", "Er kommt morgen.", None),
        ("The jury did not convict the mayor.", "Jury convicts mayor", "not"),
        ("Do not drink. Do not drive.", "Do not drink. Drive.", "not"),
        ("The mayor, who didn't attend, resigned.", "Mayor resigns", None),
        ("The file could not be loaded.", "Failed to load file", None),
        ("Do not stop taking these tablets.", "Stop taking these tablets.", "not"),
        ("Do not turn off the device.", "Turn off the device.", "not"),
        ("Do not wait for help.", "Wait for help.", "not"),
        ("Don't forget to bring your card.", "Bring your card.", None),
    ],
)
def test_a_negation_is_lost_only_from_a_clause_that_is_kept(witness, text, lost):
    assert lost_negation(witness, text) == lost


def test_a_negation_is_added_only_to_a_source_with_nothing_negative():
    assert added_negation("Take the tablets.", "Don't take them") == "Don't"
    assert added_negation("Saving failed.", "Can't save") is None


@pytest.mark.parametrize(
    ("text", "source", "found"),
    [
        ("U.S. slams U.S. slams deal", "", "u s slams"),
        ("Go to to bed", "", "to"),
        ("It is cold.\nWe left early.\nIt is cold.", "", "it is cold"),
        ("Storm in Bora Bora", "Bora Bora was hit", None),
        ("The cat sat on the mat and the dog on the rug", "", None),
    ],
)
def test_repeats(text, source, found):
    assert repeat(text, source) == found


@pytest.mark.parametrize("text", ["2" + " " * 199, "The end.\n\n\n\n\nMore", "a&nbsp;b", "Wait!!!!!!"])
def test_padding(text):
    assert padding(text) and not padding("Line one.\n\n    1000000 is indented... fine")


def test_languages():
    for text in ("Ihre Bestellung wurde heute versandt.", "Votre colis est arrivé hier.", "設定", "Отмена"):
        assert is_other_language(text, "en")
    for text in ("Cancel", "Melodane 23 Inch Concert Ukulele, Mahogany", "São Paulo mayor resigns", "%s MB"):
        assert not is_other_language(text, "en")


def test_sentences_do_not_end_at_a_date_or_a_title():
    text = "Dr. Weber kommt am 3. Mai. Bitte warten! 雨です。行きません。"
    assert sentences(text) == ["Dr. Weber kommt am 3. Mai. ", "Bitte warten! ", "雨です。", "行きません。"]


NOTICE = (
    "Liebe Kunden! Wir danken für Ihre Treue im vergangenen Jahr. Zahlen Sie bis Freitag 25 € auf shop.example/pay."
)
WARNING = "Bitte nehmen Sie diese Tabletten nicht mit Alkohol."


@pytest.mark.parametrize(
    ("source", "limit", "expected"),
    [
        (NOTICE, 55, ("Zahlen Sie bis Freitag 25 € auf shop.example/pay.", "sentences")),
        ("Le train est annulé ce soir, car la voie est inondée.", 30, ("Le train est annulé ce soir", "clauses")),
        ("Rufen Sie uns bitte unter +49 30 1234 5678 an", 38, ("...uns bitte unter +49 30 1234 5678 an", "words")),
        (WARNING, 36, ("...Sie diese Tabletten nicht mit...", "words")),
    ],
)
def test_leaving_out_keeps_facts_and_negations(source, limit, expected):
    assert leave_out(source, lambda text: len(text) <= limit) == expected


@pytest.mark.parametrize(
    ("source", "text", "lost"),
    [
        ("The drug may cause blindness in children.", "The drug causes blindness.", "may"),
        ("The drug may cause blindness in children.", "The drug could cause blindness.", None),
        ("The mayor allegedly stole $5,000.", "Mayor stole $5,000", "allegedly"),
        ("You get a refund only if you cancel by Friday.", "You get a refund.", "only if"),
        ("You get a refund only if you cancel by Friday.", "Cancel by Friday for your money back.", None),
    ],
)
def test_a_hedge_or_a_condition_is_lost_only_from_a_claim_that_is_kept(source, text, lost):
    assert lost_qualifier(source, text) == lost


def test_a_lone_mark_has_no_stand_in_that_a_model_writes_anyway():
    stand_ins = stand_ins_for("Send mail in < 5 minutes", spells)
    assert stand_ins.restored("E-Mail (bald)") == "E-Mail (bald)"
