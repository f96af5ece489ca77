"""The Python API for experiments."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from onrecord.assets.parts import Parts
from onrecord.domain.errors import BadInput
from onrecord.domain.experiments import Experiment, ExperimentState
from onrecord.domain.jobs import JobKind
from onrecord.domain.record import Record
from onrecord.domain.views import View
from onrecord.evidence.registry import view_of
from onrecord.experiments import actions, lifecycle
from onrecord.experiments.binding import bind
from onrecord.experiments.comparing import compare
from onrecord.experiments.design import Design
from onrecord.readers.yaml_values import Document, read_yaml
from onrecord.work.embedded import run_here
from onrecord.work.options import with_options
from onrecord.work.records import end, new_job, reserved
from onrecord.workspace.base import PathLike, Records
from onrecord.workspace.performing import carry_out

Definition = PathLike | Mapping[str, Any]


class Experiments(Records):
    def run(
        self,
        experiment: Definition,
        *,
        dry_run: bool = False,
        limit: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        reuse: str | None = None,
    ) -> View:
        """Runs a file, a folder's experiment.yaml, a mapping or a draft. If it is left RUNNING, `retry` goes on."""
        design, draft = self._design(experiment)
        changes = {"limit": limit, "concurrency": concurrency, "budget_usd": budget_usd, "reuse": reuse}
        design.options = with_options(self.store, design.options, changes)
        if dry_run:
            return actions.dry_run(self.store, design, self.listener)
        started = actions.begin(self.store, design, draft, self.listener)
        return self._work("experiment", started)

    def draft(self, experiment: Definition) -> View:
        """Freezes an experiment without running it."""
        return view_of(self.store, lifecycle.draft(self.store, bind(self._parts(experiment))))

    def add_candidate(self, draft: str, candidate: Mapping[str, Any]) -> View:
        """Adds one entry of `candidates` to a draft. Its prompt and model are stored ones."""
        experiment = self.store.get(Experiment, draft)
        actions.add_candidate(self._parts(candidate), experiment)
        return view_of(self.store, experiment)

    def cancel(self, experiment: str, *, reason: str | None = None) -> View:
        """Ends a RUNNING experiment as FAILED, and stops the process that runs it."""
        found = self.store.get(Experiment, experiment)
        lifecycle.cancel(self.store, found, reason)
        return view_of(self.store, found)

    def archive(self, experiment: str) -> View:
        found = self.store.get(Experiment, experiment)
        lifecycle.advance(self.store, lifecycle.state_of(self.store, found.id), "archive")
        return view_of(self.store, found)

    def compare(self, a: str, b: str, *, experiment: str | None = None, by: str | None = None) -> View:
        """Two candidates, by id or name, or two executions. `by` names a column to slice the cases by."""
        return view_of(self.store, compare(self.store, a, b, experiment, by))

    def leaderboard(self, experiment: str, *, publish: bool = False, **ranking: Any) -> View:
        """The latest snapshot. With any key of `ranking` it is a preview, unless it is published."""
        changes = {name: value for name, value in ranking.items() if value is not None}
        found = self.store.get(Experiment, experiment)
        return view_of(self.store, actions.leaderboard(self.store, found, changes, publish))

    def _parts(self, definition: Definition) -> Parts:
        if isinstance(definition, Mapping):
            folder = None if self.remote else Path()
            return Parts(self.store, Document("The definition", dict(definition), {}), folder, self.listener)
        if self.remote:
            raise BadInput("A file cannot be named here. Give the definition itself, or the id of a draft.")
        file = Path(definition, "experiment.yaml") if os.path.isdir(definition) else Path(definition)  # noqa: PTH112
        return Parts(self.store, read_yaml(file), file.parent, self.listener)

    def _design(self, experiment: Definition) -> tuple[Design, ExperimentState | None]:
        if isinstance(experiment, str) and experiment.startswith("exp_") and "." not in experiment:
            return actions.stored_draft(self.store, self.store.get(Experiment, experiment))
        return bind(self._parts(experiment)), None

    def _work(self, kind: JobKind, record: Record, prepare: Callable[[], object] = lambda: None, **given: Any) -> View:
        """Does the long work, or queues it if the workspace is remote. `prepare` runs once the record is ours."""
        with reserved(self.store, record.id, take_over=self.store.database.is_sqlite and not self.remote) as left_job:
            prepare()
            if left_job:
                end(self.store, left_job, f"{self.store.actor} took the work over, outside the server.")
            if self._queue is None:
                if kind != "evaluate":
                    self.listener.started(record.id)
                left = run_here(carry_out(self.store, kind, record.id, given, self.listener))
                return self.show(record.id) | ({"unfinished": left} if kind == "evaluate" else {})
            view, job = self.show(record.id), new_job(self.store, kind, record.id, given)
            self._queue.enqueue(self.store, job)
        self._queue.wake()
        return view | {"job_id": job.record.id}
