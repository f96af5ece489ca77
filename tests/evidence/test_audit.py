"""Going live, the audit trail, and what a bundle tells an outsider."""

import html
import io
import zipfile
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput, Forbidden
from tests.support.apps import CLAIMS, load_app, newest, register, register_model, set_world
from tests.support.kit import cli, definition, from_columns
from tests.support.serving import Serving


@pytest.fixture
def decided(workspace, server):
    """An application that has decided two claims, the first of which was replayed and signed off."""
    workspace.store.actor, server.script = "Ed Lee", lambda request: "deny"
    register_model(workspace, server)
    set_world(workspace, "march")
    app = load_app(
        CLAIMS.replace("send_letter(claim_id, verdict)", r"send_letter(claim_id, 'Dear Sam,\n\n' + verdict)")
    )
    app.decide("C-1")
    app.first = newest(workspace)["id"]
    app.decide("C-2")
    workspace.store.actor = "Fred"
    app.replay = workspace.replay(app.first, reason="Complaint 7")["id"]
    workspace.review(app.replay, accept=True, reason="It stands")
    return app


def texts(workspace, **filters):
    return [one["text"] for one in workspace.audit(**filters)["items"]]


def page_of(workspace, record=None, **whose):
    workspace.export(record, output=(file := io.BytesIO()), **whose)
    return html.unescape(zipfile.ZipFile(file).read("report.html").decode()), zipfile.ZipFile(file).read(
        "records.jsonl"
    )


def test_an_application_gets_a_new_version_only_once_it_is_live(decided, workspace, server):
    def rules_in_force():
        decided.decide("C-3")
        return "april" if "rules-april" in server.requests[-1].prompt else "march"

    Path("rules.txt").write_text("rules-april")
    assert "make-live" in cli("revise", "rules@1", "rules.txt", "--reason", "After C-2 complained").words
    assert rules_in_force() == "march"
    assert "now get the policy rules@2" in cli("make-live", "rules@2", "--reason", "Approved").words
    assert rules_in_force() == "april"
    assert b"C-2" not in page_of(workspace, newest(workspace)["id"])[1]
    workspace.make_live("policy:rules@1", reason="C-2 was right")
    assert rules_in_force() == "march"
    assert "Fred made the policy rules@1 live" in cli("audit", "--asset", "rules").words

    assert workspace.erase(subject="C-2", reason="Asked", mentions=True, confirm=True)["complete"]
    assert [one["reason"] for one in workspace.audit(asset="rules")["items"]] == [None, "Approved", None, None, None]
    assert "C-2" not in str(workspace.audit(routine=True, limit=500))
    assert rules_in_force() == "march" and workspace.verify()["verified"]


def test_what_cannot_be_written_or_made_live_says_why(workspace, server):
    register(workspace, "policy", "rules", "one")
    workspace.revise("rules@1", "two", reason="why")
    evaluator = workspace.run(from_columns({"a": [1, 0]}))["evaluators"][0]["id"]
    for error, words, act in [
        (BadInput, "needs a reason", lambda: workspace.make_live("rules@2", reason=" ")),
        (BadInput, "needs a reason", lambda: workspace.revise("rules@2", "three", reason="")),
        (BadInput, "rules@1 word for word", lambda: workspace.revise("rules@2", "one", reason="why")),
        (BadInput, "is empty", lambda: workspace.revise("rules@2", "\n", reason="why")),
        (BadInput, "has 2 versions", lambda: workspace.make_live("rules", reason="why")),
        (BadInput, "Only a prompt or a policy", lambda: workspace.revise(evaluator, "x", reason="why")),
        (Forbidden, "live already", lambda: workspace.make_live("rules@1", reason="why")),
        (Forbidden, "never registered", lambda: workspace.make_live(evaluator, reason="why")),
    ]:
        with pytest.raises(error, match=words):
            act()


def test_the_trail_reads_in_words_and_each_filter_narrows_it(each_database, decided, workspace):
    replay = "a replay of the execution of decide about C-1"
    freds = [f"Fred accepted {replay}", f"A{replay[1:]}, run by Fred, finished: reproduced", f"Fred asked for {replay}"]
    assert texts(workspace, actor="FRED") == freds
    assert [one["reason"] for one in workspace.audit(actor="Fred")["items"]] == ["It stands", None, "Complaint 7"]
    assert texts(workspace, asset="rules") == [
        "Ed Lee made the policy rules@1 live",
        "Ed Lee stored the policy rules@1",
    ]
    assert texts(workspace, kind="reviews") == freds[:1] and texts(workspace, kind="reviews", actor="ed") == []
    assert texts(workspace, until="2020-01-01") == [] and texts(workspace, since="2020-01-01") == texts(workspace)
    history = texts(workspace, record=decided.first)
    assert {*freds, "Ed Lee made the policy rules@1 live"} <= {*history} and "C-2" not in str(history)
    assert "replay's" not in str(history) and "replay's" in str(texts(workspace, record=decided.first, routine=True))
    assert {*freds} <= {*texts(workspace, subject="C-1")} and not {*freds} & {*texts(workspace, subject="C-2")}

    workspace.drift(workflow="decide", reason="Quarterly")
    assert texts(workspace, kind="replays") == freds[1:]
    everything, cursor = [], None
    while not everything or cursor:
        page = workspace.audit(routine=True, limit=7, cursor=cursor)
        everything, cursor = everything + page["items"], page["next"]
    assert [one["sequence"] for one in everything] == [one["sequence"] for one in workspace.list("events")]

    experiment = workspace.run(from_columns({"a": [1, 0]}))
    workspace.review(experiment["leaderboard"]["id"], accept=False, reason="Too few")
    name = f"the experiment “{experiment['name']}”"
    assert {f"Fred rejected a leaderboard of {name}", f"Fred started {name}"} <= {
        *texts(workspace, record=experiment["id"])
    }
    assert f"Fred started {name}" in texts(workspace, kind="experiments")


def test_over_the_api_only_an_admin_learns_whom_a_hold_concerns(decided, workspace):
    workspace.hold(subject="C-1", reason="Ombudsman")
    with Serving() as served:
        viewer, admin = (Workspace(url=served.url, token=served.token(role)) for role in ("viewer", "admin"))
        with viewer, admin:
            assert "Fred placed a legal hold on C-1" in texts(admin, subject="C-1")
            assert texts(viewer, kind="holds") == ["Fred placed a legal hold"]
            assert "hold" not in str(texts(viewer, subject="C-1")) and "Ombudsman" not in str(viewer.audit())
            admin.make_live(admin.revise("rules@1", "new", reason="a")["id"], reason="b")
            assert texts(viewer, kind="registrations")[0] == "default admin made the policy rules@2 live"


def test_a_bundles_page_has_the_rules_the_letter_and_the_sign_off(decided, workspace):
    register(workspace, "policy", "rules", "rules-today")
    for record in (decided.first, decided.replay):
        page, _ = page_of(workspace, record)
        assert (
            "The policy rules, version 1" in page and "prompt-march {{ facts }}" in page and "rules-today" not in page
        )
        assert "Dear Sam,\n\ndeny</span>" in page and "Carried out" in page
        assert "UTC by Fred" in page.partition("<h2>Sign-off")[2] and "It stands" in page and "C-2" not in page
        assert "execution of decide about C-1</h1>" in page and "cost_usd" not in page
    page, _ = page_of(workspace, subject="C-1")
    assert "Dear Sam,\n\ndeny</span>" in page and "It stands" in page and "C-2" not in page
    assert page.index("A real decision") < page.index("A replay, with no effect")
    assert all(words in page.partition("What the model was told")[2] for words in ("prompt-march", "rules-march"))
    assert "Nobody had signed this off" in page_of(workspace, newest(workspace)["id"])[0]


def test_another_candidates_prompt_is_not_said_to_have_governed_an_execution(workspace, server):
    workspace.run(definition(server, count=1, prompts=["A", "B"]))
    page, _ = page_of(workspace, newest(workspace, candidate="A")["id"])
    assert "The prompt A, version 1" in page and "The prompt B" not in page


def test_retention_takes_the_reasons_and_leaves_the_version_live(workspace, monkeypatch):
    workspace.define("policy", "rules", "one")
    workspace.make_live(workspace.revise("rules@1", "two", reason="For Sam")["id"], reason="Sam asked")
    workspace.set_retention(1, reason="Policy", confirm=True)
    monkeypatch.setattr("onrecord.evidence.retention.cutoff", lambda days: "9999")
    workspace.apply_retention()
    assert "Sam" not in str(workspace.audit(routine=True)) and workspace.verify()["verified"]
    assert [one["spec"] for one in workspace.list("assets") if one["registered"]] == [{"text": "two"}]
