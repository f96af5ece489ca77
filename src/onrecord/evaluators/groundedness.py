"""Whether the context bears out each claim of the answer."""

from dataclasses import asdict
from typing import Any, ClassVar

from onrecord.domain.cases import Case, Role
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text
from onrecord.evaluators import scorer_errors
from onrecord.evaluators.base import Evaluator, Unscorable, in_range
from onrecord.evaluators.claims import ASSERTS_NOTHING, Claim, Question, find_claims
from onrecord.evaluators.cross_encoders import CrossEncoded, Reading
from onrecord.evaluators.entailment import Entailment
from onrecord.evaluators.judging import Judged, reply_form
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.support import SUPPORTED, Support, lexical_support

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

    def verdict(self, supports: dict[Claim, Support], remark: str = "") -> Verdict:
        if not supports:
            return Verdict(self.both(0.0, False), ASSERTS_NOTHING)
        sized = [(max(len(claim.words), LEAST_WORDS), _credit(support.level)) for claim, support in supports.items()]
        share = sum(size * credit for size, credit in sized) / sum(size for size, _ in sized)
        # One invented fact barely moves a long answer's share, so it is counted too. Squaring spares paraphrase.
        doubtful_words = sum(size * (1 - credit) ** 2 for size, credit in sized)
        failed = {claim: support for claim, support in supports.items() if support.level < SUPPORTED}
        lines = [f"Unsupported: {claim.text}" + (f" ({one.why})" if one.why else "") for claim, one in failed.items()]
        return Verdict(
            self.both(share * HALVING / (HALVING + doubtful_words), bool(failed)),
            "\n".join([*lines, remark]).strip() or None,
            {"unsupported": [asdict(claim) for claim in failed]} if failed else {},
        )


def _credit(level: float) -> float:
    """Maps support to credit by an S-curve, so that a faithful paraphrase earns nearly as much as a quotation."""
    return level**2 / (level**2 + (1 - level) ** 2)


def _claims(case: Case) -> list[Claim]:
    return find_claims(as_text(case.output), Question(case.question))


def _by_words(case: Case) -> tuple[dict[Claim, Support], Question, Passages]:
    question, context = Question(case.question), Passages(case.context)
    claims = find_claims(as_text(case.output), question)
    distinct = {claim.text: claim for claim in claims}  # a model that loops repeats one claim thousands of times
    by_text = {text: lexical_support(claim, question, context) for text, claim in distinct.items()}
    supports = {claim: by_text[claim.text] for claim in claims}
    # A yes, a no or "The steps are:" stands or falls with what follows it, unless the context contradicts it.
    explained = {
        claim: one
        for claim, one in supports.items()
        if one.contradicted
        or not (claim.yes_or_no is not None or claim.text.endswith(":") or question.is_only_introduced_by(claim))
    }
    return explained or supports, question, context


class LexicalGroundedness(_Groundedness):
    revision: ClassVar[int] = 2
    errors: ClassVar[tuple[float, float]] = scorer_errors.LEXICAL_GROUNDEDNESS

    def evaluate(self, case: Case) -> Verdict:
        return self.verdict(_by_words(case)[0])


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
        supports, question, context = _by_words(case)
        checks = [Entailment.of(claim, lexical, question, context) for claim, lexical in supports.items()]
        return Reading(
            [pair for check in checks for pair in check.pairs],
            lambda outputs: self.verdict({check.claim: check.support(outputs) for check in checks}),
            lambda outputs: [pair for check in checks if (pair := check.converse(outputs))],
        )


class JudgedGroundedness(Judged, _Groundedness):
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
            return self.verdict({})
        numbered = "\n".join(f"{number}. {claim.text}" for number, claim in enumerate(claims, 1))
        return {"question": case.question, "context": case.context, "answer": case.output, "claims": numbered}

    def conclude(self, case: Case, reply: dict[str, Any]) -> Verdict:
        score, remark = in_range(reply["score"], self.metrics[0]), as_text(reply.get("reason"))
        claims, listed = _claims(case), reply.get("unsupported")
        if reply.get("declines") is True and not listed:
            return self.verdict({})
        if listed is None:
            if score not in (0, 1):  # some claim failed, and the judge did not say which
                return Verdict(self.both(score, True), remark or None)
            listed = [] if score else list(range(1, len(claims) + 1))
        if not isinstance(listed, list) or not all(type(one) is int and 1 <= one <= len(claims) for one in listed):
            raise Unscorable(f"The judge lists {listed!r:.80} as unsupported, and the claims are 1 to {len(claims)}.")
        if bool(listed) == (score == 1):
            raise Unscorable(f"The judge's score of {score:g} disagrees with its list of unsupported claims, {listed}.")
        return self.verdict({claim: Support(float(n not in listed)) for n, claim in enumerate(claims, 1)}, remark)
