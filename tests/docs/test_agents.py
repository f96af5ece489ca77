"""Agents are scored by their steps: the manual's walk-through, one call on each API, and recorded executions."""

import shlex
from pathlib import Path

import pytest

from tests.docs.test_manual import assert_shown, blocks
from tests.support.apps import load_app, newest, replay_newest
from tests.support.kit import cli, definition, entries
from tests.support.model_server import answer

LOOK = {"name": "look_up", "arguments": {"order": 17}}


def refund(amount):
    return {"name": "refund", "arguments": {"order": 17, "amount": amount}}


def means(experiment, *metrics):
    return {name: [entry["metrics"][one] for one in metrics] for name, entry in entries(experiment).items()}


def agent(request):
    system, asked, *turns = request.body["messages"]
    plan = [LOOK, refund(20)] if "Look" in system["content"] else [refund(50)]
    plan = plan if "broken" in asked["content"] else [LOOK] if "Where" in asked["content"] else []
    left = plan[len(turns) // 2 :]
    return answer("One moment.", tool_calls=left[:1]) if left else "Done."


def test_the_walk_through_runs_as_written(workspace, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    server.script = agent
    texts = [block for language in ("json", "python", "yaml") for block in blocks("agents.md", language)]
    for name, text in zip(["cases.jsonl", "agent.py", "rules.py", "agent.yaml"], texts, strict=True):
        Path(name).write_text(text)
    ran, listed = (cli(*shlex.split(line)[1:], "--json") for line in blocks("agents.md", "sh")[0].splitlines())
    assert (ran.code, "blank" in ran.err) == (0, False), ran.err
    assert means(ran.json, "tool_calls", "checked_first") == {
        "careful": [1, 1],
        "quick": pytest.approx([(1 / 6 + 2) / 3, 2 / 3]),
    }
    assert_shown("agents.md", cli("show", ran.json["id"]).out)
    [failed] = listed.json
    assert blocks("agents.md", "text")[1].strip() in [
        one["reason"] for one in workspace.show(failed["id"])["evaluations"]
    ]
    assert "amount is 50, not 20" in cli("show", failed["id"]).words


@pytest.mark.parametrize("text", [None, "One moment."])
@pytest.mark.parametrize(
    "settings",
    [
        {"provider": "openai"},
        {"provider": "openai", "api": "responses"},
        {"provider": "anthropic", "params": {"max_tokens": 99}},
        {"provider": "gemini"},
        {"provider": "bedrock"},
    ],
    ids=lambda settings: settings.get("api", settings["provider"]),
)
def test_one_model_call_on_each_api(workspace, server, settings, text):
    both = [LOOK, refund(20)]
    server.script = lambda request: answer(text, tool_calls=both if request.prompt.startswith("both") else both[:1])
    design = definition(server, prompts=["both", "first"], evaluators=["tool_calls", "exact_match", "decision"])
    design["models"]["m"] |= settings
    design["dataset"] = {"rows": [{"question": "q", "expected": both}]}
    assert means(workspace.run(design), *design["evaluators"]) == {
        "both": [1, 1, 1],
        "first": [0.5, 0, 0],
    }


def test_a_recorded_workflow_is_scored_by_its_own_calls(workspace):
    app = """
    @onrecord.tool(read_only=True)
    def audit():
        return 1

    @onrecord.tool
    def pay(amount, currency="EUR"):
        audit()

    @onrecord.workflow(evaluators=["tool_calls"])
    def decide(amount, expected):
        pay(amount)
        return "Paid."
    """
    load_app(app).decide(20, [{"name": "pay", "arguments": {"amount": 20}}])
    assert newest(workspace)["scores"] == {"tool_calls": 1}
    assert replay_newest(workspace)["result"] == "reproduced"


def test_the_stored_response_stays_whole_and_the_reason_says_what_was_read(workspace, server):
    said = "<think>Maybe a0? No.</think>It is close.\nFinal answer: a1"
    server.script = lambda request: said
    Path("checks.py").write_text("score = lambda case: 'Maybe' in case.response and 'Maybe' not in case.output")
    design = definition(server, count=1, evaluators=["contains", {"type": "python", "function": "checks.py:score"}])
    workspace.run(design)
    execution = workspace.show(workspace.list("executions")[0]["id"])
    assert (execution["output"], execution["scores"]) == (said, {"contains": 0, "python": 1})
    assert execution["evaluations"][0]["reason"] == "Took “a1” as the answer.\nThe model's thinking was left out."
