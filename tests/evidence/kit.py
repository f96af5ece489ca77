"""A workspace with a little of everything, and the means of someone who can write its database or sign with its key."""

import hashlib
import json
import os
import sqlite3
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from sqlalchemy import inspect, select, text

from onrecord.evidence import bundle
from onrecord.evidence.signing import STATEMENT, opened, sign
from onrecord.store.keys import Keys
from onrecord.store.tables import TABLES
from tests.support.apps import CLAIMS, load_app, newest, register_model, set_world
from tests.support.kit import all_bytes, definition, model

GONE, STAYS = "C-canary77", "C-other42"
NAME, OTHER_NAME = "Zebulon-canary", "Quillon-other"


def answering(request):
    """A judge quotes what it judged, and a model repeats its prompt."""
    if len(request.body["messages"]) > 1:
        return json.dumps({"score": 1, "reason": request.prompt})
    return request.prompt


def rows(label="a"):
    people = [(GONE, NAME), (STAYS, OTHER_NAME), ("C-3", "Third")]
    return [{"id": key, "subject": key, "question": f"Is {name} covered?", "expected": label} for key, name in people]


def experiment_of(server, label="a", **keys):
    judge = {"type": "judge", "name": "polite", "model": "m", "rubric": "Polite?"}
    plan = definition(server, prompts=("A", "B"), dataset={"rows": rows(label)}, evaluators=["exact_match", judge])
    return plan | {"models": {"m": model(server)}} | keys


def populate(workspace, server):
    server.script = answering
    register_model(workspace, server)
    set_world(workspace, "march")
    app, made = load_app(CLAIMS), SimpleNamespace()
    app.decide(STAYS, f"Is {OTHER_NAME} covered?")
    made.other = newest(workspace)["id"]
    Path("tariffs.csv").write_text(f"The tariff of {NAME}")
    app.decide(GONE, f"Is {NAME} covered?")
    made.execution = newest(workspace)["id"]
    made.replay = workspace.replay(made.execution, reason=f"{NAME} complained")["id"]
    workspace.review(made.replay, accept=True, reason=f"{NAME} was right")
    made.backtest = workspace.backtest(workflow="decide")["id"]
    first = workspace.run(experiment_of(server))
    made.experiment, made.leaderboard = first["id"], first["leaderboard"]["id"]
    made.study = workspace.drift(workflow="decide", reason="Audit")["id"]
    made.reusing = workspace.run(experiment_of(server, "b"), reuse=made.experiment)["id"]
    made.comparison = workspace.compare("A", "B")["id"]
    return made


def ids_in(workspace):
    store = workspace.store
    return [row.id for table in TABLES.values() for row in store.rows(select(table.c.id).where(*store.where(table)))]


def all_rows(workspace):
    """Every row of every table as bytes, with the content decompressed too, and PostgreSQL's statistics."""
    with workspace.store.database.reading() as connection:
        tables = inspect(connection).get_table_names()
        cells = [cell for name in tables for row in connection.execute(text(f'SELECT * FROM "{name}"')) for cell in row]
        if not workspace.store.database.is_sqlite:
            query = "SELECT concat(most_common_vals, histogram_bounds) FROM pg_stats WHERE schemaname = 'public'"
            cells += connection.scalars(text(query))
    cells += [piece.content.data for piece in workspace.store.scan()]
    return b"\n".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)


def stored(workspace):
    return all_bytes(workspace.home) + all_rows(workspace)


def assert_gone(workspace, *words):
    everything = stored(workspace)
    for word in words or (GONE, NAME):
        assert (at := everything.find(word.encode())) < 0, everything[max(at - 300, 0) : at + 100]
        assert word.encode().hex().encode() not in everything
    assert workspace.verify()["verified"]


def erase(workspace, subject=GONE):
    return workspace.erase(subject=subject, reason="Asked", confirm=True)


@contextmanager
def in_flight(server, work, waits=lambda request: NAME in request.prompt or GONE in request.prompt):
    """Runs the body while a call about the subject waits for its answer."""
    asked, answered = threading.Event(), threading.Event()

    def script(request):
        if waits(request):
            asked.set()
            answered.wait(120)
        return answering(request)

    server.script = script
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            assert asked.wait(120)
            yield running
        finally:
            answered.set()


def disarm(workspace):
    """Drops the triggers, as an administrator could."""
    with workspace.store.database.writing() as connection:
        if workspace.store.database.is_sqlite:
            for name in connection.scalars(text("SELECT name FROM sqlite_master WHERE type = 'trigger'")).all():
                connection.execute(text(f"DROP TRIGGER {name}"))
        else:
            connection.execute(text("DROP FUNCTION refuse_change CASCADE"))


def sql(workspace, statement, **values):
    with workspace.store.database.writing() as connection:
        assert connection.execute(text(statement), values).rowcount


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def files_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, path="changed.zip"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def signed_again(files, home=None, **predicate):
    """The files under a fresh statement, as the key's holder could make one."""
    key = Keys(Path(home or os.environ["ONRECORD_HOME"])).signing()
    statement, _ = opened(files[bundle.ENVELOPE], STATEMENT, bundle.Statement, [key.public_key()])
    subject = [
        bundle.File(name=name, digest={"sha256": hashlib.sha256(data).hexdigest()}, annotations={"bytes": len(data)})
        for name, data in files.items()
        if name != bundle.ENVELOPE
    ]
    changes = {"subject": subject, "predicate": statement.predicate.model_copy(update=predicate)}
    return files | {bundle.ENVELOPE: sign(statement.model_copy(update=changes), STATEMENT, key)}
