"""Whether the context bears out each claim of the answer."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text
from onrecord.evaluators.base import Evaluator
from onrecord.evaluators.claims import Claim, find_claims
from onrecord.evaluators.evidence import SUPPORTED, Evidence, Support


class _Groundedness(Evaluator):
    @property
    def metrics(self) -> tuple[Metric, ...]:
        second = "hallucination" if self.name == "groundedness" else f"{self.name}_hallucination"
        return (
            Metric(name=self.name, measures="groundedness"),
            Metric(name=second, direction="lower", measures="hallucination"),
        )

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"context"})

    def verdict(self, score: float, unsupported: Sequence[Claim], reason: str | None) -> Verdict:
        grounded, hallucinated = (metric.name for metric in self.metrics)
        details = {"unsupported": [asdict(claim) for claim in unsupported]} if unsupported else {}
        return Verdict({grounded: score, hallucinated: float(bool(unsupported))}, reason, details)


class LexicalGroundedness(_Groundedness):
    def evaluate(self, case: Case) -> Verdict:
        question = as_text(case.question)
        claims = find_claims(as_text(case.output), question)
        if not claims:
            return self.verdict(0.0, [], "The answer asserts nothing.")
        evidence = Evidence(case.context)
        supports = [evidence.support(claim, question) for claim in claims]
        levels = [support.level for support in supports]
        failed = {c: s for c, s in zip(claims, supports, strict=True) if s.level < SUPPORTED}
        reason = "\n".join(_complaint(claim, support) for claim, support in failed.items())
        # In a long answer, one invented fact would barely move the mean.
        return self.verdict((fmean(levels) + min(levels)) / 2, list(failed), reason or None)


def _complaint(claim: Claim, support: Support) -> str:
    return f"Unsupported: {claim.text}" + (f" ({support.conflict})" if support.conflict else "")
