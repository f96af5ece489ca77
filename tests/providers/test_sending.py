import asyncio
import threading
from dataclasses import replace

import pytest

from onrecord.domain.calls import Model
from onrecord.domain.limits import MAX_VALUE_BYTES
from onrecord.providers import Connections
from onrecord.providers.transport import proxy_for
from tests.support.model_server import DROP, ModelServer, Raw, answer, error, render

BODY = b'{"model": "m",  "messages": [{"role": "user", "content": "Hello"}], "top_p": 0.50}'


def at(url, **settings):
    return Model(**{"provider": "openai", "model": "m", "base_url": url} | settings)


def test_the_body_goes_byte_for_byte_and_no_cookie_comes_back(server):
    server.script = lambda request: replace(render(request, answer("Hi")), headers={"Set-Cookie": "a=b"})
    model = at(server.url.replace("127.0.0.1", "localhost"))  # cookies from an IP address are never kept

    async def twice():
        async with Connections() as connections:
            return [await connections.send(model, BODY, 60) for _ in range(2)]

    reply, _ = asyncio.run(twice())
    assert (reply.outcome, reply.text, reply.status) == ("answered", "Hi", 200)
    assert reply.latency_ms is not None
    assert [(request.raw, request.headers["Cookie"]) for request in server.requests] == [(BODY, None)] * 2


def test_connections_are_not_limited(server):
    all_in_flight = threading.Barrier(120)
    server.script = lambda request: str(all_in_flight.wait(60))

    async def together():
        async with Connections() as connections:
            return await asyncio.gather(*(connections.send(at(server.url), BODY, 60) for _ in range(120)))

    assert {reply.text for reply in asyncio.run(together())} == {str(number) for number in range(120)}


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_environment_adds_no_credential_and_no_detour(server, ask, monkeypatch, tmp_path, provider):
    (tmp_path / "netrc").write_text("default login me password hunter2hunter2\n")
    with ModelServer() as elsewhere:
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
            monkeypatch.setenv(name, "vendor-key-123")
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "http_proxy"):
            monkeypatch.setenv(name, elsewhere.url)
        assert ask(at(server.url, provider=provider), max_tokens=9).text == "Hello"
    assert not {"authorization", "x-api-key"} & {name.lower() for name in server.requests[0].headers}
    assert elsewhere.requests == []


def test_an_echoed_key_is_redacted(server, ask, monkeypatch):
    monkeypatch.setenv("MY_KEY", "test-key-123")
    server.script = lambda request: error(401, f"Wrong: {request.headers['Authorization']}")
    reply = ask(at(server.url, api_key_env="MY_KEY"))
    assert (reply.outcome, reply.cause, reply.error) == ("blocked", "bad_key", "Wrong: Bearer [redacted]")
    assert "test-key-123" not in repr(reply)


def test_a_missing_key_blocks_without_a_call(server, ask):
    reply = ask(at(server.url, api_key_env="NEVER_SET"))
    assert (reply.outcome, reply.cause, server.requests) == ("blocked", "bad_key", [])


def test_a_redirect_is_not_followed(server, ask):
    server.script = lambda request: Raw(307, "", {"Location": f"{server.url}/moved/chat/completions"})
    reply = ask(at(server.url))
    assert (reply.outcome, reply.status, len(server.requests)) == ("failed", 307, 1)


def test_a_rate_limit_is_tried_once(server, ask):
    server.script = lambda request: error(429, "Slow down.", headers={"Retry-After": "3"})
    reply = ask(at(server.url))
    assert (reply.cause, reply.retry_after_s, len(server.requests)) == ("rate_limit", 3, 1)


def test_a_stopped_server_is_unreachable(ask):
    with ModelServer() as server:
        pass
    reply = ask(at(server.url))
    assert (reply.outcome, reply.cause) == ("transient", "unreachable")
    assert server.url in reply.error


def test_a_silent_server_times_out(server, ask):
    released = threading.Event()
    server.script = lambda request: str(released.wait())
    reply = ask(at(server.url), timeout_s=0.05)
    released.set()
    assert (reply.outcome, reply.cause, reply.error) == ("transient", "timeout", "No answer within 0.05 s.")


@pytest.mark.parametrize(
    "response",
    [
        DROP,
        Raw(200, '{"choi', {"Content-Length": 99}),
        Raw(200, "not gzip", {"Content-Encoding": "gzip"}),
        Raw("not a status", ""),
    ],
)
def test_a_broken_exchange_is_transient(server, ask, response):
    server.script = lambda request: response
    reply = ask(at(server.url))
    assert (reply.outcome, reply.cause, len(server.requests)) == ("transient", "bad_response", 1)


def test_a_connection_lost_within_a_stream_keeps_the_text(server, ask):
    event = 'data: {"choices": [{"delta": {"content": "Pa"}}]}\n\n'
    server.script = lambda request: Raw(200, event, {"Content-Length": 999})
    reply = ask(at(server.url), stream=True)
    assert (reply.cause, reply.text) == ("cut_stream", "Pa")


def test_a_huge_response_is_not_kept(server, ask):
    server.script = lambda request: "a" * MAX_VALUE_BYTES
    reply = ask(at(server.url))
    assert (reply.cause, reply.response) == ("bad_response", None)
    assert "16 MiB" in reply.error


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://models.example/v1", "http://proxy.example:3128"),
        ("https://inside.example/v1", None),
        ("https://localhost:8000/v1", None),
        ("https://127.0.0.2/v1", None),
        ("https://[::1]:8000/v1", None),
    ],
)
def test_the_proxy_serves_all_but_loopback_and_no_proxy(monkeypatch, url, proxy):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "inside.example")
    assert proxy_for(url) == proxy
