import csv
import json
from pathlib import Path

import pytest

from onrecord.domain.calibrations import Calibration
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.leaderboards import Leaderboard
from tests.support.apps import register_model
from tests.support.kit import all_bytes, cli, from_columns, saved
from tests.support.model_server import Raw, error

OPTIONS = ["--output", "answer", "--label", "ok"]


def labelled(good=("yes",) * 4, bad=("no",) * 4):
    """Exact match agrees with every label."""
    return [
        {"id": f"c{number}", "subject": f"S-{number}", "expected": "a", "answer": answer, "ok": label}
        for number, (answer, label) in enumerate([*(("a", one) for one in good), *(("b", one) for one in bad)])
    ]


def written(rows):
    with Path("labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return "labels.csv"


def calibrated(workspace, rows, evaluator="exact_match", **options):
    return workspace.calibrate(rows, evaluator=evaluator, output="answer", label="ok", **options)


def test_the_command_counts_what_it_leaves_out_and_shows_the_disagreements(workspace, each_database):
    rows = labelled(good=["1", "TRUE", " Yes", "pass", "1.0", "", "y"], bad=["0", "False", "NO", "Fail", "yes"])
    rows[6]["expected"] = ""
    view = cli("calibrate", written(rows), "--evaluator", "exact_match", *OPTIONS, "--json").json
    assert view["counts"] == {
        "rows": 12,
        "blank_label": 1,
        "erased": 0,
        "left_out": 1,
        "unscored": 0,
        "scored": 10,
        "good": 6,
        "bad": 4,
    }
    assert (view["auroc"]["value"], view["threshold"]) == (pytest.approx(11 / 12), 0.5)
    [worst] = view["disagreements"]["shown"]
    assert (worst["case_id"], worst["label"], worst["score"], worst["output"]) == ("c11", "yes", 0, "b")
    assert workspace.show(view["id"]) == view
    shown = cli("calibrate", "labels.csv", "--evaluator", "exact_match", *OPTIONS)
    assert "chosen on these labels" in shown.words
    assert "1 with a blank label" in shown.words
    assert max(map(len, shown.out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (["supported"] * 2, ["Unsupported"] * 2, "as `positive`"),
        (["yes", "yes", "maybe"], ["no"] * 2, "'maybe' in case 3"),
        ([5, 4], [1, 2], "4 different labels"),
        (["1.000", "1"], ["0", "0"], "'1.000'"),
        (["yes"] * 3, ["no"], "at least 2 of each"),
        (["", " "], [None], "blank in every row"),
    ],
)
def test_labels_that_could_be_misread_are_refused(workspace, good, bad, message):
    with pytest.raises(BadInput, match=message):
        calibrated(workspace, labelled(good, bad))
    assert not workspace.list("events")


def test_positive_names_the_good_label(workspace):
    assert calibrated(workspace, labelled(["Fine"] * 2, ["poor"] * 2), positive="fine")["auroc"]["value"] == 1
    faults = labelled([False] * 20, [True] * 20)
    backwards = calibrated(workspace, faults)
    assert "runs against them" in backwards["summary"]
    assert "as `positive`" in backwards["notes"][-1]
    assert calibrated(workspace, faults, positive="no")["auroc"]["value"] == 1


def test_a_second_metric_keeps_its_direction_and_roles_can_be_named():
    answers = {"The limit is 30 days.": "pass", "The limit is 60 days.": "fail"}
    file = written([{"policy": "The limit is 30 days.", "answer": a, "ok": ok} for a, ok in answers.items()] * 3)
    command = ["calibrate", file, "--evaluator", "groundedness", *OPTIONS, "--json"]
    assert "--context COLUMN" in cli(*command).err
    view = cli(*command, "--context", "Policy", "--metric", "hallucination").json
    assert (view["direction"], view["auroc"]["value"], view["kappa"]["value"]) == ("lower", 1, 1)
    assert "Did you mean 'hallucination'" in cli(*command, "--metric", "halucination").err


def test_the_evaluator_never_sees_the_label(workspace):
    Path("peek.py").write_text("def score(case):\n    return float(case.input.get('ok') == 'yes')\n")
    view = calibrated(workspace, labelled(), {"type": "python", "function": "peek.py:score"})
    assert (view["auroc"]["value"], view["threshold"]) == (0.5, None)


def test_what_is_personal_is_content_that_a_subject_finds(workspace):
    view = calibrated(workspace, labelled(bad=["no", "no", "yes"]))
    body = workspace.store.get(Calibration, view["id"]).to_bytes()
    assert b"S-6" not in body
    assert b'"c6"' not in body
    owners = {row.owner for row in workspace.store.rows(workspace.store.owners_by("subject", "S-6"))}
    assert owners == {view["id"], view["dataset"]["id"]}


def test_it_is_shown_beside_that_version_only_and_the_snapshot_stays(workspace):
    evaluators = [{"type": "correctness", "name": "right"}, "exact_match"]
    before = workspace.run(from_columns({"a": [1, 1], "b": [1, 0]}, evaluators=evaluators))["leaderboard"]
    stored = workspace.store.get(Leaderboard, before["id"]).to_bytes()
    assert "Not calibrated against your labels: right." in cli("show", before["id"]).words
    calibrated(workspace, labelled(), "token_f1")
    assert workspace.show(before["id"]) == before

    rows = [row | {"expected": "Paris", "answer": {"a": "Paris", "b": "Rome"}[row["answer"]]} for row in labelled()]
    made = calibrated(workspace, rows, "correctness")
    after = workspace.show(before["id"])
    assert [(one["id"], one["metric"], one["retrospective"]) for one in after["calibrations"]] == [
        (made["id"], "right", True)
    ]
    assert (after["uncalibrated"], workspace.store.get(Leaderboard, before["id"]).to_bytes()) == ([], stored)
    assert "right has AUROC 1.000" in cli("show", before["experiment_id"]).words
    for name in ("report.html", "report.md"):
        workspace.report(before["id"], name)
        assert "right has AUROC 1.000" in Path(name).read_text()


@pytest.fixture
def judge(workspace, server, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-judge-0123456789abcdef")
    register_model(workspace, server, api_key_env="JUDGE_KEY", price={"input": 1000, "output": 0})
    server.script = lambda request: "1" if request.prompt.count("\na\n") == 2 else "0"
    settings = saved({"type": "judge", "model": "m", "rubric": "Is it right?"}, "judge.yaml")
    return ["calibrate", written(labelled()), "--evaluator", settings, *OPTIONS, "--json"]


def test_a_judges_calls_and_cost_are_kept_and_its_non_answers_counted(workspace, server, judge):
    script = server.script
    replies = iter(["I cannot say sk-judge-0123456789abcdef", error(400, "Too long")])
    server.script = lambda request: next(replies, None) or script(request)
    view = cli(*judge, "--concurrency", 1).json
    assert (view["counts"]["unscored"], view["auroc"]["value"]) == (2, 1)
    assert "I cannot say" in view["sample_unscored"]["reason"]
    kept = [piece.value["steps"][0]["request"] for piece in workspace.store.pieces(view["id"])]
    assert kept == [request.raw.decode() for request in server.requests]
    assert (view["known_spend_usd"], view["cost_usd"]) == (pytest.approx(0.07), None)  # the refusal gave no usage
    assert b"0123456789abcdef" not in all_bytes(workspace.home)


@pytest.mark.parametrize("status", [429, 503, 401, 404])
def test_a_judge_that_goes_down_leaves_the_rest_for_retry(workspace, server, judge, status):
    script, down = server.script, error(status, "The model m does not exist")
    server.script = lambda request: down if len(server.requests) > 5 else script(request)
    ran = cli(*judge, "--concurrency", 1)
    stopped, asked = ran.json, len(server.requests)
    assert (ran.code, stopped["status"], stopped["auroc"]) == (3, "RUNNING", None)
    assert "could not finish" in stopped["unfinished"][0]
    assert "saved: 5 rows" in cli("show", stopped["id"]).words
    assert "no figures" in cli("report", stopped["id"], "-o", "report.html").err

    Path("labels.csv").unlink()
    server.script = script
    view = cli("retry", stopped["id"], "--json").json
    assert (view["id"], view["status"], view["auroc"]["value"]) == (stopped["id"], "COMPLETED", 1)
    assert (len(server.requests) - asked, view["counts"]["scored"], view["cost_usd"]) == (3, 8, pytest.approx(0.08))
    assert "nothing is left to retry" in cli("retry", view["id"]).err
    assert cli("verify").code == 0


def test_a_budget_stops_a_judge_and_counts_what_was_spent_before(workspace, server, judge):
    ran = cli(*judge, "--budget-usd", 0.035)
    assert (ran.code, len(server.requests), ran.json["known_spend_usd"]) == (3, 3, pytest.approx(0.03))
    assert (cli("retry", ran.json["id"]).code, len(server.requests)) == (3, 3)
    codes = [cli("retry", ran.json["id"], *more).code for more in ([], ["--budget-usd", 0.055], [])]
    assert (codes, len(server.requests)) == ([3, 3, 3], 5)
    assert (cli("retry", ran.json["id"], "--budget-usd", 1).code, len(server.requests)) == (0, 8)


def test_an_unfinished_calibration_vouches_for_nothing(workspace, server, judge):
    cli(*judge, "--budget-usd", 0.03)
    evaluator = {"type": "judge", "model": "m@1", "rubric": "Is it right?"}
    board = workspace.run(from_columns({"a": [1, 1]}, evaluators=[evaluator]))["leaderboard"]
    assert (board["calibrations"], board["uncalibrated"]) == ([], ["judge"])
    cli("retry", workspace.list("calibrations")[0]["id"], "--budget-usd", 1)
    assert [one["retrospective"] for one in workspace.show(board["id"])["calibrations"]] == [True]


def test_a_judge_that_scores_too_little_fails_and_its_calls_are_kept(workspace, server, judge):
    server.script = lambda request: "I cannot say"
    ran = cli(*judge[:-1])
    assert (ran.code, "could score only 0 good" in ran.words, "I cannot say" in ran.words) == (1, True, True)
    [failed] = workspace.list("calibrations")
    assert (failed["status"], cli("report", failed["id"], "-o", "scores.csv").code) == ("FAILED", 0)
    assert Path("scores.csv").read_text().count("I cannot say") == 8


def test_a_row_that_the_judge_never_answers_is_unscored_after_two_passes(workspace, server, judge):
    rows = labelled()
    rows[2]["answer"] = "poison"
    written(rows)
    script = server.script
    server.script = lambda request: error(500, "No") if "poison" in request.prompt else script(request)
    stopped = cli(*judge).json
    assert (stopped["status"], "case 3" in stopped["unfinished"][0]) == ("RUNNING", True)
    view = workspace.retry(stopped["id"])
    assert (view["status"], view["counts"]["unscored"], view["sample_unscored"]["row"]) == ("COMPLETED", 1, 3)


def test_erasing_every_good_row_ends_a_calibration_as_failed(workspace, server, judge):
    written([row | {"subject": row["ok"]} for row in labelled(["fine"] * 4, ["poor"] * 4)])
    stopped = cli(*judge, "--positive", "fine", "--budget-usd", 0.01).json
    workspace.erase(subject="fine", reason="Asked.", confirm=True)
    assert workspace.retry(stopped["id"], budget_usd=1)["status"] == "FAILED"


def test_a_reply_that_was_cut_off_says_so(workspace, server, judge):
    choice = {"message": {"content": "Let me think about"}, "finish_reason": "length"}
    server.script = lambda request: Raw(200, json.dumps({"choices": [choice]}), {})
    assert "hit its token limit" in cli(*judge).json["sample_unscored"]["reason"]


def test_rows_are_reported_in_the_files_order_whenever_they_were_judged(workspace, server, judge):
    script, replies = server.script, iter([error(503, "No")] * 5)
    server.script = lambda request: next(replies, None) or script(request)
    view = cli(*judge, "--concurrency", 1).json
    workspace.report(view["id"], "scores.jsonl")
    assert [piece.value["row"] for piece in workspace.store.pieces(view["id"])] == [1, 2, 3, 4, 5, 6, 7, 0]
    assert [json.loads(line)["row"] for line in Path("scores.jsonl").read_text().splitlines()] == [*range(1, 9)]


def test_an_erasure_waits_for_a_judge_at_work_and_an_erased_row_is_not_judged(workspace, server, judge):
    script, refusals = server.script, []

    def erasing(request):
        try:
            workspace.erase(subject="S-7", reason="Asked.", confirm=True)
        except Forbidden as refusal:
            refusals.append(str(refusal))
        return script(request)

    server.script = erasing
    stopped = cli(*judge, "--budget-usd", 0.01).json
    assert ["being worked on" in one for one in refusals] == [True]
    server.script = script
    for subject in ("S-0", "S-7"):
        workspace.erase(subject=subject, reason="Asked.", confirm=True)
    view = workspace.retry(stopped["id"], budget_usd=1)
    assert (view["counts"]["scored"], view["counts"]["erased"], len(server.requests), cli("verify").code) == (
        6,
        2,
        7,
        0,
    )
    assert not any(subject in all_bytes(workspace.home) for subject in (b'"S-0"', b'"S-7"'))
