from contextlib import ExitStack

import pytest

from onrecord import Workspace
from onrecord.workspace import sharing
from onrecord.workspace.service import Service


@pytest.fixture
def workspace(request):
    """The operator's own, on the database of the test."""
    for name in {"each_database", "team_database"}.intersection(request.fixturenames):
        request.getfixturevalue(name)
    with Workspace() as opened:
        yield opened


@pytest.fixture
def team_database(postgres, monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())


@pytest.fixture
def service(workspace):
    """Not yet started."""
    with Service() as opened:
        yield opened


@pytest.fixture
def remote(service):
    return service.workspace("default", "editor")


@pytest.fixture
def team(team_database, remote, monkeypatch):
    """A remote workspace with two workers, which share nothing but the database."""
    monkeypatch.setattr(sharing, "TURN_S", 0.5)
    monkeypatch.setattr(sharing, "_TURN_PER_SET_UP", 0)
    with ExitStack() as workers:
        for _ in range(2):
            workers.enter_context(Service()).start(work_here=True)
        yield remote
