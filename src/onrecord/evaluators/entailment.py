"""What an entailment model makes of one claim, and how much say it has beside the claim's words."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Self

from onrecord.evaluators.claims import Claim, Question
from onrecord.evaluators.cross_encoders import TEMPERATURE, Logits, Pair
from onrecord.evaluators.passages import Passages
from onrecord.evaluators.support import CONTRADICTED, Support

MODELS_SAY = 0.4  # the weight of entailment against that of the words, where one sentence holds the evidence

_IT_IS = re.compile(r"^(?:it|that|they)(?:'s| is| was| are| were) ", re.IGNORECASE)
_RECORD = re.compile(r"[^:;]+: [^:;]{,60}; [^:;]+: ")  # fields of JSON, which models trained on prose misread


@dataclass(frozen=True)
class Entailment:
    claim: Claim
    lexical: Support
    pairs: list[Pair] = field(default_factory=list)  # premise and hypothesis
    say: float = 0.0

    @classmethod
    def of(cls, claim: Claim, lexical: Support, question: Question, context: Passages) -> Self:
        if not context.texts or _words_settle(claim, question, context):
            return cls(claim, lexical)
        is_reply = claim.yes_or_no is not None
        words, hypothesis = (question.words, question.statement) if is_reply else (set(claim.words), claim.proposition)
        chosen = context.sentences.covering(words, question.words, 3) or range(min(3, len(context.texts)))
        if _RECORD.match(context.texts[chosen[0]]):
            return cls(claim, lexical)
        # The sentence before the nearest often says who "it" or "she" is.
        nearest, around = (chosen[0],), tuple(sorted({max(chosen[0] - 1, 0), *chosen}))
        premises = [" ".join(context.texts[place] for place in places) for places in sorted({nearest, around})]
        # Small models do best on one sentence, and often miss support that is spread over several.
        in_one, in_all = (
            len(words.intersection(word for place in places for word in context.sentences.entries[place].words))
            for places in (nearest, around)
        )
        say = MODELS_SAY * (in_one / in_all if in_all else 1)
        return cls(claim, lexical, [(premise, hypothesis) for premise in premises], say)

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

    def support(self, outputs: dict[Pair, Logits]) -> Support:
        """Returns the claim's support by the model's outputs.

        Small models miss numbers, so a plain conflict of words stands.
        """
        if not self.pairs:
            return self.lexical
        entailed, against = (_probability(outputs[self._best(outputs)], label) for label in self._labels)
        if converse := self.converse(outputs):
            against = min(against, _probability(outputs[converse], "contradiction"))
        level = self.say * entailed * (CONTRADICTED if self.lexical.contradicted else 1)
        level += (1 - self.say) * self.lexical.level
        if against > 0.5:
            return Support(level * 2 * (1 - against), self.lexical.why or "the model reads a contradiction")
        return replace(self.lexical, level=level)


def _words_settle(claim: Claim, question: Question, context: Passages) -> bool:
    """Tells whether words alone settle a claim.

    They do for a sentence of the context, a phrase from one, and a yes or no that states nothing definite.
    """
    if claim.yes_or_no is not None:
        return not question.is_closed or question.negated
    return context.quotes(_IT_IS.sub("", claim.proposition)) if claim.is_short else context.has_sentence(claim.text)


def _probability(logits: Logits, label: str) -> float:
    odds = {name: math.exp((logit - max(logits.values())) / TEMPERATURE) for name, logit in logits.items()}
    return odds[label] / sum(odds.values())
