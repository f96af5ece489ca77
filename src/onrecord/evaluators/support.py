"""How far the words of a context bear out one claim."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from onrecord.evaluators.claims import GENERAL_WORDS, Claim, Question
from onrecord.evaluators.conflicts import OPPOSITE, conflicts, is_reversed, number_conflict, rounded_numbers
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.stems import stem
from onrecord.evaluators.words import Clause, all_words, is_number, names

SUPPORTED = 0.5  # the level of a yes or no that words can neither bear out nor refute
CONTRADICTED = 0.25  # the share of its support that a claim keeps when a number or a negation is wrong
NAME_MISSING = 0.45  # the share that it keeps when the context lacks a name in it
REWORDED = 0.45  # words that the context has, but not side by side, count half above this share
REPEATED = 0.25  # the weight of a word that only repeats an open question
GENERAL = 0.3  # the weight of a missing word that any retelling might bring in

# A claim is invented if this share of its words is missing, and at least so many of them.
INVENTED, INVENTED_FOR_RECORDS = (0.7, 1.3), (0.9, 3)

_FIRST_PERSON = re.compile(r"\b(?:i|my|me)\b", re.IGNORECASE)
_SAYS_A_VALUE = frozenset(map(stem, ("true", "null")))  # "Romantic: false" is a field written out


@dataclass(frozen=True, slots=True)
class Support:
    level: float  # from 0, for a claim that is all new or contradicted, to 1 for a quotation
    why: str | None = None
    contradicted: bool = False
    faults: tuple[str, ...] = ()  # the signs that make a hallucination by themselves
    missing: float = 0.0  # the weight of the words that the context lacks
    size: float = 1.0  # the weight of all the words


def lexical_support(claim: Claim, question: Question, context: Passages) -> Support:
    if claim.yes_or_no is not None:
        return _settled(reply_support(claim.yes_or_no, question, context))
    if claim.opening_reply is not None and question.is_closed:
        reply = reply_support(claim.opening_reply, question, context)
        if reply.contradicted:
            return _settled(reply)
    if not claim.is_short and context.has_sentence(claim.wording):
        return Support(1.0, size=len(claim.words))
    if not claim.words:  # "A", "The Who"
        return _settled(Support(float(context.quotes(claim.proposition))))
    absent = absent_words(claim, context)
    rounded = rounded_numbers(claim, context) if any(map(is_number, absent)) else set()
    absent = [word for word in absent if word not in rounded and not (context.records and word in _SAYS_A_VALUE)]
    repeated = question.words if question.is_open else set()
    found = sum(REPEATED if word in repeated else 1 for word in claim.words if word not in absent)
    general = {word for word in absent if word in GENERAL_WORDS or word in claim.label}
    missing = sum(REPEATED if word in repeated else GENERAL if word in general else 1 for word in absent)
    level, faults = _level(claim, context, found, missing), dict[str, str]()

    against = list(conflicts(claim, question, context, rounded))
    for conflict in against:
        if conflict.fault:
            faults.setdefault(conflict.fault, conflict.why)
    particular = [word for word in absent if word not in general]
    unknown = _unknown_names(claim, particular, question, context)
    remarks = [conflict.why for conflict in against] + [f"the context does not mention {name}" for name in unknown]
    if unknown and len(particular) <= len(unknown):
        faults["new_name"] = remarks[len(against)]
    share, least = INVENTED_FOR_RECORDS if context.is_of_records else INVENTED
    if missing >= max(least, share * (found + missing)):
        faults["invented"] = ""
    level *= CONTRADICTED if against else NAME_MISSING if unknown else 1
    why = next(filter(None, [*faults.values(), *remarks]), None)
    return Support(level, why, bool(against), tuple(faults), missing, found + missing)


def _settled(support: Support) -> Support:
    """Takes a claim without words of its own as either a fault or, at worst, as half doubtful."""
    if support.level >= SUPPORTED:
        return replace(support, level=(1 + support.level) / 2)
    return replace(support, faults=("conflict" if support.contradicted else "invented",))


def _level(claim: Claim, context: Passages, found: float, missing: float) -> float:
    if _FIRST_PERSON.search(claim.wording) and not context.quotes(claim.wording):  # an opinion
        missing += 1
    quoted = fmean([pair in context.word_pairs for pair in pairwise(all_words(claim.proposition))] or [1])
    share = found / (found + missing)
    return share - (1 - quoted) * max(share - REWORDED, 0) / 2


def _unknown_names(claim: Claim, absent: list[str], question: Question, context: Passages) -> list[str]:
    written = names(claim.wording) if absent else {}
    return [
        name
        for word, name in written.items()
        if word in absent
        and word not in question.words
        and not (context.abbreviates(name) or context.spells_out(name) or context.names_the_place_of(name))
    ]


def absent_words(claim: Claim, context: Passages) -> list[str]:
    """Lists the words that the context lacks, however it divides them: "Wi-Fi" is "WiFi", "takeout" is "take out"."""
    if not (absent := [word for word in claim.words if word not in context.words]):
        return []
    joined = {word for pair in pairwise(claim.words) if "".join(pair) in context.words for word in pair}
    return [word for word in absent if is_number(word) or not (word in joined or context.has_in_two(word))]


def reply_support(yes: bool, question: Question, context: Passages) -> Support:
    """Returns the support for a bare yes or no, which claims what the question asks, or its opposite."""
    asked = Clause([word for clause in question.clauses for word in clause.words])
    sources = context.clauses.closest(asked.words, question.words)
    if not sources:
        return Support(0.0, "the context does not speak of what was asked")
    share = len(question.words.intersection(sources[0].words)) / len(question.words)
    if question.negated:  # "Isn't it covered?" takes a yes or a no for the same fact
        return Support(SUPPORTED)
    denied = is_reversed(asked, sources) or any(number_conflict(part, question, context) for part in question.clauses)
    if denied:
        return Support(0.0, OPPOSITE, contradicted=True) if yes else Support(1.0)
    if yes:
        return Support(share)
    if share == 1 and not any(source.negated for source in sources):
        return Support(0.0, OPPOSITE, contradicted=True)
    return Support(SUPPORTED)  # silence may well mean no, and words alone cannot tell
