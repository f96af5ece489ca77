from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.monitors import Alert
from onrecord.store.writing import Write
from tests.support.apps import register_model
from tests.support.kit import cli
from tests.support.monitoring import RISKY, Claims

WHOLE = """
workflow: decide
evaluators: [groundedness]
sample: 0.2
limits: {latency_ms: "< 4000"}
drift: {every: 7d, executions: 200}
budget_usd: 20
"""


def registered(text):
    Path("monitor.yaml").write_text(text)
    return cli("register", "monitor", "claims", "monitor.yaml")


def test_a_monitor_is_a_versioned_asset(workspace):
    shown = registered(WHOLE).words
    assert "20% of executions, with groundedness@1" in shown
    assert "latency < 4,000 ms" in shown
    assert "claims@1" in registered(WHOLE.replace("7d", "1 Week")).words
    assert "claims@2" in registered("workflow: decide").words
    workspace.make_live("monitor:claims@1", reason="Back")
    assert workspace.monitor()["monitors"][0]["version"] == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "monitor.yaml"),
        ("workflw: decide", "Did you mean 'workflow'"),
        ("workflow: decide\nsample: 20", "sample"),
        ("workflow: decide\nlimits: {latency: '< 4'}", "Did you mean 'latency_ms'"),
        ("workflow: decide\nlimits: {latency_ms: '> 4'}", "is no limit"),
        ("workflow: decide\nlimits: {latency_ms: '< 4,5'}", "is no limit"),
        ("workflow: decide\ndrift: {every: 7}", "is no period"),
        ("workflow: decide\nnotify: [ops]", "ops"),
        ("workflow: decide\nevaluators: [decision]", "watched in any case"),
        ("workflow: decide\nevaluators: [{type: judge, model: m, rubric: x}]\nbudget_usd: 1", "price of m is unknown"),
    ],
)
def test_a_bad_file_is_refused_and_stores_nothing(workspace, server, text, said):
    register_model(workspace, server)
    ran = registered(text)
    assert (ran.code, said in ran.err, len(workspace.list("assets"))) == (2, True, 1), ran.err


def test_a_sender_can_name_no_code_or_file(workspace):
    for evaluator in ({"type": "python", "function": "checks.py:score"}, "settings.yaml"):
        with pytest.raises(BadInput):
            workspace.define("monitor", "claims", {"workflow": "decide", "evaluators": [evaluator]})


def test_an_alerts_bundle_is_computed_again_and_a_false_finding_fails(workspace):
    claims = Claims(workspace)
    claims.decide(200)
    claims.watch()
    claims.decide(80, RISKY)
    [view] = claims.check()
    claims.review(view)
    workspace.export(view["id"], output="alert.zip")
    verified = Workspace.verify_bundle("alert.zip", key=workspace.public_key()["pem"].encode())
    assert verified["recomputed"].startswith("The share of one decision rose from")

    store = workspace.store
    alert = store.get(Alert, view["id"])
    [finding], approved = alert.findings, workspace.list("executions", decision="approve", limit=1)[0]["id"]
    overstated = [move.model_copy(update={"before": 0.01}) for move in finding.moves]
    for change in ({"moves": overstated}, {"execution_ids": [approved]}):
        fields = {"monitor": alert.monitor, "workflow": "decide", "cause": alert.cause}
        false = store.new(Alert, findings=[finding.model_copy(update=change)], **fields)
        store.commit([Write("alert.raised", false, store.pieces(alert.id))])
        with pytest.raises(VerificationFailed, match="does not follow"):
            workspace.export(false.id, output="false.zip")
