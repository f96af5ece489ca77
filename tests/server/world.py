"""A tenant with a record of every kind, and a sound request for each route."""

import io
import re

from sqlalchemy import select

from onrecord.evidence.registry import KINDS
from onrecord.store.tables import metadata
from tests.support.apps import register_model
from tests.support.kit import cases, model
from tests.support.monitoring import raise_an_alert
from tests.support.otlp import imported, span, traced_call

API = "/api/v1"
MARK = "zq7private"  # in everything of that tenant's that is text
LABELLED = [{"expected": "a", "said": said, "good": said == "a"} for said in "abab"]


def definition(count=4, **keys):
    return {
        "name": "test",
        "dataset": {"rows": cases(count)},
        "prompts": {"A": "A {{ question }}", "B": "B {{ question }}"},
        "models": {"m": "m"},
        "evaluators": ["exact_match"],
        **keys,
    }


def populate(workspace, server):
    """The id of one record for each collection. It needs no job, so nothing moves while a test looks."""
    register_model(workspace, server)
    rows = [row | {"subject": "claim-1", "note": MARK} for row in cases(2)]
    dataset = workspace.define("dataset", f"{MARK}-cases", rows)
    workspace.define("policy", "rules", MARK)
    workspace.define("dataset", "gone", [{"question": "q", "subject": "claim-0"}])
    design = definition(name=MARK, dataset=f"{MARK}-cases@1", models={"m": "m@1"})
    experiment = workspace.run(design)
    execution = workspace.show(workspace.list("executions")[0]["id"])
    server.script = lambda request: MARK
    replay = workspace.replay(execution["id"], reason=MARK)
    labelled = [{"expected": "a", "said": said, "good": said == "a"} for said in ("a", MARK) * 2]
    workspace.add_connection("connected", **model(server))
    imported(workspace, traced_call({"note": MARK}))
    imported(workspace, [span(3, 1, {"note": MARK})])
    workspace.set_retention(None, reason=MARK, confirm=True)
    workspace.export(execution["id"], output=io.BytesIO())
    workspace.sample(experiment["id"], metric="exact_match", cases=2)
    workspace.label(execution["id"], metric="exact_match", value=1, expected=MARK)
    workspace.add_channel(MARK, url=f"{server.url}/hook", on=["leaderboard.accepted"])
    workspace.review(experiment["leaderboard"]["id"], accept=True, reason=MARK)
    workspace.remove_channel(MARK)
    raise_an_alert(workspace, server)
    workspace.checkpoint()
    newest = {kind.plural: one["id"] for kind in KINDS for one in workspace.list(kind.plural, limit=1)}
    return newest | {
        "assets": dataset["id"],
        "experiments": experiment["id"],
        "candidates": experiment["candidates"][0]["id"],
        "runs": experiment["runs"][0]["id"],
        "leaderboards": experiment["leaderboard"]["id"],
        "executions": execution["id"],
        "evaluations": execution["evaluations"][0]["id"],
        "replays": replay["id"],
        "comparisons": replay["comparison_id"],
        "drifts": replay["drift_id"],
        "jobs": replay["execution_job_id"],
        "studies": workspace.drift(execution["id"], reason=MARK)["id"],
        "calibrations": workspace.calibrate(labelled, evaluator="exact_match", output="said", label="good")["id"],
        "reports": experiment["id"],
        "cases": experiment["id"],
        "deliveries": experiment["id"],
        "tokens": workspace.create_token("viewer", name=MARK)["id"],
        "erasures": workspace.erase(subject="claim-0", reason=MARK, confirm=True)["id"],
        "holds": workspace.hold(subject="claim-2", reason=MARK)["id"],
        "draft": workspace.draft(design)["id"],
    }


def bodies(ids):
    """Keywords for the requests that need more than an address."""
    stored = definition(dataset=f"{MARK}-cases@1")
    execution = ids["executions"]
    json = {
        "/experiments": stored,
        "/dry-runs": stored,
        "/experiments/{id}/candidates": {"name": "c", "output": "expected"},
        "/experiments/{id}/amend": {"name": "renamed"},
        "/comparisons": {"a": ids["candidates"], "b": ids["candidates"]},
        "/assets": {"kind": "policy", "name": "new", "value": "text"},
        "/revisions": {"asset": ids["assets"], "value": "text", "reason": "why"},
        "/registrations": {"asset": ids["assets"], "reason": "why"},
        "/replays": {"source_execution_id": execution, "reason": "why"},
        "/studies": {"execution_ids": [execution], "reason": "why"},
        "/backtests": {"execution_ids": [execution]},
        "/evaluations": {"target_id": execution, "evaluators": ["token_f1"]},
        "/calibrations": {"dataset": {"rows": LABELLED}, "evaluator": "exact_match", "output": "said", "label": "good"},
        "/deliveries/{id}/executions": {"executions": []},
        "/deliveries/{id}/end": {"ended": {}, "reason": None},
        "/samples": {"experiment_id": ids["experiments"], "metric": "exact_match", "cases": 2},
        "/labels": {"execution_id": execution, "expected": "a"},
        "/labels/batch": {"labels": [{"execution_id": execution, "metric": "exact_match", "value": 0}]},
        "/collections": {"name": "collected", "execution_ids": [execution]},
        "/holds/release": {"subject": "claim-3", "reason": "why"},
        "/reviews": {"target_id": ids["leaderboards"], "decision": "reject", "reason": "why"},
        "/exports": {"target_id": ids["leaderboards"]},
        "/erasures": {"subject": "claim-1", "reason": "why", "confirm": True},
        "/holds": {"subject": "claim-3", "reason": "why"},
        "/holds/{id}/release": {"reason": "why"},
        "/retention": {"days": 1, "reason": "why", "confirm": True},
        "/tokens": {"role": "viewer"},
    }
    upload = {"data": {"kind": "policy", "name": "new"}, "files": {"file": ("new.txt", b"text")}}
    return {API + path: {"json": body} for path, body in json.items()} | {f"{API}/uploads": upload}


def address(path, ids):
    """An id is of the collection that stands before it."""

    def fill(match):
        collection, name = match[1], match[2]
        value = name == "id" and ids.get(collection)
        assert value, f"Say in {__name__} how to fill {{{name}}} in {path}."
        return f"{collection}/{value}"

    while "{" in path:
        path = re.sub(r"([^/]*)/\{(\w+)\}", fill, path, count=1)
    return path


def everything_of(workspace, tenant=None):
    """Each row that is a tenant's, or each row that there is."""
    with workspace.store.database.reading() as connection:
        return {
            table.name: sorted(map(repr, connection.execute(select(table).where(*where))))
            for table in metadata.sorted_tables
            if tenant is None or "tenant" in table.c
            for where in [[table.c.tenant == tenant] if tenant else []]
        }
