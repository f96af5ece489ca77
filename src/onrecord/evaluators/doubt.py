"""How much reason there is to doubt each claim: the signs that it shows, times weights fitted on real answers.

A doubt above 1 in all is a hallucination, and each unit of it halves the graded score.
"""

import math
from collections.abc import Mapping, Sequence

from onrecord.evaluators.support import Support

Signs = dict[str, float]

# Each of these makes a hallucination by itself.
FAULTS = ("conflict", "new_number", "new_name", "invented", "wrong_field", "empty_field", "contradiction")

# benchmarks/fit_groundedness.py prints these, and docs/evaluators.md says what each sign means.
LEXICAL: Signs = {
    "conflict": 1.59,
    "new_number": 1.59,
    "new_name": 1.59,
    "invented": 1.59,
    "wrong_field": 5.25,
    "empty_field": 2.22,
    "new_words": 1.58,
    "new_words_for_records": 7.29,
    "short_and_loose": 3.18,
}
MODEL: Signs = {
    "conflict": 1.10,
    "new_number": 1.10,
    "new_name": 1.10,
    "invented": 1.10,
    "wrong_field": 2.89,
    "empty_field": 1.22,
    "new_words": 1.13,
    "new_words_for_records": 5.22,
    "short_and_loose": 1.75,
    "not_entailed": 0.65,
    "contradiction": 1.10,
}
# Rewording is a system's style, so its doubt does not average out over cases. The graded score, which ranks systems,
# takes only this share of it. Cross-validation chose the share, by how often two systems came out the wrong way.
IN_THE_SCORE: Signs = {"new_words": 1 / 3, "new_words_for_records": 1 / 3}


def lexical_signs(supports: Sequence[Support], *, of_records: bool) -> list[Signs]:
    """Returns the signs that each claim of one answer shows."""
    missing, size = sum(one.missing for one in supports), sum(one.size for one in supports)
    found = []
    for one in supports:
        signs = dict.fromkeys(one.faults, 1.0)
        if of_records:  # putting fields into sentences takes new words, so only their share of the whole tells
            signs["new_words_for_records"] = one.missing * missing / size**2
        else:
            signs["new_words"] = (one.missing / one.size) ** 2
        signs["short_and_loose"] = ((1 - one.level) / len(supports)) ** 2
        found.append(signs)
    return found


def weighed(signs: Signs, weights: Mapping[str, float]) -> float:
    return sum(weights[name] * amount for name, amount in signs.items())


def graded(signs: Sequence[Signs], weights: Mapping[str, float]) -> float:
    """Returns the score of an answer whose claims show these signs."""
    counted = {name: weight * IN_THE_SCORE.get(name, 1) for name, weight in weights.items()}
    return math.pow(0.5, sum(weighed(own, counted) for own in signs))


def to_blame(doubts: Sequence[float]) -> set[int]:
    """Returns the places of the most doubtful claims, as many as must go for the rest to pass."""
    left, blamed = sum(doubts), set()
    for place in sorted(range(len(doubts)), key=lambda place: -doubts[place]):
        if left <= 1:
            break
        blamed.add(place)
        left -= doubts[place]
    return blamed
