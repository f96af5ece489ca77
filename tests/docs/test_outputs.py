"""The examples that open the pages on experiments print what those pages show."""

import shlex
from pathlib import Path

import pytest
import yaml

from tests.docs.test_manual import ROOT, assert_shown, blocks
from tests.support.kit import cli, from_columns, saved
from tests.support.needs import need_model


def first_command(page, experiment="exp_1a2b3c4d"):
    ran = cli(*shlex.split(blocks(page, "sh")[0].replace("exp_1a2b3c4d", experiment))[1:])
    assert ran.code == 0, ran.err
    return ran.err + ran.out


@pytest.mark.parametrize(
    ("page", "files"),
    [
        ("datasets.md", {"csv": "cases.csv", "yaml": "experiment.yaml"}),
        ("models.md", {"yaml": "experiment.yaml"}),
        ("evaluators.md", {"yaml": "experiment.yaml"}),
        ("calibration.md", {"csv": "labels.csv"}),
    ],
)
def test_the_first_command(page, files):
    for language, name in files.items():
        Path(name).write_text(blocks(page, language)[0])
    assert_shown(page, first_command(page))


@pytest.mark.parametrize("page", ["concepts.md", "early-stopping.md"])
def test_the_first_program(page, capsys):
    exec(blocks(page, "python")[0], {})
    assert_shown(page, capsys.readouterr().out)


def test_a_gate_with_too_few_cases():
    gate = yaml.safe_load(blocks("ci.md", "yaml")[0])["gate"]
    ran = cli("run", saved(from_columns({"current": [1, 1, 1], "new": [0, 1, 0]}, gate=gate)))
    assert ran.code == 1
    assert_shown("ci.md", ran.out)


def test_the_demo_on_a_real_model(workspace):
    need_model("google/flan-t5-small")
    experiment = workspace.run(ROOT / "examples/policy-qa/experiment.yaml")["id"]
    for page in ("README.md", "experiments.md"):
        assert_shown(page, cli("show", experiment).out)
    assert_shown("ranking.md", first_command("ranking.md", experiment))
    drawn = first_command("labels.md", experiment)
    assert_shown("labels.md", drawn.replace("exp_" + experiment[-8:], "exp_1a2b3c4d"))
