"""An outage never becomes a result, and a case that always fails never keeps work RUNNING."""

from dataclasses import dataclass
from itertools import count

import pytest

from tests.support.apps import register_model, write_app
from tests.support.kit import cases, cli, definition, entries, model, right
from tests.support.model_server import DROP, ModelServer, error
from tests.support.team import Slow, calls, ended, remote_definition

DOWN = error(500, "Down.")
JUDGE = {"type": "judge", "name": "polite", "model": "j", "rubric": "Is it polite?"}
A_DOLLAR_A_CALL = {"input": 100_000, "output": 0}
PIPELINE = """
def reply(question):
    return onrecord.complete("any", onrecord.prompt("any").render(question=question))
"""


def fine(request):
    return "1" if "Is it polite?" in request.raw.decode() else right(request)


def down_after(answers, failure=lambda request: DOWN):
    numbers = count()
    return lambda request: fine(request) if next(numbers) < answers else failure(request)


def always_failing_on(text):
    return lambda request: DOWN if text in request.prompt else fine(request)


@pytest.fixture
def judge():
    with ModelServer(fine) as started:
        yield started


@dataclass
class Work:
    """Something of 12 calls to one endpoint, of which `poison` is in one. `lost` counts the cases without a result."""

    endpoint: ModelServer
    start: object
    lost: object
    poison: str


def without_score(view):
    return sum(entry["counts"]["total"] - entry["counts"]["scored"] for entry in entries(view).values())


@pytest.fixture(params=["prompts", "candidates", "workflow", "judge", "calibration", "study", "judged study"])
def work(request, workspace, server, judge):
    def run(*size, **keys):
        return lambda: workspace.run(definition(server, *size, **keys))

    def drift():
        return workspace.drift(origin="experiment", repeats=1, reason="Audit")

    judged = {"models": {"m": model(server), "j": model(judge)}, "evaluators": [JUDGE]}
    match request.param:
        case "prompts":
            return Work(server, run(12), without_score, "q7")
        case "candidates":
            return Work(server, run(6, "AB"), without_score, "B q3")
        case "workflow":
            write_app(PIPELINE)
            return Work(server, run(12, workflow="app.py:reply"), without_score, "q7")
        case "judge":
            return Work(judge, run(12, **judged), without_score, "\na7\n")
        case "calibration":
            register_model(workspace, judge)
            rows = [row | {"said": row["expected"], "ok": number % 2} for number, row in enumerate(cases(12))]
            options = {"evaluator": JUDGE | {"model": "m"}, "output": "said", "label": "ok"}
            return Work(
                judge, lambda: workspace.calibrate(rows, **options), lambda view: view["counts"]["unscored"], "\na7\n"
            )
        case "study":
            run(12)()
            return Work(server, drift, lambda view: view["counts"]["not_replayable"], "q7")
    run(12, **judged)()
    return Work(judge, drift, lambda view: view["counts"]["not_replayable"], "\na7\n")


def test_no_number_of_retries_turns_an_outage_into_a_result(workspace, work):
    work.endpoint.script = down_after(8)
    view = work.start()
    assert [view["status"], *(workspace.retry(view["id"])["status"] for _ in range(4))] == ["RUNNING"] * 5
    work.endpoint.script = fine
    view = workspace.retry(view["id"])
    assert (view["status"], work.lost(view)) == ("COMPLETED", 0)


def test_a_case_that_always_fails_is_given_up_in_its_second_pass(workspace, work):
    work.endpoint.script = always_failing_on(work.poison)
    view = work.start()
    assert view["status"] == "RUNNING"
    view = workspace.retry(view["id"])
    assert (view["status"], work.lost(view), cli("verify").code) == ("COMPLETED", 1, 0)


def test_a_pass_during_an_outage_does_not_count_against_a_suspect(workspace, work):
    work.endpoint.script = always_failing_on(work.poison)
    view = work.start()
    work.endpoint.script = down_after(0)
    assert workspace.retry(view["id"])["status"] == "RUNNING"
    work.endpoint.script = fine
    assert work.lost(workspace.retry(view["id"])) == 0


@pytest.mark.parametrize(
    ("failure", "options"),
    [
        (Slow(1.5), {"timeout_s": 0.5, "max_attempts": 2}),
        (lambda request: DROP, {}),
        (lambda request: DOWN, {"max_attempts": 1}),
    ],
    ids=["time-outs", "dropped connections", "a single try"],
)
def test_other_outages_fail_no_case(workspace, server, failure, options):
    server.script = down_after(8, failure)
    view = workspace.run(definition(server, 12, **options))
    for _ in range(2):
        view = workspace.retry(view["id"])
        assert (view["status"], view["runs"][0]["failed"], view["leaderboard"]) == ("RUNNING", 0, None)


def test_another_models_answers_say_nothing_of_the_one_that_is_down(workspace, server):
    outage = down_after(3)
    server.script = lambda request: outage(request) if request.body["model"] == "n" else right(request)
    models = {"m": model(server), "n": model(server, model="n")}
    view = workspace.run(definition(server, 6, models=models, candidates=None))
    for _ in range(3):
        view = workspace.retry(view["id"])
        assert (view["status"], [run["failed"] for run in view["runs"]]) == ("RUNNING", [0, 0])


def test_two_outages_that_each_end_within_a_pass_fail_no_case(workspace, server):
    """The endpoint comes back each time just as one case has had its last try."""

    def script(request):
        tries = calls(server)["A q1"]
        return DOWN if request.prompt == "A q1" or tries % 3 else right(request)

    server.script = script
    view = workspace.run(definition(server, max_attempts=3, concurrency=1))
    view = workspace.retry(view["id"])
    assert (view["status"], view["runs"][0]["succeeded"], view["runs"][0]["failed"]) == ("RUNNING", 3, 0)


@pytest.mark.parametrize("failure", [DOWN, DROP], ids=["500", "dropped"])
@pytest.mark.parametrize("bad", [{1}, set(range(3, 12))], ids=["one case", "most cases"])
def test_cases_that_always_fail_take_two_passes_however_many(workspace, server, bad, failure):
    server.script = lambda request: failure if int(request.prompt[3:]) in bad else right(request)
    view = workspace.retry(workspace.run(definition(server, 12, concurrency=1))["id"])
    assert entries(view)["A"]["counts"]["failed"] == len(bad)


def test_a_first_case_that_always_fails_takes_two_passes_too(workspace, server):
    server.script = always_failing_on("q0")
    view = workspace.retry(workspace.run(definition(server))["id"])
    assert entries(view)["A"]["counts"]["failed"] == 1


def test_a_rate_limit_never_counts_against_a_case(workspace, server):
    server.script = lambda request: error(429, "Slow down.") if request.prompt == "A q2" else right(request)
    key = workspace.run(definition(server))["id"]
    assert [workspace.retry(key)["status"] for _ in range(3)] == ["RUNNING"] * 3


def test_a_control_is_no_result_and_counts_toward_the_budget_of_every_retry(workspace, server):
    server.script = always_failing_on("q3")
    priced = {"m": model(server, price=A_DOLLAR_A_CALL)}
    view = workspace.run(definition(server, models=priced, budget_usd=5, concurrency=1))
    assert (calls(server).total() - calls(server)["A q3"], view["known_spend_usd"]["candidates"]) == (4, 3)
    asked, view = len(server.requests), workspace.retry(view["id"], budget_usd=4.5)
    assert ("$4.00 is spent" in view["reason"], len(server.requests)) == (True, asked)
    assert workspace.retry(view["id"], budget_usd=6)["status"] == "COMPLETED"
    assert sorted(len(one["attempts"]) for one in workspace.list("executions"))[:3] == [1, 1, 1]


def test_evaluate_leaves_an_answer_unscored_but_not_an_outage(workspace, server, judge):
    register_model(workspace, judge)
    key, evaluator = workspace.run(definition(server, 12))["id"], JUDGE | {"model": "m"}
    judge.script = down_after(4)
    assert all(workspace.evaluate(key, evaluator=evaluator)["unfinished"] for _ in range(3))
    answered = {request.prompt for request in judge.requests[:4]}
    poison = next(request.prompt for request in judge.requests if request.prompt not in answered)
    judge.script = always_failing_on(poison)
    assert workspace.evaluate(key, evaluator=evaluator)["unfinished"] == []
    assert [one["scores"]["polite"] for one in workspace.list("executions")].count(None) == 1


def test_shared_workers_turn_no_outage_into_a_result(team, workspace, server):
    server.script = down_after(26)
    view = ended(team, team.run(remote_definition(workspace, server, 30, max_attempts=2)))
    for _ in range(2):
        view = ended(team, team.retry(view["id"]))
        assert (view["status"], view["runs"][0]["failed"]) == ("RUNNING", 0)
    server.script = right
    assert entries(ended(team, team.retry(view["id"])))["A"]["score"] == 1


def test_shared_workers_give_up_a_studys_replay_in_its_second_pass(team, workspace, server):
    source = workspace.run(remote_definition(workspace, server, 12))["id"]
    server.script = always_failing_on("q7")
    study = ended(team, team.drift(experiment=source, reason="Audit"))
    assert (study["status"], "2 of 24 replays outlasted" in study["explanation"]) == ("RUNNING", True)
    assert ended(team, team.retry(study["id"]))["counts"]["not_replayable"] == 1
