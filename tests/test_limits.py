"""UTF-16 units, graphemes, width, encodings and presets hold, and the search sees their true counts."""

import itertools
import random

import pytest
import tiny
import torch
import transformers as hf
from counters import COUNT, FITS_PRESET, GSM, SEPTETS

import hf_seqctl
from hf_seqctl.length.budget import Budget
from hf_seqctl.length.meter import meter_for
from hf_seqctl.length.presets import PRESETS
from hf_seqctl.length.rule import Room
from hf_seqctl.length.units import UNITS

FAMILY = "👨\u200d👩\u200d👧"
WORDS = ["the", "tide", "rises", "and", "falls.", "Rescueteamsarriveatonce", "a", ",", "'s", "Café", "Zürich"]
EXTENDED = ["€5", "[a]", "{~}"]
ODD = [
    "“so”",
    "doesn’t",
    "東京で",
    "ｶﾅ",
    "😀",
    FAMILY,
    "e\u0301\u0323",
    "🇯🇵🇫🇷",
    "❤\ufe0f",
    "👍🏽",
    "\r\n",
    "한\u1112\u1161",
]
ENCODINGS = ["shift_jis", "latin-1", "ascii", "euc_kr", "gb18030", "iso2022_jp", "utf-16"]
STRATEGIES = ["fit", "fixlen", "fixrng"]
ROWS = 2


def random_text(rng, words):
    """A third are in GSM's basic alphabet, a third use its extension, and a third go beyond it."""
    choices = rng.choice([WORDS, WORDS + EXTENDED, WORDS * rng.choice([0, 1, 8]) + EXTENDED + ODD])
    return " ".join(rng.choices(choices, k=words))


def spelled(tok, text):
    return [index for index in tok(text, add_special_tokens=False).input_ids if index > 3]


class Script(hf.LogitsProcessor):
    """Makes a random model want to write one text for each input, and then to stop."""

    def __init__(self, tok, texts, start, pull=12.0):
        rows = [torch.tensor(spelled(tok, text)) for text in texts]
        self.ids = torch.nn.functional.pad(torch.nn.utils.rnn.pad_sequence(rows, True, 1), (0, 1), value=1)
        self.start, self.pull = start, pull

    def __call__(self, ids, scores):
        wanted = self.ids[:, min(ids.shape[1] - self.start, self.ids.shape[1] - 1)]
        wanted = wanted.repeat_interleave(len(ids) // len(wanted))[:, None]
        return (scores.clamp(min=-5) - self.pull).clamp(max=-self.pull / 2).scatter(1, wanted, 0.0)


def holds(text, limits, row):
    """An unwritable character raises UnicodeEncodeError."""
    count = COUNT | {"bytes": lambda text: len(text.encode(limits.get("length_encoding", "utf-8")))}
    return (
        "\ufffd" not in text
        and all(count[unit](text) <= limits[key][row] for unit in COUNT if (key := f"length_{unit}") in limits)
        and FITS_PRESET.get(limits.get("length_preset"), lambda text: True)(text)
    )


def random_limits(rng, rows):
    """Each unit, each preset and an encoding; then several of them together."""
    units = [{f"length_{unit}": [rng.randint(1, 14) for _ in range(rows)]} for unit in ("utf16", "graphemes", "width")]
    presets = [{"length_preset": name} for name in PRESETS]
    encoding = {"length_encoding": rng.choice(ENCODINGS), "length_bytes": [rng.randint(2, 24) for _ in range(rows)]}
    return [*units, *presets, encoding, units[2] | encoding | {"length_encoding": "shift_jis"} | presets[1]]


@pytest.mark.parametrize("mode", tiny.MODES)
@pytest.mark.parametrize("family", tiny.ALL_FAMILIES)
def test_limits_hold(family, mode):
    """Each test takes every sixth pair of limit and strategy, so each limit meets every family, mode and strategy."""
    tok, rng = tiny.tokenizer(family), random.Random(f"{family} {mode}")
    turn = (tiny.ALL_FAMILIES.index(family) + list(tiny.MODES).index(mode)) % 6
    for limits, strategy in list(itertools.product(random_limits(rng, ROWS), STRATEGIES))[turn::6]:
        check_generation(tok, rng, limits, length_strategy=strategy, **tiny.MODES[mode])


def check_generation(tok, rng, limits, **options):
    stock = tiny.model(rng.choice(["t5", "llama"]), tok, rng.randrange(100), width=16)
    inputs = tiny.encode(stock, tok, ["the sea"] * ROWS)
    script = Script(tok, [random_text(rng, 50) for _ in range(ROWS)], tiny.prompt_length(stock, inputs))
    output = hf_seqctl.control(stock, tok).generate(**inputs, **limits, **options, logits_processor=[script])
    texts = tiny.texts(stock, tok, inputs, output)
    assert all(holds(text, limits, row) for row, text in enumerate(texts)), (texts, limits)
    assert any(texts) or "length_preset" not in limits or len(limits) > 1


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "tidied"])
def test_processors_hold_limits_with_no_final_trim(family):
    tok, rng = tiny.tokenizer(family), random.Random(family)
    stock = tiny.model("llama", tok, width=16)
    inputs = tiny.encode(stock, tok, ["the sea"] * 4)
    start = tiny.prompt_length(stock, inputs)
    for limits in random_limits(rng, 4):
        if limits.get("length_preset") in ("seo-title", "meta-description") and family != "metaspace":
            continue  # They are plain characters, and long.
        settings = {"prompt_length": start, **limits}
        processor = rng.choice([hf_seqctl.FixLenLogitsProcessor, hf_seqctl.FixRngLogitsProcessor])(tok, **settings)
        output = stock.generate(
            **inputs,
            **rng.choice(list(tiny.MODES.values())),
            max_new_tokens=700,
            logits_processor=[Script(tok, [random_text(rng, 50) for _ in range(4)], start), processor],
            stopping_criteria=[hf_seqctl.LengthStoppingCriteria(tok, **settings)],
        )
        texts = tiny.texts(stock, tok, inputs, output)
        assert any(texts) and all(holds(text, limits, row) for row, text in enumerate(texts)), (texts, limits)


def allowed_steps(tok, ids, limits):
    """Whether the rule allows each token of `ids` after those before it."""
    steps = torch.tensor([[0] * (len(ids) - end) + ids[:end] for end in range(1, len(ids) + 1)])
    bounds = {key: value[0] if isinstance(value, list) else value for key, value in limits.items()}
    room = Room.measure(meter_for(tok, len(tok)), Budget.parse(bounds, len(ids)), steps[:, :-1])
    return (room.valid(steps[:, -1:]) & room.fits(torch.zeros(len(ids), 1), steps[:, -1:]))[:, 0].tolist()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_text_can_be_written_exactly_as_far_as_it_fits(family):
    tok, rng = tiny.tokenizer(family), random.Random(family)
    for limits in itertools.chain.from_iterable(random_limits(rng, 1) for _ in range(4)):
        ids = spelled(tok, random_text(rng, 60))[:200]
        stop = [*allowed_steps(tok, ids, limits), False].index(False)
        prefixes = [tok.decode(ids[:end]) for end in range(stop + 5)]
        assert all(holds(text, limits, 0) for text in prefixes[: stop + 1] if "\ufffd" not in text)
        if stop + 4 > len(ids):
            continue
        refused = next(text for text in prefixes[stop + 1 :] if "\ufffd" not in text)
        try:
            # The exceptions: a space that no line would show, and a split character that would join a full cluster.
            excused = refused[-1].isspace() or refused[-2:-1] == "\u200d" or refused[-1] in "🇵🇷🏽"
            assert excused or not holds(refused, limits, 0), (refused, limits)
        except UnicodeEncodeError:
            assert "length_encoding" in limits


@pytest.mark.parametrize(
    ("text", "utf16", "graphemes", "width"),
    [
        (FAMILY, 8, 1, 2),
        ("e\u0301", 2, 1, 1),
        ("🇯🇵🇫🇷", 8, 2, 4),
        ("東京ｶﾅ", 4, 4, 6),
        ("\u1112\u1161\u11ab", 3, 1, 2),
        ("❤\ufe0f", 2, 1, 2),
        ("a\r\nb", 4, 3, 4),
    ],
)
def test_known_lengths(text, utf16, graphemes, width):
    assert [UNITS[unit].count(text) for unit in ("utf16", "graphemes", "width")] == [utf16, graphemes, width]


def test_the_gsm_alphabet():
    assert len(set(GSM)) == 127
    for character in map(chr, [*range(0x2100), 0x1F600]):
        gsm, other = (SEPTETS.get(character), 160, "GSM-7 septets"), (COUNT["utf16"](character), 70, "UTF-16 units")
        assert PRESETS["sms"].measure(character) == (gsm if character in SEPTETS else other)


def write_script(text, family="byte_fallback", **options):
    tok = tiny.tokenizer(family)
    script = Script(tok, [text], 1, pull=60.0)
    return hf_seqctl.pipeline(tiny.model("t5", tok), tok)("the sea", logits_processor=[script], **options)[0]


@pytest.mark.parametrize("family", ["byte_level", "byte_fallback"])
@pytest.mark.parametrize(
    ("text", "kept"),
    [("a" * 200, 160), ("€" * 10 + "a" * 200, 150), ("“€" + "a" * 200, 70), ("a" * 100 + "東a", 100), ("😀" * 50, 35)],
    ids=["basic", "extension", "early quote", "late character", "surrogates"],
)
def test_an_sms_is_one_full_segment(family, text, kept):
    """Case 15."""
    result = write_script(text, family, length_preset="sms", length_strategy="fixrng")
    assert result["generated_text"] == text[:kept] and result["shortened"]


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"length_strategy": "fixrng"}])
def test_a_subtitle_is_stricter_than_84_characters(options):
    """Case 16. The text has 78 characters, but its long words take three lines."""
    text = "The tide rises and the tide falls. Rescueteamsarriveatonce. Stormhitsthecoasts"
    result = write_script(text, length_preset="subtitle", **options)
    assert result["lines"][0] == "The tide rises and the tide falls."
    assert result["lines"][1].startswith("Rescueteamsarriveatonce") and len(result["lines"][1]) <= 42
    assert result["generated_text"].split() == " ".join(result["lines"]).split()
    used, limit, _ = PRESETS["subtitle"].measure(text)
    assert len(text) < limit < used


def test_a_character_outside_the_encoding_gives_way_to_the_next_best():
    tok = tiny.word_tokenizer(["▁café", "▁cafe", "▁東京"])
    write = hf_seqctl.pipeline(tiny.model("t5", tok), tok, sequence_bias=[[[4], 90.0], [[6], 60.0], [[5], 30.0]])
    for encoding, word in (("cp1252", "café"), ("Shift_JIS", "東京"), ("ascii", "cafe")):
        assert write("cafe", length_encoding=encoding, max_new_tokens=2)[0]["generated_text"] == f"{word} {word}"


@pytest.mark.parametrize("unit", ["graphemes", "width"])
def test_an_exact_length_counts_clusters(unit):
    text = "e\u0301\u0323" * 9
    result = write_script(text, **{f"length_{unit}": 5, f"min_length_{unit}": 5}, length_strategy="fixlen")
    assert (result["generated_text"], result["below_minimum"]) == (text[:15], False)


@pytest.mark.parametrize("preset", ["sms", "subtitle"])
def test_presets_hold_with_mmi_and_a_streamer(preset):
    tok = tiny.tokenizer("byte_level")
    write = hf_seqctl.pipeline(tiny.model("t5", tok), tok, length_preset=preset)
    for mmi in (hf_seqctl.AntiLM(lm=tiny.model("llama", tok)), hf_seqctl.Bidi(write.model)):
        [result] = write("the sea", num_beams=3, mmi=mmi)
        texts = [result["generated_text"], *(candidate.text for candidate in result.get("candidates", []))]
        assert all(text and FITS_PRESET[preset](text) for text in texts)
    streamer = hf.TextIteratorStreamer(tok, skip_special_tokens=True)
    assert write("the sea", streamer=streamer)[0]["generated_text"] == "".join(streamer)


def test_a_preset_and_an_encoding_are_saved_as_defaults(tmp_path):
    tok = tiny.tokenizer()
    settings = {"length_preset": "subtitle", "length_encoding": "ascii", "min_length_chars": 50}
    hf_seqctl.control(tiny.model("t5", tok), tok, **settings).save_pretrained(tmp_path)
    write = hf_seqctl.pipeline(tmp_path)
    [result] = write("the sea")
    assert len(result["lines"]) == 2 and result["generated_text"].isascii() and not result["below_minimum"]
    assert "lines" not in write("the sea", length_preset=None, length_chars=60)[0]
    assert write(" ", min_length_chars=None) == [{"generated_text": "", "shortened": False, "review": [], "lines": []}]
