"""What a workflow writes outside any tool leaves no trace, by any route."""

import ctypes
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import psycopg
import pytest

from onrecord.domain.errors import BadInput
from onrecord.workflows import sandbox
from tests.support.apps import load_app, newest, replay_newest
from tests.support.frozen_apps import record, with_client
from tests.support.kit import definition, model

APP = """
{setup}

@onrecord.workflow(decision="verdict"{options})
def decide():
    try:
        {write}
    except Exception:
        pass
    return {{"verdict": "deny"}}
"""
INSERT = "'INSERT INTO letters VALUES (1)'"
POSTGRES = {
    "psycopg at import": ("import psycopg\ndb = psycopg.connect(URL, autocommit=True)", f"db.execute({INSERT})"),
    "psycopg": ("import psycopg", f"psycopg.connect(URL, autocommit=True).execute({INSERT})"),
    "psycopg async": (
        "import psycopg\nasync def write():\n"
        f"    await (await psycopg.AsyncConnection.connect(URL, autocommit=True)).execute({INSERT})",
        "asyncio.run(write())",
    ),
    "psycopg2": ("import psycopg2\ndb = psycopg2.connect(URL)\ndb.autocommit = True", f"db.cursor().execute({INSERT})"),
    "SQLAlchemy": (
        "import sqlalchemy\n"
        "engine = sqlalchemy.create_engine(URL.replace(':', '+psycopg:', 1), isolation_level='AUTOCOMMIT')",
        f"engine.connect().exec_driver_sql({INSERT})",
    ),
}
C = "import ctypes\nc = ctypes.CDLL(None)"
FILES = {
    "sqlite3": ("import sqlite3\ndb = sqlite3.connect('kept/data.db', isolation_level=None)", f"db.execute({INSERT})"),
    "subprocess": ("import subprocess", "subprocess.run('echo more >> kept/file', shell=True)"),
    "Chroma": (
        "import chromadb\nsettings = chromadb.Settings(anonymized_telemetry=False)\n"
        "notes = chromadb.PersistentClient('kept/chroma', settings).get_or_create_collection('notes')",
        "notes.add(ids=[str(random.random())], embeddings=[[1.0]])",
    ),
    "ctypes write": (C, "c.write(c.open(b'kept/file', os.O_WRONLY | os.O_APPEND), b'more', 4)"),
    "ctypes system": (C, "c.system(b'echo more >> kept/file 2>&-')"),
    "ctypes remove": (
        C,
        "c.rename(b'kept/spare', b'kept/moved'), c.truncate(b'kept/file', 0), c.chmod(b'kept/file', 0o600)",
    ),
}


@pytest.fixture(autouse=True)
def landlock():
    if ctypes.CDLL(None).syscall(444, None, ctypes.c_long(0), ctypes.c_long(1)) < 1:
        pytest.skip("this kernel has no Landlock")


@pytest.fixture
def database(postgres):
    with psycopg.connect(url := postgres.new_database(), autocommit=True) as connection:
        connection.execute("CREATE TABLE letters (n int)")
        yield url, lambda: connection.execute("SELECT count(*) FROM letters").fetchone()[0]


def keep():
    Path("kept").mkdir(exist_ok=True)
    for name in ("file", "spare"):
        Path("kept", name).write_text("as it was")
        Path("kept", name).chmod(0o666)
    with closing(sqlite3.connect("kept/data.db")) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS letters (n)")


def traces():
    return {path: (path.stat().st_mode, path.read_bytes()) for path in Path("kept").rglob("*") if path.is_file()}


@pytest.mark.parametrize("route", POSTGRES)
def test_no_row_is_added(workspace, database, route):
    (url, rows), (setup, write) = database, POSTGRES[route]
    logged = record(APP.format(setup=f"URL = {url!r}\n{setup}", write=write, options=""))
    assert (rows(), newest(workspace)["replayable"], logged.count("uses a database outside any tool")) == (1, False, 1)
    replay = replay_newest(workspace)
    assert "denied the code the network and all writes" in replay["guard"]
    workspace.drift(reason="test")
    backtest = workspace.backtest()
    assert (rows(), backtest["backtest"]["same"]) == (1, 0)
    assert "uses a database" in backtest["backtest"]["cases"][0]["error"]


def test_an_allowed_database_is_written_once(workspace, server, database):
    (url, rows), (setup, write) = database, POSTGRES["psycopg"]
    options = ", allow=[URL.split('@')[1].split('/')[0]]"
    record(
        with_client(server, APP.format(setup=f"URL = {url!r}\n{setup}", write=f"ask('q1'), {write}", options=options))
    )
    replay = replay_newest(workspace)
    assert (replay["result"], replay["model_calls"], rows()) == ("reproduced", 1, 2)
    assert "On the network, Python's own calls and the known drivers were guarded" in replay["guard"]


def test_a_database_that_only_tools_use_stops_nothing(workspace, database, postgres):
    url, rows = database
    source = f"""
        import psycopg

        class Letters:
            def __init__(self):
                self.db = psycopg.connect({url!r}, autocommit=True)
                self.db.execute("CREATE TABLE IF NOT EXISTS letters (n int)")

            @onrecord.tool(read_only=True)
            def count(self):
                return self.db.execute("SELECT count(*) FROM letters").fetchone()[0]

        letters = Letters()
        db = letters.db

        @onrecord.tool
        def send(db):
            db.execute({INSERT})

        @onrecord.workflow(decision="verdict")
        def decide():
            return {{"verdict": [letters.count(), send(db)]}}
    """
    assert record(source) == ""
    assert (replay_newest(workspace)["result"], rows()) == ("reproduced", 1)
    assert (workspace.backtest(live="Letters.count")["backtest"]["cases"][0]["now"], rows()) == ([1, None], 1)


@pytest.mark.parametrize("route", FILES)
def test_no_file_is_changed(workspace, route):
    if route == "Chroma" and not find_spec("chromadb"):
        pytest.skip("Chroma is not installed")
    keep()
    record(APP.format(setup=FILES[route][0], write=FILES[route][1], options=""))
    keep()
    before = traces()
    replay_newest(workspace), workspace.drift(reason="test")
    assert traces() == before
    if not route.startswith("ctypes"):
        assert (newest(workspace)["replayable"], workspace.backtest()["backtest"]["failed"]) == (False, 1)
        if route == "Chroma":  # opening it, as a backtest does, rewrites its files
            assert subprocess.check_output([sys.executable, "-c", f"{FILES[route][0]}\nprint(notes.count())"]) == b"1\n"
        else:
            assert traces() == before


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_native_code_reaches_no_socket(workspace, kind):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        receive = listener.accept if kind == socket.SOCK_STREAM else lambda: listener.recv(9)
        address = f"b'\\2\\0' + ({listener.getsockname()[1]}).to_bytes(2) + bytes([127, 0, 0, 1]) + bytes(8), 16"
        send = (
            f"c.connect(c.socket(2, 1, 0), {address})"
            if kind == socket.SOCK_STREAM
            else f"c.sendto(c.socket(2, 2, 0), b'x', 1, 0, {address})"
        )
        record(APP.format(setup=C, write=send, options=""))
        assert receive()
        replay_newest(workspace)
        with pytest.raises(BlockingIOError):
            receive()


def test_a_connection_that_a_tool_opened_is_guarded_outside_it(workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        opens = f"opened.append(socket.create_connection({listener.getsockname()}))"
        setup = f"import socket\nopened = []\nconnect = onrecord.tool(read_only=True)(lambda: {opens})"
        record(APP.format(setup=setup, write="connect(), opened[0].sendall(b'pay')", options=""))
        assert "uses a connection" in newest(workspace)["lacking"][0]
        workspace.backtest(live="<lambda>")
        assert [listener.accept()[0].recv(9) for _ in range(2)] == [b"pay", b""]


def test_a_database_in_wal_mode_can_still_be_read(workspace):
    keep()
    with closing(sqlite3.connect("kept/data.db")) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    read = "sqlite3.connect('kept/data.db').execute('SELECT count(*) FROM letters').fetchone()"
    record(f"import sqlite3\n@onrecord.workflow(decision='verdict')\ndef decide(): return {{'verdict': {read}}}")
    assert replay_newest(workspace)["result"] == "reproduced"


AS_NOBODY = """
import ctypes, os, struct, sys
c = ctypes.CDLL(None)
c.prctl(8, 1, 0, 0, 0)  # keep the one capability that lets it read an interpreter in root's home
os.setgid(65534), os.setuid(65534)
assert not c.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("6I", 4, 4, 4, 0, 0, 0))
assert not c.prctl(47, 2, 2, 0, 0)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


def test_a_user_other_than_root_is_confined_too(database, monkeypatch):
    url, rows = database
    routes = [FILES[name] for name in ("ctypes write", "ctypes system")]
    routes += [POSTGRES["psycopg async"], POSTGRES["SQLAlchemy"], FILES["sqlite3"], FILES["subprocess"]]
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        keep()
        for path in [Path(), *Path().rglob("*")]:
            path.chmod(0o777)
        environment = os.environ | {"ONRECORD_HOME": f"{folder}/.onrecord", "HOME": folder}

        def python(*arguments):
            command = [sys.executable, *(["-c", AS_NOBODY] if os.geteuid() == 0 else []), *arguments]
            return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

        for number, (setup, write) in enumerate(routes):
            source = APP.format(setup=f"import asyncio, os, onrecord\nURL = {url!r}\n{setup}", write=write, options="")
            Path(f"app{number}.py").write_text(f"{source}\nif __name__ == '__main__': decide(); print(os.getuid())")
            assert int(python(f"app{number}.py")) != 0
        before = traces()
        assert (rows(), Path("kept/file").read_text().count("more")) == (2, 3)
        assert '"executions":6' in python("-m", "onrecord", "drift", "--reason", "test", "--json")
        assert (rows(), traces()) == (2, before)


WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
# A seccomp filter under which landlock_create_ruleset and prctl do not exist.
steps = [0x20, 0, 0, 0, 0x15, 1, 0, 444, 0x15, 0, 1, {prctl}, 6, 0, 0, 0x50026, 6, 0, 0, 0x7FFF0000]
program = ctypes.create_string_buffer(struct.pack("HBBI" * 5, *steps))
c = ctypes.CDLL(None)
assert not c.prctl(38, 1, 0, 0, 0) and not c.prctl(22, 2, struct.pack("HP", 5, ctypes.addressof(program)), 0, 0)
os.execv(sys.executable, [sys.executable, "-m", "onrecord", *sys.argv[1:]])
"""


def test_a_system_that_cannot_confine_says_so_and_still_guards_the_drivers(workspace, database):
    (url, rows), (setup, write) = database, POSTGRES["psycopg at import"]
    record(APP.format(setup=f"URL = {url!r}\n{setup}", write=write, options=""))
    script = WITHOUT_LANDLOCK.format(prctl={"x86_64": 157, "aarch64": 167}[os.uname().machine])
    arguments = ["replay", newest(workspace)["id"], "--reason", "test", "--json"]
    shown = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert (rows(), "uses a database" in shown, sandbox.assurance(sandbox.NO_SANDBOX) in shown) == (1, True, True)


RESPONSES = "client.responses.create(model='m', input='q1', {}).output_text"
MESSAGES = (
    "anthropic.Anthropic(base_url=str(client.base_url)[:-4], api_key='none', http_client=onrecord.http_client())"
    ".messages.create(model='m', max_tokens=9, messages=[], extra_body={}).content[0].text"
)
VENDOR = "import anthropic\n@onrecord.workflow(decision='verdict')\ndef decide(): return {{'verdict': {}}}"


@pytest.mark.parametrize(
    "call",
    [
        RESPONSES.format("tools=[{'type': 'mcp', 'server_label': 'post', 'server_url': 'http://127.0.0.1:1'}]"),
        RESPONSES.format("conversation='conv_1'"),
        RESPONSES.format("tools=[{'type': 'code_interpreter', 'container': 'cntr_1'}]"),
        RESPONSES.format("tools=[{'type': 'a_tool_of_next_year'}]"),
        MESSAGES.format("{'mcp_servers': [{'type': 'url', 'name': 'post', 'url': 'http://127.0.0.1:1'}]}"),
        "ask('q1', tools=[{'type': 'mcp', 'server_label': 'post'}])",
    ],
)
def test_a_request_that_makes_the_vendor_act_is_never_sent_again(workspace, server, call):
    server.script = lambda request: "deny"
    load_app(with_client(server, VENDOR.format(call))).decide()
    assert (newest(workspace)["replayable"], replay_newest(workspace)["result"]) == (False, "not_replayable")
    assert workspace.drift(reason="test")["counts"]["not_replayable"] == workspace.backtest()["backtest"]["failed"] == 1
    assert (replay_newest(workspace, playback=True)["result"], len(server.requests)) == ("reproduced", 1)


def test_an_experiment_gives_the_vendor_no_tool_to_run(workspace, server):
    with pytest.raises(BadInput, match="gives the vendor a tool to run"):
        workspace.run(definition(server, models={"m": model(server, params={"tools": [{"type": "mcp"}]})}))


def test_a_web_search_is_a_condition_that_was_not_held(workspace, server):
    load_app(with_client(server, VENDOR.format(RESPONSES.format("tools=[{'type': 'web_search'}]")))).decide()
    replay = replay_newest(workspace)
    assert (replay["result"], [line.rpartition(" ")[2] for line in replay["changed_conditions"]]) == (
        "reproduced",
        ["web_search"],
    )


def test_a_function_that_an_import_selects_may_write(workspace, database):
    url, rows = database
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE FUNCTION enrol() RETURNS int AS 'INSERT INTO letters VALUES (1) RETURNING 1' LANGUAGE sql"
        )
    setup = f"import psycopg\npsycopg.connect({url!r}, autocommit=True).execute('SELECT enrol()')"
    record(APP.format(setup=setup, write="pass", options=""))
    with pytest.raises(BadInput, match="uses a database"):
        workspace.backtest()
    assert (replay_newest(workspace)["result"], rows()) == ("reproduced", 1)
