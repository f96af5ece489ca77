"""Calls through the official packages."""

import asyncio
import gzip
import inspect

import pytest

from tests.support.apps import load_app, newest, register_model, replay_newest
from tests.support.kit import all_bytes
from tests.support.model_server import Raw, answer, error, render

APP = """
import {package}

client = {package}.{client}(base_url="{url}", api_key=os.environ["MY_KEY"], http_client=onrecord.{http}())
chat = {{"model": "m", "messages": [{{"role": "user", "content": "q1"}}]}}

@onrecord.workflow(decision="verdict")
{define} decide():
    return {{"verdict": {call}}}
"""
KEY = "sk-test-4f9a8b7c6d5e"
CHAT = "client.chat.completions.create(**chat).choices[0].message.content"
CHUNKS = "client.chat.completions.create(**chat, stream=True{})"
STREAM = f"''.join(c.choices[0].delta.content or '' for c in {CHUNKS} if c.choices)"
EVENTS = "await client.responses.create(model='m', input='q1', stream=True)"


@pytest.fixture
def call(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)

    def call(expression, client="OpenAI"):
        package, is_async = client.removeprefix("Async").lower(), client.startswith("Async")
        url = server.url if package == "openai" else server.url.removesuffix("/v1")
        kind = (
            {"http": "async_http_client", "define": "async def"}
            if is_async
            else {"http": "http_client", "define": "def"}
        )
        returned = load_app(APP.format(package=package, client=client, url=url, call=expression, **kind)).decide()
        return (asyncio.run(returned) if inspect.iscoroutine(returned) else returned)["verdict"]

    return call


@pytest.mark.parametrize(
    ("client", "expression"),
    [
        ("OpenAI", CHAT),
        ("OpenAI", STREAM.format(", stream_options={'include_usage': True}")),
        ("OpenAI", "client.responses.create(model='m', input='q1').output_text"),
        (
            "AsyncOpenAI",
            f"''.join([getattr(e, 'delta', '') async for e in {EVENTS}])",
        ),
        ("Anthropic", "client.messages.stream(**chat, max_tokens=9).__enter__().get_final_text()"),
        ("AsyncAnthropic", "(await client.messages.create(**chat, max_tokens=9)).content[0].text"),
    ],
)
def test_a_call_is_recorded_and_replayed(workspace, server, call, client, expression):
    assert call(expression, client) == "a1"
    execution = newest(workspace)
    [step] = execution["steps"]
    assert (step["request"], step["text"], execution["usage"]["input_tokens"]) == (server.requests[0].body, "a1", 10)
    assert execution["replayable"], execution["lacking"]
    replay = replay_newest(workspace)
    assert (replay["result"], replay["changed_conditions"]) == ("reproduced", [])
    first, second = server.requests
    assert (second.raw, second.path, second.headers["authorization"]) == (
        first.raw,
        first.path,
        first.headers["authorization"],
    )
    assert KEY.encode() not in all_bytes(workspace.home)


def test_embeddings_and_parallel_tool_calls_play_back(workspace, server, call):
    server.script = lambda request: answer("", tool_calls=[{"name": name, "arguments": {}} for name in "ab"])
    embedding = "len(client.embeddings.create(model='e', input='x').data)"
    tools = "[c.function.name for c in client.chat.completions.create(**chat).choices[0].message.tool_calls]"
    assert call(f"[{embedding}, {tools}]") == [1, ["a", "b"]]
    assert (replay_newest(workspace, playback=True)["result"], len(server.requests)) == ("reproduced", 2)


def test_a_stream_without_usage_has_unknown_cost_and_a_cut_one_is_marked(workspace, server, call):
    register_model(workspace, server, price={"input": 2, "output": 8})
    server.script = lambda request: answer("a1", usage=None)
    call(STREAM.format(""))
    assert (newest(workspace)["usage"], newest(workspace)["cost_usd"], newest(workspace)["replayable"]) == (
        None,
        None,
        True,
    )

    def cut(request):
        whole = render(request, answer("a1 and more"))
        return Raw(200, "\n\n".join(whole.body.split("\n\n")[:2]) + "\n\n", whole.headers)

    server.script = cut
    call(STREAM.format(""))
    assert (newest(workspace)["steps"][0]["cause"], replay_newest(workspace)["result"]) == (
        "cut_stream",
        "not_replayable",
    )


def test_the_clients_own_retries_and_compression_are_no_difference(workspace, server, call):
    register_model(workspace, server, price={"input": 2, "output": 8})

    def busy_then_zipped(request):
        if len(server.requests) == 1:
            return error(429, "Busy.", headers={"retry-after-ms": "1"})
        return Raw(200, gzip.compress(render(request, answer("a1")).body.encode()), {"content-encoding": "gzip"})

    server.script = busy_then_zipped
    call(CHAT)
    execution = newest(workspace)
    assert ([step["status"] for step in execution["steps"]], execution["cost_usd"]) == ([429, 200], 0.00006)
    assert replay_newest(workspace)["comparison"]["first_differing_step"] is None


def test_an_agents_fresh_call_ids_are_no_cause(workspace, server, call):
    issued = "client.chat.completions.create(**chat).choices[0].message.tool_calls[0].id"
    message = f"{{'role': 'tool', 'content': 'ok', 'tool_call_id': {issued}}}"

    def agent(last):
        def script(request):
            if request.prompt == "ok":
                return last
            body = render(request, answer(None, tool_calls=[{"name": "a", "arguments": {}}])).body
            return Raw(200, body.replace('"call_', f'"call_{len(server.requests)}'))

        return script

    server.script = agent("deny")
    call(CHAT.replace("**chat", f"model='m', messages=[{message}]"))
    server.script = agent("approve")
    assert replay_newest(workspace)["causes"] == ["model"]
    assert server.requests[1].raw == server.requests[3].raw
