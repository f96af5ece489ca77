"""Model calls through plain HTTP clients, with nothing but the decorator."""

import asyncio
import gzip
import inspect
import json

import pytest

from tests.support.apps import load_app, newest, replay_newest
from tests.support.kit import all_bytes
from tests.support.model_server import DROP, ModelServer, Raw, answer, error, render
from tests.support.token_service import TokenService

APP = """
import json, queue, threading
from concurrent.futures import Future, ThreadPoolExecutor
import {module}

URL = os.environ["MODEL_URL"] + "/chat/completions"
CHAT = {{"model": "m", "messages": [{{"role": "user", "content": "q1"}}]}}
STREAM = CHAT | {{"stream": True}}

def said(body):
    return body["choices"][0]["message"]["content"]

def streamed(lines):
    lines = [line.decode() if isinstance(line, bytes) else line for line in lines]
    events = [json.loads(line[5:]) for line in lines if line.startswith("data: {{")]
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events if event["choices"])

{top}

@onrecord.workflow
{define} decide():
    {body}
"""
KEY = "key4f9a8b7c6d5e"
SESSION = "async with aiohttp.ClientSession() as s, s.post(URL, json={}) as r: return {}"
CALLS = {
    "httpx": "return said(httpx.post(URL, json=CHAT).json())",
    "httpx stream": "with httpx.stream('POST', URL, json=STREAM) as r: return streamed(r.iter_lines())",
    "httpx upload": "return said(httpx.post(URL, content=iter([json.dumps(CHAT).encode()]), "
    "headers={'content-length': str(len(json.dumps(CHAT)))}).json())",
    "httpx2 async": "return said((await httpx2.AsyncClient().post(URL, json=CHAT)).json())",
    "httpx2 async stream": "async with httpx2.AsyncClient().stream('POST', URL, json=STREAM) as r: "
    "return streamed([line async for line in r.aiter_lines()])",
    "requests": "return said(requests.post(URL, json=CHAT).json())",
    "requests stream": "return streamed(requests.post(URL, json=STREAM, stream=True).iter_lines())",
    "requests raw": "return said(json.load(requests.post(URL, json=CHAT, stream=True).raw))",
    "requests upload": "return said(requests.post(URL, data=iter([json.dumps(CHAT)])).json())",
    "requests in a thread": "return said(ThreadPoolExecutor().submit(requests.post, URL, json=CHAT).result().json())",
    "aiohttp": SESSION.format("CHAT", "said(await r.json())"),
    "aiohttp stream": SESSION.format("STREAM", "streamed([line async for line in r.content])"),
    "aiohttp chunks": SESSION.format(
        "CHAT", "said(json.loads(b''.join([c async for c in r.content.iter_chunked(9)])))"
    ),
}
PLAIN = ["httpx", "httpx2 async", "requests", "aiohttp"]


@pytest.fixture
def app(workspace, server, monkeypatch):
    monkeypatch.setenv("MODEL_URL", server.url)

    def load(module, body, top=""):
        define = "async def" if "await " in body or "async " in body else "def"
        return load_app(APP.format(module=module.split()[0], body=body, top=top, define=define))

    return load


def run(workflow):
    returned = workflow()
    return asyncio.run(returned) if inspect.iscoroutine(returned) else returned


@pytest.mark.parametrize("client", CALLS)
def test_a_call_is_recorded_once_and_replayed(workspace, server, app, client):
    assert run(app(client, CALLS[client]).decide) == "a1"
    execution = newest(workspace)
    assert [(step["request"], step["text"]) for step in execution["steps"]] == [(server.requests[0].body, "a1")]
    assert execution["replayable"], execution
    assert replay_newest(workspace, playback=True)["output_changed"] is False
    server.script = lambda request: "a2"
    replay = workspace.replay(execution["id"], reason="test")
    assert (workspace.show(replay["produced_execution_id"])["output"], len(server.requests)) == ("a2", 2)


@pytest.mark.parametrize("client", PLAIN)
def test_outside_a_workflow_nothing_is_recorded(workspace, app, client):
    module = app(client, CALLS[client])
    run(module.decide)
    assert run(module.decide.__wrapped__) == "a1"
    assert [len(workspace.show(one["id"])["steps"]) for one in workspace.list("executions")] == [1]


@pytest.mark.parametrize("client", PLAIN)
def test_a_compressed_response_is_stored_plain(workspace, server, app, client):
    def zipped(request):
        return Raw(200, gzip.compress(render(request, answer("a1")).body.encode()), {"content-encoding": "gzip"})

    server.script = zipped
    assert (run(app(client, CALLS[client]).decide), newest(workspace)["steps"][0]["text"]) == ("a1", "a1")


@pytest.mark.parametrize("client", PLAIN)
@pytest.mark.parametrize("response", [DROP, Raw(200, '{"choi', {"content-length": 99})], ids=["dropped", "broken"])
def test_a_failed_call_raises_the_clients_own_error_again(workspace, server, app, client, response):
    kind = {"httpx": "TransportError", "httpx2": "TransportError", "requests": "RequestException"}
    module = client.split()[0]
    body = f"try:\n        {CALLS[client]}\n    except {module}.{kind.get(module, 'ClientError')}: return 'down'"
    server.script = lambda request: response
    assert run(app(client, body).decide) == "down"
    assert [step["cause"] for step in newest(workspace)["steps"]] == ["bad_response"]
    assert replay_newest(workspace, playback=True)["output_changed"] is False


RETRYING = """
session = requests.Session()
retry = requests.adapters.Retry(1, status_forcelist=[500], allowed_methods=None)
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
"""


@pytest.mark.parametrize(
    ("client", "sender", "top", "response", "kind"),
    [
        ("httpx", "httpx", "", DROP, "RemoteProtocolError"),
        ("requests", "session", RETRYING, error(500, "Down."), "exceptions.RetryError"),
    ],
    ids=["httpx", "requests"],
)
def test_a_playback_raises_the_very_error_that_was_caught(workspace, server, app, client, sender, top, response, kind):
    server.script = lambda request: response
    body = f"try: {sender}.post(URL, json=CHAT)\n    except {client}.{kind}: return 'down'"
    assert app(client, body, top).decide() == "down"
    assert replay_newest(workspace, playback=True)["output_changed"] is False


def test_a_key_in_the_address_is_not_stored_with_the_error_that_quotes_it(workspace, server, app):
    server.script = lambda request: error(400, "No.")
    module = app("requests", f"requests.post(URL, params={{'key': {KEY[::-1]!r}[::-1]}}, json=CHAT).raise_for_status()")
    with pytest.raises(OSError, match=KEY):
        module.decide()
    assert "key=[redacted]" in newest(workspace)["error"]
    assert KEY.encode() not in all_bytes(workspace.home)


@pytest.mark.parametrize("name", ["key", "code", "sig"])
def test_a_key_that_the_address_escapes_is_not_stored_either(workspace, server, app, name):
    server.script = lambda request: error(400, "No.")
    call = f"requests.post(URL, params={{{name!r}: {KEY[::-1]!r}[::-1] + '=='}}, json=CHAT).raise_for_status()"
    with pytest.raises(OSError, match=f"{KEY}%3D"):
        app("requests", call).decide()
    assert KEY.encode() not in all_bytes(workspace.home)


@pytest.mark.parametrize("client", PLAIN)
def test_a_call_with_a_password_in_its_address_is_replayed(workspace, server, app, monkeypatch, client):
    top = "URL = URL.replace('//', '//claims:' + os.environ['PROXY_PASSWORD'] + '@')"
    monkeypatch.setenv("PROXY_PASSWORD", KEY)
    run(app(client, CALLS[client], top).decide)
    assert replay_newest(workspace)["output_changed"] is False
    first, second = (one.headers["authorization"] for one in server.requests)
    assert (first[:6], second, KEY.encode() in all_bytes(workspace.home)) == ("Basic ", first, False)


def test_a_replay_has_what_the_clients_auth_and_transport_added(workspace, server, app):
    top = """
class Gateway(httpx.HTTPTransport):
    def handle_request(self, request):
        request.headers["x-route"] = "eu"
        return super().handle_request(request)
"""
    app("httpx", "return httpx.Client(transport=Gateway(), auth=('a', 'b')).post(URL, json=CHAT).text", top).decide()
    replay_newest(workspace)
    assert [(one.headers["x-route"], one.headers["authorization"]) for one in server.requests] == [
        ("eu", "Basic YTpi")
    ] * 2


def test_another_services_request_is_no_model_call(workspace, server, app):
    server.script = lambda request: Raw(200, "{}")
    app("requests", "requests.post(URL.replace('chat/completions', 'messages'), json={'to': 'x'})").decide()
    assert (newest(workspace)["steps"], newest(workspace)["replayable"]) == ([], False)
    assert (replay_newest(workspace)["result"], len(server.requests)) == ("not_replayable", 1)


def test_an_open_connection_in_a_frameworks_task_does_not_pass_the_guard(workspace, server, app):
    server.script = lambda request: Raw(200, "{}")
    module = app("httpx", "return (await asyncio.create_task(client.post(URL + '/x', json={}))).text")

    async def twice():
        module.client = module.httpx.AsyncClient()
        await module.decide.__wrapped__()
        await module.decide()

    asyncio.run(twice())
    assert newest(workspace)["replayable"] is False


WORKER = """
jobs = queue.Queue()

def work():
    while result := jobs.get():
        result.set_result(said(requests.post(URL, json=CHAT).json()))
"""


@pytest.mark.parametrize("start", ["at import", "in the first execution"])
def test_a_call_that_a_queues_worker_makes_leaves_the_execution_lacking(workspace, app, start):
    body = "worker.is_alive() or worker.start(); jobs.put(result := Future()); return result.result()"
    top = WORKER + "worker = threading.Thread(target=work, daemon=True)\n" + "worker.start()" * (start == "at import")
    module = app("requests", body, top)
    assert [module.decide(), module.decide()] == ["a1", "a1"]
    module.jobs.put(None)
    assert "through a queue" in " ".join(newest(workspace)["lacking"])


def test_a_call_that_a_transport_answers_by_other_means_leaves_the_execution_lacking(workspace, app):
    top = "class Cache(httpx.BaseTransport):\n    handle_request = lambda *_: httpx.Response(200, text='kept')"
    assert app("httpx", "return httpx.Client(transport=Cache()).post(URL, json=CHAT).text", top).decide() == "kept"
    assert "not recorded" in " ".join(newest(workspace)["lacking"])


@pytest.mark.parametrize("request_body", ["CHAT", "STREAM"])
def test_a_response_that_is_never_read_leaves_the_execution_lacking(workspace, app, request_body):
    app("requests", f"return requests.post(URL, json={request_body}, stream=True).status_code").decide()
    assert ([step["cause"] for step in newest(workspace)["steps"]], newest(workspace)["replayable"]) == (
        ["cut_stream"],
        False,
    )


def test_a_call_that_outlives_the_workflow_is_on_record(workspace, server, app):
    body = "threading.Thread(target=requests.post, args=[URL], kwargs={'json': CHAT}).start(); arrived.wait()"
    module = app("requests", body, "arrived, ended = threading.Event(), threading.Event()")
    server.script = lambda request: module.arrived.set() or (module.ended.wait() and "a1")
    module.decide()
    module.ended.set()
    assert [step["cause"] for step in newest(workspace)["steps"]] == ["interrupted"]


def test_a_redirected_call_is_one_step(workspace, server, app):
    with ModelServer(lambda request: "a1") as other:
        server.script = lambda request: Raw(307, "", {"location": f"{other.url}/chat/completions"})
        app("requests", CALLS["requests"]).decide()
    assert [step["text"] for step in newest(workspace)["steps"]] == ["a1"]
    assert replay_newest(workspace, playback=True)["output_changed"] is False


def test_a_token_is_fetched_for_a_live_replay_alone_and_never_stored(workspace, server, app, monkeypatch):
    body = """token = requests.post(os.environ["TOKEN_URL"], data={"grant_type": "client_credentials"}).json()
    return said(requests.post(URL, json=CHAT, headers={"Authorization": f"Bearer {token['access_token']}"}).json())"""
    with TokenService() as tokens:
        monkeypatch.setenv("TOKEN_URL", tokens.url)
        app("requests", body).decide()
        execution = newest(workspace)
        assert (len(execution["steps"]), execution["replayable"]) == (1, True)
        assert (replay_newest(workspace, playback=True)["output_changed"], len(tokens.granted)) == (False, 1)
        assert workspace.replay(execution["id"], reason="test")["output_changed"] is False
        assert [one.headers["authorization"] for one in server.requests] == [f"Bearer {one}" for one in tokens.granted]
        assert not any(token.encode() in all_bytes(workspace.home) for token in tokens.granted)

        tokens.refusing = True
        refused = workspace.replay(execution["id"], reason="test")
        assert (refused["result"], len(server.requests)) == (None, 2)
        assert "could not get a credential" in str(refused)


def test_spending_a_refresh_token_by_hand_is_a_side_effect(workspace, app):
    with TokenService() as tokens:
        app("requests", f"requests.post({tokens.url!r}, data={{'grant_type': 'refresh_token'}})").decide()
        assert (replay_newest(workspace)["result"], len(tokens.requests)) == ("not_replayable", 1)


def test_a_response_that_is_polled_for_is_one_step(workspace, server, app):
    def in_background(request):
        asked = server.requests[0]
        whole = json.loads(render(asked, answer("a1")).body)
        return Raw(200, json.dumps(whole | ({"status": "queued", "output": []} if len(server.requests) < 3 else {})))

    server.script = in_background
    top = "client = openai.OpenAI(base_url=os.environ['MODEL_URL'], api_key='none')"
    body = """response = client.responses.create(model="m", input="q1", background=True)
    while (response := client.responses.retrieve(response.id)).status == "queued":
        pass
    return response.output_text"""
    assert app("openai", body, top).decide() == "a1"
    execution = newest(workspace)
    assert ([step["text"] for step in execution["steps"]], execution["replayable"]) == (["a1"], True)
    assert (replay_newest(workspace)["output_changed"], len(server.requests)) == (False, 4)


def test_a_shared_pool_of_connections_is_no_hand_over(workspace, app):
    body = """texts = [said(session.post(URL, json=CHAT).json()) for _ in range(2)]
    if not first.is_set():
        first.set(), second.wait()
    return texts"""
    module = app("requests", body, "session, first, second = requests.Session(), threading.Event(), threading.Event()")
    (waiting := module.threading.Thread(target=module.decide)).start()
    module.first.wait()
    module.decide()
    module.second.set()
    waiting.join()
    assert [one["lacking"] for one in workspace.list("executions")] == [[], []]


def test_what_another_application_fetched_at_import_is_no_obstacle(workspace, server, app, tmp_path, monkeypatch):
    app("requests", "return RULES", "RULES = requests.post(URL, json=CHAT).text").decide()
    assert "at import" in newest(workspace)["lacking"][0]
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    app("requests", "return RULES", "RULES = 'none'").decide()
    assert newest(workspace)["lacking"] == []
