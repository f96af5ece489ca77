"""A context, indexed so that the places which bear on a claim can be found."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

from onrecord.evaluators.sentences import context_sentences
from onrecord.evaluators.words import Clause, all_words, clauses


class Index:
    def __init__(self, entries: list[Clause]) -> None:
        self.entries = entries
        self._places: dict[str, set[int]] = defaultdict(set)
        for place, entry in enumerate(entries):
            for word in entry.words:
                self._places[word].add(place)

    def places(self, word: str) -> Set[int]:
        return self._places.get(word, frozenset())

    def holding_most(self, words: Iterable[str]) -> list[int]:
        counts = Counter(chain.from_iterable(map(self.places, set(words))))
        most = max(counts.values(), default=0)
        return sorted(place for place, count in counts.items() if count == most)

    def closest(self, words: Iterable[str], asked: Set[str]) -> list[Clause]:
        """Those that hold most of the words, less any that another outdoes on the question's words."""
        tied = [self.entries[place] for place in self.holding_most(words)]
        if len(tied) < 2:
            return tied
        shared = [frozenset(asked & set(entry.words)) for entry in tied]
        distinct = set(shared)
        best = {own for own in distinct if not any(own < other for other in distinct)}
        return [entry for entry, own in zip(tied, shared, strict=True) if own in best]

    def covering(self, words: Iterable[str], asked: Set[str], most: int) -> list[int]:
        """A few entries that hold as many of the words as they can between them, best first."""
        left, chosen = set(words), list[int]()
        wanted = left | asked
        while len(chosen) < most and (places := self.holding_most(left)):
            chosen.append(max(places, key=lambda place: len(wanted.intersection(self.entries[place].words))))
            left.difference_update(self.entries[chosen[-1]].words)
        return chosen


class Evidence:
    def __init__(self, context: Any) -> None:
        self.texts = context_sentences(context)

    @cached_property
    def _parsed(self) -> list[list[Clause]]:
        return [clauses(text) for text in self.texts]

    @cached_property
    def clauses(self) -> Index:
        return Index([clause for parts in self._parsed for clause in parts])

    @cached_property
    def sentences(self) -> Index:
        return Index([_joined(parts) for parts in self._parsed])

    def __contains__(self, word: str) -> bool:
        return bool(self.clauses.places(word))

    @cached_property
    def _spelled(self) -> list[list[str]]:
        return [all_words(text) for text in self.texts]

    @cached_property
    def _lines(self) -> str:
        return "\n".join(["", *(f" {' '.join(words)} " for words in self._spelled), ""])

    @cached_property
    def word_pairs(self) -> set[tuple[str, str]]:
        """Neighbours, function words included: what a quotation keeps and a paraphrase does not."""
        return {pair for words in self._spelled for pair in pairwise(words)}

    def quotes(self, text: str) -> bool:
        return f" {' '.join(all_words(text))} " in self._lines

    def spells_out(self, acronym: str) -> bool:
        if not (acronym.isupper() and acronym.isascii() and 1 < len(acronym) < 7):
            return False
        pattern = re.compile(r"[a-z]+ (?:(?:of|and|for|the) )*".join(acronym))
        return any(map(pattern.search, self.texts))

    def has_sentence(self, text: str) -> bool:
        return any(text in sentence and len(sentence) <= len(text) + 4 for sentence in self.texts)  # "- ", "1. "


def _joined(parts: list[Clause]) -> Clause:
    if len(parts) == 1:
        return parts[0]
    return Clause(
        [word for part in parts for word in part.words],
        {word for part in parts for word in part.negated},
        {number: name for part in parts for number, name in part.currencies.items()},
    )
