"""Importing traces, and replaying them through connections."""

import json
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from tests.readers.traces.kit import QUESTION
from tests.support.apps import register_model
from tests.support.kit import cli
from tests.support.model_server import answer
from tests.support.otlp import as_json, imported, span, traced_call

PARIS = {"type": "regex", "pattern": "Paris"}


def connect(workspace, server, name="c", **settings):
    server.script = lambda request: "Paris"
    return workspace.add_connection(name, **{"provider": "openai", "model": "m", "base_url": server.url} | settings)


def replayed(workspace, spans, **options):
    source = imported(workspace, spans)["id"]
    workspace.evaluate(source, evaluator=PARIS)
    return workspace.replay(source, reason="test", **options)


def test_a_file_imported_twice_changes_nothing_and_a_bad_one_nothing_at_all(workspace):
    Path("t.json").write_text(json.dumps(as_json(traced_call() + traced_call(trace=2))))
    assert "4 spans of 2 traces new executions 2" in cli("import", "t.json").words
    events = workspace.list("events")
    assert cli("import", "t.json", "--json").json["unchanged"] == 2
    Path("bad.json").write_text(json.dumps(as_json(traced_call(trace=3))) + "\n{oops")
    assert (cli("import", "bad.json").code, workspace.list("events")) == (2, events)


def test_log_events_imported_first_wait_for_their_spans(workspace):
    score = span(1, None, {"gen_ai.evaluation.name": "polite", "gen_ai.evaluation.score.value": 1})
    Path("logs.json").write_text(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [score]}]}]}))
    assert workspace.import_traces("logs.json")["waiting"] == 1
    assert imported(workspace, traced_call())["imported_scores"][0]["name"] == "polite"


def test_only_a_connection_of_this_tenant_with_that_api_and_name_is_called(workspace, server):
    register_model(workspace, server)
    connect(workspace, server, "a", model="another")
    connect(workspace, server, "b", provider="anthropic")
    with Workspace(tenant="other") as other:
        connect(other, server)
    replay = replayed(workspace, traced_call(call={"server.address": "127.0.0.1", "server.port": 1}))
    assert (replay["result"], server.requests) == ("not_replayable", [])
    assert "The operator can add a connection to m (openai)." in replay["explanation"]
    connect(workspace, server, params={"temperature": 1}, price={"input": 2, "output": 8})
    replay = workspace.replay(replay["source_execution_id"], reason="test")
    assert (replay["result"], server.requests[0].body) == ("reproduced", {"model": "m", "messages": QUESTION})
    produced = workspace.show(replay["produced_execution_id"])
    assert (produced["received"], produced["cost_usd"]) == (True, 0.00006)
    assert workspace.replay(produced["id"], reason="test")["result"] == "reproduced"


def test_an_imported_score_is_no_baseline(workspace, server):
    connect(workspace, server)
    source = imported(workspace, traced_call({"gen_ai.evaluation.name": "regex", "gen_ai.evaluation.score.value": 1}))
    replay = workspace.replay(source["id"], reason="test", evaluator=PARIS)
    assert (replay["result"], replay["output_changed"]) == ("no_compatible_baseline", False)


def test_only_what_the_model_gave_is_compared(workspace, server):
    connect(workspace, server)
    output = json.dumps({"answer": "Paris", "context": "Paris is the capital.", "verdict": "deny"})
    spans = traced_call({"onrecord.decision": "deny", "output.value": output})
    replay = replayed(workspace, spans)
    assert (replay["result"], replay["output_changed"], replay["decision_changed"]) == ("reproduced", False, None)
    assert (replay["comparison"]["output_changed"], replay["comparison"]["first_differing_step"]) == (False, None)
    assert replay["then"] == replay["now"]
    assert "cannot decide again" in replay["not_compared"][0]
    assert workspace.evaluate(replay["source_execution_id"], evaluator="decision")["scores"] == {"regex": 1}
    server.script = lambda request: "Lyon"
    replay = replayed(workspace, spans)
    assert (replay["result"], replay["causes"]) == ("diverged", ["model"])
    assert replay["now"]["output"] == {"answer": "Lyon", "context": "Paris is the capital."}
    assert replayed(workspace, spans, playback=True)["result"] == "reproduced"


@pytest.mark.parametrize(("served", "asked"), [("m-2026-03-01", "m-2026-03-01"), ("m-pro", "m")])
def test_the_sender_can_name_a_version_but_no_other_model(workspace, server, served, asked):
    connect(workspace, server)
    server.script = lambda request: answer("Paris", model=request.body["model"])
    replay = replayed(workspace, traced_call(call={"gen_ai.response.model": served}))
    assert ([one.body["model"] for one in server.requests], replay["check_passed"]) == ([asked], served == asked)


def test_a_parameter_that_could_redirect_a_gateway_needs_the_operator(workspace, server):
    connect(workspace, server)
    body = {"model": "m", "messages": QUESTION, "extra_body": {"api_base": server.url}}
    spans = traced_call(call={"input.value": json.dumps(body)})
    replay = replayed(workspace, spans)
    assert (replay["result"], "'api_base'" in replay["explanation"], server.requests) == ("not_replayable", True, [])
    connect(workspace, server, params={"api_base": server.url})
    assert replayed(workspace, spans)["result"] == "reproduced"


def test_a_drift_study_of_traces_goes_through_connections(workspace, server):
    for trace in (1, 2):
        workspace.evaluate(imported(workspace, traced_call(trace=trace))["id"], evaluator=PARIS)
    workspace.drift(reason="test")
    assert {one["result"] for one in workspace.list("replays")} == {"not_replayable"}
    connect(workspace, server)
    workspace.drift(reason="test")
    assert [one["result"] for one in workspace.list("replays", limit=4)] == ["reproduced"] * 4


def test_a_connection_is_a_registered_model_and_only_the_operator_adds_one(workspace, serving):
    add = ["connection", "add", "c", "--provider", "anthropic", "--model", "m", "--param", "max_tokens=9"]
    first = cli(*add, "--price", "input=2,output=8", "--json").json
    assert cli(*add, "--price", "input=2,output=8", "--json").json == first
    asset = workspace.show(first["asset_id"])
    assert (asset["registered"], asset["spec"]["params"], first["price"]["output"]) == (True, {"max_tokens": 9}, 8)
    cli(*add)
    assert [one["price"] for one in cli("connection", "list", "--json").json] == [None]
    for bad in (["--price", "2"], ["--price", "input=2"], ["--api-key-env", "sk-not-a-name"], ["--base-url", "x"]):
        assert cli(*add, *bad).code == 2
    remote = serving.service.workspace("default", "someone")
    for forbidden in (lambda: remote.add_connection("c", provider="openai", model="m"), remote.outbox):
        with pytest.raises(BadInput):
            forbidden()
    with pytest.raises(BadInput, match="cannot be named"):
        remote.import_traces("t.json")


@pytest.mark.parametrize(
    ("traced", "provider", "path", "field"),
    [
        ({"gen_ai.provider.name": "gcp.gemini"}, "gemini", "/v1/models/a.m:generateContent", "contents"),
        ({"gen_ai.provider.name": "aws.bedrock"}, "bedrock", "/model/a.m/converse", "messages"),
        ({"openai.api.type": "responses"}, "openai", "/v1/responses", "input"),
    ],
)
def test_a_trace_is_replayed_through_its_own_api(workspace, server, monkeypatch, traced, provider, path, field):
    monkeypatch.setenv("KEY", "none")
    spans = traced_call(call=traced | {"gen_ai.request.model": "a.m"})
    assert f"a connection to a.m ({provider})" in replayed(workspace, spans, steps=True)["explanation"]
    base_url = server.origin if provider == "bedrock" else server.url
    connect(workspace, server, provider=provider, model="a.m", base_url=base_url, api_key_env="KEY")
    assert replayed(workspace, spans, steps=provider != "gemini")["result"] == "reproduced"
    assert (server.requests[0].path, field in server.requests[0].body) == (path, True)


def test_a_request_that_may_lack_a_parameter_is_replayed_only_stepwise_and_says_so(workspace, server):
    connect(workspace, server)
    spans = traced_call(call={"gen_ai.openai.api_base": "https://example.test/v1/"})
    source, whole = imported(workspace, spans), replayed(workspace, spans)
    assert (source["replayable"], source["replayable_stepwise"], source["may_lack"]) == (False, True, source["lacking"])
    assert (whole["result"], whole["try_steps"], server.requests) == ("not_replayable", True, [])
    server.script = lambda request: "Lyon"
    replay = replayed(workspace, spans, steps=True)
    assert (replay["result"], replay["changed_conditions"]) == ("diverged", source["may_lack"])
    assert "A parameter that the trace left out may be the reason" in replay["explanation"]


@pytest.mark.parametrize(("traced", "verdict"), [({}, "drifted"), ({"gen_ai.is_streaming": "False"}, "inconclusive")])
def test_a_study_blames_the_model_only_if_no_parameter_is_known_to_be_at_risk(workspace, server, traced, verdict):
    connect(workspace, server)
    for trace in range(1, 11):
        workspace.evaluate(imported(workspace, traced_call(call=traced, trace=trace))["id"], evaluator=PARIS)
    server.script = lambda request: "Lyon"
    study = workspace.drift(reason="test", steps=True)
    assert (study["verdict"], "may lack a parameter" in study["explanation"]) == (verdict, bool(traced))
    assert cli("export", study["id"], "-o", "study.zip").code == 0
