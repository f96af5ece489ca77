"""A production process is killed, and its execution is finished."""

import signal
import threading
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput, Conflict, Forbidden
from onrecord.domain.ids import short_id
from tests.support.apps import letters, load_app, newest, register_model, write_app
from tests.support.kit import cli, finish, spawn, wait_until
from tests.support.model_server import answer, error

APP = """
import signal

def reach(point):
    if os.environ.get("DIE_AT") == point:
        os.kill(os.getpid(), signal.SIGKILL)

@onrecord.tool(read_only=True)
def history(claim_id):
    with open("reads.txt", "a") as file:
        file.write("x")
    reach("reading")

@onrecord.tool
def send_letter(text, idempotency_key=None):
    reach("about to send")
    if not (idempotency_key and Path("letters.txt").exists()):
        with open("letters.txt", "a") as file:
            file.write(text + "\\n")
    reach("sent")

@onrecord.workflow(subject="claim_id", decision="verdict")
def decide(claim_id):
    reach("started")
    history(claim_id)
    reach("read")
    verdict = onrecord.complete("m", "q1")
    reach("answered")
    send_letter({arguments})
    reach("ending")
    return {{"verdict": verdict}}

if __name__ == "__main__":
    decide("C-1")
"""
POINTS = ["started", "reading", "read", "answered", "about to send", "sent", "ending"]


def killed_at(workspace, server, point, arguments="verdict"):
    register_model(workspace, server)
    assert finish(spawn(program=[write_app(APP.format(arguments=arguments))], DIE_AT=point)).code == -signal.SIGKILL
    Path("app.py").unlink()
    execution = newest(workspace, subject="C-1")
    assert (execution["status"], execution["replayable"]) == ("RUNNING", False)
    return execution["id"]


@pytest.mark.parametrize("point", POINTS)
def test_the_letter_is_never_sent_twice(workspace, server, point):
    key = killed_at(workspace, server, point)
    ran = cli("retry", key, "--json")
    if point in ("about to send", "sent"):
        assert (ran.code, "`done` or `not-done`" in ran.json["error"], len(letters())) == (3, True, point == "sent")
        assert f"onrecord retry {short_id(key)} --assume ASSUMPTION --reason WHY" in cli("show", key).out
        with pytest.raises(BadInput, match="needs a reason"):
            workspace.retry(key, assume="done")
        ran = cli(
            "retry", key, "--assume", "done" if letters() else "not-done", "--reason", "Asked the post room.", "--json"
        )
        assert ran.json["assumptions"][0]["reason"] == "Asked the post room."
    assert (ran.code, ran.json["id"], ran.json["status"], ran.json["error"]) == (0, key, "SUCCEEDED", None)
    assert (letters(), len(server.requests), len(ran.json["attempts"]) > 1) == (["a1"], 1, True)
    assert Path("reads.txt").read_text() == ("xx" if point == "reading" else "x")
    with pytest.raises(Forbidden, match="has ended"):
        workspace.retry(key)
    assert (workspace.replay(key, reason="test")["result"], letters()) == ("reproduced", ["a1"])


@pytest.mark.parametrize("point", POINTS[3:])
def test_with_an_idempotency_key_it_is_sent_exactly_once(workspace, server, point):
    key = killed_at(workspace, server, point, "str(random.random()), idempotency_key=claim_id")
    assert (workspace.retry(key)["status"], len(letters())) == ("SUCCEEDED", 1)


def test_a_letter_worded_anew_is_not_sent_as_a_second_one(workspace, server):
    key = killed_at(workspace, server, "ending", "str(random.random())")
    assert "has run" in workspace.retry(key)["error"]
    assert (workspace.retry(key, assume="done", reason="Same letter.")["status"], len(letters())) == ("SUCCEEDED", 1)


def test_ten_replays_and_a_backtest_after_a_retry_send_nothing(workspace, server):
    key = killed_at(workspace, server, "answered")
    workspace.retry(key)
    server.script = lambda request: f"answer {len(server.requests)}"
    assert workspace.drift(key, repeats=10, reason="test")["affected"][0]["diverged"] == 10
    write_app(APP.format(arguments="verdict"))
    assert workspace.backtest(key)["backtest"]["changed"] == 1
    assert letters() == ["a1"]


def test_a_process_that_was_only_slow_is_fenced_off(workspace, server):
    register_model(workspace, server)
    app, release, raised = load_app(APP.format(arguments="verdict")), threading.Event(), []
    server.script = lambda request: "late" if len(server.requests) == 1 and release.wait(120) else "a1"

    def first_process():
        with pytest.raises(Conflict) as conflict:
            app.decide("C-1")
        raised.append(conflict)

    thread = threading.Thread(target=first_process)
    thread.start()
    wait_until(lambda: server.requests)
    with pytest.raises(Forbidden, match="still running"):
        workspace.retry(newest(workspace)["id"])
    workspace.retry(newest(workspace)["id"], assume="stuck", reason="No answer for an hour.")
    release.set()
    thread.join()
    assert (len(raised), letters(), newest(workspace)["decision"]) == (1, ["a1"], "a1")


def test_an_error_ends_the_execution_only_when_it_comes_twice(workspace, server):
    key = killed_at(workspace, server, "answered", "os.environ['LETTERHEAD']")
    assert [workspace.retry(key)["status"] for _ in range(2)] == ["RUNNING", "FAILED"]


def test_what_it_did_outside_any_tool_is_not_repeated_unasked(workspace, server):
    key = killed_at(workspace, server, "ending", "open('notes.txt', 'a').name")
    with pytest.raises(Forbidden, match="writes a file outside any tool"):
        workspace.retry(key)
    assert workspace.retry(key, assume="not-done", reason="Only notes.")["status"] == "SUCCEEDED"


@pytest.mark.parametrize("failure", [error(400, "Bad."), error(404, "No such model.", "model_not_found"), answer(None)])
def test_a_model_that_gave_no_answer_is_asked_again(each_database, workspace, server, failure):
    key = killed_at(workspace, server, "read")
    server.script = lambda request: failure
    assert [workspace.retry(key)["status"] for _ in range(3)] == ["RUNNING"] * 3
    server.script = lambda request: "deny"
    assert (workspace.retry(key)["decision"], letters(), len(server.requests)) == ("deny", ["deny"], 4)
    assert workspace.replay(key, reason="test", playback=True)["result"] == "reproduced"


def test_a_failure_is_final_when_somebody_says_so(workspace, server):
    key = killed_at(workspace, server, "read")
    server.script = lambda request: error(400, "Too long.")
    assert "assume it `failed`" in workspace.retry(key)["error"]
    assert workspace.retry(key, assume="failed", reason="It will never fit.")["status"] == "FAILED"


@pytest.mark.parametrize("read", ["onrecord.tool(read_only=True)(read)()", "onrecord.state('limit', read)"])
def test_a_read_that_failed_is_tried_again(workspace, server, read):
    key = killed_at(workspace, server, "answered", f"(lambda read: {read})(lambda: Path('limit.txt').read_text())")
    assert [workspace.retry(key)["status"] for _ in range(2)] == ["RUNNING"] * 2
    Path("limit.txt").write_text("100")
    assert (workspace.retry(key)["status"], letters()) == ("SUCCEEDED", ["100"])
    assert workspace.replay(key, reason="test")["result"] == "reproduced"


def test_a_side_effect_that_raised_is_in_doubt(workspace, server):
    key = killed_at(workspace, server, "answered")
    Path("letters.txt").mkdir()
    assert workspace.retry(key)["status"] == "RUNNING"
    Path("letters.txt").rmdir()
    assert ("outcome is unknown" in workspace.retry(key)["error"], letters()) == (True, [])
    assert (workspace.retry(key, assume="not-done", reason="Checked.")["status"], letters()) == ("SUCCEEDED", ["a1"])
    assert workspace.replay(key, reason="test")["result"] == "reproduced"


def test_a_retry_takes_the_variables_that_its_shell_lacks_from_the_record(workspace, server):
    Path("die").touch()
    source = APP.format(arguments="os.getenv('LETTERHEAD', 'none')")
    register_model(workspace, server)
    script = write_app(
        source.replace('os.environ.get("DIE_AT") == point', 'point == "answered" and os.path.exists("die")')
    )
    finish(spawn(program=[script], LETTERHEAD="Acme"))
    Path("die").unlink()
    assert (workspace.retry(newest(workspace)["id"])["status"], letters()) == ("SUCCEEDED", ["Acme"])


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        ("ConnectionError('down')", "RUNNING"),
        ("OSError('HTTP Error 503')", "RUNNING"),
        ("KeyError('C-1')", "SUCCEEDED"),
    ],
)
@pytest.mark.parametrize("read", ["onrecord.tool(read_only=True)(read)()", "onrecord.state('limit', read)"])
def test_an_outage_that_the_workflow_catches_decides_nothing(workspace, read, failure, status):
    source = f"""
        def read():
            if Path("die").exists():
                os._exit(9)
            if Path("down").exists():
                raise {failure}
            return "approve"

        @onrecord.workflow
        def decide():
            try:
                return {read}
            except Exception:
                return "deny"

        if __name__ == "__main__":
            decide()
    """
    Path("die").touch()
    finish(spawn(program=[write_app(source)]))
    Path("die").rename("down")
    assert workspace.retry(key := newest(workspace)["id"])["status"] == status
    if status == "RUNNING":
        Path("down").unlink()
        assert workspace.retry(key)["output"] == "approve"
