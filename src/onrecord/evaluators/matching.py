"""Evaluators that compare the answer with the expected one."""

from collections import Counter
from typing import ClassVar

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Verdict
from onrecord.domain.thinking import without_thinking
from onrecord.domain.values import as_text, canonical
from onrecord.evaluators.base import Evaluator, references
from onrecord.evaluators.expectations import Comparison, expects_calls
from onrecord.evaluators.findings import Fit, taken
from onrecord.evaluators.reading import Said


class _Match(Evaluator):
    """Scores the answer against each acceptable answer, and keeps the best."""

    revision: ClassVar[int] = 2
    case_sensitive: bool = False
    strict: bool = False  # compare the text as it is

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})

    def fits(self, case: Case, least: Fit) -> Verdict:
        finding = Comparison(case, case_sensitive=self.case_sensitive).best()
        return self.scored(finding.fit >= least, finding.reason)


class ExactMatch(_Match):
    def reads_steps(self, case: Case) -> bool:
        return expects_calls(case.expected)

    def evaluate(self, case: Case) -> Verdict:
        if self.strict:
            return self.scored(as_text(case.output) in references(case))
        is_verbatim = isinstance(case.output, str) and case.output == case.expected and case.output.strip()
        return self.scored(1.0) if is_verbatim else self.fits(case, Fit.EXACT)


class Contains(ExactMatch):
    def evaluate(self, case: Case) -> Verdict:
        if self.strict:
            return self.scored(any(expected in as_text(case.output) for expected in references(case)))
        return self.fits(case, Fit.PART)


class TokenF1(_Match):
    def evaluate(self, case: Case) -> Verdict:
        if self.strict:
            return self.scored(max(_f1(as_text(case.output).split(), one.split()) for one in references(case)))
        comparison = Comparison(case, case_sensitive=self.case_sensitive)
        final, scores = comparison.said.final, []
        for expected in comparison.acceptable():
            wanted = comparison.wording(expected.text).tokens
            texts = filter(None, (final, comparison.part_for(expected)))
            share = max((_f1(comparison.wording(text).tokens, wanted) for text in texts), default=0.0)
            scores.append(1.0 if comparison.said.whole == expected.text else share)
        return self.scored(max(scores), final and taken(final))


def _f1(given: list[str], wanted: list[str]) -> float:
    shared = (Counter(given) & Counter(wanted)).total()
    return shared and 2 * shared / (len(given) + len(wanted))


class Decision(Evaluator):
    """Scores 1 if the output is the very value that is expected. A list is one value here, and so is null.

    A model's text is read as the value that it spells. A label keeps its letter case, since code acts on it.
    """

    revision: ClassVar[int] = 2

    def reads_steps(self, case: Case) -> bool:
        return expects_calls(case.expected)

    def evaluate(self, case: Case) -> Verdict:
        expected = without_thinking(case.expected)
        if canonical(case.output) == canonical(expected):
            return self.scored(1.0)
        comparison = Comparison(case, case_sensitive=True)
        said, wanted = comparison.said, comparison.read(Said(expected).closing_answer or expected)
        if expected is None:
            return self.scored(said.text == "null")
        if wanted.kind != "text":
            finding = comparison.find(wanted)
            return self.scored(finding.fit == Fit.EXACT, finding.reason)
        spellings = [text.removesuffix(".").strip('"') for text in (said.text, said.final, said.final_phrase) if text]
        return self.scored(wanted.text.removesuffix(".") in spellings, said.final and taken(said.final))
