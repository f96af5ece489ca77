import base64
import io
import json
import os
import pty
import random
import re
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import text

from onrecord import Listener, OnrecordError, Workspace
from onrecord.domain.errors import BadInput, Conflict, Forbidden
from onrecord.domain.ids import timestamp
from onrecord.domain.values import encode
from onrecord.evidence import erasing, retention
from onrecord.evidence.reach import Reach
from onrecord.present import terminal
from onrecord.present.outlines import outline_of
from onrecord.store import erasure
from tests.evidence.kit import (
    GONE,
    NAME,
    OTHER_NAME,
    STAYS,
    answering,
    assert_gone,
    erase,
    experiment_of,
    files_of,
    ids_in,
    in_flight,
    rows,
    stored,
)
from tests.support.apps import load_app, newest, write_app
from tests.support.kit import cli, from_columns, saved
from tests.support.model_server import error

PLAIN = "@onrecord.workflow(subject=['who', 'also'])\ndef decide(who, note='', also=None): return note"
JUDGE = {"type": "judge", "name": "kind", "model": "m", "rubric": "Kind?"}


def test_a_subject_is_gone_from_every_byte_and_all_else_still_works(each_database, workspace, made):
    workspace.export(made.replay, output="before.zip")
    workspace.export(made.other, output="unrelated.zip")
    workspace.export(subject=GONE, output="own.zip")
    workspace.hold(subject=GONE, reason=f"{NAME} sued")
    workspace.hold(subject=GONE, reason=f"{NAME} settled", release=True)
    workspace.checkpoint("kept.json")
    with workspace.store.database.writing() as connection:
        connection.execute(text("ANALYZE"))
    others, board = workspace.list("executions", subject=STAYS), workspace.show(made.leaderboard)
    whole = [workspace.show(one["id"]) for one in others]
    before = workspace.verify()["root"]

    preview = cli("erase", "--subject", GONE, "--reason", "x", "--json").json
    assert (preview["erased"], workspace.verify()["root"], NAME.encode() in stored(workspace)) == (False, before, True)
    assert [one["target_id"] for one in preview["exports"]] == [made.replay, None]
    counts = {"executions": 9, "replays": 3, "reviews": 1, "dataset_rows": 2, "artifacts": 1}
    assert counts.items() <= preview["counts"].items()
    done = cli("erase", "--subject", GONE, "--reason", f"{GONE} asked", "--yes", "--json")
    assert (done.code, done.json["counts"], done.json["mentions"]) == (0, preview["counts"], [])

    assert_gone(workspace, GONE, NAME, base64.b64encode(f"The tariff of {NAME}".encode()).decode())
    assert workspace.verify(checkpoint="kept.json")["erased"] == preview["counts"]["pieces"]
    assert [workspace.show(one["id"]) for one in others] == whole
    assert workspace.show(done.json["id"])["reason"] == "[subject] asked"
    assert workspace.show(made.leaderboard) == board
    assert workspace.leaderboard(made.experiment, strategy="overall")["entries"] == board["entries"]
    replay = workspace.replay(made.execution, reason="test")
    assert (replay["result"], replay["explanation"]) == ("not_replayable", "Its evidence was erased.")
    assert "not found" in cli("erase", "--subject", GONE, "--reason", "x", "--yes").err
    key = workspace.public_key()["pem"]
    for record in (made.leaderboard, made.replay, made.study, made.execution):
        workspace.export(record, output=(file := io.BytesIO()))
        assert Workspace.verify_bundle(file, key=key)["erased"]
    for record in ids_in(workspace) if each_database == "sqlite" else ():
        terminal.show(outline_of(json.loads(encode(workspace.show(record)))), io.StringIO())
    for kind in ("experiments", "executions", "leaderboards", "replays", "studies", "assets"):
        assert cli("list", kind).code == cli("list", kind, "--json").code == 0
    assert "nothing left to compare" in cli("compare", made.execution, made.other).err


@pytest.mark.parametrize("work", ["compare", "evaluate", "backtest", "drift"])
def test_new_work_goes_on_around_an_erased_case(workspace, server, work):
    server.script = answering
    plan = experiment_of(server, evaluators=["exact_match"])
    experiment = workspace.run(plan)
    load_app(PLAIN).decide(GONE)
    erase(workspace)
    made = {
        "compare": lambda: workspace.compare("A", "B"),
        "evaluate": lambda: workspace.evaluate(experiment["id"], evaluator="contains"),
        "backtest": lambda: workspace.backtest(workflow="decide"),
        "drift": lambda: workspace.drift(experiment=experiment["id"], reason="test"),
    }[work]()
    assert cli("show", made["id"]).code == 0
    assert_gone(workspace)


def test_an_interrupted_experiment_is_retried_around_an_erased_case(workspace, server):
    server.script = lambda request: error(429, f"No quota for {request.prompt}", "insufficient_quota")
    experiment = workspace.run(experiment_of(server, evaluators=["exact_match"]))["id"]
    erase(workspace)
    server.script = answering
    assert [entry["counts"]["scored"] for entry in workspace.retry(experiment)["leaderboard"]["entries"]] == [2, 2]
    assert_gone(workspace)


def test_a_study_does_not_take_erased_decisions_for_agreement(workspace, server, claims):
    claims.decide(GONE), claims.decide(STAYS)
    quota = error(429, "No quota", "insufficient_quota")
    server.requests.clear()
    server.script = lambda request: quota if len(server.requests) > 3 else "approve"
    study = workspace.drift(workflow="decide", reason="Audit", concurrency=1)["id"]
    erase(workspace)
    server.script = lambda request: "approve"
    assert workspace.retry(study)["tests"][0]["now"] == 1
    workspace.export(study, output="study.zip")


def test_page_splits_leave_no_copy(workspace):
    """secure_delete alone leaves a few keys behind, where index pages were rebalanced."""
    draw = random.Random(1)
    people = [f"who-{number:06}-" + "x" * draw.randrange(60) for number in draw.sample(range(10**6), 6000)]
    cases = [{"a": "1", "expected": "1", "subject": subject} for subject in people]
    dataset = workspace.register("dataset", "people", saved(cases, "people.json"))["id"]
    every_other = partial(Reach.add_rows, dataset_id=dataset, positions=range(0, len(people), 2))
    erasing.Erasing(workspace.store, erasing.Request("retention", "test", every_other)).commit()
    assert erasure.wipe(workspace.store.database)
    assert set(re.findall(rb"who-\d{6}-", stored(workspace))) == {subject[:11].encode() for subject in people[1::2]}


def test_a_reader_delays_the_wipe_and_the_same_command_finishes_it(workspace, monkeypatch):
    load_app(PLAIN).decide(GONE, NAME)
    monkeypatch.setattr(erasure, "_READERS_WAIT_MS", 20)
    script = (
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('BEGIN');"
        "c.execute('SELECT count(*) FROM contents').fetchall(); print(flush=True); input(); c.commit();"
        "print(flush=True); input()"
    )
    command, pipe = ("erase", "--subject", GONE, "--reason", "x", "--yes"), subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", script, workspace.home / "onrecord.db"], stdin=pipe, stdout=pipe
    ) as other:
        other.stdout.readline()
        first = cli(*command)
        assert (first.code, "same command again" in first.words, NAME.encode() in stored(workspace)) == (3, True, True)
        assert "may still stand" in cli("verify").words
        os.write(other.stdin.fileno(), b"\n")
        other.stdout.readline()
        assert cli(*command).code == 0
        assert_gone(workspace)  # while the other process still has the database open
        other.communicate(b"\n")
    assert cli(*command).code == 2


def test_an_execution_takes_its_case_in_every_dataset_and_version(workspace, server):
    server.script = answering
    anonymous = [{key: row[key] for key in ("question", "expected")} for row in rows()]
    reranked = [row | {"context": row["question"]} for row in anonymous[::-1]]
    plan = experiment_of(server, dataset={"rows": anonymous})
    plan["candidates"][1]["dataset"] = {"rows": reranked}
    workspace.run(plan)
    first = next(one["id"] for one in workspace.list("executions") if NAME in one["input"]["question"])
    workspace.run(experiment_of(server, dataset={"rows": anonymous[:2]}))
    assert workspace.erase(execution=first, reason="Asked", confirm=True)["counts"]["dataset_rows"] == 3
    assert_gone(workspace, NAME)
    assert sum(not one["erased"] and OTHER_NAME in one["output"] for one in workspace.list("executions")) == 4
    assert "already erased" in cli("erase", "--execution", first, "--reason", "x").err


def test_a_case_that_is_another_subjects_by_the_experiments_row_alone_is_theirs_too(workspace):
    app = write_app("@onrecord.workflow(subject='agent')\ndef decide(agent, question): return question")
    case = {"id": "1", "agent": GONE, "question": OTHER_NAME, "expected": "x"}
    candidate = {"name": "app", "workflow": f"{app}:decide", "dataset": {"rows": [case]}}
    workspace.run(from_columns({"a": [1]}, dataset={"rows": [case | {"subject": STAYS}]}, candidates=[candidate]))
    workspace.export(subject=GONE, output="own.zip")
    assert OTHER_NAME.encode() not in b"".join(files_of("own.zip").values())
    workspace.hold(subject=STAYS, reason="Lawsuit")
    with pytest.raises(Forbidden, match="legal hold"):
        erase(workspace)


def test_a_calibrations_verdict_goes_with_its_row(workspace):
    labelled = [{"out": f"x{n % 2}", "expected": "x1", "label": n % 2, "subject": f"S-{n}"} for n in range(40)]
    labelled[0] |= {"subject": GONE, "out": NAME}
    ran = cli(
        "calibrate",
        saved(labelled, "l.json"),
        "--evaluator",
        "exact_match",
        "--output",
        "out",
        "--label",
        "label",
        "--json",
    )
    erase(workspace)
    assert_gone(workspace)
    assert cli("show", ran.json["id"]).code == 0


def test_a_shared_file_goes_with_its_last_reader(workspace):
    Path("shared.txt").write_text(NAME * 3)
    app = load_app(
        "@onrecord.workflow(subject='who')\ndef decide(who): return len(onrecord.artifact('shared.txt').read_text())"
    )
    app.decide(GONE), app.decide(STAYS)
    assert len(erase(workspace)["shared_artifacts"]) == 1
    assert workspace.replay(newest(workspace)["id"], reason="test")["output_changed"] is False
    assert erase(workspace, STAYS)["counts"]["artifacts"] == 1
    assert_gone(workspace, base64.b64encode(NAME.encode() * 3).decode())


def test_the_preview_names_mentions_and_other_subjects(each_database, workspace):
    app = load_app(PLAIN)
    app.decide("Zoë-1", also=STAYS)
    app.decide("C-5", "Not Zoë-12")
    app.decide("C-6", "Related to\nZoë-1.")
    with Workspace(tenant="other") as other:
        other.hold(subject="Zoë-1", reason="Another tenant's hold is not ours")
    preview = workspace.erase(subject=" Zoë-1 ", reason="test")
    assert {one["id"] for one in preview["mentions"]} == {newest(workspace)["id"]}
    assert (preview["other_subjects"], preview["holds"]) == ([STAYS], [])
    assert max(map(len, cli("erase", "--subject", "Zoë-1", "--reason", "x").out.splitlines())) <= 80


def test_a_hold_on_any_subject_of_the_records_blocks_until_each_is_released(workspace):
    load_app(PLAIN).decide(GONE, NAME, also=STAYS)
    first, second = (workspace.hold(subject=STAYS, reason=reason)["id"] for reason in ("Lawsuit", "Inquiry"))
    assert "several holds" in cli("hold", "--subject", STAYS, "--reason", "Over", "--release").err
    for hold in (first, second):
        for which in (("--subject", GONE), ("--execution", newest(workspace)["id"])):
            ran = cli("erase", *which, "--reason", "x", "--yes")
            assert (ran.code, "legal hold" in ran.err, newest(workspace)["output"]) == (2, True, NAME)
        assert "Blocked by a legal hold" in cli("erase", "--subject", GONE, "--reason", "x").out
        assert cli("hold", "--subject", STAYS, "--reason", "Over", "--release", "--id", hold).code == 0
    assert (cli("hold", "--json").json, erase(workspace)["erased"]) == ([], True)
    assert "Check how it is spelled" in cli("hold", "--subject", "typo", "--reason", "x").words


@pytest.mark.parametrize(("typed", "erased"), [(b"yes\n", True), (b"\n", False)])
def test_a_terminal_is_asked(workspace, typed, erased):
    load_app(PLAIN).decide(GONE)
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    command = [sys.executable, "-m", "onrecord", "erase", "--subject", GONE, "--reason", "x"]
    ran = subprocess.run(command, stdin=theirs, stdout=theirs, stderr=subprocess.PIPE, check=True)
    os.close(ours), os.close(theirs)
    assert (b"cannot be undone" in ran.stderr, newest(workspace)["erased"]) == (True, erased)


@pytest.mark.parametrize("work", ["experiment", "judge", "backtest", "production"])
def test_work_in_flight_brings_nothing_back(each_database, workspace, server, claims, work):
    server.script = answering
    claims.decide(GONE, NAME)
    source = newest(workspace)["id"]
    works = {
        "experiment": lambda: workspace.run(experiment_of(server)),
        "judge": lambda: workspace.evaluate(source, evaluator=JUDGE),
        "backtest": lambda: workspace.backtest(source),
        "production": lambda: claims.decide(GONE, NAME),
    }
    with in_flight(server, works[work]) as running:
        erase(workspace)
    if work == "experiment":
        assert [entry["counts"]["failed"] for entry in running.result()["leaderboard"]["entries"]] == [1, 1]
    with suppress(OnrecordError):
        running.result()
    assert_gone(workspace)
    assert not workspace.list("executions", status="RUNNING")


def test_a_replay_at_work_is_waited_for_and_an_interrupted_one_is_ended(workspace, server, claims):
    claims.decide(GONE, NAME)
    source = newest(workspace)["id"]
    replaying = in_flight(server, lambda: workspace.replay(source, reason=NAME))
    with replaying as running, pytest.raises(Forbidden, match="being worked on"):
        erase(workspace)
    assert running.result()["status"] == "COMPLETED"
    server.script = lambda request: error(429, f"No quota for {NAME}", "insufficient_quota")
    interrupted, study = workspace.replay(source, reason=NAME), workspace.drift(source, reason="Audit")
    assert (interrupted["status"], study["status"]) == ("RUNNING", "RUNNING")
    erase(workspace)
    assert workspace.show(interrupted["id"])["result"] == "not_replayable"
    assert workspace.retry(study["id"])["counts"]["not_replayable"] == 1
    assert_gone(workspace)


@pytest.mark.parametrize("rival", ["hold", "execution"])
def test_what_commits_during_an_erasure_on_postgresql_is_seen(postgres, monkeypatch, rival):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())
    app, write = load_app(PLAIN), erasing.write
    app.decide(GONE, NAME)

    def overtaken(*arguments):
        monkeypatch.setattr(erasing, "write", write)
        workspace.hold(subject=GONE, reason="Just in time") if rival == "hold" else app.decide(GONE, NAME)
        return write(*arguments)

    monkeypatch.setattr(erasing, "write", overtaken)
    with Workspace() as workspace:
        if rival == "hold":
            with pytest.raises(Forbidden, match="legal hold"):
                erase(workspace)
            assert newest(workspace)["output"] == NAME
        else:
            assert erase(workspace)["counts"]["executions"] == 2
            assert_gone(workspace)


def test_an_export_overtaken_by_an_erasure_leaves_no_file(workspace, monkeypatch):
    load_app(PLAIN).decide(GONE, NAME)
    monkeypatch.setattr(erasure, "_READERS_WAIT_MS", 1)

    class Erasing(Listener):
        def progress(self, progress):
            with suppress(BadInput):
                erase(workspace)

    with Workspace(listener=Erasing()) as exporting, pytest.raises(Conflict, match="erased during the export"):
        exporting.export(subject=GONE, output="late.zip")
    assert not Path("late.zip").exists()


def test_retention_is_off_until_set_and_then_erases_by_age_around_holds(each_database, workspace, server, monkeypatch):
    server.script = answering
    app = load_app(PLAIN)
    app.decide(GONE, NAME), app.decide(STAYS, OTHER_NAME)
    workspace.run(experiment_of(server))
    workspace.export(subject=GONE, output="own.zip")
    workspace.hold(subject=STAYS, reason="Lawsuit")
    boundary = timestamp()
    app.decide("C-young", "young")
    assert retention.cutoff(30) <= timestamp(datetime.now(UTC) - timedelta(days=30)) < retention.cutoff(29)
    monkeypatch.setattr(retention, "cutoff", lambda days: boundary)

    due = cli("retention", "--days", 30, "--reason", "Policy", "--json").json["due"]
    assert (due["executions"], due["dataset_rows"], due["held"]) == (5, 2, 3)
    assert cli("retention", "--apply", "--json").json["erased"] is None
    assert cli("retention", "--days", 0, "--reason", "x", "--yes").code == 2
    assert cli("retention", "--days", 30, "--reason", "Policy", "--yes").code == 0
    assert "Erased now: 5 executions" in cli("retention", "--apply").words
    assert_gone(workspace)
    left = [one["subjects"] for one in workspace.list("executions") if not one["erased"]]
    assert left == [["C-young"], [STAYS], [STAYS], [STAYS]]
    assert workspace.apply_retention()["erased"]["pieces"] == 0
    cli("retention", "--off", "--reason", "Changed")
    workspace.hold(subject=STAYS, reason="Over", release=True)
    assert workspace.apply_retention()["erased"] is None
