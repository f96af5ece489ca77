"""A backtest's cases, then and now."""

from collections.abc import Sequence
from typing import Any

from typing_extensions import TypedDict

from onrecord.domain.assets import AssetKind
from onrecord.domain.calls import REJECTIONS
from onrecord.domain.content import Content
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.thinking import as_compared
from onrecord.domain.views import PinView, copied
from onrecord.executions.departures import SLOTS, Side, changed_actions, changed_decision, is_whole
from onrecord.experiments.lifecycle import runs_of
from onrecord.experiments.unused_choices import unused_choice
from onrecord.store.store import Store, batches
from onrecord.workflows.sandbox import NO_SANDBOX, assurance

_NAMED: tuple[AssetKind, ...] = ("policy", "prompt", "model", "code")


class BacktestCase(TypedDict):
    subjects: list[str]
    source_execution_id: str | None
    execution_id: str
    then: Any
    now: Any
    changed: bool | None
    changed_effects: list[str]
    error: str | None
    live_reads: list[str]
    recorded_reads: list[str]


class VersionsUsed(TypedDict):
    kind: AssetKind
    name: str
    then: list[PinView]
    now: list[PinView]


class ThenAndNow(TypedDict):
    changed: int
    same: int
    failed: int
    live_reads: list[str]
    recorded_reads: list[str]
    replaced_models: list[str]
    versions: list[VersionsUsed]
    guard: str
    cases: list[BacktestCase]


def then_and_now(store: Store, experiment_id: str) -> ThenAndNow:
    cases: list[BacktestCase] = []
    replaced: set[str] = set()
    setups_then: set[str] = set()
    setups_now: set[str] = set()
    for page in batches(store.find(WorkflowExecution, experiment_id=experiment_id, sealed=True)):
        own = store.contents((one.id for one in page), [*SLOTS, "state", "artifact"])
        sources = store.contents((one.source_execution_id or "" for one in page), SLOTS)
        cases += (_case(one, sources[one.source_execution_id or ""], own[one.id]) for one in page)
        originals = store.find(WorkflowExecution, id=[one.source_execution_id for one in page])
        setups_then |= {one.setup_id for one in originals}
        setups_now |= {one.setup_id for one in page}
        steps = (one.value for some in own.values() for one in some if one.slot == "step" and not one.erased)
        replaced |= {
            f"{step['name']} in place of {step['asked_for']}"
            for step in steps
            if step.get("asked_for", step["name"]) != step["name"]
        }
    for candidate, run in runs_of(store, experiment_id):
        if run.status == "FAILED" and (unused := unused_choice(store, candidate, run)):
            cases = [{**case, "changed": None, "error": case["error"] or unused} for case in cases]
    cases.sort(key=lambda case: ({True: 0, None: 1, False: 2}[case["changed"]], case["source_execution_id"]))
    outcomes = [case["changed"] for case in cases]
    return {
        "changed": outcomes.count(True),
        "same": outcomes.count(False),
        "failed": outcomes.count(None),
        "live_reads": sorted({name for case in cases for name in case["live_reads"]}),
        "recorded_reads": sorted({name for case in cases for name in case["recorded_reads"]}),
        "replaced_models": sorted(replaced),
        "versions": _versions(_pins_in(store, setups_then), _pins_in(store, setups_now)),
        "guard": assurance(NO_SANDBOX),
        "cases": cases,
    }


def _pins_in(store: Store, setup_ids: set[str]) -> list[PinView]:
    pins = {pin.id: pin for key in setup_ids for pin in store.get(Setup, key).configuration.pins if pin.kind in _NAMED}
    return [copied(pin, PinView) for pin in sorted(pins.values(), key=lambda pin: pin.version)]


def _versions(then: list[PinView], now: list[PinView]) -> list[VersionsUsed]:
    """Sets the versions that the originals used beside the backtest's, by kind and name."""

    def among(pins: list[PinView], kind: AssetKind, name: str) -> list[PinView]:
        return [pin for pin in pins if (pin["kind"], pin["name"]) == (kind, name)]

    return [
        {"kind": kind, "name": name, "then": among(then, kind, name), "now": among(now, kind, name)}
        for kind in _NAMED
        for name in sorted({pin["name"] for pin in (*then, *now) if pin["kind"] == kind})
    ]


def _case(execution: WorkflowExecution, source: Sequence[Content], own: Sequence[Content]) -> BacktestCase:
    then, now = Side.among(None, source), Side.among(execution.cause, own)
    reads = [(one.value["name"], one.value["live"]) for one in own if one.slot not in SLOTS and not one.erased]
    reads += [(step.name, step.source == "live") for step in now.steps if step.read_only]
    reads += [(f"${name}", False) for name in (now.conditions.get("from_record", []) if now.conditions else [])]
    actions, changed = changed_actions(then, now), None
    failures = [step for step in now.model_calls if step.cause in REJECTIONS]
    rejected = failures[len([step for step in then.model_calls if step.cause in REJECTIONS]) :]
    now_refuses = execution.cause == "exception" and any(step.cause == "refused" for step in now.model_calls)
    if is_whole(source) and is_whole(own) and not rejected and (not execution.cause or now_refuses):
        changed = changed_decision(then, now)
        if changed is None:
            changed = not now.fresh.same(as_compared(then.summary.output), as_compared(now.summary.output))
        changed = changed or bool(actions and actions.material)
    field = "output" if then.summary.decision is None else "decision"
    return {
        "subjects": now.summary.subjects,
        "source_execution_id": execution.source_execution_id,
        "execution_id": execution.id,
        "then": getattr(then.summary, field),
        "now": getattr(now.summary, field),
        "changed": changed,
        "changed_effects": actions.lines if actions and changed is not None else [],
        "error": now.summary.error or (f"The provider rejected a request: {rejected[0].error}" if rejected else None),
        "live_reads": list(dict.fromkeys(name for name, is_live in reads if is_live)),
        "recorded_reads": list(dict.fromkeys(name for name, is_live in reads if not is_live)),
    }
