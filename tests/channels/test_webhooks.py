"""A signed message arrives at least once, whatever happens to its receiver."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from standardwebhooks import WebhookVerificationError

from onrecord import BadInput, Workspace
from onrecord.channels import webhooks
from onrecord.channels.addresses import new_secret
from onrecord.channels.notifying import deliver_due, deliveries_of, failing_channels, require_channels
from tests.channels.kit import backdate, queued
from tests.server.world import everything_of
from tests.support.kit import cli, definition, wait_until
from tests.support.receivers import HOOK, Receiver
from tests.support.serving import Serving


@pytest.fixture
def secret(workspace, receiver):
    return workspace.add_channel("ops", url=receiver.url)["secret"]


def ops(workspace):
    return next(one for one in workspace.list("channels") if one["name"] == "ops")


def wait_s(workspace):
    return (datetime.fromisoformat(ops(workspace)["next_try_at"]) - datetime.now(UTC)).total_seconds()


def test_a_receiver_verifies_a_message_that_is_sent_once(each_database, workspace, receiver, secret):
    about = queued(workspace, "ops", "ops", summary="Refusés: 30 %")
    assert [one["status"] for one in deliveries_of(workspace.store, about)] == ["waiting"]
    deliver_due(workspace.store)
    deliver_due(workspace.store)

    [post], [delivery] = receiver.posts, deliveries_of(workspace.store, about)
    assert post.verified(secret) == delivery["message"]
    assert post.json | {"timestamp": None} == {
        "type": "alert.raised",
        "timestamp": None,
        "tenant": "default",
        "record_id": about,
        "summary": "Refusés: 30 %",
        "data": {"rate": 0.3},
    }
    assert (post.id, delivery["status"]) == (delivery["id"], "delivered")
    with pytest.raises(WebhookVerificationError):
        post.verified(new_secret())
    assert workspace.verify()["verified"]


def test_messages_outlast_an_outage_and_arrive_in_order(each_database, workspace):
    with Receiver() as gone:
        secret = workspace.add_channel("ops", url=gone.url)["secret"]
    first, second = (queued(workspace, "ops", summary=text) for text in "ab")
    events, waits = len(workspace.list("events")), []
    for _ in range(7):
        backdate(workspace)
        deliver_due(workspace.store)
        waits.append(wait_s(workspace))
    assert waits == pytest.approx([30, 60, 120, 240, 480, 900, 900], abs=10)
    assert len(workspace.list("events")) == events
    assert "cannot be reached" in deliveries_of(workspace.store, second)[0]["error"]
    assert "2 failing since" in cli("list", "channels").words
    assert cli("channel", "deliver").code == 1

    assert failing_channels(workspace.store, ["ops"]) == {}
    backdate(workspace, "since")
    assert failing_channels(workspace.store, ["ops"]) == {"ops": ops(workspace)["error"]}

    with Receiver(gone.port) as back:
        deliver_due(workspace.store)
        assert back.posts == []
        backdate(workspace)
        assert cli("channel", "deliver").code == 0
    assert [post.verified(secret)["record_id"] for post in back.posts] == [first, second]
    assert (ops(workspace)["status"], failing_channels(workspace.store, ["ops"])) == ("active", {})


def test_a_test_message_that_arrives_ends_the_wait(workspace):
    with Receiver() as gone:
        workspace.add_channel("ops", url=gone.url)
    queued(workspace, "ops")
    deliver_due(workspace.store)
    with Receiver(gone.port) as back:
        assert (cli("channel", "test", "ops").code, cli("channel", "deliver").code) == (0, 0)
    assert [post.json["type"] for post in back.posts] == ["channel.test", "alert.raised"]


def test_retry_after_holds_for_new_messages_too(workspace, receiver, secret):
    receiver.script = lambda post: (429, {"Retry-After": "3000"})
    for text in "ab":
        queued(workspace, "ops", summary=text)
        deliver_due(workspace.store)
    assert (len(receiver.posts), wait_s(workspace)) == (1, pytest.approx(3000, abs=20))
    receiver.script = lambda post: 200
    backdate(workspace)
    deliver_due(workspace.store)
    refused, again, _ = receiver.posts
    assert (refused.id, refused.body) == (again.id, again.body)


def test_a_message_that_is_refused_does_not_hold_up_the_next(workspace, receiver, secret):
    receiver.script = lambda post: 400 if post.json["summary"] == "bad" else 200
    for text in ("bad", "good"):
        queued(workspace, "ops", summary=text)
        deliver_due(workspace.store)
    assert [post.json["summary"] for post in receiver.taken] == ["good"]
    assert (ops(workspace)["waiting"], ops(workspace)["error"]) == (1, "The receiver answered HTTP 400.")


def test_a_receiver_that_refuses_much_gets_few_tries_and_the_newest_message(workspace, receiver, secret):
    receiver.script = lambda post: 200 if post.json["summary"] == "i" else 404
    for text in "abcdefghi":
        queued(workspace, "ops", summary=text)
    deliver_due(workspace.store)
    deliver_due(workspace.store)
    assert ("".join(post.json["summary"] for post in receiver.posts), ops(workspace)["waiting"]) == ("aihgfe", 8)


def test_a_receiver_that_hangs_delays_no_other_and_is_not_sent_to_twice(each_database, workspace, receiver, secret):
    answer = threading.Event()
    receiver.script = lambda post: answer.wait(60) and 200
    with Receiver() as other, ThreadPoolExecutor() as threads, Workspace() as second:
        workspace.add_channel("risk", url=other.url)
        queued(workspace, "ops", "risk")
        first = threads.submit(deliver_due, workspace.store)
        wait_until(lambda: other.taken and receiver.posts)
        deliver_due(second.store)
        answer.set()
        first.result()
    assert (len(receiver.posts), len(other.posts), ops(workspace)["waiting"]) == (1, 1, 0)


def test_a_receiver_that_never_answers_times_out(workspace, receiver, secret, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_S", 0.1)
    answer = threading.Event()
    receiver.script = lambda post: answer.wait(60) and 200
    assert "did not answer within" in workspace.test_channel("ops")["error"]
    answer.set()


@pytest.mark.parametrize("status", [302, 307])
def test_no_redirect_is_followed(workspace, receiver, secret, status):
    with Receiver() as elsewhere:
        receiver.script = lambda post: (status, {"Location": elsewhere.url})
        ran = cli("channel", "test", "ops")
    assert (ran.code, elsewhere.posts) == (1, [])
    assert "A redirect is not followed" in ran.words


def test_a_url_is_called_as_it_was_written(workspace, receiver):
    workspace.add_channel("ops", url=receiver.url.replace("//", "//ann:pw@") + "?sig=a%2Fb%3D")
    assert cli("channel", "test", "ops").code == 0
    [post] = receiver.posts
    assert (post.path, post.headers["Authorization"]) == (f"/{HOOK}?sig=a%2Fb%3D", "Basic YW5uOnB3")


def test_no_secret_is_stored_logged_or_shown(each_database, workspace, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    added = cli("channel", "add", "ops", "--url", receiver.url)
    [secret] = [word for word in added.out.split() if word.startswith("whsec_")]
    receiver.script = lambda post: 500
    queued(workspace, "ops")
    said = [cli("channel", *command) for command in (["test", "ops"], ["deliver"], ["list"], ["list", "--json"])]
    said += [cli("show", workspace.list(kind)[0]["id"]) for kind in ("channels", "notifications")]
    assert all("HTTP 500" in ran.words for ran in said)
    everything = repr([said, cli("audit"), caplog.text, everything_of(workspace)])
    assert not any(part in everything for part in (HOOK, secret[6:], f"127.0.0.1:{receiver.port}"))

    [file] = (workspace.home / "keys").glob("chan_*")
    assert file.stat().st_mode & 0o777 == 0o600
    assert cli("channel", "remove", "ops").code == 0
    assert not file.exists()


def test_a_machine_without_the_secret_says_so_and_leaves_the_message_to_another(workspace, receiver, secret):
    queued(workspace, "ops")
    [file] = (workspace.home / "keys").glob("chan_*")
    away = file.rename("away")
    deliver_due(workspace.store)
    assert f"keys/{file.name}" in ops(workspace)["error"]
    away.rename(file)
    deliver_due(workspace.store)
    assert len(receiver.taken) == 1


def test_the_url_and_the_secret_can_come_from_the_environment(workspace, receiver, monkeypatch):
    monkeypatch.setenv("OPS_URL", receiver.url)
    monkeypatch.setenv("OPS_SECRET", new_secret())
    added = cli("channel", "add", "ops", "--url-env", "OPS_URL", "--secret-env", "OPS_SECRET")
    assert (added.code, "whsec_" in added.out, list(workspace.home.glob("keys/*"))) == (0, False, [])
    monkeypatch.setenv("OPS_SECRET", rotated := new_secret())
    assert workspace.test_channel("ops")["delivered"]
    assert receiver.posts[0].verified(rotated)["type"] == "channel.test"
    monkeypatch.delenv("OPS_URL")
    assert "OPS_URL is not set" in workspace.test_channel("ops")["error"]


def test_what_waits_goes_to_a_channels_new_url_and_is_dropped_with_the_channel(each_database, workspace, receiver):
    receiver.script = lambda post: 404
    workspace.add_channel("ops", url=receiver.url)
    queued(workspace, "ops", summary="a")
    deliver_due(workspace.store)
    with Receiver() as new:
        secret = workspace.add_channel("ops", url=new.url)["secret"]
        deliver_due(workspace.store)
        before = queued(workspace, "ops", summary="b")
        workspace.remove_channel("ops")
        after = queued(workspace, "ops", summary="c")
        deliver_due(workspace.store)
    assert [post.verified(secret)["summary"] for post in new.posts] == ["a"]
    assert [deliveries_of(workspace.store, key)[0]["status"] for key in (before, after)] == ["dropped", "dropped"]
    assert failing_channels(workspace.store, ["ops"]) == {"ops": "The channel has been removed."}
    assert (cli("channel", "list", "--json").json, list(workspace.home.glob("keys/*"))) == ([], [])


def test_a_channel_is_one_tenants(workspace, receiver, secret):
    queued(workspace, "ops")
    with Workspace(tenant="other") as other:
        deliver_due(other.store)
        with pytest.raises(BadInput, match=r"no channel 'ops'.*onrecord channel add"):
            require_channels(other.store, ["ops"])
    with pytest.raises(BadInput, match="Did you mean 'ops'"):
        require_channels(workspace.store, ["ops", "opps"])
    assert receiver.posts == []


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["ops"], "either a URL or"),
        (["ops", "--url", HOOK], "no URL of a channel"),
        (["ops", "--url", f"http:///{HOOK}"], "no URL of a channel"),
        (["ops", "--url", f"http://127.0.0.1:{HOOK}/"], "no URL of a channel"),
        (["ops", "--url", f"nothing://{HOOK}"], "no URL of a channel"),
        (["ops", "--url", f"https://x.webhook.office.com/{HOOK}"], "Workflows app"),
        ([f"http://127.0.0.1/{HOOK}", "--url", "ops"], "cannot be a URL"),
        (["ops", "--url-env", f"http://127.0.0.1/{HOOK}"], "not its value"),
        (["ops", "--url-env", "UNSET_URL"], "UNSET_URL is not set"),
        (["ops", "--url", "http://127.0.0.1/", "--secret-env", f"whsec_{HOOK}"], "not its value"),
        (["ops", "--url", "http://127.0.0.1/", "--secret-env", "SHORT"], "holds no signing secret"),
        (["ops", "--url", "http://127.0.0.1/", "--on", "alert.raised"], "under `notify`"),
    ],
)
def test_bad_input_is_refused_without_quoting_a_secret(workspace, monkeypatch, arguments, problem):
    monkeypatch.setenv("SHORT", HOOK)
    ran = cli("channel", "add", *arguments)
    assert (ran.code, problem in ran.err, HOOK in ran.err) == (2, True, False), ran.err
    assert workspace.list("channels") == []


def test_only_the_operator_adds_a_channel(workspace, receiver, secret, monkeypatch):
    with Serving() as serving:
        assert serving.client().post("/api/v1/channels", json={"name": "a", "url": receiver.url}).status_code == 405
        monkeypatch.setenv("ONRECORD_TOKEN", serving.token())
        monkeypatch.setenv("ONRECORD_URL", serving.url)
        for command in (["add", "a", "--url", receiver.url], ["test", "ops"], ["remove", "ops"], ["deliver"]):
            assert "own workspace" in cli("channel", *command).err
        assert [one["name"] for one in cli("channel", "list", "--json").json] == ["ops"]


def test_an_accepted_leaderboard_is_announced_with_its_versions(workspace, server, receiver):
    secret = workspace.add_channel("deploys", url=receiver.url, on=["leaderboard.accepted"])["secret"]
    workspace.add_channel("ops", url=receiver.url)
    experiment = workspace.run(definition(server))
    board, [candidate] = experiment["leaderboard"]["id"], experiment["candidates"]
    workspace.review(board, accept=False, reason="Not yet")
    assert receiver.posts == []

    review = workspace.review(board, accept=True, reason="Maria Vance agrees")
    [post] = receiver.posts
    data = post.verified(secret)["data"]
    assert (data["leaderboard_id"], data["review_id"], data["experiment_id"]) == (board, review["id"], experiment["id"])
    assert data["recommended"]["candidate_id"] == candidate["id"]
    versions = {(pin["kind"], pin["name"], pin["version"]) for pin in data["recommended"]["versions"]}
    assert versions >= {("prompt", "A", 1), ("model", "m", 1)}
    assert b"Vance" not in post.body
    assert workspace.list("registrations") == []

    receiver.script = lambda post: 503
    ran = cli("review", board, "--accept", "--reason", "Again")
    assert (ran.code, "deploys has not been told yet" in ran.err) == (0, True)
