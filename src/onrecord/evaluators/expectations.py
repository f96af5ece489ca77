"""Compares an answer with each expected value by what that value is, such as JSON, an option, a number or code."""

import re
from functools import cached_property
from typing import Any, Literal, NamedTuple

from onrecord.domain.cases import Case
from onrecord.domain.thinking import without_thinking
from onrecord.domain.values import as_text, is_blank, is_number
from onrecord.evaluators.base import Unscorable
from onrecord.evaluators.calls import Call, calls_among, calls_made
from onrecord.evaluators.citations import names_a_source
from onrecord.evaluators.findings import Finding, Fit, taken
from onrecord.evaluators.hedges import ONLY_A_BOUND, is_mere_bound, listing_of
from onrecord.evaluators.notation import after_symbols, goes_on, is_symbolic, symbols, without_latex
from onrecord.evaluators.numbers import Numbers, number_in
from onrecord.evaluators.numerals import Numeral
from onrecord.evaluators.options import Choice, Options, choice_in, labels_meant, number_chosen, options_of
from onrecord.evaluators.phrases import Wording
from onrecord.evaluators.reading import Said, without_markup
from onrecord.evaluators.structures import compare_calls, compare_fields
from onrecord.evaluators.yes_no import is_also_a_name, meaning_of, replies_in

Kind = Literal["calls", "json", "option", "yes or no", "number", "code", "text"]
_LONGEST_SHORT_ANSWER = 8  # words; a longer expected text is looked for in all of the answer, and not only its end
_LITERAL = re.compile(r"0\d+|[a-z]")  # a name such as 007, or a variable
_AMOUNT = re.compile(r"[$€£¥]?\d+")
_VERSION = re.compile(r"\d+\.\d+")
_MAY_BE_JSON = re.compile(r"\s*[`{\[]")


class Expected(NamedTuple):
    kind: Kind
    text: str
    value: Any = None


def structure_of(expected: Any) -> Any:
    """Returns the object or list that an expected value is or spells, or None."""
    return Said(expected).value if not isinstance(expected, str) or _MAY_BE_JSON.match(expected) else None


def expects_calls(expected: Any) -> bool:
    value = structure_of(expected)
    return value is not None and any(calls_among(one) for one in [value, *(value if isinstance(value, list) else [])])


class Comparison:
    """One answer beside the values that are expected of it."""

    def __init__(self, case: Case, *, case_sensitive: bool = False) -> None:
        self.case, self.case_sensitive = case, case_sensitive
        self.said, self.question = Said(case.output), as_text(case.question)
        self._wordings: dict[str, Wording] = {}

    def acceptable(self) -> list[Expected]:
        """Returns the acceptable answers. A list is one value if it holds tool calls, or if the answer is a list."""
        expected = without_thinking(self.case.expected)
        if is_blank(expected):
            raise Unscorable("The case has no expected answer.")
        if not isinstance(expected, list | tuple) or (
            calls_among(expected) and not any(isinstance(one, list) for one in expected)
        ):
            listed = [expected]
        elif isinstance(self.said.value, list | tuple):
            listed = [expected, *(one for one in expected if isinstance(structure_of(one), list))]
        else:
            listed = [one for one in expected if not is_blank(one)]
        finals = [Said(one).closing_answer for one in listed if isinstance(one, str) and len(one) > 8]
        return list(map(self.read, [*listed, *filter(None, finals)]))

    def read(self, expected: Any) -> Expected:
        """Says what kind of value is expected."""
        text = as_text(expected).strip()
        if (value := structure_of(expected)) is not None:
            return Expected("calls", text, calls) if (calls := calls_among(value)) else Expected("json", text, value)
        bare = without_markup(text) if "`" in text or "*" in text else text
        if labels := labels_meant(bare, self.options):
            return Expected("option", bare, labels)
        if (meaning := meaning_of(bare)) is not None:
            return Expected("yes or no", bare, meaning)
        if _LITERAL.fullmatch(bare) or (_VERSION.fullmatch(bare) and "version" in self.question.lower()):
            return Expected("code", bare)
        if number := number_in(bare, "" if is_number(expected) else self.question):
            return Expected("number", bare, number)
        return Expected("code" if is_symbolic(bare) else "text", bare)

    def find(self, expected: Expected) -> Finding:
        if self.said.whole == expected.text and expected.kind != "calls":
            return Finding(Fit.EXACT)
        match expected.kind:
            case "calls":
                return self._calls(expected.value)
            case "json":
                return self._json(expected.value)
            case "option":
                return self._option(expected)
            case "yes or no":
                return self._yes_or_no(expected)
            case "number":
                return self._number(expected.value)
            case "code":
                return self._code(expected.text)
        return self._text(expected.text)

    def best(self) -> Finding:
        return max(map(self.find, self.acceptable()), key=lambda finding: finding.fit)

    @cached_property
    def options(self) -> Options:
        return options_of(self.question, self.case.input)

    @cached_property
    def choice(self) -> Choice | None:
        return choice_in(self.said, self.options, self.question)

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self.said, self.question, self._context)

    @cached_property
    def _context(self) -> str:
        return as_text(self.case.context)

    def _calls(self, wanted: list[Call]) -> Finding:
        made = calls_made(self.case.steps) or self.said.calls or []
        share, reason = compare_calls(made, wanted, in_order=False, case_sensitive=self.case_sensitive)
        if share == 1:
            return Finding(Fit.EXACT, reason)
        all_made = len(made) > len(wanted) and share >= len(wanted) / len(made)
        return Finding(Fit.PART if all_made else Fit.WRONG, reason)

    def _json(self, wanted: Any) -> Finding:
        given, reason = self.said.structure_like(wanted)
        if given is None:
            return Finding(Fit.WRONG if self.said.values or "{" in self.said.text else Fit.SILENT, reason)
        fields = compare_fields(given, wanted, self.case_sensitive)
        fit = Fit.WRONG if fields.wrong else Fit.HELD if fields.extra else Fit.EXACT
        return Finding(fit, " ".join(filter(None, [reason, fields.describe()])) or None)

    def _option(self, expected: Expected) -> Finding:
        if (choice := self.choice) is None:
            number = number_in(self.options.get(min(expected.value), "")) if len(expected.value) == 1 else None
            return self._number(number) if number else Finding(Fit.WRONG, "The answer chooses no option.")
        chosen = (" or " if choice.hedged else ", ").join(sorted(choice.labels))
        if choice.labels == expected.value and not choice.hedged:
            is_miscased = self.case_sensitive and not self.options and expected.text not in self.said.text
            return Finding(Fit.WRONG if is_miscased else Fit.EXACT if choice.is_stated else Fit.HELD, taken(chosen))
        if choice.labels >= expected.value:
            return Finding(Fit.UNCLEAR, taken(chosen, "It does not settle on the expected option."))
        return Finding(Fit.WRONG, taken(chosen))

    def _yes_or_no(self, expected: Expected) -> Finding:
        replies, wanted = replies_in(self.said), expected.value
        if not replies and is_also_a_name(expected.text) and (as_name := self._text(expected.text)).fit:
            return as_name
        if len(replies) != 1:
            both = Finding(Fit.UNCLEAR, "The answer does not settle on yes or no.")
            return both if replies else Finding(Fit.SILENT, "The answer says neither yes nor no.")
        return Finding(Fit.EXACT if wanted in replies else Fit.WRONG, taken("yes" if True in replies else "no"))

    def _number(self, wanted: Numeral) -> Finding:
        if str(wanted.value) == number_chosen(self.said.final or self.said.text, self.question):
            return Finding(Fit.EXACT, taken(str(wanted.value)))
        return self._numbers.compare(wanted)

    def _code(self, expected: str) -> Finding:
        said, wanted = self._as_code, symbols(expected, self.case_sensitive)
        only_block = said.blocks[0] if len(set(said.blocks)) == 1 and not said.final else None
        for text in filter(None, (said.text, said.final, only_block, said.whole)):
            if symbols(text, self.case_sensitive) == wanted:
                return Finding(Fit.EXACT, None if text in (said.text, said.whole) else taken(text))
        if (rest := after_symbols(symbols(said.conclusion, self.case_sensitive), wanted)) is None:
            return Finding(
                Fit.WRONG, taken(said.final or only_block or said.text, "Its symbols are not the expected ones.")
            )
        if self.wording(said.final or said.text).hedges_on(expected):
            return Finding(Fit.UNCLEAR, taken(said.final or said.text, "It offers more than one."))
        if goes_on(rest):
            return Finding(Fit.PART, "The expected code is only a part of the answer's.")
        return Finding(Fit.HELD, "The answer holds what is expected, and says more.")

    def _text(self, expected: str) -> Finding:
        said = self.said
        note = said.final and taken(said.final)
        if self.wording(said.text).is_same(expected):
            return Finding(Fit.EXACT)
        if said.final and any(self.wording(text).is_same(expected) for text in (said.final, said.final_phrase)):
            return Finding(Fit.EXACT, note)
        wording = self.wording(self.part_for(Expected("text", expected)))
        if not wording.mentions(expected):
            return Finding(Fit.SILENT, note)
        if not wording.holds(expected):
            return Finding(Fit.WRONG, "The answer has the expected words only in a denial or in a longer name.")
        if self.wording(said.final or said.text).hedges_on(expected):
            return Finding(Fit.UNCLEAR, taken(said.final or said.text, "It offers more than one."))
        return self._unsettled(expected) or Finding(Fit.HELD, note)

    def _unsettled(self, expected: str) -> Finding | None:
        """Returns a finding if the answer has the expected words only as a bound, or among rivals."""
        text = without_latex(self.part_for(Expected("text", expected)))
        if amount := _AMOUNT.match(expected):
            places = [found.start() for found in re.finditer(rf"(?<![\d.,]){re.escape(amount[0])}(?!\d)", text)]
            if places and all(is_mere_bound(text, place, self.question, self._context) for place in places):
                return Finding(Fit.UNCLEAR, taken(text, ONLY_A_BOUND))
        labels = self.case.expected if isinstance(self.case.expected, list | tuple) else [expected]
        listing = listing_of(
            text,
            self.question,
            names_it=lambda part: Wording(part).mentions(expected),
            is_acceptable=lambda item: any(map(Wording(item).mentions, [expected, *map(as_text, labels)])),
        )
        if listing == "guesses":
            return Finding(Fit.UNCLEAR, taken(text, "It offers more than one."))
        return Finding(Fit.PART, "The expected words are only one item of a list.") if listing else None

    def part_for(self, expected: Expected) -> str:
        """Returns the part of the answer in which an expected value is looked for."""
        said = self._as_code if expected.kind in ("code", "json") else self.said
        if expected.kind == "text" and said.whole != said.text and names_a_source(expected.text):
            return said.whole
        return said.conclusion if len(expected.text.split()) <= _LONGEST_SHORT_ANSWER else said.text

    @cached_property
    def _as_code(self) -> Said:
        return Said(self.case.output, is_code=True)

    def wording(self, text: str) -> Wording:
        if text not in self._wordings:
            self._wordings[text] = Wording(text, self.case_sensitive)
        return self._wordings[text]
