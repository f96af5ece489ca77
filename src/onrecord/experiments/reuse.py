"""Answers that an earlier experiment got to the very same requests."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import func, select

from onrecord.assets.design import CandidateDesign, StoredParts
from onrecord.domain.calls import Model, Usage
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.experiments import Experiment
from onrecord.domain.ids import short_id
from onrecord.domain.values import encode
from onrecord.domain.ways_out import WayOut
from onrecord.experiments.design import Design
from onrecord.experiments.lifecycle import runs_of
from onrecord.experiments.planning import basis_size
from onrecord.providers import cost_of, price_of
from onrecord.providers.calling import target_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.work.listener import Listener
from onrecord.workflows.adapters import PromptAdapter


def _key(target: str | None, body: bytes, repeat: int | None) -> bytes:
    return hashlib.sha256(f"{target} {repeat} ".encode() + body).digest()


def _answers(
    store: Store, experiment_id: str, most: int | None = None
) -> Iterator[tuple[bytes, WorkflowExecution, int]]:
    executions = store.find(WorkflowExecution, experiment_id=experiment_id, status="SUCCEEDED")
    for page in batches(islice(executions, most)):
        contents = store.contents(execution.id for execution in page)
        for execution in page:
            for position, piece in enumerate(contents[execution.id]):
                if piece.slot == "step" and not piece.erased:
                    step = Step(**piece.value)
                    if step.kind == "model" and not step.cause:
                        body = step.request.encode(errors="surrogateescape")
                        yield _key(step.target, body, execution.repeat), execution, position


class EarlierAnswers:
    def __init__(self, store: Store, experiment_id: str | None) -> None:
        self._store = store
        self._places: dict[bytes | tuple[bytes, str, int | None], tuple[str, int]] = {}
        if experiment_id:
            names = {run.id: candidate.name for candidate, run in runs_of(store, experiment_id)}
            for key, execution, position in _answers(store, experiment_id):
                self._places.setdefault(key, (execution.id, position))
                if self._places[key][0] != execution.id:
                    self._places[key, names[execution.run_id or ""], execution.case_number] = (
                        execution.id,
                        position,
                    )

    def find(self, model: Model, body: bytes, repeat: int, candidate: str, case: int) -> Step | None:
        """Finds an earlier answer to a request. Where several cases sent one request, each gets its own answer back."""
        if not self._places:
            return None
        key = _key(target_of(model), body, repeat)
        place = self._places.get((key, candidate, case)) or self._places.get(key)
        if place is None or (value := self._store.at([place])[place].value) is None:
            return None
        step = replace(Step(**value), source="reused", taken_from=place[0])
        # At this candidate's price, which may be a correction of the earlier one.
        usage = Usage(**step.usage) if step.usage else None
        price = price_of(model, usage, step.served_model, datetime.now(UTC))
        return replace(step, price=dict(vars(price)) if price else None, cost_usd=cost_of(usage, price))


def reusable(store: Store, design: Design, candidate: CandidateDesign) -> int:
    """Counts the answers that a candidate will take from the very same set-up in the experiment that it reuses.

    Other requests may turn out to be the same too, so this is the least that is saved.
    """
    if not design.options.reuse or candidate.adapter != "prompt":
        return 0
    parts, size = StoredParts(store), basis_size(design)
    for earlier, run in runs_of(store, design.options.reuse):
        if run.on_basis and _asking(parts.of_candidate(earlier)) == _asking(candidate) is not None:
            table = TABLES[WorkflowExecution]
            wanted = table.c.case_number < size, table.c.repeat < design.repeats
            query = select(func.count()).where(*store.where(table, run_id=run.id, status="SUCCEEDED"), *wanted)
            return int(store.rows(query)[0][0])
    return 0


def _asking(candidate: CandidateDesign) -> tuple[str, bytes] | None:
    """Gives all that decides a prompt's requests, if its dataset is a stored one."""
    if candidate.adapter != "prompt" or not (dataset := candidate.dataset and candidate.dataset.stored):
        return None
    return dataset.id, encode([candidate.prompts[""].spec, candidate.models[""].spec, candidate.params])


def point_out_reuse(store: Store, design: Design, listener: Listener) -> None:
    """Looks at the first requests of the last few experiments, so that it costs no time."""
    earlier = [one for one in islice(store.find(Experiment, newest_first=True), 5) if not one.received]
    if design.options.reuse or not earlier:
        return
    planned = set()
    for candidate in design.candidates:
        if isinstance(adapter := candidate.build(), PromptAdapter) and candidate.dataset:
            for row in islice(filter(None, candidate.dataset.rows(store)), 30):
                planned.add(_key(target_of(adapter.model), encode(adapter.request(row)), 0))
    for experiment in earlier:
        if planned and any(key in planned for key, _, _ in _answers(store, experiment.id, 64)):
            name = short_id(experiment.id)
            listener.advise(
                "notice", f"{name} already has answers to some of these requests.", WayOut("reuse", id=name)
            )
            return
