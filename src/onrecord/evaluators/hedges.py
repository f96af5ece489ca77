"""Recognises answers that name the expected value without giving it: as a mere bound, or as one of many guesses."""

import re
from collections.abc import Callable
from typing import Literal

from onrecord.evaluators.final_answers import OR

ONLY_A_BOUND = "It gives a bound, and the question asks for none."
_BOUND = re.compile(
    r"(?:(?P<lower>至少|少なくとも|\b(?:at least|no (?:less|fewer) than|a minimum of|upwards of|mindestens|wenigstens"
    r"|au moins|al menos|pelo menos|almeno|minstens|не менее"
    r"|(?:(?<![^\n])|(?<=\bis ))(?:well |just )?(?:over|above)))"
    r"|\b(?:at most|(?<!adds )(?<!add )(?<!sums )(?<!sum )(?<!rounds )(?<!round )(?<!rounded )(?<!added )up to"
    r"|a maximum of|höchstens|bis zu|au plus|jusqu'à|como máximo|no máximo|al massimo|не более"
    r"|(?:(?<![^\n])|(?<=\bis ))(?:well |just )?(?:under|below))|最多|至多) ?$",
    re.IGNORECASE,
)
_LONGEST_BOUND = 20  # characters
_ASKS_FOR_A_LOWER_BOUND = re.compile(
    r"\b(?:minim|least|fewest|lowest|smallest|earliest|must|need|requir|should|ha(?:ve|s) to|threshold|mindest"
    r"|m[uü]ss|moins|faut|doit|menos|mínim|debe|миним)|至少|最[少低小]",
    re.IGNORECASE,
)
_ASKS_FOR_AN_UPPER_BOUND = re.compile(
    r"\b(?:m[aá]xim|most\b|highest|largest|latest|limit|cap(?:s|ped|acity)?\b|can\b|may\b|allow|cover|up to|deadline"
    r"|do (?:i|we|you) have|höchst|darf|kann|peut|puede|максим)|最[多高大]",
    re.IGNORECASE,
)

_BULLET = re.compile(r"(?<!\s)\s*\n[ \t]*+(?:[-*•]|\d{1,3}[.)]) +")
_STATEMENT_ENDS = re.compile(r"(?<=\w\w)[.!?] |[。\n]")
_BETWEEN_ITEMS = re.compile(rf"(?:[,;] | (?=(?:and|und|et) )| (?!of |o )(?={OR})|[、，])", re.IGNORECASE)
_OPENS_WITH_OR = re.compile(rf"(?!of |o ){OR}", re.IGNORECASE)
_GUESSES = re.compile(
    r"\b(?:maybe|perhaps|possibly|(?:could|might|may) (?:also )?be|possible answers|guesses|one of (?:these|the follow)"
    r"|vielleicht|peut-être|quizás)",
    re.IGNORECASE,
)
_OTHER_NAMES = re.compile(r"\b(?:known as|called|referred to as|spell(?:ed|t)|genannt)\b", re.IGNORECASE)
_ASKS_FOR_SEVERAL = re.compile(
    r"\b(?:are|were|list|all|some|several|examples|ingredients|welche|sind|quel(?:le)?s|sont|cuáles|son)\b"
    r"|\b(?:which|what|name(?: the)?) (?!(?:was|has|does|its|this)\b)\w+[^\Wsu]s\b"
    r"|\b(?:which|what) \w+ \w+s (?:have|do|did|can)\b|哪些",
    re.IGNORECASE,
)
_LONGEST_ITEM = 4  # words
_LONGEST_ADDRESS = 4  # parts, as in "Soho, London, England, UK"


def is_mere_bound(text: str, start: int, question: str, context: str) -> bool:
    """Tells whether the number at `start` is only a bound, as in "at least 5".

    A bound is the answer where the question asks for one, or where the context states that very bound.
    """
    if not (bound := _BOUND.search(text, max(0, start - _LONGEST_BOUND), start)):
        return False
    if (_ASKS_FOR_A_LOWER_BOUND if bound["lower"] else _ASKS_FOR_AN_UPPER_BOUND).search(question):
        return False
    number = re.compile(r"\D?\d+(?:[.,]\d+)*|\w*").match(text, start)
    stated = re.escape(bound[0] + (number[0] if number else ""))
    return not re.search(rf"{stated}(?![.,]?\d)", context, re.IGNORECASE)


def listing_of(
    text: str, question: str, names_it: Callable[[str], bool], is_acceptable: Callable[[str], bool]
) -> Literal["guesses", "list"] | None:
    """Says how a text buries the expected value among rivals, or returns None if it gives the value anywhere.

    `names_it` tells whether a stretch of text has that value, and `is_acceptable` whether an item is no rival.
    """
    statements = _STATEMENT_ENDS.split(_BULLET.sub(", ", f"\n{text}"))
    if len(lines := text.splitlines()) > _LONGEST_ADDRESS and all(map(_is_item, lines)):
        statements = [", ".join(lines)]
    guessing = [one for one in statements if _GUESSES.search(one)]
    found: Literal["guesses", "list"] | None = None
    for statement in filter(names_it, statements):
        items = [item for item in _BETWEEN_ITEMS.split(statement) if item.strip()]
        rivals = [item for item in items[1:] if _is_item(item) and not is_acceptable(item)]
        rivals += [item for item in items[:1] if not is_acceptable(item)]
        ends = [" ".join(item.split()[-_LONGEST_ITEM:]) for item in items[:1]]  # the first item follows a lead-in
        is_list = all(map(_is_item, items[1:])) and any(map(names_it, ends + items[1:]))
        if _OTHER_NAMES.search(statement):
            return None
        if statement in guessing[:100] and sum(map(_is_short_guess, guessing[:100])) > 2:
            found = found or "guesses"
        elif not is_list or len(rivals) < 2:
            return None
        elif _GUESSES.search(statement) or _OPENS_WITH_OR.match(items[-1]):
            found = found or "guesses"
        elif len(rivals) >= _LONGEST_ADDRESS and not _ASKS_FOR_SEVERAL.search(question):
            found = "list"
        else:
            return None
    return found


def _is_item(text: str) -> bool:
    return len(text.split()) <= _LONGEST_ITEM


def _is_short_guess(statement: str) -> bool:
    return len(statement.split()) <= 2 * _LONGEST_ITEM
