"""Finds all that stems from a subject or an execution, however deep."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.content import Content
from onrecord.domain.evidence import Places, add_places
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate, ExperimentState
from onrecord.domain.intake import Amendment
from onrecord.domain.record import Record
from onrecord.domain.replays import Replay
from onrecord.evidence.registry import KINDS, kind_of
from onrecord.evidence.relations import (
    STEMS_FROM,
    attached_to,
    linked_from,
    linking_to,
    may_be_a_subject,
    pieces_left,
    rows_of,
    subject_keys,
)
from onrecord.executions.kinds import EXECUTION
from onrecord.experiments.lifecycle import matching_of
from onrecord.store.assets import dataset_pieces
from onrecord.store.pinned import records_among
from onrecord.store.store import Store, batches, type_of
from onrecord.store.tables import contents, lookups
from onrecord.store.writing import lookup_key


@dataclass(frozen=True)
class Run:
    run: EvaluationRun
    experiment: Experiment
    dataset_id: str  # the one that its candidate read


def _field_of(pieces: Iterable[Content], name: str) -> set[str]:
    return {found for piece in pieces if (found := (piece.value or {}).get(name))}


class Reach:
    """The records and pieces that an erasure, a hold or a subject's export reaches.

    With `spread`, it also takes the other copies of a case: its rows, their executions, and reused answers.
    """

    def __init__(self, store: Store, *, spread: bool = True) -> None:
        self.store, self.spread = store, spread
        self.own: set[bytes] = set()  # the subjects that it is about; a row of anyone else is never taken
        self.executions: set[str] = set()
        self.records: set[str] = set()  # the others whose content is taken whole
        self.rows: Places = {}
        self.pieces: Places = {}  # single ones, of records that several subjects share
        self.cases: Places = {}  # by run
        self.others_rows: Places = {}  # of those cases, and left alone since they name another subject
        self.shared_artifacts: set[str] = set()
        self.experiments: set[str] = set()
        self._new_executions: set[str] = set()
        self._new_rows: Places = {}
        self._row_digests: set[tuple[str, bytes]] = set()

    def add_subject(self, subject: str) -> None:
        self.add_subjects([subject])

    def add_subjects(self, subjects: Iterable[str]) -> None:
        found: Places = defaultdict(set)
        for keys in batches({lookup_key("subject", subject) for subject in subjects}):
            self.own.update(keys)
            query = select(lookups.c.owner, lookups.c.position).where(*self.store.where(lookups, key=keys))
            for owner, position in self.store.rows(query):
                found[owner].add(position)
        for record in records_among(self.store, found):
            if isinstance(record, Asset):
                self.add_rows(record.id, found[record.id])
            elif kind_of(record.id).itemised:
                add_places(self.pieces, {record.id: found[record.id]})
            else:
                self.add_whole(record)

    def add_whole(self, record: Record) -> None:
        """Takes a record, and whatever it is a part of."""
        for key in (record.id, *linked_from(record, ["part_of"])):
            if type_of(key) is WorkflowExecution:
                self.add_executions([key])
            else:
                self.records.add(key)

    def add_mentions(self, places: Places) -> None:
        """Takes these pieces, whoever they are about, with as little else as leaves their records coherent."""
        for record in records_among(self.store, places):
            positions = places[record.id]
            if isinstance(record, WorkflowExecution | Amendment):
                self.add_whole(record)
            elif isinstance(record, Asset) and record.kind == "dataset":
                rows = {at for at in positions if at < record.spec["count"]}
                self.add_rows(record.id, rows)
                add_places(self.pieces, {record.id: positions - rows})
            elif kind_of(record.id).shared or (isinstance(record, Replay) and record.sealed):
                add_places(self.pieces, {record.id: positions})
            else:
                self.records.add(record.id)

    def add_execution(self, execution: WorkflowExecution) -> None:
        own = {execution.id: set(range(execution.content_count))}
        self.own |= subject_keys(self.store, rows_of(execution) | own)
        self.add_executions([execution.id])

    def add_executions(self, ids: Iterable[str]) -> None:
        new = set(ids) - self.executions
        self.executions |= new
        self._new_executions |= new

    def add_rows(self, dataset_id: str, positions: Iterable[int]) -> None:
        if new := set(positions) - self.rows.get(dataset_id, set()):
            add_places(self.rows, {dataset_id: new})
            add_places(self._new_rows, {dataset_id: new})

    def settle(self) -> Places:
        """Gives the evidence, and what must go with it though it is about many: digests, quotes and conditions."""
        places = self.evidence()
        add_places(places, pieces_left(self.store, self.rows, "digest"))
        add_places(places, self._quotes())
        for study_id in self.studies() - self.records:
            add_places(places, self._stale_conditions(study_id))
        return places

    def evidence(self) -> Places:
        """Follows everything to its end, and gives the places that still have content."""
        while self._new_executions or (self.spread and self._new_rows):
            executions, self._new_executions = self._new_executions, set()
            for page in batches(executions):
                self._follow_executions(page)
            rows, self._new_rows = self._new_rows, {}
            for dataset in records_among(self.store, rows if self.spread else []):
                assert isinstance(dataset, Asset)
                self._follow_copies(dataset, rows[dataset.id])
                self._follow_runs(dataset.id, rows[dataset.id])
        self.records |= attached_to(self.store, self.executions | self.records) | set(self._own_artifacts())
        self._add_verdicts()
        self._add_studies()
        places = pieces_left(self.store, self.executions | self.records)
        for owner, positions in (*self.rows.items(), *self.pieces.items()):
            for some in batches(positions):
                at = self.store.where(contents, owner=owner, position=some)
                left = self.store.rows(select(contents.c.position).where(*at, contents.c.salt.is_not(None)))
                add_places(places, {owner: [row.position for row in left]} if left else {})
        return places

    def _follow_executions(self, ids: list[str]) -> None:
        self.add_executions(linking_to(self.store, ids, STEMS_FROM, [EXECUTION]))
        collected = self.store.where(lookups, key=[lookup_key("execution", key) for key in ids])
        for dataset_id, position in self.store.rows(select(lookups.c.owner, lookups.c.position).where(*collected)):
            self.add_rows(dataset_id, [position])
        rows: Places = {}
        for execution in self.store.find(WorkflowExecution, id=ids):
            self.experiments.update(filter(None, [execution.experiment_id]))
            if self.spread and execution.origin == "experiment":
                self.add_executions(self._reused.get(execution.id, ()))
                add_places(rows, rows_of(execution))
        for dataset_id, positions in rows.items():
            self._offer_rows(dataset_id, positions)

    def _offer_rows(self, dataset_id: str, positions: Iterable[int]) -> None:
        if new := set(positions) - self.rows.get(dataset_id, set()):
            query = select(lookups.c.position, lookups.c.key).where(*self.store.where(lookups, owner=dataset_id))
            for page in batches(list(new), 10_000):
                named = self.store.rows(query.where(lookups.c.position.in_(page)))
                others = [at for at, key in named if key not in self.own and may_be_a_subject(key)]
                add_places(self.others_rows, {dataset_id: others})
            self.add_rows(dataset_id, new - self.others_rows[dataset_id])

    def _follow_copies(self, dataset: Asset, positions: set[int]) -> None:
        """Takes the same row in the dataset's other versions, which may name no subject."""
        pieces = dataset_pieces(self.store, dataset, sorted(positions))
        digests = {(dataset.name, hashlib.sha256(piece.data).digest()) for piece in pieces if piece.data}
        if not digests - self._row_digests:
            return
        self._row_digests |= digests
        for version in self.store.find(Asset, kind="dataset", name=dataset.name):
            if version.id != dataset.id:
                rows = ((one.position, one.content.data) for one in self.store.scan(owner=version.id, slot="row"))
                same = [at for at, data in rows if data and (dataset.name, hashlib.sha256(data).digest()) in digests]
                self._offer_rows(version.id, same)

    def _follow_runs(self, dataset_id: str, positions: set[int]) -> None:
        for one in self.runs:
            datasets = one.dataset_id, one.experiment.dataset.id
            if dataset_id not in datasets or one.experiment.origin != "experiment":
                continue
            matching = matching_of(self.store, one.run)
            sides = list(zip(datasets, (matching.rows, matching.basis_rows), strict=True))
            cases = {
                case for key, rows in sides if key == dataset_id for case, row in enumerate(rows) if row in positions
            }
            add_places(self.cases, {one.run.id: cases})
            for key, rows in sides:
                self._offer_rows(key, [row for case in cases if (row := rows[case]) is not None])
            self.add_executions(self.store.ids_where(WorkflowExecution, "case_number", cases, run_id=one.run.id))

    @cached_property
    def runs(self) -> list[Run]:
        def every(kind: type[Record], field: str, ids: Iterable[str]) -> dict[str, str]:
            return {one.id: getattr(one, field) for page in batches(set(ids)) for one in self.store.find(kind, id=page)}

        runs = list(self.store.find(EvaluationRun))
        experiments = {one.id: one for one in self.store.find(Experiment)}
        setups = every(ExperimentCandidate, "setup_id", (run.candidate_id for run in runs))
        stored = (one for page in batches(set(setups.values())) for one in self.store.find(Setup, id=page))
        pins = {one.id: one.configuration.dataset for one in stored}
        return [
            Run(run, of := experiments[run.experiment_id], (pins[setups[run.candidate_id]] or of.dataset).id)
            for run in runs
        ]

    @cached_property
    def _reused(self) -> dict[str, list[str]]:
        """Lists the executions that copied an answer, by the one that they took it from."""
        copies = defaultdict(list)
        reusing = {state.experiment_id for state in self.store.find(ExperimentState) if state.options.reuse}
        for page in batches(self.store.ids_where(WorkflowExecution, "experiment_id", reusing), 32):
            for key, steps in self.store.contents(page, ["step"]).items():
                for source in _field_of(steps, "taken_from"):
                    copies[source].append(key)
        return copies

    def _own_artifacts(self) -> Iterator[str]:
        """Finds the files that no other execution read. A file is stored once for all its readers."""
        seen = (one for page in batches(self.executions) for one in self.store.contents(page, ["artifact"]).values())
        for asset_id in _field_of(chain.from_iterable(seen), "asset"):
            readers = self.store.owners_by("artifact", asset_id).distinct().limit(len(self.executions) + 1)
            if any(row.owner not in self.executions for row in self.store.rows(readers)):
                self.shared_artifacts.add(asset_id)
            else:
                yield asset_id

    def _add_verdicts(self) -> None:
        for calibration in self.store.find(Calibration) if self.rows else ():
            if rows := self.rows.get(calibration.dataset.id):
                for page in batches(range(calibration.content_count)):
                    found = self.store.at((calibration.id, position) for position in page)
                    taken = [at for (_, at), piece in found.items() if (piece.value or {}).get("row") in rows]
                    add_places(self.pieces, {calibration.id: taken})

    def studies(self) -> set[str]:
        replays = records_among(self.store, (key for key in self.records if type_of(key) is Replay))
        return {one.study_id for one in replays if isinstance(one, Replay) and one.study_id}

    def _add_studies(self) -> None:
        """Takes a study's own words along with the last execution that they can be about."""
        for study_id in self.studies():
            if not self._outlived(study_id):
                self.records |= {study_id} | attached_to(self.store, {study_id})

    def _outlived(self, study_id: str) -> bool:
        others = (key for key in self.store.value(study_id, "cohort") if key not in self.executions)
        return any(pieces_left(self.store, page, "summary") for page in batches(others))

    def _stale_conditions(self, study_id: str) -> Places:
        """Takes a study's changed conditions if one of them, such as a file's name, comes only from these replays."""
        lines = {line.rpartition(" (")[0] for line in self.store.value(study_id, "conditions") or ()}
        others = [key for key in self.store.ids_where(Replay, "study_id", [study_id]) if key not in self.records]
        for page in batches(others):
            if lines:
                for piece in chain.from_iterable(self.store.contents(page, ["findings"]).values()):
                    lines.difference_update((piece.value or {}).get("changed_conditions", ()))
        return pieces_left(self.store, [study_id], "conditions") if lines else {}

    def _quotes(self) -> Places:
        """Finds where these executions' experiments and studies say why they stopped, which may quote a request."""
        wholes, places = self.experiments | self.studies(), Places()
        for kind in KINDS:
            if slots := kind.slots("quote"):
                own = {key for key in wholes if type_of(key) is kind.record}
                quoting = own | linking_to(self.store, wholes, (*STEMS_FROM, "rests_on"), [kind])
                add_places(places, pieces_left(self.store, quoting, *slots))
        return places
