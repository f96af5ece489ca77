import asyncio
import signal
import threading
from collections import Counter

import pytest

from onrecord.domain.experiments import Experiment
from onrecord.domain.ids import short_id
from onrecord.experiments.lifecycle import state_of
from onrecord.experiments.running import continue_experiment, passing
from onrecord.work.listener import Listener
from onrecord.work.threads import run_here
from tests.support.kit import definition, entries, finish, right, saved, spawn, wait_until
from tests.support.model_server import DROP, error


def hang_at(server, count):
    """Answers until the server has had `count` requests in all. Gives the event that frees the rest."""
    release = threading.Event()
    server.script = lambda request: right(request) if len(server.requests) < count else release.wait(120) and DROP
    return release


def stop_at(server, count, stop, *arguments):
    release, process = hang_at(server, count), spawn(*arguments)
    wait_until(lambda: len(server.requests) == count)
    stop(process)
    ran = finish(process)
    release.set()
    server.script = right
    return ran


def test_after_kills_only_the_calls_in_flight_repeat(each_database, workspace, server):
    def kill(process):
        process.send_signal(signal.SIGKILL)

    assert stop_at(server, 7, kill, "run", saved(definition(server, 10, concurrency=1))).code == -signal.SIGKILL
    [experiment] = workspace.list("experiments")
    assert experiment["runs"][0]["succeeded"] == 6
    stop_at(server, 9, kill, "retry", experiment["id"])
    assert entries(workspace.retry(experiment["id"]))["A"]["counts"]["scored"] == 10
    assert sorted(int(one["case_id"]) for one in workspace.list("executions")) == list(range(10))
    calls = Counter(request.prompt for request in server.requests)
    assert [prompt for prompt, count in calls.items() if count > 1] == ["A q6", "A q7"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_exits_3_and_says_how_to_go_on(workspace, server, number):
    file = saved(definition(server, 10, concurrency=1))
    ran = stop_at(server, 4, lambda process: process.send_signal(number), "run", file, "--json")
    assert (ran.code, ran.json["status"], ran.json["runs"][0]["succeeded"]) == (3, "RUNNING", 3)
    assert f"onrecord retry {short_id(ran.json['id'])}" in ran.err
    assert "Traceback" not in ran.err
    assert workspace.retry(ran.json["id"])["status"] == "COMPLETED"


def test_cancel_stops_the_process_that_runs_it(workspace, server):
    def cancel(process):
        workspace.cancel(workspace.list("experiments")[0]["id"], reason="wrong model")

    ran = stop_at(server, 3, cancel, "run", saved(definition(server, 10, concurrency=1)), "--json")
    assert (ran.code, ran.json["status"], ran.json["reason"]) == (1, "FAILED", "Cancelled: wrong model")


def test_a_job_delivered_twice_gives_one_result(each_database, workspace, server):
    server.script = lambda request: error(401, "No.")
    experiment = workspace.store.get(Experiment, workspace.run(definition(server, 20))["id"])
    server.script = right

    def deliver():
        run_here(continue_experiment(workspace.store, experiment, Listener()))

    deliveries = [threading.Thread(target=deliver) for _ in range(2)]
    for delivery in deliveries:
        delivery.start()
    for delivery in deliveries:
        delivery.join()
    deliver()
    events = Counter(event["type"] for event in workspace.list("events"))
    assert (events["execution.sealed"], events["evaluation.created"], events["leaderboard.published"]) == (20, 20, 1)


def test_a_late_delivery_leaves_alone_what_another_has_finished(each_database, workspace, server):
    server.script = lambda request: error(401, "No.")
    store = workspace.store
    experiment = store.get(Experiment, workspace.run(definition(server, 1))["id"])
    server.script = right

    async def deliver_late():
        async with passing(store, experiment, state_of(store, experiment.id), 1, Listener()) as late:
            await continue_experiment(store, experiment, Listener())
            before = len(server.requests), len(workspace.list("events"))
            await late.execute([0], 1)
            assert (late.done, late.failed) == (1, 0)
        assert (len(server.requests), len(workspace.list("events"))) == before

    asyncio.run(deliver_late())


def test_several_runs_share_one_new_sqlite_file(server):
    file = saved(definition(server, 100))
    for ran in map(finish, [spawn("run", file, "--json") for _ in range(3)]):
        assert ran.code == 0, ran.err
        assert entries(ran.json)["A"]["counts"]["scored"] == 100
