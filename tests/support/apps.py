"""Small applications, written to files and imported as a user's would be."""

import importlib.util
import sys
import textwrap
from pathlib import Path

from tests.support.kit import model, saved

HEAD = "import asyncio, os, random, time\nfrom pathlib import Path\n\nimport onrecord\n\n"

CLAIMS = """
@onrecord.tool(read_only=True)
def history(claim_id):
    return Path("history.txt").read_text()

@onrecord.tool
def send_letter(claim_id, text):
    with open("letters.txt", "a") as file:
        file.write(f"{claim_id} {text}\\n")

@onrecord.workflow(subject="claim_id", decision="verdict")
def decide(claim_id, question="Covered?"):
    facts = [
        onrecord.policy("rules"),
        onrecord.state("limit", Path("limit.txt").read_text),
        onrecord.artifact("tariffs.csv").read_text(),
        history(claim_id),
    ]
    verdict = onrecord.complete("m", onrecord.prompt("triage").render(facts=" ".join(facts), claim=claim_id))
    send_letter(claim_id, verdict)
    return {"verdict": verdict, "answer": f"We {verdict} it."}
"""


def write_app(source, name="app"):
    Path(f"{name}.py").write_text(HEAD + textwrap.dedent(source))
    return f"{name}.py"


def load_app(source, name="app"):
    spec = importlib.util.spec_from_file_location(name, Path(write_app(source, name)).absolute())
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(Path(spec.origin).read_text(), spec.origin, "exec"), vars(module))  # no stale bytecode
    return module


def register(workspace, kind, name, text):
    Path("asset.txt").write_text(text)
    return workspace.register(kind, name, "asset.txt")


def register_model(workspace, server, name="m", **settings):
    return workspace.register("model", name, saved(model(server, **settings), "model.yaml"))


def set_world(workspace, era):
    """Everything that CLAIMS reads, marked with the era."""
    register(workspace, "policy", "rules", f"rules-{era}")
    register(workspace, "prompt", "triage", f"prompt-{era}" + " {{ facts }} {{ claim }}")
    for name in ("limit.txt", "tariffs.csv", "history.txt"):
        Path(name).write_text(f"{Path(name).stem}-{era}")


def letters():
    return Path("letters.txt").read_text().splitlines() if Path("letters.txt").exists() else []


def newest(workspace, **filters):
    return workspace.show(workspace.list("executions", limit=1, **filters)[0]["id"])


def replay_newest(workspace, **options):
    return workspace.replay(newest(workspace)["id"], reason="test", **options)
