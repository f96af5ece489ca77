"""Changing a draft and its candidates, and following an experiment up."""

from typing import Any

from fastapi import Request, Response

from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, printable
from onrecord.scoring.classes import CLASSIFICATION
from onrecord.server.auth import Editor
from onrecord.studio.formats import url
from onrecord.studio.forms import Fields, Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import evaluator_choices, shown
from onrecord.studio.routes.design_fields import ROLES, chosen_evaluators, chosen_roles, how_to_run, temperature_in
from onrecord.studio.routes.experiments import experiment_page

router = page_router()


@router.get("/experiments/{id}/edit")
def draft_form(request: Request, requester: Editor, id: str) -> Response:
    draft = shown(requester, "exp", id)
    if draft["status"] != "DRAFT":
        return experiment_page(request, requester, id)
    own = {f"{one['name']}@{one['version']}": one["name"] for one in draft["evaluators"]}
    taken = {*own, *own.values()} - {CLASSIFICATION}  # picked anew, it takes its classes from the column chosen now
    others = [one for one in evaluator_choices(requester) if one[0] not in taken]
    return page(
        request,
        "draft_form",
        draft=draft,
        roles=ROLES,
        own=own,
        evaluators=others,
        models=requester.workspace.browse.nameable("model"),
    )


@router.post("/experiments/{id}/edit")
def amend(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def save() -> str:
        changes = {"name": typed["name"].strip(), "problem": typed["problem"], "strategy": typed.optional("strategy")}
        changes |= how_to_run(typed)
        amended = requester.workspace.amend(
            id, columns=chosen_roles(typed), evaluators=chosen_evaluators(typed), **changes
        )
        return url(amended["id"])

    return attempt(request, save, lambda: draft_form(request, requester, id))


@router.post("/experiments/{id}/remove")
def remove_candidate(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def remove() -> str:
        return url(requester.workspace.amend(id, remove=[shown(requester, "cand", typed["candidate"])["name"]])["id"])

    return attempt(request, remove, lambda: experiment_page(request, requester, id))


@router.post("/experiments/{id}/discard")
def discard(request: Request, requester: Editor, id: str) -> Response:
    return attempt(
        request, lambda: url(requester.workspace.discard(id)["id"]), lambda: experiment_page(request, requester, id)
    )


@router.post("/experiments/{id}/follow-up")
def follow_up(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    """Drafts a follow-up. One that only extends a trial goes straight to its review."""
    return attempt(
        request,
        lambda: url(requester.workspace.follow_up(id)["id"]) + ("/start" if typed["extend"] else ""),
        lambda: experiment_page(request, requester, id),
    )


@router.get("/experiments/{id}/candidates/new")
def candidate_form(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    """Shows the form for a new candidate, filled in from the one that `like` names."""
    browse = requester.workspace.browse
    entry = browse.entry_of(typed["like"]) if typed["like"] else {}
    frozen = requester.workspace.show(typed["like"])["configuration"] if entry else None
    own, params = frozen and frozen["prompts"].get(""), dict(entry.get("params", {}))
    experiment = browse.experiment_row(id)
    return page(
        request,
        "candidate_form",
        experiment=experiment,
        columns=requester.workspace.show(experiment["dataset"]["id"])["spec"]["columns"],
        entry=entry,
        temperature=params.pop("temperature", None),
        params=params,
        prompt=own and requester.workspace.show(own["id"]),
        prompts=browse.nameable("prompt"),
        models=browse.nameable("model"),
    )


@router.post("/experiments/{id}/candidates/new")
def create_candidate(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def create() -> str:
        workspace, experiment = requester.workspace, shown(requester, "exp", id)
        original = workspace.browse.entry_of(typed["like"]) if typed["like"] else {}
        entry = _edited(requester, typed, original)
        if experiment["status"] != "DRAFT":
            others = [one["name"] for one in experiment["candidates"] if one["name"] != original.get("name")]
            return url(workspace.follow_up(id, remove=others, add=[entry])["id"])
        if original and "replace" in typed:
            return url(workspace.amend(id, remove=[original["name"]], add=[entry])["id"])
        return url(workspace.add_candidate(id, entry)["id"])

    return attempt(request, create, lambda: candidate_form(request, requester, typed, id))


def _edited(requester: Editor, typed: Fields, original: dict[str, Any]) -> dict[str, Any]:
    entry = original | {"name": typed["name"].strip()}
    if "output" in typed:
        return entry | {"output": typed["output"]}
    entry |= {"model": typed["model"], "params": _params(typed)}
    base = requester.workspace.show(typed["base"]) if typed["base"] else None
    before = base["spec"]["messages"] if base else [{"role": "user", "content": ""}]
    messages = [_as_typed(one, typed[f"text_{n}"]) for n, one in enumerate(before)]
    if picked := typed.optional("prompt"):
        if messages != before and any(typed.optional(f"text_{n}") for n in range(len(before))):
            raise BadInput(
                f"You wrote a prompt and also picked {picked}, and only one can be used. "
                "Choose “Use the text above” to keep what you wrote, or clear the text to take the stored version."
            )
        return entry | {"prompt": picked}
    if base is None or messages != before:
        reworded = requester.workspace.browse.reworded(base["name"] if base else entry["name"], messages)
        entry["prompt"] = str(reworded.pin)
    return entry


def _as_typed(message: dict[str, Any], text: str) -> dict[str, Any]:
    """Returns the message with the text from its field. A page spells out what it cannot show, and that is no edit."""
    if not isinstance(message["content"], str) or text == printable(message["content"].replace("\r\n", "\n")):
        return message
    return message | {"content": text}


def _params(typed: Fields) -> dict[str, Any]:
    try:
        others = decode(typed.optional("params") or "{}")
    except (ValueError, RecursionError):
        others = None
    if not isinstance(others, dict):
        raise BadInput('The other parameters cannot be read. Write them like {"top_p": 0.9}.')
    if (temperature := temperature_in(typed)) and "temperature" in others:
        raise BadInput("The temperature is given twice. Take it out of the other parameters.")
    return others | temperature
