import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.needs import need_model

ROOT = Path(__file__).parents[2]


def test_the_walk_through_runs_as_written_on_a_real_model(workspace):
    need_model("google/flan-t5-small")
    shutil.copytree(ROOT / "examples/claims", "claims", ignore=shutil.ignore_patterns("letters.txt"))
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/claims.md").read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(["bash", "-ec", script], cwd="claims", env=os.environ | {"PATH": path}, text=True)
    assert printed.split()[-2:] == ["8", "letters.txt"]
    [study], [backtest] = workspace.list("studies"), workspace.list("experiments")
    assert {replay["result"] for replay in workspace.list("replays")} == {"reproduced"}
    assert (study["verdict"], study["counts"]["compared"]) == ("inconclusive", 8)
    cases = workspace.show(backtest["id"])["backtest"]["cases"]
    assert [(*one["subjects"], one["then"], one["now"]) for one in cases] == [
        ("C-1003", "deny", "approve"),
        ("C-1006", "deny", "approve"),
    ]
