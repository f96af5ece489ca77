"""A context, indexed so that the places which bear on a claim can be found."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.sentences import context_sentences
from onrecord.evaluators.words import Clause, all_words, clauses, content_words

_FLAG = re.compile(r"\b(\w+): (yes|no)(?:;|$)")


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
        """Returns the clauses that hold most of the words, less any that another outdoes on the question's words."""
        tied = [self.entries[place] for place in self.holding_most(words)]
        if len(tied) < 2:
            return tied
        shared = [frozenset(asked & set(entry.words)) for entry in tied]
        distinct = set(shared)
        best = {own for own in distinct if not any(own < other for other in distinct)}
        return [entry for entry, own in zip(tied, shared, strict=True) if own in best]

    def covering(self, words: Iterable[str], asked: Set[str], most: int) -> list[int]:
        """Returns a few entries that hold as many of the words as they can between them, best first."""
        left, chosen = set(words), list[int]()
        wanted = left | asked
        while len(chosen) < most and (places := self.holding_most(left)):
            chosen.append(max(places, key=lambda place: len(wanted.intersection(self.entries[place].words))))
            left.difference_update(self.entries[chosen[-1]].words)
        return chosen


class Passages:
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

    @cached_property
    def words(self) -> set[str]:
        return {word for parts in self._parsed for clause in parts for word in clause.words}

    @cached_property
    def negated(self) -> set[str]:
        return {word for parts in self._parsed for clause in parts for word in clause.negated}

    def __contains__(self, word: str) -> bool:
        return word in self.words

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

    def has_in_two(self, word: str) -> bool:
        """Tells whether the context writes the word as two, such as "take out" for "takeout"."""
        starts = (cut for cut in range(2, len(word) - 1) if word[:cut] in self._first_words)
        return any(f" {word[:cut]} {word[cut:]}" in self._lines for cut in starts)

    @cached_property
    def _first_words(self) -> set[str]:
        return set(chain.from_iterable(self._spelled)) - known.FUNCTION_WORDS

    @cached_property
    def flags(self) -> dict[str, bool]:
        """Fields such as "valet: no", by the last word of the key, if nothing else says otherwise of that word."""
        fields = (field for text in self.texts if ": " in text for field in _FLAG.findall(text))
        found = {word: value == "yes" for key, value in fields for word in content_words(key)}
        return {
            word: value
            for word, value in found.items()
            if all((word in self.clauses.entries[place].negated) != value for place in self.clauses.places(word))
        }

    def abbreviates(self, name: str) -> bool:
        """Tells whether a field holds a two-letter code for the name, as "state: CA" does for California."""
        codes = f": {name[:2]};".upper(), f": {name[0]}{name[-1]};".upper()
        return any(code in f"{text};" for text in self.texts for code in codes)

    def spells_out(self, acronym: str) -> bool:
        acronym = acronym.removesuffix("s")
        if not (acronym.isupper() and acronym.isascii() and 1 < len(acronym) < 7):
            return False
        between = r"[a-z]+ (?:(?:of|and|for|the) )*"
        if len(acronym) > 2:  # two initials are found by chance in any text, so they must be capitals
            return bool(re.search(" " + between.join(acronym.lower()), self._lines))
        return any(map(re.compile(between.join(acronym)).search, self.texts))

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
