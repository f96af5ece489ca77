"""What several pages ask of the workspace."""

from collections.abc import Callable
from functools import cache

from fastapi import HTTPException

from onrecord.analysis.strategies import installed_names
from onrecord.domain.errors import BadInput
from onrecord.domain.views import View
from onrecord.server.auth import Requester
from onrecord.studio.advice import ON_A_PAGE
from onrecord.studio.forms import Fields

PAGE = 25
ALERTS_SHOWN = 3
READY_EVALUATORS = {
    "exact_match": "The answer is the expected one.",
    "contains": "The answer holds the expected text.",
    "token_f1": "How many words it shares with the expected answer.",
    "json_match": "How many fields of the expected JSON it has right.",
    "tool_calls": "It calls the expected tools, with the expected arguments.",
    "correctness": "It says what the expected answer says.",
    "classification": "It gives the expected class. Each class gets its own figures.",
    "assertions": "It passes the assertions of a promptfoo test.",
    "groundedness": "Each claim is supported by the context.",
    "answer_relevance": "It answers the question that was asked.",
}
installed_strategies = cache(installed_names)  # finding them reads every installed package


def shown(requester: Requester, prefix: str, reference: str) -> View:
    """Returns a record of the kind that this address is for."""
    if not reference.startswith(f"{prefix}_"):
        raise HTTPException(404)
    return requester.workspace.show(reference)


def last_job(requester: Requester, record_id: str) -> View:
    """Returns a record's last job. Call it before reading the record, so that a page never misses the job's end."""
    whole_id = requester.workspace.browse.whole_id(record_id)
    jobs = requester.workspace.page("jobs", limit=1, having={"record_id": whole_id})["items"]
    job = jobs[0] if jobs else {"status": None, "error": None, "kind": None, "waiting": None}
    return job | {"active": job["status"] in ("QUEUED", "RUNNING")}


def searched(search: Callable[[], View]) -> View:
    """Returns a page of results, or none with the reason, so that the filters stay as they were typed."""
    try:
        return search() | {"problem": None}
    except BadInput as error:
        return {"items": [], "next": None, "problem": error.worded(ON_A_PAGE)}


def evaluator_choices(requester: Requester) -> list[tuple[str, str]]:
    """Lists the evaluators that a form offers: what to name each by, and what it is."""
    stored = requester.workspace.browse.nameable("evaluator")
    return [
        *READY_EVALUATORS.items(),
        *(
            (f"{one['name']}@{one['version']}", f"A stored evaluator of type {one['spec']['type']}.")
            for one in stored
            if one["spec"]["type"] != "decision" and not _is_ready(requester, one)
        ),
    ]


def _is_ready(requester: Requester, stored: View) -> bool:
    name = stored["name"]
    ready = name in READY_EVALUATORS and requester.workspace.define("evaluator", name, name, preview=True)
    return bool(ready and ready["spec"] == stored["spec"])


def retried(requester: Requester, typed: Fields, id: str) -> View:
    """Continues an experiment or a study with the budget that the form shows, so with none if that was emptied."""
    budget = typed.number("budget_usd", "The budget")
    if budget is None and "budget_usd" in typed:
        return requester.workspace.retry_without_budget(id)
    return requester.workspace.retry(id, budget_usd=budget)
