"""A reasoning model thinks differently each time, which is no change in what it answers."""

from pathlib import Path

import pytest

from tests.support.apps import load_app, newest, register_model, replay_newest
from tests.support.kit import cli

APP = """
@onrecord.workflow({options})
def decide(question, expected="deny"):
    said = onrecord.complete("m", question)
    return {{"verdict": said, "answer": said}}
"""


@pytest.mark.parametrize("options", ['decision="verdict"', 'evaluators=["exact_match"]'])
def test_only_the_answer_is_compared(workspace, server, options):
    register_model(workspace, server)
    server.script = lambda request: "<think>Approve? It was late.</think>\n\ndeny"
    load_app(APP.format(options=options)).decide("Covered?")
    assert newest(workspace)["output"]["answer"].startswith("<think>Approve?")

    server.script = lambda request: "It came after the deadline.</think>deny"
    replay = replay_newest(workspace)
    assert (replay["result"], replay["output_changed"]) == ("reproduced", False)
    assert "apart from the model's thinking" in replay["explanation"]
    Path("key.pem").write_text(cli("key").out)
    assert cli("export", replay["id"], "-o", "replay.zip").code == 0
    assert cli("verify", "replay.zip", "--key", "key.pem").code == 0

    server.script = lambda request: "<think>deny? No.</think>approve"
    assert replay_newest(workspace)["result"] == "diverged"


def test_two_thoughts_that_were_cut_off_are_not_the_same_decision(workspace, server):
    register_model(workspace, server)
    server.script = lambda request: "<think>I lean to deny"
    load_app(APP.format(options='decision="verdict"')).decide("Covered?")
    server.script = lambda request: "<think>I lean to approve"
    assert replay_newest(workspace)["result"] == "diverged"
