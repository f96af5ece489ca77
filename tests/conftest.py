import os

import pytest
from hypothesis import settings

from onrecord import Workspace
from onrecord.providers import calling
from tests.support import needs
from tests.support.apps import CLAIMS, load_app, register_model, set_world
from tests.support.kit import right
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres

collect_ignore = ["frameworks"]  # they have an environment of their own, and run when they are named
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and threads that wait for a core spin
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that need a server, a browser or a model")


def pytest_configure(config):
    needs.quick = config.getoption("quick")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test can reach the developer's workspace, database, server or keys."""
    for name in list(os.environ):
        if name.startswith(("ONRECORD_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AWS_", "AZURE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / ".onrecord"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "no-aws-settings"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calling, "_FIRST_WAIT_S", 0.001)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("ONRECORD_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return request.param


@pytest.fixture
def workspace(request):
    if "each_database" in request.fixturenames:
        request.getfixturevalue("each_database")
    with Workspace() as opened:
        yield opened


@pytest.fixture
def server():
    with ModelServer(right) as started:
        yield started


@pytest.fixture
def claims(workspace, server):
    """The claims application, in March, with a model that denies."""
    server.script = lambda request: "deny"
    register_model(workspace, server)
    set_world(workspace, "march")
    return load_app(CLAIMS)
