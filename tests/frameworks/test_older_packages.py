"""Releases of the official packages from before httpx2, which `make frameworks` installs beside today's."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.apps import newest, replay_newest, write_app

APP = """
import anthropic, openai

assert (openai.__version__[:2], anthropic.__version__[:2]) == ("1.", "0.")
chat = {"model": "m", "messages": [{"role": "user", "content": "q1"}]}

@onrecord.workflow
def decide():
    with anthropic.Anthropic().messages.stream(**chat, max_tokens=9) as stream:
        said = [stream.get_final_text()]
    for client in (openai.OpenAI(), openai.OpenAI(http_client=onrecord.http_client())):
        said.append(client.chat.completions.create(**chat).choices[0].message.content)
    return said
"""


def test_their_calls_are_recorded_and_replayed(workspace, server, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(sys.prefix, "older")), prepend=os.pathsep)
    write_app(APP)
    subprocess.run([sys.executable, "-c", "import app; app.decide()"], check=True)
    assert [step["text"] for step in newest(workspace)["steps"]] == ["a1"] * 3
    assert (replay_newest(workspace)["output_changed"], len(server.requests)) == (False, 6)
