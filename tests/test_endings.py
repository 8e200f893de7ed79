import pytest

from hf_seqctl.checks.endings import ending_cost


@pytest.mark.parametrize(
    "text",
    [
        "Storm hits coast",
        "U.S. sends aid to the US",
        "Mayor says 'no'",
        "Farmers' union won't strike",
        "The tide rises. It falls.",
        "Er sagte „nein“",
        "東京で桜が咲いた。",
    ],
)
def test_finished_texts_cost_nothing(text):
    assert ending_cost(text) == 0


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Storm hits the",
        "the council voted on a .",
        "Storm hits coast,",
        "Storm (the worst",
        "Mayor says 'no more",
        'Mayor says "no.',
        "The tide rises. It then",
        "Some tips:\n1.",
        "桜が咲いた。東京",
        "「桜が咲いた",
    ],
)
def test_unfinished_texts_cost_more_than_unused_room_usually_does(text):
    assert ending_cost(text) >= 15
