"""Writes what an installation of a release leaves: a server's store, and an application's undelivered outbox.

Run it in an empty folder, whose path ends up in the fixtures, with that release's code and test helpers:

PYTHONPATH=OLD/src:OLD python CHECKOUT/tests/formats/write_release.py 0.1.0
"""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from onrecord import Workspace
from tests.support.apps import CLAIMS, load_app, register_model, set_world
from tests.support.kit import definition, right
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres
from tests.support.remote_apps import Application
from tests.support.serving import Serving

folder = Path(__file__).parent / sys.argv[1]
os.environ |= {"ONRECORD_HOME": ".onrecord", "ONRECORD_ACTOR": "fixture"}


def decide(claim):
    """Gives a call that is large enough for a later format to compress."""
    return f"app.decide({claim!r}, 'Is {claim}-private covered? ' * 300)"


def write_installation():
    with ModelServer(right) as server, Workspace() as workspace:
        workspace.run(definition(server, 3, "AB"))
        server.script = lambda request: "deny"
        register_model(workspace, server)
        set_world(workspace, "march")
        for claim in ("C-1", "C-2", "C-3"):
            eval(decide(claim), {"app": load_app(CLAIMS)})
        workspace.erase(subject="C-3", reason="Asked to be forgotten.", confirm=True)
        with Serving() as serving:
            application = Application(serving.url, serving.token("recorder"))
            assert application.run(decide("delivered")).code == 0
        assert application.run(f"{decide('O-1')}; {decide('O-2')}; import os; os.kill(os.getpid(), 9)").code == -9
        workspace.checkpoint("checkpoint.json")
        Path("key.pem").write_text(workspace.public_key()["pem"])
        ids = {event["record_id"] for event in workspace.list("events")}
        Path("expected.json").write_text(json.dumps({key: workspace.show(key) for key in sorted(ids)}))


def pack(name, *store):
    """Packs the files as they lie, with the logs that SQLite has not yet moved into them."""
    outbox = (path for path in Path("application-home").rglob("*") if path.is_file())
    with zipfile.ZipFile(folder / f"{name}.zip", "x", zipfile.ZIP_LZMA) as archive:
        for path in (*store, "expected.json", "checkpoint.json", "key.pem", *outbox):
            archive.write(path)


folder.mkdir(exist_ok=True)
for name in ("sqlite", "postgresql"):
    Path(name).mkdir()

os.chdir("sqlite")
write_installation()
pack("sqlite", *Path(".onrecord").glob("onrecord.db*"))

os.chdir("../postgresql")
with Postgres() as postgres:
    os.environ["ONRECORD_DATABASE_URL"] = url = postgres.new_database()
    write_installation()
    subprocess.run([postgres.programs / "pg_dump", "--no-owner", "--file", "onrecord.sql", url], check=True)
pack("postgresql", "onrecord.sql")
