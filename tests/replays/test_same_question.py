"""A replay asks the source's question, or gives no verdict."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.apps import load_app, newest, register_model, replay_newest
from tests.support.frozen_apps import record, with_client
from tests.support.kit import all_bytes, cli
from tests.support.model_server import Raw, answer, error, render

DECIDE = "\n@onrecord.workflow(decision='verdict')\ndef decide():\n    return {{'verdict': {}}}\n"
SETTINGS = """
from pydantic import Field
from pydantic_settings import BaseSettings

class Settings(BaseSettings, env_prefix="app_", env_file=".env"):
    model: str = "other"
    rules: str = Field("lax", validation_alias="APP_RULES")
"""


@pytest.mark.parametrize(
    ("before", "call"),
    [
        (
            "MODEL, RULES = os.getenv('APP_MODEL', 'other'), os.environ.get('APP_RULES', 'lax')",
            "ask(RULES, model=MODEL)",
        ),
        ("", "ask(os.environ['APP_RULES'], model=os.environ['APP_MODEL'])"),
        (
            "get = lambda name: os.getenv(f'APP_{name}', 'other')\nMODEL = get('MODEL')",
            "ask(get('RULES'), model=MODEL)",
        ),
        ("get = lambda name: os.getenv(name.upper(), 'other')", "ask(get('app_rules'), model=get('app_model'))"),
        (SETTINGS + "settings = Settings()", "ask(settings.rules, model=settings.model)"),
        (SETTINGS, "ask(Settings().rules, model=Settings().model)"),
    ],
)
@pytest.mark.parametrize("today", [{}, {"APP_MODEL": "new", "APP_RULES": "new"}])
def test_the_variables_come_back(workspace, server, monkeypatch, before, call, today):
    record(with_client(server, before + DECIDE.format(call)), APP_MODEL="march", APP_RULES="strict q1")
    for name, value in today.items():
        monkeypatch.setenv(name, value)
    replay = replay_newest(workspace)
    assert (replay["result"], replay["changed_conditions"], replay["model_calls"]) == ("reproduced", [], 1)
    assert [(one.body["model"], one.prompt) for one in server.requests] == [("march", "strict q1")] * 2


@pytest.mark.parametrize(
    "loading",
    [SETTINGS + "RULES = Settings().rules", "import dotenv\ndotenv.load_dotenv()\nRULES = os.getenv('APP_RULES')"],
)
def test_variables_from_a_dotenv_file_outlive_it(workspace, server, loading):
    Path("release").mkdir()
    Path("release/.env").write_text("APP_RULES='strict q1'\n")
    record(with_client(server, loading + DECIDE.format("ask(RULES)")), folder="release")
    shutil.rmtree("release")
    assert (newest(workspace)["replayable"], replay_newest(workspace)["result"]) == (True, "reproduced")


def test_a_variable_that_was_not_set_stays_so_and_a_cached_one_is_in_every_record(workspace, server, monkeypatch):
    cached = "import functools\nrules = functools.cache(lambda name: os.getenv(name.upper()))"
    source = cached + DECIDE.format("ask(rules('app_rules') + os.getenv('SUFFIX', ''))")
    record(with_client(server, source), "decide(); decide()", APP_RULES="q1")
    monkeypatch.setenv("SUFFIX", "0")
    assert (replay_newest(workspace)["result"], server.requests[-1].prompt) == ("reproduced", "q1")


def test_the_clients_address_comes_back_and_its_key_does_not(workspace, server, monkeypatch):
    source = with_client(server, DECIDE.format("ask('q1')")).replace(f'base_url={server.url!r}, api_key="none", ', "")
    record(source, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="march-4f9a8b7c")
    monkeypatch.setenv("OPENAI_API_KEY", "today-1a2b3c4d")
    assert replay_newest(workspace)["result"] == "reproduced"
    assert server.requests[-1].headers["authorization"] == "Bearer today-1a2b3c4d"


def test_no_secret_variable_is_stored(workspace):
    secrets = {
        "CRM_AUTH": "canary1",
        "DB_PASSWORD": "canary",
        "DATABASE_URL": "postgresql://app:canary@db/claims",
        "DSN": "host=db password=canary2",
        "HOOK": "https://hooks.example/T0/canary3aB4cD5eF6gH7iJ8kL",
        "STORAGE": "AccountName=a;AccountKey=canary4==",
    }
    source = f"kept = [os.environ[name] for name in {list(secrets)}]\nall_of_it = dict(os.environ)"
    record(
        source + DECIDE.format("[os.environ['MAX_TOKENS'], len(dict(os.environ)) > 0]"),
        **secrets,
        MAX_TOKENS="512",
        UNREAD="canary5",
    )
    assert b"canary" not in all_bytes(workspace.home)
    assert replay_newest(workspace)["now"]["decision"] == ["512", True]


def test_a_request_that_differs_is_not_sent_and_the_reason_is_named(workspace, server):
    for name in ("rules.txt", "style.txt"):
        Path(name).write_text("Floods are not covered. q1")
    call = (
        "ask('q0') and ask([{'role': 'system', 'content': open(name).read()} for name in ('style.txt', 'rules.txt')])"
    )
    load_app(with_client(server, DECIDE.format(call))).decide()
    Path("rules.txt").write_text("Floods are covered. q1")
    ran = cli("replay", newest(workspace)["id"], "--reason", "test", "--check", "--json")
    assert (ran.code, ran.json["result"], ran.json["causes"], len(server.requests)) == (
        1,
        "incomplete",
        ["environment"],
        2,
    )
    assert (
        '`messages[1].content` was "Floods are not covered. q1", and is now "Floods are covered. q1"'
        in ran.json["explanation"]
    )
    assert ran.json["changed_conditions"] == [
        f"File read outside the record, which has changed: {Path('rules.txt').resolve()}"
    ]
    study = workspace.drift(reason="test")
    assert (study["verdict"], study["model_calls"], study["affected"]) == ("inconclusive", 0, [])


CONVERSATION = """
history = []

@onrecord.workflow(decision="verdict")
def decide(question):
    history.append({"role": "user", "content": question})
    history.append({"role": "assistant", "content": ask(history)})
    return {"verdict": history[-1]["content"]}
"""


@pytest.mark.parametrize(
    "prelude", ["", "import threading\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()\n"]
)
def test_a_turn_whose_memory_was_in_the_process_is_incomplete(workspace, server, prelude):
    server.script = lambda request: "approve" if len(request.body["messages"]) > 1 else "deny"
    record(with_client(server, prelude + CONVERSATION), "decide('first'); decide('second')")
    second, first = workspace.list("executions")
    replay = workspace.replay(second["id"], reason="test")
    assert (replay["result"], "kept in memory" in replay["explanation"], len(server.requests)) == (
        "incomplete",
        True,
        2,
    )
    assert (first["replayable"], second["replayable"]) == (True, False)
    counts = workspace.drift(reason="test")["counts"]
    assert (counts["compared"], counts["incomplete"], counts["diverged"]) == (1, 1, 0)
    assert [case["changed"] for case in workspace.backtest()["backtest"]["cases"]] == [None, False]


def test_a_cache_in_the_process_cannot_stand_in_for_the_model(workspace, server):
    load_app(
        with_client(server, "import functools\ncached = functools.cache(ask)" + DECIDE.format("cached('q1')"))
    ).decide()
    server.script = lambda request: "changed"
    assert workspace.drift(reason="test", repeats=3)["affected"][0]["diverged"] == 3


@pytest.mark.parametrize(
    "fresh",
    [
        "datetime.now().isoformat()",
        "datetime.now(ZoneInfo('Asia/Kolkata')).strftime('%I:%M %p')",
        "time.time()",
        "uuid.uuid4()",
        "uuid4().hex[:8].upper()",
        "secrets.token_urlsafe()",
        "client.responses.create(model='m', input='q2').id",
    ],
)
def test_what_is_new_each_time_is_no_difference(workspace, server, fresh):
    def numbered(request):
        return Raw(200, render(request, answer("deny")).body.replace('"resp_1"', f'"resp_{len(server.requests)}"'))

    server.script = numbered
    load_app(
        with_client(
            server,
            f"""
        import secrets, uuid
        from datetime import datetime
        from uuid import uuid4
        from zoneinfo import ZoneInfo

        @onrecord.tool(read_only=True)
        def look_up(at): ...

        @onrecord.tool
        def pay(reference) -> str:
            return "paid"

        @onrecord.workflow(decision="verdict")
        def decide():
            fresh = {fresh}
            look_up(fresh)
            return {{"verdict": ask(f"At {{fresh}}: q1") + pay(fresh)}}
    """,
        )
    ).decide()
    sent = len(server.requests)
    assert replay_newest(workspace)["result"] == "reproduced"
    assert [one.raw for one in server.requests[sent:]] == [one.raw for one in server.requests[:sent]]


def test_a_model_may_quote_a_fresh_id(workspace, server):
    server.script = lambda request: request.prompt
    load_app(with_client(server, "import uuid" + DECIDE.format("(key := str(uuid.uuid4())) == ask(key)"))).decide()
    assert replay_newest(workspace)["result"] == "reproduced"


RACE = """
import concurrent.futures as futures

@onrecord.tool(read_only=True)
{define} quote(vendor, seconds):
    {sleep}(seconds)
    return vendor

@onrecord.workflow(decision="verdict")
{define} decide():
    {race}
"""


@pytest.mark.parametrize(
    ("define", "race"),
    [
        (
            "async def",
            "quotes = [quote('a', 0.6), quote('b', 0.3), quote('c', 0)]\n"
            "    return {'verdict': await next(asyncio.as_completed(quotes))}",
        ),
        (
            "async def",
            "tasks = [asyncio.create_task(quote(*one)) for one in [('a', 30), ('c', 0.1)]]\n"
            "    [won], [lost] = await asyncio.wait(tasks, return_when='FIRST_COMPLETED')\n"
            "    return {'verdict': lost.cancel() and won.result()}",
        ),
        (
            "async def",
            "try:\n        await asyncio.wait_for(quote('a', 30), 0.2)\n"
            "    except TimeoutError:\n        return {'verdict': 'c'}",
        ),
        (
            "def",
            "with futures.ThreadPoolExecutor() as pool:\n"
            "        jobs = [pool.submit(quote, *one) for one in [('a', 0.6), ('b', 0.3), ('c', 0)]]\n"
            "        return {'verdict': next(futures.as_completed(jobs)).result()}",
        ),
        (
            "def",
            "with futures.ThreadPoolExecutor() as pool:\n"
            "        return {'verdict': 'a' if futures.wait([pool.submit(quote, 'a', 0.8)], 0.3).done else 'c'}",
        ),
    ],
)
def test_a_race_has_the_same_winner(workspace, define, race):
    is_async = define.startswith("async")
    source = RACE.format(define=define, sleep="await asyncio.sleep" if is_async else "time.sleep", race=race)
    record(source, "asyncio.run(decide())" if is_async else "decide()")
    replay = replay_newest(workspace, playback=True)
    assert (replay["result"], replay["now"]["decision"]) == ("reproduced", "c"), replay["explanation"]


def test_a_tool_may_fill_in_its_arguments_and_ignore_others(workspace):
    load_app("""
        import dataclasses

        @dataclasses.dataclass
        class Claim:
            notes: list
            number: int = 0

        @onrecord.tool(read_only=True, ignore=["ctx"])
        def enrich(ctx, facts):
            facts["history"].append(os.getpid())

        @onrecord.tool
        def save(claim):
            claim.number = os.getpid()

        @onrecord.workflow(decision="verdict")
        def decide():
            history, claim = [], Claim([])
            enrich({"process": f"canary-{os.getpid()}"}, {"history": history})
            save(claim)
            return {"verdict": [history, claim.number]}
    """).decide()
    assert replay_newest(workspace, playback=True)["result"] == "reproduced"
    assert "canary" not in json.dumps(newest(workspace)["steps"])


def test_a_fallback_after_an_outage_is_replayed_as_it_went(workspace, server):
    server.script = lambda request: error(500, "Down.") if request.body["model"] == "m" else "deny"
    load_app(
        with_client(
            server,
            """
        @onrecord.workflow(decision="verdict")
        def decide():
            try:
                return {"verdict": ask("q1")}
            except Exception:
                return {"verdict": ask("q1", model="spare")}
    """,
        )
    ).decide()
    server.script = lambda request: "approve" if request.body["model"] == "m" else "deny"
    assert (replay_newest(workspace)["result"], server.requests[-1].body["model"]) == ("reproduced", "spare")


def test_logprobs_are_part_of_the_answer(workspace, server):
    def sure(logprob):
        return lambda request: Raw(
            200,
            render(request, answer("yes")).body.replace(
                '"index": 0', f'"index": 0, "logprobs": {{"content": [{{"logprob": {logprob}}}]}}'
            ),
        )

    server.script = sure(-0.1)
    call = "client.chat.completions.create(model='m', messages=[]).choices[0].logprobs.content[0].logprob > -1"
    load_app(with_client(server, DECIDE.format(call))).decide()
    server.script = sure(-3)
    assert replay_newest(workspace)["result"] == "diverged"


RELEASE = """
import logging, logging.handlers

HERE = Path(__file__).parent
(HERE / "logs").mkdir(exist_ok=True)
logging.getLogger("app").addHandler(logging.handlers.TimedRotatingFileHandler(HERE / "logs/app.log", "S"))
logging.getLogger("app").addHandler(logging.FileHandler("decisions.txt", delay=True))
SYSTEM = (HERE / "prompts/system.md").read_text()

@onrecord.workflow(decision="verdict", files={files!r})
def decide():
    logging.getLogger("app").error("Deciding")
    with open("audit.log", "a") as file:
        file.write("decided")
    return {{"verdict": ask(SYSTEM + " ".join(open(path).read() for path in sorted(Path("prompts").glob("r*.md"))))}}
"""


def release(server, files):
    Path("release/prompts").mkdir(parents=True)
    for name in ("system", "rule1"):
        Path(f"release/prompts/{name}.md").write_text(f"{name} of March q1")
    return record(with_client(server, RELEASE.format(files=files)), "decide(); decide()", folder="release")


@pytest.mark.parametrize("since", ["renamed", "edited"])
def test_a_replay_needs_nothing_of_the_release_and_writes_no_log(workspace, server, since):
    assert "cannot be replayed" not in release(server, ["prompts/*.md"])
    if since == "renamed":
        Path("release").rename("old")
    else:
        Path("release/prompts/system.md").write_text("today")
        Path("release/prompts/rule1.md").rename("release/prompts/rule2.md")
    before = all_bytes("old" if since == "renamed" else "release")
    replay = replay_newest(workspace, playback=True)
    assert (newest(workspace)["replayable"], replay["result"]) == (True, "reproduced"), replay["explanation"]
    assert all_bytes("old" if since == "renamed" else "release") == before
    assert Path("release").exists() == (since == "edited")


def test_a_file_of_the_release_that_is_not_frozen_is_pointed_out_once(workspace, server):
    logged = release(server, [])
    lines = Path("release/app.py").read_text().splitlines()
    for number in (place + 1 for place, line in enumerate(lines) if "prompts" in line):
        assert (
            logged.count(
                f"app.py:{number} reads a file in the application's folder that is not frozen. Name the file in files="
            )
            == 1
        )
    assert newest(workspace)["replayable"] is False


def test_a_frozen_file_that_is_edited_while_the_application_runs_is_frozen_again(workspace):
    Path("rule.txt").write_text("deny")
    app = load_app(DECIDE.format("Path('rule.txt').read_text()").replace("'verdict')", "'verdict', files='rule.txt')"))
    app.decide()
    Path("rule.txt").write_text("approve")
    app.decide()
    Path("rule.txt").unlink()
    assert [workspace.replay(one["id"], reason="test")["now"]["decision"] for one in workspace.list("executions")] == [
        "approve",
        "deny",
    ]


def test_what_an_import_fetched_for_the_workflow_is_pointed_out(workspace, server):
    arguments = f"{server.url}/chat/completions", b'{"model": "m"}'
    fetch = f"import urllib.request\nRULES = urllib.request.urlopen{arguments}.status"
    assert "fetches something at import" not in record(fetch + DECIDE.format("1"))
    assert replay_newest(workspace)["result"] == "reproduced"
    assert "app.py:7 fetches something at import" in record(fetch + DECIDE.format("str(RULES)"))
    assert (replay_newest(workspace)["result"], len(server.requests)) == ("not_replayable", 2)


def test_a_key_that_is_good_for_the_alias_alone_falls_back_to_it(workspace, server):
    register_model(workspace, server)
    server.script = lambda request: answer("deny", model="m-2026-03-01")
    load_app(DECIDE.format("onrecord.complete('m', 'q1')")).decide()
    for refusal in (error(403, "No access.", "model_not_found"), error(403, "Not for this key.", "permission_error")):
        server.script = lambda request, refusal=refusal: (
            answer("deny", model="m-2026-03-01") if request.body["model"] == "m" else refusal
        )
        assert replay_newest(workspace)["result"] == "reproduced"


def test_a_frozen_file_keeps_no_secret(workspace, caplog):
    Path("settings.yaml").write_text("limit: 100\napi_key: canary-4f9a8b7c")
    Path(".env").write_text("OTHER=canary")
    reads = DECIDE.format("Path('settings.yaml').read_text()[:10]")
    load_app(reads.replace("'verdict')", "'verdict', files=['*.yaml', '.env'])")).decide()
    assert (b"canary" in all_bytes(workspace.home), "settings.yaml holds a secret" in caplog.text) == (False, True)
    assert replay_newest(workspace)["result"] == "reproduced"


def test_a_random_number_is_pointed_out_unless_it_is_state(workspace):
    load_app(DECIDE.format("random.random()")).decide()
    assert (newest(workspace)["replayable"], replay_newest(workspace)["result"]) == (False, "incomplete")
    load_app(DECIDE.format("time.sleep(random.random() / 99) or onrecord.state('n', lambda: random.random())")).decide()
    assert (newest(workspace)["replayable"], replay_newest(workspace)["result"]) == (True, "reproduced")


def test_a_secret_variable_that_the_code_needs_is_asked_for(workspace, monkeypatch):
    record(DECIDE.format("os.environ['SHARD_SALT']"), SHARD_SALT="pepper")
    assert "Set SHARD_SALT" in replay_newest(workspace)["explanation"]
    monkeypatch.setenv("SHARD_SALT", "pepper")
    assert replay_newest(workspace)["result"] == "reproduced"


def test_a_credential_stays_out_of_errors_settings_and_a_tools_object(workspace):
    secrets = {
        "SLACK_WEBHOOK": "https://hooks.example/services/T0123/canary3aB4cD5eF6gH7iJ8kL",
        "ODBC": "Server=db;Uid=app;Pwd=canary-2x9;",
        "JDBC": "jdbc:oracle:thin:scott/canary77x@db:1521:claims",
        "CRM_LOGIN": "canaryLogin",
    }
    source = """
        import pydantic, pydantic_settings

        class Settings(pydantic_settings.BaseSettings):
            crm_login: pydantic.SecretStr | None = None

        class Crm:
            def __init__(self, pw): self.pw = pw

            @onrecord.tool(read_only=True)
            def fail(self, name): raise OSError(f"No answer from {os.environ[name]}")

        @onrecord.workflow
        def decide():
            for name in ("SLACK_WEBHOOK", "ODBC", "JDBC"):
                try:
                    Crm("yranac"[::-1] + "File777").fail(name)
                except OSError:
                    pass
    """
    record(source, **secrets)
    stored = all_bytes(workspace.home)
    assert (b"No answer from" in stored, b"canary" in stored) == (True, False)


@pytest.mark.parametrize(
    "read",
    [
        "importlib.resources.files('svc').joinpath('prompts/a.md').read_text()",
        "pkgutil.get_data('svc', 'prompts/a.md').decode()",
        "importlib.import_module(f'svc.rules.{kind}').TEXT",
        "importlib.import_module('.rules.' + kind, __package__).TEXT",
        "[importlib.import_module(f'svc.rules.{one.name}').TEXT for one in pkgutil.iter_modules(rules.__path__)][0]",
    ],
)
@pytest.mark.parametrize("is_gone", [False, True])
def test_a_packages_data_and_plug_ins_come_back(workspace, server, read, is_gone):
    flow = "import importlib.resources, pkgutil, onrecord\nfrom svc import rules\n" + with_client(
        server,
        f"@onrecord.workflow(decision='verdict', files=['prompts/*.md'])\n"
        f"def decide(kind='flood'): return dict(verdict=ask({read}))",
    )
    files = {
        "__init__.py": "",
        "flow.py": flow,
        "prompts/a.md": "q1",
        "rules/__init__.py": "",
        "rules/flood.py": "TEXT = 'q1'",
    }
    for name, text in files.items():
        Path("release/svc", name).parent.mkdir(parents=True, exist_ok=True)
        Path("release/svc", name).write_text(text)
    record("from svc.flow import decide", folder="release")
    for name, text in {"prompts/a.md": "q2", "rules/flood.py": "TEXT = 'q2'", "rules/added.py": "TEXT = 'q3'"}.items():
        Path("release/svc", name).write_text(text)
    if is_gone:
        shutil.rmtree("release")
    replay = replay_newest(workspace)
    assert (replay["result"], server.requests[-1].prompt) == ("reproduced", "q1"), replay["explanation"]
