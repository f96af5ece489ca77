"""Amended and discarded drafts, follow-ups, trials and cancelled runs."""

import threading

import pytest

from onrecord.domain.errors import BadInput, Forbidden
from onrecord.readers.datasets import dataset_from_rows
from tests.support.kit import cases, cli, definition, entries, from_columns, model, right, wait_until
from tests.support.model_server import error

PRICE = {"input": 1, "output": 1}


def test_an_amended_draft_is_a_new_one_and_the_old_one_cannot_run(each_database, workspace, server):
    server.script = lambda request: "b" + right(request)
    rows = [row | {"gold": "b" + row["expected"], "subject": "maths"} for row in cases(2)]
    old = workspace.draft(definition(server, prompts="AB", dataset={"rows": rows}))
    changes = {"name": "better", "columns": {"expected": "gold", "subject": None}, "evaluators": ["contains"]}
    new = workspace.amend(old["id"], remove=["B"], **changes)
    assert (new["name"], new["amends"], new["status"]) == ("better", old["id"], "DRAFT")
    assert new["dataset"]["roles"] == {"id": "id", "question": "question", "expected": "gold"}
    assert workspace.amend(new["id"], columns={"question": "question"}, repeats=2)["dataset"] == new["dataset"]
    newest = workspace.list("experiments")[0]["id"]
    done = workspace.run(newest)
    assert {name: one["metrics"]["contains"] for name, one in entries(done).items()} == {"A": 1}
    assert workspace.show(old["id"])["ending"] == "amended"
    for step in (workspace.run, workspace.amend, workspace.discard, workspace.follow_up):
        with pytest.raises(Forbidden):
            step(old["id"])
    with pytest.raises(Forbidden):
        workspace.leaderboard(old["id"], strategy="cost")
    assert workspace.verify()["verified"]


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"evaluators": ["groundedness"]}, "needs `context`"),
        ({"columns": {"expected": ""}}, "needs `expected`"),
        ({"columns": {"id": "same"}}, "and so has row 1"),
        ({"remove": ["C"]}, "No candidate is named 'C'"),
        ({"remove": ["A"]}, "'A'"),
        ({"strategy": "groundedness"}, "groundedness"),
        ({"colour": "red"}, "not a known key"),
    ],
)
def test_a_change_that_could_not_run_changes_nothing(workspace, server, changes, says):
    rows, gate = [row | {"same": "x"} for row in cases(2)], {"candidate": "B", "against": "A"}
    draft = workspace.draft(definition(server, prompts="AB", dataset={"rows": rows}, gate=gate))["id"]
    before = workspace.list("events")
    with pytest.raises(BadInput, match=says):
        workspace.amend(draft, **changes)
    assert workspace.list("events") == before


def test_a_role_can_be_given_to_no_column():
    rows = [{"ID": 1, "Subject": "maths", "input": {"question": "q"}, "expected": "a"}] * 2
    assert dataset_from_rows(rows, columns={"id": "", "subject": ""}).roles == {
        "question": "input.question",
        "expected": "expected",
    }
    assert dataset_from_rows(rows, columns={"id": "", "question": "", "expected": ""}).roles == {"subject": "Subject"}


def test_a_trial_says_so_and_its_follow_up_pays_only_for_the_rest(workspace, server):
    server.script = right
    trial = workspace.run(definition(server, 10, "AB", models={"m": model(server, price=PRICE)}), limit=3)
    assert (trial["leaderboard"]["trial"]["cases"], trial["leaderboard"]["trial"]["of"]) == (3, 10)
    assert "a trial on the first 3 of 10 cases" in cli("leaderboard", trial["id"]).words
    draft = workspace.follow_up(trial["id"])
    reusing, anew = (workspace.run(draft["id"], dry_run=True, reuse=reuse) for reuse in (None, ""))
    assert (reusing["reused"], anew["reused"]) == (6, 0)
    assert reusing["likely_cost_usd"] == pytest.approx(0.7 * anew["likely_cost_usd"], rel=0.01)
    whole = workspace.run(draft["id"])
    assert (whole["follows"], whole["leaderboard"]["trial"], len(server.requests)) == (trial["id"], None, 20)
    assert entries(whole)["A"]["counts"]["reused"] == 3
    assert workspace.run(from_columns({"A": [1, 0]}), limit=2)["leaderboard"]["trial"] is None


def test_a_follow_up_keeps_a_gate_only_with_its_candidates(workspace):
    done = workspace.run(from_columns({"A": [1], "B": [1], "C": [0]}, gate={"candidate": "B", "against": "A"}))["id"]
    assert workspace.follow_up(done, remove=["C"])["gate"]["against"] == "A"
    assert workspace.follow_up(done, remove=["A"])["gate"] is None


def test_the_accepted_recommendation_stands_in_the_list(workspace):
    done = workspace.run(from_columns({"A": [1, 1], "B": [0, 1]}))
    workspace.review(done["leaderboard"]["id"], accept=True, reason="Good")
    workspace.leaderboard(done["id"], publish=True, require={"exact_match": "< 0.9"})
    shown = workspace.show(done["id"])
    assert [shown[key]["recommendation"]["candidate"] for key in ("accepted", "leaderboard")] == ["A", "B"]
    assert "accepted" in cli("list", "experiments").words


def test_cancelling_ends_every_execution_and_counts_the_late_answers(each_database, workspace, server, monkeypatch):
    monkeypatch.setattr("onrecord.experiments.running._LOOK_FOR_CANCEL_EVERY_S", 0.05)
    cancelled, seen = threading.Event(), threading.Event()
    monkeypatch.setattr("onrecord.experiments.running.state_of", _blind_until(seen))

    def script(request):
        number = int(request.prompt.rpartition("q")[2])
        if number in (2, 3):
            cancelled.wait(60)
        return right(request) if number < 4 else error(503, "Busy.")

    server.script = script
    running = threading.Thread(target=workspace.run, args=[definition(server, 6, concurrency=6, max_attempts=20)])
    running.start()
    wait_until(lambda: len(workspace.list("executions")) == 2 and len(server.requests) > 7)
    key = workspace.cancel(workspace.list("experiments")[0]["id"])["id"]
    cancelled.set()
    wait_until(lambda: len(workspace.list("executions", status="SUCCEEDED")) == 4)
    seen.set()
    running.join()
    shown = workspace.show(key)
    [run] = shown["runs"]
    assert (shown["ending"], run["succeeded"], run["failed"], run["sample_error"]) == ("cancelled", 4, 0, None)
    assert sorted(one["cause"] or "" for one in workspace.list("executions")) == [""] * 4 + ["cancelled"] * 2
    assert workspace.cases(key, only="failed")["items"] == []
    assert "CANCELLED" in cli("show", key).words and "FAILED" not in cli("show", key).words
    archived = workspace.archive(key)
    assert (archived["status"], archived["ending"], archived["reason"]) == ("ARCHIVED", "cancelled", "Cancelled.")
    with pytest.raises(Forbidden):
        workspace.leaderboard(key, strategy="cost")
    assert workspace.verify()["verified"]


def _blind_until(seen):
    """Keeps the running process from noticing a cancellation, as it does for a moment by itself."""
    from onrecord.experiments.lifecycle import state_of

    first = []

    def stale(store, key):
        first.append(state_of(store, key))
        return first[-1 if seen.is_set() else 0]

    return stale


def test_a_paused_experiment_that_is_cancelled_leaves_nothing_running(workspace, server):
    server.script = lambda request: error(401, "No.")
    paused = workspace.run(definition(server))["id"]
    assert workspace.list("executions", status="RUNNING")
    workspace.cancel(paused)
    assert workspace.list("executions", status="RUNNING") == []
    server.script = right
    assert workspace.run(workspace.follow_up(paused)["id"])["status"] == "COMPLETED"
