"""Writes the work that a release leaves unfinished: a draft, interrupted experiments, a replay and an execution.

Run it in an empty folder, with that release's code and test helpers:

PYTHONPATH=OLD/src:OLD python CHECKOUT/tests/formats/write_unfinished.py 0.1.0
"""

import json
import os
import sys
import zipfile
from pathlib import Path

from onrecord import Workspace
from tests.support.apps import register_model, write_app
from tests.support.kit import definition, finish, model, right, saved, spawn
from tests.support.model_server import ModelServer, error

os.environ |= {"ONRECORD_HOME": ".onrecord", "ONRECORD_ACTOR": "fixture"}
APP = """
@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim):
    verdict = onrecord.complete("m", "q1")
    if os.environ.get("DIE_NOW") and os.getppid() == int(os.environ["DIE_NOW"]):
        os.kill(os.getpid(), 9)
    return {"verdict": verdict}
"""


def answering(request):
    return '{"score": 1}' if request.body["model"] == "judge" else right(request)


def refusing_late_cases_of_b(request):
    return error(401, "Bad key") if request.prompt in ("B q5", "A q9") else answering(request)


with ModelServer(answering) as server, ModelServer(refusing_late_cases_of_b) as other, Workspace() as workspace:
    Path("checks.py").write_text("def short(case):\n    return len(case.output) < 5\n")
    workspace.register("evaluator", "cased", saved({"type": "exact_match", "case_sensitive": True}, "cased.yaml"))
    evaluators = [
        "cased@1",
        "token_f1",
        {"type": "python", "name": "short", "function": "checks.py:short"},
        {"type": "judge", "rubric": "Is it polite?", "model": "judge"},
    ]
    models = {"m": model(server), "other": model(other), "judge": model(server, model="judge")}
    candidates = [{"name": "A", "prompt": "A", "model": "m"}, {"name": "B", "prompt": "B", "model": "other"}]
    design = definition(server, 6, "AB", evaluators=evaluators, models=models, candidates=candidates)
    ids = {
        "draft": workspace.draft(design)["id"],
        "interrupted": workspace.run(design, concurrency=1)["id"],  # A has ended, and B lacks its last answer
        "completed": workspace.run(design, limit=4)["id"],
    }
    [source, *_] = workspace.list("executions", experiment=ids["completed"])
    server.script = other.script = lambda request: error(401, "Bad key")
    ids |= {"source": source["id"], "replay": workspace.replay(source["id"], reason="A complaint")["id"]}
    server.script = answering
    register_model(workspace, server)
    write_app(APP)
    assert finish(spawn(program=["-c", "import app; app.decide('C-1')"], DIE_NOW=str(os.getpid()))).code == -9
    ids["killed"] = workspace.list("executions", subject="C-1")[0]["id"]

with zipfile.ZipFile(Path(__file__).parent / sys.argv[1] / "unfinished.zip", "x", zipfile.ZIP_LZMA) as archive:
    archive.writestr("ids.json", json.dumps(ids))
    for path in Path(".onrecord").glob("onrecord.db*"):
        archive.write(path)
