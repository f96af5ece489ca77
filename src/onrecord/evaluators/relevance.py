"""Whether the answer addresses the question."""

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text
from onrecord.evaluators.base import Evaluator
from onrecord.evaluators.claims import find_claims
from onrecord.evaluators.words import content_words


class LexicalRelevance(Evaluator):
    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (Metric(name=self.name, measures="answer_relevance"),)

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"question"})

    def evaluate(self, case: Case) -> Verdict:
        question = as_text(case.question)
        claims = find_claims(as_text(case.output), question)
        if not claims:
            return self.scored(0, "The answer asserts nothing.")
        asked = set(content_words(question))
        said = {word for claim in claims for word in content_words(claim.wording)}
        share = len(asked & said) / max(len(asked), 1)
        return self.scored(max(share, 0.6) if len(said) <= 4 else share)
