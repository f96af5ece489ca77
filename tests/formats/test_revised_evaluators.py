"""What 0.1.0 left unfinished goes on after its evaluators are revised. `write_unfinished.py` made the fixture."""

import json
import zipfile
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.experiments import Criterion
from onrecord.evaluators.catalog import BUILT_IN, built_in
from onrecord.providers.transport import Transport
from tests.support.kit import cli, definition, entries, right
from tests.support.model_server import error


def answering(request):
    return '{"score": 0.5}' if request.body["model"] == "judge" else right(request)  # the judge used to say 1


@pytest.fixture
def ids(server, monkeypatch):
    """Unpacks the workspace, with each evaluator revised and the test's server in place of the recorded address."""
    with zipfile.ZipFile(Path(__file__).parent / "0.1.0" / "unfinished.zip") as archive:
        archive.extractall()
    for name in ("exact_match", "token_f1", "python", "judge", "decision"):
        monkeypatch.setattr(built_in(BUILT_IN[name]), "revision", 99)
    post, server.script = Transport.post, answering
    monkeypatch.setattr(
        Transport,
        "post",
        lambda self, api, _, *rest, **named: post(self, api, f"{server.url}/chat/completions", *rest, **named),
    )
    return json.loads(Path("ids.json").read_text())


def asked(server):
    return [request.prompt for request in server.requests if request.body["model"] != "judge"]


def assert_ranked_by_new_scores_alone(workspace, experiment):
    """The judge's old scores were 1, and its new ones are a half."""
    assert experiment["status"] == "COMPLETED"
    for entry in entries(experiment).values():
        assert (entry["counts"]["scored"], entry["eligible"]) == (6, True)
        assert [entry["metrics"][name] for name in ("cased", "token_f1", "short", "judge")] == [1, 1, 1, 0.5]
    assert [one["version"] for one in experiment["evaluators"]] == [2, 2, 2, 2]
    assert workspace.show(experiment["evaluators"][0]["id"])["spec"]["case_sensitive"]
    assert_exports(workspace, experiment)


def assert_exports(workspace, experiment):
    workspace.export(experiment["leaderboard"]["id"], output="bundle.zip")
    assert Workspace.verify_bundle("bundle.zip", key=workspace.public_key()["pem"])["verified"]
    assert workspace.verify()["verified"]


def test_a_draft_runs(ids, server):
    with Workspace() as workspace:
        workspace.add_candidate(ids["draft"], {"name": "C", "prompt": "A@1", "model": "other@1"})
        assert_ranked_by_new_scores_alone(workspace, workspace.run(ids["draft"]))
    assert len(asked(server)) == 18


def test_an_interrupted_experiment_keeps_its_answers_and_scores_all_of_them_again(ids, server, caplog):
    with Workspace() as workspace:
        before = workspace.show(ids["interrupted"])
        assert [(run["status"], run["succeeded"]) for run in before["runs"]] == [("COMPLETED", 6), ("RUNNING", 5)]
        assert_ranked_by_new_scores_alone(workspace, workspace.retry(ids["interrupted"]))
        compared = workspace.compare("A", "B", experiment=ids["interrupted"])
        assert {one["metric"]: (one["a"], one["b"]) for one in compared["metrics"]}["judge"] == (0.5, 0.5)
    assert asked(server) == ["B q5"]
    assert "has changed since this experiment began" in caplog.text


def test_it_waits_for_a_judge_that_has_yet_to_score_a_run_that_had_ended(ids, server):
    def refusing_the_last_answer_of_a(request):
        if request.prompt == "B q5":
            return error(400, "Too long")
        return error(401, "Bad key") if "a5" in request.prompt else answering(request)

    server.script = refusing_the_last_answer_of_a
    with Workspace() as workspace:
        paused = workspace.retry(ids["interrupted"])
        assert [run["status"] for run in paused["runs"]] == ["COMPLETED", "COMPLETED"]
        assert (paused["status"], paused["leaderboard"]) == ("RUNNING", None)
        server.script = answering
        assert entries(workspace.retry(ids["interrupted"]))["A"]["counts"]["scored"] == 6
        assert len(list(workspace.store.find(Criterion, experiment_id=ids["interrupted"]))) == 8


def test_an_old_leaderboard_stands_and_verifies(ids):
    with Workspace() as workspace:
        experiment = workspace.show(ids["completed"])
        assert [entry["score"] for entry in entries(experiment).values()] == [1, 1]
        assert_exports(workspace, experiment)
        assert entries(workspace.leaderboard(ids["completed"], strategy="cased"))["A"]["score"] == 1


def test_a_replay_has_no_baseline_until_the_command_that_it_prints_is_run(ids):
    printed = cli("replay", ids["source"], "--reason", "Upgraded").out
    assert "no_compatible_baseline" in printed
    command = printed[printed.index("onrecord evaluate") :].partition("onrecord show")[0].replace("\\", "")
    assert cli(*command.split()[1:]).code == 0
    replay = cli("replay", ids["source"], "--reason", "Upgraded", "--json").json
    assert (replay["result"], replay["baseline_retrospective"]) == ("reproduced", True)


def test_an_interrupted_replay_and_a_killed_execution_are_finished(ids):
    with Workspace() as workspace:
        assert workspace.retry(ids["replay"])["result"] == "no_compatible_baseline"
        assert workspace.retry(ids["killed"])["status"] == "SUCCEEDED"
        assert workspace.replay(ids["killed"], reason="Scored anew", playback=True)["result"] == "reproduced"
        assert workspace.verify()["verified"]


@pytest.mark.parametrize("reference", ["cased@1", "cased"])
def test_a_file_may_still_name_a_stored_evaluator(ids, server, reference, caplog):
    with Workspace() as workspace:
        assert entries(workspace.run(definition(server, evaluators=[reference])))["A"]["score"] == 1
    assert f"The scoring of {reference} has changed" in caplog.text


def test_a_study_leaves_out_the_sources_until_they_are_scored_again(ids):
    with Workspace() as workspace:
        study = workspace.drift(experiment=ids["completed"], reason="Upgraded", limit=2)
        assert (study["verdict"], study["counts"]["no_compatible_baseline"]) == ("inconclusive", 2)
        for source in study["not_compared"]:
            workspace.evaluate(source["execution_id"], evaluator="cased")
        assert workspace.drift(experiment=ids["completed"], reason="Upgraded", limit=2)["counts"]["compared"] == 2
