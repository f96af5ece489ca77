"""One thing changes at random around a small application, and the verdict must be true of what happened."""

import json
import random
import sys
from pathlib import Path

import pytest

from tests.support.apps import load_app, newest, register_model, replay_newest

APP = """
import json, rates

REGION = os.getenv("REGION", "none")

@onrecord.tool(read_only=True)
def history(claim, scope):
    return f"history of {{claim}} in {{scope}}"

@onrecord.tool
def pay(claim, amount, account): ...

@onrecord.workflow(decision="verdict", files={frozen!r})
def decide(claim):
    given = {{
        "variable at import": REGION,
        "variable": os.getenv("TIER", "none"),
        "file": Path("rules.txt").read_text(),
        "package": rates.table(),
    }}
    use = lambda place: " ".join(given[name] for name, where in {uses!r}.items() if where == place)
    first = onrecord.complete("m", f"first {{use('first request')}} {{history(claim, use('lookup'))}}")
    said = json.loads(onrecord.complete("m", f"second {{use('second request')}} {{first}}"))
    pay(claim, said["amount"], use("action"))
    return {{"verdict": said["verdict"] + use("decision"), "note": said["note"] + use("note")}}
"""
SOURCES = ["variable at import", "variable", "file", "package"]
PLACES = ["first request", "second request", "lookup", "action", "decision", "note", "nowhere"]
ANSWERS = {"first answer": "other", "verdict": "approve", "amount": 9000, "note": "Reworded."}


def install_package(value):
    """A library, whose code is not frozen."""
    Path("site-packages").mkdir(exist_ok=True)
    Path("site-packages/rates.py").write_text(f"def table(): return {value!r}")


@pytest.mark.parametrize("seed", range(40))
def test_the_verdict_is_true_whatever_changed(workspace, server, monkeypatch, seed):
    rng = random.Random(seed)
    uses, is_frozen = {name: rng.choice(PLACES) for name in SOURCES}, rng.random() < 0.3
    change = [*SOURCES, "file", "package", *ANSWERS, "nothing"][seed % 11]
    said = {"first answer": "noted", "verdict": "deny", "amount": 100, "note": "As worded."}
    server.script = lambda request: said["first answer"] if request.prompt.startswith("first") else json.dumps(said)
    for name, value in {"REGION": "north", "TIER": "gold"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()), prepend=":")
    monkeypatch.syspath_prepend("site-packages")
    monkeypatch.delitem(sys.modules, "rates", raising=False)
    Path("rules.txt").write_text("strict")
    install_package("march")
    register_model(workspace, server)
    load_app(APP.format(uses=uses, frozen=["rules.txt"] * is_frozen)).decide("C-1")
    recorded = [request.raw for request in server.requests]

    if change in ANSWERS:
        said[change] = ANSWERS[change]
    elif change.startswith("variable"):
        name = "TIER" if change == "variable" else "REGION"
        monkeypatch.setenv(name, "other") if rng.random() < 0.5 else monkeypatch.delenv(name)
    elif change != "nothing":
        Path("rules.txt").write_text("lax") if change == "file" else install_package("this year")
    replay = replay_newest(workspace)
    sent = [request.raw for request in server.requests[2:]]

    reaches_code = change == "package" or (change == "file" and not is_frozen)
    if reaches_code and uses[change] not in ("note", "nowhere"):
        assert (replay["result"], sent) == ("incomplete", [])
    else:
        assert replay["result"] == ("diverged" if change in ("verdict", "amount") else "reproduced")
        assert sent == recorded or (change == "first answer" and sent[0] == recorded[0])
    assert newest(workspace)["replayable"] == is_frozen
