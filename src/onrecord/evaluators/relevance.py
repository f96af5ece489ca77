"""Whether the answer addresses the question. It need not be right."""

import math
import re
from itertools import pairwise
from typing import Any, ClassVar

from onrecord.domain.cases import Case, Role
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text
from onrecord.evaluators import scorer_errors
from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.base import Evaluator
from onrecord.evaluators.claims import ASSERTS_NOTHING, SHORT, Question, find_claims
from onrecord.evaluators.cross_encoders import TEMPERATURE, CrossEncoded, Logits, Pair, Reading
from onrecord.evaluators.judging import Judged, reply_form
from onrecord.evaluators.passages import Index, Passages
from onrecord.evaluators.script import is_latin
from onrecord.evaluators.words import Clause, all_words, content_words, is_number

EVEN_ODDS = -4  # the logit that scores 0.5; a reranker keeps those above 0 for the best few passages
PLAUSIBLE = 0.55  # a short answer that nothing speaks for or against
UNLIKELY = 0.25  # one of the wrong kind, or from a part of the context that is about something else
ASIDE = 0.15  # the most that an answer loses for saying more than was asked, in its own words
WHOLE = 0.9  # an answer with this share of the context's word pairs is a copy of it

_PRONOUN = re.compile(r"(?:its?|he|his|she|her|they|their|this|these)\b", re.IGNORECASE)


class _Answer:
    """An answer beside its question. A short one is read as the sentence of the context that it comes from."""

    def __init__(self, case: Case) -> None:
        self.text, self.question = as_text(case.output), Question(case.question)
        self.claims = find_claims(self.text, self.question)
        self.words = {word for claim in self.claims for word in claim.words}
        self.new_words = self.words - self.question.words
        self.is_short = len(self.words) <= SHORT
        self.context = Passages(case.context)
        self.copied = self._copied(as_text(case.context).strip())
        self.source = self._source() if len(self.claims) <= 2 else ""  # a longer answer speaks for itself

    def _copied(self, context: str) -> float:
        if context and context in self.text:
            return 1.0
        if 3 * len(self.text) < len(context):  # too little of it to matter
            return 0.0
        pairs = self.context.word_pairs
        return len(pairs.intersection(pairwise(all_words(self.text)))) / len(pairs) if pairs else 0.0

    def _source(self) -> str:
        words, sentences = self.new_words or self.words, self.context.sentences
        for place in sentences.covering(words, self.question.words, 1):
            if 3 * len(words.intersection(sentences.entries[place].words)) >= 2 * len(words):
                refers_back = place > 0 and _PRONOUN.match(self.context.texts[place])
                return " ".join(self.context.texts[place - bool(refers_back) : place + 1])
        return ""

    def settled(self) -> tuple[float, str | None] | None:
        """Returns the score and reason, where the form of the answer is enough to give them."""
        if not self.claims:
            return 0.0, ASSERTS_NOTHING
        replies = [claim.yes_or_no is not None for claim in self.claims]
        if replies[0] and self.question.is_closed and self.copied < WHOLE:
            return 1.0, None
        if all(replies) and self.question.is_open:
            return 0.0, "The question cannot be answered by yes or no."
        if self.question.is_open and self._only_restates():
            return 0.0, "The answer only repeats the question's words."
        return None

    def _only_restates(self) -> bool:
        """Tells whether the answer has nothing new, and is no name picked out of the question or longer statement."""
        asked = sum(len(clause.words) for clause in self.question.clauses)
        return not self.new_words and all(0 < asked / 2 <= len(claim.words) <= asked for claim in self.claims)

    def overlap(self) -> float:
        """Returns the root of the share of the question's words in the answer, since few good answers have all."""
        asked = self.question.words
        return math.sqrt(len(asked & {*self.words, *content_words(self.source)}) / len(asked)) if asked else PLAUSIBLE

    def result(self, addressed: float) -> tuple[float, str | None]:
        if self.copied >= WHOLE and len(self.context.texts) > 1:
            return addressed * (1 - self._padding()) ** 2 / 2, "The answer copies the whole context."
        if not self.is_short:
            focus = 1 - max(ASIDE, self.copied**2) * self._padding()
            return addressed * min(focus, WHOLE if self.copied >= WHOLE else 1), None
        if self.source:
            return max(addressed, UNLIKELY), None
        length = sum(len(all_words(claim.proposition)) for claim in self.claims)
        is_phrase = length <= (SHORT + 2 if any(map(is_number, self.words)) else SHORT)  # "up to 52 miles an hour"
        if addressed >= PLAUSIBLE or not is_phrase:
            return addressed, None
        if known.ASKS_FOR_A_NUMBER.search(self.question.text) and self.words and not any(map(is_number, self.words)):
            return max(addressed, UNLIKELY), "The question asks for a number."
        return PLAUSIBLE, "The answer is too short to tell, and no context places it."

    def _padding(self) -> float:
        """Returns the share of the answer that is left once the question's words are accounted for."""
        claims = Index([Clause(claim.words) for claim in self.claims])
        needed = claims.covering(self.question.words, self.question.words, 3) or [0]
        sizes = [len(claim.text) for claim in self.claims]
        return 1 - sum(sizes[place] for place in needed) / sum(sizes)

    def pairs(self) -> list[Pair]:
        """Returns the answer in parts that a model can read whole, and its source."""
        parts = [""]
        for claim in self.claims:
            if len(parts[-1]) > 600:
                parts.append("")
            parts[-1] = f"{parts[-1]} {claim.wording}".strip()
        if self.source:
            parts.append(self.source)
        return [(self.question.text, part) for part in parts]


class _Relevance(Evaluator):
    error: ClassVar[float] = scorer_errors.RELEVANCE

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (Metric(name=self.name, measures="answer_relevance", error=self.error),)

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"question"})


class LexicalRelevance(_Relevance):
    revision: ClassVar[int] = 2

    def evaluate(self, case: Case) -> Verdict:
        answer = _Answer(case)
        return self.scored(*(answer.settled() or answer.result(answer.overlap())))


class ModelRelevance(CrossEncoded, _Relevance):
    revision: ClassVar[int] = 2
    default_model: ClassVar[str] = "cross-encoder/ms-marco-MiniLM-L6-v2"

    def check_labels(self, labels: list[str]) -> None:
        if len(labels) != 1:
            raise BadInput(
                f"Relevance needs a reranker with one output, such as {self.default_model}. "
                f"{self.model.model} has {len(labels)}."
            )

    def read(self, case: Case) -> Reading:
        answer = _Answer(case)
        if settled := answer.settled():
            return Reading([], lambda _: self.scored(*settled))
        if self.model.model == self.default_model and not is_latin(answer.question.text):
            score, reason = answer.result(answer.overlap())
            return Reading([], lambda _: self.scored(score, reason or "Scored by words: the model reads English."))
        pairs = answer.pairs()

        def conclude(outputs: dict[Pair, Logits]) -> Verdict:
            best = max(logit for pair in pairs for logit in outputs[pair].values())
            return self.scored(*answer.result(1 / (1 + math.exp((EVEN_ODDS - best) / TEMPERATURE))))

        return Reading(pairs, conclude)


class JudgedRelevance(Judged, _Relevance):
    revision: ClassVar[int] = 2
    error: ClassVar[float] = 0.0

    def task(self) -> str:
        return (
            "Judge whether the answer addresses the question, whether or not it is right. Give 1 if it gives what "
            "was asked for; a word or a number can be a whole answer. Give about 0.5 if it answers only a part, or "
            "buries the answer in text that was not asked for. Give 0 if it is about something else, only repeats "
            "the question, or declines to answer.\n" + reply_form()
        )

    def exhibits(self, case: Case) -> dict[str, Any] | Verdict:
        if not find_claims(as_text(case.output), Question(case.question)):
            return self.scored(0.0, ASSERTS_NOTHING)
        return {"question": case.question, "answer": case.output}
