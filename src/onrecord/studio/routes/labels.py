"""Drawing a sample and labelling it blind, labelling one execution, and collecting executions into a dataset."""

from fastapi import Request, Response

from onrecord.domain.errors import BadInput
from onrecord.server.auth import Editor, Viewer
from onrecord.server.inputs import of_kind
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import shown
from onrecord.studio.routes.executions import FILTERS, execution_page, executions_page

router = page_router()


@router.get("/experiments/{id}/samples")
def samples_page(request: Request, requester: Viewer, id: str) -> Response:
    browse = requester.workspace.browse
    experiment = browse.experiment_row(of_kind("exp", id))
    samples, metrics = browse.samples_of(experiment["id"]), browse.metrics_to_sample(experiment["id"])
    return page(request, "samples", experiment=experiment, samples=samples, metrics=metrics)


@router.post("/experiments/{id}/samples")
def draw_sample(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def draw() -> str:
        cases = typed.whole("cases", "The number of cases") or 0
        return url(requester.workspace.sample(id, metric=typed["metric"], cases=cases)["id"])

    return attempt(request, draw, lambda: samples_page(request, requester, id))


@router.get("/samples/{id}")
def sample_page(request: Request, requester: Viewer, id: str) -> Response:
    sample = shown(requester, "smp", id)
    experiment = requester.workspace.browse.experiment_row(sample["experiment_id"])
    return page(request, "sample", sample=sample, experiment=experiment)


@router.post("/samples/{id}/file")
def read_labels(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def read() -> str:
        sample = shown(requester, "smp", id)
        if (file := typed.upload("file")) is None:
            raise BadInput("Choose the file that people filled in.")
        stored = requester.workspace.label_upload(file.name, file.data)
        counts = {"stored": stored["new"] + stored["changed"], "outside": stored["outside_samples"] or None}
        return address(url(sample["id"]), **counts)

    return attempt(request, read, lambda: sample_page(request, requester, id))


@router.get("/samples/{id}/label")
def labelling_page(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    found = requester.workspace.browse.to_label(of_kind("smp", id), typed.whole("at", "The place in the sample"))
    return page(request, "labelling", **found) if found["answer"] else sample_page(request, requester, id)


@router.post("/samples/{id}/label")
def label_answer(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def store() -> str:
        sample = shown(requester, "smp", id)
        requester.workspace.label(
            of_kind("exe", typed["execution"]), metric=sample["metric"]["name"], value=typed["value"]
        )
        following = requester.workspace.browse.to_label(sample["id"], typed.whole("at", "The place"))["next"]
        return address(f"{url(sample['id'])}/label", at=following) if following else url(sample["id"])

    return attempt(request, store, lambda: labelling_page(request, requester, typed, id))


@router.post("/executions/{id}/label")
def label_execution(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def store() -> str:
        value = typed.optional("value")
        label = requester.workspace.label(
            of_kind("exe", id), metric=value and typed["metric"], value=value, expected=typed.optional("expected")
        )
        return url(label["execution_id"]) + "#labels"

    return attempt(request, store, lambda: execution_page(request, requester, id))


@router.post("/executions/collect")
def collect(request: Request, requester: Editor, typed: Typed) -> Response:
    return attempt(
        request,
        lambda: url(requester.workspace.collect(typed["name"].strip(), limit=None, **typed.filled(*FILTERS))["id"]),
        lambda: executions_page(request, requester, typed),
    )
