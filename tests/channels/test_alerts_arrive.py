"""With no set-up, one change gives one alert, and it arrives whichever process is killed."""

import threading

import pytest

from onrecord import Workspace
from onrecord.channels.notifying import deliveries_of
from tests.support.kit import wait_until
from tests.support.monitoring import Claims
from tests.support.receivers import HOOK
from tests.support.serving import ServeProcess, Serving
from tests.support.team import WorkerProcess


@pytest.fixture
def team_workspace(postgres, monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())
    with Workspace() as opened:
        yield opened


@pytest.fixture
def hanging(receiver):
    """A receiver that never takes its first post."""
    over = threading.Event()
    receiver.script = lambda post: 200 if len(receiver.posts) > 1 else over.wait(240) and 503
    yield receiver
    over.set()


def watched(workspace, server, receiver):
    secret = workspace.add_channel("ops", url=receiver.url)["secret"]
    claims = Claims(workspace, server)
    claims.decide(2)
    claims.watch(notify=["ops"])
    return claims, secret


def change_the_model(claims):
    claims.served = "m-april"
    claims.decide(1)


def assert_one_alert_arrived(workspace, receiver, secret):
    wait_until(lambda: [one["status"] for one in workspace.list("notifications")] == ["delivered"])
    [alert], [taken] = workspace.list("alerts"), receiver.taken
    message = taken.verified(secret)
    assert (message["type"], message["record_id"]) == ("alert.raised", alert["id"])
    assert message["data"]["cause"]["served_models"] == ["m-april"]
    assert {post.id for post in receiver.posts} == {one["id"] for one in deliveries_of(workspace.store, alert["id"])}
    assert not any(word in taken.body for word in (b"C-", b"approve", b"deny"))
    assert workspace.verify()["verified"]


def test_a_server_is_killed_between_an_alert_and_its_delivery(each_database, workspace, server, hanging):
    claims, secret = watched(workspace, server, hanging)
    change_the_model(claims)
    with ServeProcess() as first:
        wait_until(lambda: hanging.posts)
        first.kill()
    assert [one["status"] for one in workspace.list("notifications")] == ["waiting"]
    with ServeProcess() as second:
        assert_one_alert_arrived(workspace, hanging, secret)
        assert HOOK not in second.log


def test_two_workers_raise_one_alert_and_send_it_once(team_workspace, server, receiver):
    claims, secret = watched(team_workspace, server, receiver)
    with WorkerProcess("a", every_s=1) as first, WorkerProcess("b", every_s=1) as second:
        wait_until(lambda: first.said("worker started") and second.said("worker started"))
        change_the_model(claims)
        wait_until(lambda: receiver.taken)
        for _ in range(2):
            checked = claims.state()["checked_at"]
            wait_until(lambda before=checked: claims.state()["checked_at"] != before)
        assert_one_alert_arrived(team_workspace, receiver, secret)
        assert len(receiver.posts) == 1
        assert {line["level"] for line in first.said() + second.said()} == {"info"}


def test_a_worker_takes_over_from_one_that_is_killed_while_it_sends(team_workspace, server, hanging):
    claims, secret = watched(team_workspace, server, hanging)
    change_the_model(claims)
    with WorkerProcess("a", every_s=1) as first:
        wait_until(lambda: hanging.posts)
        first.kill()
    checked = claims.state()["checked_at"]
    with WorkerProcess("b", every_s=1):
        assert_one_alert_arrived(team_workspace, hanging, secret)
        wait_until(lambda: claims.state()["checked_at"] != checked)  # the dead worker's lock has been freed


def test_a_server_checks_every_tenant(workspace, server, receiver, monkeypatch):
    monkeypatch.setenv("ONRECORD_TENANT", "other")
    with Workspace() as other:
        claims, secret = watched(other, server, receiver)
        change_the_model(claims)
        monkeypatch.delenv("ONRECORD_TENANT")
        with Serving(scheduled=True):
            assert_one_alert_arrived(other, receiver, secret)
    assert (receiver.taken[0].json["tenant"], workspace.list("alerts")) == ("other", [])
