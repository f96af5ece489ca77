"""Whether the context bears out each claim of the answer."""

from typing import Any, ClassVar

from onrecord.domain.cases import Case, Role
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text
from onrecord.evaluators import scorer_errors
from onrecord.evaluators.base import Evaluator, Unscorable, in_range
from onrecord.evaluators.claims import ASSERTS_NOTHING, Claim, Question, find_claims
from onrecord.evaluators.cross_encoders import CrossEncoded, Reading
from onrecord.evaluators.doubt import LEXICAL, MODEL, Signs, graded, lexical_signs, to_blame, weighed
from onrecord.evaluators.entailment import Entailment, with_entailment
from onrecord.evaluators.judging import Judged, reply_form
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.support import lexical_support

# For a judge's verdicts:
LEAST_WORDS = 6  # a shorter claim weighs as this many words: it is a whole assertion all the same
HALVING = 25  # this many unsupported words halve the score, whatever their share of the answer


class _Groundedness(Evaluator):
    errors: ClassVar[tuple[float, float]] = (0.0, 0.0)  # of its two metrics

    @property
    def metrics(self) -> tuple[Metric, ...]:
        second = "hallucination" if self.name == "groundedness" else f"{self.name}_hallucination"
        return (
            Metric(name=self.name, measures="groundedness", error=self.errors[0]),
            Metric(name=second, direction="lower", measures="hallucination", error=self.errors[1]),
        )

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"context"})

    def both(self, score: float, hallucinated: bool) -> dict[str, float | None]:
        return {self.metrics[0].name: score, self.metrics[1].name: float(hallucinated)}

    def verdict(self, score: float, failed: dict[Claim, str | None], remark: str = "") -> Verdict:
        """Returns a verdict that lists the unsupported claims, each with what is wrong with it where that is known."""
        lines = [f"Unsupported: {claim.text}" + (f" ({why})" if why else "") for claim, why in failed.items()]
        places = [{"text": claim.text, "start": claim.start, "end": claim.end} for claim in failed]
        return Verdict(
            self.both(score, bool(failed)),
            "\n".join([*lines, remark]).strip() or None,
            {"unsupported": places} if failed else {},
        )

    def nothing_asserted(self) -> Verdict:
        return Verdict(self.both(0.0, False), ASSERTS_NOTHING)

    def doubted(self, checked: "Checked", signs: list[Signs], weights: Signs) -> Verdict:
        if not signs:
            return self.nothing_asserted()
        doubts = [weighed(own, weights) for own in signs]
        blamed, failed = to_blame(doubts), {}
        for place, (claim, support) in enumerate(checked.supports.items()):
            if place in blamed:
                by_model = "the model reads a contradiction" if signs[place].get("contradiction") else None
                failed[claim.wording] = support.why or by_model
        # An answer with no word of support must not outscore one that declines.
        has_support = any(support.level for support in checked.supports.values())
        return self.verdict(
            graded(signs, weights) if has_support or not failed else 0.0,
            {claim: failed[claim.wording] for claim in checked.claims if claim.wording in failed},
        )


def _claims(case: Case) -> list[Claim]:
    return find_claims(as_text(case.output), Question(case.question))


class Checked:
    """An answer's claims, checked against the words of its context."""

    def __init__(self, case: Case) -> None:
        self.question, self.context = Question(case.question), Passages(case.context)
        self.claims = find_claims(as_text(case.output), self.question)
        # A model that loops repeats one claim thousands of times.
        distinct = {claim.wording: claim for claim in self.claims}.values()
        supports = {claim: lexical_support(claim, self.question, self.context) for claim in distinct}
        explained = {claim: one for claim, one in supports.items() if one.contradicted or not self._leads_on(claim)}
        self.supports = explained or supports

    def _leads_on(self, claim: Claim) -> bool:
        """Tells whether a claim stands or falls with what follows it, as a yes or "The steps are:" does."""
        return claim.yes_or_no is not None or claim.wording.endswith(":") or self.question.is_only_introduced_by(claim)

    def signs(self) -> list[Signs]:
        return lexical_signs(list(self.supports.values()), of_records=self.context.is_of_records)

    def entailments(self) -> list[Entailment]:
        return [Entailment.of(claim, self.question, self.context) for claim in self.supports]


class LexicalGroundedness(_Groundedness):
    revision: ClassVar[int] = 2
    errors: ClassVar[tuple[float, float]] = scorer_errors.LEXICAL_GROUNDEDNESS

    def evaluate(self, case: Case) -> Verdict:
        checked = Checked(case)
        return self.doubted(checked, checked.signs(), LEXICAL)


class ModelGroundedness(CrossEncoded, _Groundedness):
    revision: ClassVar[int] = 3
    errors: ClassVar[tuple[float, float]] = scorer_errors.MODEL_GROUNDEDNESS
    default_model: ClassVar[str] = "cross-encoder/nli-deberta-v3-xsmall"

    def check_labels(self, labels: list[str]) -> None:
        if not {"entailment", "contradiction"} <= set(labels):
            raise BadInput(
                f"Groundedness needs a model with the labels entailment and contradiction, such as "
                f"{self.default_model}. {self.model.model} has {', '.join(labels[:5])}."
            )

    def read(self, case: Case) -> Reading:
        checked = Checked(case)
        checks = checked.entailments()
        return Reading(
            [pair for check in checks for pair in check.pairs],
            lambda outputs: self.doubted(checked, with_entailment(checked.signs(), checks, outputs), MODEL),
            lambda outputs: [pair for check in checks if (pair := check.converse(outputs))],
        )


class JudgedGroundedness(Judged, _Groundedness):
    revision: ClassVar[int] = 2

    def task(self) -> str:
        return (
            "Check each numbered claim of the answer against the context. A claim is supported if the context states "
            "it or it plainly follows. It is unsupported if any part of it is absent from the context or at odds "
            "with it, even if you know it to be true. Look closely at numbers, names and negations. Read a short "
            "answer, or a yes or no, together with the question.\n"
            "List the numbers of the unsupported claims. The score is the share of claims that are supported. "
            'If the answer does nothing but decline to answer, set "declines" to true.\n'
            + reply_form(more='"declines": <true or false>, "unsupported": [<numbers>], ')
        )

    def exhibits(self, case: Case) -> dict[str, Any] | Verdict:
        if not (claims := _claims(case)):
            return self.nothing_asserted()
        numbered = "\n".join(f"{number}. {claim.text}" for number, claim in enumerate(claims, 1))
        return {"question": case.question, "context": case.context, "answer": case.output, "claims": numbered}

    def conclude(self, case: Case, reply: dict[str, Any]) -> Verdict:
        score, remark = in_range(reply["score"], self.metrics[0]), as_text(reply.get("reason"))
        claims, listed = _claims(case), reply.get("unsupported")
        if reply.get("declines") is True and not listed:
            return self.nothing_asserted()
        if listed is None:
            if score not in (0, 1):  # some claim failed, and the judge did not say which
                return Verdict(self.both(score, True), remark or None)
            listed = [] if score else list(range(1, len(claims) + 1))
        if not isinstance(listed, list) or not all(type(one) is int and 1 <= one <= len(claims) for one in listed):
            raise Unscorable(f"The judge lists {listed!r:.80} as unsupported, and the claims are 1 to {len(claims)}.")
        if bool(listed) == (score == 1):
            raise Unscorable(f"The judge's score of {score:g} disagrees with its list of unsupported claims, {listed}.")
        sizes = [max(len(claim.words), LEAST_WORDS) for claim in claims]
        doubtful = sum(sizes[number - 1] for number in set(listed))
        # One invented fact barely moves a long answer's share, so the amount is counted too.
        amount = (1 - doubtful / sum(sizes)) * HALVING / (HALVING + doubtful)
        return self.verdict(amount, {claims[number - 1]: None for number in sorted(listed)}, remark)
