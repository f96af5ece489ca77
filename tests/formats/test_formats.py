"""What was stored in each format opens whole. The folders beside this file are never changed."""

import json
import zipfile
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.store.migrations import FORMAT

HERE = Path(__file__).parent
FORMATS = [HERE / str(number) for number in range(1, FORMAT + 1)]


def holds(found, expected):
    """A later version may add keys."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(key in found and holds(found[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_workspace_reads_as_it_did_verifies_and_replays(folder):
    with zipfile.ZipFile(folder / "workspace.zip") as archive:
        archive.extractall(".onrecord")
    with Workspace() as workspace:
        for record_id, expected in json.loads(Path(".onrecord/expected.json").read_text()).items():
            assert holds(workspace.show(record_id), expected), record_id
        workspace.verify(checkpoint=".onrecord/checkpoint.json", key=(folder / "key.pem").read_text())
        [execution] = workspace.list("executions", subject="C-1")
        assert workspace.replay(execution["id"], reason="A later version", playback=True)["result"] == "reproduced"


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", ["leaderboard", "study"])
def test_a_bundle_verifies(folder, name):
    assert Workspace.verify_bundle(folder / f"{name}.zip", key=(folder / "key.pem").read_text())["verified"]
