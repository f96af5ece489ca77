"""Declares executions, the set-ups that governed them, and their scores."""

from collections.abc import Iterator
from dataclasses import fields

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment
from onrecord.domain.filters import Filters
from onrecord.domain.replays import Replay, Review
from onrecord.domain.values import as_text
from onrecord.executions.filtering import execution_conditions
from onrecord.executions.views import evaluation_view, execution_rows, execution_view, setup_view
from onrecord.store.kinds import Condition, Kind, Link
from onrecord.store.store import Store


def _search(store: Store, filters: Filters, within: list[Condition]) -> Iterator[WorkflowExecution]:
    return store.find(WorkflowExecution, *execution_conditions(store, filters), *within, newest_first=True)


def _lookups(_: WorkflowExecution, piece: Content) -> list[tuple[str, str]]:
    if piece.slot == "summary":
        summary = piece.value
        decided = [] if summary["decision"] is None else [("decision", as_text(summary["decision"]).casefold())]
        return [*(("subject", one) for one in summary["subjects"]), *decided]
    return [("artifact", piece.value["asset"])] if piece.slot == "artifact" and "asset" in piece.value else []


def _sign_offs(store: Store, execution: WorkflowExecution) -> Iterator[str]:
    """Finds the reviews of an execution's replays, which is how an execution is signed off."""
    return store.ids_where(Review, "target_id", store.ids_where(Replay, "source_execution_id", [execution.id]))


EXECUTION = Kind(
    WorkflowExecution,
    "execution",
    "executions",
    execution_view,
    links=[
        Link("source_execution_id", "about", WorkflowExecution),
        Link("setup_id", "rests_on", Setup),
        Link("saw", "rests_on"),
        Link("judged_by", "rests_on", Asset),
        Link("experiment_id", "rests_on", Experiment),
        Link("run_id", "rests_on", EvaluationRun),
    ],
    rows=execution_rows,
    filters=[one.name for one in fields(Filters)],
    search=_search,
    dated_by="started_at",
    content={
        **dict.fromkeys(["input", "row", "request", "start", "state", "artifact", "environment"], "personal"),
        **dict.fromkeys(["conditions", "files_read"], "personal"),
        **dict.fromkeys(["intent", "step", "assumption", "summary", "trace", "spans"], "personal"),
    },
    lookups=_lookups,
    bundle=_sign_offs,
)
SETUP = Kind(
    Setup,
    "set-up",
    "setups",
    setup_view,
    links=[
        *(Link(f"configuration.{part}", "rests_on", Asset) for part in ("code", "prompts", "models", "policies")),
        *(Link(f"configuration.{part}", "rests_on", Asset) for part in ("installed", "dataset")),
        Link("evaluators", "rests_on", Asset),
    ],
)
EVALUATION = Kind(
    EvaluationResult,
    "evaluation",
    "evaluations",
    evaluation_view,
    links=[
        Link("execution_id", "part_of", WorkflowExecution),
        Link("experiment_id", "rests_on", Experiment),
        Link("evaluator_id", "rests_on", Asset),
        Link("check_for", "names", Replay),
    ],
    content={"verdict": "personal", "step": "personal"},
)
