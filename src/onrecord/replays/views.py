"""Replays, drift studies and their jobs as JSON."""

from typing import Any

from onrecord.domain.comparisons import Comparison
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.replays import Drift, DriftStudy, Replay
from onrecord.domain.views import View, plain
from onrecord.experiments.comparison_views import comparison_view
from onrecord.experiments.leaderboard_views import reviews_of
from onrecord.replays.traces import comparable
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.workflows.journal import Summary

_ERASED = "It was erased."


def _said(store: Store, record_id: str) -> dict[str, Any]:
    return {piece.slot: piece.value for piece in store.pieces(record_id, "request", "findings", "interruption")}


def brief_replay_view(store: Store, replay: Replay) -> View:
    said = _said(store, replay.id)
    explanation = _ERASED if replay.sealed else said.get("interruption")
    return {
        **plain(replay),
        "guard": None,
        **(said["request"] or {"reason": _ERASED, "allow": []}),
        **(
            said.get("findings")
            or {"explanation": explanation, "changed_conditions": [], "not_compared": [], "changed_effects": []}
        ),
        "baseline_evaluation_id": next(iter(replay.baseline_evaluation_ids), None),
        "subjects": (store.value(replay.source_execution_id, "summary") or {}).get("subjects", []),
        "check_passed": replay.held,
    }


def _outcome(store: Store, execution_id: str | None, *, as_compared: bool = False) -> View | None:
    if not execution_id or not (said := store.value(execution_id, "summary")):
        return None
    summary = Summary.read(said)
    if as_compared:
        summary = comparable(summary, [Step(**piece.value) for piece in store.pieces(execution_id, "step")])
    return {"output": summary.output, "decision": summary.decision, "error": summary.error}


def replay_view(store: Store, replay: Replay) -> View:
    source = store.get(WorkflowExecution, replay.source_execution_id)
    return brief_replay_view(store, replay) | {
        "then": _outcome(store, source.id, as_compared=bool(source.trace_id and replay.produced_execution_id)),
        "now": _outcome(store, replay.produced_execution_id),
        "comparison": replay.comparison_id and comparison_view(store, store.get(Comparison, replay.comparison_id)),
        "drift": replay.drift_id and plain(store.get(Drift, replay.drift_id)),
        "reviews": reviews_of(store, replay.id),
    }


def job_view(store: Store, job_id: str) -> View | None:
    """A replay's jobs are its two stages."""
    for stage in ("execution", "evaluation"):
        column = TABLES[Replay].c[f"{stage}_job_id"]
        if replay := store.last(Replay, column.endswith(job_id.removeprefix("job_"), autoescape=True)):
            produced = store.last(WorkflowExecution, id=replay.produced_execution_id or "")
            done = replay.sealed or (stage == "execution" and produced is not None and produced.sealed)
            own_id = getattr(replay, column.name)
            return {"id": own_id, "stage": stage, "status": "COMPLETED" if done else "RUNNING", "replay_id": replay.id}
    return None


def brief_study_view(store: Store, study: DriftStudy) -> View:
    said = _said(store, study.id)
    pending: View = {"verdict": None, "explanation": said.get("interruption"), "counts": None, "tests": []}
    view = plain(study)
    findings: View = view.pop("findings") or pending | {"executions_needed": None, "model_calls": None}
    request: View = said["request"] or {"reason": _ERASED, "allow": [], "filters": {}}
    return view | request | findings


def study_view(store: Store, study: DriftStudy) -> View:
    observations = store.value(study.id, "observations") or []
    notable = {one["execution_id"]: one for one in observations if one["diverged"] or one["missing"]}
    summaries = store.contents(notable, ["summary"])
    replays: dict[str, list[Replay]] = {key: [] for key in notable}
    for replay in store.find(Replay, study_id=study.id) if notable else []:
        replays.get(replay.source_execution_id, []).append(replay)

    def case(key: str) -> View:
        summary, shown = (
            summaries[key][-1].value or {},
            max(replays[key], key=lambda one: (not one.drift_id, one.result == "diverged")),
        )
        return {
            "execution_id": key,
            "subjects": summary.get("subjects", []),
            "case_id": summary.get("case_id"),
            "diverged": notable[key]["diverged"],
            "result": shown.result,
            "causes": shown.causes,
            "replay_id": shown.id,
            "explanation": (store.value(shown.id, "findings") or {}).get("explanation", _ERASED),
        }

    affected = sorted((case(key) for key in notable if notable[key]["diverged"]), key=lambda one: -one["diverged"])
    return brief_study_view(store, study) | {
        "changed_conditions": store.value(study.id, "conditions") or [],
        "affected": affected,
        "affected_subjects": list(dict.fromkeys(subject for one in affected for subject in one["subjects"])),
        "not_compared": [case(key) for key in notable if notable[key]["missing"]],
        "reviews": reviews_of(store, study.id),
    }


def replay_rows(store: Store, replays: list[Replay]) -> list[View]:
    return [brief_replay_view(store, one) for one in replays]


def study_rows(store: Store, studies: list[DriftStudy]) -> list[View]:
    return [brief_study_view(store, one) for one in studies]


def drift_view(_: Store, drift: Drift) -> View:
    return plain(drift)
