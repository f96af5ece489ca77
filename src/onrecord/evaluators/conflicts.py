"""A wrong number, unit or negation reverses a claim, however many of its words the context has."""

import re
from collections.abc import Iterator, Set

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.claims import Claim, Question
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.stems import stem
from onrecord.evaluators.words import Clause, clauses, is_number

OPPOSITE = "the context says the opposite"
ROUNDING = 0.1  # how far "about 400" may be from the figure; "over 400" may be twice as far, on its side
_HEDGED = re.compile(rf"\b({'|'.join(known.HEDGES)}) (?=([$€£]?\d.{{0,40}}))", re.IGNORECASE | re.ASCII)
# From 100 up, since smaller numbers are mostly ages and deadlines. Years are not amounts.
_ROUND = re.compile(r"(?!(?:1[5-9]|20)\d0$)[1-9][0-9]0{1,14}")
_AMOUNT = re.compile(r"[1-9][0-9]{0,15}(?:\.[0-9]+)?")
_UNITS = frozenset(map(stem, known.UNITS))


def find_conflict(claim: Claim, question: Question, context: Passages, rounded: Set[str] = frozenset()) -> str | None:
    for clause in claim.clauses:
        if rounded.isdisjoint(clause.words) and (conflict := number_conflict(clause, question, context)):
            return conflict
        if context.flags and not question.negated and _misreads_a_flag(clause, context.flags):
            return OPPOSITE
        # "Fences" answers "What is not covered?" without a negation of its own.
        may_be_denied = not (context.negated.isdisjoint(clause.words) or (question.negated and question.is_open))
        if (clause.negated or may_be_denied) and is_reversed(
            clause, context.clauses.closest(clause.words, question.words)
        ):
            return OPPOSITE
    for word in claim.words:
        if is_number(word) and word not in context and word not in question.words and word not in rounded:
            is_a_tally = len(word) == 1 and not re.search(rf"\b{word}", claim.wording)  # "three reasons"
            if not is_a_tally:
                return f"the context does not have the number {word}"
    return None


def rounded_numbers(claim: Claim, context: Passages) -> set[str]:
    """Finds numbers that round the context's, such as the 400 of "more than 400 tonnes" where it has 412 tonnes."""
    found = set()
    for hedge in _HEDGED.finditer(claim.wording):
        side = known.HEDGES[hedge[1].casefold()]
        for number, unit in [pair for clause in clauses(hedge[2]) for pair in clause.quantities()][:1]:
            if _ROUND.fullmatch(number) and number not in context:
                gaps = (figure / float(number) - 1 for figure in _exact_figures(claim, unit, context))
                if any(0 < gap * side <= 2 * ROUNDING if side else abs(gap) <= ROUNDING for gap in gaps):
                    found.add(number)
    return found


def _exact_figures(claim: Claim, unit: str, context: Passages) -> Iterator[float]:
    for place in context.sentences.covering(claim.words, frozenset(), 2):
        source = context.sentences.entries[place]
        if not _HEDGED.search(context.texts[place]):  # "over 500" does not stand for the rule "over 550"
            for number, its_unit in source.quantities():
                if _AMOUNT.fullmatch(number) and (unit == its_unit or unit in source.words):
                    yield float(number)


def _misreads_a_flag(claim: Clause, flags: dict[str, bool]) -> bool:
    if claim.negated:  # one negator may govern a list, so only the word that it points at is sure
        return any(flags.get(word) for word in claim.negated)
    return any(flags.get(word) is False for word in claim.words)


def is_reversed(claim: Clause, sources: list[Clause]) -> bool:
    """Tells whether a source negates what the claim states, or states what it negates, and none agrees with it."""
    words = set(claim.words)
    if not sources or 2 * len(words & set(sources[0].words)) < len(words):
        return False
    if claim.negated:
        agreed = any(source.negated for source in sources)
        return not agreed and any(claim.negated & set(source.words) for source in sources)
    denied = {word for source in sources for word in source.negated & words}
    return bool(denied - {word for source in sources for word in source.words if word not in source.negated})


def number_conflict(claim: Clause, question: Question, context: Passages) -> str | None:
    if not (quantities := claim.quantities()):
        return None
    about = {word for word in claim.words if not is_number(word)} or question.words  # a bare number is an answer
    sources = context.clauses.closest(about, question.words)
    if not (sources and about.issubset(sources[0].words)):  # it may be spread over a sentence
        sources = context.sentences.closest(about, question.words)
    for number, unit in quantities:
        if unit in _UNITS:
            holders = (context.clauses.entries[place] for place in context.clauses.places(number))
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
