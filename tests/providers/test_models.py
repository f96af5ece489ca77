import subprocess
import sys

import pytest

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.providers import api_for, build_request, check_ready, concurrency_limit, freeze_model, url_of
from onrecord.providers.hosted import OpenAI

SECRET = "4f9a1c77d2e0b3a65c8d9e1f"
USER = {"role": "user", "content": "Hello"}


def model(**settings):
    return Model(**{"provider": "openai", "model": "m"} | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"provider": "antropic"}, "Did you mean 'anthropic'"),
        ({"model": " "}, "model's name"),
        ({"base_url": "localhost:8000"}, "http or https"),
        ({"base_url": "file:///v1"}, "http or https"),
        ({"base_url": "http://a.example:port/v1"}, "http or https"),
        ({"base_url": "http://a..example/v1"}, "http or https"),
        ({"base_url": f"https://me:{SECRET}@a.example/v1"}, "password"),
        ({"base_url": f"https://a.example/v1?api-key={SECRET}"}, "holds a key"),
        ({"base_url": f"https://a.example/{SECRET}/v1", "api_key_env": "MY_KEY"}, "holds a key"),
        ({"base_url": "https://a.example/v1/chat/completions/"}, "ends in /chat/completions"),
        ({"api_key_env": f"sk-{SECRET}"}, "variable's name"),
        ({"api_key_env": f"gsk_{SECRET}"}, "variable's name"),
        ({"params": {"api_key": SECRET}}, "holds a secret"),
        ({"params": {"extra_headers": {"Authorization": SECRET}}}, "holds a secret"),
        ({"params": {"user": f"sk-{SECRET}"}}, "holds a secret"),
        ({"params": {"user": [SECRET]}, "api_key_env": "MY_KEY"}, "holds a secret"),
        ({"params": {"model": "other"}}, "cannot set `model`"),
        ({"revision": "main"}, "local model"),
        ({"provider": "local", "base_url": "http://127.0.0.1/v1"}, "provider: openai"),
        ({"provider": "local", "params": {"temprature": 0}}, "Did you mean 'temperature'"),
        ({"provider": "local", "params": {"max_tokens": True}}, "whole number"),
    ],
)
def test_bad_settings_are_refused_without_an_echo(monkeypatch, settings, message):
    monkeypatch.setenv("MY_KEY", SECRET)
    with pytest.raises(BadInput, match=message) as refusal:
        freeze_model(model(**settings))
    assert SECRET not in str(refusal.value)


def test_ordinary_settings_are_frozen_as_they_are():
    schema = {"properties": {"password": {"type": "string"}}}
    declared = model(
        base_url="https://a.example/v1?api-version=2",
        api_key_env="AZURE_OPENAI_KEY_2",
        params={"max_tokens": 9, "prompt_cache_key": "task-based-routing-2026-03", "response_format": schema},
    )
    assert freeze_model(declared) == declared


@pytest.mark.parametrize(
    ("provider", "base_url", "url"),
    [
        ("openai", None, "https://api.openai.com/v1/chat/completions"),
        ("openai", "http://a.example/v1/?v=2", "http://a.example/v1/chat/completions?v=2"),
        ("anthropic", None, "https://api.anthropic.com/v1/messages"),
        ("anthropic", "http://a.example", "http://a.example/v1/messages"),
        ("anthropic", "http://a.example/v1", "http://a.example/v1/messages"),
        ("local", None, None),
    ],
)
def test_url(monkeypatch, provider, base_url, url):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://elsewhere.example/v1")
    assert url_of(model(provider=provider, base_url=base_url)) == url


@pytest.mark.parametrize(
    ("base_url", "variable"),
    [
        (None, "OPENAI_API_KEY"),
        ("https://API.openai.com:443/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com:8443/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://a.example/api.openai.com", None),
    ],
)
def test_the_vendors_key_is_for_the_vendors_address(base_url, variable):
    assert OpenAI().key_env(model(base_url=base_url)) == variable


@pytest.mark.parametrize(("key", "message"), [("", "is not set"), (f"{SECRET}\n", "line break"), ("é", "ASCII")])
def test_an_unusable_key_is_found_before_any_call(monkeypatch, key, message):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    with pytest.raises(BadInput, match=f"ANTHROPIC_API_KEY.*{message}") as refusal:
        check_ready(model(provider="anthropic"))
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("provider", ["openai", "local"])
def test_only_the_given_params_are_sent(provider):
    declared = model(provider=provider, params={"temperature": 1})
    assert build_request(declared, [USER], {"seed": 1}) == {"model": "m", "messages": [USER], "seed": 1}


def test_a_candidates_params_are_checked_too():
    with pytest.raises(BadInput, match="cannot set `messages`"):
        build_request(model(), [USER], {"messages": []})


def test_anthropic_takes_system_messages_apart():
    claude = model(provider="anthropic")
    messages = [{"role": "system", "content": "A"}, {"role": "system", "content": "B"}, USER]
    system = [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]
    body = build_request(claude, messages, {"max_tokens": 9})
    assert body == {"model": "m", "messages": [USER], "max_tokens": 9, "system": system}
    with pytest.raises(BadInput, match="max_tokens"):
        build_request(claude, messages, {})
    with pytest.raises(BadInput, match="Keep one"):
        build_request(claude, messages, {"max_tokens": 9, "system": "C"})


PLUGIN = """
import os
from onrecord.domain.calls import Reply

class Parrot:
    api = "chat"
    concurrency_limit = 3

    def url(self, model): return None
    def freeze(self, model): return model
    def check_ready(self, model): pass
    def build_request(self, model, messages, params): return {"model": model.model}

    async def send(self, model, body, timeout_s, transport):
        said = body.decode() + os.environ[model.api_key_env]
        return Reply("answered", text=said, response=said)
"""


def test_a_provider_from_another_package(tmp_path, monkeypatch, ask):
    (tmp_path / "parrot_provider.py").write_text(PLUGIN)
    (info := tmp_path / "parrot-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[onrecord.providers]\nparrot = parrot_provider:Parrot\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MY_KEY", SECRET)
    parrot = freeze_model(model(provider="parrot", api_key_env="MY_KEY"))
    assert (api_for(parrot), concurrency_limit(parrot)) == ("chat", 3)
    reply = ask(parrot)
    assert reply.text == '{"model":"m"}[redacted]'
    assert SECRET not in repr(reply)


def test_importing_loads_no_heavy_package():
    heavy = {"aiohttp", "genai_prices", "huggingface_hub", "torch", "transformers"}
    code = f"import sys, onrecord.providers; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
