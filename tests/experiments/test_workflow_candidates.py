from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput
from tests.support.apps import letters, register, replay_newest, write_app
from tests.support.kit import cases, definition, entries, model, right
from tests.support.model_server import error

PIPELINE = """
@onrecord.tool(read_only=True)
def retrieve(question):
    return "The answer is " + question.replace("q", "a")

@onrecord.tool
def notify(text){returns}:
    Path("letters.txt").write_text(text)

def reply(question, id: int):
    assert isinstance(id, int)
    context = retrieve(question) + onrecord.policy("style")
    text = onrecord.complete("any", onrecord.prompt("any").render(question=question), seed=1, top_p=1)
    {then}
    return {{"answer": text, "context": context}}
"""


def pipeline(workspace, server, returns="", then="notify(text)", **keys):
    register(workspace, "policy", "style", ".")
    write_app(PIPELINE.format(returns=returns, then=then))
    return definition(server, 4, "AB", workflow="app.py:reply", **keys)


def test_a_grid_runs_over_the_users_pipeline(workspace, server):
    server.script = lambda request: right(request) if request.prompt[0] == "A" else "Something else"
    models = {"m": model(server), "n": model(server, model="n")}
    grid = pipeline(workspace, server, models=models, candidates=None, evaluators=["exact_match", "groundedness"])
    draft = workspace.draft(grid)
    register(workspace, "policy", "style", " changed after binding")
    Path("app.py").unlink()
    found = entries(workspace.run(draft["id"]))
    assert {name: one["metrics"]["groundedness"] for name, one in found.items()} == {
        "A/m": 1,
        "A/n": 1,
        "B/m": 0,
        "B/n": 0,
    }
    assert (len(server.requests), letters()) == (16, [])
    assert not any("changed" in one["output"]["context"] for one in workspace.list("executions"))
    assert replay_newest(workspace)["result"] == "reproduced"


def test_the_candidates_params_win_and_reuse_saves_the_calls(workspace, server):
    design = pipeline(workspace, server, candidates=[{"prompt": "A", "model": "m", "params": {"seed": 2}}])
    workspace.run(design, reuse=workspace.run(design)["id"])
    assert [(request.body["seed"], request.body["top_p"]) for request in server.requests] == [(2, 1)] * 4


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"returns": " -> str"}, "no `dry_run=` value"),
        ({"then": "Path('letters.txt').write_text(text)"}, "app.py:19 writes a file"),
        ({"then": "onrecord.prompt('second')"}, "several of its prompts"),
    ],
)
def test_a_refusal_stops_the_run_after_one_case(workspace, server, changes, reason):
    experiment = workspace.run(pipeline(workspace, server, **changes))
    assert (experiment["status"], len(server.requests), letters()) == ("FAILED", 2, [])
    assert reason in experiment["runs"][0]["reason"]


def test_a_blocked_workflow_keeps_its_finished_calls_for_the_retry(workspace, server):
    server.script = lambda request: error(401, "No.") if request.prompt == "second" else right(request)
    stopped = workspace.run(pipeline(workspace, server, then="onrecord.complete('any', 'second')"))
    assert stopped["status"] == "RUNNING"
    server.script = right
    assert entries(workspace.retry(stopped["id"]))["A"]["score"] == 1
    assert sorted(one.prompt for one in server.requests if one.prompt != "second") == [
        f"{p} q{n}" for p in "AB" for n in range(4)
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def reply(questoin): ...", "Did you mean 'question'"),
        ("import not_installed\ndef reply(question): ...", "No module named 'not_installed'"),
        ("os.remove('log.txt')\ndef reply(question): ...", "writes a file"),
        ("def reply(question): return 1", "never calls onrecord.prompt"),
        ("API_KEY = 'sk-live-4f9a8b7c6d5e4f3a'\ndef reply(question): ...", "looks like a secret"),
    ],
)
def test_a_pipeline_that_cannot_work_is_refused_before_anything_is_stored(workspace, server, source, message):
    write_app(source)
    with pytest.raises(BadInput, match=message):
        workspace.run(definition(server, 4, "AB", workflow="app.py:reply"))
    assert (workspace.list("events"), Path("log.txt").exists()) == ([], False)


def test_a_stored_experiment_is_scored_anew_without_a_call(workspace, server):
    server.script = lambda request: right(request) + " indeed" * (request.prompt[0] == "B")
    rows = cases(5)
    rows[0]["expected"] = ""
    experiment = workspace.run(definition(server, 5, "AB", dataset={"rows": rows}))
    for _ in range(2):
        assert [one["name"] for one in workspace.evaluate(experiment["id"], evaluator="contains")["evaluators"]] == [
            "exact_match",
            "contains",
        ]
    published = workspace.leaderboard(experiment["id"], publish=True)
    assert {name: one["score"] for name, one in entries(published).items()} == {"A": 1, "B": 0.5}
    assert (workspace.list("leaderboards")[1], len(server.requests)) == (experiment["leaderboard"], 10)
