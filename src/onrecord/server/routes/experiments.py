"""An experiment from draft to leaderboard."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import WrapValidator

from onrecord.domain.errors import BadInput, suggestion
from onrecord.experiments.case_views import CasePage
from onrecord.experiments.comparison_views import ComparisonView
from onrecord.experiments.leaderboard_views import LeaderboardView
from onrecord.experiments.views import DryRunView, ExperimentRow, ExperimentView
from onrecord.server import inputs, outputs
from onrecord.server.auth import Editor, Viewer
from onrecord.server.inputs import Id, of_kind
from onrecord.server.responses import Json, accepted, api_router, changed, created

router = api_router("Experiments")

# Binding checks these as it checks a file, and says more of what is wrong. The models only document them.
_AS_SENT = WrapValidator(lambda value, _: value)
Definition = Annotated[inputs.Definition, _AS_SENT]
Candidate = Annotated[inputs.NewCandidate, _AS_SENT]
Changes = Annotated[inputs.Changes, _AS_SENT]


def _mapping(body: object) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise BadInput("Send a JSON object, with `Content-Type: application/json`.")
    return body


def _changes(body: object) -> dict[str, Any]:
    if unknown := next((key for key in _mapping(body) if key not in inputs.Changes.model_fields), None):
        raise BadInput(f"{unknown[:80]!r} cannot be changed. {suggestion(unknown, inputs.Changes.model_fields)}")
    return _mapping(body)


def _given(body: inputs.Input | None) -> dict[str, Any]:
    return body.given() if body else {}


@router.post(
    "/experiments",
    status_code=201,
    response_model=ExperimentRow,
    responses={202: {"model": outputs.queued(ExperimentRow), "description": "It has started."}},
)
def create_experiment(requester: Editor, body: Definition, query: Annotated[inputs.Start, Query()]) -> Json:
    """Freezes a definition as a draft, or with `run` starts it, with the query's options in place of its own."""
    if query.run:
        return accepted(requester.workspace.run(_mapping(body), **query.given("run")))
    if query.given("run"):
        raise BadInput("The options of a run apply only with run=true.")
    return created(requester.workspace.draft(_mapping(body)))


@router.post("/dry-runs", response_model=DryRunView)
def dry_run_definition(requester: Editor, body: Definition, query: Annotated[inputs.Run, Query()]) -> Json:
    """Gives the first request and the likely cost. It stores nothing and calls nothing."""
    return Json(requester.workspace.run(_mapping(body), dry_run=True, **query.given()))


@router.post("/experiments/{id}/candidates", response_model=ExperimentRow)
def add_candidate(requester: Editor, id: Id, body: Candidate) -> Json:
    """Adds a candidate to a draft. The candidate's prompt and model are stored ones."""
    return changed(requester.workspace.add_candidate(of_kind("exp", id), _mapping(body)))


@router.post("/experiments/{id}/amend", status_code=201, response_model=ExperimentRow)
def amend_draft(requester: Editor, id: Id, body: Changes) -> Json:
    """Makes a draft with these changes, which takes this one's place under an id of its own."""
    return created(requester.workspace.amend(of_kind("exp", id), **_changes(body)))


@router.post("/experiments/{id}/discard", response_model=ExperimentRow)
def discard_draft(requester: Editor, id: Id) -> Json:
    return changed(requester.workspace.discard(of_kind("exp", id)))


@router.post("/experiments/{id}/follow-up", status_code=201, response_model=ExperimentRow)
def follow_up(requester: Editor, id: Id, body: Changes | None = None) -> Json:
    """Drafts an experiment on all of this one's cases, which reuses its answers."""
    return created(requester.workspace.follow_up(of_kind("exp", id), **_changes(body or {})))


@router.get("/cases/{id}", response_model=CasePage)
def list_cases(requester: Viewer, id: Id, query: Annotated[inputs.CaseFilters, Query()]) -> Json:
    """Lists the cases of an experiment or a comparison, each with every candidate's answers and scores."""
    return Json(requester.workspace.cases(id, **query.given()))


@router.post("/experiments/{id}/dry-run", response_model=DryRunView)
def dry_run_draft(requester: Editor, id: Id, body: inputs.Run | None = None) -> Json:
    return Json(requester.workspace.run(of_kind("exp", id), dry_run=True, **_given(body)))


@router.post("/experiments/{id}/run", status_code=202, response_model=outputs.queued(ExperimentRow))
def run_draft(requester: Editor, id: Id, body: inputs.Run | None = None) -> Json:
    return accepted(requester.workspace.run(of_kind("exp", id), **_given(body)))


@router.post("/experiments/{id}/cancel", response_model=ExperimentView)
def cancel_experiment(requester: Editor, id: Id, body: inputs.Cancel | None = None) -> Json:
    """Ends a RUNNING experiment as FAILED."""
    return changed(requester.workspace.cancel(of_kind("exp", id), **_given(body)))


@router.post("/experiments/{id}/archive", response_model=ExperimentView)
def archive_experiment(requester: Editor, id: Id) -> Json:
    return changed(requester.workspace.archive(of_kind("exp", id)))


@router.get("/experiments/{id}/leaderboard", response_model=LeaderboardView)
def latest_leaderboard(
    requester: Viewer, id: Id, accepted: Annotated[bool, Query(description="The latest that stands accepted.")] = False
) -> Json:
    """Gives the latest published snapshot."""
    find = requester.workspace.accepted_leaderboard if accepted else requester.workspace.leaderboard
    return Json(find(of_kind("exp", id)))


@router.post("/experiments/{id}/leaderboard/preview", response_model=LeaderboardView)
def preview_leaderboard(requester: Viewer, id: Id, body: inputs.RankingKeys) -> Json:
    """Ranks with these keys in place of the experiment's own, and stores nothing."""
    changes = body.model_dump(exclude_unset=True, exclude_none=True)
    own = {} if changes else requester.workspace.show(of_kind("exp", id))["ranking"]
    return Json(requester.workspace.leaderboard(of_kind("exp", id), **own, **changes))


@router.post("/experiments/{id}/leaderboard", status_code=201, response_model=LeaderboardView)
def publish_leaderboard(requester: Editor, id: Id, body: inputs.RankingKeys | None = None) -> Json:
    """Stores a new snapshot, with these keys in place of the experiment's own."""
    changes = body.model_dump(exclude_unset=True) if body else {}
    return created(requester.workspace.leaderboard(of_kind("exp", id), publish=True, **changes))


@router.post("/comparisons", status_code=201, response_model=ComparisonView)
def compare(requester: Editor, body: inputs.NewComparison) -> Json:
    """Compares two candidates or two executions."""
    return created(requester.workspace.compare(**body.given()))
