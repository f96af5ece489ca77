"""What an experiment does with each thing that an endpoint can do."""

import time
from collections import Counter

import pytest

from onrecord.domain.errors import BadInput
from tests.support.kit import all_bytes, definition, entries, model, right
from tests.support.model_server import DROP, ModelServer, Raw, answer, error


def test_a_transient_failure_is_tried_again_after_the_time_asked_for(workspace, server):
    replies, times = [error(429, "Slow down.", headers={"retry-after-ms": "300"}), DROP, Raw(200, "{"), "a0"], []
    server.script = lambda request: times.append(time.monotonic()) or replies.pop(0)
    workspace.run(definition(server, 1))
    [execution] = workspace.list("executions")
    assert [attempt["outcome"] for attempt in execution["attempts"]] == ["transient"] * 3 + ["answered"]
    assert times[1] - times[0] >= 0.3
    assert execution["latency_ms"] == workspace.show(execution["id"])["steps"][-1]["latency_ms"]


def test_a_spent_quota_stops_its_endpoint_alone_and_retry_finishes(workspace, server):
    with ModelServer(lambda request: error(429, "You ran out.", "insufficient_quota")) as spent:
        models = {"m": model(server), "spent": model(spent)}
        stopped = workspace.run(definition(server, 30, models=models, candidates=None))
        assert (stopped["status"], stopped["leaderboard"]) == ("RUNNING", None)
        assert "You ran out." in stopped["reason"]
        assert (len(spent.requests), len(server.requests)) == (1, 30)
        spent.script = right
        finished = workspace.retry(stopped["id"])
    assert [entry["score"] for entry in entries(finished).values()] == [1, 1]
    assert (len(spent.requests), len(server.requests)) == (31, 30)


def test_an_endpoint_that_is_down_fails_no_case(workspace, server):
    server.script = lambda request: error(503, "Down.")
    key = workspace.run(definition(server, 200, max_attempts=2))["id"]
    for _ in range(2):
        assert workspace.retry(key)["runs"][0]["failed"] == 0
    assert len(server.requests) < 150
    server.script = right
    assert entries(workspace.retry(key))["A"]["score"] == 1


def test_a_case_that_always_breaks_the_server_fails_on_the_second_pass(workspace, server):
    server.script = lambda request: error(500, "Crash.") if request.prompt == "A q2" else right(request)
    stopped = workspace.run(definition(server, max_attempts=2))
    assert stopped["status"] == "RUNNING"
    assert entries(workspace.retry(stopped["id"]))["A"]["counts"]["failed"] == 1
    assert len(workspace.list("executions", status="failed")[0]["attempts"]) == 4


def test_a_rejected_parameter_fails_that_run_early(workspace, server):
    refusal = error(400, "Unsupported parameter: 'temperature'.")
    server.script = lambda request: refusal if "temperature" in request.body else right(request)
    plain = {"prompt": "A", "model": "m"}
    candidates = [plain | {"name": "plain"}, plain | {"name": "cold", "params": {"temperature": 0}}]
    experiment = workspace.run(definition(server, 50, candidates=candidates))
    assert [run["status"] for run in experiment["runs"]] == ["COMPLETED", "FAILED"]
    assert "Unsupported parameter" in experiment["runs"][1]["reason"]
    assert len(server.requests) == 53
    assert workspace.run(definition(server, 50, candidates=candidates[1:]))["status"] == "FAILED"


def test_an_answer_lost_to_reasoning_fails_and_one_cut_off_is_scored(workspace, server):
    server.script = lambda request: answer("a1" if "q1" in request.prompt else None, finish_reason="length")
    experiment = workspace.run(definition(server, 2, models={"m": model(server, price={"input": 2, "output": 8})}))
    counts = entries(experiment)["A"]["counts"]
    assert (counts["failed"], counts["scored"], counts["cut_off"], len(server.requests)) == (1, 1, 1, 2)
    [failed] = workspace.list("executions", status="FAILED")
    assert "reasoning" in failed["error"]
    assert failed["cost_usd"] == 0.00006


def test_the_price_used_is_stored(workspace, server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
    server.script = lambda request: answer("a0", usage=usage)
    price = {"input": 2, "cached_input": 0.5, "output": 8}
    experiment = workspace.run(definition(server, 1, models={"m": model(server, price=price)}))
    assert entries(experiment)["A"]["metrics"]["cost_usd"] == 0.0016
    assert workspace.show(workspace.list("executions")[0]["id"])["steps"][0]["price"].items() >= price.items()


def test_an_unknown_price_cannot_win_or_be_budgeted_and_zero_can(workspace, server):
    models = {"unknown": model(server), "free": model(server, price={"input": 0, "output": 0})}
    both = definition(server, models=models, candidates=None, ranking="cost")
    assert {name: one["eligible"] for name, one in entries(workspace.run(both)).items()} == {
        "A/free": True,
        "A/unknown": False,
    }
    with pytest.raises(BadInput, match="cannot be enforced"):
        workspace.run(both, budget_usd=1)
    assert workspace.run(both | {"models": {"free": models["free"]}}, budget_usd=0)["status"] == "COMPLETED"


def test_a_budget_holds_under_concurrency_and_across_retries(workspace, server):
    dollar_a_call = {"m": model(server, price={"input": 100_000, "output": 0})}
    stopped = workspace.run(definition(server, 40, models=dollar_a_call, budget_usd=5.5, concurrency=32))
    assert (stopped["status"], len(server.requests)) == ("RUNNING", 5)
    assert "budget" in stopped["reason"]
    assert (workspace.retry(stopped["id"])["status"], len(server.requests)) == ("RUNNING", 5)
    assert workspace.retry(stopped["id"], budget_usd=40)["status"] == "COMPLETED"
    assert set(Counter(request.prompt for request in server.requests).values()) == {1}


def test_a_key_that_the_provider_echoes_is_stored_nowhere(workspace, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "sk-test-4f9a8b7c6d5e")

    def echo_key(request):
        said = request.headers["authorization"]
        return said if "q0" in request.prompt else error(401, f"Bad: {said}")

    server.script = echo_key
    experiment = workspace.run(definition(server, models={"m": model(server, api_key_env="MY_KEY")}))
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert "Bad: Bearer [redacted]" in experiment["reason"]
    assert key.encode() not in all_bytes(workspace.home)


def test_a_few_long_cases_at_the_start_do_not_fail_the_run(workspace, server):
    too_long = error(400, "The maximum context length is 8 tokens. Reduce the messages or max_tokens.")
    server.script = lambda request: too_long if len(server.requests) <= 3 else right(request)
    experiment = workspace.run(definition(server, 100, models={"m": model(server, params={"max_tokens": 5})}))
    assert (entries(experiment)["A"]["eligible"], entries(experiment)["A"]["counts"]["failed"]) == (True, 3)


def test_a_reused_answer_is_costed_at_the_corrected_price(workspace, server):
    typo, corrected = (
        definition(server, models={"m": model(server, price={"input": n, "output": 0})}) for n in (1, 100)
    )
    again = workspace.run(corrected, reuse=workspace.run(typo)["id"])
    assert (entries(again)["A"]["metrics"]["cost_usd"], len(server.requests)) == (0.001, 4)
