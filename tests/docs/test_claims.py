import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.docs.test_manual import ROOT, blocks
from tests.support.needs import need_model


def assert_excerpts(shown, printed):
    """Each part between ellipses was printed, whatever its ids and its wrapping."""

    def plain(text):
        return re.sub(r"_[0-9a-f]{8}\b", "_ID", " ".join(text.split()))

    for part in "…".join(shown).split("…"):
        assert plain(part) in plain(printed)


def test_the_walk_through_runs_as_written_on_a_real_model(workspace):
    need_model("google/flan-t5-small")
    shutil.copytree(ROOT / "examples/claims", "claims", ignore=shutil.ignore_patterns("letters.txt"))
    script = "\n".join(blocks("claims.md", "sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(["bash", "-ec", script], cwd="claims", env=os.environ | {"PATH": path}, text=True)
    assert printed.split()[-2:] == ["8", "letters.txt"]
    assert_excerpts(blocks("claims.md", "text"), printed)
    assert_excerpts([blocks(page, "text")[0] for page in ("replay.md", "drift.md", "backtest.md")], printed)
    [study], [backtest] = workspace.list("studies"), workspace.list("experiments")
    assert {replay["result"] for replay in workspace.list("replays")} == {"reproduced"}
    assert (study["verdict"], study["counts"]["compared"]) == ("inconclusive", 8)
    cases = workspace.show(backtest["id"])["backtest"]["cases"]
    assert [(*one["subjects"], one["then"], one["now"]) for one in cases] == [
        ("C-1003", "deny", "approve"),
        ("C-1006", "deny", "approve"),
    ]
