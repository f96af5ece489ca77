import asyncio
import contextvars
import os
import sqlite3
from pathlib import Path

import pytest

import onrecord
from onrecord.domain.errors import StoreUnavailable
from onrecord.intake import recording
from tests.support.apps import letters, load_app, newest, register_model, replay_newest, write_app
from tests.support.kit import all_bytes, definition, finish, spawn
from tests.support.model_server import error


def reproduced(workspace, **options):
    replay = replay_newest(workspace, **options)
    assert (replay["result"], replay["output_changed"], replay["changed_conditions"]) == ("reproduced", False, []), (
        replay["explanation"]
    )


def test_an_execution_holds_what_was_decided_and_from_what(workspace, claims):
    assert claims.decide("C-1") == {"verdict": "deny", "answer": "We deny it."}
    execution = newest(workspace)
    assert (execution["origin"], execution["subjects"], execution["decision"]) == ("production", ["C-1"], "deny")
    assert (execution["input"], execution["scores"]) == ({"claim_id": "C-1", "question": "Covered?"}, {"decision": 1})
    assert [step["name"] for step in execution["steps"]] == ["history", "m", "send_letter"]
    assert (execution["state"][0]["value"], execution["replayable"]) == ("limit-march", True)
    assert execution["configuration"]["policies"]["rules"]["version"] == 1


def test_outside_a_workflow_nothing_is_recorded(workspace, claims):
    claims.send_letter("C-1", onrecord.complete("m", onrecord.policy("rules")))
    assert (letters(), onrecord.state("x", int), workspace.list("executions")) == (["C-1 deny"], 0, [])


def test_an_experiment_never_changes_what_production_gets(workspace, server, claims):
    workspace.run(definition(server, 1, ["triage"]))
    assert onrecord.prompt("triage").render(facts="", claim="")[0]["content"].startswith("prompt-march")


def test_python_values_come_back_with_their_types(workspace):
    app = load_app("""
        import collections, dataclasses, datetime as dt, decimal, enum, typing, uuid, zoneinfo
        import numpy, pydantic

        class Kind(enum.Enum):
            FIRE = "fire"

        class Point(typing.NamedTuple):
            x: int

        class Person(pydantic.BaseModel):
            id: str
            born: dt.date
            nickname: str = "none"

        @dataclasses.dataclass(frozen=True, slots=True)
        class Claim:
            owner: Person
            kind: Kind

        @onrecord.tool(read_only=True, subject="id")
        def relatives(of):
            return [Person(id="P-2", born="2001-02-03")]

        @onrecord.tool(read_only=True)
        def oddities():
            moment = dt.datetime(2026, 3, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
            return (
                {1: {2}, (3, 4): b"\\xff"}, decimal.Decimal("1.10"), uuid.UUID(int=1), moment, float("nan"), Point(1),
                numpy.array([1.5], "float32"), collections.Counter("aa"), Path("a"), 2**70, "\\0\\ud83d",
            )

        @onrecord.workflow(subject="claim.owner.id", decision="seen")
        def decide(claim, /, *more, **named):
            return {"seen": repr([claim, claim.owner.model_fields_set, relatives(claim), oddities(), more, named])}
    """)
    app.decide(app.Claim(app.Person(id="P-1", born="1990-01-02"), app.Kind.FIRE), 1, 2, flag=True)
    execution = newest(workspace)
    assert execution["input"]["claim"] == {
        "owner": {"id": "P-1", "born": "1990-01-02", "nickname": "none"},
        "kind": "fire",
    }
    assert execution["subjects"] == ["P-1", "P-2"]
    replayed = replay_newest(workspace)["now"]["decision"]
    assert replayed.replace("{'born', 'id'}", "{'id', 'born'}") == execution["decision"].replace(
        "{'born', 'id'}", "{'id', 'born'}"
    )


def test_exceptions_are_recorded_and_raised_again(workspace):
    app = load_app("""
        class Missing(KeyError):
            def __init__(self, key, *, hint):
                super().__init__(key)
                self.hint = hint

        @onrecord.tool(read_only=True)
        def look_up(key):
            raise Missing(key, hint="ask")

        @onrecord.workflow(decision="verdict")
        def decide(handle):
            try:
                look_up("a")
            except Missing if handle else () as error:
                return {"verdict": f"{error.hint} {error}"}
    """)
    with pytest.raises(app.Missing):
        app.decide(False)
    assert (newest(workspace)["status"], newest(workspace)["error"]) == ("FAILED", "Missing: 'a'")
    app.decide(True)
    reproduced(workspace)


def test_threads_and_tasks_keep_to_their_own_execution(workspace, server):
    register_model(workspace, server)
    app = load_app("""
        import threading
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(2)

        @onrecord.tool(read_only=True)
        def double(number):
            time.sleep(random.random() / 100)
            return number * 2

        @onrecord.tool
        async def send(number):
            with open("letters.txt", "a") as file:
                file.write(f"{number}\\n")

        async def limit():
            return 5

        @onrecord.workflow(subject="number", decision="sum")
        async def decide(number):
            thread = threading.Thread(target=double, args=[number + 1])
            thread.start()
            doubled = sum(pool.map(double, [number + 2, number + 3]))
            said, _ = await asyncio.gather(onrecord.acomplete("m", f"q{number}"), send(number))
            thread.join()
            return {"sum": [doubled, said, await onrecord.state("limit", limit)]}
    """)

    async def many():
        return await asyncio.gather(*(app.decide(number) for number in range(0, 60, 10)))

    assert asyncio.run(many())[1] == {"sum": [50, "a10", 5]}
    for execution in map(workspace.show, [one["id"] for one in workspace.list("executions")]):
        number = execution["input"]["number"]
        assert sorted(step["request"]["number"] for step in execution["steps"] if step["kind"] == "tool") == list(
            range(number, number + 4)
        )
    study = workspace.drift(reason="test")
    assert (study["counts"]["compared"], study["counts"]["diverged"], len(letters())) == (6, 0, 6)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_workflow_may_yield_its_answer(workspace, kind):
    app = load_app(f"@onrecord.workflow(evaluators='contains')\n{kind} decide(expected):\n    yield 'a'\n    yield 'b'")

    async def gathered(pieces):
        return [piece async for piece in pieces]

    assert (list(app.decide("ab")) if kind == "def" else asyncio.run(gathered(app.decide("ab")))) == ["a", "b"]
    assert newest(workspace)["output"] == "ab"
    reproduced(workspace)


def test_the_clock_starts_where_the_sources_did(workspace, monkeypatch):
    march = {"start": 1772407800.0, "utc_offset_s": 3600, "types": None}  # 1 March 2026, 23:30 UTC
    monkeypatch.setattr(recording, "start_of", lambda types: march)
    load_app("""
        from datetime import UTC, date, datetime

        @onrecord.workflow
        def decide():
            return [date.today(), datetime.now().hour, datetime.now(UTC).hour, time.strftime("%d"), time.time() // 600]
    """).decide()
    assert replay_newest(workspace)["now"]["output"] == ["2026-03-02", 0, 23, "02", march["start"] // 600]


def test_only_the_source_is_frozen_and_no_secret(workspace, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "crm-9f8e7d6c5b4a")
    monkeypatch.syspath_prepend(".")
    Path(".env").write_text("KEY=dotenv-canary")
    Path("unused.py").write_text("'unused-canary'")
    Path("frozen_helper.py").write_text("API_KEY = 'sk-live-4f9a8b7c6d5e4f3a'\nVERDICT = 'deny'")
    load_app("""
        import frozen_helper

        @onrecord.tool(read_only=True)
        def settings():
            return os.environ["CRM_TOKEN"]

        @onrecord.workflow(decision="verdict")
        def decide(password):
            settings()
            return {"verdict": frozen_helper.VERDICT}
    """).decide("hunter2-8c7b6a")
    Path("frozen_helper.py").write_text("VERDICT = 'approve'")
    assert replay_newest(workspace)["result"] == "reproduced"
    stored = all_bytes(workspace.home)
    assert not [one for one in (b"-canary", b"sk-live-4f9a", b"crm-9f8e", b"hunter2") if one in stored]


def test_a_script_that_calls_its_workflow_at_the_top_is_replayed(workspace):
    file = write_app("""
        import dataclasses

        @dataclasses.dataclass
        class Claim:
            id: str

        @onrecord.workflow(decision="id")
        def decide(claim):
            return claim

        print(decide(Claim("C-1")))
        Path("letters.txt").open("a").write("after\\n")
    """)
    assert finish(spawn(program=[file])).out == "Claim(id='C-1')\n"
    reproduced(workspace)
    assert (len(workspace.list("executions")), letters()) == (1, ["after"])


def test_if_evidence_cannot_be_written_no_side_effect_happens(workspace, server, claims):
    def break_the_store(request):
        with sqlite3.connect(workspace.home / "onrecord.db") as connection:
            connection.execute("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT no_room(); END")
        return "deny"

    server.script = break_the_store
    for _ in range(2):
        with pytest.raises(StoreUnavailable):
            claims.decide("C-1")
    assert (letters(), len(server.requests)) == ([], 1)


def test_a_model_that_gives_no_answer_raises(workspace, server, claims):
    server.script = lambda request: error(400, "Too long.")
    with pytest.raises(onrecord.ModelError, match="Too long"):
        claims.decide("C-1")
    assert (newest(workspace)["steps"][-1]["status"], letters()) == (400, [])


def test_a_secret_is_taken_out_at_any_depth_and_a_cursor_is_not(workspace):
    load_app("""
        @onrecord.tool(read_only=True)
        def sign_in(headers):
            return {"access_token": os.environ["PATH"][:0] + "at-7c6b5a" + "4f3e2d", "page_token": "p1-20260301-abc"}

        @onrecord.workflow(decision="page")
        def decide(settings):
            return {"page": sign_in({"X-Other": f"k={settings['api_key']}"})["page_token"]}
    """).decide({"api_key": "live-1a2b3c4d5e"})
    assert newest(workspace)["decision"] == "p1-20260301-abc"
    assert replay_newest(workspace)["result"] == "reproduced"
    assert not [one for one in (b"live-1a2b", b"at-7c6b5a4f") if one in all_bytes(workspace.home)]


def test_methods_and_made_tools_are_told_apart(workspace):
    app = load_app("""
        import functools, pydantic

        class Customer:
            def __init__(self, name):
                self.name, self.site = name, pydantic.HttpUrl("https://example.org/")

            @onrecord.tool(read_only=True)
            def history(self):
                return self.name

            @onrecord.workflow(decision="seen")
            @(lambda function: functools.wraps(function)(lambda *args: function(*args)))
            async def decide(self):
                tools = [Customer("ann").history, Customer("bob").history, reader("cy"), reader("di")]
                order = range(4) if os.getpid() == int(os.environ["FIRST"]) else range(3, -1, -1)
                return {"seen": [self.site.host, sorted((place, tools[place]()) for place in order)]}

        def reader(name):
            return onrecord.tool(read_only=True)(lambda: name)
    """)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIRST", str(os.getpid()))
        asyncio.run(app.Customer("me").decide())
        reproduced(workspace)


def test_a_shared_thread_pool_keeps_executions_apart_and_a_fork_records_nothing(workspace):
    app = load_app("""
        import functools, multiprocessing, multiprocessing.pool

        pool = functools.cache(lambda: multiprocessing.pool.ThreadPool(1))

        @onrecord.tool(read_only=True)
        def history(name):
            return name

        @onrecord.workflow(subject="name", decision="name")
        def decide(name, then=None):
            found = pool().apply(history, [name])
            if then:
                then()
            return {"name": found}

        @onrecord.workflow
        def forking():
            child = multiprocessing.get_context("fork").Process(target=history, args=["x"])
            child.start()
            child.join()
            return child.exitcode
    """)
    app.decide("ann", lambda: contextvars.Context().run(app.decide, "bob"))
    for name in ("ann", "bob"):
        assert [step["response"] for step in newest(workspace, subject=name)["steps"]] == [name]
    assert (app.forking(), newest(workspace)["steps"], newest(workspace)["replayable"]) == (0, [], False)


@pytest.mark.parametrize(("kind", "wait"), [("", ""), ("async ", "await ")])
def test_a_workflow_inside_another_adds_its_subjects(workspace, kind, wait):
    app = load_app(f"""
        @onrecord.workflow(subject="claim")
        {kind}def decide(claim):
            return "deny"

        @onrecord.workflow(subject="batch", decision="verdicts")
        {kind}def decide_all(batch, claims):
            return dict(verdicts=[{wait}decide(claim) for claim in claims])
    """)
    called = app.decide_all("B-1", ["C-1", "C-2", "C-1"])
    if kind:
        asyncio.run(called)
    [execution] = workspace.list("executions", subject="C-2")
    assert execution["subjects"] == ["B-1", "C-1", "C-2"]
    reproduced(workspace)
    assert workspace.erase(subject="C-2", reason="Asked", confirm=True)["complete"]


def test_a_side_effect_after_its_workflow_ended_is_named(workspace, caplog):
    app = load_app("""
        import asyncio

        @onrecord.tool
        async def pay(claim):
            return "paid"

        async def pay_later(ended):
            await ended.wait()
            onrecord.state("limit", int)
            return await pay("C-1")

        @onrecord.workflow
        async def decide():
            left.append(asyncio.create_task(pay_later(ended)))

        async def main():
            await decide()
            ended.set()
            return await left[0]

        left, ended = [], asyncio.Event()
    """)
    assert asyncio.run(app.main()) == "paid"
    assert "pay has a side effect and is called after its workflow ended" in caplog.text
