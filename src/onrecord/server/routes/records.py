"""Reads: one record by its id, and lists."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from onrecord.server import outputs
from onrecord.server.auth import Viewer
from onrecord.server.inputs import ExecutionFilters, Id, Paging, Period, SourceFilters, of_kind
from onrecord.server.responses import COLLECTIONS, Json, api_router

router = api_router("Reading")


class Dated(Paging, Period):
    pass


class ExperimentQuery(Dated):
    uses: str | None = Field(None, description="With a candidate that uses this asset, such as triage@3.")
    status: str | None = None


class LeaderboardQuery(Dated):
    experiment: str | None = None


class ExecutionQuery(Paging, ExecutionFilters):
    pass


class ReplayQuery(Paging, SourceFilters):
    pass


class RecordQuery(Dated):
    record_id: str | None = Field(None, description="Only those about this record, by its whole id.")


def _add_list(kind: str, query_type: type[Paging], page: Any) -> None:
    def list_them(requester: Viewer, query: Paging) -> Json:
        having = {"record_id": getattr(query, "record_id", None)}
        return Json(requester.workspace.page(kind, having=having, **query.given("record_id")))

    list_them.__annotations__["query"] = Annotated[query_type, Query()]
    router.get(f"/{kind}", name=f"list_{kind}", description="Newest first.", response_model=page)(list_them)


def _add_show(prefix: str, noun: str, shape: Any) -> None:
    def show(requester: Viewer, id: Id) -> Json:
        return Json(requester.workspace.show(of_kind(prefix, id)))

    router.get(f"/{COLLECTIONS[prefix]}/{{id}}", name=f"show_{noun}", response_model=shape)(show)


_add_list("experiments", ExperimentQuery, outputs.Page[outputs.Experiment])
_add_list("leaderboards", LeaderboardQuery, outputs.Page[outputs.Leaderboard])
_add_list("executions", ExecutionQuery, outputs.Page[outputs.Execution])
_add_list("replays", ReplayQuery, outputs.Page[outputs.Replay])
_add_list("studies", Dated, outputs.Page[outputs.Study])
_add_list("calibrations", Dated, outputs.Page[outputs.Record])
_add_list("jobs", RecordQuery, outputs.Page[outputs.Job])
_add_list("events", RecordQuery, outputs.Page[outputs.Event])

_add_show("exp", "experiment", outputs.Experiment)
_add_show("cand", "candidate", outputs.Candidate)
_add_show("run", "run", outputs.EvaluationRun)
_add_show("lb", "leaderboard", outputs.Leaderboard)
_add_show("cmp", "comparison", outputs.Record)
_add_show("exe", "execution", outputs.Execution)
_add_show("eval", "evaluation", outputs.Evaluation)
_add_show("rpl", "replay", outputs.Replay)
_add_show("drf", "drift", outputs.Record)
_add_show("study", "study", outputs.Study)
_add_show("rev", "review", outputs.Review)
_add_show("cal", "calibration", outputs.Record)
_add_show("job", "job", outputs.Job)
