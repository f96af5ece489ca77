import os

import pytest

from onrecord import Workspace
from tests.evidence.kit import GONE, STAYS, populate
from tests.support.model_server import ModelServer


@pytest.fixture
def made(workspace, server):
    return populate(workspace, server)


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """One full workspace and its bundles, for tests that only read them or work on a copy."""
    folder = tmp_path_factory.mktemp("archive")
    with pytest.MonkeyPatch.context() as patch, ModelServer() as server:
        for name in [name for name in os.environ if name.startswith(("ONRECORD_", "OPENAI_", "ANTHROPIC_"))]:
            patch.delenv(name)
        patch.setenv("ONRECORD_HOME", str(folder / ".onrecord"))
        patch.chdir(folder)
        with Workspace(tenant="rival") as rival:
            rival.hold(subject=GONE, reason="The rival's secret")
        with Workspace() as workspace:
            made = populate(workspace, server)
            made.folder, made.home, made.key = folder, workspace.home, workspace.public_key()["pem"]
            workspace.hold(subject=STAYS, reason="Lawsuit")
            workspace.erase(subject="C-3", reason="Asked", confirm=True)
            workspace.checkpoint(folder / "early.json")
            for name in ("leaderboard", "replay", "study", "execution"):
                workspace.export(getattr(made, name), output=folder / f"{name}.zip")
            workspace.export(subject=GONE, output=folder / "subject.zip")
            workspace.checkpoint(folder / "late.json")
    return made
