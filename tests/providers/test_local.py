import json
import os
import re
import subprocess
import sys

import pytest

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.providers import check_ready, concurrency_limit, freeze_model, read_reply, weights
from tests.support.needs import need_model

QUESTION = "The excess for a water claim is $450.\n\nWhat is the excess for a water claim?"
STORY = "Write a long story about a dog."


def local(name):
    return freeze_model(Model(provider="local", model=str(name)))


@pytest.fixture(scope="module")
def t5():
    need_model("google/flan-t5-small")
    return local("google/flan-t5-small")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    return tmp_path


def test_an_answer_names_its_weights_and_reads_back(t5, ask):
    check_ready(t5)
    reply = ask(t5, QUESTION, max_tokens=16)
    assert re.fullmatch("[0-9a-f]{40}", t5.revision)
    assert (reply.text, reply.cut_off, reply.served_model) == ("$450", False, f"{t5.model}@{t5.revision}")
    again = read_reply("chat", 200, {}, reply.response.encode())
    assert (again.text, again.usage) == (reply.text, reply.usage)
    assert concurrency_limit(t5) == 1


def test_the_token_limit_and_stop_end_an_answer(t5, ask):
    cut = ask(t5, STORY, max_tokens=6)
    assert (cut.outcome, cut.cut_off, cut.usage.output_tokens) == ("answered", True, 6)
    stop = cut.text[-3:]
    stopped = ask(t5, STORY, max_tokens=30, stop=stop)
    assert (stopped.text, stopped.cut_off) == (cut.text.partition(stop)[0], False)
    assert stopped.usage.output_tokens <= 6


def test_decoding_is_greedy_unless_declared_and_a_seed_repeats(t5, ask):
    def text(**params):
        return ask(t5, STORY, max_tokens=8, **params).text

    assert text(seed=1) == text(seed=2) == text(temperature=0)
    assert text(temperature=1, seed=1) == text(top_p=1, seed=1) != text(temperature=1, seed=2)


@pytest.mark.parametrize(("prompt", "message"), [("word " * 600, "at most 512"), ("\ud83d", "surrogate")])
def test_a_prompt_that_cannot_be_read_whole_fails(t5, ask, prompt, message):
    reply = ask(t5, prompt)
    assert (reply.outcome, reply.cause) == ("failed", "bad_request")
    assert message in reply.error


def test_a_timeout_stops_generation(t5, ask):
    assert ask(t5, STORY, timeout_s=0).cause == "timeout"


def test_a_chat_model_uses_its_template_and_prints_nothing(ask, capfd):
    need_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    smol = local("HuggingFaceTB/SmolLM2-135M-Instruct")
    capfd.readouterr()
    reply = ask(smol, "What is the capital of France?", max_tokens=8)
    assert (reply.text, reply.usage.input_tokens) == ("The capital of France is Paris.", 37)
    assert not reply.cut_off
    assert capfd.readouterr() == ("", "")


def test_a_folders_own_generation_settings_are_not_applied(t5, ask, tmp_path):
    for file in weights.fetch(t5.model, t5.revision).iterdir():
        if file.name == "generation_config.json":
            settings = json.loads(file.read_text()) | {"min_new_tokens": 9, "num_beams": 2}
            (tmp_path / file.name).write_text(json.dumps(settings))
        else:
            (tmp_path / file.name).symlink_to(file)
    assert ask(local(tmp_path), QUESTION, max_tokens=16).text == "$450"


def test_a_folder_is_pinned_by_its_files(folder, monkeypatch):
    monkeypatch.chdir(folder)
    frozen = local(".")
    assert (frozen.model, frozen.revision[:7]) == (str(folder), "sha256:")
    (folder / ".DS_Store").write_text("hidden files do not count")
    assert weights.fetch(frozen.model, frozen.revision) == folder
    (folder / "model.safetensors").write_bytes(b"other weights")
    pytest.importorskip("torch")
    with pytest.raises(BadInput, match="not those of revision"):
        check_ready(frozen)


def test_a_missing_folder_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(BadInput, match=r"no config\.json"):
        local(tmp_path / "absent")


def test_weights_that_do_not_load_block(folder, ask):
    reply = ask(local(folder))
    assert (reply.outcome, reply.cause) == ("blocked", "unavailable")


def test_the_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(BadInput, match=r"Run: pip install .*\[local\]"):
        check_ready(local(folder))


def test_offline_only_cached_weights_are_found(t5):
    folder = weights.fetch(t5.model, t5.revision)
    code = f"""
from onrecord.providers.weights import fetch, resolve_revision
print(fetch({t5.model!r}, resolve_revision({t5.model!r})))
resolve_revision("nobody/nothing")
"""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert result.stdout == f"{folder}\n"
    assert re.search("BadInput: .*cannot be fetched.*an endpoint of your own in the model.s `base_url`", result.stderr)
