"""Whether the answer says what a reference says, in whatever words and at whatever length."""

import re
from functools import cache
from itertools import starmap
from typing import Any, ClassVar

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import is_blank
from onrecord.evaluators import scorer_errors
from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.base import Evaluator, references
from onrecord.evaluators.claims import ASSERTS_NOTHING, Claim, Question, find_claims
from onrecord.evaluators.conflicts import find_conflict
from onrecord.evaluators.expectations import Comparison, Expected, expects_calls
from onrecord.evaluators.findings import Finding, Fit
from onrecord.evaluators.judging import Judged, reply_form
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.script import plain
from onrecord.evaluators.support import CONTRADICTED, REPEATED, SUPPORTED, reply_support

REWORDED = 0.9  # all of a reference's words are there, but not as it has them
# What tells a name from its siblings, and is no word: Hepatitis A, Type I, C++.
_DESIGNATOR = re.compile(r"(?<=\w\w )[A-Z]$|\b[A-Z](?:\+\+|#)")
_CREDIT = {
    Fit.SILENT: 0.0,
    Fit.WRONG: 0.0,
    Fit.UNCLEAR: 0.25,
    Fit.PART: 0.25,
    Fit.AMONG_OTHERS: REWORDED,
    Fit.HELD: 1.0,
}


class _Correctness(Evaluator):
    error: ClassVar[float] = scorer_errors.CORRECTNESS

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (Metric(name=self.name, error=self.error),)

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})


class LexicalCorrectness(_Correctness):
    revision: ClassVar[int] = 2

    def reads_steps(self, case: Case) -> bool:
        return expects_calls(case.expected)

    def evaluate(self, case: Case) -> Verdict:
        comparison, question = Comparison(case), Question(case.question)
        findings = [(expected, comparison.find(expected)) for expected in comparison.acceptable()]
        if exact := next((finding for _, finding in findings if finding.fit == Fit.EXACT), None):
            return self.scored(1.0, exact.reason)

        @cache
        def claims_in(text: str) -> tuple[list[Claim], Passages]:
            claims = find_claims(text, question, with_headings=True)  # "Spain" as a heading, and then why
            return claims, Passages([claim.wording for claim in claims])

        def credit(expected: Expected, finding: Finding) -> tuple[float, str | None]:
            claims, said = claims_in(comparison.part_for(expected))
            if not claims and expected.kind in ("text", "number", "yes or no"):
                if _declines(comparison.said.text) and _declines(expected.text):
                    return 1.0, "The answer declines, as the reference does."
                return 0.0, ASSERTS_NOTHING
            is_in_words = expected.kind in ("text", "json", "yes or no") and finding.fit == Fit.SILENT
            if not (is_in_words or (expected.kind, finding.fit) == ("text", Fit.HELD)):
                return _CREDIT[finding.fit], finding.reason
            reference = Claim(expected.text, 0, len(expected.text))
            if expected.kind == "yes or no":  # "Floods are not covered" is a no to "Are floods covered?"
                implied = reply_support(expected.value, question, said).level
                return implied * REWORDED if implied > SUPPORTED else 0.0, finding.reason
            is_held = finding.fit == Fit.HELD and comparison.wording(" ".join(said.texts)).mentions(expected.text)
            score, why = _agreement(reference, claims, said, question, is_held)
            if score and not is_held and (lacking := _lacking_designator(expected.text, " ".join(said.texts))):
                score, why = min(score, CONTRADICTED), f"The answer lacks the reference's “{lacking}”."
            return score, " ".join(filter(None, [finding.reason, why])) or None

        return self.scored(*max(starmap(credit, findings), key=lambda pair: pair[0]))


def _declines(text: str) -> bool:
    return bool(known.DECLINING.search(plain(text)))


def _lacking_designator(reference: str, answer: str) -> str | None:
    for designator in _DESIGNATOR.findall(reference):
        spellings = "I|1|1st|(?i:one|first)" if designator == "I" else re.escape(designator)
        if not re.search(rf"(?<!\w)(?:{spellings})(?!\w)", answer):
            return str(designator)
    return None


def _agreement(
    reference: Claim, claims: list[Claim], said: Passages, question: Question, is_held: bool
) -> tuple[float, str | None]:
    """Checks the reference against the answer, as a claim is checked against its context."""
    wanted, given = reference.opening_reply, claims[0].opening_reply
    if wanted is not None and given is not None and (wanted != given or reference.yes_or_no is not None):
        return float(wanted == given), None
    weights = {word: REPEATED if word in question.words else 1 for word in reference.words}
    share = sum(weight for word, weight in weights.items() if word in said) / (sum(weights.values()) or 1)
    if weights and not share:
        return 0.0, None
    if find_conflict(reference, question, said):
        return share * CONTRADICTED, "The answer differs from the reference in a number or a negation."
    if weights.keys() <= question.words and len(weights) < len(question.words) and question.is_open:
        share *= len(weights) / len({word for claim in claims for word in claim.words} | weights.keys())
    elif is_held:
        return 1.0, None
    return share * REWORDED, None


class JudgedCorrectness(Judged, _Correctness):
    error: ClassVar[float] = 0.0

    def task(self) -> str:
        return (
            "Judge whether the answer is correct, taking the references as the truth. Each reference is acceptable "
            "by itself. Wording, language and added detail do not matter, unless the detail is at odds with the "
            "reference. Give 1 if the answer says what a reference says, and about 0.5 if it says only a part of it. "
            "Give 0 if it says something else, offers several answers without choosing, or declines where the "
            "references do not.\n" + reply_form()
        )

    def exhibits(self, case: Case) -> dict[str, Any] | Verdict:
        expected = {f"reference-{number}": text for number, text in enumerate(references(case), 1)}
        if is_blank(case.output):
            return self.scored(0.0, ASSERTS_NOTHING)
        return {"question": case.question, **expected, "answer": case.output}
