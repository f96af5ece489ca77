"""Reads a yes or a no, in many languages."""

import re

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.final_answers import OR
from onrecord.evaluators.notation import without_latex
from onrecord.evaluators.reading import Said

_MORE_FOR_YES = "true wahr vrai verdadero verdadeiro vero верно sì tak evet kyllä ναι так כן हां"
_MORE_FOR_NO = "false falsch faux falso неверно nie nej nei hayır tidak không όχι ні לא 不对 아니오"
_MEANINGS = dict.fromkeys([*known.YES, *_MORE_FOR_YES.split()], True)
_MEANINGS |= dict.fromkeys([*known.NO, *_MORE_FOR_NO.split()], False)
_WORD = "|".join(sorted(_MEANINGS, key=lambda word: (-len(word), word)))
_ENDS = r"(?=\ *(?:[,.!:;،。、)\"'—]|$)|\ [-(])"
_OPENS = re.compile(
    rf"""[\W_]{{0,8}}(?:(?:well|actually|(?:short\ )?answer|in\ short|verdict|result|decision)[,:]\ )?({_WORD})
         (?:{_ENDS}|(?=\ (?:it|i|you|we|they|he|she|this|that|there|the|because|since)\b))""",
    re.MULTILINE | re.VERBOSE,
)
_CLOSES = re.compile(
    rf"(?:^|[.!?:。] ?|\b(?:is|say|so|therefore|thus|actually|wait|ist|est|es),? )(not )?[\"']?({_WORD})[\"'.!。 ]*\Z",
    re.MULTILINE,
)
_CALLS_IT = re.compile(r"\b(?:statement|claim|this|that|it)(?: is|'s) (not )?(true|false)\b")
_BOTH = re.compile(rf"(?<!\w)({_WORD})[ ,.]*(?:/|and\b|und\b|et\b|y\b|maybe|{OR})(?: maybe)? ?({_WORD})(?!\w| [a-z])")
_CORRECTS = re.compile(rf"\b(?:wait|actually|correction)\W{{1,3}}({_WORD}){_ENDS}", re.MULTILINE)
_DOUBTS = re.compile(
    r"\b(?:whether|unclear|not sure|(?:cannot|can't|won't|wouldn't|don't) (?:say|know|think))\b[^.\n]*"
)
_UNSURE = re.compile(r"[\W_]*(?:maybe|perhaps|it depends|i (?:do not|don't) know|i'm not sure)\W*$")
_IN_OTHER_WORDS = re.compile(
    r"\A(?:(not at all|nope|(?:absolutely|certainly|definitely|of course) not)|absolutely|definitely|yep)"
    r"(?= *(?:[,.!]|$))"
)
_CLOSING = 400  # characters at the end of an answer in which its closing word is looked for


def meaning_of(word: str) -> bool | None:
    """Returns True for a word that means yes, False for one that means no, and None for any other text."""
    word = word.strip(" .!。")
    return {"Y": True, "N": False}.get(word, _MEANINGS.get(word.casefold()))


def is_also_a_name(word: str) -> bool:
    """Tells whether a word for yes or no may be meant as something else, as Si for silicon."""
    return word.strip(" .!").casefold() not in ("yes", "no", "true", "false") and word.isascii()


def replies_in(said: Said) -> set[bool]:
    """Returns what an answer replies: nothing, one of yes and no, or both where it hedges."""
    return next(filter(None, map(_replies, filter(None, (said.final, said.text)))), set())


def _replies(text: str) -> set[bool]:
    if (alone := meaning_of(text)) is not None:
        return {alone}
    text = _IN_OTHER_WORDS.sub(lambda said: "no" if said[1] else "yes", without_latex(text).casefold())
    if any(_MEANINGS[both[1]] != _MEANINGS[both[2]] for both in _BOTH.finditer(text)):
        return {True, False}
    replies = set()
    if opening := _OPENS.match(text):
        if _UNSURE.match(text, opening.end()):
            return {True, False}
        replies.add(_MEANINGS[opening[1]])
    replies |= {_MEANINGS[corrected[1]] for corrected in _CORRECTS.finditer(text)}
    text = _DOUBTS.sub("", text)
    closing = _CLOSES.search(text, max(0, len(text) - _CLOSING))
    # After an opening reply, "... so the claim is false" and "Covered: no" are about something else.
    if closing and not (replies and re.match(r"is |ist |es|:", closing[0])):
        replies.add(_MEANINGS[closing[2]] != bool(closing[1]))
    return replies or {_MEANINGS[found[2]] != bool(found[1]) for found in _CALLS_IT.finditer(text)}
