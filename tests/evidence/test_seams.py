"""Whatever was done in a workspace, it and its bundles verify, and an erasure reaches it."""

import io
import json
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from onrecord.domain.errors import Forbidden
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.values import encode
from onrecord.present import terminal
from onrecord.present.outlines import outline_of
from onrecord.replays import replaying
from tests.evidence.kit import (
    GONE,
    NAME,
    OTHER_NAME,
    STAYS,
    answering,
    assert_gone,
    erase,
    experiment_of,
    files_of,
    ids_in,
    in_flight,
    rows,
)
from tests.support.apps import load_app, newest, register_model, write_app
from tests.support.kit import finish, spawn
from tests.support.model_server import error
from tests.support.otlp import imported, seal, send, span, traced_call
from tests.support.remote_apps import Application
from tests.support.serving import Serving, finished

PEOPLE = {GONE: NAME, STAYS: OTHER_NAME}
READING = """
@onrecord.tool(read_only=True)
def history(who, name):
    if os.environ.get("DIE"):
        os._exit(9)
    return name

@onrecord.tool(read_only=True)
def broken(name):
    raise LookupError(name)

@onrecord.workflow(subject="who", decision="verdict", evaluators=[{"type": "regex", "pattern": "x"}])
def decide(who, name):
    if Path(f"{who}.txt").exists():
        Path(f"{who}.txt").read_text()
    onrecord.state(name, lambda: name), onrecord.artifact(f"{who}.txt"), history(who, name)
    try:
        broken(name)
    except LookupError:
        return {"verdict": name, "answer": onrecord.complete("m", name)}
"""


def reading(workspace, server):
    register_model(workspace, server)
    for who, name in PEOPLE.items():
        Path(f"{who}.txt").write_text(name)
    return load_app(READING)


def traces(workspace, server):
    workspace.add_connection("c", provider="openai", model="m", base_url=server.url)
    server.script = lambda request: "Paris"
    for number, (who, name) in enumerate(PEOPLE.items(), 1):
        output = json.dumps({"answer": "Paris", "verdict": name})
        spans = traced_call({"onrecord.subject": who, "onrecord.decision": name, "output.value": output}, trace=number)
        source = imported(workspace, spans)["id"]
        imported(workspace, [span(3, 1, {"note": name}, number)])
        workspace.evaluate(source, evaluator={"type": "regex", "pattern": "Paris"})
        replay = workspace.replay(source, reason=name)
    assert workspace.replay(replay["produced_execution_id"], reason="Again")["result"] == "reproduced"
    workspace.drift(workflow="span 1", reason="Audit")


def received(workspace, server):
    app = reading(workspace, server)
    workspace.add_connection("c", provider="openai", model="m", base_url=server.url)
    with Serving(allow_code=["default"]) as serving:
        with Application(serving.url, serving.token("recorder")).here():
            app.decide(STAYS, OTHER_NAME), app.decide(GONE, NAME)
        client, source = serving.client("editor"), newest(workspace, subject=GONE)["id"]
        asked = {"source_execution_id": source, "reason": NAME}
        replay = finished(client, client.post("/api/v1/replays", json=asked, headers={"Idempotency-Key": NAME}))
        assert replay["drift_id"], replay["explanation"]
        finished(client, client.post("/api/v1/studies", json={"execution_ids": [source], "reason": NAME}))


def retried(workspace, server):
    reading(workspace, server).decide(STAYS, OTHER_NAME)
    assert finish(spawn(program=["-c", f"import app; app.decide({GONE!r}, {NAME!r})"], DIE="1")).code == 9
    source = workspace.retry(newest(workspace)["id"], assume="not-done", reason=NAME)["id"]
    workspace.replay(source, reason=NAME, playback=True)
    workspace.compare(source, newest(workspace, subject=STAYS)["id"])
    workspace.backtest(workflow="decide")


def studied(workspace, server):
    app = reading(workspace, server)
    for who in (GONE, GONE, STAYS):
        app.decide(who, PEOPLE[who])
    for file in Path().glob(f"*{GONE}*"):
        file.write_text("changed")
    assert GONE in str(workspace.drift(workflow="decide", reason="Audit", repeats=1)["changed_conditions"])
    theirs = workspace.drift(newest(workspace, subject=GONE)["id"], reason=f"{NAME} complained", repeats=1)
    workspace.review(theirs["id"], accept=True, reason=f"{NAME} was right")


def straying(workspace, server):
    app = load_app("""
        @onrecord.workflow(subject="who")
        def decide(who, name):
            Path(f"{who}.txt").write_text(name)
            raise ValueError(name)
    """)
    for who, name in PEOPLE.items():
        with suppress(ValueError):
            app.decide(who, name)
        workspace.replay(newest(workspace)["id"], reason=name)
    workspace.backtest(workflow="decide")


def unrecordable(workspace, server):
    app = load_app("""
        @onrecord.workflow(subject="who")
        def decide(who, name, files):
            onrecord.state(name, lambda: {name: object()})
            return {name: object()}
    """)
    for who, name in PEOPLE.items():
        app.decide(who, name, {name: object()})


def ranked(workspace, server):
    twice = [row | {"id": f"{row['id']}/{n}"} for row in rows()[:2] for n in range(2)]
    plan = experiment_of(server, gate={"candidate": "B", "against": "A", "max_drop": 0.1}, dataset={"rows": twice})
    experiment = workspace.run(plan)["id"]
    workspace.evaluate(experiment, evaluator="contains")
    workspace.review(workspace.leaderboard(experiment, publish=True)["id"], accept=True, reason="Fine")
    workspace.compare("A", "B", by="subject")
    workspace.replay(newest(workspace, subject=GONE)["id"], reason=NAME)


def cancelled(workspace, server):
    server.script = lambda r: error(429, f"No quota: {NAME}", "insufficient_quota") if NAME in r.prompt else "a"
    plan = experiment_of(server, evaluators=["exact_match"], dataset={"rows": rows()[::-1]})
    workspace.cancel(workspace.run(plan, concurrency=1)["id"], reason=f"{NAME} withdrew")


def workflows_as_candidates(workspace, server):
    file = write_app("@onrecord.workflow\ndef decide(question): raise ValueError(question)")
    candidates = [{"name": "code", "workflow": f"{file}:decide"}, {"name": "A", "prompt": "A", "model": "m"}]
    workspace.run(experiment_of(server, evaluators=["exact_match"], candidates=candidates))


def assert_all_works(workspace):
    """An export verifies its bundle."""
    assert workspace.verify()["verified"]
    for record in ids_in(workspace):
        view = workspace.show(record)
        terminal.show(outline_of(json.loads(encode(view))), io.StringIO())
        if record.startswith(("lb_", "rpl_", "study_", "exe_")) and view.get("status") != "RUNNING":
            workspace.export(record, output=io.BytesIO())
        if record.startswith("exp_") and view["status"] == "COMPLETED" and view.get("leaderboard"):
            workspace.leaderboard(record), workspace.report(record, "report.html")
    for kind in ("experiments", "executions", "leaderboards", "replays", "studies", "assets", "events"):
        workspace.list(kind)


@pytest.mark.parametrize(
    ("each_database", "work"),
    [("postgresql", work) for work in (traces, received)]
    + [
        ("sqlite", work)
        for work in (retried, studied, straying, unrecordable, ranked, cancelled, workflows_as_candidates)
    ],
    indirect=["each_database"],
)
def test_it_verifies_before_and_after_an_erasure_that_leaves_nothing(each_database, workspace, server, work):
    server.script = answering
    work(workspace, server)
    assert_all_works(workspace)
    workspace.export(subject=STAYS, output="other.zip")
    assert not any(word.encode() in data for data in files_of("other.zip").values() for word in (GONE, NAME))
    others = [workspace.show(one["id"]) for one in workspace.list("executions", subject=STAYS)]
    erase(workspace)
    assert_gone(workspace)
    assert others and [workspace.show(one["id"]) for one in others] == others
    assert_all_works(workspace)


def test_a_study_keeps_the_conditions_that_others_still_have(workspace, server):
    Path("shared.txt").write_text("x")
    app = load_app("@onrecord.workflow(subject='who')\ndef decide(who): return Path('shared.txt').read_text()")
    app.decide(GONE), app.decide(STAYS)
    Path("shared.txt").write_text("y")
    study = workspace.drift(workflow="decide", reason="Audit", repeats=1)
    erase(workspace)
    after = workspace.show(study["id"])
    assert (after["reason"], after["changed_conditions"]) == ("Audit", study["changed_conditions"])
    erase(workspace, STAYS)
    assert_gone(workspace, "Audit", study["changed_conditions"][0])


def test_a_study_at_work_on_another_subject_is_waited_for(workspace, server, claims):
    claims.decide(GONE), claims.decide(STAYS)
    study = partial(workspace.drift, workflow="decide", reason="Audit", repeats=1, concurrency=1)
    with in_flight(server, study, lambda request: STAYS in request.prompt), pytest.raises(Forbidden, match="worked on"):
        erase(workspace)


def test_a_replay_that_ran_another_configuration_is_not_vouched_for(workspace, claims, monkeypatch):
    claims.decide(GONE)
    source, get = newest(workspace)["id"], replaying.new_replay

    def forged(store, source, *given, **options):
        return get(store, source.model_copy(update={"config_hash": "sha256:" + "0" * 64}), *given, **options)

    monkeypatch.setattr("onrecord.workspace.local.new_replay", forged)
    with pytest.raises(VerificationFailed, match="source's configuration"):
        workspace.export(workspace.replay(source, reason="test")["id"], output=io.BytesIO())


def test_an_execution_takes_its_spans_that_are_still_staged(each_database, workspace):
    sources = [imported(workspace, traced_call(trace=number))["id"] for number in (1, 2)]
    with Serving(work_here=False) as serving:
        send(serving.client("recorder"), [span(3, 1, {"note": NAME}, 1), span(3, 1, {"note": OTHER_NAME}, 2)])
    workspace.erase(execution=sources[0], reason="Mistake", confirm=True)
    assert_gone(workspace, NAME)
    seal(workspace)
    assert len(workspace.show(sources[1])["amendments"]) == 1
