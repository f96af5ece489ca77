"""Works out what an erasure would take, which holds forbid that, and what would still name the subject."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from onrecord.domain.evidence import Export, Hold, Places, overlap
from onrecord.domain.views import copied
from onrecord.evidence.holds import Cover, held_subjects
from onrecord.evidence.mentions import Mention, Search, mention_views, places_of, traces_of
from onrecord.evidence.reach import Reach
from onrecord.evidence.registry import kind_of
from onrecord.evidence.relations import pieces_left, subject_keys
from onrecord.evidence.views import ErasurePreview, ExportFields, hold_view
from onrecord.experiments.lifecycle import state_of
from onrecord.intake.staged_spans import count_staged, executions_of, traces_about
from onrecord.store.pinned import Pinned
from onrecord.store.store import Store
from onrecord.store.writing import pair_in

_LISTED = 1000
_COUNTED = ("executions", "evaluations", "replays", "reviews")  # the kinds that a tombstone counts by name


@dataclass(frozen=True)
class Request:
    by: Literal["subject", "execution", "retention"]
    reason: str
    seed: Callable[[Reach], None]
    subject: str | None = None
    mentions: bool = False  # whether it also takes the content that merely mentions the subject


class ErasurePlan:
    """What an erasure does to the store as it is now. Plans that share a `search` read the whole store only once."""

    def __init__(self, store: Pinned, request: Request, search: Search) -> None:
        self.store, self.request = store, request
        self.reach = Reach(store, spread=request.by != "retention")
        request.seed(self.reach)
        given = [request.subject] if request.subject else []
        self.subjects = given or _subjects_in(self.reach.own)
        self._held = held_subjects(store)
        search.catch_up(store, [*self.subjects, *self._held.values()])
        self._search, self._mentions = search, search.of(self.subjects)
        self.traces = {trace for subject in given for trace in traces_about(store, subject)}  # that are still staged
        if request.mentions:
            self.reach.add_mentions(places_of(self._mentions))
            self.traces |= traces_of(self._mentions)
        self.places = self.reach.settle()

    @cached_property
    def holds(self) -> list[Hold]:
        """Lists the holds that forbid it."""
        return Cover(self.store, self._held, self._search).blocking(self.places, self.traces)

    @cached_property
    def left(self) -> list[Mention]:
        """Lists the mentions that outlive it."""
        amending = executions_of(self.store, traces_of(self._mentions))
        traces = self.traces | {trace for trace, execution in amending.items() if execution in self.reach.executions}
        return [
            one
            for one in self._mentions
            if one.position not in self.places.get(one.owner, ()) and one.owner not in traces
        ]

    @cached_property
    def counts(self) -> dict[str, int]:
        """Counts the records that have content to lose."""
        rows = {key: some & self.places.get(key, set()) for key, some in self.reach.rows.items()}
        kinds = (kind_of(key).plural for key in self.places if key not in rows)
        counts = Counter("artifacts" if kind == "assets" else kind if kind in _COUNTED else "other" for kind in kinds)
        counts.update(dataset_rows=sum(map(len, rows.values())), staged_spans=count_staged(self.store, self.traces))
        names = (*_COUNTED, "dataset_rows", "artifacts", "staged_spans", "other")
        return {name: counts[name] for name in names} | {"pieces": sum(map(len, self.places.values()))}

    def other_subjects(self) -> list[str]:
        """Lists who else loses evidence: by a record that is about them too, or a file that their executions read."""
        files = (key for key in self.reach.records if kind_of(key).plural == "assets")
        readers = (row.owner for key in files for row in self.store.rows(self.store.owners_by("artifact", key)))
        theirs = self.places, self.reach.others_rows, pieces_left(self.store, set(readers), "summary")
        return _subjects_in({key for places in theirs for key in subject_keys(self.store, places)} - self.reach.own)

    def undelivered(self) -> list[str]:
        """Lists the experiments that are running on some of these cases on another machine."""
        runs = (one for one in self.reach.runs if one.experiment.received and self.reach.cases.get(one.run.id))
        return sorted(
            key for key in {one.experiment.id for one in runs} if state_of(self.store, key).status == "RUNNING"
        )

    def preview(self) -> ErasurePreview:
        """Describes it, but for the earlier exports: `exports_of` is too slow to run while writers wait."""
        others = self.other_subjects()
        return {
            "id": None,
            "erased": False,
            "by": self.request.by,
            "counts": self.counts,
            "records": sorted(self.places, key=lambda key: (key not in self.reach.executions, key))[:_LISTED],
            "other_subjects": others[:_LISTED],
            "holds": [hold_view(self.store, hold) for hold in self.holds],
            "exports": [],
            "undelivered": self.undelivered(),
            "shared_artifacts": sorted(self.reach.shared_artifacts - self.places.keys()),
            "mentions": mention_views(self.store, self.left[:_LISTED]),
            "cut_short": max(len(self.left), len(self.places), len(others)) > _LISTED,
        }


def _subjects_in(lookup_keys: set[bytes]) -> list[str]:
    return sorted(pair[1] for key in lookup_keys if (pair := pair_in(key)))


def exports_of(store: Store, places: Places) -> Iterator[ExportFields]:
    """Finds the exports that disclosed any of these places."""
    for export in store.find(Export):
        pieces = (store.at([(export.id, at)])[export.id, at] for at in range(export.content_count))
        if any(piece.slot == "places" and overlap(places, piece.value) for piece in pieces):
            yield copied(export, ExportFields)
