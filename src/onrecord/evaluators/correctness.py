"""Whether the answer says what a reference says, in whatever words and at whatever length."""

from typing import Any, ClassVar

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text, is_blank
from onrecord.evaluators import scorer_errors
from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.base import Evaluator, references
from onrecord.evaluators.claims import ASSERTS_NOTHING, Claim, Question, find_claims
from onrecord.evaluators.conflicts import find_conflict
from onrecord.evaluators.judging import Judged, reply_form
from onrecord.evaluators.matching import Contains, tokens
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.script import plain
from onrecord.evaluators.support import CONTRADICTED, REPEATED, SUPPORTED, reply_support

REWORDED = 0.9  # all of a reference's words are there, but not as it has them
_CONTAINS = Contains.model_construct(name="contains")


class _Correctness(Evaluator):
    error: ClassVar[float] = scorer_errors.CORRECTNESS

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (Metric(name=self.name, error=self.error),)

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})


class LexicalCorrectness(_Correctness):
    def evaluate(self, case: Case) -> Verdict:
        answer, question, expected = as_text(case.output), Question(case.question), references(case)
        if any(tokens(answer.casefold()) == tokens(reference.casefold()) for reference in expected):
            return self.scored(1.0)
        if not (claims := find_claims(answer, question, with_headings=True)):  # "**Spain**", and then why
            if _declines(answer) and any(map(_declines, expected)):
                return self.scored(1.0, "The answer declines, as the reference does.")
            return self.scored(0.0, ASSERTS_NOTHING)
        said = Passages([claim.wording for claim in claims])
        found = (_agreement(Claim(text, 0, len(text)), claims, said, question) for text in expected)
        return self.scored(*max(found, key=lambda pair: pair[0]))


def _declines(text: str) -> bool:
    return bool(known.DECLINING.search(plain(text)))


def _agreement(reference: Claim, claims: list[Claim], said: Passages, question: Question) -> tuple[float, str | None]:
    """Checks the reference against the answer, as a claim is checked against its context."""
    wanted, given = reference.opening_reply, claims[0].opening_reply
    if wanted is not None and given is not None and (wanted != given or reference.yes_or_no is not None):
        return float(wanted == given), None
    if reference.yes_or_no is not None:  # "Floods are not covered" is a no to "Are floods covered?"
        implied = reply_support(reference.yes_or_no, question, said).level
        return implied * REWORDED if implied > SUPPORTED else 0.0, "The answer does not open with yes or no."
    weights = {word: REPEATED if word in question.words else 1 for word in reference.words}
    share = sum(weight for word, weight in weights.items() if word in said) / (sum(weights.values()) or 1)
    if weights and not share:
        return 0.0, None
    if find_conflict(reference, question, said):
        return share * CONTRADICTED, "The answer differs from the reference in a number or a negation."
    if weights.keys() <= question.words and len(weights) < len(question.words) and question.is_open:
        share *= len(weights) / len({word for claim in claims for word in claim.words} | weights.keys())
    elif _CONTAINS.compare(" ".join(said.texts), reference.text):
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
