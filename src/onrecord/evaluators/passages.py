"""A context, indexed so that the places which bear on a claim can be found."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.contexts import Context
from onrecord.evaluators.rates import periods
from onrecord.evaluators.stems import stem
from onrecord.evaluators.tables import Table
from onrecord.evaluators.words import Clause, all_words, clauses

_MANY_KEYS = 15
_OF_A_PLACE = re.compile(r"(?<=\w{4})(?:ian|ia|an|ese|ish|[aiey])s?$")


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
        self._context = Context(context)
        self.texts, self.records = self._context.texts, self._context.records

    @property
    def is_of_records(self) -> bool:
        """Tells whether the context is a set of fields, and no mere passages with their titles or a small table."""
        return len(self._context.keys) >= _MANY_KEYS

    @cached_property
    def tables(self) -> list[Table]:
        return self._context.tables()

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

    @cached_property
    def periods(self) -> list[dict[str, set[str]]]:
        """For each sentence, the periods that its numbers are for."""
        return [periods(text) for text in self.texts]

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
    def flags(self) -> dict[str, bool | None]:
        """Fields that are yes, no or null, by the last word of the key, if nothing else speaks of that word."""
        values: dict[str, list[bool | None]] = defaultdict(list)
        for key, value in self._context.flags:
            words = all_words(key)
            last = "".join(words[-2:]) if words and words[-1] in known.FUNCTION_WORDS else "".join(words[-1:])
            values[stem(last)].append(value)
        return {
            word: found[0]
            for word, found in values.items()
            if len(set(found)) == 1 and len(self.clauses.places(word)) <= len(found) - found.count(None)
        }

    def has_in_prose(self, words: Iterable[str]) -> bool:
        """Tells whether one sentence, which is not made of fields, holds all the words."""
        return bool(set.intersection(*(set(self.sentences.places(word)) for word in words)) - self.records)

    def abbreviates(self, name: str) -> bool:
        """Tells whether the context has a short form of the name, such as "Blvd", or "state: CA" for California."""
        if known.SHORT_FORMS.get(name.lower(), name.removesuffix("s").lower()) in self._first_words:
            return True
        codes = f": {name[:2]};".upper(), f": {name[0]}{name[-1]};".upper()
        return any(code in f"{text};" for text in self.texts for code in codes)

    def names_the_place_of(self, name: str) -> bool:
        """Tells whether the context has Korea for Korean, or the other way round."""
        root = _OF_A_PLACE.sub("", name.lower())
        return any(_OF_A_PLACE.sub("", word) == root for word in self._first_words if word.startswith(root))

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

    def spelled_like(self, stems: Set[str]) -> list[str]:
        """Returns the context's own spellings of these stems."""
        return [word for one in stems for word in self._spellings.get(one, ())]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for word in self._first_words:
            found[stem(word)].append(word)
        return found

    def stand_ins(self, before: str, after: str) -> Set[str]:
        """Returns the words that the context has between these two. An empty one is the edge of a sentence."""
        return self._between.get((before, after), frozenset())

    @cached_property
    def _between(self) -> dict[tuple[str, str], set[str]]:
        found = defaultdict(set)
        for words in self._spelled:
            for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
                found[before, after].add(word)
        return found


def _joined(parts: list[Clause]) -> Clause:
    if len(parts) == 1:
        return parts[0]
    return Clause(
        [word for part in parts for word in part.words],
        {word for part in parts for word in part.negated},
        {number: name for part in parts for number, name in part.currencies.items()},
    )
