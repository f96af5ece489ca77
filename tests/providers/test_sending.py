import asyncio
import json
import os
import threading
from dataclasses import replace

import httpx2
import pytest

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES
from onrecord.providers import Connections, freeze_model
from onrecord.providers.proxies import proxy_for
from tests.support.model_server import DROP, ModelServer, Raw, Request, answer, error, render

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


@pytest.mark.parametrize("variable", ["https_proxy", "ALL_PROXY"])
@pytest.mark.parametrize(
    "exempt",
    [
        *("", "*", "a.example,*", "corp.example", ".corp.example", "*.corp.example", "CORP.example", "orp.example"),
        *("10.0.0.0/8", "10.1.2.3", "10.1.2.0/31, 192.168.0.0/16", "fd00::/8", "fd00::1", "[fd00::1]", "10.0.0.0/99"),
        *("corp.example:8443", "https://corp.example", "http://corp.example", "[fd00::1]:8443", "10.1.2.3:8443"),
    ],
)
def test_the_route_is_the_one_that_the_vendors_client_takes(monkeypatch, variable, exempt):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(variable, "http://proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    hosts = ["corp.example", "llm.corp.example", "corp.example.org", "10.1.2.3", "11.1.2.3", "[fd00::1]"]
    urls = [f"https://{host}{port}/v1" for host in hosts for port in ("", ":8443")]
    with httpx2.Client(verify=False) as client:  # it sends nothing
        theirs = {url: client._transport_for_url(httpx2.URL(url)) is not client._transport for url in urls}
    assert {url: proxy_for(url) is not None for url in urls} == theirs


def test_all_proxy_carries_a_call_and_a_socks_proxy_is_not_passed_by(server, ask, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    far = Model(provider="openai", model="m", base_url="http://models.invalid/v1")
    monkeypatch.setenv("ALL_PROXY", server.origin)
    assert (ask(far).text, server.requests[0].path) == ("Hello", "http://models.invalid/v1/chat/completions")
    monkeypatch.setenv("ALL_PROXY", server.origin.replace("http", "socks5"))
    assert "SOCKS" in ask(far).error and len(server.requests) == 1


def in_background(server, *polls):
    """Has the server queue a response, and give these to the polls for it. The last is given from then on."""
    queued = Raw(200, json.dumps({"id": "resp_1", "object": "response", "status": "queued", "output": []}))
    made = render(Request("/v1/responses", {}, b"", {"model": "m"}), answer("Paris"))
    left = [{"queued": queued, "made": made}.get(poll) if isinstance(poll, str) else poll for poll in polls]
    server.script = lambda request: queued if request.method == "POST" else left.pop(0) if left[1:] else left[0]
    return Model(provider="openai", api="responses", model="m", base_url=server.url + "?v=1", headers={"x-team": "a"})


def test_a_background_response_is_polled_for_through_failed_polls(server, ask):
    reply = ask(in_background(server, "queued", error(503, "Busy."), "made"), background=True)
    assert (reply.text, reply.usage.output_tokens) == ("Paris", 5)
    sent = [(request.method, request.path, request.headers["x-team"]) for request in server.requests]
    assert sent == [("POST", "/v1/responses?v=1", "a"), *[("GET", "/v1/responses/resp_1?v=1", "a")] * 3]
    assert reply.latency_ms > 300  # the waits between the polls


def test_a_background_response_that_fails_is_read_and_one_that_takes_too_long_is_cancelled(server, ask):
    failed = {"id": "resp_1", "status": "failed", "output": [], "error": {"code": "image_too_large", "message": "Big."}}
    assert ask(in_background(server, Raw(200, json.dumps(failed))), background=True).cause == "bad_request"
    assert ask(in_background(server, "queued"), timeout_s=2, background=True).cause == "timeout"
    assert (server.requests[-1].method, server.requests[-1].path) == ("POST", "/v1/responses/resp_1/cancel?v=1")


def test_headers_are_sent_and_one_from_the_environment_is_a_secret(server, ask, monkeypatch):
    headers = {"X-Team": "claims-team", "Gateway": {"env": "GATEWAY"}, "Anthropic-Version": "2023-06-01"}
    model = freeze_model(Model(provider="anthropic", model="m", base_url=server.url, headers=headers))
    assert (ask(model, max_tokens=1).cause, server.requests) == ("bad_key", [])
    monkeypatch.setenv("GATEWAY", "Bearer pass-4711-word")
    server.script = lambda request: error(400, f"{request.headers['X-Team']} sent pass-4711-word")
    reply = ask(model, max_tokens=1)
    sent = server.requests[0].headers
    assert (sent["Gateway"], sent.get_all("anthropic-version")) == ("Bearer pass-4711-word", ["2023-06-01"])
    assert reply.error == "claims-team sent [redacted]" and "4711" not in repr((reply, model.model_dump()))


@pytest.mark.parametrize(
    ("headers", "problem"),
    [
        ({"api-key": "0123456789abcdef"}, "holds a secret"),
        ({"Helicone-Auth": "Bearer 0123456789abcdef"}, "holds a secret"),
        ({"x-note": "AIza0123456789abcdef0123456789abcdef012"}, "holds a secret"),
        ({"api-key": {"env": "0123456789abcdef0123456789abcdef"}}, "not a key"),
        ({"Authorization": "Bearer ${MY_KEY}"}, "no variable filled in"),
        ({"x-team": "a\r\nHost: b"}, "line break"),
        ({"Host": "elsewhere"}, "cannot set"),
        ({"a b": "c"}, "not a header's"),
    ],
)
def test_headers_that_cannot_be_stored_or_sent_are_refused(headers, problem):
    with pytest.raises(BadInput, match=problem) as refusal:
        freeze_model(Model(provider="openai", model="m", headers=headers))
    assert "0123456789" not in str(refusal.value)


def test_a_model_without_the_newer_settings_is_stored_as_it_always_was():
    stored = freeze_model(Model(provider="openai", model="m", api="chat")).model_dump(exclude_none=True)
    assert stored == {"provider": "openai", "model": "m", "params": {}}
