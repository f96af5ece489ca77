"""Gemini, Vertex AI, Bedrock and Azure, held against google-genai, boto3 and openai."""

import asyncio
import base64
import json
from datetime import UTC, datetime, timedelta

import boto3
import botocore.auth
import botocore.config
import openai
import pytest
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from google import genai
from google.oauth2.credentials import Credentials as GoogleCredentials

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.providers import Connections, Relayed, api_of, as_received, freeze_model, read_reply
from onrecord.providers.calling import step_of
from onrecord.providers.wire import ModelCall, model_call, with_model
from tests.support.model_server import Raw, answer, aws_stream, render

CLAUDE = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
PROFILE = "arn:aws:bedrock:eu-central-1:123456789012:application-inference-profile/abc123"
KEY_ID, SECRET, TOKEN = "AKIDEXAMPLE", "dummy/secret+0123456789", "dummy-session-0123456789"
HELLO = [{"role": "user", "content": [{"text": "Hello"}]}]
PNG = b"\x89PNG\r\n"
CALL = {"name": "look_up", "arguments": {"city": "Graz"}}
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {
        "role": "user",
        "content": [
            {"type": "text", "text": "Where is é?"},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}},
        ],
    },
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": key, "type": "function", "function": {"name": "look_up", "arguments": '{"city": "Graz"}'}}
            for key in "ab"
        ],
    },
    {"role": "tool", "tool_call_id": "a", "content": '{"country": "AT"}'},
    {"role": "tool", "tool_call_id": "b", "content": "Austria"},
]
TOOLS = {"tools": [{"toolSpec": {"name": "look_up", "inputSchema": {"json": {"type": "object"}}}}]}


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    settings = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN}
    settings |= {"AWS_REGION": "eu-central-1", "MY_KEY": "test-key-123"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def bedrock(server):
    once = botocore.config.Config(retries={"total_max_attempts": 1})
    client = boto3.Session().client("bedrock-runtime", "eu-central-1", endpoint_url=server.origin, config=once)
    yield client
    client.close()


@pytest.fixture
def google(server):
    with genai.Client(api_key="test-key-123", http_options={"base_url": server.origin}) as client:
        yield client


@pytest.fixture
def vertex(server):
    place = {"project": "p", "location": "europe-west4", "credentials": GoogleCredentials("test-token-123")}
    with genai.Client(vertexai=True, http_options={"base_url": server.origin}, **place) as client:
        yield client


def our_reply(server):
    request = server.requests[-1]
    sent = server.script(request)
    sent = sent if isinstance(sent, Raw) else render(request, sent)
    body = sent.body if isinstance(sent.body, bytes) else sent.body.encode()
    return read_reply(api_of(request.path), sent.status, sent.headers, body)


def recognised(server):
    return model_call("POST", server.origin + server.requests[-1].path, server.requests[-1].raw)


def send(model, body):
    async def once():
        async with Connections() as connections:
            return await connections.send(model, body, 60)

    return asyncio.run(once())


def is_signed_well(server, request):
    """Checks the signature as AWS does, from what arrived."""
    given = request.headers["Authorization"]
    names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    arrived = AWSRequest("POST", server.origin + request.path, {n: request.headers[n] for n in names}, request.raw)
    arrived.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = botocore.auth.SigV4Auth(Credentials(KEY_ID, SECRET, TOKEN), "bedrock", "eu-central-1")
    signature = signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived)
    age = datetime.now(UTC) - datetime.strptime(request.headers["X-Amz-Date"], "%Y%m%dT%H%M%S%z")
    return given.endswith(f"Signature={signature}") and abs(age) < timedelta(minutes=5)


def test_the_gemini_request_is_the_sdks(server, google, ask):
    call = {"function_call": {"name": "look_up", "args": {"city": "Graz"}}}
    results = [
        {"function_response": {"name": "look_up", "response": one}}
        for one in ({"country": "AT"}, {"output": "Austria"})
    ]
    contents = [
        {"role": "user", "parts": [{"text": "Where is é?"}, {"inline_data": {"mime_type": "image/png", "data": PNG}}]},
        {"role": "model", "parts": [call, call]},
        {"role": "user", "parts": results},
    ]
    config = {"system_instruction": "Be brief.", "temperature": 0, "max_output_tokens": 9, "stop_sequences": ["."]}
    google.models.generate_content(model="gemini-2.5-flash", contents=contents, config=config)
    model = Model(provider="gemini", model="gemini-2.5-flash", base_url=server.origin, api_key_env="MY_KEY")
    assert ask(model, CONVERSATION, temperature=0, max_tokens=9, stop=".").text == "Austria"
    theirs, ours = server.requests
    del theirs.body["systemInstruction"]["role"]  # which the API ignores
    path = theirs.path.replace("/v1beta/", "/v1/")  # the default of an older google-genai
    assert (ours.path, ours.body) == (path, json.loads(json.dumps(theirs.body).replace("mime_type", "mimeType")))
    assert ours.headers["x-goog-api-key"] == theirs.headers["x-goog-api-key"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", [CLAUDE, PROFILE])
def test_the_bedrock_request_is_boto3s(server, bedrock, ask, name, stream):
    calls = [{"toolUse": {"toolUseId": key, "name": "look_up", "input": {"city": "Graz"}}} for key in "ab"]
    results = {"a": '{"country": "AT"}', "b": "Austria"}
    messages = [
        {"role": "user", "content": [{"text": "Where is é?"}, {"image": {"format": "png", "source": {"bytes": PNG}}}]},
        {"role": "assistant", "content": calls},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": k, "content": [{"text": v}]}} for k, v in results.items()],
        },
    ]
    request = {"messages": messages, "system": [{"text": "Be brief."}], "toolConfig": TOOLS}
    call = bedrock.converse_stream if stream else bedrock.converse
    call(modelId=name, inferenceConfig={"maxTokens": 9, "temperature": 0}, **request)
    params = {"max_tokens": 9, "temperature": 0, "toolConfig": TOOLS, "stream": stream}
    model = Model(provider="bedrock", model=name, base_url=server.origin, params=params)
    assert ask(model, CONVERSATION, **params).text == "Austria"
    theirs, ours = server.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert is_signed_well(server, theirs) and is_signed_well(server, ours)
    assert recognised(server) == ModelCall("converse", name)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", ["google", "vertex"])
def test_gemini_reads_as_the_sdk_reads_it(server, request, client, stream):
    models = request.getfixturevalue(client).models
    counts = {"promptTokenCount": 12, "candidatesTokenCount": 3, "thoughtsTokenCount": 40, "cachedContentTokenCount": 8}
    server.script = lambda _: answer("Paris, é", model="gemini-x-001", usage=counts)
    asked = {"model": "gemini-x", "contents": "Hello"}
    got = list(models.generate_content_stream(**asked)) if stream else [models.generate_content(**asked)]
    reply, theirs = our_reply(server), got[-1].usage_metadata
    assert recognised(server) == ModelCall("gemini", "gemini-x")
    assert (reply.text, reply.served_model) == ("".join(one.text or "" for one in got), got[-1].model_version)
    assert vars(reply.usage) == {
        "input_tokens": theirs.prompt_token_count,
        "output_tokens": theirs.candidates_token_count + theirs.thoughts_token_count,
        "cached_input_tokens": theirs.cached_content_token_count,
        "cache_write_tokens": 0,
        "reasoning_tokens": theirs.thoughts_token_count,
    }


def test_a_stored_bedrock_stream_is_text_and_gives_boto3_the_same_bytes(server, bedrock):
    server.script = lambda _: answer("Paris,\né", tool_calls=[CALL], usage=(12, 3))
    events = list(bedrock.converse_stream(modelId=CLAUDE, messages=HELLO)["stream"])
    reply = our_reply(server)
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("Paris,\né", 12, 3)
    assert reply.response.isascii() and "\0" not in reply.response
    headers, body = as_received({"response": reply.response, "status": 200})
    assert body == render(server.requests[-1], server.script(None)).body
    server.script = lambda _: Raw(200, body, headers)
    assert list(bedrock.converse_stream(modelId=CLAUDE, messages=HELLO)["stream"]) == events


def test_a_secret_in_a_bedrock_stream_is_taken_out_and_the_stream_stays_sound(server, bedrock, ask):
    delta = {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": f"Yours is {TOKEN}"}}}
    server.script = lambda _: aws_stream([delta, {"messageStop": {"stopReason": "end_turn"}}])
    reply = ask(Model(provider="bedrock", model=CLAUDE, base_url=server.origin, params={"stream": True}))
    headers, body = as_received({"response": reply.response, "status": 200})
    server.script = lambda _: Raw(200, body, headers)
    first = next(iter(bedrock.converse_stream(modelId=CLAUDE, messages=HELLO)["stream"]))
    assert first["contentBlockDelta"]["delta"]["text"] == reply.text == "Yours is [redacted]"


@pytest.mark.parametrize("stream", [False, True])
def test_messages_on_bedrock(server, bedrock, ask, stream):
    server.script = lambda _: answer("Paris", model="claude-1", usage=(12, 3))
    body = {
        "anthropic_version": "bedrock-2023-05-31",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 9,
    }
    call = bedrock.invoke_model_with_response_stream if stream else bedrock.invoke_model
    call(modelId=CLAUDE, body=json.dumps(body))
    model = Model(provider="bedrock", api="messages", model=CLAUDE, base_url=server.origin, params={"stream": stream})
    reply = ask(model, max_tokens=9, stream=stream)
    theirs, ours = server.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert (reply.text, reply.served_model, reply.usage.output_tokens) == ("Paris", "claude-1", 3)
    assert recognised(server) == ModelCall("messages", CLAUDE)


def test_embeddings_of_gemini_and_bedrock(server, google, bedrock):
    server.script = lambda _: answer("abc")
    google.models.embed_content(model="gemini-embedding-001", contents=["a", "b"])
    assert (recognised(server), our_reply(server).outcome) == (
        ModelCall("embeddings", "gemini-embedding-001"),
        "answered",
    )
    bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body='{"inputText": "a"}')
    assert recognised(server) == ModelCall("embeddings", "amazon.titan-embed-text-v2:0")
    assert our_reply(server).usage.input_tokens == 10


@pytest.mark.parametrize(
    ("status", "kind", "message", "cause"),
    [
        (400, "ValidationException", "Malformed input request", "bad_request"),
        (400, "ValidationException", "The provided model identifier is invalid.", "unknown_model"),
        (404, "ResourceNotFoundException", "This model version has reached the end of its life.", "unknown_model"),
        (403, "AccessDeniedException", "You don't have access to the model with the specified ID.", "unknown_model"),
        (403, "ExpiredTokenException", "The security token included in the request is expired", "bad_key"),
        (400, "ServiceQuotaExceededException", "Too many", "rate_limit"),
        (429, "ThrottlingException", "Too many requests, please wait before trying again.", "rate_limit"),
        (408, "ModelTimeoutException", "Too slow", "timeout"),
        (424, "ModelErrorException", "Try again", "server_error"),
    ],
)
def test_a_bedrock_error_is_read_and_raises_the_same_exception_again(server, bedrock, status, kind, message, cause):
    server.script = lambda _: Raw(status, json.dumps({"message": message}), {"x-amzn-ErrorType": f"{kind}:http://x/"})
    with pytest.raises(ClientError) as first:
        bedrock.converse(modelId=CLAUDE, messages=HELLO)
    step = step_of(Model(provider="bedrock", model=CLAUDE), b"{}", our_reply(server), datetime.now(UTC))
    assert (step.cause, step.error) == (cause, f"{kind}: {message}")
    headers, body = as_received(step.stored())
    server.script = lambda _: Raw(status, body, headers)
    with pytest.raises(ClientError) as again:
        bedrock.converse(modelId=CLAUDE, messages=HELLO)
    assert (type(again.value), again.value.response["Error"]) == (type(first.value), first.value.response["Error"])


def test_a_relayed_request_is_signed_when_it_is_sent(server, bedrock, monkeypatch):
    with monkeypatch.context() as then:
        then.setattr(botocore.auth, "get_current_datetime", lambda **_: datetime(2024, 3, 1, tzinfo=UTC))
        bedrock.converse(modelId=CLAUDE, messages=HELLO)
    [old] = server.requests
    relayed = Relayed.of(server.origin + old.path, dict(old.headers), CLAUDE)
    assert send(relayed, old.raw).outcome == send(*relayed.asking(PROFILE, {"top_p": 1}, old.raw)).outcome == "answered"
    assert [is_signed_well(server, request) for request in server.requests] == [False, True, True]


def test_another_model_and_params_give_the_request_that_the_sdk_would_make(server, google, vertex, bedrock):
    with openai.AzureOpenAI(azure_endpoint=server.origin, api_key="test-key-123", api_version="2024-10-21") as azure:
        user = [{"role": "user", "content": "Hello"}]
        calls = [
            lambda m, n: google.models.generate_content(
                model=m, contents="a", config={"max_output_tokens": n, "seed": 1}
            ),
            lambda m, n: list(
                vertex.models.generate_content_stream(model=m, contents="a", config={"max_output_tokens": n})
            ),
            lambda m, n: bedrock.converse(
                modelId=m + ":0", messages=HELLO, inferenceConfig={"maxTokens": n, "topP": 1}
            ),
            lambda m, n: azure.chat.completions.create(model=m, messages=user, max_tokens=n),
            lambda m, n: azure.responses.create(model=m, input="a", max_output_tokens=n),
        ]
        for call in calls:
            call("one", 5)
            call("other", 9)
            old, new = server.requests[-2:]
            address, body = with_model(server.origin + old.path, old.raw, new.model, {"max_tokens": 9, "stream": True})
            assert (address, json.loads(body)) == (server.origin + new.path, new.body)


def test_azure_is_sent_what_its_sdk_sends(server, ask):
    with openai.AzureOpenAI(azure_endpoint=server.origin, api_key="test-key-123", api_version="2024-10-21") as azure:
        azure.chat.completions.create(model="prod", messages=[{"role": "user", "content": "Hello"}])
    base_url = f"{server.origin}/openai/deployments/prod?api-version=2024-10-21"
    ask(freeze_model(Model(provider="openai", model="prod", base_url=base_url, headers={"api-key": {"env": "MY_KEY"}})))
    theirs, ours = server.requests
    assert (ours.path, ours.body, ours.headers["api-key"]) == (theirs.path, theirs.body, theirs.headers["api-key"])


def test_bedrocks_region_is_frozen_with_the_model(monkeypatch):
    model = Model(provider="bedrock", model=CLAUDE)
    assert freeze_model(model).base_url == "https://bedrock-runtime.eu-central-1.amazonaws.com"
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(BadInput, match="needs a region"):
        freeze_model(model)


def test_a_bedrock_key_takes_the_place_of_a_signature_and_the_usual_one_stays_with_aws(server, ask, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "usual-key-123")
    ask(Model(provider="bedrock", model=CLAUDE, base_url=server.origin, api_key_env="MY_KEY"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name)
    ask(Model(provider="bedrock", model=CLAUDE, base_url=server.origin))
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer test-key-123", None]
