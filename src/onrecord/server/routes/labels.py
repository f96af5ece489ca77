"""Random samples, people's labels, and datasets that are collected from executions."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from onrecord.assets.views import AssetView
from onrecord.domain.labels import MAX_LABELS_AT_ONCE, MAX_SAMPLE
from onrecord.domain.limits import MAX_COHORT
from onrecord.executions.labels import LabelView
from onrecord.labels.views import LabelledView, SampleView
from onrecord.server.auth import Editor
from onrecord.server.inputs import ExecutionFilters, Input, of_kind
from onrecord.server.responses import Json, api_router, created

router = api_router("Labels")
Value = Annotated[float | bool | str | None, Field(description="On the metric's own scale, or good or bad.")]


class NewSample(Input):
    experiment_id: str
    metric: str
    cases: int = Field(ge=1, le=MAX_SAMPLE, description="How many in all. A larger number later extends the sample.")


class NewLabel(Input):
    execution_id: str
    metric: str | None = None
    value: Value = None
    expected: Any = Field(None, description="The answer that it should have given.")


class NewLabels(Input):
    labels: list[NewLabel] = Field(max_length=MAX_LABELS_AT_ONCE, description="One that gives nothing is skipped.")


class NewCollection(Input):
    name: str = Field(description="The dataset's.")
    execution_ids: list[str] = Field([], max_length=10_000)
    filters: ExecutionFilters = ExecutionFilters.model_construct()
    limit: int | None = Field(None, ge=1, le=MAX_COHORT, description="Only the newest so many.")


@router.post("/samples", status_code=201, response_model=SampleView)
def draw_sample(requester: Editor, body: NewSample) -> Json:
    """Draws cases at random for people to label. The sample's report, as csv or jsonl, has the answers."""
    return created(requester.workspace.sample(body.experiment_id, metric=body.metric, cases=body.cases))


@router.post("/labels", status_code=201, response_model=LabelView)
def label_execution(requester: Editor, body: NewLabel) -> Json:
    """Labels an execution, corrects its answer, or does both."""
    return created(requester.workspace.label(of_kind("exe", body.execution_id), **body.given("execution_id")))


@router.post("/labels/batch", response_model=LabelledView)
def label_executions(
    requester: Editor, body: NewLabels, preview: Annotated[bool, Query(description="Only count them.")] = False
) -> Json:
    """Stores all of the labels or none. One that says what already stands is not stored again."""
    rows = [
        {"execution": one.execution_id, "metric": one.metric, "label": one.value, "corrected": one.expected}
        for one in body.labels
    ]
    return Json(requester.workspace.label(rows, preview=preview))


@router.post("/collections", status_code=201, response_model=AssetView)
def collect_executions(requester: Editor, body: NewCollection) -> Json:
    """Makes a dataset version from recorded executions, with their subjects and corrected answers."""
    return created(
        requester.workspace.collect(body.name, *body.execution_ids, limit=body.limit, **body.filters.given())
    )
