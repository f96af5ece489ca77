"""Which span ends the wait for a trace, and which traces become no execution."""

import json
from pathlib import Path

import pytest

from onrecord.intake import backlog
from onrecord.readers.traces import gaps
from tests.readers.traces.kit import CALL
from tests.support.apps import newest
from tests.support.kit import all_bytes, cli, wait_until
from tests.support.otlp import as_json, imported, seal, send, span, traced_call

REMOTE, LOCAL = {"flags": 0x301}, {"flags": 0x101}
HEALTH = {"http.request.method": "GET", "http.route": "/healthz", "user.id": "prober-7"}


@pytest.mark.parametrize("entry", [span(2, 1) | REMOTE, span(2, 1, {"langfuse.internal.is_app_root": "true"})])
def test_a_span_whose_parent_is_remote_is_a_root(workspace, serving, entry):
    spans = [entry, span(3, 2, CALL) | LOCAL]
    send(serving.client("recorder"), spans)
    seal(workspace)
    sealed = newest(workspace)
    assert (sealed["workflow"], sealed["lacking"]) == ("span 2", [])
    assert imported(workspace, spans)["amendments"] == []


def test_a_service_that_the_agent_calls_does_not_end_the_agents_trace(each_database, workspace, serving):
    recorder = serving.client("recorder")
    send(recorder, [span(2, 1, CALL) | LOCAL])
    send(recorder, [span(4, 3) | REMOTE])
    seal(workspace)
    assert (workspace.list("executions"), seal(workspace)) == ([], {})
    send(recorder, [span(1), span(3, 1) | LOCAL])
    seal(workspace)
    assert (len(newest(workspace)["steps"]), newest(workspace)["lacking"]) == (4, [])


def test_if_the_agents_root_never_comes_the_trace_says_so(workspace, serving):
    send(serving.client("recorder"), [span(2, 1, CALL) | LOCAL, span(4, 3) | REMOTE])
    seal(workspace)
    seal(workspace, backlog.ROOTLESS_S + 1)
    assert newest(workspace)["lacking"] == [gaps.NO_ROOT]


def test_a_trace_that_is_not_of_ai_is_counted_and_not_kept(workspace, serving):
    send(serving.client("recorder"), [span(1, None, HEALTH, 2), span(2, 1, {"db.system": "x"}, 2), *traced_call()])

    def counted(tenant):
        return "onrecord_intake_ignored_traces_total 1.0" in serving.client("viewer", tenant).get("/metrics").text

    wait_until(lambda: counted("default"))
    assert ([one["subjects"] for one in workspace.list("executions")], counted("other")) == ([["C-1"]], False)


def test_an_import_says_what_it_left_out_and_the_rest_of_that_trace_may_still_come(workspace):
    Path("t.json").write_text(json.dumps(as_json([span(1, None, HEALTH)])))
    assert "left out, as not of AI 1" in cli("import", "t.json").words
    assert (workspace.list("executions"), b"prober-7" in all_bytes(workspace.home)) == ([], False)
    assert imported(workspace, [span(1, None, HEALTH), span(2, 1, CALL)])["subjects"] == ["prober-7"]
