"""The period that an amount is for, such as the month of "$19 a month", which no other period can stand for."""

import re

from onrecord.evaluators.words import content_words, is_number

_PERIODS = {
    "hour": ("hour|hr", "hourly"),
    "day": ("day", "daily"),
    "week": ("week|wk", "weekly"),
    "month": ("month|mo", "monthly"),
    "quarter": ("quarter", "quarterly"),
    "year": ("year|yr|annum", "yearly|annual(?:ly)?"),
}
_RATE = re.compile(
    "|".join(
        rf"(?P<{period}>(?:(?:\b(?:per|an?|each|every) |/ ?)(?:{noun})|(?<!-)\b(?:{adverb}))\b(?!-| (?:ago|later)))"
        for period, (noun, adverb) in _PERIODS.items()
    ),
    re.IGNORECASE,
)
_AMOUNT_BEFORE = re.compile(r"\d[\d.,]*[%€£]?(?: (?!(?:and|or|with|the|an?)\b)\w+){0,2} ?$")


def periods(sentence: str) -> dict[str, set[str]]:
    """Returns the periods of a sentence's numbers. Each is the number's before it, or else the only number's."""
    found: dict[str, set[str]] = {}
    if not (rates := list(_RATE.finditer(sentence))):
        return found
    for rate in rates:
        before = sentence[max(0, rate.start() - 40) : rate.start()]
        if amount := _AMOUNT_BEFORE.search(before):
            for number in _numbers(amount[0])[-1:]:
                found.setdefault(number, set()).add(str(rate.lastgroup))
    if not found and len(numbers := _numbers(sentence)) == 1:  # "The monthly fee is $19"
        found[numbers[0]] = {str(rate.lastgroup) for rate in rates}
    return found


def _numbers(text: str) -> list[str]:
    return list(filter(is_number, content_words(text)))
