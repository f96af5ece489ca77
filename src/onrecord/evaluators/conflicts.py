"""A wrong number, unit, party or negation reverses a claim, however many of its words the context has."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.claims import GENERAL_WORDS, Claim, Question
from onrecord.evaluators.passages import Index, Passages
from onrecord.evaluators.rates import periods
from onrecord.evaluators.stems import stem
from onrecord.evaluators.words import Clause, all_words, clauses, is_number

OPPOSITE = "the context says the opposite"
ROUNDING = 0.1  # how far "about 400" may be from the figure; "over 400" may be twice as far, on its side
_HEDGED = re.compile(rf"\b({'|'.join(known.HEDGES)}) (?=([$€£]?\d.{{0,40}}))", re.IGNORECASE | re.ASCII)
# From 100 up, since smaller numbers are mostly ages and deadlines. Years are not amounts.
_ROUND = re.compile(r"(?!(?:1[5-9]|20)\d0$)[1-9][0-9]0{1,14}")
_AMOUNT = re.compile(r"[1-9][0-9]{0,15}(?:\.[0-9]+)?")
_UNITS = frozenset(map(stem, known.UNITS))
_PARTY = re.compile(r"(\w{3,}?)(?:ee|er|or)s?")
_SIDES = {stem(side): frozenset(map(stem, sides)) for sides in known.COUNTERPARTS for side in sides}
_ALIKE = 5  # letters at the start or the end that make two words easy to confuse
_GIVES_NO_VALUE = re.compile(
    r"\b(?:none|null|false|n/a|unknown|unspecified|information|details|data|specified|mentioned|listed|rather than)\b",
    re.IGNORECASE,
)
_DENIES_A_LIST = re.compile(r", and [^,;]{1,40} are not\b")
_REFERS_BACK = re.compile(r"(?:it|that|they)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Conflict:
    why: str
    # None where the claim is so far reworded that the two may well speak of different things.
    fault: Literal["conflict", "new_number", "wrong_field", "empty_field"] | None = "conflict"


def find_conflict(claim: Claim, question: Question, context: Passages, rounded: Set[str] = frozenset()) -> str | None:
    """Returns the first wrong number or negation of a claim, in words."""
    return next((conflict.why for conflict in _in_wording(claim, question, context, rounded)), None)


def conflicts(claim: Claim, question: Question, context: Passages, rounded: Set[str]) -> Iterator[Conflict]:
    """Yields all that the context says against a claim."""
    own = {word for word in claim.words if not (is_number(word) or word in GENERAL_WORDS or word in question.words)}
    for table in (table for table in context.tables if table.may_bear_on(claim.words)):
        leans_on_question = len(claim.words) <= 2 or own <= table.column_words or _REFERS_BACK.match(claim.proposition)
        for why, words in table.misread(claim.proposition, question.text if leans_on_question else ""):
            if not context.has_in_prose(words):
                yield Conflict(why)
    if context.flags and not question.negated:
        yield from _in_fields(claim, context.flags)
    yield from _in_parties(claim, question, context)
    yield from _in_periods(claim, context)
    yield from _in_wording(claim, question, context, rounded)


def _in_wording(claim: Claim, question: Question, context: Passages, rounded: Set[str]) -> Iterator[Conflict]:
    for clause in claim.clauses:
        if rounded.isdisjoint(clause.words) and (why := number_conflict(clause, question, context)):
            yield Conflict(why, "conflict" if _is_close(clause, claim, context.sentences) else None)
        # "Fences" answers "What is not covered?" without a negation of its own.
        may_be_denied = not (context.negated.isdisjoint(clause.words) or (question.negated and question.is_open))
        if (clause.negated or may_be_denied) and is_reversed(
            clause, context.clauses.closest(clause.words, question.words)
        ):
            yield Conflict(OPPOSITE, "conflict" if _is_close(clause, claim, context.clauses) else None)
    for word in filter(is_number, claim.words):
        if word not in context and word not in question.words and word not in rounded:
            is_a_tally = len(word) == 1 and not re.search(rf"\b{word}", claim.wording)  # "three reasons"
            is_a_scale = word in ("5", "10", "100") and re.search(
                rf"\d(?: stars)?(?:/| out of ){word}\b", claim.wording
            )
            if not (is_a_tally or is_a_scale):
                yield Conflict(f"the context does not have the number {word}", "new_number")


def _in_periods(claim: Claim, context: Passages) -> Iterator[Conflict]:
    """Yields each amount that the context has only for another period, as with "$19 a year" for "$19 a month"."""
    for number, claimed in periods(claim.proposition).items():
        holders = context.sentences.places(number)
        nearest = holders & set(context.sentences.holding_most(claim.words)) or holders
        given = [context.periods[place].get(number, set()) for place in holders]
        if given and all(map(claimed.isdisjoint, given)) and all(number in context.periods[one] for one in nearest):
            yield Conflict(f"the context gives {number} per {min(context.periods[min(nearest)][number])}")


def _is_close(clause: Clause, claim: Claim, places: Index) -> bool:
    """Tells whether one place in the context has all that a clause is about, or the clause has all of that place."""
    words = {word for word in clause.words if not is_number(word)}
    if clause.negated == {clause.words[-1]} and (place := claim.clauses.index(clause)):
        words.add(claim.clauses[place - 1].words[-1])  # "but flood is not" leans on the clause before
    about = {word for word in words if places.places(word) or word not in GENERAL_WORDS}
    for place in places.holding_most(about):
        source = {word for word in places.entries[place].words if not is_number(word)}
        if about <= source or (len(source) > 1 and source <= about):
            return True
    return not about


def _in_fields(claim: Claim, flags: dict[str, bool | None]) -> Iterator[Conflict]:
    """Yields each field that the claim reverses, or gives a value that it does not have."""
    if _GIVES_NO_VALUE.search(claim.wording):
        return
    for clause in claim.clauses:
        pairs = list(pairwise(clause.words))
        # One negator may govern a list, so only the phrase that it points at is sure to be denied.
        denied = clause.negated | {word for before, word in pairs if before in clause.negated}
        denied -= {word for pair in pairs for word in pair if any(flags.get(one) is False for one in pair)}
        is_affirmed = not (clause.negated or _DENIES_A_LIST.search(claim.wording))
        for word in dict.fromkeys([*clause.words, *map("".join, pairs)]):  # "Wi-Fi" is two words
            if word in flags and flags[word] is None:
                yield Conflict("the context leaves that field empty", "empty_field")
            elif word in flags and (word in denied if flags[word] else is_affirmed):
                yield Conflict(OPPOSITE, "wrong_field")


def _in_parties(claim: Claim, question: Question, context: Passages) -> Iterator[Conflict]:
    """Yields each word that stands where the context has its counterpart, or another word that looks like it."""
    spelled = all_words(claim.proposition)
    for before, word, after in zip(["", *spelled], spelled, [*spelled[1:], ""], strict=False):
        own = stem(word)
        if len(word) < 5 or own not in claim.words or not (own not in context or _is_a_party(word)):
            continue
        clause = next(clause for clause in claim.clauses if own in clause.words)
        others = set(clause.words) - {own} or question.words
        sources = context.clauses.closest(others, question.words)
        if not sources or any(own in source.words for source in sources):
            continue
        held = set(sources[0].words) - set(claim.words)
        rivals = [one for one in context.spelled_like(held) if _are_counterparts(word, one)]
        if own not in context:
            rivals += [one for one in context.stand_ins(before, after) if stem(one) in held and _look_alike(word, one)]
        if rivals and 2 * len(others.intersection(sources[0].words)) >= len(others):
            yield Conflict(f"the context says {min(rivals)}, not {word}")


def _is_a_party(word: str) -> bool:
    return stem(word) in _SIDES or bool(_PARTY.fullmatch(word))


def _are_counterparts(word: str, other: str) -> bool:
    if stem(other) in _SIDES.get(stem(word), ()):
        return True
    first, second = _PARTY.fullmatch(word), _PARTY.fullmatch(other)
    endings = {one.removesuffix("s")[-2:] for one in (word, other)}
    return bool(first and second and first[1] == second[1] and "ee" in endings and len(endings) == 2)


def _look_alike(word: str, other: str) -> bool:
    """Tells whether two words differ in one part, as internal and international do, and are not forms of one word."""
    if sorted(word) == sorted(other):  # a slip of the keys
        return False
    start, end = _shared_start(word, other), _shared_start(word[::-1], other[::-1])
    return (start >= _ALIKE and min(len(word), len(other)) > start) or (start >= 2 and end >= _ALIKE)


def _shared_start(word: str, other: str) -> int:
    differing = (place for place, (one, two) in enumerate(zip(word, other, strict=False)) if one != two)
    return next(differing, min(len(word), len(other)))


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
