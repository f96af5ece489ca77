"""Evaluators inside an experiment, from the file to the leaderboard."""

import time
from pathlib import Path

import pytest

from tests.support.kit import cli, definition, entries, model, right, saved
from tests.support.model_server import ModelServer, error


@pytest.fixture
def judge():
    with ModelServer(lambda request: '{"score": 1, "reason": "Fine."}') as started:
        yield started


def judged(server, judge, **keys):
    """An answer costs 1 cent, and a verdict 10."""
    models = {
        "m": model(server, price={"input": 1000, "output": 0}),
        "j": model(judge, price={"input": 10_000, "output": 0}),
    }
    evaluators = [{"type": "judge", "name": "polite", "model": "j", "rubric": "Is it polite?"}]
    return saved(definition(server, models=models, evaluators=evaluators, **keys))


def test_a_judges_cost_stands_apart_and_its_calls_are_evidence(workspace, server, judge):
    experiment = workspace.run(judged(server, judge))
    assert experiment["known_spend_usd"] == pytest.approx({"candidates": 0.04, "judges": 0.4})
    assert entries(experiment)["A"]["metrics"]["cost_usd"] == pytest.approx(0.01)
    [result] = workspace.show(workspace.list("executions")[0]["id"])["evaluations"]
    assert (result["cost_usd"], result["reason"]) == (pytest.approx(0.1), "Fine.")
    assert result["steps"][0]["request"] in [request.body for request in judge.requests]


def test_a_judge_counts_toward_the_budget(server, judge):
    ran = cli("run", judged(server, judge, budget_usd=0.25), "--json")
    assert (ran.code, ran.json["leaderboard"], len(judge.requests)) == (3, None, 2)
    assert "budget" in ran.json["reason"]
    assert (cli("retry", ran.json["id"], "--budget-usd", 0.33).code, len(judge.requests)) == (3, 2)
    finished = cli("retry", ran.json["id"], "--budget-usd", 0.5, "--json")
    assert (finished.code, len(server.requests), len(judge.requests)) == (0, 4, 4)


def test_a_dear_candidate_does_not_hold_back_a_cheap_judge_on_retry(workspace, server, judge):
    models = {
        "m": model(server, price={"input": 100_000, "output": 0}),
        "j": model(judge, price={"input": 1000, "output": 0}),
    }
    evaluators = [{"type": "judge", "model": "j", "rubric": "Is it polite?"}]
    stopped = workspace.run(definition(server, models=models, evaluators=evaluators, budget_usd=4.015))
    assert (stopped["status"], len(judge.requests)) == ("RUNNING", 1)
    assert workspace.retry(stopped["id"], budget_usd=4.05)["status"] == "COMPLETED"


@pytest.mark.parametrize("failure", [error(429, "Slow down"), error(503, "Down"), error(429, "", "insufficient_quota")])
def test_a_judge_that_fails_leaves_work_to_retry_and_never_a_low_score(workspace, server, judge, failure):
    healthy = judge.script
    judge.script = lambda request: healthy(request) if request is judge.requests[0] else failure
    ran = cli("run", judged(server, judge), "--json")
    again = cli("retry", ran.json["id"], "--json")
    assert (ran.code, again.code, again.json["status"], again.json["leaderboard"]) == (3, 3, "RUNNING", None)
    assert {score for one in workspace.list("executions") for score in one["scores"].values()} <= {1}
    judge.script = healthy
    entry = entries(cli("retry", ran.json["id"], "--json").json)["A"]
    assert (entry["score"], entry["counts"]["scored"], len(server.requests)) == (1, 4, 4)


def test_no_evaluator_runs_while_a_call_is_timed(workspace, server):
    mark, seen = Path("scored.txt").absolute(), []
    Path("slow.py").write_text(f"def score(case):\n    open({str(mark)!r}, 'a').close()\n    return 1\n")

    def script(request):
        time.sleep(0.01)  # room for an evaluator to start, if anything would start it
        seen.append(mark.exists())
        return right(request)

    server.script = script
    evaluators = [{"type": "python", "function": "slow.py:score"}]
    workspace.run(definition(server, 40, ("A", "B"), evaluators=evaluators), concurrency=2)
    assert (seen, mark.exists()) == ([False] * 80, True)
