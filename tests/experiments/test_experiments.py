import json
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput, Forbidden
from tests.support.kit import cases, definition, entries, from_columns, model, right, saved
from tests.support.model_server import error


def test_an_experiment_runs_to_a_leaderboard(each_database, workspace, server):
    server.script = lambda request: right(request) if request.prompt[0] == "B" else "no"
    experiment = workspace.run(definition(server, 8, "AB"))
    assert [run["status"] for run in experiment["runs"]] == ["COMPLETED"] * 2
    chosen = experiment["leaderboard"]["recommendation"]
    assert (experiment["status"], chosen["candidate"], chosen["confidence"]) == ("COMPLETED", "B", "clear")
    execution = workspace.show(workspace.list("executions", limit=1)[0]["id"])
    assert execution["steps"][0]["request"] in [request.body for request in server.requests]
    assert execution["input"] in cases(8)
    assert (execution["origin"], execution["cost_usd"], execution["replayable"]) == ("experiment", None, True)


def test_the_lifecycle_refuses_every_other_step(workspace, server):
    steps = {
        "add": lambda key: workspace.add_candidate(key, {"name": "more", "prompt": "A", "model": "m"}),
        "run": workspace.run,
        "retry": workspace.retry,
        "cancel": workspace.cancel,
        "archive": workspace.archive,
        "publish": lambda key: workspace.leaderboard(key, publish=True),
    }

    def only(key, status, *allowed):
        assert workspace.show(key)["status"] == status
        before = workspace.list("events")
        for name in steps.keys() - set(allowed):
            with pytest.raises(Forbidden, match=f"is {status}"):
                steps[name](key)
        assert workspace.list("events") == before

    key = workspace.draft(definition(server))["id"]
    only(key, "DRAFT", "add", "run")
    assert server.requests == []
    steps["add"](key)
    assert list(entries(workspace.run(key))) == ["A", "more"]
    only(key, "COMPLETED", "archive", "publish")
    workspace.archive(key)
    only(key, "ARCHIVED")
    server.script = lambda request: error(401, "No.")
    key = workspace.run(definition(server))["id"]
    only(key, "RUNNING", "retry", "cancel")
    workspace.cancel(key)
    only(key, "FAILED", "archive")
    server.script = lambda request: error(400, "No.")
    only(workspace.run(definition(server))["id"], "FAILED")


def test_failures_count_against_a_candidate(workspace):
    experiment = workspace.run(from_columns({"A": [1, 1, 1, 0], "B": [1, 1, None, None]}))
    b = entries(experiment)["B"]
    assert (b["counts"]["scored"], b["counts"]["total"], b["score"], b["eligible"]) == (2, 4, 0.5, False)
    assert experiment["leaderboard"]["recommendation"]["candidate"] == "A"


def test_a_score_that_is_no_number_is_unscored(workspace):
    Path("checks.py").write_text("def score(case):\n    return float(case.output)\n")
    evaluators = [{"type": "python", "name": "mine", "function": "checks.py:score"}]
    experiment = workspace.run(from_columns({"A": [0.8, "nan", 0.6, "inf", 0.0]}, evaluators=evaluators))
    assert entries(experiment)["A"]["counts"]["unscored"] == 2
    scores = {one["case_id"]: one["scores"]["mine"] for one in workspace.list("executions")}
    assert scores == {"0": 0.8, "1": None, "2": 0.6, "3": None, "4": 0.0}
    json.dumps(experiment, allow_nan=False)


def test_a_blank_label_is_left_out_for_everyone(workspace, server, caplog):
    rows = cases(10)
    rows[3]["expected"] = " "
    for entry in entries(workspace.run(definition(server, prompts="AB", dataset={"rows": rows}))).values():
        assert (entry["score"], entry["eligible"], entry["counts"]["left_out"]) == (1, True, 1)
    assert "cannot apply to 1 case" in caplog.text


def test_a_candidates_own_dataset_is_judged_by_the_experiments_labels(workspace, server):
    server.script = lambda request: "wrong"
    relabelled = [row | {"expected": "wrong"} for row in reversed(cases(4))]
    own = {"same": None, "relabelled": {"rows": relabelled}, "short": {"rows": cases(2)}}
    candidates = [{"name": name, "prompt": "A", "model": "m", "dataset": rows} for name, rows in own.items()]
    found = entries(workspace.run(definition(server, candidates=candidates)))
    assert (found["relabelled"]["score"], found["relabelled"]["comparable"]) == (0, True)
    assert (found["short"]["rank"], found["short"]["eligible"]) == (None, False)


def test_only_the_frozen_request_is_sent_and_cells_stay_text(workspace, server):
    question = 'a<b & "c" {{expected}} \0 \ud83d'
    row = {"q": question, "claim": 9007199254740993, "zero": 0, "no": False, "none": "", "expected": "x"}
    prompts = {"A": 'Reply {"a":{"b":1}} or {}. Q: {{q}} {{claim}} {{zero}} {{no}}{{none}}\n'}
    workspace.run(definition(server, dataset={"rows": [row]}) | {"prompts": prompts})
    content = f'Reply {{"a":{{"b":1}}}} or {{}}. Q: {question} 9007199254740993 0 false\n'
    assert [request.body for request in server.requests] == [
        {"model": "m", "messages": [{"role": "user", "content": content}]}
    ]
    assert workspace.list("executions")[0]["input"] == row


def test_a_misspelt_variable_is_refused_before_anything_happens(workspace, server):
    bad = definition(server, dataset={"rows": [{"claimtext": "x", "expected": "y"}]}) | {
        "prompts": {"A": "{{claim_text}}"}
    }
    with pytest.raises(BadInput, match="Did you mean 'claimtext'"):
        workspace.run(bad)
    assert (server.requests, workspace.list("events")) == ([], [])


def test_candidates_take_turns_and_each_repeat_is_a_call(workspace, server):
    workspace.run(definition(server, 2, "AB", repeats=3, concurrency=1))
    prompts = [request.prompt for request in server.requests]
    assert [prompt[-1] for prompt in prompts] == ["0"] * 6 + ["1"] * 6
    assert "".join(prompt[0] for prompt in prompts[:6]) == "ABBAAB"


def test_any_edit_makes_another_candidate(workspace, server, monkeypatch):
    base = {"prompt": "A", "model": "m"}
    models = {"m": model(server, api_key_env="KEY"), "far": model(server, api_key_env="KEY", base_url=server.url + "2")}
    variants = [{}, {"model": "far"}, {"prompt": "B"}, {"params": {"seed": 1}}, {"metadata": {"ticket": "T-1"}}]
    candidates = [base | change | {"name": str(number)} for number, change in enumerate(variants)]

    def hashes(key, **options):
        monkeypatch.setenv("KEY", key)
        draft = workspace.draft(definition(server, 4, "AB", models=models, candidates=candidates, **options))
        return [candidate["candidate_hash"] for candidate in draft["candidates"]]

    first = hashes("sk-first-0123456789")
    assert len(set(first)) == len(variants)
    assert hashes("sk-second-0123456789", concurrency=3, budget_usd=9) == first


def test_an_edited_scorer_is_another_evaluator(workspace):
    evaluators = [{"type": "python", "name": "mine", "function": "checks.py:score"}]
    ids = []
    for value in (0, 1):
        Path("checks.py").write_text(f"def score(case):\n    return {value}\n")
        ids.append(workspace.run(from_columns({"A": [1] * 9}, evaluators=evaluators))["candidates"][0]["id"])
    change = workspace.compare(*ids)["metrics"][0]
    assert (change["a"], change["b"], change["difference"], change["better"]) == (0, 1, None, None)
    assert "versions differ" in change["note"]


def test_stored_evidence_outlives_its_files(workspace, server):
    files = {"cases.csv": "id,question,expected\n1,q1,a1\n2,q2,a2\n", "a.md": "A {{ question }}"}
    for name, text in files.items():
        Path(name).write_text(text)
    file = saved(definition(server, dataset="cases.csv") | {"prompts": {"A": {"file": "a.md"}}})
    first, draft = workspace.run(file), workspace.draft(file)
    executions = workspace.list("executions")

    Path("cases.csv").write_text("id,question,expected\n2,q2,other\n1,q1,a1\n")
    Path("a.md").write_text("Changed {{ question }}")
    second = workspace.run(file)
    comparison = workspace.compare(first["candidates"][0]["id"], second["candidates"][0]["id"])
    assert [case["case_id"] for case in comparison["edited"]["shown"]] == ["2"]
    assert comparison["configuration"][0]["diff"] == ["-A {{ question }}", "+Changed {{ question }}"]

    for name in [*files, file]:
        Path(name).unlink()
    assert workspace.show(first["id"]) == first
    assert workspace.leaderboard(first["id"]) == first["leaderboard"]
    assert workspace.list("executions", experiment=first["id"]) == executions
    assert entries(workspace.run(draft["id"]))["A"]["score"] == 1
    assert server.requests[-1].prompt.startswith("A ")


def test_a_comparison_has_paired_figures_and_the_flipped_cases(workspace):
    workspace.run(from_columns({"A": [1] + [0] * 9 + [1] * 20, "B": [0] + [1] * 29}))
    comparison = workspace.compare("A", "B")
    change = comparison["metrics"][0]
    assert (change["difference"], change["better"]) == (pytest.approx(8 / 30), "b")
    assert 0 < change["interval"][0] < change["difference"] < change["interval"][1]
    assert [case["case_id"] for case in comparison["worse"]["shown"]] == ["0"]
    assert comparison["better"]["count"] == 9


def test_a_preview_is_not_stored_and_publishing_keeps_the_old_snapshot(workspace, server):
    experiment = workspace.run(definition(server))
    assert workspace.leaderboard(experiment["id"], strategy="latency")["id"] is None
    assert workspace.list("leaderboards") == [experiment["leaderboard"]]
    published = workspace.leaderboard(experiment["id"], strategy="latency", publish=True)
    assert workspace.list("leaderboards") == [published, experiment["leaderboard"]]


def test_a_corrected_label_costs_no_call(workspace, server):
    wrong = cases(4)
    wrong[0]["expected"] = "typo"
    first = workspace.run(definition(server, dataset={"rows": wrong}, repeats=2))
    entry = entries(workspace.run(definition(server, 5, repeats=2), reuse=first["id"]))["A"]
    assert (entry["score"], entry["counts"]["reused"], len(server.requests)) == (1, 8, 10)


def test_a_dry_run_calls_and_stores_nothing(workspace, server):
    models = {"m": model(server, price={"input": 0, "output": 1000}, params={"max_tokens": 50})}
    plan = workspace.run(definition(server, models=models), dry_run=True)
    assert plan["first_request"]["messages"][0]["content"] == "A q0"
    assert plan["likely_cost_usd"] == pytest.approx(4 * 50 / 1000)
    assert (server.requests, workspace.list("events")) == ([], [])


def test_the_same_content_is_the_same_version(workspace):
    versions = []
    for text in ("one {{ q }}", "two {{ q }}", "one {{ q }}"):
        Path("prompt.md").write_text(text)
        versions.append(workspace.register("prompt", "p", "prompt.md")["version"])
    assert versions == [1, 2, 1]
    assert {asset["version"]: asset["registered"] for asset in workspace.list("assets")} == {1: True, 2: False}


def test_a_blank_cell_is_no_answer(workspace):
    assert entries(workspace.run(from_columns({"A": [1, "", " ", 0]})))["A"]["counts"]["failed"] == 2


def test_rows_that_would_mislead_are_pointed_out(workspace, server, caplog):
    workspace.run(definition(server, dataset={"rows": [{"question": "q1", "expected": "a1"}] * 6}), dry_run=True)
    shifted = {"rows": [row | {"question": "q0"} for row in cases(4)]}
    workspace.run(definition(server, candidates=[{"prompt": "A", "model": "m", "dataset": shifted}]), dry_run=True)
    assert "5 rows of test repeat an earlier one" in caplog.text
    assert "another question under the same id in 3 cases" in caplog.text


@pytest.mark.parametrize("template", ["{{ expected }}", '{{ row["Gold answer"] }}', "{{ row }}"])
def test_a_prompt_that_gives_the_label_away_is_pointed_out(workspace, server, caplog, template):
    keys = {"dataset": {"rows": [{"Gold answer": "a"}]}, "columns": {"expected": "Gold answer"}}
    workspace.run(definition(server, **keys) | {"prompts": {"A": template}}, dry_run=True)
    assert "shows the model the expected answer" in caplog.text
