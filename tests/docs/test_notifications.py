"""The receiver and the payload in docs/notifications.md are those of real messages."""

import json

from onrecord.channels.addresses import new_secret
from tests.docs.test_manual import blocks
from tests.support.kit import definition
from tests.support.receivers import Receiver


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return shape(value[0]) if isinstance(value, list) else type(value)


def test_the_receiver_takes_the_documented_payload_once_and_refuses_another_secret(
    workspace, server, monkeypatch, capsys
):
    monkeypatch.setenv("SIGNING_SECRET", new_secret())
    exec(blocks("notifications.md", "python")[0], names := {"__name__": "receiver"})
    client = names["app"].test_client()
    with Receiver() as receiver:
        receiver.script = lambda post: client.post("/onrecord", data=post.body, headers=post.headers).status_code
        workspace.add_channel("deploys", url=receiver.url, secret_env="SIGNING_SECRET", on=["leaderboard.accepted"])
        workspace.review(workspace.run(definition(server))["leaderboard"]["id"], accept=True, reason="Clear")
        [post] = receiver.posts
        workspace.add_channel("stranger", url=receiver.url)
        assert "HTTP 401" in workspace.test_channel("stranger")["error"]
    assert receiver.script(post) == 204
    assert capsys.readouterr().out == f"leaderboard.accepted {post.json['summary']}\n"
    assert shape(post.json) == shape(json.loads(blocks("notifications.md", "json")[0]))
