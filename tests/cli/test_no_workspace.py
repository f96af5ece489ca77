"""Only a command that stores something makes a workspace."""

import stat
import subprocess
import sys
from pathlib import Path

import pytest

from onrecord import BadInput, Workspace
from tests.support.kit import cli, definition, from_columns, saved


@pytest.fixture(autouse=True)
def no_named_home(monkeypatch):
    monkeypatch.delenv("ONRECORD_HOME")


@pytest.mark.parametrize(
    "words",
    [
        "verify",
        "retention --apply",
        "retention --days 30 --reason policy --yes",
        "list executions",
        "show exp_00000000",
        "hold --subject M-1 --reason lawsuit",
        "erase --subject M-1 --reason asked --yes",
        "checkpoint -o kept.json",
        "key",
        "token list",
        "drift --reason quarterly",
    ],
)
def test_from_the_wrong_folder_there_is_no_workspace(words, tmp_path):
    ran = cli(*words.split())
    assert (ran.code, ran.out) == (2, "")
    assert f"There is no workspace in {tmp_path / '.onrecord'}" in ran.err
    assert not list(tmp_path.iterdir())


def test_a_folder_that_holds_only_an_outbox_is_no_workspace():
    Path(".onrecord/outbox").mkdir(parents=True)
    assert cli("verify").code == 2


def test_bad_input_and_a_dry_run_leave_no_workspace(server):
    assert cli("run", "gone.yaml").code == 2
    assert cli("run", saved(definition(server, evaluators=["no_such_type"]))).code == 2
    assert cli("run", saved(definition(server)), "--dry-run").code == 0
    assert cli("token", "create", "--role", "king").code == 2
    assert not Path(".onrecord").exists()


@pytest.mark.parametrize(
    ("words", "event"),
    [
        ("run experiment.yaml", "leaderboard.published"),
        ("draft experiment.yaml", "experiment.drafted"),
        ("register policy rules experiment.yaml", "asset.registered"),
        ("connection add c --provider openai --model m", "connection.added"),
        ("token create --role viewer", "token.created"),
    ],
)
def test_storing_something_makes_one_and_says_where(words, event, tmp_path):
    saved(from_columns({"a": [1]}))
    assert f"Made a new workspace in {tmp_path / '.onrecord'}." in cli(*words.split()).err
    assert event in [one["type"] for one in cli("list", "events", "--json").json]
    assert "Made a new workspace" not in cli(*words.split()).err
    assert cli("verify").code == 0


def test_a_script_can_refuse_to_make_one():
    with pytest.raises(BadInput, match="There is no workspace"):
        Workspace(if_missing="refuse")


def test_the_workspace_is_private_and_found_from_below(monkeypatch, tmp_path):
    cli("run", saved(from_columns({"a": [1]})))
    assert stat.S_IMODE(Path(".onrecord").stat().st_mode) == 0o700
    assert Path(".onrecord/.gitignore").read_text() == "*\n"
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    assert len(cli("list", "experiments", "--json").json) == 1
    assert cli("list", "experiments", "--json", "--tenant", "other").json == []


def test_help_loads_nothing_heavy():
    program = "import sys, typer; its = set(sys.modules); import onrecord.cli; print(*set(sys.modules) - its)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)  # an old typer loads rich itself
    assert not {"sqlalchemy", "pydantic", "numpy", "rich", "aiohttp"} & set(loaded.split())


def test_a_workspace_that_another_process_made_meanwhile_is_kept():
    Path("rules.md").write_text("Deny floods.")
    with Workspace(if_missing="defer") as late:
        assert cli("register", "policy", "first", "rules.md").code == 0
        late.register("policy", "second", "rules.md")
        assert {one["name"] for one in late.list("assets")} == {"first", "second"}
    assert cli("verify").code == 0
