"""Recording harms no application, and keeps what it must."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress

import anyio
import pytest

from onrecord.domain.errors import Forbidden
from tests.support.apps import letters, load_app, newest, register, replay_newest
from tests.support.frozen_apps import with_client
from tests.support.kit import all_bytes, wait_until
from tests.support.remote_apps import Application
from tests.support.serving import Serving


def test_readers_that_need_the_default_executor_all_finish(each_database, workspace):
    app = load_app("""
        async def read():
            return len(await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 1)) > 0

        @onrecord.workflow(decision="verdict")
        async def decide():
            return {"verdict": [await onrecord.state("a", read), await onrecord.state("b", lambda: read())]}
    """)

    async def many():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await asyncio.wait_for(asyncio.gather(*(app.decide() for _ in range(6))), 100)

    assert asyncio.run(many()) == [{"verdict": [True, True]}] * 6
    assert replay_newest(workspace)["result"] == "reproduced"


def test_the_loop_runs_on_while_another_process_holds_the_write_lock(workspace):
    register(workspace, "policy", "rules", "strict")
    app = load_app("""
        @onrecord.tool(read_only=True)
        def history():
            return "none"

        @onrecord.workflow(decision="verdict")
        async def decide():
            lock()
            facts = [onrecord.state("limit", int), onrecord.policy("rules"), history(), onrecord.state("rate", int)]
            await asyncio.sleep(0)
            unlock()
            return {"verdict": facts}
    """)
    with closing(
        sqlite3.connect(workspace.home / "onrecord.db", isolation_level=None, check_same_thread=False)
    ) as other:
        rescue = threading.Timer(60, other.rollback)  # so that a loop that waits fails the test, and does not hang it
        rescue.start()
        was_locked = []
        app.lock = lambda: other.execute("BEGIN IMMEDIATE")
        app.unlock = lambda: (was_locked.append(other.in_transaction), other.rollback())
        asyncio.run(app.decide())
        rescue.cancel()
    execution = newest(workspace)
    assert (was_locked, [one["name"] for one in execution["state"]]) == ([True], ["limit", "rate"])
    assert execution["configuration"]["policies"]["rules"]["version"] == 1
    workspace.verify()


CANCELLED = """
@onrecord.tool
async def send_letter(text):
    Path("letters.txt").write_text(text)

@onrecord.workflow(subject="claim")
async def decide(claim):
    await send_letter("first")
    await asyncio.sleep(1000)
    await send_letter("called off")

@onrecord.workflow(subject="claim")
async def stream(claim):
    await send_letter("first")
    yield "We "
    yield "deny"
    await asyncio.sleep(1000)
"""


async def cancelled_by_asyncio(app):
    task = asyncio.create_task(app.decide("C-1"))
    await asyncio.to_thread(wait_until, letters)
    with suppress(TimeoutError):
        await asyncio.wait_for(task, 0.01)


async def cancelled_by_anyio(app):
    async def read():
        async for _ in app.stream("C-1"):
            pass

    async with anyio.create_task_group() as group:  # as Starlette does, it cancels every later await too
        group.start_soon(read)
        await asyncio.to_thread(wait_until, letters)
        group.cancel_scope.cancel()


async def left_mid_stream(app):
    async for _ in app.stream("C-1"):
        break


@pytest.mark.parametrize("call", [cancelled_by_asyncio, cancelled_by_anyio, left_mid_stream])
def test_a_cancelled_workflow_ends_with_what_it_sent(each_database, workspace, call):
    asyncio.run(call(load_app(CANCELLED)))
    wait_until(lambda: newest(workspace)["status"] != "RUNNING")
    execution = newest(workspace)
    assert (execution["status"], execution["cause"], letters()) == ("FAILED", "cancelled", ["first"])
    assert [(step["request"], step.get("cause")) for step in execution["steps"]] == [({"text": "first"}, None)]
    assert call is not left_mid_stream or execution["output"] == "We "
    with pytest.raises(Forbidden, match="has ended"):
        workspace.retry(execution["id"])


def test_a_workflow_that_is_cancelled_as_it_begins_ends_too(workspace):
    async def cancel_at_once(app):
        task = asyncio.create_task(app.decide("C-1"))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_at_once(load_app(CANCELLED)))
    wait_until(lambda: [one["cause"] for one in workspace.list("executions")] == ["cancelled"])


@pytest.mark.parametrize(
    "given",
    [
        "tools=[{'type': 'mcp', 'server_label': 'post', 'authorization': token}]",
        "tools=[{'type': 'mcp', 'headers': {'Authorization': f'Bearer {token}', 'Accept': 'application/json'}}]",
        "tools=[{'type': 'mcp', 'headers': {'X-Api-Key': token}}]",
        "tools=[{'type': 'mcp', 'server_url': f'http://127.0.0.1:1/mcp?token={token}'}]",
        "extra_body={'mcp_servers': [{'type': 'url', 'name': 'post', 'authorization_token': token}]}",
        "extra_body={'data_sources': [{'parameters': {'authentication': {'type': 'api_key', 'key': token}}}]}",
        "extra_body={'api_key': token + '7Q'}",
        "extra_body={'litellm_params': {'aws_secret_access_key': token + '7Q'}}",
        "extra_body={'extra_headers': {'Authorization': f'Bearer {token}'}}",
    ],
)
def test_a_token_for_the_vendors_tool_is_not_stored(workspace, server, given):
    server.script = lambda request: "deny"
    load_app(
        with_client(
            server,
            f"""
        @onrecord.workflow(decision="verdict")
        def decide():
            token = "ya29." + "yranac"[::-1]
            return {{"verdict": client.responses.create(model="m", input="application/json", {given}).output_text}}
    """,
        )
    ).decide()
    assert (b"ya29.canary" in server.requests[0].raw, b"ya29.canary" in all_bytes(workspace.home)) == (True, False)
    assert newest(workspace)["steps"][0]["request"]["input"] == "application/json"
    assert replay_newest(workspace, playback=True)["result"] == "reproduced"


@pytest.mark.parametrize(
    "arguments",
    [
        {"prior_authorization": "PA-2026-0042118"},
        {"paymentAuthorization": "auth_8f3k2m9x"},
        {"authorization": "A-20260042118"},
        {"nurse_credentials": "RN-44881290"},
        {"queue_token": "T00421188"},
        {"region": "ASIAPACIFICMARKETING"},
    ],
)
def test_a_reference_that_sounds_like_a_secret_is_kept(workspace, arguments):
    load_app("@onrecord.workflow\ndef decide(**given): return given").decide(**arguments)
    assert newest(workspace)["output"] == arguments


def test_a_secret_that_is_the_subject_or_the_decision_is_in_no_search_entry(workspace, caplog):
    key = "sk-" + "a1b2c3d4" * 4
    load_app(
        "@onrecord.workflow(subject='api_key', decision='used')\ndef decide(api_key): return {'used': api_key}"
    ).decide(key)
    assert key.encode() not in all_bytes(workspace.home)
    assert caplog.text.count("holds a secret, which is not stored") == 1
    workspace.verify()


def test_a_subject_is_read_from_any_object_or_gets_a_warning(workspace, caplog):
    app = load_app("@onrecord.workflow(subject='claim.owner.id')\ndef decide(claim): ...")

    class Row:
        owner = property(lambda self: self)
        id = "M-1"

    app.decide(Row())
    assert (newest(workspace)["subjects"], "led to no value" in caplog.text) == (["M-1"], False)
    app.decide({"owner_id": "M-2"}), app.decide({"owner": "M-3"})
    assert caplog.text.count("subject='claim.owner.id' of decide led to no value") == 1


@pytest.mark.parametrize("leaf", [1, "x" * 1000])
def test_a_value_that_doubles_at_each_level_is_refused(workspace, leaf):
    value = [leaf]
    for _ in range(30):
        value = [value, value]
    assert load_app("@onrecord.workflow\ndef decide(value): return 1").decide(value) == 1
    assert "over 16 MiB" in newest(workspace)["lacking"][0]


LEFT_RUNNING = """
import threading

@onrecord.tool
def send(text):
    return "sent"

@onrecord.tool
async def send_async(text):
    return "sent"

async def later():
    await asyncio.to_thread(ended.wait)
    done.append(await send_async("No."))

async def fail():
    raise ValueError

@onrecord.workflow(subject="claim", decision="verdict")
async def decide(claim):
    {}

async def main():
    call = asyncio.create_task(decide("C-1"))
    while not (call.done() or begun.is_set()):
        await asyncio.sleep(0.01)
    call.cancel()
    await asyncio.wait([call])
    ended.set()
    while not done:
        await asyncio.sleep(0.01)

begun, ended, done = threading.Event(), threading.Event(), []
"""


@pytest.mark.parametrize(
    "work",
    [
        "await asyncio.gather(fail(), later())",
        "await asyncio.to_thread(lambda: (begun.set(), ended.wait(), done.append(send('No.'))))",
    ],
)
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_side_effect_that_a_failed_workflow_left_running_is_recorded(workspace, work, is_remote):
    app = load_app(LEFT_RUNNING.format(work))
    with (
        Serving() as serving,
        Application(serving.url, serving.token("recorder")).here() if is_remote else nullcontext(),
    ):
        asyncio.run(app.main())
    late, failed = (workspace.show(one["id"]) for one in workspace.list("executions", subject="C-1"))
    assert (app.done, failed["status"], late["workflow"]) == (["sent"], "FAILED", "decide (late)")
    assert (late["input"], late["replayable"]) == ({"left_running_by": failed["id"]}, False)
    assert [(step["request"], step["response"]) for step in late["steps"]] == [({"text": "No."}, "sent")]
