"""An application records to a server through its outbox."""

import json
from pathlib import Path

import pytest

import onrecord
from onrecord import Workspace
from onrecord.domain.errors import BadInput, NotFound
from onrecord.domain.executions import Setup, WorkflowExecution, config_hash
from onrecord.intake.outbox import recorder
from onrecord.intake.outbox.link import Link, Undelivered
from onrecord.sdk import connection
from onrecord.store.outbox import Outbox
from tests.support.apps import CLAIMS, letters, load_app, newest, register, write_app
from tests.support.kit import all_bytes, finish, wait_until
from tests.support.postgres import free_port
from tests.support.remote_apps import Application
from tests.support.serving import Serving


@pytest.fixture
def application(serving):
    return Application(serving.url, serving.token("recorder"))


def test_evidence_arrives_whole_and_leaves_the_outbox(each_database, workspace, application, claims):
    register(workspace, "policy", "rules", "rules-april")
    with application.here():
        claims.decide("C-1 Ann", question="\0\ud800 007")
    execution = newest(workspace, subject="C-1 Ann")
    assert (execution["origin"], execution["received"], execution["replayable"]) == ("production", True, True)
    assert (execution["input"]["question"], execution["scores"]) == ("\0\ud800 007", {"decision": 1})
    assert [step["name"] for step in execution["steps"]] == ["history", "m", "send_letter"]
    rules = workspace.show(execution["configuration"]["policies"]["rules"]["id"])
    assert (rules["version"], rules["spec"], "recorder" in execution["created_by"]) == (
        2,
        {"text": "rules-april"},
        True,
    )
    record = workspace.store.get(WorkflowExecution, execution["id"])
    assert record.config_hash == config_hash(workspace.store.get(Setup, record.setup_id), record.saw)
    assert workspace.show(execution["artifacts"][0]["asset"])["spec"] == {"bytes": len("tariffs-march")}
    left = all_bytes(application.home)
    for gone in (b"C-1 Ann", b"dGFyaWZmcy1tYXJjaA", application.environment["ONRECORD_TOKEN"].encode()):
        assert gone not in left
    assert application.waiting() == []


def test_an_agent_whose_requests_add_up_to_more_than_an_upload_arrives(workspace, application, server, monkeypatch):
    monkeypatch.setattr("onrecord.server.gate.MAX_BODY_BYTES", 100_000)
    app = load_app(f"""
        @onrecord.workflow
        def agent():
            for turn in range(1, 11):
                body = {{"model": "m", "messages": [{{"role": "user", "content": "word " * 1000}}] * turn}}
                onrecord.http_client().post("{server.url}/chat/completions", json=body)
    """)
    with application.here():
        app.agent()
    assert (len(newest(workspace)["steps"]), application.waiting()) == (10, [])


def test_it_works_while_the_server_is_down_and_delivers_once_it_is_back(workspace, claims, server):
    port = free_port()
    with Serving(port=port) as first:
        application = Application(first.url, first.token("recorder"))
        assert application.run("app.decide('before')").code == 0
    scripts = [application.start(f"[app.decide(f'{name}{{n}}') for n in range(3)]") for name in "ab"]
    for ran in map(finish, scripts):
        assert (ran.code, "Evidence waits" in ran.err) == (0, True), ran.err
    assert application.run("import os; app.decide('killed'); os.kill(os.getpid(), 9)").code == -9
    waiting = application.cli("outbox", "--send", "--json")
    assert (waiting.code, "cannot be reached" in waiting.json["problem"]) == (1, True)
    assert len(workspace.list("executions")) == 1

    with Serving(port=port):
        assert [ran.code for ran in map(finish, [application.start(f"app.decide('{name}')") for name in "cd"])] == [
            0,
            0,
        ]
    arrived = workspace.list("executions")
    assert sorted(one["subjects"][0] for one in arrived) == sorted(line.split()[0] for line in letters())
    assert {one["id"] for one in waiting.json["executions"]} < {one["id"] for one in arrived}
    assert (len(arrived), application.waiting()) == (10, [])


def test_a_running_application_neither_waits_for_a_silent_server_nor_gives_up(
    workspace, application, claims, monkeypatch
):
    monkeypatch.setattr(recorder, "FRESH_S", 0)
    call, asked = Link.call, []

    def silent(link, *arguments):
        asked.append(recorder.threading.current_thread().name)
        raise Undelivered("No answer.")

    with application.here():
        claims.decide("C-1")
        monkeypatch.setattr(Link, "call", silent)
        register(workspace, "policy", "rules", "rules-april")
        for claim in ("C-2", "C-3", "C-4"):
            claims.decide(claim)
        assert (onrecord.policy("rules"), asked.count("MainThread") <= 1) == ("rules-march", True)
        with pytest.raises(NotFound, match="last fetched"):
            onrecord.policy("other")
        monkeypatch.setattr(Link, "call", call)
        wait_until(lambda: len(workspace.list("executions")) == 4)
        assert (onrecord.policy("rules"), onrecord.policy("rules@1")) == ("rules-april", "rules-march")


def test_a_crash_between_delivery_and_removal_stores_nothing_twice(workspace, application, claims, monkeypatch):
    with monkeypatch.context() as patch, application.here():
        patch.setattr(Outbox, "remove", lambda *_: None)
        claims.decide("C-1")
    events = workspace.list("events")
    assert (len(workspace.list("executions")), application.waiting()) == (1, ["waiting"])
    assert application.cli("outbox", "--send", "--json").json["delivered"] == 1
    assert (workspace.list("events"), application.waiting()) == (events, [])


def test_an_interrupted_execution_is_retried_where_it_ran(workspace, application, claims):
    write_app(CLAIMS.replace("    return {", "    if os.environ.get('DIE'):\n        os._exit(9)\n    return {"))
    assert application.run("import os; os.environ['DIE'] = '1'; app.decide('C-1')").code == 9
    [running] = application.cli("outbox", "--send", "--json").json["executions"]
    told = newest(workspace)
    assert (running["state"], told["status"], told["steps"][-1]["name"]) == ("running", "RUNNING", "send_letter")
    with pytest.raises(BadInput, match="only where its outbox is"):
        workspace.retry(told["id"])
    assert application.cli("retry", running["id"]).code == 0
    execution = newest(workspace)
    assert (execution["id"], execution["status"], len(execution["attempts"])) == (running["id"], "SUCCEEDED", 2)
    assert (letters(), len(execution["artifacts"]), application.waiting()) == (["C-1 deny"], 1, [])
    assert ([step["name"] for step in execution["steps"]], execution["error"]) == (
        ["history", "m", "send_letter"],
        None,
    )
    workspace.verify()


DECIDES = """
import multiprocessing, signal, threading

@onrecord.tool
def send_letter(claim):
    if claim == "slow":
        os.kill(os.getpid(), signal.SIGTERM)

@onrecord.workflow(subject="claim")
def decide(claim):
    send_letter(claim)

def in_pool(method, ending):
    pool = multiprocessing.get_context(method).Pool(2)
    pool.map(decide, range(60))
    getattr(pool, ending)()
    pool.join()

def terminate_while_leaving():
    from onrecord.intake.outbox.recorder import RemoteRecorder

    RemoteRecorder._send = lambda self, deadline=None: deadline and signal.raise_signal(signal.SIGTERM)
    [*map(decide, range(60))]

def as_uvicorn_does():
    signal.raise_signal(signal.SIGTERM)
    [*map(decide, range(30, 60))]
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.parametrize(
    ("before", "statements", "code"),
    [
        ("", "[*map(app.decide, range(60))]; app.signal.raise_signal(15)", -15),
        (
            "import signal; signal.signal(15, lambda *_: None)",
            "[*map(app.decide, range(30))]; app.as_uvicorn_does()",
            -15,
        ),
        ("", "app.in_pool('fork', 'close')", 0),
        ("", "app.in_pool('spawn', 'close')", 0),
        ("", "app.in_pool('fork', 'terminate')", 0),
        ("", "app.terminate_while_leaving()", -15),
    ],
)
def test_every_orderly_exit_delivers(workspace, application, before, statements, code):
    write_app(before + DECIDES)
    ran = application.run(statements)
    assert (ran.code, ran.err) == (code, "")
    assert sorted(int(one["subjects"][0]) for one in workspace.list("executions")) == list(range(60))


def test_a_server_that_is_back_gets_the_whole_time_at_exit(workspace, application, claims, monkeypatch):
    timeouts, call = [], Link.call

    def watched(link, path, timeout_s, *body):
        timeouts.extend([timeout_s] if body else [])
        return call(link, path, timeout_s, *body)

    monkeypatch.setattr(Link, "call", watched)
    monkeypatch.setattr(recorder.RemoteRecorder, "_forward", lambda self: self._ending.wait())
    with application.here():
        claims.decide("C-1")
        connection.recorder()._report("It answered 503.")
    assert (len(workspace.list("executions")), timeouts[0] > 2) == (1, True)


def test_the_server_learns_of_a_side_effect_that_sigterm_cut_short(workspace, application):
    write_app(DECIDES)
    assert application.run("app.decide('slow')").code == -15
    assert (newest(workspace)["status"], "send_letter with" in newest(workspace)["error"]) == ("RUNNING", True)


@pytest.mark.parametrize("ending", ["", "; app.signal.raise_signal(15)"])
def test_what_cannot_be_delivered_at_exit_is_said(ending):
    write_app(DECIDES)
    ran = Application(f"http://127.0.0.1:{free_port()}", "token").run(f"app.decide(1); app.decide(2){ending}")
    assert "2 executions did NOT reach" in ran.err


def test_a_slow_score_arrives_with_its_execution(workspace, application):
    Path("checks.py").write_text("import time\ndef score(case):\n    time.sleep(2.5)\n    return 0.5\n")
    app = load_app("""
        @onrecord.workflow(evaluators=[{"type": "python", "name": "slow", "function": "checks.py:score"}])
        def decide(): return "deny"
    """)
    with application.here():
        app.decide()
    assert newest(workspace)["scores"] == {"slow": 0.5}


@pytest.fixture
def delivery(application, claims, monkeypatch):
    """A good body, which has been kept from the server. Its artifact is there."""
    call, bodies = Link.call, []

    def keep_back(link, path, timeout_s, body=None, *rest):
        if body and path != "/artifacts":
            bodies.append(json.loads(body))
            raise Undelivered("No answer.")
        return call(link, path, timeout_s, body, *rest)

    with monkeypatch.context() as patch, application.here():
        patch.setattr(Link, "call", keep_back)
        claims.decide("C-1")
    return bodies[0]


def deliver(client, body):
    client.post("/api/v1/recordings/artifacts", content=b"tariffs-march")
    response = client.post("/api/v1/recordings", json=body)
    return response.json()["receipts"][0]["result"] if response.status_code == 200 else response.status_code


def test_a_sender_cannot_forge_or_borrow(workspace, serving, claims, delivery):
    client, [sent] = serving.client("recorder"), delivery["executions"]
    claims.decide("C-0")
    own = newest(workspace)
    borrowed = json.dumps({"name": "x", "live": False, "asset": own["artifacts"][0]["asset"]})
    score, step = sent["scores"][0], {"kind": "tool", "name": "m", "started_at": sent["started_at"], "request": {}}
    for change, result in [
        *(({field: "x"}, 422) for field in ("origin", "tenant", "created_by", "source_execution_id", "config_hash")),
        ({"id": own["id"]}, "rejected"),
        ({"saw": [*sent["saw"], ["artifact", borrowed]]}, "rejected"),
        ({"saw": sent["saw"][1:]}, "rejected"),
        ({"steps": [json.dumps(step | {"kind": "model"})]}, "rejected"),
        ({"steps": [json.dumps(step | {"cost_usd": "1"})]}, "rejected"),
        ({"steps": [json.dumps(step | {"started_at": "2026-03-31T14:00"})]}, "rejected"),
        ({"summary": '{"attempts": [{"started_at": "x", "outcome": "started"}]}'}, "rejected"),
        ({"summary": '{"subjects": [1]}'}, "rejected"),
        ({"summary": '{"output": NaN}'}, "rejected"),
        ({"scores": [score | {"scores": {"decision": 2}}]}, "rejected"),
        ({"scores": [score, score]}, "rejected"),
    ]:
        assert deliver(client, delivery | {"executions": [sent | change]}) == result, change
    assert deliver(serving.client("recorder", "other"), delivery) == 422  # those versions are not its own
    assert deliver(serving.client("viewer"), delivery) == 403
    assert [one["id"] for one in workspace.list("executions")] == [own["id"]]
    assert (deliver(client, delivery), workspace.show(own["id"])) == ("stored", own)


def test_a_note_that_no_encoder_takes_does_not_hold_up_an_outbox(workspace, serving, delivery):
    client, [sent] = serving.client("recorder"), delivery["executions"]
    client.post("/api/v1/recordings/artifacts", content=b"tariffs-march")
    body = delivery | {"executions": [sent | {"lacking": ["a\ud800"], "strays": ["b\udc80"]}]}
    client.post("/api/v1/recordings", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert newest(workspace)["lacking"] == ["a\\ud800", "b\\udc80"]


def test_what_the_server_rejects_is_kept_and_reported(workspace, serving, application, delivery, caplog):
    bare = {"prompts": {}, "models": {}, "policies": {}}
    squatter = delivery | {"setup": delivery["setup"] | bare}
    assert deliver(serving.client("recorder", "other"), squatter) == "stored"
    sent = application.cli("outbox", "--send")
    assert (sent.code, "Rejected: Its id cannot be used." in sent.words) == (1, True)
    assert (application.waiting(), "stays in the outbox" in caplog.text) == (["rejected"], True)


def test_evidence_never_goes_to_another_tenant_or_with_a_bad_token(serving, application, delivery):
    application.environment["ONRECORD_TOKEN"] = "revoked"
    assert "answered 401" in application.cli("outbox", "--send", "--json").json["problem"]
    application.environment["ONRECORD_TOKEN"] = serving.token("recorder", "other")
    assert "tenant 'other'" in application.cli("outbox", "--send").err
    with Workspace(tenant="other") as other:
        assert (other.list("executions"), application.waiting()) == ([], ["waiting"])


@pytest.mark.parametrize(("url", "token"), [("http://127.0.0.1:1", ""), ("file:///x", "t"), ("http://a:b@c", "t")])
def test_bad_settings_are_refused(monkeypatch, url, token):
    monkeypatch.setenv("ONRECORD_URL", url)
    monkeypatch.setenv("ONRECORD_TOKEN", token)
    with pytest.raises(BadInput, match="ONRECORD_URL"):
        onrecord.policy("rules")
