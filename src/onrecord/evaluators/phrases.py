"""Compares texts word by word, leaving aside letter case, articles and punctuation that means nothing."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

from onrecord.evaluators.final_answers import OR
from onrecord.evaluators.notation import without_latex
from onrecord.evaluators.numerals import one_spelling
from onrecord.evaluators.script import LETTER, UNSPACED

# "A" is an article only at the start and before a word: not in "vitamin A", "A or B" or "A) Paris".
_ARTICLE = re.compile(r"\bthe\s+(?=\S)|^\W*an?\s+(?!(?:and|or|is)\b)(?=[^\W\d]\w)", re.IGNORECASE)
_MEANINGFUL_PUNCTUATION = "%‰#&@/"
_MILLI = {"mW", "mWh", "mV", "mJ", "mPa", "mHz"}  # in capitals, each is a billion times as much
_MIXED = re.compile(r"^\w*[A-Za-z]\d\w*$")
_AMOUNT = re.compile(r"(-?[$€£¥]?)([\d.,' ]+)")
# A name whose punctuation is part of it: os.path, example.com, /usr/bin.
_DOTTED = re.compile(r"[^\W\d][\w@-]*(?:\.[a-z_][\w@-]*)+|~?(?:/[\w.-]+){2,}")
_AROUND_A_NAME = " \n.!`\"'()"
_DENIES_BEFORE = re.compile(
    r"(?:\b(?:not|non|never|cannot|neither|nor|nicht|keine?[nmrs]?|pas|não|niet|geen|не)|n't"
    r"|\b(?:rather than|instead of|statt))(?: (?:an?|yet|be|been|found|considered|un|une|de|eine?))?[ _-]$"
    r"|\bno[ _-]$|\bno (?:longer|es|está) $|\b(?:un|anti|in|ex|semi|pseudo)-$|(?:不是?|非|没有?|未|无)$"
)
_DENIES_AFTER = re.compile(r"-(?:free|less)\b|では(?:ない|ありません)|じゃない|[이가] 아[니닙]")
_OFFERS = re.compile(rf"(?:^|\W)(?!of\b|o\b|か){OR}|或|[^\W\d]/[^\W\d]|\bmaybe\b.*\bmaybe\b")
_ADDRESS = re.compile(r"https?://\S+")
_LONGEST_HEDGE = 5  # words beside the expected ones; in a longer answer, an "or" is mostly about something else


@cache
def _token() -> re.Pattern[str]:
    return re.compile(
        rf"""
          (?: (?<![^\W{UNSPACED}_]) -[$€£¥]? )? (?: (?<![\w.]) [.,] )?
          (?: \d{{1,3}} (?:\ \d{{3}})+ (?!\d) | \d+ ) (?: (?:[-.,:/']|[eE][-+]?) \d+ )*
        | [〇零一二三四五六七八九十百千万亿億]+
        | (?<!\w) [A-Za-z]{{1,2}} - (?![\w-])  # a grade or a blood group
        | (?: (?<![^\s(=]) [-!] (?=[A-Za-z]\b) )? {LETTER}+ (?: '(?![sS]\b) {LETTER}+ )*
        | != | (?<=[\w)]) \ ?\*\ ? (?=[\d(]|[a-z]\b)
        | \S
        """,
        re.VERBOSE,
    )


def _is_decoration(character: str) -> bool:
    is_punctuation = unicodedata.category(character).startswith("P") or character == "`"
    return is_punctuation and character not in _MEANINGFUL_PUNCTUATION


class Wording:
    """A text as its words, its numbers by value with their signs, and its symbols."""

    def __init__(self, text: str, case_sensitive: bool = False) -> None:
        self.case_sensitive = case_sensitive
        self._text = _ARTICLE.sub("", without_latex(text))
        found = _token().finditer(self._text)
        self._found = [one for one in found if len(one[0]) > 1 or not _is_decoration(one[0])]
        self.tokens = [self._spelled(one[0]) for one in self._found] or text.split()

    def _spelled(self, token: str) -> str:
        if token[-1].isdigit() and not token.isdigit() and (amount := _AMOUNT.fullmatch(token)):
            return amount[1] + one_spelling(amount[2])
        return token.strip() if self.case_sensitive or token in _MILLI else token.strip().casefold()

    @cached_property
    def _joined(self) -> str:
        return f" {' '.join(self.tokens)} "

    def is_same(self, expected: str) -> bool:
        return self.tokens == _tokens(expected, self.case_sensitive) and _is_joined_alike(self._text, expected)

    def mentions(self, expected: str) -> bool:
        """Tells whether the expected words stand here in a row."""
        return f" {' '.join(_tokens(expected, self.case_sensitive))} " in self._joined

    def holds(self, expected: str) -> bool:
        """Tells whether the expected words stand here in a row, and are neither denied nor part of a longer name."""
        return self.mentions(expected) and (not self._found or any(self._affirmed(expected)))

    def _affirmed(self, expected: str) -> Iterator[bool]:
        wanted = _tokens(expected, self.case_sensitive)
        for place, token in enumerate(self.tokens):
            if token == wanted[0] and self.tokens[place : place + len(wanted)] == wanted:
                start, end = self._found[place].start(), self._found[place + len(wanted) - 1].end()
                before, after = self._text[max(0, start - 20) : start].lower(), self._text[end : end + 10].lower()
                in_a_name = re.search(r"[^\W_]_$", before) or re.match(r"_[^\W_]|\+\+|#(?!\w)", after)
                is_mixed = _MIXED.search(expected) and re.search("[a-z0-9]", before[-1:] + after[:1])  # H2O in H2O2
                goes_on = _DOTTED.fullmatch(expected) and re.match(
                    r"/\w" if "/" in expected else r"\.[a-z]", self._text[end : end + 2]
                )
                is_raised = after.startswith("^") and expected[0].isdigit()  # 5 m²; after a name, it is a footnote
                is_other = goes_on or is_raised or not _is_joined_alike(self._text[start:end], expected)
                is_denied = _DENIES_BEFORE.search(before) or _DENIES_AFTER.match(after)
                yield not (in_a_name or is_mixed or is_other or is_denied)

    def hedges_on(self, expected: str) -> bool:
        """Tells whether a short text offers the expected words as one of several, as "Graz or Linz" does."""
        is_short = len(self.tokens) <= 2 * len(_tokens(expected, self.case_sensitive)) + _LONGEST_HEDGE
        return (
            is_short
            and bool(_OFFERS.search(_ADDRESS.sub("", self._text.lower())))
            and not _OFFERS.search(expected.lower())
        )


def _is_joined_alike(given: str, expected: str) -> bool:
    """Tells whether the same words also have the same punctuation, where either text is a name such as `os.path`."""
    given, expected = given.strip(_AROUND_A_NAME), expected.strip(_AROUND_A_NAME)
    if _DOTTED.fullmatch(expected):
        return expected.casefold() in given.casefold()
    return not _DOTTED.fullmatch(given) or given.casefold() in expected.casefold().replace(". ", ".")


@lru_cache(maxsize=1024)
def _tokens(text: str, case_sensitive: bool) -> list[str]:
    return Wording(text, case_sensitive).tokens
