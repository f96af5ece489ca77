"""Erasure leaves no byte in SQLite's files, though it rewrites few of their pages."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from sqlalchemy import select

from onrecord import Workspace
from onrecord.domain.content import Content
from onrecord.evidence import mentions
from onrecord.store.erasure import empty, note_unwiped, wipe
from onrecord.store.tables import contents
from onrecord.store.tables.jobs import job_notes
from onrecord.store.writing import Write
from tests.store.test_compression import noise, running
from tests.support.apps import load_app
from tests.support.kit import all_bytes, finish, spawn, wait_until
from tests.support.raw_files import raw_bytes

APP = """
@onrecord.workflow(subject="claim")
def decide(claim, text):
    return text
"""


def erase(store, executions):
    with store.database.writing() as connection:
        empty(connection, store, {one.id: set(range(one.content_count)) for one in executions})
        note_unwiped(store.database, "era_0")
    assert wipe(store.database)


def traces_of(store, executions):
    """Gives the salts and samples of the stored bytes, which show even in a part of a frame that cannot be read."""
    rows = store.rows(select(contents).where(contents.c.owner.in_([one.id for one in executions])))
    samples = {row.data[at : at + 24] for row in rows for at in range(24, len(row.data) - 24, 900)}
    return samples | {row.salt for row in rows}


def found_among(needles, haystack):
    """Looks for many needles of 24 bytes or more in one pass, by the 8 bytes that stand at a multiple of 8."""
    words = set(memoryview(haystack[: len(haystack) // 8 * 8]).cast("Q"))
    likely = (
        one for one in needles if any(int.from_bytes(one[at : at + 8], sys.byteorder) in words for at in range(8))
    )
    return {one for one in likely if one in haystack}


def test_no_stored_byte_is_left_whatever_was_written_and_erased_around_it(workspace):
    """Rows of `contents` must never move between pages. This fails if a version of SQLite begins to move them."""
    store, draw, live = workspace.store, random.Random(0), []

    def piece():
        size, subject = draw.choice([40, 300, 1500, 3900, 9000]), f"who-{draw.randbytes(draw.randrange(12, 90)).hex()}"
        return Content.of_bytes("step", draw.randbytes(draw.randrange(size)), [("subject", subject)])

    subjects = {}
    for _ in range(5):
        live += [running(store) for _ in range(120)]
        for _ in range(3):
            draw.shuffle(live)
            writes = [Write("test", one, [piece() for _ in range(draw.randrange(1, 3))]) for one in live]
            for one in writes:
                subjects.setdefault(one.record.id, set()).update(new.lookups[0][1].encode() for new in one.contents)
            live = store.commit(writes)
        going, live = live[: len(live) * 2 // 3], live[len(live) * 2 // 3 :]
        traces = traces_of(store, going) | {subject for one in going for subject in subjects[one.id]}
        assert len(found_among(list(traces)[:100], raw_bytes(workspace.home))) > 90  # a page may end inside one
        erase(store, going)
        assert found_among(traces, file := raw_bytes(workspace.home)) == set()
        salts = [piece.content.salt for piece in store.scan() if not piece.content.erased]
        assert {file.count(salt) for salt in salts} == {1}  # so no copy waits for the next erasure either
    assert store.database.glance("PRAGMA integrity_check", []) == [("ok",)]
    assert all(len(store.pieces(one.id)) == one.content_count for one in live)


def test_working_copies_that_were_deleted_leave_nothing_and_the_others_keep_their_order(workspace):
    store, draw = workspace.store, random.Random(0)
    notes = [(f"job_{draw.randrange(4)}", draw.randbytes(draw.randrange(30, 400))) for _ in range(3000)]
    with store.database.writing() as connection:
        connection.execute(job_notes.insert(), [{"job_id": job, "body": body} for job, body in notes])
    for job in ("job_1", "job_2", "job_3"):
        with store.database.writing() as connection:
            connection.execute(job_notes.delete().where(job_notes.c.job_id == job))
    erase(store, [])
    file = raw_bytes(workspace.home)
    assert [file.count(body[:24]) for _, body in notes] == [job == "job_0" for job, _ in notes]
    assert store.rows(select(job_notes)) == [note for note in notes if note[0] == "job_0"]


def pages(workspace):
    assert workspace.store.database.truncate_log()
    file = subprocess.run(["cat", workspace.home / "onrecord.db"], capture_output=True, check=True).stdout
    return [file[at : at + 4096] for at in range(0, len(file), 4096)]


def test_few_pages_are_rewritten(workspace):
    app = load_app(APP)
    for number in range(100):
        app.decide(f"C-{number}", noise(50_000, number))
    before = pages(workspace)
    assert workspace.erase(subject="C-3", reason="test", confirm=True)["wiped"]
    assert sum(old != new for old, new in zip(before, pages(workspace), strict=False)) < len(before) / 20


def test_a_file_that_another_program_laid_out_is_rebuilt_whole(workspace):
    """Without secure_delete, a table's first rows stay in its root page when the table outgrows that page."""
    store = workspace.store
    first, *_ = store.commit([Write("test", running(store), [Content.of("step", noise(500, n))]) for n in range(40)])
    traces = traces_of(store, [first])
    workspace.close()
    with closing(sqlite3.connect(workspace.home / "onrecord.db", isolation_level=None)) as other:
        other.executescript("PRAGMA secure_delete = OFF; VACUUM")
    assert any(raw_bytes(workspace.home).count(one) > 1 for one in traces)
    with Workspace() as reopened:
        erase(reopened.store, [first])
        assert found_among(traces, raw_bytes(workspace.home)) == set()


def test_every_erasure_is_wiped_while_applications_record(workspace):
    app = load_app(APP)
    for number in range(10):
        app.decide(f"gone-{number}-", f"{noise(5000, number)} secret-{number}-")
    script = "import app, os\nwhile not os.path.exists('stop'): app.decide('other', 'text')"
    applications = [spawn(program=["-c", script]) for _ in range(2)]
    try:
        wait_until(lambda: len(workspace.list("executions", subject="other", limit=20)) == 20)
        wiped = [workspace.erase(subject=f"gone-{n}-", reason="test", confirm=True)["wiped"] for n in range(10)]
        left = all_bytes(workspace.home)
    finally:
        Path("stop").touch()
        codes = [finish(one).code for one in applications]
    assert (wiped, codes, b"gone-" in left, b"secret-" in left) == ([True] * 10, [0, 0], False, False)
    assert workspace.verify()["verified"]


def test_the_search_for_mentions_lets_go_of_the_log_and_misses_nothing(each_database, workspace, monkeypatch):
    app, truncated = load_app(APP), []
    app.decide("C-1", "text")
    for number in range(12):
        app.decide(f"other-{number}", f"{noise(5000, number)} {'see c-1' * (number % 3 == 0)}")

    def between_snapshots(_):
        if not truncated:
            app.decide("late", "see C-1")
        truncated.append(each_database == "postgresql" or workspace.store.database.truncate_log())

    monkeypatch.setattr(mentions, "_EVENTS_AT_ONCE", 5)
    monkeypatch.setattr(mentions, "time", SimpleNamespace(sleep=between_snapshots))
    found = {one["id"] for one in workspace.erase(subject="C-1", reason="test")["mentions"]}
    naming = ("other-0", "other-3", "other-6", "other-9", "late")
    assert found == {workspace.list("executions", subject=subject)[0]["id"] for subject in naming}
    assert (len(truncated) > 4, all(truncated)) == (True, True)
