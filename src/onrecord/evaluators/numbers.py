"""Compares an answer with an expected number, by value."""

import re
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.final_answers import OR
from onrecord.evaluators.findings import Finding, Fit, taken
from onrecord.evaluators.hedges import ONLY_A_BOUND, is_mere_bound
from onrecord.evaluators.notation import without_latex
from onrecord.evaluators.numerals import Numeral, numerals, uses_decimal_comma
from onrecord.evaluators.reading import Said

_AROUND = " \n.!。\"'()"
_LEAD = re.compile(
    r"""[\s"'(]*(?:[a-z] ?= ?|(?:exactly|about|approximately|USD|EUR|GBP|CHF|US) ?|≈ ?)?""", re.IGNORECASE
)
_UNIT = re.compile(
    r"(?:°[CF]?|[kcm]?[mgl]|[hs]|min|[kmgt]b|[\u3041-\u9fff가-힣]{1,3})?"
    r"((?: [^\W\d_][^\W\d_]+(?:/\w+|\^\d)?| [mgslh]){0,3})",
    re.IGNORECASE,
)
_NO_UNIT = known.FUNCTION_WORDS - {"per", "s", "m"} | known.NEGATORS | {"maybe", "plus", "squared", "wrong"}
_OPERATOR_BEFORE = re.compile(
    r"(?:[\d)a-z] ?[*^/]|[\d)] ?\+|\b[a-z] \+|(?:[\d)]|\b[a-z]) -|\d x"
    r"|[√±]\(?|\\frac\{|\}\{|\b(?:sqrt|ln|sin|cos|tan|exp)\(|\\(?:log|ln|sin|cos|tan)[_({]?|\^\(?) ?$"
)
_OPERATOR_AFTER = re.compile(
    r" ?[*^] ?[-\w($]| ?/ ?[\d(π]|/[abnxyz]\b| ?\+ ?(?:[\d($]|[a-z]\b)| [-x] \$?\d| ?[π√]|[a-fijnp-rt-z]\b|_"
)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|never|nicht|pas|no es|не|(?:more|less|fewer|greater|mehr|weniger) (?:than|als)|rather than|instead of"
    r"|plus de|moins de|más de|menos de)|n't(?: be)?|不是|!=|[<>]=?) ?$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"\+| or (?:more|less|fewer)\b| is (?:wrong|incorrect|not (?:right|correct))| ?ではな", re.IGNORECASE
)
_MAYBE = r"(?:maybe|perhaps|possibly|(?:but )?(?:it )?(?:could|might|may) (?:also )?be)"
_ALTERNATIVES = re.compile(
    rf"(?: [^\W\d]+)??[ ,.(]*(?:(?!of )(?:{OR})(?:,? {_MAYBE})?|{_MAYBE}) ?(?:[a-z] ?= ?)?| ?[-~] ?| (?:to|bis|à) ",
    re.IGNORECASE,
)
_ONLY_SEPARATES = re.compile(r"(?:[\s,;/.&]|and|und|et)*")
_LIST_MARK = re.compile(r"^ *(?:step )?(\d{1,2})[.):] +\S", re.IGNORECASE | re.MULTILINE)
_CALCULATES = re.compile(r"[\d)] ?[-+*/x] ?[$(]?\d[^\n=]{0,60}= ?[-$]*\d")
_SENTENCE_END = re.compile(r"[.!?] |[\n。]")
_ASKS_PERCENT = re.compile(r"%|percent|prozent|pourcent|porcent|процент|百分", re.IGNORECASE)
_OPENING = 20  # characters before a number that can change what it means


def number_in(text: str, question: str = "") -> Numeral | None:
    """Returns the number that a label is, or None if it is something else."""
    if len(text) > 500 or not re.search(r"[\d¼-¾⅐-⅞]", text):
        return None
    text = without_latex(text).removesuffix(".")
    # Programs write 3.142 in every language, so a point groups digits only where a decimal would not end so.
    decimal_comma = ("," in text or text.endswith("0")) and uses_decimal_comma(question)
    first = next(numerals(text, decimal_comma), None)
    return first if first and first.value is not None and (first.start, first.end) == (0, len(text)) else None


class Numbers:
    """The numbers that an answer gives."""

    def __init__(self, said: Said, question: str, context: str) -> None:
        self.context = context
        self.question, self.decimal_comma = question, uses_decimal_comma(f"{question[-1000:]} {said.text}")
        self.is_marked = bool(said.final) and any(numerals(without_latex(said.final or ""), self.decimal_comma))
        self.text = without_latex((said.final or "") if self.is_marked else said.conclusion)
        marks = [mark.start(1) for mark in _LIST_MARK.finditer(self.text)]
        listing = set(marks) if len(marks) > 1 else set()
        found = [one for one in numerals(self.text, self.decimal_comma) if one.start not in listing]
        is_bare = len(found) == 1 and len(self.text) < 40
        # Beside digits, and in a sentence, "one" is mostly no number.
        self.all = [one for one in found if is_bare or not (one.in_words and one.value == 1)]

    @cached_property
    def asserted(self) -> list[Numeral]:
        """Returns the numbers that are neither an operand, nor denied, nor a mere bound."""

        def is_asserted(one: Numeral) -> bool:
            start = max(0, one.start - _OPENING)
            return not any(
                before.search(self.text, start, one.start) or after.match(self.text, one.end)
                for before, after in ((_OPERATOR_BEFORE, _OPERATOR_AFTER), (_DENIED_BEFORE, _DENIED_AFTER))
            )

        return list(filter(is_asserted, self.all))

    @cached_property
    def hedged(self) -> set[Numeral]:
        """Returns the numbers that are offered as alternatives, as a range, or in a bare list."""
        pairs = [(one, other) for one, other in pairwise(self.all) if _amount(one) != _amount(other)]
        lists = all(_ONLY_SEPARATES.fullmatch(self.text, one.end, other.start) for one, other in pairs)
        lists &= self.is_marked or bool(pairs and not self.text[: self.all[0].start].strip(_AROUND + "[{"))
        return {
            numeral
            for one, other in pairs
            if lists
            or _ALTERNATIVES.fullmatch(self.text, one.end, other.start)
            or self.text.lower().endswith(("between ", "zwischen ", "entre "), 0, one.start)
            for numeral in (one, other)
        }

    @cached_property
    def new(self) -> list[Numeral]:
        """Returns the asserted numbers that the question did not supply."""
        given = {one.value for one in numerals(without_latex(self.question), self.decimal_comma)}
        return [one for one in self.asserted if one.value not in given]

    @cached_property
    def results(self) -> list[Numeral]:
        """Returns what a calculation ends in: the numbers of its last sentence that has any, after its last `=`."""
        last = self.asserted[-1].start
        opening = max((end.end() for end in _SENTENCE_END.finditer(self.text, 0, last)), default=0)
        opening = max(opening, self.text.rfind("=", 0, last))
        return [one for one in self.asserted if one.start >= opening]

    def compare(self, wanted: Numeral) -> Finding:
        if not self.all:
            return Finding(Fit.SILENT, "The answer gives no number.")
        if not (same := [one for one in self.asserted if self._equal(one, wanted)]):
            return self._miss(wanted)
        if any(one in self.hedged for one in same):
            return Finding(Fit.UNCLEAR, taken(self.text, "It gives several numbers, and chooses none."))
        if all(is_mere_bound(self.text, one.start, self.question, self.context) for one in same):
            return Finding(Fit.UNCLEAR, taken(self.text, ONLY_A_BOUND))
        first, written = same[0], self.text[same[0].start : same[0].end]
        if self._is_all_that_is_said(first):
            return Finding(Fit.EXACT, taken(written) if self.is_marked else None)
        calculates = _CALCULATES.search(self.text)
        rivals = self.results if calculates else self.asserted
        if calculates and not set(same) & set(rivals):
            return Finding(Fit.UNCLEAR, self._taken(rivals, f"{written} is only a step on the way."))
        is_alone = all(self._equal(one, wanted) for one in set(rivals) & set(self.new))
        if self.is_marked and _LEAD.fullmatch(self.text, 0, rivals[0].start) and " and " not in self.text:
            return Finding(Fit.EXACT if rivals[0] in same else Fit.WRONG, self._taken(rivals[:1]))
        if self.is_marked and is_alone:
            return Finding(Fit.EXACT, taken(written))
        if is_alone:
            return Finding(Fit.HELD, f"The answer holds {written}, and says more.")
        if not set(same) & set(self.new):
            return Finding(Fit.UNCLEAR, self._taken(self.new, f"{written} only repeats the question."))
        return Finding(Fit.AMONG_OTHERS, f"The answer holds {written} among other numbers.")

    def _miss(self, wanted: Numeral) -> Finding:
        for one in self.asserted:
            if one.other_value == wanted.value:
                return Finding(Fit.UNCLEAR, self._taken([one], "Its comma or point can be read in two ways."))
            if one.value == wanted.value and {one.unit, wanted.unit} == {"%", ""}:
                return Finding(Fit.UNCLEAR, self._taken([one], "Only one of the two numbers is a percentage."))
        if not self.asserted:
            return Finding(Fit.WRONG, taken(self.text, "It does not come to one number."))
        return Finding(
            Fit.WRONG, self._taken(self.results if _CALCULATES.search(self.text) else self.new or self.asserted)
        )

    def _taken(self, numbers: list[Numeral], remark: str = "") -> str:
        return taken(", ".join(self.text[one.start : one.end] for one in numbers[:12]), remark)

    def _equal(self, one: Numeral, wanted: Numeral) -> bool:
        units = {one.unit, wanted.unit}
        if len(units - {""}) > 1:
            return False
        in_percent = units == {"%", ""} and one.value == wanted.value and _ASKS_PERCENT.search(self.question)
        return _amount(one) == _amount(wanted) or bool(in_percent)

    def _is_all_that_is_said(self, one: Numeral) -> bool:
        """Tells whether the text is this number, perhaps with a unit."""
        unit = _UNIT.fullmatch(self.text[one.end :].rstrip(_AROUND))
        return bool(unit and _LEAD.fullmatch(self.text, 0, one.start) and _NO_UNIT.isdisjoint(unit[1].lower().split()))


def _amount(one: Numeral) -> Fraction | None:
    return one.value / 100 if one.unit == "%" and one.value else one.value
