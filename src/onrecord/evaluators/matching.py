"""Evaluators that compare the answer's text with the expected answer's."""

import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from functools import cache

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Verdict
from onrecord.domain.values import as_text, canonical
from onrecord.evaluators.base import Evaluator, references
from onrecord.evaluators.script import LETTER, UNSPACED, plain

# "A" is an article only at the start and before a word: not in "vitamin A", "A or B" or "A) Paris".
_ARTICLE = re.compile(r"\bthe\s+(?=\S)|^\W*an?\s+(?!(?:and|or|is)\b)(?=[^\W\d]\w)", re.IGNORECASE)
_MEANINGFUL_PUNCTUATION = "%‰#&@/"


@cache
def _token() -> re.Pattern[str]:
    return re.compile(
        rf"""
          (?: (?<![^\W{UNSPACED}_]) -[$€£¥]? )? (?: (?<![\w.]) [.,] )? \d+ (?: (?:[-.,:/']|[eE][-+]?) \d+ )*
        | [〇零一二三四五六七八九十百千万亿億]+
        | (?<!\w) [A-Za-z]{{1,2}} - (?![\w-])  # a grade or a blood group
        | {LETTER}+ (?: '(?![sS]\b) {LETTER}+ )*
        | \S
        """,
        re.VERBOSE,
    )


def tokens(text: str) -> list[str]:
    """Words, whole numbers with their signs, and symbols. Text that has none of these stands for itself."""
    text = plain(text)
    found = _token().findall(_ARTICLE.sub("", text))
    return [token for token in found if len(token) > 1 or not _is_decoration(token)] or text.split()


def _is_decoration(character: str) -> bool:
    is_punctuation = unicodedata.category(character).startswith("P") or character == "`"
    return is_punctuation and character not in _MEANINGFUL_PUNCTUATION


class _Match(Evaluator):
    """Scores the answer against each acceptable answer, and keeps the best."""

    case_sensitive: bool = False
    strict: bool = False  # compare the text as it is

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})

    def evaluate(self, case: Case) -> Verdict:
        answer = as_text(case.output)
        return self.scored(max(self.compare(answer, expected) for expected in references(case)))

    @abstractmethod
    def compare(self, answer: str, expected: str) -> float: ...

    def split(self, text: str) -> list[str]:
        if self.strict:
            return text.split()
        return tokens(text) if self.case_sensitive else [token.casefold() for token in tokens(text)]


class ExactMatch(_Match):
    def compare(self, answer: str, expected: str) -> float:
        return answer == expected or (not self.strict and self.split(answer) == self.split(expected))


class Contains(_Match):
    def compare(self, answer: str, expected: str) -> float:
        if self.strict:
            return expected in answer
        wanted, given = self.split(expected), self.split(answer)
        if wanted == ["a"] and given != wanted:  # the option A is not found in "a dog"
            return "A" in tokens(answer)
        return f" {' '.join(wanted)} " in f" {' '.join(given)} "


class TokenF1(_Match):
    def compare(self, answer: str, expected: str) -> float:
        given, wanted = Counter(self.split(answer)), Counter(self.split(expected))
        shared = (given & wanted).total()
        return shared and 2 * shared / (given.total() + wanted.total())


class Decision(Evaluator):
    """Scores 1 if the output is the very JSON value that is expected. A list is one value here, and so is null."""

    def evaluate(self, case: Case) -> Verdict:
        return self.scored(canonical(case.output) == canonical(case.expected))
