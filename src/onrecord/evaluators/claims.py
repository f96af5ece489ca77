"""An answer as the claims that it makes: its sentences, less markup, courtesies, echoes and declining."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from onrecord.domain.values import as_text, decode
from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.script import plain
from onrecord.evaluators.words import all_words, content_words

_BOUNDARY = re.compile(r"""(?:(?<![.!?])[.!?]+["'”’)*_]*(?:\ ?\[\d+\])*(?=\s)|[。！？।؟]+[」”]?|\n)""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|[a-z]\.[a-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Ltd|Co|vs?|approx|ca?|Art|Sec|Fig"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|^\W*\d{1,2})\.$"
)
_LIST_MARK = re.compile(r"\s*(?:(?:[-*+•>]|#+|\d{1,2}[.)]|(?i:step)\ \d+[:.])\s+)*")
_CITATION = re.compile(
    r"\[\^?\d+(?:, ?\d+)*\^?\]|(?<=\])\([^()\s]*\)|\b(?:passage|source|document|doc)s? \d\b(?:(?:,| and|, and) \d\b)*",
    re.IGNORECASE,
)
_TURN = re.compile(
    r"[,;:]?\s(?:but|however|though|although)\b,?|;|[，、]但是?"
    r"|,(?=\s(?:it|the|my|maybe|probably|perhaps)\b)",
    re.IGNORECASE,
)
_HEADING = re.compile(r"#+ .*|\*\*[^*.]*\*\*:?|.*:\**|```\w*")


@dataclass(frozen=True, slots=True)
class Claim:
    text: str  # answer[start:end]
    start: int
    end: int

    @property
    def wording(self) -> str:
        """Without citations and emphasis."""
        return " ".join(_CITATION.sub("", self.text).replace("*", "").replace("`", "").split())

    @property
    def yes_or_no(self) -> bool | None:
        """True for a bare yes, False for a bare no, None for anything else."""
        first, *rest = re.split(r"[,，、]", self.wording, maxsplit=1)
        if rest and content_words(rest[0]):
            return None
        word = "".join(all_words(first)).removeprefix("theansweris").removeprefix("answer")
        return True if word in known.YES else False if word in known.NO else None


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence or line."""
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        end = boundary.end()
        is_number = boundary[0] == "." and text[end - 3 : end] == "No." and text[end + 1 : end + 2].isdigit()
        if not is_number and not (
            boundary[0] == "." and _ABBREVIATION.search(text[max(start, end - 9) : end])
        ):
            yield start, end
            start = end
    yield start, len(text)


def find_claims(answer: str, question: str = "") -> list[Claim]:
    """Empty for an answer that asserts nothing."""
    asked = {tuple(all_words(question[start:end])) for start, end in sentences(question)}
    question_words = set(content_words(question))
    claims: list[Claim] = []
    headings: list[Claim] = []
    for start, end in sentences(answer):
        for claim in _assertions(answer, start, end):
            wording = claim.wording
            words = tuple(all_words(wording))
            asks_again = wording.endswith(("?", "？")) and question_words >= set(content_words(wording))
            if not words or words in asked or asks_again or known.COURTESY.match(plain(wording)):
                continue
            is_heading = _HEADING.fullmatch(answer[start:end].strip()) and claim.yes_or_no is None
            (headings if is_heading and not re.search(r"\d", wording) else claims).append(claim)
    meaningful = [claim for claim in claims if claim.yes_or_no is not None or content_words(claim.wording)]
    return meaningful or claims or ([] if known.DECLINING.search(plain(answer)) else headings)


def _assertions(answer: str, start: int, end: int) -> Iterator[Claim]:
    """The sentence; or, if it declines, what it goes on to assert: "I don't know, but it is 60 days"."""
    spans = [(start, end)]
    if known.DECLINING.search(plain(answer[start:end])):
        edges = [start, *(edge for turn in _TURN.finditer(answer, start, end) for edge in turn.span()), end]
        parts = zip(edges[::2], edges[1::2], strict=True)
        spans = [
            (a, b)
            for a, b in parts
            if not known.DECLINING.search(plain(answer[a:b])) and content_words(answer[a:b])
        ]
    for first, last in spans:
        mark = _LIST_MARK.match(answer, first, last)
        first = mark.end() if mark else first
        text = answer[first:last].rstrip()
        yield Claim(text, first, first + len(text))


def passages(value: Any, label: str = "") -> Iterator[str]:
    """A context as plain text. In JSON, a record's simple fields make one line, with their keys as words."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = decode(value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from passages(item, label)
    elif isinstance(value, dict):
        for key, item in value.items():
            spaced = re.sub(r"_|(?<=[a-z])(?=[A-Z][a-z])", " ", str(key))
            yield from passages(item, f"{label} {spaced}".strip())
    elif value is False:
        yield f"{label}: no" if label else "false"
    elif value is not None:
        yield f"{label}: {as_text(value)}" if label else as_text(value)
