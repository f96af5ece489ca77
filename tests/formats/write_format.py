"""Writes the fixtures of today's format. In an empty folder, whose path ends up in them:

PYTHONPATH=CHECKOUT python -m tests.formats.write_format
"""

import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

from onrecord import Workspace
from onrecord.store.migrations import FORMAT
from tests.support.apps import CLAIMS, load_app, register_model, set_world
from tests.support.kit import definition, right
from tests.support.labelling import labelled
from tests.support.model_server import ModelServer
from tests.support.monitoring import Claims, raise_an_alert

os.environ |= {"ONRECORD_HOME": ".onrecord", "ONRECORD_ACTOR": "fixture"}
folder = Path(__file__).parent / str(FORMAT)
folder.mkdir()

with ModelServer(right) as server, Workspace() as workspace:
    experiment = workspace.run(definition(server, 3, "AB", evaluators=["exact_match", "token_f1"]))["id"]
    board = labelled(workspace, experiment, 2, lambda row: int(row["answer"] > "a0"), metric="token_f1")["id"]
    workspace.compare("A", "B")
    workspace.review(board, accept=True, reason="Either will do.")
    server.script = lambda request: "deny"
    register_model(workspace, server)
    set_world(workspace, "march")
    for claim in ("C-1", "C-2"):
        load_app(CLAIMS).decide(claim, "Is it covered? " * 300)  # long enough to be compressed
    workspace.label(workspace.list("executions", subject="C-2")[0]["id"], expected="We pay it.")
    workspace.collect("claims", workflow="decide")
    study = workspace.drift(workflow="decide", reason="A fixture")["id"]
    workspace.backtest(workflow="decide")
    labels = [{"expected": "a", "answer": answer, "ok": answer == "a"} for answer in "aabb"]
    workspace.calibrate(labels, evaluator="exact_match", output="answer", label="ok")
    workspace.export(study, output=folder / "study.zip")
    workspace.export(board, output=folder / "leaderboard.zip")
    workspace.add_channel("ops", url=f"{server.origin}/hook", on=["leaderboard.accepted"])
    workspace.review(board, accept=True, reason="Still.")
    workspace.remove_channel("ops")
    alert = raise_an_alert(workspace, server)
    claims = Claims(workspace, first=100)
    claims.decide(60)
    claims.watch()
    claims.decide(40, (9,))
    workspace.export(claims.check()[-1]["id"], output=folder / "alert.zip")
    workspace.review(alert, accept=True, reason="As planned.")
    workspace.erase(subject="C-2", reason="Asked to be forgotten.", confirm=True)
    workspace.checkpoint("checkpoint.json")
    (folder / "key.pem").write_text(workspace.public_key()["pem"])
    ids = {event["record_id"] for event in workspace.list("events")}
    Path("expected.json").write_text(json.dumps({key: workspace.show(key) for key in sorted(ids)}))

with closing(sqlite3.connect(".onrecord/onrecord.db")) as database:
    database.execute("VACUUM INTO 'onrecord.db'")
with zipfile.ZipFile(folder / "workspace.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    for name in ("onrecord.db", "expected.json", "checkpoint.json"):
        archive.write(name)
