"""What a replay could not hold as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from onrecord.analysis.wording import listed
from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.ids import short_id
from onrecord.domain.intake import Amendment
from onrecord.domain.secrets import REDACTED
from onrecord.executions.departures import Side
from onrecord.executions.recorded import evidence_of, holds_redactions
from onrecord.executions.recorded_requests import doubts_in
from onrecord.providers.wire import work_in
from onrecord.store.store import Store
from onrecord.workflows.packages import PackageChanges, Recorded, Runtime, package_changes, this_runtime
from onrecord.workflows.source import environment_in


@dataclass(frozen=True)
class ChangedConditions:
    served: list[str]
    environment: list[str]  # those that can make the code do something else
    redacted: bool  # the code was handed a placeholder for a secret
    lines: list[str]  # all of them
    has_other_packages: bool

    @classmethod
    def of(
        cls,
        store: Store,
        source: WorkflowExecution,
        then: Side,
        now: Side,
        allow: Sequence[str],
        rebuilt: Runtime | None,
        *,
        stepwise: bool,
    ) -> Self:
        served = list(_served_changes(then.steps, now.steps, "served_model", "Served model"))
        evidence = evidence_of(store, source) if then.summary.of_workflow and not stepwise else []
        setup = store.get(Setup, source.setup_id)
        packages = PackageChanges([], [])
        if setup.configuration.code and not stepwise:
            loaded = now.conditions.get("modules") if now.conditions else None
            packages = package_changes(Recorded.of(store, setup), rebuilt or this_runtime(), loaded)
        environment = [] if stepwise else [*packages.used, *_environment_changes(store, setup, evidence, now)]
        environment += [f"Let through on request: {entry}" for entry in allow]
        redacted = holds_redactions(evidence)
        sent = (step for step in now.steps if step.kind == "model" and step.source == "live")
        reads = dict.fromkeys(tool for step in sent for tool in work_in(step.target, step.request).reads)
        amendments = store.find(Amendment, execution_id=source.id) if source.trace_id else ()
        lines = [
            *served,
            *_served_changes(then.steps, now.steps, "fingerprint", "Fingerprint"),
            *(f"The vendor's own tool works with the world as it is today: {tool}" for tool in reads),
            *environment,
            *packages.others,
            *doubts_in(then.steps),
            *(["A secret was left out of what the code was given."] if redacted else []),
            *(f"Part of the trace came late, in {short_id(one.id)}, and is not used." for one in amendments),
        ]
        return cls(served, environment, redacted, lines, bool(packages.used or packages.others))


def _served_changes(then: list[Step], now: list[Step], field: str, title: str) -> Iterator[str]:
    for name in dict.fromkeys(step.name for step in now if step.kind == "model"):
        old, new = ({getattr(step, field) for step in steps if step.name == name} - {None} for steps in (then, now))
        if old and new - old:
            yield f"{title} of {name}: {listed(sorted(old))} then, {listed(sorted(new))} now."


def _environment_changes(store: Store, setup: Setup, evidence: list[Content], now: Side) -> Iterator[str]:
    if now.conditions:
        recorded = environment_in(evidence)["files"]
        for path, fingerprint in now.conditions["files"].items():
            state = (
                "as it is today" if path not in recorded else "which has changed" if fingerprint else "which is gone"
            )
            yield f"File read outside the record, {state}: {path}"
        yield from (f"Variable that the record lacks, as it is here: {name}" for name in now.conditions["variables"])
        yield from (f"Left out of the import: {reason}" for reason in now.conditions["left_out"])
    spec = store.get(Asset, setup.configuration.code.id).spec if setup.configuration.code else {"files": {}}
    if any(REDACTED in text for text in (spec["files"] | spec.get("data", {})).values()):
        yield "A secret was left out of the frozen code."
