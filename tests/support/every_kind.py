"""A workspace with a record of every kind, each kind of content, and people's names wherever they can stand."""

import json
from pathlib import Path

from tests.evidence.kit import GONE, NAME, OTHER_NAME, STAYS, experiment_of, populate
from tests.support.kit import model
from tests.support.monitoring import raise_an_alert
from tests.support.otlp import imported, span, traced_call
from tests.support.serving import finished

HELD, LATE = "C-held5", "C-late9"


def labelled():
    people = [(GONE, NAME), (STAYS, OTHER_NAME)] * 3
    return [
        {"subject": key, "expected": name, "said": name if number % 3 else "Nobody", "good": number > 0 and number != 4}
        for number, (key, name) in enumerate(people)
    ]


def fill(workspace, server, serving):
    made = populate(workspace, server)
    workspace.add_connection("connected", **model(server))
    made.calibration = workspace.calibrate(labelled(), evaluator="exact_match", output="said", label="good")["id"]
    experiment = workspace.show(made.leaderboard)["experiment_id"]
    workspace.sample(experiment, metric="exact_match", cases=100, output="labels.jsonl")
    asked = map(json.loads, Path("labels.jsonl").read_text().splitlines())
    workspace.label([{"execution": one["execution"], "metric": "exact_match", "label": 1} for one in asked])
    workspace.leaderboard(experiment, publish=True)
    workspace.label(made.execution, expected=f"Pay {NAME}")
    workspace.collect("corrected", made.execution)
    workspace.add_channel("deploys", url=f"{serving.url}/healthz", on=["leaderboard.accepted"])
    workspace.review(made.leaderboard, accept=True, reason="The lead is clear")
    workspace.remove_channel("deploys")
    costly = experiment_of(server, "c", models={"m": model(server, price={"input": 1e6, "output": 0})})
    workspace.cancel(workspace.run(costly, budget_usd=1, concurrency=1)["id"], reason=f"{NAME} objected")

    imported(workspace, traced_call({"onrecord.subject": GONE, "note": NAME}))
    made.traced = imported(workspace, [span(3, 1, {"onrecord.subject": LATE, "note": NAME})])["id"]
    made.traced_replay = workspace.replay(made.traced, reason=f"{NAME} wrote again")["id"]

    made.alert = raise_an_alert(workspace, server, STAYS)

    editor, scoring = serving.client("editor"), {"target_id": made.execution, "evaluators": ["token_f1"]}
    finished(editor, editor.post("/api/v1/evaluations", json=scoring))

    workspace.hold(subject=GONE, reason=f"{NAME} sued")
    workspace.hold(subject=GONE, reason=f"{NAME} settled", release=True)
    workspace.hold(subject=HELD, reason="A letter came")
    workspace.export(subject=GONE, output="own.zip")
    workspace.erase(subject="C-3", reason="Asked", confirm=True)
    workspace.set_retention(3650, reason="Ten years", confirm=True)
    workspace.checkpoint()
    return made
