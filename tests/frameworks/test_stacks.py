"""Each example of the manual is recorded, played back, replayed, backtested and ranked."""

from pathlib import Path

import pytest

from tests.frameworks.conftest import KEYS
from tests.frameworks.kit import EXAMPLES, EXPERIMENT, agent, called
from tests.support.apps import load_app, newest, replay_newest, write_app
from tests.support.kit import all_bytes, entries

STACKS = {  # the provider of its API, and the path that a model of that provider has
    "LangGraph": ("openai", "/v1"),
    "OpenAI Agents SDK": ("openai", "/v1"),
    "pydantic-ai": ("anthropic", ""),
    "LlamaIndex": ("openai", "/v1"),
    "LiteLLM": ("gemini", "/v1beta"),
    "boto3": ("bedrock", ""),
    "google-genai": ("gemini", ""),
    "Azure OpenAI": ("openai", "/openai/deployments/other"),
}


def test_each_example_is_tried():
    assert EXAMPLES.keys() == STACKS.keys()


@pytest.mark.parametrize("stack", STACKS)
def test_an_application_needs_only_the_decorators(workspace, server, tokens, monkeypatch, stack):
    server.script = agent(lambda model: "deny")
    assert called(load_app(EXAMPLES[stack]).decide, "C-1") == {"answer": "deny"}
    execution, sent = newest(workspace), list(server.requests)
    kinds = ["model", "tool", "model"] if "claim_history" in EXAMPLES[stack] else ["model"]
    assert [step["kind"] for step in execution["steps"]] == kinds
    assert [step["request"] for step in execution["steps"][::2]] == [request.body for request in sent]
    assert (execution["lacking"], execution["usage"]["input_tokens"]) == ([], 10 * len(sent))

    def replay(**options):
        return workspace.replay(execution["id"], reason="test", **options)

    with monkeypatch.context() as years_later:
        for name in KEYS:
            years_later.delenv(name)
        assert replay(playback=True)["result"] == "reproduced"
    assert (len(server.requests), len(tokens.requests)) == (len(sent), int(stack == "Azure OpenAI"))

    assert replay()["result"] == "reproduced"
    again = server.requests[len(sent) :]
    assert [(one.path, one.raw) for one in again] == [(one.path, one.raw) for one in sent]

    server.script = agent(lambda model: "approve")
    [case] = workspace.backtest(execution["id"])["backtest"]["cases"]
    assert (case["then"], case["now"], case["changed"]) == ("deny", "approve", True), case

    server.script = agent({"strict": "deny", "lenient": "approve"}.get)
    provider, path = STACKS[stack]
    models = {
        name: {"provider": provider, "model": name, "base_url": server.origin + path} for name in ("lenient", "strict")
    }
    rows = [{"claim_id": f"C-{number}", "expected": "deny"} for number in range(3)]
    design = {"name": "x", "dataset": {"rows": rows}, "workflow": "app.py:decide", "evaluators": ["exact_match"]}
    ranked = entries(workspace.run(design | {"models": models}))
    assert [(name, one["score"]) for name, one in ranked.items()] == [("strict", 1), ("lenient", 0)]

    stored = all_bytes(workspace.home)
    assert [secret for secret in (*KEYS.values(), *tokens.granted, "Signature=") if secret.encode() in stored] == []


def test_the_manuals_experiment_runs_and_its_executions_replay(workspace, server):
    server.script = agent({"gpt-4.1-mini": "approve", "gpt-4.1-nano": "deny"}.get)
    write_app(EXAMPLES["LangGraph"])
    Path("claims.csv").write_text("claim_id,expected\nC-1,deny\n")
    Path("experiment.yaml").write_text(EXPERIMENT.replace("openai,", f"openai, base_url: '{server.url}',"))
    assert [(name, one["score"]) for name, one in entries(workspace.run("experiment.yaml")).items()] == [
        ("nano", 1),
        ("mini", 0),
    ]
    assert {(one.model, one.body.get("temperature")) for one in server.requests} == {
        ("gpt-4.1-mini", None),
        ("gpt-4.1-nano", 0),
    }
    assert replay_newest(workspace)["result"] == "reproduced"
