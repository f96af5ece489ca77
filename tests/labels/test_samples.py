"""From a random sample, through people's labels, to a corrected leaderboard that a verifier computes again."""

import re
from pathlib import Path

import pytest

from onrecord import VerificationFailed, Workspace
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.leaderboards import Leaderboard
from tests.evidence.kit import files_of
from tests.support.kit import cli, definition, entries, right
from tests.support.labelling import biased, fill_in, labelled, rows_in, truthfully
from tests.support.model_server import error


def share_good(design, name):
    rows = design["dataset"]["rows"]
    return sum((row[name] or "").endswith("!") for row in rows) / len(rows)


def verified(workspace, board):
    workspace.export(board["id"], output="board.zip")
    return Workspace.verify_bundle("board.zip", key=workspace.public_key()["pem"])


def test_labels_overturn_a_biased_evaluator_and_a_verifier_agrees(workspace, each_database):
    done = workspace.run(design := biased(a=0.3, b=0.8))
    before = done["leaderboard"]
    assert (before["recommendation"]["candidate"], before["recommendation"]["confidence"]) == ("A", "clear")
    board = labelled(workspace, done["id"], 80)
    assert (board["recommendation"]["candidate"], board["recommendation"]["confidence"]) == ("B", "clear")
    assert "corrected by people's 160 labels on 80 cases" in board["reason"]
    for name, entry in entries(board).items():
        assert entry["score"] == pytest.approx(share_good(design, name), abs=0.15)
        assert entry["metrics"] == entries(before)[name]["metrics"]
        assert entry["corrected"] == {"contains": entry["score"], "overall": entry["score"]}
    [change] = [one for one in workspace.compare("A", "B")["metrics"] if one["corrected"]]
    [rival] = board["recommendation"]["rivals"]
    assert (change["better"], change["difference"], change["p_value"]) == ("b", rival["lead"], rival["p_value"])
    assert "160 labels since" in workspace.show(before["id"])["label_notes"][0]

    workspace.label(rows_in()[0]["execution"], metric="contains", value=0.5)  # too late for either leaderboard
    assert verified(workspace, board)["recomputed"] == board["reason"]
    assert verified(workspace, before)["recomputed"] == before["reason"]


def test_a_leaderboard_that_does_not_follow_from_its_labels_fails_verification(workspace):
    done = workspace.run(biased(30))
    board = workspace.store.get(Leaderboard, labelled(workspace, done["id"], 30)["id"])
    fields = board.model_dump(include={"experiment_id", "ranking", "run_ids", "criterion_ids", "evidence_digest"})
    own = workspace.store.get(Leaderboard, done["leaderboard"]["id"]).standing
    forged = workspace.store.new(Leaderboard, **fields, label_ids=board.label_ids, standing=own)
    with pytest.raises(VerificationFailed, match="does not follow"):
        verified(workspace, {"id": workspace.store.save("leaderboard.published", forged).id})


def test_a_bundle_of_one_labelled_answer_discloses_no_other_candidate(workspace):
    labelled(workspace, workspace.run(biased(3))["id"], 3)
    assert verified(workspace, {"id": rows_in()[0]["execution"]})["verified"]
    records = files_of("board.zip")["records.jsonl"].decode()
    assert "lbl_" in records and len(set(re.findall("cand_[0-9a-f]{28}", records))) == 1


def test_the_file_is_blind(workspace):
    experiment = workspace.run(biased(60))["id"]
    workspace.sample(experiment, metric="contains", cases=50, output="labels.csv")
    rows = rows_in()
    assert list(rows[0]) == ["execution", "metric", "question", "context", "expected", "answer", "label"]
    assert len(rows) == 100 and {row["label"] for row in rows} == {""}
    assert [row["question"] for row in rows[::2]] == [row["question"] for row in rows[1::2]]
    assert [row["question"] for row in rows[::2]] != [f"q{number}" for number in range(50)]
    assert {workspace.show(row["execution"])["candidate"] for row in rows[::2]} == {"A", "B"}


def test_a_sample_cannot_be_drawn_anew_and_grows_only_under_a_stricter_test(workspace):
    experiment = workspace.run(biased(60))["id"]
    large, small = (workspace.sample(experiment, metric="contains", cases=size) for size in (50, 25))
    assert small["cases"] == large["cases"][:25]
    assert workspace.sample(experiment, metric="contains", cases=25)["id"] == small["id"]
    assert labelled(workspace, experiment, 25)["corrections"][0]["level"] == 0.04
    assert workspace.sample(experiment, metric="contains", cases=10)["id"] == small["id"]
    grown = workspace.sample(experiment, metric="contains", cases=1000, output="labels.csv")
    assert (grown["cases"][:50], grown["labelled"], grown["answers"]) == (large["cases"], 50, 120)
    assert workspace.leaderboard(experiment, publish=True)["corrections"][0]["level"] == 0.04
    stored = workspace.label(fill_in())
    assert (stored["new"], stored["unchanged"]) == (70, 50)
    assert workspace.leaderboard(experiment, publish=True)["corrections"][0]["level"] == 0.005


def test_labels_that_no_sample_asked_for_correct_nothing(workspace):
    done = workspace.run(biased(30))
    chosen = [{"execution": one["id"], "metric": "contains", "label": 0} for one in workspace.list("executions")]
    assert workspace.label(chosen)["outside_samples"] == 60
    assert workspace.sample(done["id"], metric="contains", cases=30)["labelled"] == 0
    assert workspace.leaderboard(done["id"], publish=True)["entries"] == done["leaderboard"]["entries"]


def test_people_may_stop_half_way(workspace):
    done = workspace.run(biased(a=0.1))
    begun = labelled(workspace, done["id"], 100, first=11)
    assert (begun["entries"], begun["corrections"][0]["state"]) == (done["leaderboard"]["entries"], "begun")
    board = labelled(workspace, done["id"], 100, first=101)
    assert "on the first 50 of 100 cases" in board["reason"]
    assert entries(board)["A"]["score"] < 0.35


def test_skipping_the_hard_rows_moves_no_figure_and_proves_no_lead(workspace):
    done = workspace.run(biased(gate={"candidate": "A", "against": "B"}))
    assert done["leaderboard"]["gate"]["result"] == "passed"
    board = labelled(workspace, done["id"], 100, lambda row: None if row["answer"] == "yes." else truthfully(row))
    assert board["entries"] == done["leaderboard"]["entries"]
    assert (board["recommendation"]["confidence"], board["gate"]["result"]) == ("too_close", "inconclusive")
    assert "Labelling the skipped answers may settle it." in board["reason"]
    assert verified(workspace, board)["verified"]


def test_erasure_moves_no_figure(workspace):
    experiment = workspace.run(biased(40))["id"]
    board, compared = labelled(workspace, experiment, 30), workspace.compare("A", "B")["metrics"][0]
    for row in [row for row in rows_in() if row["answer"] == "yes."][:3]:
        workspace.erase(execution=row["execution"], reason="Asked", confirm=True)
    assert workspace.leaderboard(experiment, publish=True)["entries"] == board["entries"]
    assert workspace.compare("A", "B")["metrics"][0] == compared
    assert verified(workspace, board)["recomputed"] == board["reason"]


def test_an_answer_that_is_erased_before_its_label_stays_in_the_sample_as_unknown(workspace):
    experiment = workspace.run(biased(30))["id"]
    workspace.sample(experiment, metric="contains", cases=30, output="labels.csv")
    workspace.erase(subject="claim-0003", reason="Asked", confirm=True)
    stored = workspace.label(fill_in())
    assert (stored["new"], stored["erased"], stored["samples"][0]["erased"]) == (58, 2, 2)
    [correction] = workspace.leaderboard(experiment, publish=True)["corrections"]
    assert (correction["state"], correction["cases"], correction["skipped"]) == ("corrected", 30, 2)


def test_a_failed_answer_is_not_shown_and_counts_at_the_worst_value(workspace, server):
    server.script = lambda request: error(400, "No") if request.prompt[-1] in "01" else right(request)
    experiment = workspace.run(definition(server, 50, repeats=2))["id"]
    entry = entries(labelled(workspace, experiment, 25, lambda row: 1, metric="exact_match"))["A"]
    assert len(rows_in()) <= 25 and all(row["answer"] for row in rows_in())
    assert entry["score"] == pytest.approx(0.8) and entry["interval"][0] < 0.7


def test_labels_calibrate_an_evaluator(workspace):
    experiment = workspace.run(biased(30))["id"]
    labelled(workspace, experiment, 30)
    [sample] = workspace.list("samples")
    made = workspace.calibrate(sample["id"], evaluator="contains")
    assert (made["counts"]["scored"], made["counts"]["good"]) == (60, sum(map(truthfully, rows_in())))
    assert workspace.leaderboard(experiment)["calibrations"][0]["id"] == made["id"]


def test_work_in_a_file_is_not_written_over(workspace):
    experiment = workspace.run(biased(10))["id"]
    workspace.sample(experiment, metric="contains", cases=5, output="labels.csv")
    filled = Path(fill_in()).read_bytes()
    with pytest.raises(BadInput, match="is not stored"):
        workspace.sample(experiment, metric="contains", cases=8, output="labels.csv")
    assert Path("labels.csv").read_bytes() == filled


def test_a_spreadsheet_gets_no_formula_and_no_cell_that_it_cannot_hold(workspace):
    design = biased(1)
    design["dataset"]["rows"][0] |= {"A": "=1+1", "context": "😀" * 20_000}
    workspace.sample(workspace.run(design)["id"], metric="contains", cases=1, output="labels.csv")
    assert "'=1+1" in {row["answer"] for row in rows_in()}
    assert len(rows_in()[0]["context"].encode("utf-16-le")) < 2 * 32_767 and "Cut here" in rows_in()[0]["context"]


def test_what_cannot_be_sampled_is_refused(workspace):
    experiment = workspace.run(biased(4))["id"]
    assert "Did you mean 'contains'?" in cli("sample", experiment, "--metric", "contain", "--cases", 2).err
    assert "from 1 to" in cli("sample", experiment, "--metric", "contains", "--cases", 0).err
    assert ".csv or .jsonl" in cli("sample", experiment, "--metric", "contains", "--cases", 2, "-o", "a.pdf").err
    with pytest.raises(Forbidden, match="only a COMPLETED"):
        workspace.sample(workspace.draft(biased(4))["id"], metric="contains", cases=2)
    assert workspace.list("samples") == []
