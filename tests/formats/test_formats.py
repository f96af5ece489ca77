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


def replayed(workspace, execution_id):
    """Gives a playback's result, after scoring the source again if its evaluator has been revised since."""
    replay = workspace.replay(execution_id, reason="A later version", playback=True)
    if replay["failed_check"] == "evaluator":
        workspace.evaluate(execution_id, evaluator=[f"{one['name']}@{one['version']}" for one in replay["evaluators"]])
        replay = workspace.replay(execution_id, reason="A later version", playback=True)
    return replay["result"]


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_workspace_reads_as_it_did_verifies_and_replays(folder):
    with zipfile.ZipFile(folder / "workspace.zip") as archive:
        archive.extractall(".onrecord")
    with Workspace() as workspace:
        for record_id, expected in json.loads(Path(".onrecord/expected.json").read_text()).items():
            assert holds(workspace.show(record_id), expected), record_id
        workspace.verify(checkpoint=".onrecord/checkpoint.json", key=(folder / "key.pem").read_text())
        [execution] = workspace.list("executions", subject="C-1")
        assert replayed(workspace, execution["id"]) == "reproduced"


@pytest.mark.parametrize("name", ["1/leaderboard", "1/study", "2/leaderboard", "2/study", "2/alert"])
def test_a_bundle_verifies(name):
    bundle = HERE / f"{name}.zip"
    assert Workspace.verify_bundle(bundle, key=bundle.with_name("key.pem").read_text())["verified"]
