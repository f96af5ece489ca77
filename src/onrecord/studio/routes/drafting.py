"""From a spreadsheet to a running experiment: the cases, the candidates, and a look before the start."""

from pathlib import PurePath
from typing import Any, get_args

from fastapi import Request, Response

from onrecord.domain.cases import Role
from onrecord.domain.errors import BadInput, OnrecordError
from onrecord.domain.values import decode, printable
from onrecord.domain.views import View
from onrecord.server.auth import Editor
from onrecord.studio.advice import ON_A_PAGE
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Fields, Typed
from onrecord.studio.pages import attempt, go, page, page_router, refuse
from onrecord.studio.routes.common import evaluator_choices, shown

router = page_router()
ROLES = get_args(Role)
_MOST_WRITTEN = 50


@router.get("/experiments/new")
def cases_page(request: Request, requester: Editor, typed: Typed) -> Response:
    return _cases_page(request, requester, typed, None)


def _cases_page(request: Request, requester: Editor, typed: Fields, preview: View | None) -> Response:
    # A backtest's dataset is a list of ids, which no prompt could use.
    stored = [one for one in requester.workspace.browse.nameable("dataset") if one["spec"]["columns"] != ["id"]]
    return page(request, "new_cases", datasets=stored, upload=typed.upload("file"), preview=preview, roles=ROLES)


@router.post("/experiments/new")
def upload_cases(request: Request, requester: Editor, typed: Typed) -> Response:
    def read(*, preview: bool, roles: bool = True) -> View:
        if (file := typed.upload("file")) is None:
            raise BadInput("Choose a file that has cases in it.")
        options: dict[str, Any] = {**typed.filled("sheet", "encoding")}
        options["header_row"] = typed.whole("header_row", "The header row")
        if roles and typed["roles_for"] == file.name:
            options["columns"] = {role: typed[f"role_{role}"] for role in ROLES if typed[f"role_{role}"]} or None
        name = typed.optional("name") or PurePath(file.name).stem.strip()
        return requester.workspace.upload("dataset", name, file.name, file.data, preview=preview, **options)

    def act() -> str | Response:
        if "keep" in typed:
            return address("/experiments/new/candidates", dataset=read(preview=False)["id"])
        return _cases_page(request, requester, typed, read(preview=True))

    def again() -> Response:
        try:
            preview = read(preview=True, roles=False) if "roles_for" in typed else None
        except OnrecordError:
            preview = None
        return _cases_page(request, requester, typed, preview)

    return attempt(request, act, again)


@router.get("/experiments/new/candidates")
def design_page(request: Request, requester: Editor, typed: Typed) -> Response:
    browse = requester.workspace.browse
    return page(
        request,
        "new_design",
        dataset=shown(requester, "asset", typed["dataset"]),
        prompts=browse.nameable("prompt"),
        models=browse.nameable("model"),
        evaluators=evaluator_choices(requester),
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
    if len(dict(written)) < len(written):
        raise BadInput("Two prompts have the same name. Give each its own.")
    if bool(prompts) != bool(models) or not (prompts or typed.all("column")):
        raise BadInput("Write or pick at least one prompt and pick a model, or pick a column of answers.")
    evaluators: list[Any] = typed.all("evaluator")
    if typed.optional("rubric"):
        judge = {"type": "judge", "model": typed["judge"], "rubric": typed["rubric"]}
        evaluators.append(judge | {"name": typed.optional("judge_name") or "judge"})
    if not evaluators:
        raise BadInput("Pick at least one evaluator, so that the answers can be scored.")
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
        "candidates": grid + [{"name": column, "output": column} for column in typed.all("column")],
        "evaluators": evaluators,
        "repeats": 1 if (repeats := typed.whole("repeats", "Repeats")) is None else repeats,
        "ranking": typed.optional("strategy") or "overall",
        "stop_early": bool(typed["stop_early"]),
    }


@router.get("/experiments/{id}/candidates/new")
def candidate_form(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    """Shows the form for a new candidate, filled in from the one that `like` names."""
    browse = requester.workspace.browse
    entry = browse.entry_of(typed["like"]) if typed["like"] else {}
    frozen = requester.workspace.show(typed["like"])["configuration"] if entry else None
    own = frozen and frozen["prompts"].get("")
    return page(
        request,
        "candidate_form",
        experiment=browse.experiment_row(id),
        entry=entry,
        prompt=own and requester.workspace.show(own["id"]),
        prompts=browse.nameable("prompt"),
        models=browse.nameable("model"),
    )


@router.post("/experiments/{id}/candidates/new")
def create_candidate(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def create() -> str:
        workspace, browse = requester.workspace, requester.workspace.browse
        original = [browse.entry_of(typed["like"])] if typed["like"] else []
        entry = _edited(requester, typed, original[0] if original else {})
        if browse.experiment_row(id)["status"] == "DRAFT":
            return url(workspace.add_candidate(id, entry)["id"])
        return url(workspace.draft(browse.sequel_of(id, [*original, entry]))["id"])

    return attempt(request, create, lambda: candidate_form(request, requester, typed, id))


def _edited(requester: Editor, typed: Fields, original: dict[str, Any]) -> dict[str, Any]:
    entry = original | {"name": typed["name"].strip()}
    if "output" in entry:
        return entry | {"output": typed["output"]}
    try:
        params = decode(typed.optional("params") or "{}")
    except (ValueError, RecursionError):
        raise BadInput('The parameters are not JSON. Write them like {"temperature": 0}.') from None
    entry |= {"model": typed["model"], "params": params, "prompt": typed.optional("prompt") or entry.get("prompt")}
    if typed.optional("prompt"):
        return entry
    base = requester.workspace.show(typed["base"]) if typed["base"] else None
    before = base["spec"]["messages"] if base else [{"role": "user", "content": ""}]
    messages = [
        # A page spells out what it cannot show, and that spelling is no edit.
        one
        if not isinstance(one["content"], str)
        or (text := typed[f"text_{n}"]) == printable(one["content"].replace("\r\n", "\n"))
        else one | {"content": text}
        for n, one in enumerate(before)
    ]
    if base is None or messages != before:
        entry["prompt"] = str(
            requester.workspace.browse.reworded(base["name"] if base else entry["name"], messages).pin
        )
    return entry


@router.get("/experiments/{id}/start")
def start_page(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    experiment, plan = requester.workspace.browse.experiment_row(id), None
    if experiment["status"] != "DRAFT":
        return go(url(experiment["id"]))
    try:
        plan = requester.workspace.browse.review_of(experiment["id"], ON_A_PAGE, every_case=typed["cases"] == "all")
    except OnrecordError as error:
        refuse(request, error)
    return page(request, "start", experiment=experiment, plan=plan)


@router.post("/experiments/{id}/start")
def start(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def run() -> str:
        draft = requester.workspace.browse.experiment_row(id)["id"]
        limit, budget = typed.whole("limit", "The number of cases"), typed.number("budget_usd", "The budget")
        return url(requester.workspace.run(draft, limit=limit, budget_usd=budget)["id"])

    return attempt(request, run, lambda: start_page(request, requester, typed, id))
