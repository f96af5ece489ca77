"""Records off the usual path still have a page that tells the truth."""

import json

from onrecord.studio.formats import url
from tests.support.apps import register_model, write_app
from tests.support.kit import from_columns
from tests.support.otlp import imported, traced_call
from tests.support.studio_world import connect


def every_record(client, workspace):
    """The page of each record that the ledger names."""
    pages = {key: client.get(url(key)) for key in {event["record_id"] for event in workspace.list("events")}}
    assert {key: page.status_code for key, page in pages.items() if page.status_code != 200} == {}
    return {key: page.text for key, page in pages.items()}


def test_a_failed_gate_an_incomparable_candidate_and_no_recommendation(studio, workspace):
    definition = from_columns({"a": [1] * 9, "b": [0] * 9, "c": [1] * 9}, gate={"candidate": "b", "against": "a"})
    definition["candidates"][2]["evaluators"] = ["contains"]
    done = workspace.run(definition)
    nothing = workspace.leaderboard(done["id"], publish=True, strategy="cost", require={"overall": "> 2"})
    apart = workspace.compare("a", "c")
    pages = every_record(studio.client(), workspace)
    assert "Regressed" in pages[done["leaderboard"]["id"]] and "not comparable" in pages[done["leaderboard"]["id"]]
    assert "This is an earlier snapshot" in pages[done["leaderboard"]["id"]]
    assert "Nothing is recommended" in pages[nothing["id"]]
    assert "Their quality cannot be compared" in pages[apart["id"]]


def test_an_erased_row_is_gone_from_each_page_of_its_experiment(studio, workspace):
    definition = from_columns({"a": [1] * 4, "b": [0] * 4})
    for row, subject in zip(definition["dataset"]["rows"], ("canary", "other") * 2, strict=True):
        row |= {"subject": subject, "question": f"About {subject}?"}
    done = workspace.run(definition)
    comparison = workspace.compare("a", "b", by="question")
    assert "canary" in studio.client().get(url(comparison["id"])).text
    workspace.erase(subject="canary", reason="Asked", confirm=True)
    pages = every_record(studio.client(), workspace)
    assert not [key for key, page in pages.items() if "canary" in page]
    for page in (pages[comparison["id"]], pages[done["dataset"]["id"]]):
        assert ">Erased<" in page and "About other?" in page


def test_a_trace_shows_the_scores_that_came_with_it(studio, workspace):
    score = {"gen_ai.evaluation.name": "polite", "gen_ai.evaluation.score.value": 0.25}
    imported(workspace, traced_call(call=score))
    page = every_record(studio.client(), workspace)[workspace.list("executions")[0]["id"]]
    assert "polite <strong>0.250" in page and "model call" in page


def test_a_judge_from_the_form_and_a_workflow_from_a_file(studio, workspace, server):
    connect(workspace, server)
    server.script = lambda request: json.dumps({"reason": "Curt, but civil.", "score": 1})
    dataset, client = workspace.define("dataset", "cases", [{"question": "q", "said": "No."}]), studio.client()
    typed = {"dataset": dataset["id"], "name": "judged", "column": "said", "rubric": "Is it polite?", "judge": "m@1"}
    judged = workspace.run(client.post("/experiments/new/candidates", data=typed).headers["Location"].split("/")[-1])
    write_app("@onrecord.workflow()\ndef ask(question):\n    return question")
    coded = workspace.run(
        {"name": "coded", "dataset": "cases@1", "workflow": "app.py:ask", "evaluators": ["answer_relevance"]}
    )
    pages = every_record(client, workspace)
    assert "Curt, but civil." in pages[workspace.list("executions", experiment=judged["id"])[0]["id"]]
    assert "candidates/new" in pages[judged["id"]] and "candidates/new" not in pages[coded["id"]]


def test_a_calibration_shows_figures_only_once_it_is_completed(studio, workspace, server):
    register_model(workspace, server, price={"input": 1000, "output": 0})
    rows = [{"answer": answer, "ok": answer} for answer in ("yes", "no") * 3]
    how = {"evaluator": {"type": "judge", "model": "m@1", "rubric": "Is it a yes?"}, "output": "answer", "label": "ok"}
    server.script = lambda request: "I cannot say"
    failed = workspace.calibrate(rows, **how)
    server.script = lambda request: "1"
    stopped, completed = workspace.calibrate(rows, budget_usd=0.01, **how), workspace.calibrate(rows, **how)
    pages = every_record(studio.client(), workspace)
    assert ["AUROC" in pages[one["id"]] for one in (failed, stopped, completed)] == [False, False, True]
    assert "I cannot say" in pages[failed["id"]] and "onrecord retry" in pages[stopped["id"]]
    assert [one["id"] in pages[one["evaluator"]["id"]] for one in (stopped, completed)] == [False, True]
