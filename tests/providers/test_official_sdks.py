"""The vendors' own packages are the oracle for what is sent, what is read and what is tried again."""

import anthropic
import openai
import pytest

from onrecord.domain.calls import Model
from onrecord.providers import api_of, read_reply
from tests.support.model_server import answer, error, render

USER = [{"role": "user", "content": 'Is "é" <b>?'}]
SYSTEM = [{"role": "system", "content": "Be brief."}]


@pytest.fixture
def gpt(server):
    with openai.OpenAI(base_url=server.url, api_key="test-key-123", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(server):
    base_url = server.url.removesuffix("/v1")
    with anthropic.Anthropic(base_url=base_url, api_key="test-key-123", max_retries=0) as client:
        yield client


@pytest.fixture
def model(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "test-key-123")
    return lambda provider: Model(provider=provider, model="m", base_url=server.url, api_key_env="MY_KEY")


def our_reading(server):
    request = server.requests[-1]
    reply = read_reply(api_of(request.path), 200, {}, render(request, server.script(request)).body.encode())
    assert reply.outcome == "answered"
    return reply.text, reply.served_model, reply.usage.input_tokens, reply.usage.output_tokens


def test_the_openai_request_is_the_sdks(server, gpt, model, ask):
    gpt.chat.completions.create(model="m", messages=SYSTEM + USER, temperature=0)
    ask(model("openai"), SYSTEM + USER, temperature=0)
    theirs, ours = server.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for name in ("Authorization", "Content-Type"):
        assert ours.headers[name] == theirs.headers[name]


def test_the_anthropic_request_is_the_sdks(server, claude, model, ask):
    claude.messages.create(model="m", system="Be brief.", messages=USER, max_tokens=9)
    ask(model("anthropic"), SYSTEM + USER, max_tokens=9)
    theirs, ours = server.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for name in ("Authorization", "x-api-key", "anthropic-version", "Content-Type"):
        assert ours.headers[name] == theirs.headers[name]


@pytest.mark.parametrize("stream", [False, True])
def test_each_api_reads_as_the_sdks_read_it(server, gpt, claude, stream):
    server.script = lambda request: answer("Paris, é", model="m-1", usage=(12, 3))
    expected = "Paris, é", "m-1", 12, 3

    def call(resource, final, **request):
        if not stream:
            return resource.create(model="m", **request)
        with resource.stream(model="m", **request) as events:
            return getattr(events, final)()

    got = call(gpt.chat.completions, "get_final_completion", messages=USER)
    theirs = got.choices[0].message.content, got.model, got.usage.prompt_tokens, got.usage.completion_tokens
    assert our_reading(server) == theirs == expected

    got = call(gpt.responses, "get_final_response", input="Hello")
    theirs = got.output_text, got.model, got.usage.input_tokens, got.usage.output_tokens
    assert our_reading(server) == theirs == expected

    got = call(claude.messages, "get_final_message", messages=USER, max_tokens=9)
    theirs = got.content[0].text, got.model, got.usage.input_tokens, got.usage.output_tokens
    assert our_reading(server) == theirs == expected


def test_embeddings(server, gpt):
    server.script = lambda request: answer("abc")
    got = gpt.embeddings.create(model="m", input=["a", "b"])
    assert [item.embedding for item in got.data] == [[3, 0], [3, 1]]
    assert our_reading(server) == (None, got.model, got.usage.prompt_tokens, 0)


@pytest.mark.parametrize("status", [400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 500, 502, 503, 504, 529])
def test_transient_is_what_the_sdks_try_again(server, gpt, claude, model, ask, status):
    server.script = lambda request: error(status, "No.", headers={"retry-after-ms": "1"})
    tries = 2 if ask(model("openai")).outcome == "transient" else 1
    with pytest.raises(openai.APIStatusError):
        gpt.with_options(max_retries=1).chat.completions.create(model="m", messages=USER)
    assert len(server.requests) == 1 + tries
    with pytest.raises(anthropic.APIStatusError):
        claude.with_options(max_retries=1).messages.create(model="m", messages=USER, max_tokens=9)
    assert len(server.requests) == 1 + 2 * tries
