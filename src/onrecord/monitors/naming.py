"""Numbers a workflow's decisions and actions, so that a monitor can count them without keeping their text.

The text is content. A monitor remembers a few executions that have it, and reads it there again at each check, so
nothing outlives an erasure.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic import BaseModel

from onrecord.analysis.histories import MOST_KEYS
from onrecord.domain.monitors import NO_DECISION, RARE_DECISION, Example, Move, Named
from onrecord.monitors.readings import Reading, readings_of
from onrecord.store.store import Store

_MOST_NAMES = MOST_KEYS - 2  # and one each for no decision and for a rare one
_EXAMPLES_KEPT, _NEWEST_KEPT = 16, 4
_TIMES_TO_COUNT = 3  # a name is watched once it has come this often, so free text never fills the places
_RARE_KEPT = 200


class Names(BaseModel):
    """The names that one monitor watches, by their keys, and recent ones that have been too rare for that."""

    examples: dict[str, list[Example]] = {}
    rare: list[Example] = []
    keys_given: int = 0
    seen: int = 0
    unwatched: int = 0  # how many of those that were seen had no key

    def examples_of(self, key: str) -> list[Example]:
        """Gives the examples of a name, newest first. Rare decisions are known by what they are not."""
        if key == RARE_DECISION:
            return [examples[-1] for examples in self.examples.values()]
        return self.examples.get(key, [])[::-1]


def name_at(store: Store, family: Named, examples: Iterable[Example]) -> str | None:
    """Reads the name that these examples share, unless all of them are erased."""
    for example in examples:
        if reading := readings_of(store, [example.execution_id]).get(example.execution_id):
            return next(iter(reading.names[family][example.place :]), None)
    return None


def name_of(store: Store, family: Named, move: Move) -> str | None:
    """Reads the decision or action that moved, unless it stands for no single one or is erased."""
    return None if move.key in (NO_DECISION, RARE_DECISION) else name_at(store, family, move.examples)


def _thinned(examples: list[Example]) -> list[Example]:
    """Keeps a few of every age, so that neither retention nor one subject's erasure takes them all."""
    while len(examples) > _EXAMPLES_KEPT:
        examples = examples[:-_NEWEST_KEPT:2] + examples[-_NEWEST_KEPT:]
    return examples


class Naming:
    """Gives each name its key, for the length of one check."""

    def __init__(self, store: Store, family: Named, names: Names) -> None:
        self._store, self.family, self._names = store, family, names
        texts = {key: name_at(store, family, reversed(examples)) for key, examples in names.examples.items()}
        self._keys = {text.casefold(): key for key, text in texts.items() if text is not None}
        self.lost = names.examples.keys() - self._keys.values()  # the keys whose examples are all erased
        names.examples = {key: names.examples[key] for key in self._keys.values()}

    def keys_of(self, readings: Mapping[str, Reading]) -> dict[str, list[str]]:
        """Gives the keys of each execution's names, after it has admitted the names that have become common."""
        names = self._names
        found: dict[str, list[Example]] = defaultdict(list)
        for key, reading in readings.items():
            for place, text in enumerate(reading.names[self.family]):
                found[text.casefold()].append(Example(execution_id=key, place=place))
        if unknown := {text: examples for text, examples in found.items() if text not in self._keys}:
            self._admit(unknown)
        for text, examples in found.items():
            names.seen += len(examples)
            if text in self._keys:
                key = self._keys[text]
                names.examples[key] = _thinned([*names.examples.get(key, []), *examples])
            else:
                names.unwatched += len(examples)
        return {key: self._keys_in(reading.names[self.family]) for key, reading in readings.items()}

    def _keys_in(self, texts: Sequence[str]) -> list[str]:
        keys = [self._keys[text] for text in map(str.casefold, texts) if text in self._keys]
        if keys or self.family == "action" or not self._keys:
            return keys
        return [RARE_DECISION if texts else NO_DECISION]

    def _admit(self, unknown: Mapping[str, Sequence[Example]]) -> None:
        names = self._names
        earlier = readings_of(self._store, [one.execution_id for one in names.rare])
        rare: dict[str, list[Example]] = defaultdict(list)
        for one in names.rare:
            if one.execution_id in earlier:
                rare[earlier[one.execution_id].names[self.family][one.place].casefold()].append(one)
        for text, examples in unknown.items():
            rare[text] += examples
        for text in sorted(rare, key=lambda text: -len(rare[text])):
            if len(rare[text]) >= _TIMES_TO_COUNT and len(self._keys) < _MOST_NAMES:
                self._keys[text], names.keys_given = str(names.keys_given), names.keys_given + 1
                del rare[text]
        left = (one for examples in rare.values() for one in examples)
        names.rare = sorted(left, key=lambda one: one.execution_id)[-_RARE_KEPT:]
