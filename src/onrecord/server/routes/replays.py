"""Work on past executions: retry, replay, drift, backtest, evaluate, calibrate and review."""

from typing import Any

from onrecord.evidence.registry import Kind
from onrecord.executions.kinds import EXECUTION
from onrecord.experiments.kinds import EXPERIMENT
from onrecord.experiments.leaderboard_views import ReviewView
from onrecord.experiments.views import BacktestView
from onrecord.replays.kinds import REPLAY, STUDY
from onrecord.scoring.kinds import CALIBRATION
from onrecord.server import inputs
from onrecord.server.auth import Editor
from onrecord.server.inputs import Id, of_kind
from onrecord.server.outputs import queued
from onrecord.server.responses import Json, accepted, api_router, changed, created, url_of

router = api_router("Replays")


@router.post("/replays", status_code=202, response_model=queued(REPLAY.view_type))
def replay(requester: Editor, body: inputs.NewReplay) -> Json:
    """Runs an execution's frozen configuration as a new execution, and compares the two."""
    options = body.given("source_execution_id", "evaluators")
    return accepted(requester.workspace.replay(body.source_execution_id, evaluator=body.evaluators, **options))


@router.post("/studies", status_code=202, response_model=queued(STUDY.view_type))
def study_drift(requester: Editor, body: inputs.NewStudy) -> Json:
    """Replays a cohort several times each, and says whether it moved by more than noise."""
    options = body.given("execution_ids", "filters") | body.filters.given()
    return accepted(requester.workspace.drift(*body.execution_ids, **options))


@router.post("/studies/{id}/cancel", response_model=STUDY.view_type)
def cancel_study(requester: Editor, id: Id, body: inputs.Cancel | None = None) -> Json:
    """Ends a RUNNING drift study as CANCELLED. Its finished replays are kept, and it gives no verdict."""
    return changed(requester.workspace.cancel(of_kind("study", id), **(body.given() if body else {})))


@router.post("/backtests", status_code=202, response_model=queued(BacktestView))
def backtest(requester: Editor, body: inputs.NewBacktest) -> Json:
    """Runs today's code, prompts and policies on recorded inputs. The code is where the operator recorded it."""
    options = body.given("execution_ids", "filters") | body.filters.given()
    return accepted(requester.workspace.backtest(*body.execution_ids, **options))


@router.post("/evaluations", status_code=202, response_model=queued(EXECUTION.view_type | EXPERIMENT.view_type))
def evaluate(requester: Editor, body: inputs.NewEvaluation) -> Json:
    """Scores a stored execution or experiment, and gives it back. `Location` is the job."""
    view = requester.workspace.evaluate(body.target_id, evaluator=body.evaluators, budget_usd=body.budget_usd)
    return changed(view, 202, url_of(view["job_id"]))


@router.post("/calibrations", status_code=202, response_model=queued(CALIBRATION.view_type))
def calibrate(requester: Editor, body: inputs.NewCalibration) -> Json:
    """Measures how well an evaluator agrees with a dataset's labels."""
    options = body.given("dataset")
    if isinstance(body.dataset, str):
        return accepted(requester.workspace.calibrate(body.dataset, **options))
    return accepted(requester.workspace.calibrate(body.dataset.rows, **body.dataset.given("rows") | options))


@router.post("/reviews", status_code=201, response_model=ReviewView)
def review(requester: Editor, body: inputs.NewReview) -> Json:
    return created(requester.workspace.review(body.target_id, accept=body.decision == "accept", reason=body.reason))


def _add_retry(kind: Kind[Any]) -> None:
    def retry(requester: Editor, id: Id, body: inputs.Retry | None = None) -> Json:
        """Continues what was interrupted, under the same id."""
        return accepted(requester.workspace.retry(of_kind(kind.prefix, id), **(body.given() if body else {})))

    path, name = f"/{kind.plural}/{{id}}/retry", f"retry_{kind.name.split()[-1]}"
    router.post(path, name=name, status_code=202, response_model=queued(kind.view_type))(retry)


for _kind in (EXPERIMENT, EXECUTION, REPLAY, STUDY, CALIBRATION):
    _add_retry(_kind)
