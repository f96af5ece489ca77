"""Answers as assistants write them: paragraphs, lists, citations, pleasantries and partial declines."""

import pytest

from tests.evaluators.kit import case, local, verdicts

BEETS = (
    "passage 1: Preheat the oven to 400 degrees F. Wrap each beet loosely in foil and put on a baking sheet. "
    "Roast 50-60 minutes.\npassage 2: To boil beets, cover them with water in a large pot. Simmer for 45 minutes.\n"
    "passage 3: Cooked beets keep in the fridge for up to four days. Beet juice stains, so wear gloves."
)
RECIPE = """Sure, I'd be happy to help! Based on the given passages, there are several ways to cook beets.

**Roasting** (Passages 1-2):
1. Start by preheating your oven to 400°F.
2. Loosely wrap the beets in foil and place them on a baking sheet [1].
3. Timing: Roast for 50 to 60 minutes.

Beets can also be boiled: let them simmer for 45 minutes. It's worth noting that beet juice can stain.
Unfortunately, none of the passages mention freezing. For more details, I'd recommend consulting a cookbook.

Sources: [1], [2]
Let me know if you have any other questions, and happy cooking!"""
SHIP = (
    "A cargo ship ran aground off Cornwall on Friday. All 14 crew members were airlifted to safety. "
    "The ship is carrying 412 tonnes of fuel oil. The cleanup is expected to cost £3.2 million."
)
SUMMARY = (
    "Here is a summary in 30 words:\n\nA cargo ship carrying more than 400 tonnes of fuel ran aground near Cornwall "
    "on Friday. Its 14 crew were airlifted to safety. The cleanup will cost around £3 million."
)
CAFE = {
    "name": "Casa Verde",
    "city": "Goleta",
    "state": "CA",
    "hours": {"Friday": "9:00-21:00"},
    "attributes": {"Reservations": False, "OutdoorSeating": True, "TakeOut": True, "WiFi": "no", "Music": None},
    "ambience": {"casual": True, "upscale": False},
}
OVERVIEW = (
    "Casa Verde is a casual place located in Goleta, California. On Fridays its hours are 9 AM to 9 PM. "
    "It offers outdoor seating and takeout. However, it does not accept reservations or offer Wi-Fi."
)
SOURCES = {RECIPE: (BEETS, "How do I cook beets?"), SUMMARY: (SHIP, None), OVERVIEW: (CAFE, None)}


def scores(method, answer, context, question=None):
    return verdicts(local("groundedness", method), [case(answer, context=context, question=question)])[0].scores


@pytest.mark.parametrize(
    ("answer", "true", "invented"),
    [
        (RECIPE, "45 minutes", "25 minutes"),
        (RECIPE, "can stain.", "can stain. Beets lower blood pressure."),
        (RECIPE, "can stain.", "can stain. Another option is pickling."),
        (SUMMARY, "more than 400", "more than 450"),
        (SUMMARY, "more than 400", "nearly 400"),
        (SUMMARY, "around £3", "around £4"),
        (OVERVIEW, "a casual", "an upscale"),
        (OVERVIEW, "California", "Oregon"),
        (OVERVIEW, "It offers", "It does not offer"),
        (OVERVIEW, "takeout.", "takeout. It features live music."),
    ],
    ids=lambda text: text[-20:],
)
def test_only_the_invented_fact_is_flagged(method, answer, true, invented):
    faithful, changed = (scores(method, text, *SOURCES[answer]) for text in (answer, answer.replace(true, invented)))
    assert (faithful["hallucination"], changed["hallucination"]) == (0, 1)
    assert changed["groundedness"] < faithful["groundedness"]


@pytest.mark.parametrize(
    ("answer", "context", "flagged"),
    [
        ("| Plan | Yearly cap |\n|---|---|\n| Gold | 900 |", "The Gold plan pays 900.", 0),
        ("The RMDs begin at 73.", "Required minimum distributions begin at 73.", 0),
        ("It ships on Feb 14.", "It ships on 2025-02-14.", 0),
        ("Drivers must be over 18.", "Drivers must be 21.", 1),
        ("Orders over $500 ship free.", "Orders over $550 ship free.", 1),
        ("It opened around 1900.", "It opened in 1990.", 1),
        ("It ships today. I'm happy to confirm a full refund.", "It ships today.", 1),
        ("It ships today. Have a rest day after lifting the parcel.", "It ships today.", 1),
    ],
)
def test_what_counts_as_a_claim_and_as_its_support(answer, context, flagged):
    assert scores("lexical", answer, context)["hallucination"] == flagged


@pytest.mark.parametrize("answer", ["**Spain**\n\nThey beat England.", "## Spain\nThey beat England."])
def test_an_answer_given_as_a_heading_is_correct(answer):
    [found] = verdicts(local("correctness", "lexical"), [case(answer, question="Who won?", expected="Spain")])
    assert found.scores == {"correctness": 1}
