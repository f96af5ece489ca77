"""The commands for labels give the same answers in a local workspace and against a server."""

from tests.support.kit import cli, entries
from tests.support.labelling import biased, fill_in, rows_in


def test_sampling_labelling_calibrating_and_collecting(workspace, where):
    experiment = workspace.run(biased(30, a=0.1, b=0.9))["id"]
    drawn = cli("sample", experiment, "--metric", "contains", "--cases", 30, "-o", "labels.csv")
    assert "labelled 0 of its 60 answers" in drawn.words and "onrecord label labels.csv" in drawn.out
    assert "No row has a label" in cli("label", "labels.csv").err
    fill_in()
    assert "not stored" in cli("sample", experiment, "--metric", "contains", "--cases", 30, "-o", "labels.csv").err
    assert "Stored 60 labels." in cli("label", "labels.csv").words
    assert "Stored 0 labels, 60 stored already." in cli("label", "labels.csv").words
    assert "60 labels since" in cli("leaderboard", experiment).words
    assert "contains by people" in cli("leaderboard", experiment, "--publish").words
    assert list(entries(cli("leaderboard", experiment, "--json").json)) == ["B", "A"]
    assert cli("calibrate", workspace.list("samples")[0]["id"], "--evaluator", "contains").code == 0

    execution = rows_in()[0]["execution"]
    label = cli("label", execution, "--metric", "contains", "--value", "0.25", "--expected", "007", "--json").json
    assert (label["value"], label["expected"]) == (0.25, "007")
    assert "contains 0.25, should be: 007" in cli("show", execution).words
    assert [one["id"] for one in cli("list", "executions", "--label", "contains=0.25", "--json").json] == [execution]
    assert "hard@1 has 30 cases" in cli("collect", "hard", "--score", "contains > 0.5").words
