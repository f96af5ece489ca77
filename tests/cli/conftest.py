from pathlib import Path

import pytest

from tests.support.serving import Serving


@pytest.fixture
def serving(workspace):
    with Serving() as started:
        yield started


@pytest.fixture
def remotely(serving, monkeypatch):
    """Commands act on the server as an admin, from a machine that has no workspace. `workspace` is the server's own."""
    for role in ("viewer", "editor", "admin"):
        serving.token(role)
    serving.token("admin", "other")
    home = Path("callers-home").absolute()
    for name, value in {"HOME": home, "URL": serving.url, "TOKEN": serving.token()}.items():
        monkeypatch.setenv(f"ONRECORD_{name}", str(value))
    yield home
    assert not (home / "onrecord.db").exists()


@pytest.fixture(params=["locally", "remotely"])
def where(request, workspace):
    """Runs a test both ways. Either way, `workspace` is the store that the commands must act on."""
    if request.param == "remotely":
        request.getfixturevalue("remotely")
    return request.param
