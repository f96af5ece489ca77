"""The manual's page on monitors runs as written."""

import shlex
from pathlib import Path

from tests.docs.test_manual import assert_shown, blocks
from tests.support.kit import cli
from tests.support.monitoring import Claims


def test_the_walk_through_runs_as_written(workspace, server):
    claims = Claims(workspace, server)
    claims.decide(200)
    least, whole = blocks("monitors.md", "yaml")
    Path("monitor.yaml").write_text(least)
    register, check = (shlex.split(line)[1:] for line in blocks("monitors.md", "sh")[0].splitlines())
    assert (cli(*register).code, cli(*check).code) == (0, 0)
    claims.set_policy(2)
    claims.decide(60)
    ran = cli(*check, "--json")
    assert ran.code == 1
    assert_shown("monitors.md", cli("show", ran.json["alerts"][0]["id"]).out)

    workspace.add_channel("ops", url=f"{server.origin}/hook")
    Path("monitor.yaml").write_text(whole)
    assert "claims@2" in cli(*register).out
