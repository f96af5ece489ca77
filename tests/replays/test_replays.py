import json
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.analysis.replays import Yardstick, find_baseline
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import EvaluationResult
from onrecord.intake import recording
from tests.support.apps import letters, load_app, newest, register_model, replay_newest, set_world, write_app
from tests.support.kit import cli, definition, from_columns, model
from tests.support.model_server import ModelServer, answer, error

ASKS = """
@onrecord.workflow({options})
def decide(question, expected="a1"):
    return onrecord.complete("m", question)
"""


def asking(workspace, server, options='evaluators=["exact_match"]', **settings):
    register_model(workspace, server, **settings)
    load_app(ASKS.format(options=options)).decide("q1")


def test_a_replay_is_marchs_set_up_whatever_has_changed(each_database, workspace, server, claims):
    claims.decide("C-1")
    source = newest(workspace)
    set_world(workspace, "today")
    register_model(workspace, server, model="other")
    write_app("def decide(claim_id): raise SystemExit('rewritten')")

    replay = workspace.replay(source["id"], reason="Complaint 7")
    produced = workspace.show(replay["produced_execution_id"])
    assert (replay["result"], replay["reason"], replay["changed_conditions"]) == ("reproduced", "Complaint 7", [])
    assert server.requests[1].raw == server.requests[0].raw
    assert server.requests[1].prompt == "prompt-march rules-march limit-march tariffs-march history-march C-1"
    assert produced["id"] != source["id"]
    assert produced["config_hash"] == replay["config_hash"] == source["config_hash"]
    assert (produced["source_execution_id"], produced["replay_id"]) == (source["id"], replay["id"])
    after = workspace.show(source["id"])
    assert [one["id"] for one in after["replays"]] == [replay["id"]]
    assert after | {"replays": [], "derived_executions": []} == source
    for key in ("execution_job_id", "evaluation_job_id", "baseline_evaluation_id", "comparison_id", "drift_id"):
        assert workspace.show(replay[key])["id"] == replay[key]
    assert [one["id"] for one in workspace.list("executions")] == [source["id"]]
    assert [one["id"] for one in workspace.list("executions", origin="replay", subject="C-1")] == [produced["id"]]
    assert letters() == ["C-1 deny"]


def test_another_decision_is_a_divergence_and_sends_no_letter(workspace, server, claims):
    claims.decide("C-1")
    server.script = lambda request: "approve"
    replay = replay_newest(workspace)
    assert (replay["result"], replay["causes"], replay["comparison"]["first_differing_step"]) == (
        "diverged",
        ["model"],
        1,
    )
    assert [step["source"] for step in workspace.show(replay["produced_execution_id"])["steps"]] == [
        "recorded",
        "live",
        "suppressed",
    ]
    assert workspace.replay(replay["produced_execution_id"], reason="again")["result"] == "reproduced"
    calls = len(server.requests)
    played = replay_newest(workspace, playback=True)
    assert (played["result"], played["mode"], len(server.requests)) == ("reproduced", "playback", calls)
    assert letters() == ["C-1 deny"]


def test_three_repeats_and_a_replay_are_four_calls(workspace, server):
    workspace.run(definition(server, 1, repeats=3))
    assert replay_newest(workspace)["result"] == "reproduced"
    assert [request.raw for request in server.requests] == [server.requests[0].raw] * 4


@pytest.mark.parametrize(
    ("now", "result"), [("A1.", "within_tolerance"), ("b", "diverged"), (answer(None), "diverged")]
)
def test_without_a_decision_the_scores_decide(workspace, server, now, result):
    asking(workspace, server, 'evaluators=["contains"]')
    server.script = lambda request: now
    replay = replay_newest(workspace)
    assert (replay["result"], replay["output_changed"]) == (result, True)
    assert replay["drift"]["movements"][0]["direction"] == ("worse" if result == "diverged" else "same")


def test_a_replay_asks_for_the_version_behind_an_alias(workspace, server):
    server.script = lambda request: answer("a1", model="m-march")
    asking(workspace, server)
    server.script = lambda request: (
        answer("a1", model="m-march") if request.body["model"] == "m-march" else answer("b", model="m-june")
    )
    replay = replay_newest(workspace)
    assert (replay["result"], replay["check_passed"], server.requests[-1].body["model"]) == (
        "reproduced",
        True,
        "m-march",
    )


@pytest.mark.parametrize(("now", "result", "causes"), [("a1", "reproduced", []), ("b", "diverged", ["model"])])
def test_an_alias_that_moved_is_a_changed_condition_and_fails_the_check(workspace, server, now, result, causes):
    server.script = lambda request: answer("a1", model="m-march")
    asking(workspace, server)
    gone = error(404, "No such model.", "model_not_found")
    server.script = lambda request: answer(now, model="m-june") if request.body["model"] == "m" else gone
    ran = cli("replay", newest(workspace)["id"], "--reason", "test", "--check", "--json")
    assert (ran.code, ran.json["result"], ran.json["causes"]) == (1, result, causes)
    assert ran.json["changed_conditions"] == ["Served model of m: m-march then, m-june now."]


def test_a_retired_model_is_not_replayable(workspace, server):
    asking(workspace, server)
    server.script = lambda request: error(404, "No such model.", "model_not_found")
    ran = cli("replay", newest(workspace)["id"], "--reason", "test")
    assert (ran.code, "not_replayable" in ran.out, "no longer serves m" in ran.words) == (0, True, True)


def test_what_cannot_be_replayed_says_so_from_its_first_day(workspace):
    load_app("@onrecord.workflow\ndef decide(thing): return 1").decide(object())
    workspace.run(from_columns({"vendor": [1]}))
    for execution in workspace.list("executions"):
        replay = workspace.replay(execution["id"], reason="test")
        assert (execution["replayable"], replay["result"], replay["produced_execution_id"]) == (
            False,
            "not_replayable",
            None,
        )
        assert replay["explanation"] == execution["lacking"][0]


def test_a_question_that_the_record_cannot_answer_is_incomplete(workspace, server):
    register_model(workspace, server)
    load_app("""
        @onrecord.tool(read_only=True)
        def look_up(key):
            Path("looked.txt").write_text(key)

        @onrecord.workflow
        def decide():
            try:
                look_up(onrecord.complete("m", "q1"))
            except BaseException:
                pass
    """).decide()
    server.script = lambda request: "other"
    replay = replay_newest(workspace)
    assert (replay["result"], Path("looked.txt").read_text()) == ("incomplete", "a1")
    assert 'look_up for {"key":"other"}' in replay["explanation"]


@pytest.mark.parametrize(
    ("expression", "cause"), [("str(os.getpid())", "workflow"), ("Path('mood.txt').read_text()", "environment")]
)
def test_the_code_or_its_surroundings_can_be_the_cause(workspace, expression, cause):
    Path("mood.txt").write_text("kind")
    load_app(f"@onrecord.workflow(decision='verdict')\ndef decide(): return {{'verdict': {expression}}}").decide()
    Path("mood.txt").write_text("harsh")
    replay = replay_newest(workspace, playback=True)
    assert (replay["result"], replay["causes"]) == ("incomplete", [cause])
    assert any("mood.txt" in line for line in replay["changed_conditions"]) == (cause == "environment")


def test_another_package_version_is_a_changed_condition(workspace, monkeypatch):
    versions_of = recording.versions_of
    monkeypatch.setattr(recording, "versions_of", lambda imports: dict.fromkeys(versions_of(imports), "0.1"))
    load_app("import yaml\n@onrecord.workflow(decision='a')\ndef decide(): return yaml.safe_load('a: 1')").decide()
    assert [line.partition(" then")[0] for line in replay_newest(workspace)["changed_conditions"]] == [
        "Package python: 0.1",
        "Package PyYAML: 0.1",
    ][::-1]


def test_a_judge_that_changed_its_mind_is_the_cause(workspace, server):
    with ModelServer(lambda request: json.dumps({"score": 1, "reason": "Fine."})) as judge:
        judged = {"type": "judge", "name": "good", "model": "judge", "rubric": "Is it good?"}
        workspace.run(definition(server, 1, models={"m": model(server), "judge": model(judge)}, evaluators=[judged]))
        server.script = lambda request: "a0, in other words"
        judge.script = lambda request: json.dumps({"score": 0, "reason": "Poor."})
        replay = replay_newest(workspace)
        assert (replay["result"], replay["causes"], len(judge.requests)) == ("diverged", ["evaluator"], 3)
        assert newest(workspace)["scores"] == {"good": 1}

        judge.script = lambda request: json.dumps(
            {"score": int("other words" not in request.raw.decode()), "reason": "."}
        )
        assert replay_newest(workspace)["causes"] == ["model"]


def test_a_judge_that_gives_no_score_is_no_divergence_and_no_drift(workspace, server):
    with ModelServer(lambda request: json.dumps({"score": 1, "reason": "Fine."})) as judge:
        judged = {"type": "judge", "name": "good", "model": "judge", "rubric": "Is it good?"}
        workspace.run(definition(server, 20, models={"m": model(server), "judge": model(judge)}, evaluators=[judged]))
        judge.script = lambda request: "Service is being upgraded"
        replay = replay_newest(workspace)
        assert (replay["result"], replay["try_steps"]) == ("incomplete", False)
        assert "The evaluator good gave the replay no score" in replay["explanation"]
        workspace.export(replay["id"], output="replay.zip")
        study = workspace.drift(origin="experiment", reason="x")
        assert (study["verdict"], study["counts"]["incomplete"], study["try_steps"]) == ("inconclusive", 20, False)


@pytest.mark.parametrize(
    ("recorded_with", "replayed_with", "check", "words"),
    [
        ("", "exact_match", "source", "No evaluation scored this source"),
        ("evaluators='token_f1'", "exact_match", "evaluator", "was scored by token_f1"),
        (
            "evaluators={'type': 'regex', 'pattern': 'a'}",
            {"type": "regex", "pattern": "a1"},
            "evaluator",
            "version differs",
        ),
        ("evaluators='exact_match'", {"type": "exact_match", "name": "other"}, "metric", "no metric in common"),
    ],
)
def test_without_a_compatible_baseline_nothing_is_compared(
    workspace, server, recorded_with, replayed_with, check, words
):
    asking(workspace, server, recorded_with)
    server.script = lambda request: "b"
    replay = replay_newest(workspace, evaluator=replayed_with)
    assert (replay["status"], replay["result"], replay["failed_check"]) == (
        "COMPLETED",
        "no_compatible_baseline",
        check,
    )
    assert (replay["comparison_id"], replay["drift_id"], replay["output_changed"]) == (None, None, True)
    assert words in replay["explanation"]

    workspace.evaluate(replay["source_execution_id"], evaluator=replayed_with)
    again = replay_newest(workspace, evaluator=replayed_with)
    assert (again["result"], again["baseline_retrospective"], len(server.requests)) == ("diverged", True, 3)
    assert "(retrospective)" in cli("show", again["id"]).out


def test_a_baseline_of_another_tenant_or_source_is_never_taken(workspace, server):
    asking(workspace, server, "")
    source = newest(workspace)["id"]
    workspace.run(definition(server, 1))
    [other_source] = workspace.store.find(EvaluationResult)
    with Workspace(tenant="other") as other:
        fields = other_source.model_dump(exclude={"id", "tenant", "revision", "content_count", "content_digest"})
        foreign = other.store.save(
            "evaluation.created", other.store.new(EvaluationResult, **fields | {"execution_id": source})
        )
    replay = workspace.replay(source, reason="test", evaluator="exact_match")
    assert (replay["result"], replay["failed_check"]) == ("no_compatible_baseline", "source")
    assert foreign.id not in json.dumps(replay)

    yardstick = Yardstick(foreign.evaluator_type, foreign.evaluator_version, foreign.metrics)
    assert find_baseline([foreign], source, "other", yardstick) is foreign
    assert find_baseline([foreign], source, "default", yardstick).check == "tenant"
    assert find_baseline([other_source], source, "default", yardstick).check == "source"


def test_an_interrupted_replay_is_retried_under_its_own_id(workspace, server, claims):
    claims.decide("C-1")
    server.script = lambda request: error(429, "No credit.", "insufficient_quota")
    stopped = cli("replay", newest(workspace)["id"], "--reason", "test", "--json")
    assert (stopped.code, stopped.json["result"], "No credit." in stopped.json["explanation"]) == (3, None, True)
    with pytest.raises(Forbidden, match="no result to review"):
        workspace.review(stopped.json["id"], accept=True, reason="Early.")
    server.script = lambda request: "deny"
    finished = workspace.retry(stopped.json["id"])
    assert (finished["result"], finished["produced_execution_id"]) == (
        "reproduced",
        stopped.json["produced_execution_id"],
    )
    assert len(workspace.show(finished["produced_execution_id"])["steps"]) == 3


def test_a_replay_and_a_review_need_a_reason(workspace, server):
    asking(workspace, server)
    with pytest.raises(BadInput, match="needs a reason"):
        workspace.replay(newest(workspace)["id"], reason=" ")
    replay = replay_newest(workspace)
    with pytest.raises(BadInput, match="needs a reason"):
        workspace.review(replay["id"], accept=True, reason="")
    assert cli("review", replay["id"], "--reason", "Which?").code == 2
    assert cli("review", replay["id"], "--reject", "--reason", "Not enough.").code == 0
    assert [(one["decision"], one["reason"]) for one in workspace.show(replay["id"])["reviews"]] == [
        ("reject", "Not enough.")
    ]


def test_the_filters_find_who_else_is_affected(workspace, server, claims):
    claims.decide("C-1")
    set_world(workspace, "today")
    server.script = lambda request: answer("approve", model="m-june")
    claims.decide("C-2")

    def subjects(**filters):
        return [one["subjects"][0] for one in workspace.list("executions", **filters)]

    assert subjects(workflow="decide", since="2000-01-01") == subjects(uses="rules") == ["C-2", "C-1"]
    assert subjects(uses="rules@1") == subjects(decision="Deny") == subjects(subject="C-1") == ["C-1"]
    assert subjects(served_model="m-june") == ["C-2"]
    assert subjects(until="2000-01-01") == subjects(uses="rules@2", decision="deny") == []


def test_a_shell_that_lacks_a_variable_is_no_divergence(workspace, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    load_app("@onrecord.workflow(decision='a')\ndef decide(): return {'a': os.environ['REGION']}").decide()
    monkeypatch.delenv("REGION")
    assert replay_newest(workspace)["result"] == "reproduced"


def test_a_redacted_input_is_no_divergence(workspace):
    load_app("@onrecord.workflow(decision='a')\ndef decide(api_key): return {'a': len(api_key)}").decide(
        "live-1a2b3c4d5e"
    )
    assert replay_newest(workspace)["result"] == "not_replayable"


def test_a_cached_policy_is_pointed_out(workspace, claims, caplog):
    load_app("""
        import functools

        @functools.cache
        def rules():
            return onrecord.policy("rules")

        @onrecord.workflow
        def decide():
            return rules()
    """).decide()
    assert newest(workspace)["replayable"] is False
    assert "app.py:11 calls onrecord.policy behind a cache" in caplog.text
