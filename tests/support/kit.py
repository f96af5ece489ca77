"""Builds experiments, and runs commands in this process or in a real one."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

from onrecord.cli import app
from tests.support.raw_files import all_bytes as all_bytes


def cases(count):
    return [{"id": str(number), "question": f"q{number}", "expected": f"a{number}"} for number in range(count)]


def right(request):
    """The expected answer to the question that ends the prompt."""
    return "a" + request.prompt.rpartition("q")[2]


def model(server, **settings):
    return {"provider": "openai", "model": "m", "base_url": server.url, **settings}


def definition(server, count=4, prompts=("A",), **keys):
    """One candidate for each prompt, named like it. Its requests read "A q3"."""
    return {
        "name": "test",
        "dataset": {"rows": cases(count)},
        "prompts": {name: name + " {{ question }}" for name in prompts},
        "models": {"m": model(server)},
        "candidates": [{"name": name, "prompt": name, "model": "m"} for name in prompts],
        "evaluators": ["exact_match"],
        **keys,
    }


def from_columns(columns, **keys):
    """Candidates whose answers stand in the dataset: 1 is right, 0 is wrong and None is a failure."""
    rows = [
        {
            "id": str(number),
            "expected": "1",
            **{name: None if v is None else str(v) for name, v in zip(columns, row, strict=True)},
        }
        for number, row in enumerate(zip(*columns.values(), strict=True))
    ]
    candidates = [{"name": name, "output": name} for name in columns]
    return {"name": "test", "dataset": {"rows": rows}, "candidates": candidates, "evaluators": ["exact_match"], **keys}


def saved(value, name="experiment.yaml"):
    Path(name).write_text(json.dumps(value, indent=1))
    return name


def entries(record):
    return {entry["candidate"]: entry for entry in record.get("leaderboard", record)["entries"]}


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_refuse_constant)

    @property
    def words(self):
        """The output without its line breaks and padding."""
        return " ".join(self.out.split())


def cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "80"})
    return Ran(result.exit_code, result.stdout, result.stderr)


def spawn(*arguments, program=("-m", "onrecord"), **environment):
    command = [sys.executable, *program, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=os.environ | environment)


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    return Ran(process.returncode, out, err)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return found
