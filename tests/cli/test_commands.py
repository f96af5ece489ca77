"""Each test runs twice: in a local workspace, and against a server on loopback."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.kit import cli, definition, entries, from_columns, right, saved, spawn
from tests.support.model_server import error
from tests.support.needs import need_model

pytestmark = pytest.mark.usefixtures("where")
EXAMPLES = Path(__file__).parents[2] / "examples"


def suggested(ran):
    return [shlex.split(line)[1:] for line in ran.out.partition("\nNext")[2].strip().splitlines()]


def test_init_writes_an_experiment_that_runs(server):
    assert cli("init", "mine").code == 0
    file = Path("mine/experiment.yaml")
    assert "OPENAI_API_KEY is not set" in cli("run", file).err
    file.write_text(file.read_text().replace("# base_url: http://127.0.0.1:8000/v1", f"base_url: {server.url}"))
    assert "nothing was called" in cli("run", "mine", "--dry-run").out
    ran = cli("run", file)
    assert (ran.code, len(server.requests)) == (0, 16)
    assert "question = 'question'" in ran.err
    assert (cli("init", "mine").code, server.url in file.read_text()) == (2, True)


def test_each_suggested_command_works_and_fits_80_columns(server):
    server.script = lambda request: right(request) if request.prompt[0] == "A" else "wrong " * 40
    prompts = ["A prompt with a rather long name, as people write", "B"]
    queue, seen = [["run", saved(definition(server, 9, prompts, evaluators=["exact_match", "token_f1"]))]], set()
    queue += [["list", kind] for kind in ("experiments", "leaderboards", "assets", "events")]
    while queue:
        words = queue.pop(0)
        if (shape := re.sub(r"_[0-9a-f]{8}", "", " ".join(words))) not in seen and "--json" not in words:
            seen.add(shape)
            ran = cli(*words)
            assert ran.code == 0, (words, ran.err)
            assert max(map(len, ran.out.partition("\nNext")[0].splitlines())) <= 80
            queue += suggested(ran)
    assert {"compare cand cand", "compare exe exe", "show exe", "show lb"} <= seen


@pytest.mark.parametrize(
    ("columns", "keys", "code"),
    [
        ({"new": [1] * 200, "old": [1] * 200}, {"gate": {"candidate": "new", "against": "old"}}, 0),
        ({"new": [1] * 10, "old": [1] * 10}, {"gate": {"candidate": "new", "against": "old"}}, 1),
        ({"new": [1] + [None] * 99, "old": [0] * 100}, {"gate": {"candidate": "new", "against": "old"}}, 1),
        ({"a": [1, None]}, {}, 1),
        ({"a": [None]}, {}, 1),
    ],
)
def test_the_exit_code_is_the_answer(columns, keys, code):
    ran = cli("run", saved(from_columns(columns, **keys)), "--json")
    assert (ran.code, ran.json["name"]) == (code, "test")


def test_an_empty_dataset_is_bad_input(server):
    Path("cases.csv").write_text("question,expected\n")
    ran = cli("run", saved(definition(server, dataset="cases.csv")), "--json")
    assert (ran.code, ran.out) == (2, "")
    assert "no cases" in ran.err


def test_a_block_exits_3_and_retry_exits_0(server):
    server.script = lambda request: error(429, "No credit.", "insufficient_quota")
    ran = cli("run", saved(definition(server)))
    assert (ran.code, "No credit." in ran.words) == (3, True)
    server.script = right
    assert cli(*suggested(ran)[0]).code == 0


@pytest.mark.parametrize(
    "words",
    [
        "show nonsense",
        "show exp_00000000",
        "list cats",
        "list executions --since 03/04/26",
        "run gone.yaml",
        "list assets --subject x",
    ],
)
def test_bad_input_exits_2(words):
    ran = cli(*words.split())
    assert (ran.code, ran.out, ran.err[:6]) == (2, "", "Error:")


def test_an_answer_cannot_steer_the_terminal(server):
    server.script = lambda request: "\x1b[2J[bold red]x[/] \ud83d"
    cli("run", saved(definition(server, 1)))
    [execution] = cli("list", "executions", "--json").json
    for ran in (cli("show", execution["id"]), cli("list", "executions")):
        assert "\x1b" not in ran.out
    assert r"\x1b[2J[bold red]x[/] \ud83d" in cli("show", execution["id"]).out


def test_ranking_flags(server):
    key = cli("run", saved(definition(server, evaluators=["exact_match", "token_f1"])), "--json").json["id"]
    ran = cli("leaderboard", key, "--weights", "token_f1=3", "--require", "latency_ms<0", "--json")
    assert (ran.code, ran.json["id"], ran.json["ranking"]["weights"]) == (1, None, {"token_f1": 3})


def test_on_a_real_model_the_prompt_without_the_passage_is_last():
    need_model("google/flan-t5-small")
    ran = cli("run", EXAMPLES / "policy-qa/experiment.yaml", "--limit", 10, "--json")
    assert (ran.code, list(entries(ran.json))[-1]) == (0, "no-passage/tiny")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_does_not_change_the_answer(flags):
    gate = {"candidate": "new", "against": "old"}
    process = spawn("run", saved(from_columns({"new": [1] * 10, "old": [1] * 10}, gate=gate)), *flags)
    passing = spawn("run", saved(from_columns({"new": [1]}), "passing.yaml"), *flags)
    for one, code in ((process, 1), (passing, 0)):
        with one:
            one.stdout.close()
            assert ("Traceback" in one.stderr.read(), one.wait()) == (False, code)
