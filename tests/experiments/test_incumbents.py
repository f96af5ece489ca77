"""A gate against a candidate of an earlier experiment."""

from pathlib import Path

import pytest

from onrecord import BadInput, Workspace
from tests.support.kit import cli, definition, entries, from_columns, saved

GATE = {"candidate": "new", "against": "accepted:test"}


def accept(workspace, experiment, accept=True):
    workspace.review(experiment["leaderboard"]["id"], accept=accept, reason="Weekly")
    return experiment


def gate_of(workspace, new, **keys):
    return workspace.run(from_columns({"new": new}, gate=GATE, **keys))["leaderboard"]["gate"]


def verified(workspace, experiment):
    workspace.export(experiment["leaderboard"]["id"], output="bundle.zip")
    return Workspace.verify_bundle("bundle.zip", key=workspace.public_key()["pem"])


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ([0] * 30 + [1] * 70, [1] * 100),
        ([1] * 10, [1] * 10),
        ([1] * 90 + [0] * 10, [1] * 90 + [0] * 10),
        ([1] * 50 + [0] * 50, [1] * 98 + [None] * 2),
    ],
)
def test_the_figures_are_those_of_a_gate_within_one_experiment(workspace, new, old):
    together = workspace.run(from_columns({"old": old, "new": new}, gate={"candidate": "new", "against": "old"}))
    accept(workspace, workspace.run(from_columns({"old": old})))
    apart, expected = gate_of(workspace, new), together["leaderboard"]["gate"]
    assert apart["against"].startswith("old (cand_")
    assert apart == expected | {
        "against": apart["against"],
        "reason": expected["reason"].replace("old", apart["against"]),
    }


def test_the_incumbent_is_not_called_again_and_the_leaderboard_verifies(each_database, workspace, server):
    old = workspace.run(definition(server, 80, repeats=2))["candidates"][0]["id"]
    server.requests.clear()
    ran = workspace.run(definition(server, 80, ["B"], gate={"candidate": "B", "against": "cand_" + old[-8:]}))
    assert (ran["leaderboard"]["gate"]["result"], ran["gate"]["against"]) == ("passed", old)
    assert ([*entries(ran)], {request.prompt[0] for request in server.requests}) == (["B"], {"B"})
    assert ran["leaderboard"]["incumbents"] == [{"candidate_id": old, "matched_cases": 80, "caution": None}]
    assert verified(workspace, ran)["recomputed"]
    assert workspace.verify()["verified"]


def test_cases_are_matched_by_id_in_any_order(workspace):
    scores = [1, 0] * 50
    accept(workspace, workspace.run(from_columns({"new": scores})))
    design = from_columns({"new": scores}, gate=GATE)
    design["dataset"]["rows"].reverse()
    gate = workspace.run(design)["leaderboard"]["gate"]
    assert (gate["result"], gate["difference"]) == ("passed", 0)


def test_a_new_or_relabelled_case_counts_for_the_incumbent_at_the_best_score(workspace):
    accept(workspace, workspace.run(from_columns({"old": [0] * 100})))
    design = from_columns({"new": [0] * 120}, gate=GATE)
    for row in design["dataset"]["rows"][:10]:
        row["expected"] = "2"
    ran = cli("run", saved(design), "--json")
    gate = ran.json["leaderboard"]["gate"]
    assert (ran.code, gate["result"], gate["difference"]) == (1, "inconclusive", -0.25)
    assert "no answer to 30 new or changed cases" in gate["reason"]
    assert "no answer to 30 new or changed cases" in ran.err
    assert verified(workspace, ran.json)["recomputed"]


def test_a_gate_that_passes_without_the_cases_that_broke_says_that_they_are_missing(workspace):
    accept(workspace, workspace.run(from_columns({"old": [1] * 100})))
    design = from_columns({"new": [1] * 80 + [0] * 20}, gate=GATE)
    del design["dataset"]["rows"][80:]
    ran = cli("run", saved(design), "--json")
    workspace.report(ran.json["id"], "summary.md")
    [incumbent] = ran.json["leaderboard"]["incumbents"]
    for text in (ran.err, incumbent["caution"], cli("show", ran.json["id"]).words, Path("summary.md").read_text()):
        assert "only 80 of the 100 cases" in text


def test_an_incumbent_with_no_case_in_common_is_refused_before_any_call(workspace, server):
    accept(workspace, workspace.run(from_columns({"old": [1] * 4})))
    with pytest.raises(BadInput, match="answered none of these cases"):
        workspace.run(definition(server, prompts=["new"], gate=GATE))
    assert (server.requests, len(workspace.list("experiments"))) == ([], 1)


def test_scores_of_another_evaluator_never_pass_until_the_incumbent_is_scored_again(workspace):
    old = accept(workspace, workspace.run(from_columns({"old": [1] * 100})))
    ran = cli("run", saved(from_columns({"new": [1] * 100}, gate=GATE, evaluators=["contains"])), "--json")
    assert (ran.code, ran.json["leaderboard"]["gate"]["result"]) == (1, "inconclusive")
    assert "was not scored by this version of contains" in ran.err
    workspace.evaluate(old["id"], evaluator="contains")
    assert workspace.leaderboard(ran.json["id"], publish=True)["gate"]["result"] == "passed"
    assert verified(workspace, ran.json)["recomputed"]


def test_accepted_means_the_last_acceptance_that_stands_under_that_name(workspace):
    with pytest.raises(BadInput, match="No experiment is named 'test'"):
        gate_of(workspace, [1])
    first, second = (workspace.run(from_columns({"loser": [0], name: [1]})) for name in ("first", "second"))
    with pytest.raises(BadInput, match="stands accepted"):
        gate_of(workspace, [1])
    accept(workspace, second), accept(workspace, first)
    accept(workspace, workspace.run(from_columns({"other": [1]}, name="another")))
    draft = workspace.draft(from_columns({"new": [1]}, gate=GATE))
    assert gate_of(workspace, [1])["against"].startswith("first")
    accept(workspace, first, accept=False)
    assert gate_of(workspace, [1])["against"].startswith("second")
    assert workspace.run(draft["id"])["leaderboard"]["gate"]["against"].startswith("first")


def test_no_worse_than_takes_a_stored_candidate_in_the_file_and_afterwards(workspace):
    old = accept(workspace, workspace.run(from_columns({"old": [1] * 100})))["candidates"][0]["id"]
    columns = {"worse": [0] * 30 + [1] * 70, "same": [1] * 100}
    ran = workspace.run(from_columns(columns, ranking={"no_worse_than": "accepted:test"}))
    assert {name: entry["eligible"] for name, entry in entries(ran).items()} == {"same": True, "worse": False}
    plain = workspace.run(from_columns(columns))
    board = workspace.leaderboard(plain["id"], no_worse_than="accepted:test", publish=True)
    assert (board["ranking"]["no_worse_than"], entries(board)["worse"]["eligible"]) == (old, False)
    assert verified(workspace, {"leaderboard": board})["recomputed"]
    own = workspace.leaderboard(plain["id"], no_worse_than=plain["candidates"][1]["id"])
    assert own["ranking"]["no_worse_than"] == "same"


def test_a_leaderboard_still_verifies_once_a_case_of_its_incumbent_is_erased(workspace):
    designs = [from_columns({"old": [1] * 80}), from_columns({"new": [1] * 80}, gate=GATE)]
    for design in designs:
        design["dataset"]["rows"][0]["subject"] = "C-1"
    accept(workspace, workspace.run(designs[0]))
    ran = workspace.run(designs[1])
    workspace.erase(subject="C-1", reason="Asked", confirm=True)
    assert verified(workspace, ran)["recomputed"]


def test_another_tenants_candidate_or_one_that_never_ran_is_refused(workspace):
    with Workspace(tenant="other") as other:
        foreign = other.run(from_columns({"old": [1]}))["candidates"][0]["id"]
    unrun = workspace.draft(from_columns({"old": [1]}))["candidates"][0]["id"]
    for against, words in ((foreign, "was not found"), (unrun, "has no completed run")):
        with pytest.raises(BadInput, match=words):
            workspace.run(from_columns({"new": [1]}, gate=GATE | {"against": against}))
