"""What a replay could not hold as it was."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from onrecord.analysis.wording import listed
from onrecord.domain.assets import Asset
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.ids import short_id
from onrecord.domain.intake import Amendment
from onrecord.domain.replays import Replay
from onrecord.domain.secrets import REDACTED
from onrecord.executions.recorded import evidence_of, holds_redactions, steps_in
from onrecord.store.store import Store
from onrecord.workflows.journal import Summary
from onrecord.workflows.packages import installed_version


@dataclass(frozen=True)
class Side:
    execution: WorkflowExecution
    summary: Summary
    steps: list[Step]

    @classmethod
    def of(cls, store: Store, execution: WorkflowExecution) -> Self:
        return cls(
            execution, Summary.read(store.value(execution.id, "summary")), steps_in(store.pieces(execution.id, "step"))
        )


@dataclass(frozen=True)
class Conditions:
    served: list[str]
    environment: list[str]
    redacted: bool  # the code was handed a placeholder for a secret
    lines: list[str]  # all of them

    @classmethod
    def of(cls, store: Store, replay: Replay, then: Side, now: Side) -> Self:
        served = list(_served_changes(then.steps, now.steps, "served_model", "Served model"))
        environment = list(_environment_changes(store, store.get(Setup, then.execution.setup_id), now.execution))
        environment += [f"Let through on request: {entry}" for entry in store.value(replay.id, "request")["allow"]]
        redacted = then.summary.of_workflow and holds_redactions(evidence_of(store, then.execution))
        amendments = store.find(Amendment, execution_id=then.execution.id)
        lines = [
            *served,
            *_served_changes(then.steps, now.steps, "fingerprint", "Fingerprint"),
            *environment,
            *(["A secret was left out of what the code was given."] if redacted else []),
            *(f"Part of the trace came late, in {short_id(one.id)}, and is not used." for one in amendments),
        ]
        return cls(served, environment, redacted, lines)


def _served_changes(then: list[Step], now: list[Step], field: str, title: str) -> Iterator[str]:
    for name in dict.fromkeys(step.name for step in now if step.kind == "model"):
        old, new = ({getattr(step, field) for step in steps if step.name == name} - {None} for steps in (then, now))
        if old and new - old:
            yield f"{title} of {name}: {listed(sorted(old))} then, {listed(sorted(new))} now."


def _environment_changes(store: Store, setup: Setup, produced: WorkflowExecution) -> Iterator[str]:
    for name, version in setup.configuration.packages.items():
        if (installed := installed_version(name)) != version:
            yield f"Package {name}: {version} then, {installed or 'not installed'} now."
    for path in store.value(produced.id, "files_read") or []:
        yield f"File read outside the record, as it is today: {path}"
    if (code := setup.configuration.code) and any(
        REDACTED in text for text in store.get(Asset, code.id).spec["files"].values()
    ):
        yield "A secret was left out of the frozen code."
