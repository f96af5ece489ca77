"""What a person reads in Studio when a real model server, `transformers serve`, refuses or goes away."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from tests.studio.test_forms import settled, words
from tests.support.kit import wait_until
from tests.support.needs import need_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_ALONE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


@pytest.fixture
def model_server(tmp_path):
    need_model(MODEL)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port), "--max-model-len", "200"]
    log, environment = tmp_path / "serve.log", os.environ | _ALONE | {"OMP_NUM_THREADS": "1"}

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with log.open("w") as out, subprocess.Popen(command, env=environment, stdout=out, stderr=out) as process:
        try:
            wait_until(is_up, 400)
            yield process, f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def test_its_refusals_and_its_death_are_told_in_words(model_server, studio, workspace):
    (process, url), client = model_server, studio.client("editor")
    for name, model in (("smol", MODEL), ("misspelt", "smol-llm")):
        workspace.add_connection(name, provider="openai", model=model, base_url=url, params={"max_tokens": 2})
    rows = [{"question": text, "expected": "Paris"} for text in ("Capital of France?", "Why? " * 300, "Of Italy?")]
    candidates = [
        {"name": "sound", "prompt": "p", "model": "smol"},
        {"name": "misnamed", "prompt": "p", "model": "misspelt"},
        {"name": "odd", "prompt": "p", "model": "smol", "params": {"warmth": 1}},
    ]
    plan = {"name": "real", "dataset": {"rows": rows}, "prompts": {"p": "{{ question }}"}, "candidates": candidates}
    draft = workspace.draft(plan | {"evaluators": ["contains"], "max_attempts": 2})["id"]
    ended = words(settled(client, client.post(f"/experiments/{draft}/start")))
    failed = words(client.get(f"/experiments/{draft}/cases?only=failed"))
    sound = [case["answers"][0][0]["status"] for case in workspace.cases(draft)["items"]]
    assert sound == ["SUCCEEDED", "FAILED", "SUCCEEDED"]
    for page in (ended, failed):
        assert "smol-llm" in page and "Unexpected fields in the request" in page and "warmth" in page
        assert "the model takes at most 200" in page and "Why? Why?" in page

    process.kill()
    process.wait()
    again = workspace.follow_up(draft, remove=["misnamed", "odd"])["id"]
    paused = words(settled(client, client.post(f"/experiments/{again}/start", data={"reuse": "no"})))
    assert "It stopped before the end" in paused and "is not answering" in paused and "Retry" in paused
    for page in (ended, failed, paused):
        assert not any(word in page for word in ("bad_request", "unknown_model", "unreachable", "Traceback"))
