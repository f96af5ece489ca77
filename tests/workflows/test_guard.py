from pathlib import Path

import pytest

from tests.support.apps import load_app, newest, replay_newest
from tests.support.frozen_apps import record

APP = """
import shutil, sqlite3, subprocess, tempfile, threading, urllib.request

@onrecord.workflow(decision="verdict", allow={allow!r})
def decide():
    try:
        {deed}
    except Exception:
        pass
    return {{"verdict": locals().get("verdict", "deny")}}
"""


def post(server):
    body = b'{"model": "m", "messages": [{"content": "q"}]}'
    return f"urllib.request.urlopen('{server.url}/chat/completions', {body!r})"


def test_a_direct_connection_is_refused_unless_allowed(workspace, server):
    address = server.url.split("/")[2]
    load_app(APP.format(deed=post(server), allow=[])).decide()
    assert newest(workspace)["lacking"] == ["app.py:12 opens a connection outside any tool."]
    replay = replay_newest(workspace)
    assert (replay["result"], len(server.requests)) == ("not_replayable", 1)
    assert f"app.py:12 opens a connection ({address})" in replay["explanation"]
    assert f'allow=["{address}"]' in replay["explanation"]
    assert (replay_newest(workspace, allow=address)["result"], len(server.requests)) == ("reproduced", 2)

    load_app(APP.format(deed=post(server), allow=[address])).decide()
    assert (newest(workspace)["replayable"], replay_newest(workspace)["result"]) == (True, "reproduced")


@pytest.mark.parametrize(
    "deed",
    [
        "open('kept/file', 'a').write('more')",
        "os.remove('kept/file')",
        "shutil.rmtree('kept')",
        "Path('kept/file').rename('kept/moved')",
        "subprocess.run('echo more >> kept/file', shell=True)",
        "t = threading.Thread(target=os.system, args=['echo more 2>&- >> kept/file']); t.start(); t.join()",
        "sqlite3.connect('kept/data.db', isolation_level=None).execute('CREATE TABLE t (a)')",
    ],
)
def test_a_change_to_the_machine_does_not_happen_in_a_replay(workspace, deed):
    load_app(APP.format(deed=deed, allow=[])).decide()
    Path("kept").mkdir()
    Path("kept/file").write_text("as it was")
    Path("kept/data.db").touch()
    assert replay_newest(workspace)["result"] == "not_replayable"
    assert {path.name: path.read_text() for path in Path("kept").iterdir()} == {"file": "as it was", "data.db": ""}


def test_an_ordinary_pipeline_is_left_alone(workspace):
    deeds = [
        "import colorsys, platform; platform.platform(); print('noise'); open(os.devnull, 'w')",
        "folder = tempfile.TemporaryDirectory(); Path(folder.name, 'a').write_text('x'); folder.cleanup()",
        "file = tempfile.NamedTemporaryFile(); open(file.name, 'w').close(); os.makedirs('.', exist_ok=True)",
        "made = Path(tempfile.mkdtemp(), 'a'); made.touch(); shutil.copy2(made, f'{made}2'); verdict = 'held'",
        "sqlite3.connect(':memory:').execute('CREATE TABLE t (a)'); open('trace.log', 'w')",
    ]
    load_app(APP.format(deed="; ".join(deeds), allow=["trace.log"])).decide()
    assert newest(workspace)["lacking"] == []
    Path("trace.log").unlink()
    replay = replay_newest(workspace)
    assert (replay["result"], replay["changed_conditions"], Path("trace.log").exists()) == ("reproduced", [], True)


def test_work_left_running_is_guarded_too(workspace):
    app = load_app("""
        import threading

        left = []

        def later(go):
            go.wait()
            open("late.txt", "a").close()

        def release():
            for go, thread in left:
                go.set()
                thread.join()

        @onrecord.workflow(decision="verdict")
        def decide():
            release()
            go = threading.Event()
            left.append((go, threading.Thread(target=later, args=[go])))
            left[-1][1].start()
            return {"verdict": "deny"}
    """)
    app.decide()
    app.release()
    Path("late.txt").unlink()
    assert workspace.drift(reason="test", repeats=3, concurrency=1)["counts"]["compared"] == 1
    assert not Path("late.txt").exists()


def test_a_workflow_may_be_the_first_to_use_a_temporary_file(workspace):
    record("import tempfile\n@onrecord.workflow(decision='a')\ndef decide(): return {'a': tempfile.mkstemp()[0] > 0}")
    assert replay_newest(workspace)["result"] == "reproduced"
