"""An answer as the claims that it makes: its sentences, less markup, courtesies, echoes and declining."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from onrecord.domain.values import as_text
from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.citations import citation_spans
from onrecord.evaluators.script import plain
from onrecord.evaluators.sentences import sentences
from onrecord.evaluators.stems import stem
from onrecord.evaluators.words import Clause, all_words, clauses, content_words

ASSERTS_NOTHING = "The answer asserts nothing: it is empty, declines, or repeats the question."
SHORT = 4  # content words; up to here an answer is a phrase, to be read with its question

_AFTER_OPENING = re.compile(r"[,，、.;—]|\s-\s")
_NUMBERING = r"(?i:step|method|tip|review|example|part|point)\ \#?\d+[:.]|\d{1,2}[.)]|\(\d{1,2}\)|[a-h]\)"
_LIST_MARK = re.compile(rf"\s*(?:(?:[-*+•◦▪–>]|#+|{_NUMBERING}|\*\*(?:{_NUMBERING})\*\*)\s+)*")
_NEXT_LINE = re.compile(r"\s*\n([ \t]*)(?:([-*+•◦▪–])\s|(\d{1,2}[.)])\s|\S)")
_LINE = re.compile(r"([ \t]*)(?:([-*+•◦▪–])\s|(\d{1,2}[.)])\s)?")
_TITLE_WORDS = 6
_MARKUP = re.compile(
    rf"""
      ^\*\*(?:{_NUMBERING}) | (?<=[:;,]\ )(?:and\ )?\(?\d\)(?=\ )               # a list's numbers
    | \b(?:first|second|third|last)\ (?=passage|source|document)
    | \[\^?\d+(?:,\ ?\d+)*\^?\] | (?<=\])\([^()\s]*\)                    # [1], and a link's address
    | \b(?:passage|source|document|doc|step)s?\ \d\b (?:(?:,\ |\ and\ |,\ and\ |\ &\ |[-–])\d\b)*
    | "\w+"\s*: | [*`{{}}]                                               # JSON keys, emphasis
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
_LABEL = re.compile(r"[^:.,\d]{1,50}(?::| [—–-])(?= \W?\w)")
_BEFORE_PUNCTUATION = re.compile(r" (?=[.,。](?: |$))")
# How sure the writer is: a field of a JSON answer, or a remark that stands alone on a line or in brackets.
_SURENESS = r"(?:confidence|certainty)(?:[\ _]?score)?"
_GRADE = r"(?:\d{1,3}(?:\.\d+)?(?:\ ?%|/10{1,2})?|(?:very\ )?(?:high|medium|moderate|low))"
_CONFIDENCE = re.compile(
    rf"""["']{_SURENESS}(?:_?level)?["']:\ ?["']?{_GRADE}["']?(?=\s*+[,}}]),?
       | (?:^|(?<=[.!]\ )|[(\[]) [-*\ ]{{0,4}} {_SURENESS} \**:\**\ ? {_GRADE} \** (?:[)\]]|\.?\ *+$)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_TABLE_RULE = re.compile(r" *+\|? *+:?-{2,}+:? *\|")
_STATES = re.compile(rf"\d|\b{known.VERB}.*:$")  # a heading with a number, or "Floods are covered for:"
_HEADING = re.compile(r"#+ .*|\*\*[^*.]*\*\*:?|.*:\**|```\w*")


@dataclass(frozen=True)
class Claim:
    text: str  # answer[start:end]
    start: int
    end: int
    uncited: str = field(default="", compare=False)  # the text with its citations blanked out

    @cached_property
    def wording(self) -> str:
        """Returns the claim without citations and markup."""
        return _BEFORE_PUNCTUATION.sub("", " ".join(_MARKUP.sub("", self.uncited or self.text).split()))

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
    text = _blanked(answer, citation_spans(answer))
    if not re.search(_SURENESS, question.text, re.IGNORECASE) or not question.is_open:  # else it is what was asked
        text = _blanked(text, [found.span() for found in _CONFIDENCE.finditer(text)])
    for start, end in sentences(text):
        sentence = plain(text[start:end]).replace("**", "")
        if not sentence.strip():
            continue
        if known.REMARK.match(sentence):
            declines = True
            continue
        declining = bool(known.DECLINING.search(sentence))
        declines |= declining
        for span in _after_declining(text, start, end) if declining else [(start, end)]:
            claim = _trimmed(answer, text, *span)
            wording = plain(claim.wording)
            if not re.search(r"\w", wording) or question.is_echoed_by(claim) or known.COURTESY.match(wording):
                continue
            if not (declines and known.REFERRAL.match(wording)):
                titled = _HEADING.fullmatch(text[start:end].strip()) or _TABLE_RULE.match(text, end)
                is_heading = (titled or _is_a_step_title(claim, text)) and claim.yes_or_no is None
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


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    """Returns the text with spaces in place of the spans, so that every offset stays the same."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    pieces = (text[start:end] for start, end in pairwise(edges))
    return "".join(" " * len(piece) if place % 2 else piece for place, piece in enumerate(pieces))


def _trimmed(answer: str, uncited: str, start: int, end: int) -> Claim:
    mark = _LIST_MARK.match(uncited, start, end)
    start = mark.end() if mark else start
    text = uncited[start:end].rstrip()
    return Claim(answer[start : start + len(text)], start, start + len(text), text)


def _is_a_step_title(claim: Claim, answer: str) -> bool:
    """Tells whether a claim is a few words on a line of their own, with a list or the step's text under them."""
    if claim.wording.endswith((".", "!", "。")) or len(claim.wording.split()) > _TITLE_WORDS or ": " in claim.wording:
        return False
    line_start = answer.rfind("\n", 0, claim.start) + 1
    own, below = _LINE.match(answer, line_start), _NEXT_LINE.match(answer, claim.end)
    if not (own and below and _LIST_MARK.fullmatch(answer, line_start, claim.start)):
        return False
    is_marked = claim.uncited.startswith("**") or "step" in answer[line_start : claim.start].lower()
    if own[2] or own[3]:
        deeper = len(below[1]) > len(own[1]) or bool(own[3] and below[2])
        return deeper if own[3] else deeper and is_marked
    # A first line may well be the answer itself, with the reasons under it.
    return is_marked or bool(
        line_start and (below[2] or below[3] or (" " in claim.wording and claim.wording.istitle()))
    )
