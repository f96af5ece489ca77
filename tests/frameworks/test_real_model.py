"""An agent on a real model, which `transformers serve` runs on loopback."""

import os
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.apps import load_app, newest
from tests.support.needs import lacking, need_model
from tests.support.postgres import free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The main environment has it, so that torch is installed once.
TRANSFORMERS = Path(os.environ.get("TRANSFORMERS") or Path(__file__).parents[2] / ".venv/bin/transformers").absolute()
AGENT = f"""
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

model = ChatOpenAI(model={MODEL!r}, temperature=0, max_tokens=12)

@onrecord.tool(read_only=True)
def search(query):
    return Path("rules.txt").read_text()

def plan(state):
    return {{"messages": [model.invoke(state["messages"])]}}

def look_up(state):
    return {{"messages": [("user", search(state["messages"][-1].content) + " So is it covered?")]}}

def answer(state):
    return {{"messages": [("assistant", "".join(chunk.content for chunk in model.stream(state["messages"])))]}}

agent = StateGraph(MessagesState).add_sequence([plan, look_up, answer]).add_edge(START, "plan").compile()

@onrecord.workflow
def decide(question):
    return agent.invoke({{"messages": [("user", question)]}})["messages"][-1].content
"""


@pytest.fixture
def real_model(monkeypatch):
    if not TRANSFORMERS.exists():
        lacking(f"{TRANSFORMERS} is not installed")
    need_model(MODEL)
    port = free_port()
    command = [TRANSFORMERS, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(command, env=os.environ | offline, start_new_session=True) as serving:
        try:
            while not is_up(port):
                assert serving.poll() is None, "the model's server ended"
                time.sleep(0.5)
            for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
                monkeypatch.setenv(name, f"http://127.0.0.1:{port}/v1")
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(serving.pid, signal.SIGKILL)  # the model runs in a child of the server


def is_up(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True


def test_an_agent_is_recorded_replayed_and_backtested(workspace, real_model):
    Path("rules.txt").write_text("Floods are not covered.")
    said = load_app(AGENT).decide("What should I search for to learn if a flood is covered?")
    execution = newest(workspace)
    assert [step["kind"] for step in execution["steps"]] == ["model", "tool", "model"]
    assert said.strip() and said == execution["steps"][2]["text"] and execution["steps"][0]["usage"]["output_tokens"]

    Path("rules.txt").unlink()
    for playback in (True, False):
        replay = workspace.replay(execution["id"], reason="test", playback=playback)
        sources = {step["source"] for step in workspace.show(replay["produced_execution_id"])["steps"][::2]}
        assert (replay["output_changed"], sources) == (False, {"recorded" if playback else "live"}), replay
    assert workspace.backtest(execution["id"])["backtest"]["same"] == 1
