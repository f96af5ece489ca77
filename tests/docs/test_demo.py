import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from onrecord import Workspace
from tests.support.pages import answer, settled
from tests.support.serving import Serving

ROOT = Path(__file__).parents[2]


def test_the_demo_can_run_twice_and_leaves_what_its_last_lines_promise(server, monkeypatch):
    """The examples' model is replaced by a scripted one, for speed. test_claims.py runs the real one."""
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("letters.txt", ".onrecord"))
    for path in Path("examples").rglob("*.yaml"):
        hosted = rf"\1provider: openai\n\1base_url: {server.url}"
        path.write_text(re.sub(r"( *)provider: local", hosted, path.read_text()))
    server.script = lambda request: "flood" if "flood" in request.prompt.lower() else "fire"
    monkeypatch.setenv("ONRECORD_HOME", str(Path(".onrecord").absolute()))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    with Serving() as studio, Workspace() as workspace:
        for _ in range(2):
            printed = subprocess.check_output("examples/demo.sh", text=True, env=os.environ | {"ONRECORD_HOME": "real"})
        assert not list(Path().rglob("real"))
        assert len(workspace.list("executions", workflow="decide", origin="production")) == 8
        assert len(Path("examples/claims/letters.txt").read_text().splitlines()) == 8
        assert [replay["result"] for replay in workspace.list("replays")] == ["reproduced"] * 2
        assert workspace.list("leaderboards")

        client, claim = studio.client(), re.search(r"Search for (\S+),", printed)[1]
        [denied] = workspace.list("executions", subject=claim, decision="deny")
        assert denied["id"] in client.get("/find", params={"find": claim}, follow_redirects=True).text
        replayed = answer(client, f"/executions/{denied['id']}/replay", reason="Trying it", mode="live")
        settled(client, replayed)
        assert [replay["result"] for replay in workspace.list("replays", subject=claim)] == ["reproduced"]

        backtest = printed.splitlines()[-1].strip().removeprefix(".venv/bin/")
        assert claim in subprocess.check_output(backtest.split(), text=True)
