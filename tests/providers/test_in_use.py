"""Each provider in an experiment, a workflow, a replay and a connection."""

import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.providers import Relayed, build_request, url_of
from onrecord.providers.models import HOSTED
from onrecord.providers.routing import NoConnection, check_no_links, route
from tests.support.apps import load_app, newest, register_model, replay_newest
from tests.support.kit import all_bytes, cli, definition, entries, model, right
from tests.support.model_server import ModelServer, Raw, Request, answer, render

KEY = "gateway-0123456789"
SETTINGS = {
    "responses": {"api": "responses"},
    "gemini": {"provider": "gemini"},
    "gemini stream": {"provider": "gemini", "params": {"stream": True}},
    "bedrock": {"provider": "bedrock"},
    "bedrock stream": {"provider": "bedrock", "params": {"stream": True}},
}
each_provider = pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
HEADERS = {"x-gateway": {"env": "GATEWAY"}}
VERTEX = "https://europe-west4-aiplatform.googleapis.com/v1/projects/p/locations/europe-west4/publishers"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("GATEWAY", KEY)
    with ModelServer(right) as started:
        yield started


@each_provider
def test_an_experiment_is_priced_judged_and_keeps_no_secret(workspace, server, settings):
    def script(request):
        return '{"reason": "Fine.", "score": 1}' if request.model == "judge" else f"{right(request)} {KEY}"

    server.script = script
    declared = model(server, headers=HEADERS, price={"input": 2, "output": 8}, **settings)
    evaluators = ["contains", {"type": "judge", "name": "kind", "model": "j", "rubric": "Is it kind?"}]
    design = definition(server, 2, models={"m": declared, "j": declared | {"model": "judge"}}, evaluators=evaluators)
    assert entries(workspace.run(design))["A"]["score"] == 1
    assert newest(workspace)["cost_usd"] == (10 * 2 + 5 * 8) / 1e6
    assert {request.headers["x-gateway"] for request in server.requests} == {KEY}
    assert KEY.encode() not in all_bytes(workspace.home)


@each_provider
def test_a_replay_asks_for_the_version_that_was_served_wherever_the_api_names_it(workspace, server, settings):
    register_model(workspace, server, **settings)
    server.script = lambda request: answer("deny", model="m-001")
    load_app(
        "@onrecord.workflow(decision='verdict')\n"
        "def decide(): return {'verdict': onrecord.complete('m', [{'role': 'user', 'content': 'a'}])}"
    ).decide()
    replay = replay_newest(workspace)
    assert (replay["result"], replay["changed_conditions"]) == ("reproduced", [])
    then, now = server.requests
    assert now.model == ("m" if settings.get("provider") == "bedrock" else "m-001")  # Bedrock states no version
    assert now.raw.replace(b"m-001", b"m") == then.raw


@pytest.mark.parametrize(
    ("provider", "path", "body"),
    [
        ("gemini", "/v1/models/m:streamGenerateContent?alt=sse", {"contents": []}),
        ("gemini", "/v1/models/m:batchEmbedContents", {"requests": []}),
        ("bedrock", "/model/m/converse-stream", {"messages": []}),
        ("bedrock", "/model/m/invoke", {"anthropic_version": "a", "messages": []}),
        ("openai", "/responses", {"model": "m", "input": "a"}),
    ],
)
def test_a_received_request_goes_to_the_connection_with_the_connections_headers(
    workspace, server, provider, path, body
):
    sent = Relayed.of(f"https://sender.example{path}", {"x-gateway": "theirs"}, "m")
    with pytest.raises(NoConnection):
        route(workspace.store, sent, json.dumps(body).encode())
    options = ["--provider", provider, "--model", "m", "--base-url", server.origin, "--header", "x-team=7"]
    assert cli("connection", "add", "c", *options, "--header-env", "x-gateway=GATEWAY").code == 0
    routed = route(workspace.store, sent, json.dumps(body).encode())
    assert (url_of(routed), routed.model_dump()["headers"]) == (server.origin + path, HEADERS | {"x-team": "7"})
    for other in ({"model": "dearer"}, {"api_base": "https://sender.example"}):
        with pytest.raises(NoConnection):
            route(workspace.store, sent, json.dumps(body | other).encode())


def test_a_received_model_cannot_name_a_variable(workspace, server):
    workspace.add_connection("c", **model(server))
    sent = Model(**model(server, headers=HEADERS))
    assert route(workspace.store, sent, b'{"model": "m"}').variables == []


def test_a_senders_link_goes_to_a_vendor_and_not_to_the_operators_server(server):
    def showing(url):
        return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]

    check_no_links(Model(provider="openai", model="m"), showing("https://example.org/a.png"))
    check_no_links(Model(**model(server)), showing("data:image/png;base64,AAAA"))
    with pytest.raises(BadInput, match="data: URL"):
        check_no_links(Model(**model(server)), showing("https://example.org/a.png"))


def test_claude_on_vertex_has_its_model_in_the_address():
    claude = Model(provider="anthropic", model="claude@2025", base_url=f"{VERTEX}/anthropic")
    assert url_of(claude) == f"{VERTEX}/anthropic/models/claude@2025:rawPredict"
    messages = [{"role": "user", "content": "a"}]
    expected = {"anthropic_version": "vertex-2023-10-16", "messages": messages, "max_tokens": 9}
    assert build_request(claude, messages, {"max_tokens": 9}) == expected


def test_googles_own_credentials_serve_vertex_alone(monkeypatch):
    with ModelServer() as tokens:
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"type": "service_account", "project_id": "p", "client_email": "a@p.example", "token_uri": tokens.url}
        # Outside Google's own universe a service account signs its token itself, so nothing is fetched.
        account |= {"private_key": key.decode(), "universe_domain": "example.invalid"}
        Path("account.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(Path("account.json").resolve()))
        headers, secrets = HOSTED["gemini"].credentials(
            Model(provider="gemini", model="g", base_url=f"{VERTEX}/google"), b""
        )
    assert headers == {"Authorization": f"Bearer {secrets[0]}"} and secrets[0].startswith("eyJ") and not tokens.requests
    elsewhere = Model(provider="gemini", model="g", base_url="https://aiplatform.googleapis.com.example.org/v1")
    assert HOSTED["gemini"].credentials(elsewhere, b"") == ({}, ())


OWN_CLIENTS = {
    "gemini": """
from google import genai
def ask():
    with genai.Client(api_key="none", http_options={"base_url": ORIGIN}) as client:
        return "".join(one.text or "" for one in client.models.generate_content_stream(model="m", contents="a"))
""",
    "background": """
from openai import OpenAI
def ask():
    client = OpenAI(base_url=ORIGIN + "/v1", api_key="none")
    response = client.responses.create(model="m", input="a", background=True)
    while response.status in ("queued", "in_progress"):
        response = client.responses.retrieve(response.id)
    return response.output_text
""",
}


@pytest.mark.parametrize("client", OWN_CLIENTS)
def test_an_applications_own_call_is_replayed_at_the_served_version(workspace, server, client):
    def script(request):
        if request.body.get("background"):
            return Raw(200, json.dumps({"id": "resp_1", "object": "response", "status": "queued", "output": []}))
        asked = Request("/v1/responses", {}, b"", {}) if request.method == "GET" else request
        return render(asked, answer("deny", model="m-001"))

    server.script = script
    workflow = "@onrecord.workflow(decision='verdict')\ndef decide(): return {'verdict': ask()}"
    assert load_app(f"ORIGIN = {server.origin!r}\n{OWN_CLIENTS[client]}\n{workflow}").decide() == {"verdict": "deny"}
    replay = replay_newest(workspace)
    assert (replay["result"], replay["changed_conditions"]) == ("reproduced", [])
    assert [request.model for request in server.requests if request.method == "POST"] == ["m", "m-001"]
