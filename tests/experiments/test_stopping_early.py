"""With `stop_early`, a candidate that has lost gets no more calls, however the experiment is run."""

import threading
from collections import Counter
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput, Forbidden
from tests.support.kit import cli, definition, entries, finish, from_columns, right, saved, spawn, wait_until
from tests.support.labelling import labelled
from tests.support.model_server import error

A_CENT_A_CALL = {"input": 500, "output": 1000}


def skilled(request):
    """A is always right, B two times in three, and C never."""
    number = int(request.prompt.rpartition("q")[2])
    return right(request) if request.prompt[0] == "A" or (request.prompt[0] == "B" and number % 3) else "wrong"


@pytest.fixture
def design(server):
    server.script = skilled
    design = definition(server, 300, "CBA", stop_early=True)
    design["models"]["m"]["price"] = A_CENT_A_CALL
    return design


def stops(view):
    return {name: entry["stop"] and entry["stop"]["cases"] for name, entry in entries(view).items()}


def calls(server):
    return Counter(request.prompt[0] for request in server.requests)


def test_losers_are_stopped_and_then_the_one_that_is_left(each_database, workspace, server, design):
    view = workspace.run(design)
    board, ran = view["leaderboard"], stops(view)
    assert (board["recommendation"]["candidate"], board["recommendation"]["confidence"]) == ("A", "clear")
    assert (calls(server), ran["C"], 20 < ran["B"] == ran["A"] < 100) == (ran, 20, True)
    assert {(run["status"], run["failed"]) for run in view["runs"]} == {("STOPPED", 0)}
    assert (entries(view)["C"]["stop"]["saved_usd"], entries(view)["C"]["counts"]["failed"]) == (2.8, 0)
    assert {request.prompt for request in server.requests} != {f"{one} q{n}" for one in ran for n in range(ran[one])}
    assert "C had lost to" in (shown := cli("show", view["id"]).words) and "280 executions and about $2.80" in shown
    compared = workspace.compare("C", "A")
    assert (compared["metrics"][0]["cases"], compared["metrics"][0]["difference"]) == (20, 1)
    workspace.export(board["id"], output="board.zip")
    Path("key.pem").write_text(cli("key").out)
    assert cli("verify", "board.zip", "--key", "key.pem").code == cli("verify").code == 0


def test_a_corrected_file_reuses_every_answer(workspace, server, design):
    first = workspace.run(design)
    before = len(server.requests)
    assert stops(workspace.run(design, reuse=first["id"])) == stops(first)
    assert len(server.requests) == before


def test_a_spent_budget_pauses_it_and_a_retry_stops_the_same_candidates(workspace, server, design):
    whole = workspace.run(design)
    server.requests.clear()
    paused = workspace.run(design | {"budget_usd": 0.7})
    assert (paused["status"], "budget" in paused["reason"]) == ("RUNNING", True)
    assert [run["status"] for run in paused["runs"]] == ["STOPPED", "RUNNING", "RUNNING"]
    assert stops(workspace.retry(paused["id"], budget_usd=5)) == stops(whole) == calls(server)


def test_an_outage_makes_nobody_lose(workspace, server, design):
    server.script = lambda request: error(503, "Down.") if request.prompt[0] == "A" else skilled(request)
    paused = workspace.run(design | {"max_attempts": 1})
    assert ({run["status"] for run in paused["runs"]}, calls(server)["C"] < 30) == ({"RUNNING"}, True)
    server.script = skilled
    assert workspace.retry(paused["id"])["leaderboard"]["recommendation"]["candidate"] == "A"


def test_a_killed_run_goes_on_to_the_same_stops(workspace, server, design):
    whole, released = workspace.run(design), threading.Event()
    server.requests.clear()
    server.script = lambda request: (len(server.requests) <= 62 or released.wait(60)) and skilled(request)
    process = spawn("run", saved(design))
    wait_until(lambda: len(server.requests) > 62)
    process.kill(), finish(process), released.set()
    assert stops(workspace.retry(workspace.list("experiments")[0]["id"])) == stops(whole)


def test_a_judge_is_spared_the_same_calls(workspace, server, design):
    def script(request):
        if "Right?" not in str(request.body):
            return skilled(request)
        return f'{{"score": {int("wrong" not in request.prompt)}, "reason": "So."}}'

    server.script = script
    view = workspace.run(design | {"evaluators": [{"type": "judge", "model": "m", "rubric": "Right?"}]})
    assert (stops(view)["C"], len(server.requests)) == (20, 2 * sum(stops(view).values()))


def test_equals_run_to_the_end_and_people_can_label_them(workspace):
    columns = {"a": [1, 0] * 60, "b": [0, 1] * 60, "c": [0] * 120}
    view = workspace.run(from_columns(columns, stop_early=True))
    assert (stops(view)["a"], stops(view)["b"], stops(view)["c"] < 120) == (None, None, True)
    assert view["leaderboard"]["recommendation"]["confidence"] == "too_close"
    board = labelled(workspace, view["id"], 40, lambda row: row["answer"], metric="exact_match")
    assert [entry["comparable"] for entry in board["entries"]] == [True, True, False]


def test_what_needs_every_case_of_a_stopped_candidate_says_so(workspace):
    design = from_columns({"a": [1] * 100, "b": [0] * 100})
    view = workspace.run(design | {"stop_early": True})
    with pytest.raises(Forbidden, match="stopped early"):
        workspace.sample(view["id"], metric="exact_match", cases=10)
    with pytest.raises(Forbidden, match="stopped early, after 20 of 100"):
        workspace.run(design | {"gate": {"candidate": "a", "against": entries(view)["a"]["candidate_id"]}})


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"ranking": "cost"}, "ranking by cost"),
        ({"ranking": {"require": {"exact_match": "> 0.5"}}}, "`require`"),
        ({"ranking": {"no_worse_than": "A"}}, "`no_worse_than`"),
        ({"gate": {"candidate": "A", "against": "B"}}, "`gate`"),
    ],
)
def test_what_needs_every_case_is_refused_before_any_call(workspace, server, design, keys, why):
    with pytest.raises(BadInput, match=f"stopped early, because {why} needs every"):
        workspace.run(design | keys)
    assert (server.requests, workspace.list("experiments")) == ([], [])


def test_a_dry_run_mentions_it_where_it_would_help(server):
    def mentions(count, **keys):
        return "stop_early: true" in cli("run", saved(definition(server, count, "AB", **keys)), "--dry-run").words

    assert (mentions(500), mentions(50), mentions(500, ranking="latency")) == (True, False, False)


def test_a_comparison_and_its_slices_allow_for_the_stop(workspace):
    workspace.run(from_columns({"a": [1] * 100, "b": [0] * 100}, stop_early=True))
    compared = workspace.compare("a", "b", by="a")
    for change in (compared["metrics"][0], *compared["slices"]):
        assert (change["better"], change["cases"], change["p_value"] > 10 * 2 / 2**20) == ("a", 20, True)
