"""From a spreadsheet to a running experiment: the cases, the candidates, and a look before the start."""

from pathlib import PurePath
from typing import Any

from fastapi import Request, Response

from onrecord.domain.cases import Role, Roles
from onrecord.domain.errors import BadInput, OnrecordError
from onrecord.domain.views import View
from onrecord.server.auth import Editor
from onrecord.studio.advice import ON_A_PAGE
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Fields, Typed
from onrecord.studio.pages import attempt, go, page, page_router, refuse
from onrecord.studio.routes.common import evaluator_choices, shown
from onrecord.studio.routes.design_fields import ROLES, chosen_evaluators, chosen_roles, how_to_run, temperature_in

router = page_router()
_MOST_WRITTEN = 50


@router.get("/experiments/new")
def cases_page(request: Request, requester: Editor, typed: Typed) -> Response:
    return _cases_page(request, requester, typed, None)


def _cases_page(request: Request, requester: Editor, typed: Fields, preview: View | None) -> Response:
    # A backtest's dataset is a list of ids, which no prompt could use.
    stored = [one for one in requester.workspace.browse.nameable("dataset") if one["spec"]["columns"] != ["id"]]
    upload, reading = typed.upload("file"), _reading(typed)
    return page(request, "new_cases", datasets=stored, upload=upload, reading=reading, preview=preview, roles=ROLES)


@router.post("/experiments/new")
def upload_cases(request: Request, requester: Editor, typed: Typed) -> Response:
    has_roles = typed["roles_for"] == _reading(typed)

    def act() -> str | Response:
        if not has_roles:
            return _cases_page(request, requester, typed, _first_preview(requester, typed))
        dataset = _read(requester, typed, chosen_roles(typed), preview="keep" not in typed)
        if "keep" in typed:
            return address("/experiments/new/candidates", dataset=dataset["id"])
        return _cases_page(request, requester, typed, dataset)

    def again() -> Response:
        try:
            preview = _first_preview(requester, typed) if has_roles else None
        except OnrecordError:
            preview = None
        return _cases_page(request, requester, typed, preview)

    return attempt(request, act, again)


def _reading(typed: Fields) -> str:
    """Names the file and how it is read. Columns that were chosen hold only while that stays the same."""
    file = typed.upload("file")
    return "/".join([file.name if file else "", *(typed[key].strip() for key in ("sheet", "header_row", "encoding"))])


def _read(requester: Editor, typed: Fields, columns: Roles, *, preview: bool) -> View:
    if (file := typed.upload("file")) is None:
        raise BadInput("Choose a file that has cases in it.")
    options: dict[str, Any] = {**typed.filled("sheet", "encoding"), "columns": columns or None}
    options["header_row"] = typed.whole("header_row", "The header row")
    name = typed.optional("name") or PurePath(file.name).stem.strip()
    # Going live is a decision of its own, with a reason, and the experiment pins its version anyway.
    return requester.workspace.upload("dataset", name, file.name, file.data, preview=preview, live=False, **options)


def _first_preview(requester: Editor, typed: Fields) -> View:
    """Previews the file with the roles that its columns' names give. One that does not fit is `set_aside`, with why."""
    problems: dict[Role, str] = {}
    while True:
        try:
            preview = _read(requester, typed, dict.fromkeys(problems, ""), preview=True)
        except BadInput as error:
            named = error.way_out.arguments.get("role") if error.way_out else None
            if (role := next((one for one in ROLES if one == named and one not in problems), None)) is None:
                raise
            problems[role] = error.problem
        else:
            return preview | {"set_aside": list(problems.items())}


@router.get("/experiments/new/candidates")
def design_page(request: Request, requester: Editor, typed: Typed) -> Response:
    browse, dataset = requester.workspace.browse, shown(requester, "asset", typed["dataset"])
    evaluators = evaluator_choices(requester)
    return page(
        request,
        "new_design",
        dataset=dataset,
        prompts=browse.nameable("prompt"),
        models=browse.nameable("model"),
        evaluators=evaluators,
        lacking=browse.roles_lacking(dataset["id"], [name for name, _ in evaluators]),
        written=min(_MOST_WRITTEN, max(2, len(_written(typed)) + ("more" in typed))),
    )


@router.post("/experiments/new/candidates")
def create_draft(request: Request, requester: Editor, typed: Typed) -> Response:
    def again() -> Response:
        return design_page(request, requester, typed)

    if "more" in typed:
        return again()
    return attempt(request, lambda: url(requester.workspace.draft(_definition(requester, typed))["id"]), again)


def _written(typed: Fields) -> list[tuple[str, str]]:
    numbers = [number for number in range(1, _MOST_WRITTEN + 1) if f"text_{number}" in typed]
    return [(typed.optional(f"name_{number}") or f"prompt-{number}", typed[f"text_{number}"]) for number in numbers]


def _definition(requester: Editor, typed: Fields) -> dict[str, Any]:
    dataset = shown(requester, "asset", typed["dataset"])
    written = [(name, text) for name, text in _written(typed) if text.strip()]
    prompts, models = typed.all("prompt") + [name for name, _ in written], typed.all("model")
    for number, (name, text) in enumerate(_written(typed), 1):
        if typed.optional(f"name_{number}") and not text.strip():
            raise BadInput(f"The prompt {name} has a name and no text. Write it, or clear its name.")
    if len(dict(written)) < len(written):
        raise BadInput("Two prompts have the same name. Give each its own.")
    if bool(prompts) != bool(models) or not (prompts or typed.all("column")):
        raise BadInput("Write or pick at least one prompt and pick a model, or pick a column of answers.")
    grid = [
        {"name": prompt if len(models) == 1 else f"{prompt}/{model}", "prompt": prompt, "model": model}
        for prompt in prompts
        for model in models
    ]
    return {
        "name": typed["name"].strip(),
        "problem": typed.optional("problem"),
        "dataset": f"{dataset['name']}@{dataset['version']}",
        "prompts": {name: [{"role": "user", "content": text}] for name, text in written},
        "candidates": [one | {"params": temperature_in(typed)} for one in grid]
        + [{"name": column, "output": column} for column in typed.all("column")],
        "evaluators": chosen_evaluators(typed),
        **how_to_run(typed),
        "ranking": typed.optional("strategy") or "overall",
    }


@router.get("/experiments/{id}/start")
def start_page(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    experiment, plan = requester.workspace.browse.experiment_row(id), None
    if experiment["status"] != "DRAFT":
        return go(url(experiment["id"]))
    try:
        plan = requester.workspace.browse.review_of(
            experiment["id"], ON_A_PAGE, every_case=typed["cases"] == "all", reusing=typed["reuse"] != "no"
        )
    except OnrecordError as error:
        refuse(request, error)
    return page(request, "start", experiment=experiment, plan=plan)


@router.post("/experiments/{id}/start")
def start(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def run() -> str:
        draft = requester.workspace.browse.experiment_row(id)["id"]
        limit, budget = typed.whole("limit", "The number of cases"), typed.number("budget_usd", "The budget")
        reuse = "" if typed["reuse"] == "no" else None
        return url(requester.workspace.run(draft, limit=limit, budget_usd=budget, reuse=reuse)["id"])

    return attempt(request, run, lambda: start_page(request, requester, typed, id))
