"""What holds in one process holds across workers."""

import logging
import time
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from onrecord.store.tables.jobs import job_boards, job_notes, job_strands
from onrecord.work.strands import Strand
from tests.support.kit import entries, right, wait_until
from tests.support.model_server import error
from tests.support.team import Slow, calls, ended, remote_definition

A_CENT_A_CALL = {"input": 500, "output": 1000}


@pytest.fixture
def shares(caplog):
    caplog.set_level(logging.INFO, "onrecord")
    return lambda: {record.strand for record in caplog.records if getattr(record, "stage", None) == "share"}


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 100), st.integers(0, 100))
def test_the_strands_divide_the_work_and_the_concurrency_exactly(concurrency, among, position, total):
    among = min(among, concurrency)
    strands = [Strand("job", number, "share", among, position) for number in range(among)]
    assert sum(one.width(concurrency) for one in strands) == concurrency
    assert sorted(item for one in strands for item in one.items(total, concurrency)) == list(range(position, total))


def test_concurrency_holds_and_candidates_stay_interleaved(team, workspace, server, shares):
    server.script = Slow(0.05)
    view = ended(team, team.run(remote_definition(workspace, server, 40, "AB", concurrency=7, evaluators=["token_f1"])))
    assert [entry["counts"]["scored"] for entry in entries(view).values()] == [40, 40]
    assert (len(shares()) >= 4, 1 < server.script.most <= 7, set(calls(server).values())) == (True, True, {1})
    lead = 0
    for request in server.requests:
        lead += 1 if request.prompt.startswith("A") else -1
        assert abs(lead) <= 7
    events = [event["type"] for event in workspace.list("events")][::-1]
    assert "execution.sealed" not in events[events.index("evaluation.created") :]
    assert [workspace.store.rows(select(table)) for table in (job_boards, job_notes, job_strands)] == [[], [], []]


def test_one_retry_after_holds_every_worker(team, workspace, server, shares):
    numbers, arrivals = count(), {}

    def script(request):
        arrivals[number := next(numbers)] = time.monotonic()
        if number == 40:
            return error(429, "Slow down.", headers={"Retry-After": "3"})
        time.sleep(0.1)
        return right(request)

    server.script = script
    assert ended(team, team.run(remote_definition(workspace, server, 100, concurrency=4)))["status"] == "COMPLETED"
    during = [at for at in arrivals.values() if arrivals[40] < at < arrivals[40] + 3]
    assert (len(shares()), len(during) < 20) == (4, True)  # unheld, the other strands would send all 45 of theirs


def test_one_block_stops_every_worker_and_retry_goes_on(team, workspace, server, shares):
    numbers = count()
    server.script = Slow(0.1, lambda request: error(401, "Bad key.") if next(numbers) == 30 else right(request))
    view = ended(team, team.run(remote_definition(workspace, server, 100, concurrency=4)))
    assert (view["status"], "blocks further calls" in view["reason"], len(shares())) == ("RUNNING", True, 4)
    assert len(server.requests) < 55
    server.script = right
    assert entries(ended(team, team.retry(view["id"])))["A"]["counts"]["scored"] == 100
    assert len(server.requests) == 101


def test_the_budget_holds(team, workspace, server, shares):
    server.script = Slow(0.02)
    view = ended(team, team.run(remote_definition(workspace, server, 80, price=A_CENT_A_CALL, budget_usd=0.4)))
    assert (view["status"], "budget" in view["reason"], len(server.requests)) == ("RUNNING", True, 40)
    assert len(shares()) >= 4
    assert ended(team, team.retry(view["id"], budget_usd=0.6))["status"] == "RUNNING"
    assert len(server.requests) == 60
    assert ended(team, team.retry(view["id"], budget_usd=1))["status"] == "COMPLETED"


def test_a_bad_set_up_costs_as_few_calls_as_in_one_process(team, workspace, server, shares):
    server.script = lambda request: (
        error(404, "No model m.", "model_not_found") if "B" in request.prompt else right(request)
    )
    view = ended(team, team.run(remote_definition(workspace, server, 60, "AB")))
    assert [run["status"] for run in view["runs"]] == ["COMPLETED", "FAILED"]
    assert (sum("B" in prompt for prompt in calls(server).elements()), len(shares()) >= 4) == (3, True)


def test_a_case_fails_for_good_in_its_second_pass(team, workspace, server):
    server.script = lambda request: error(500, "Oops.") if request.prompt == "A q30" else right(request)
    view = ended(team, team.run(remote_definition(workspace, server, 40, max_attempts=2)))
    assert (view["status"], "1 of 40 executions outlasted" in view["reason"]) == ("RUNNING", True)
    counts = entries(ended(team, team.retry(view["id"])))["A"]["counts"]
    assert (counts["scored"], counts["failed"], calls(server)["A q30"]) == (39, 1, 4)


def test_an_outage_fails_no_case_though_each_turn_sees_little_of_it(team, workspace, server, monkeypatch):
    monkeypatch.setattr("onrecord.providers.calling._FIRST_WAIT_S", 0.7)  # longer than a turn
    numbers = count()
    server.script = lambda request: right(request) if next(numbers) < 8 else error(500, "Down.")
    view = ended(team, team.run(remote_definition(workspace, server, 30, max_attempts=2, concurrency=4)))
    view = ended(team, team.retry(view["id"]))
    assert (view["status"], "not answering" in view["reason"], view["runs"][0]["failed"]) == ("RUNNING", True, 0)


def test_cancel_stops_every_worker(team, workspace, server):
    server.script = Slow(0.1)
    view = team.run(remote_definition(workspace, server, 2000))
    wait_until(lambda: len(server.requests) > 30)
    team.cancel(view["id"])
    assert (ended(team, view)["status"], len(server.requests) < 1000) == ("FAILED", True)


def test_a_drift_study_is_shared_and_a_block_interrupts_it(team, workspace, server, shares):
    source = workspace.run(remote_definition(workspace, server, 12))["id"]
    server.script = lambda request: error(401, "Bad key.") if len(server.requests) > 22 else right(request)
    study = ended(team, team.drift(experiment=source, reason="quarterly"))
    assert (study["verdict"], "blocks further calls" in study["explanation"], len(shares()) >= 4) == (None, True, True)
    server.script = right
    assert ended(team, team.retry(study["id"]))["status"] == "COMPLETED"
    assert len(workspace.list("executions", origin="replay")) == 24


def test_workers_stop_a_candidate_that_has_lost(team, workspace, server):
    server.script = lambda request: right(request) if request.prompt.startswith("A") else "wrong"
    view = ended(team, team.run(remote_definition(workspace, server, 200, "AB", stop_early=True)))
    assert (view["leaderboard"]["recommendation"]["confidence"], len(server.requests)) == ("clear", 40)
