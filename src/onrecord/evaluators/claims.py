"""An answer as the claims that it makes: its sentences, less markup, courtesies, echoes and declining."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onrecord.domain.values import as_text
from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.script import plain
from onrecord.evaluators.sentences import sentences
from onrecord.evaluators.stems import stem
from onrecord.evaluators.words import Clause, all_words, clauses, content_words

ASSERTS_NOTHING = "The answer asserts nothing: it is empty, declines, or repeats the question."
SHORT = 4  # content words; up to here an answer is a phrase, to be read with its question

_AFTER_OPENING = re.compile(r"[,，、.;—]|\s-\s")
_LIST_MARK = re.compile(r"\s*(?:(?:[-*+•>]|#+|\d{1,2}[.)]|(?i:step)\ \d+[:.])\s+)*")
_MARKUP = re.compile(
    r"""
      \[\^?\d+(?:,\ ?\d+)*\^?\] | (?<=\])\([^()\s]*\)                    # [1], and a link's address
    | \b(?:passage|source|document|doc)s?\ \d\b (?:(?:,\ |\ and\ |,\ and\ |\ &\ |[-–])\d\b)*
    | "\w+"\s*: | [*`{}]                                                 # JSON keys, emphasis
    """,
    re.IGNORECASE | re.VERBOSE,
)
_TURN = re.compile(
    r"[,;:]?\s(?:but|however|though|although)\b,?|;|[，、]但是?"
    r"|,(?=\s(?:it|the|my|maybe|probably|perhaps)\b)|" + known.AND_A_CLAUSE,
    re.IGNORECASE,
)
_SMALL_TALK = frozenset(map(stem, known.SMALL_TALK))
GENERAL_WORDS = frozenset(map(stem, known.GENERAL_WORDS))
_SIGNPOSTS = frozenset(map(stem, known.SIGNPOSTS))
_LABEL = re.compile(r"[^:.,\d]{1,40}:(?= \w)")
_TABLE_RULE = re.compile(r" *\|? *:?-{2,}:? *\|")
_STATES = re.compile(rf"\d|\b{known.VERB}.*:$")  # a heading with a number, or "Floods are covered for:"
_HEADING = re.compile(r"#+ .*|\*\*[^*.]*\*\*:?|.*:\**|```\w*")


@dataclass(frozen=True)
class Claim:
    text: str  # answer[start:end]
    start: int
    end: int

    @cached_property
    def wording(self) -> str:
        """Returns the claim without citations and markup."""
        return " ".join(_MARKUP.sub("", self.text).split())

    @cached_property
    def proposition(self) -> str:
        """Returns the claim without "According to the text," and the like."""
        return known.LEAD_IN.sub("", self.wording, count=1) or self.wording

    @cached_property
    def clauses(self) -> list[Clause]:
        return clauses(self.proposition)

    @cached_property
    def words(self) -> list[str]:
        return [word for clause in self.clauses for word in clause.words]

    @cached_property
    def label(self) -> list[str]:
        """Returns the words of "Medication:" before a statement, which the writer chose to file it under."""
        label = _LABEL.match(self.proposition)
        words = content_words(label[0]) if label else []
        return words if len(self.words) >= len(words) + 3 else []

    @property
    def is_short(self) -> bool:
        return len(self.words) <= SHORT

    @cached_property
    def opening_reply(self) -> bool | None:
        """Returns True if the claim opens with a yes, False with a no, and None with anything else."""
        opening = _AFTER_OPENING.split(self.wording, maxsplit=1)[0][:30]
        word = "".join(all_words(opening)).removeprefix("theansweris").removeprefix("answer")
        return True if word in known.YES else False if word in known.NO else None

    @cached_property
    def yes_or_no(self) -> bool | None:
        """Returns True or False if the claim says no more than yes or no."""
        if self.opening_reply is None or content_words("".join(_AFTER_OPENING.split(self.wording, maxsplit=1)[1:])):
            return None
        return self.opening_reply


class Question:
    def __init__(self, value: Any) -> None:
        self.text = as_text(value)
        self.clauses = clauses(self.text)
        self.words = {word for clause in self.clauses for word in clause.words}
        self.negated = any(clause.negated for clause in self.clauses)
        self._sentences = [all_words(self.text[start:end]) for start, end in sentences(self.text)]
        every = {word for sentence in self._sentences for word in sentence}
        self.is_closed = any(words and words[0] in known.AUXILIARIES for words in self._sentences)
        # An open question cannot be answered in its own words, as "Is it covered?" or "A or B?" can.
        self.is_open = bool(every & known.QUESTION_WORDS) and not self.is_closed and not every & known.ALTERNATIVES

    @property
    def statement(self) -> str:
        """Returns what a yes would assert, near enough: "Is fire covered?" less its first word."""
        asking = (self.text[start:end].strip().partition(" ") for start, end in sentences(self.text))
        return " ".join(rest.rstrip("?") + "." for first, _, rest in asking if first.lower() in known.AUXILIARIES)

    def is_only_introduced_by(self, claim: Claim) -> bool:
        """Tells whether a claim adds no particular to the question, as with "There are several ways to cook beets"."""
        if self.is_closed or _SIGNPOSTS.isdisjoint(claim.words):
            return False
        return all(word in GENERAL_WORDS or word in self.words for word in claim.words)

    def is_echoed_by(self, claim: Claim) -> bool:
        if claim.wording.endswith(("?", "？")) and self.words.issuperset(claim.words):
            return True
        return len(claim.words) <= len(self.words) * 2 and all_words(claim.wording) in self._sentences


def find_claims(answer: str, question: Question, *, with_headings: bool = False) -> list[Claim]:
    """Finds an answer's claims, which are none if it asserts nothing. Headings, if wanted, come last."""
    claims: list[Claim] = []
    headings: list[Claim] = []
    declines = False
    for start, end in sentences(answer):
        declining = bool(known.DECLINING.search(plain(answer[start:end])))
        declines |= declining
        for span in _after_declining(answer, start, end) if declining else [(start, end)]:
            claim = _trimmed(answer, *span)
            wording = plain(claim.wording)
            if not re.search(r"\w", wording) or question.is_echoed_by(claim) or known.COURTESY.match(wording):
                continue
            if not (declines and known.REFERRAL.match(wording)):
                titled = _HEADING.fullmatch(answer[start:end].strip()) or _TABLE_RULE.match(answer, end)
                is_heading = titled and claim.yes_or_no is None
                (headings if is_heading and not _STATES.search(wording) else claims).append(claim)
    meaningful = [claim for claim in claims if claim.yes_or_no is not None or not _SMALL_TALK.issuperset(claim.words)]
    if meaningful and with_headings:
        return meaningful + headings
    return meaningful or ([] if declines else claims or headings)


def _after_declining(answer: str, start: int, end: int) -> list[tuple[int, int]]:
    """Returns what the sentence goes on to assert: "I don't know, but it is 60 days"."""
    edges = [start, *(edge for turn in _TURN.finditer(answer, start, end) for edge in turn.span()), end]
    parts = zip(edges[::2], edges[1::2], strict=True)
    return [(a, b) for a, b in parts if not known.DECLINING.search(plain(answer[a:b]))]


def _trimmed(answer: str, start: int, end: int) -> Claim:
    mark = _LIST_MARK.match(answer, start, end)
    start = mark.end() if mark else start
    text = answer[start:end].rstrip()
    return Claim(text, start, start + len(text))
