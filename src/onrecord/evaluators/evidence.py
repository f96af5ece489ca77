"""How far a context's words bear a claim out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.claims import Claim, passages, sentences
from onrecord.evaluators.words import Clause, all_words, clauses, content_words, is_number

SUPPORTED = 0.5  # a claim with less support than this is a hallucination
CONTRADICTED = 0.25  # the share of its support that a claim keeps when a number or a negation is wrong
NAME_MISSING = 0.5  # and the share that it keeps when the context lacks a name in it
UNDECIDED = 0.75  # a yes or no whose subject the context speaks of, in other words


@dataclass(frozen=True, slots=True)
class Support:
    level: float
    conflict: str | None = None  # what the context plainly contradicts or lacks


class Evidence:
    """A context, indexed by its content words."""

    def __init__(self, context: Any) -> None:
        spans = (text[start:end].strip() for text in passages(context) for start, end in sentences(text))
        self.sentences = [sentence for sentence in spans if sentence]
        self.clauses: list[Clause] = []
        self._sentence_of: list[int] = []
        self._holding: dict[str, set[int]] = defaultdict(set)  # word -> clauses
        for number, sentence in enumerate(self.sentences):
            for clause in clauses(sentence):
                for word in clause.words:
                    self._holding[word].add(len(self.clauses))
                self.clauses.append(clause)
                self._sentence_of.append(number)

    def __contains__(self, word: str) -> bool:
        return word in self._holding

    def sentences_with(self, word: str) -> set[int]:
        return {self._sentence_of[place] for place in self._holding.get(word, ())}

    def quotes(self, text: str) -> bool:
        """Whether a sentence holds the text word for word."""
        wanted = f" {' '.join(all_words(text))} "
        return any(wanted in f" {' '.join(all_words(sentence))} " for sentence in self.sentences)

    def closest_clauses(self, words: Iterable[str]) -> list[Clause]:
        """All that tie for holding the most of these words."""
        counts = Counter(place for word in set(words) for place in self._holding.get(word, ()))
        most = max(counts.values(), default=0)
        return [self.clauses[place] for place in sorted(counts) if counts[place] == most]

    def support(self, claim: Claim, question: str) -> Support:
        if (yes := claim.yes_or_no) is not None:
            return self._support_reply(yes, question)
        parts = clauses(claim.wording)
        words = {word for clause in parts for word in clause.words}
        if not words:  # "A", "The Who"
            return Support(float(self.quotes(claim.wording)))
        asked = set(content_words(question))
        missing = {word for word in words if word not in self}
        level = 1 - len(missing) / len(words)
        if conflict := self.conflict(parts, asked):
            return Support(level * CONTRADICTED, conflict)
        if any(clause.names & missing - asked for clause in parts):
            level *= NAME_MISSING
        return Support(level)

    def conflict(self, parts: list[Clause], asked: set[str]) -> str | None:
        """A wrong number or negation reverses a claim, however many of its words are found."""
        for clause in parts:
            for word in clause.words:
                if is_number(word) and word not in self and word not in asked:
                    return f"the context does not have the number {word}"
            if closest := self.closest_clauses(clause.words):
                if all(_other_quantity(clause, source) for source in closest):
                    return "the context gives another number"
                if all(_opposite(clause, source) for source in closest):
                    return "the context says the opposite"
        return None

    def _support_reply(self, yes: bool, question: str) -> Support:
        """A bare yes or no claims what the question asks, or its opposite."""
        asked = Clause(content_words(question))
        closest = self.closest_clauses(asked.words)
        if not closest:
            return Support(0.0)
        denied = [_denies(source, asked) for source in closest]
        whole = set(asked.words) <= set(closest[0].words)
        if all(denied) if yes else whole and not any(denied):
            return Support(0.0, "the context says the opposite")
        return Support(1.0 if (whole if yes else any(denied)) else UNDECIDED)


def _denies(source: Clause, asked: Clause) -> bool:
    return (
        _opposite(asked, source)
        or _other_quantity(asked, source)
        or any(known.EXCLUSION.match(w) for w in source.words)
    )


def _opposite(claim: Clause, source: Clause) -> bool:
    """Whether one of the two negates a word that the other, negating nothing, states."""
    if bool(claim.negated) == bool(source.negated):
        return False
    negative, positive = (claim, source) if claim.negated else (source, claim)
    return any(negative.words[place] in positive.words for place in negative.negated)


def _other_quantity(claim: Clause, source: Clause) -> bool:
    """Whether the source counts the same unit, and comes to another number."""
    units = {
        unit for number, unit in pairwise(source.words) if is_number(number) and number not in claim.words
    }
    return any(
        is_number(number) and number not in source.words and unit in units
        for number, unit in pairwise(claim.words)
    )
