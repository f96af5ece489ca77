"""A wrong number, unit or negation reverses a claim, however many of its words the context has."""

import re

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.claims import Claim, Question
from onrecord.evaluators.evidence import Evidence
from onrecord.evaluators.words import Clause, is_number, stem

OPPOSITE = "the context says the opposite"
_UNITS = frozenset(map(stem, known.UNITS))


def find_conflict(claim: Claim, question: Question, evidence: Evidence) -> str | None:
    for clause in claim.clauses:
        if conflict := number_conflict(clause, question, evidence):
            return conflict
        # "Fences" answers "What is not covered?" without a negation of its own.
        if (clause.negated or not (question.negated and question.is_open)) and is_reversed(
            clause, evidence.clauses.closest(clause.words, question.words)
        ):
            return OPPOSITE
    for word in claim.words:
        if is_number(word) and word not in evidence and word not in question.words:
            is_a_tally = len(word) == 1 and not re.search(rf"\b{word}", claim.wording)  # "three reasons"
            if not is_a_tally:
                return f"the context does not have the number {word}"
    return None


def is_reversed(claim: Clause, sources: list[Clause]) -> bool:
    """Whether a source negates what the claim states, or states what it negates, and none agrees with it."""
    words = set(claim.words)
    if not sources or 2 * len(words & set(sources[0].words)) < len(words):
        return False
    if claim.negated:
        agreed = any(source.negated for source in sources)
        return not agreed and any(claim.negated & set(source.words) for source in sources)
    denied = {word for source in sources for word in source.negated & words}
    return bool(denied - {word for source in sources for word in source.words if word not in source.negated})


def number_conflict(claim: Clause, question: Question, evidence: Evidence) -> str | None:
    if not (quantities := claim.quantities()):
        return None
    about = {word for word in claim.words if not is_number(word)} or question.words  # a bare number is an answer
    sources = evidence.clauses.closest(about, question.words)
    if not (sources and about.issubset(sources[0].words)):  # it may be spread over a sentence
        sources = evidence.sentences.closest(about, question.words)
    for number, unit in quantities:
        if unit in _UNITS:
            holders = (evidence.clauses.entries[place] for place in evidence.clauses.places(number))
            units = {found for source in holders for same, found in source.quantities() if same == number}
            if units and units <= _UNITS - {unit}:
                return f"the context gives {number} in another unit"
        if sources and all(_counts_otherwise(source, claim, number, unit, about) for source in sources):
            return "the context gives another number"
    return None


def _counts_otherwise(source: Clause, claim: Clause, number: str, unit: str, about: set[str]) -> bool:
    if number in source.words:
        return False
    rivals = {its_unit for other, its_unit in source.quantities() if other not in claim.words}
    shared = len(about.intersection(source.words))
    if unit and unit in rivals:
        return 3 * shared >= 2 * len(about)
    return shared == len(about) > 1 and (bool(rivals) if not unit else "" in rivals)
