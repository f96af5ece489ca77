"""What began before an erasure and arrives after it is dropped, and no working copy outlives one."""

import hashlib
import json
import shutil
import signal
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from sqlalchemy import select

from onrecord import Workspace
from onrecord.domain.errors import NotFound, StoreUnavailable
from onrecord.domain.ids import timestamp
from onrecord.experiments import running
from onrecord.intake import receiving
from onrecord.intake.outbox import forwarding
from onrecord.store.tables.jobs import job_strands
from onrecord.temporary_folders import temporary_folder
from onrecord.work.loop import Leftover
from onrecord.work.queue import TeamQueue
from onrecord.work.records import new_job
from onrecord.work.strands import Outcome, StrandStore
from onrecord.workspace import delivering
from tests.evidence.kit import GONE, NAME, OTHER_NAME, STAYS, all_rows, assert_gone, erase, experiment_of, files_of
from tests.evidence.test_mentions import erase_all
from tests.support.apps import load_app, newest, write_app
from tests.support.kit import all_bytes, finish, from_columns, spawn
from tests.support.model_server import error
from tests.support.otlp import as_json, imported, seal, send, span, traced_call
from tests.support.remote_apps import Application
from tests.support.serving import Serving

APP = """
@onrecord.workflow(subject=["who", "also"])
def decide(who, note="", also=None, file=None, end=None):
    if file:
        onrecord.artifact(file)
    if end:
        os.kill(os.getpid(), end)
    return note
"""


@pytest.fixture
def serving(workspace):
    with Serving(work_here=False) as started:
        yield started


@pytest.fixture
def application(serving):
    return Application(serving.url, serving.token("recorder"))


def record_offline(application, *calls):
    """Leaves executions in the outbox, as when the server cannot be reached."""
    app = load_app(APP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forwarding.Forwarding, "run", lambda self: None)
        with application.here():
            for call in calls:
                app.decide(*call)


def deliver(application):
    return application.cli("outbox", "--send", "--json")


def outputs(workspace):
    return sorted(one["output"] for one in workspace.list("executions") if not one["erased"])


def erase_unknown(workspace, erasing=erase):
    with pytest.raises(NotFound, match="arrives later about it will be dropped"):
        erasing(workspace)


def test_an_outbox_lets_go_of_what_was_erased_and_a_later_execution_is_kept(each_database, workspace, application):
    load_app(APP).decide(GONE, NAME)
    Path("letter.txt").write_text(NAME)
    record_offline(application, (GONE, NAME, None, "letter.txt"), (STAYS, OTHER_NAME), ("C-5", f"Like {GONE.upper()}"))
    assert erase(workspace)["complete"] and NAME.encode() in all_bytes(application.home)

    assert (deliver(application).code, application.waiting()) == (0, [])
    assert outputs(workspace) == [f"Like {GONE.upper()}", OTHER_NAME]
    assert_gone(workspace)
    assert [one for one in workspace.list("assets") if one["kind"] == "artifact"] == []
    assert not any(word.encode() in all_bytes(application.home) for word in (GONE, NAME))

    record_offline(application, (GONE, "A new claim"))
    deliver(application)
    assert newest(workspace, subject=GONE)["output"] == "A new claim"


def test_a_subject_that_only_an_outbox_knows_is_kept_out_with_its_mentions(each_database, workspace, application):
    record_offline(application, (GONE, NAME), ("C-5", json.dumps(f"Like\n{GONE.upper()}")), (STAYS, f"{GONE}0"))
    with Workspace(tenant="other") as other, pytest.raises(NotFound):
        erase(other, STAYS)
    erase_unknown(workspace, erase_all)
    deliver(application)
    assert (outputs(workspace), application.waiting()) == ([f"{GONE}0"], [])


def test_a_hold_keeps_a_late_execution(each_database, workspace, application):
    record_offline(application, (GONE, "about both", STAYS), (GONE, f"mentions {STAYS}"), (GONE, NAME))
    erase_unknown(workspace)
    workspace.hold(subject=STAYS, reason="Lawsuit")
    deliver(application)
    assert outputs(workspace) == ["about both", f"mentions {STAYS}"]


@pytest.mark.parametrize("hours", [-1, 1])
def test_the_senders_clock_does_not_decide_what_came_before(workspace, application, monkeypatch, hours):
    def by_its_clock(moment=None):
        return timestamp((moment or datetime.now(UTC)) + timedelta(hours=hours))

    def packed(self, execution, pack=forwarding.Packer.pack):
        sent = pack(self, execution)
        return sent | {key: by_its_clock(datetime.fromisoformat(sent[key])) for key in ("started_at", "finished_at")}

    record_offline(application, (GONE, NAME))
    erase_unknown(workspace)
    record_offline(application, (GONE, "A new claim"))
    monkeypatch.setattr(forwarding, "timestamp", by_its_clock)
    monkeypatch.setattr(forwarding.Packer, "pack", packed)
    measured = receiving._clock_lag  # less the time in transit, which on a busy machine may be long
    monkeypatch.setattr(receiving, "_clock_lag", lambda at: timedelta(hours=round(measured(at) / timedelta(hours=1))))
    deliver(application)
    assert outputs(workspace) == ["A new claim"]


def test_an_erasure_that_overtakes_a_delivery_keeps_it_out(each_database, workspace, application, monkeypatch):
    record_offline(application, (GONE, NAME))
    build = receiving._writes

    def overtaken(*arguments):
        erase_unknown(workspace)
        return build(*arguments)

    monkeypatch.setattr(receiving, "_writes", overtaken)
    assert "answered 503" in deliver(application).json["problem"]
    assert (deliver(application).code, application.waiting(), outputs(workspace)) == (0, [], [])


@pytest.mark.parametrize("by", ["subject", "execution"])
def test_an_interrupted_execution_leaves_the_outbox_with_its_files_copy(
    each_database, workspace, application, tmp_path, by
):
    write_app(APP), Path("letter.txt").write_text(NAME), (temporary := tmp_path / "its-tmp").mkdir()
    application.environment["TMPDIR"] = str(temporary)
    application.run(f"app.decide({GONE!r}, {NAME!r}, file='letter.txt', end=9)")
    del application.environment["TMPDIR"]
    deliver(application)
    assert application.waiting() and NAME.encode() in all_bytes(temporary)
    workspace.erase(**{by: GONE if by == "subject" else newest(workspace)["id"]}, reason="Asked", confirm=True)
    deliver(application)
    assert (application.waiting(), list(temporary.iterdir())) == ([], [])
    assert NAME.encode() not in all_bytes(application.home)
    assert_gone(workspace)


def test_the_database_and_a_bundle_give_no_way_to_test_a_guess(each_database, workspace):
    load_app(APP).decide("104200")
    execution, tombstone = newest(workspace)["id"], erase_all(workspace, "104200")["id"]
    marks = workspace.store.value(tombstone, "marks")
    key = workspace.home / "keys" / marks["key"]
    assert key.stat().st_mode & 0o077 == 0 and key.read_bytes() not in all_rows(workspace)
    assert hashlib.sha256(b"104200").hexdigest().encode() not in all_rows(workspace)
    workspace.export(execution, output="bundle.zip")
    shown = b"".join(files_of("bundle.zip").values()) + json.dumps(workspace.show(tombstone)).encode()
    assert tombstone.encode() in shown and marks["subject"].encode() not in shown
    key.unlink()
    with pytest.raises(NotFound):
        erase(workspace, "104200")
    assert workspace.store.value(workspace.list("erasures")[0]["id"], "marks")["subject"] != marks["subject"]


def test_a_server_without_the_key_neither_stores_nor_loses_what_it_cannot_check(workspace, application):
    record_offline(application, (GONE, NAME), (STAYS, OTHER_NAME))
    erase_unknown(workspace)
    [key] = (workspace.home / "keys").glob("erasure-*.key")
    shutil.move(key, "elsewhere.key")
    record_offline(application, ("C-5", "After"))
    assert key.name in deliver(application).json["executions"][0]["detail"]
    assert (application.waiting(), outputs(workspace)) == (["rejected", "rejected"], ["After"])
    with pytest.raises(StoreUnavailable, match=key.name):
        imported(workspace, traced_call())
    shutil.move("elsewhere.key", key)
    deliver(application)
    assert (application.waiting(), outputs(workspace)) == ([], ["After", OTHER_NAME])
    key.write_bytes(b"")  # which says that it is lost
    assert imported(workspace, traced_call())["subjects"] == ["C-1"]


def started_now(spans):
    return [one | dict.fromkeys(["startTimeUnixNano", "endTimeUnixNano"], str(time.time_ns())) for one in spans]


def test_traces_and_late_spans_from_before_are_dropped(each_database, workspace, serving):
    anonymous = imported(workspace, [span(1, None, {"input.value": "nobody"}, trace=3)])["id"]
    erase_unknown(workspace, erase_all)
    client, theirs = serving.client("recorder"), {"onrecord.subject": GONE, "note": NAME}
    send(client, [*traced_call(theirs), *traced_call({"note": GONE.upper()}, trace=2), span(2, 1, theirs, trace=3)])
    send(client, traced_call({"onrecord.subject": STAYS}, trace=4))
    assert seal(workspace) == {"erased": 3, "created": 1}
    send(client, [span(3, 1, {"note": NAME})])  # it names nobody, but its trace did
    assert seal(workspace) == {"erased": 1}
    Path("old.json").write_text(json.dumps(as_json(traced_call(theirs, trace=5))))
    assert workspace.import_traces("old.json")["erased"] == 1
    assert_gone(workspace, GONE, GONE.upper(), NAME)
    assert workspace.show(anonymous)["amendments"] == []

    send(client, started_now(traced_call({"onrecord.subject": GONE}, trace=6)))
    assert (seal(workspace), len(workspace.list("executions", subject=GONE))) == ({"created": 1}, 1)


def test_a_delivered_experiment_brings_back_no_subject_that_its_workflow_named(
    each_database, workspace, serving, monkeypatch
):
    app = write_app("@onrecord.workflow(subject='who')\ndef decide(who): return who")
    cases = [{"who": who, "expected": "x"} for who in (GONE, STAYS)]
    candidates = [{"name": "app", "workflow": f"{app}:decide"}]
    deliver_results = delivering.Deliveries._deliver

    def overtaken(*arguments):
        assert not erase(workspace)["complete"]  # the row has no subject column
        return deliver_results(*arguments)

    monkeypatch.setattr(delivering.Deliveries, "_deliver", overtaken)
    with Workspace(url=serving.url, token=serving.token("editor")) as remote:
        remote.run(from_columns({"a": [1]}, dataset={"rows": cases}, candidates=candidates))
    assert workspace.list("executions", subject=GONE) == []
    assert {one["output"] for one in workspace.list("executions")} == {None, STAYS}
    assert erase_all(workspace)["complete"]
    assert_gone(workspace, GONE)


def test_an_error_that_a_pass_met_before_the_erasure_is_not_stored_after(each_database, workspace, server, monkeypatch):
    server.script = lambda request: error(429, f"No quota for {request.prompt}", "insufficient_quota")
    conclude = running.conclude

    def overtaken(store, experiment, state, unfinished, left, **more):
        assert NAME in str(unfinished)
        erase(workspace)
        conclude(store, experiment, state, unfinished, left, **more)

    monkeypatch.setattr(running, "conclude", overtaken)
    paused = workspace.run(experiment_of(server, evaluators=["exact_match"]), concurrency=1)
    assert "may quote a case that was erased" in paused["reason"]
    assert_gone(workspace)


@pytest.mark.parametrize("each_database", ["postgresql"], indirect=True)  # on SQLite a job has no working copy
def test_a_jobs_working_copy_loses_the_errors_that_may_quote_a_case(each_database, workspace, server):
    server.script = lambda request: error(429, "No quota", "insufficient_quota")
    experiment = workspace.run(experiment_of(server, evaluators=["exact_match"]))["id"]
    queue, quote = TeamQueue(workspace.store.database), f"No quota for {GONE}, {NAME}"
    queue.enqueue(workspace.store, job := new_job(workspace.store, "experiment", experiment, {}))
    [ticket] = workspace.store.rows(select(job_strands.c.ticket))
    worker = StrandStore(workspace.store, queue.find(job.record.id, *ticket)[1])
    with worker.changing() as (_, board):
        board.endpoint("m").blocked = quote
    queue.hand_on(worker, Outcome(notes=[vars(Leftover([quote], 1, quote, ["suspect"]))]))
    assert all_rows(workspace).count(quote.encode()) == 3

    assert erase(workspace)["complete"]
    assert_gone(workspace)
    [left] = (Leftover(**note) for note in worker.notes())
    assert (len(left.blocks), left.exhausted, left.suspects) == (1, 1, ["suspect"])


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_a_files_copy_that_a_killed_process_left_goes_and_one_in_use_stays(each_database, workspace, tmp_path, end):
    write_app(APP), Path("letter.txt").write_text(NAME), (temporary := tmp_path / "its-tmp").mkdir()
    program = ["-c", f"import app; app.decide({GONE!r}, file='letter.txt', end={int(end)})"]
    assert finish(spawn(program=program, TMPDIR=str(temporary))).code != 0
    assert end == signal.SIGTERM or NAME.encode() in all_bytes(temporary)
    with temporary_folder() as in_use:
        assert erase(workspace)["complete"]
        assert (list(temporary.iterdir()), in_use.exists()) == ([], True)
    assert not in_use.exists()
    assert_gone(workspace)


def test_the_next_process_to_make_a_copy_removes_those_that_were_left(workspace, tmp_path):
    write_app(APP), Path("letter.txt").write_text(NAME), (temporary := tmp_path / "its-tmp").mkdir()
    for end, left in ((9, 1), (None, 0)):
        finish(
            spawn(program=["-c", f"import app; app.decide('C-1', file='letter.txt', end={end})"], TMPDIR=str(temporary))
        )
        assert len(list(temporary.iterdir())) == left
