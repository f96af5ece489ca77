"""Streams, errors, signatures and credentials at Bedrock and Vertex AI."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from onrecord.intake import recording
from tests.frameworks.kit import called
from tests.support.apps import load_app, newest, replay_newest
from tests.support.kit import all_bytes
from tests.support.model_server import Raw, error

BEDROCK = """
import json, boto3

asked = {{"modelId": "m:0", "messages": [{{"role": "user", "content": [{{"text": "q1"}}]}}]}}
chat = {{"max_tokens": 9, "messages": [{{"role": "user", "content": "q1"}}]}}

def assumed():
    keys = boto3.client("sts").assume_role(RoleArn="arn:aws:iam::123456789012:role/claims", RoleSessionName="app")
    return boto3.Session(*(keys["Credentials"][name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")))

{top}

@onrecord.workflow
def decide():
    bedrock = {session}.client("bedrock-runtime")
    {body}
"""
CONVERSE = "return bedrock.converse(**asked)['output']['message']['content'][0]['text']"


def bedrock_app(body=CONVERSE, session="boto3", top=""):
    return load_app(BEDROCK.format(body=body, session=session, top=top))


@pytest.fixture
def a_year_ago(monkeypatch):
    """Dates the recording back, so that a replay's clock is far from the real one."""
    start_of = recording.start_of
    monkeypatch.setattr(recording, "start_of", lambda types: start_of(types) | {"start": time.time() - 365 * 86_400})


def is_signed_with(request, origin, *keys):
    """Checks the signature as AWS does, which takes none that is over five minutes old."""
    given = request.headers["authorization"]
    names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    again = AWSRequest("POST", origin + request.path, {name: request.headers[name] for name in names}, request.raw)
    again.context["timestamp"] = dated = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*keys), "bedrock", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    return given.endswith(signature) and (datetime.now(UTC) - datetime.fromisoformat(dated)).total_seconds() < 300


def test_bedrocks_streams_and_invoke_are_recorded_and_played_back(workspace, server):
    body = """events = bedrock.converse_stream(**asked)["stream"]
    said = ["".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)]
    invoked = {"modelId": "anthropic.claude", "body": json.dumps(chat | {"anthropic_version": "bedrock-2023-05-31"})}
    said.append(json.load(bedrock.invoke_model(**invoked)["body"])["content"][0]["text"])
    events = [json.loads(one["chunk"]["bytes"]) for one in bedrock.invoke_model_with_response_stream(**invoked)["body"]]
    said.append("".join(event.get("delta", {}).get("text", "") for event in events))
    with anthropic.AnthropicBedrock(base_url=os.environ["AWS_ENDPOINT_URL"]).messages.stream(model="anthropic.claude", **chat) as stream:
        return [*said, stream.get_final_text()]"""  # noqa: E501
    assert bedrock_app(body, top="import anthropic").decide() == ["a1"] * 4
    assert [step["text"] for step in newest(workspace)["steps"]] == ["a1"] * 4
    assert (replay_newest(workspace)["output_changed"], len(server.requests)) == (False, 8)


def test_an_error_comes_back_as_its_own_class(workspace, server):
    server.script = lambda request: Raw(400, '{"message": "Too long."}', {"x-amzn-errortype": "ValidationException"})
    body = f"try: {CONVERSE}\n    except bedrock.exceptions.ValidationException: return 'too long'"
    assert bedrock_app(body).decide() == "too long"
    assert replay_newest(workspace, playback=True)["output_changed"] is False


@pytest.mark.parametrize(("session", "top"), [("assumed()", ""), ("session", "session = assumed()")])
def test_each_try_is_signed_now_with_the_role_that_the_application_assumed(
    workspace, server, tokens, a_year_ago, session, top
):
    bedrock_app(session=session, top=top).decide()
    source = newest(workspace)["id"]
    assert [step["kind"] for step in newest(workspace)["steps"]] == ["model"]

    server.script = lambda request: time.sleep(1) or error(503, "Busy.") if len(server.requests) == 2 else "a1"
    assert workspace.replay(source, reason="test")["output_changed"] is False
    token, tries = tokens.granted[-1], server.requests[1:]
    assert [is_signed_with(one, server.origin, f"id-{token}", f"secret-{token}", token) for one in tries] == [True] * 2
    assert tries[0].headers["x-amz-date"] != tries[1].headers["x-amz-date"]
    assert not any(token.encode() in all_bytes(workspace.home) for token in tokens.granted)

    tokens.refusing = True
    assert workspace.replay(source, reason="test", playback=True)["output_changed"] is False
    assert (workspace.replay(source, reason="test")["result"], len(server.requests)) == (None, 3)


VERTEX = """
from google import genai

client = genai.Client(vertexai=True, project="p", location="europe-west1", http_options={{"base_url": "{origin}"}})

@onrecord.workflow
async def decide():
    stream = await client.aio.models.generate_content_stream(model="gemini-2.5-flash", contents="q1")
    return "".join([chunk.text or "" async for chunk in stream])
"""


def test_a_service_accounts_token_is_asked_for_by_the_real_clock(workspace, server, tokens, a_year_ago, monkeypatch):
    from google.auth import jwt

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "app@p.example", "project_id": "p"}
    Path("account.json").write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": tokens.url}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(Path("account.json").absolute()))
    monkeypatch.delenv("GEMINI_API_KEY")
    assert called(load_app(VERTEX.format(origin=server.origin)).decide) == "a1"
    execution = newest(workspace)
    assert (len(execution["steps"]), execution["replayable"]) == (1, True), execution

    assert workspace.replay(execution["id"], reason="test")["output_changed"] is False
    assert [one.headers["authorization"] for one in server.requests] == [f"Bearer {one}" for one in tokens.granted]
    assertion = tokens.requests[-1].partition(b"assertion=")[2].partition(b"&")[0]
    assert time.time() - jwt.decode(assertion, verify=False)["iat"] < 300

    Path("account.json").unlink()
    assert workspace.replay(execution["id"], reason="test", playback=True)["output_changed"] is False
    assert (workspace.replay(execution["id"], reason="test")["result"], len(server.requests)) == (None, 2)
