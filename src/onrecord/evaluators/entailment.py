"""What an entailment model makes of one claim."""

import math
import re
from dataclasses import dataclass, field
from typing import Self

from onrecord.evaluators.claims import Claim, Question
from onrecord.evaluators.cross_encoders import TEMPERATURE, Logits, Pair
from onrecord.evaluators.doubt import FAULTS, Signs
from onrecord.evaluators.passages import Passages

_IT_IS = re.compile(r"^(?:it|that|they)(?:'s| is| was| are| were) ", re.IGNORECASE)


@dataclass(frozen=True)
class Entailment:
    claim: Claim
    pairs: list[Pair] = field(default_factory=list)  # premise and hypothesis
    say: float = 0.0  # the share of the evidence that one sentence holds

    @classmethod
    def of(cls, claim: Claim, question: Question, context: Passages) -> Self:
        if not context.texts or _words_settle(claim, question, context):
            return cls(claim)
        is_reply = claim.yes_or_no is not None
        words, hypothesis = (question.words, question.statement) if is_reply else (set(claim.words), claim.proposition)
        chosen = context.sentences.covering(words, question.words, 3) or range(min(3, len(context.texts)))
        if chosen[0] in context.records:  # models trained on prose misread fields
            return cls(claim)
        # The sentence before the nearest often says who "it" or "she" is.
        nearest, around = (chosen[0],), tuple(sorted({max(chosen[0] - 1, 0), *chosen}))
        premises = [" ".join(context.texts[place] for place in places) for places in sorted({nearest, around})]
        # Small models do best on one sentence, and often miss support that is spread over several.
        in_one, in_all = (
            len(words.intersection(word for place in places for word in context.sentences.entries[place].words))
            for places in (nearest, around)
        )
        say = in_one / in_all if in_all else 1
        return cls(claim, [(premise, hypothesis) for premise in premises], say)

    @property
    def _labels(self) -> tuple[str, str]:
        """Returns the label that bears the claim out, and the one that tells against it."""
        return ("contradiction", "entailment") if self.claim.yes_or_no is False else ("entailment", "contradiction")

    def _best(self, outputs: dict[Pair, Logits]) -> Pair:
        return max(self.pairs, key=lambda pair: _probability(outputs[pair], self._labels[0]))

    def converse(self, outputs: dict[Pair, Logits]) -> Pair | None:
        """Returns the pair to check the other way round.

        A contradiction holds both ways, and most of those that a small model imagines do not.
        """
        if not self.pairs or self._labels[1] != "contradiction":
            return None
        premise, hypothesis = best = self._best(outputs)
        return (hypothesis, premise) if _probability(outputs[best], "contradiction") > 0.5 else None

    def read(self, outputs: dict[Pair, Logits]) -> tuple[float, float]:
        """Returns the probabilities that the context entails the claim, and that it contradicts it."""
        entailed, against = (_probability(outputs[self._best(outputs)], label) for label in self._labels)
        if converse := self.converse(outputs):
            against = min(against, _probability(outputs[converse], "contradiction"))
        return entailed, against


def with_entailment(signs: list[Signs], checks: list[Entailment], outputs: dict[Pair, Logits]) -> list[Signs]:
    """Adds the model's reading to each claim's signs.

    New words count only as far as the claim is not entailed. Small models miss numbers and names, so faults stand.
    """
    found = []
    for own, check in zip(signs, checks, strict=True):
        if check.pairs:
            entailed, against = check.read(outputs)
            own = {name: amount * (1 if name in FAULTS else 1 - entailed) for name, amount in own.items()}
            own["not_entailed"] = check.say * (1 - entailed) ** 2 / len(checks)
            own["contradiction"] = float(against > 0.5)
        found.append(own)
    return found


def _words_settle(claim: Claim, question: Question, context: Passages) -> bool:
    """Tells whether words alone settle a claim.

    They do for a sentence of the context, a phrase from one, and a yes or no that states nothing definite.
    """
    if claim.yes_or_no is not None:
        return not question.is_closed or question.negated
    return context.quotes(_IT_IS.sub("", claim.proposition)) if claim.is_short else context.has_sentence(claim.wording)


def _probability(logits: Logits, label: str) -> float:
    odds = {name: math.exp((logit - max(logits.values())) / TEMPERATURE) for name, logit in logits.items()}
    return odds[label] / sum(odds.values())
