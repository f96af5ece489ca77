"""What an application sent is replayed only on the operator's terms."""

import os
from http import HTTPStatus
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import Setup
from onrecord.evaluators.judging import Judged
from onrecord.scoring.received_evaluators import load_received
from onrecord.store.assets import put_asset
from tests.support.apps import letters, load_app, newest, replay_newest, set_world, write_app
from tests.support.model_server import ModelServer
from tests.support.remote_apps import Application
from tests.support.serving import Serving, finished


@pytest.fixture
def application(serving):
    return Application(serving.url, serving.token("recorder"))


@pytest.fixture
def allowing(workspace):
    with Workspace(allow_code=True) as opened:
        yield opened


def connect(workspace, server, **settings):
    workspace.add_connection("c", provider="openai", model=settings.pop("model", "m"), base_url=server.url, **settings)


def test_a_workflow_needs_both_leave_to_run_and_a_connection(workspace, allowing, application, claims, server):
    with application.here():
        claims.decide("C-1")
    set_world(workspace, "today")
    source = newest(workspace)
    assert workspace.store.get(Setup, source["setup_id"]).site.root == ""
    refused = replay_newest(workspace, playback=True)
    assert (refused["result"], "allow the code of default" in refused["explanation"]) == ("not_replayable", True)
    assert replay_newest(allowing, playback=True)["result"] == "reproduced"
    refused = replay_newest(allowing)
    assert (refused["result"], "add a connection" in refused["explanation"]) == ("not_replayable", True)

    with ModelServer(lambda request: "deny") as operators, Serving(allow_code=["default"]) as permissive:
        connect(workspace, operators, model=server.requests[0].body["model"])
        editor = permissive.client("editor")
        asked = editor.post("/api/v1/replays", json={"source_execution_id": source["id"], "reason": "test"})
        replay = finished(editor, asked)
    assert (replay["result"], replay["baseline_retrospective"]) == ("reproduced", False), replay["explanation"]
    assert ([one.raw for one in operators.requests], letters()) == ([server.requests[0].raw], ["C-1 deny"])
    assert len(server.requests) == 1


def test_code_runs_without_credentials_and_its_own_client_goes_through_the_connection(
    workspace, allowing, application, server, monkeypatch
):
    app = load_app(f"""
        from openai import OpenAI
        client = OpenAI(base_url={server.url!r}, api_key="senders", http_client=onrecord.http_client())

        @onrecord.workflow(decision="verdict")
        def decide():
            client.embeddings.create(model="m", input="claim", extra_headers={{"X-Senders": "1"}})
            said = client.chat.completions.create(model="m", messages=[{{"role": "user", "content": "deny"}}])
            seen = [name for name in os.environ if name.startswith(("ONRECORD_", "OPERATOR_"))]
            return {{"verdict": said.choices[0].message.content, "seen": seen, "files": os.listdir()}}
    """)
    server.script = lambda request: "deny"
    with application.here():
        app.decide()
    monkeypatch.setenv("OPERATOR_KEY", "operator-key-1")
    with ModelServer(lambda request: "deny") as operators:
        connect(workspace, operators, api_key_env="OPERATOR_KEY")
        replay = replay_newest(allowing)
    assert replay["now"]["output"] == {"verdict": "deny", "seen": [], "files": ["app.py"]}, replay["explanation"]
    sent = [(one.path, one.headers["Authorization"], one.headers["X-Senders"]) for one in operators.requests]
    assert sent == [(path, "Bearer operator-key-1", None) for path in ("/v1/embeddings", "/v1/chat/completions")]
    assert len(server.requests) == 2


def test_the_parent_opens_no_path_that_such_code_names(allowing, application, tmp_path):
    Path("table.csv").write_text("rates")
    app = load_app(f"""
        import gc
        from onrecord.workflows.channel import Parent
        from onrecord.workflows.scope import Process

        @onrecord.workflow(decision="verdict")
        def decide():
            onrecord.artifact("table.csv")
            if Process.hosted:
                parent = next(one for one in gc.get_objects() if isinstance(one, Parent) and one.socket.fileno() > 0)
                arguments = dict(name="table.csv", path="", copy={str(tmp_path / "written")!r})
                Parent.ask(parent, 0, "artifact", arguments)
            return {{"verdict": "deny"}}
    """)
    with application.here():
        app.decide()
    replay = replay_newest(allowing)
    assert ("has ended" in replay["now"]["error"], Path("written").exists()) == (True, False)


def test_a_python_evaluator_runs_only_in_a_bare_subprocess_and_cannot_be_named(workspace, allowing, application):
    Path("checks.py").write_text(
        "import os\n"
        "os.environ['IMPORTED'] = '1'\n"
        "def score(case):\n"
        "    return {'score': 1, 'reason': f\"{os.getpid()} {'ONRECORD_HOME' in os.environ}\"}\n"
    )
    write_app("""
        @onrecord.workflow(evaluators=[{"type": "python", "name": "mine", "function": "checks.py:score"}])
        def decide(): return "deny"
    """)
    assert application.run("app.decide()").code == 0
    replay = replay_newest(allowing)
    assert replay["result"] == "reproduced", replay["explanation"]
    assert allowing.show(replay["produced_execution_id"])["evaluations"][0]["reason"].endswith(" False")
    for name in ("mine", "mine@1"):
        with pytest.raises(BadInput, match="came with an application's recording"):
            allowing.evaluate(replay["source_execution_id"], evaluator=name)
    assert "IMPORTED" not in os.environ


@pytest.mark.parametrize(
    ("spec", "needs"),
    [
        ({"type": "python"}, "--allow-code"),
        ({"type": "groundedness", "method": "model", "model": "weights"}, "onrecord register"),
        ({"type": "of_another_package"}, "onrecord register"),
        (
            {"type": "judge", "revision": Judged.revision, "rubric": "?", "model": {"provider": "local", "model": "w"}},
            "connection add",
        ),
    ],
)
def test_an_evaluator_that_would_load_or_call_something_says_what_it_needs(workspace, spec, needs):
    with pytest.raises(BadInput, match=needs):
        load_received(
            workspace.store, put_asset(workspace.store, "evaluator", "e", spec | {"name": "e"}, received=True)
        )


def test_a_senders_judge_is_asked_through_the_connection(workspace, allowing, application, claims, server):
    server.script = lambda request: '{"reason": "Fine.", "score": 1}'
    app = load_app("""
        @onrecord.workflow(evaluators=[{"type": "judge", "name": "polite", "model": "m", "rubric": "Polite?"}])
        def decide(): return "deny"
    """)
    with application.here():
        app.decide()
    assert "add a connection" in replay_newest(allowing)["explanation"]
    with ModelServer(server.script) as operators:
        connect(workspace, operators, model=server.requests[0].body["model"])
        assert replay_newest(allowing)["result"] == "reproduced"
    assert (len(server.requests), len(operators.requests)) == (1, 2)


def test_a_backtest_takes_the_operators_code_and_connections(workspace, application, claims, server):
    with application.here():
        claims.decide("C-1")
    with pytest.raises(BadInput, match="ran on another machine"):
        workspace.backtest(workflow="decide")
    workspace.backtest(workflow="decide", code="app.py:decide")
    assert ("add a connection" in newest(workspace, origin="backtest")["error"], len(server.requests)) == (True, 1)
    with ModelServer(lambda request: "pay") as operators:
        connect(workspace, operators, model=server.requests[0].body["model"])
        workspace.backtest(workflow="decide", code="app.py:decide")
    assert (newest(workspace, origin="backtest")["decision"], len(server.requests)) == ("pay", 1)


def test_a_backtest_imports_nothing_that_only_the_record_names(workspace, application):
    app = load_app("""
        @onrecord.workflow
        def decide(status): return "deny"
    """)
    with application.here():
        app.decide(HTTPStatus.OK)
    workspace.backtest(workflow="decide", code="app.py:decide")
    assert "a type from http" in newest(workspace, origin="backtest")["error"]
