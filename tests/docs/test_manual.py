"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml

from onrecord.domain.calls import Model
from onrecord.providers import api_of, freeze_model, url_of
from tests.support.apps import letters, load_app, newest, register, replay_newest
from tests.support.kit import cli, definition, entries, from_columns

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]}
WRITER = runpy.run_path(str(ROOT / "docs/write_cli.py"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def assert_shown(page, printed):
    """The page's first block of output is an excerpt: each of its paragraphs was printed, however it was wrapped."""
    for paragraph in blocks(page, "text")[0].split("\n\n"):
        assert " ".join(paragraph.split()) in " ".join(printed.split())


def test_the_command_reference_is_current():
    assert PAGES["cli.md"].read_text() == WRITER["reference"](), "run `make docs`"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
            anchor
        )


def test_each_command_and_option_in_the_manual_exists():
    commands = dict(WRITER["commands"](WRITER["get_command"](WRITER["app"])))
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "(?:sh|yaml)")
        for line in re.findall(r"(?:^|\$\(|  )onrecord ([^|#)\n]*)", block, re.MULTILINE)
    ]
    assert len(lines) > 40
    for words in (shlex.split(line.rstrip("\\")) for line in lines):
        command = commands.get(words[0]) or commands[" ".join(words[:2])]
        known = {spelling for one in command.params for spelling in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if re.match("--?[a-z]", word)} <= known, words


@pytest.mark.parametrize("page", ["README.md", "recording.md"])
def test_the_recorded_applications_run_and_replay(workspace, server, monkeypatch, page):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    register(workspace, "policy", "claim-rules", "Floods are not covered.")
    register(workspace, "prompt", "triage", "{{ rules }} {{ history }} {{ question }}")
    load_app(blocks(page, "python")[0]).decide("C-1003", "q1")
    assert (newest(workspace)["subjects"], replay_newest(workspace)["result"]) == (["C-1003"], "reproduced")


def test_the_side_effect_example_writes_one_letter_and_warns_without_its_decorator(workspace, caplog):
    source, warning = blocks("side-effects.md", "python")[0], blocks("side-effects.md", "text")[0]
    load_app(source).decide("C-1003")
    assert (replay_newest(workspace)["result"], letters()) == ("reproduced", ["C-1003: Your claim is denied."])
    load_app(source.replace("@onrecord.tool\n", "")).decide("C-1004")
    assert " ".join(warning.split()) in re.sub(r"app.py:\d+", "app.py:5", caplog.text)
    assert (replay_newest(workspace)["result"], len(letters())) == ("not_replayable", 2)


def test_the_python_api_examples_run(workspace):
    board = workspace.run(from_columns({"a": [1, 0]}))["leaderboard"]["id"]
    rows = "Cover is 30 days.,Cover is 30 days.,1\nCover is 30 days.,Cover is 60 days.,0\n" * 10
    Path("labels.csv").write_text("context,answer,grounded\n" + rows)
    for page in ("concepts.md", "evidence.md", "calibration.md"):
        for block in blocks(page, "python"):
            exec(block.replace("lb_1a2b3c4d", board), {"workspace": workspace})
    assert Path("choice.zip").exists()
    assert "calibration.completed" in {event["type"] for event in workspace.list("events")}


def test_the_labelling_example_runs(workspace):
    rows = [{"context": "Fire is covered.", "said": "Atlantis pays 900 for floods."}]
    candidates = [{"name": "said", "output": "said"}]
    workspace.run({"name": "n", "dataset": {"rows": rows}, "candidates": candidates, "evaluators": ["groundedness"]})
    exec(blocks("labels.md", "python")[0], names := {"workspace": workspace})
    assert workspace.rows(names["dataset"]["id"])["items"][0]["expected"] == "Floods are not covered."


def test_the_experiment_file_and_the_scorer_run(workspace, server):
    Path("cases.csv").write_text("context,question,expected\na1 it is,q1,a1\n")
    Path("careful.md").write_text("Take care. {{ question }}")
    Path("checks.py").write_text(blocks("evaluators.md", "python")[0])
    Path("experiment.yaml").write_text(
        blocks("experiments.md", "yaml")[0].replace("http://127.0.0.1:8000/v1", server.url)
    )
    experiment = workspace.run("experiment.yaml")
    workspace.evaluate(experiment["id"], evaluator={"type": "python", "function": "checks.py:score"})
    assert [(one["scores"]["exact_match"], one["scores"]["python"]) for one in workspace.list("executions")] == [
        (1, 1)
    ] * 3


def test_the_models_are_accepted_and_the_prompts_with_turns_run(workspace, server):
    _, clouds, prompts = (yaml.safe_load(block) for block in blocks("models.md", "yaml"))
    for settings in clouds["models"].values():
        assert api_of(url_of(freeze_model(Model(**settings))))
    row = {"id": "1", "question": "a", "expected": "a1", "photo": "https://example.org/a.png", "policy": "q1"}
    row["input"] = [{"role": "user", "content": "q1"}]
    design = definition(server, prompts=list(prompts["prompts"]), dataset={"rows": [row]}) | prompts
    design["dataset"]["columns"] = {"question": "question"}
    assert [entry["score"] for entry in entries(workspace.run(design)).values()] == [1, 1]


def test_the_classifier_walk_through_runs(workspace, server):
    server.script = lambda request: "Verdict: deny" if "river" in request.prompt else "Approved."
    Path("claims.csv").write_text(blocks("classifiers.md", "csv")[0])
    Path("triage.yaml").write_text(blocks("classifiers.md", "yaml")[0].replace("http://127.0.0.1:8000/v1", server.url))
    experiment = workspace.run("triage.yaml")
    assert_shown("classifiers.md", cli("show", experiment["id"]).out)
    [entry, _] = experiment["leaderboard"]["entries"]
    assert (entry["eligible"], entry["score"], entry["metrics"]["recall[escalate]"]) == (True, 0.75, 0)
    assert workspace.compare("short/mine", "reasoned/mine")["classes"]
