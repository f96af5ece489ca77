"""How long Studio takes to serve each page of a workspace with 100,000 executions.

    python benchmarks/studio.py [--executions N] [--folder DIR] [--fill-only] [--only-workflow]

A folder that an earlier run filled is used as it is. Each time is a median over HTTP, from `onrecord serve`.
The first request for each page is shown apart. It compiles templates, and for a preview or a workflow's page it
gathers the figures, which the server then keeps in memory.

A second workspace has as many executions again, all of one workflow and from the last 28 days, with scores on a fifth
and a monitor. One more is recorded before each request for its pages, so that the server always has to catch up.
"""

import argparse
import importlib
import json
import os
import random
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from harness import ONRECORD, endpoint, note, report, running, scratch

from onrecord import Workspace
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.executions import Configuration, EvaluationResult, Setup, WorkflowExecution, config_hash
from onrecord.domain.ids import new_id, timestamp
from onrecord.domain.metrics import Metric
from onrecord.store.assets import put_asset, put_setup
from onrecord.store.store import Store, batches
from onrecord.store.writing import Write
from onrecord.workflows.journal import Summary

TIMES_EMPTY, MOST_MS, ROUNDS = 10, 300, 9
SMALL_EXPERIMENTS, STUDIED = 100, 100
EVERY_CASE = "review before the start, with Check every case"
WORKFLOW_PAGES = {
    "workflow, 30 days": "/workflow?name=decide&period=30d",
    "workflow, 52 weeks": "/workflow?name=decide&period=52w",
    "workflow, 24 hours": "/workflow?name=decide&period=24h",
    "workflows": "/workflows",
    "metrics": "/metrics",
}
APP = """
import onrecord

@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim):
    return {"verdict": "deny", "answer": onrecord.complete("m", f"{onrecord.policy('rules')} {claim}")}
"""


def experiment(name: str, cases: int) -> dict:
    rows = [
        {"id": str(n), "topic": f"t{n % 8}", "question": f"Question {n}? " * 20, "expected": "yes"}
        | {"a": "yes" if n % 3 else "no", "b": "yes" if n % 7 else "no"}
        for n in range(cases)
    ]
    rows[0]["a"] = None  # one failure, as far from the newest as it can be
    candidates = [{"name": side, "output": side} for side in "ab"]
    return {"name": name, "dataset": {"rows": rows}, "candidates": candidates, "evaluators": ["exact_match"]}


def copies(workspace: Workspace, source_id: str, count: int):
    """One recorded execution again for other claims, spread over a year."""
    store = workspace.store
    source, scored = store.get(WorkflowExecution, source_id), store.last(EvaluationResult, execution_id=source_id)
    setup, originals = store.get(Setup, source.setup_id), store.pieces(source_id)
    unwritten = {"revision": 0, "content_count": 0, "content_digest": ""}
    for number in range(count):
        key, claim = new_id("exe"), f"C-{number}"
        found_by = [("subject", claim), ("decision", "deny")]
        pieces = [
            Content.of_bytes(one.slot, one.data.replace(b"CLAIM", claim.encode()), found_by * (one.slot == "summary"))
            for one in originals
        ]
        saw = [
            ContentRef(owner=key, position=ref.position, commitment=pieces[ref.position].commitment.hex())
            for ref in source.saw
        ]
        started = timestamp(datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=365 * number / count))
        own = {"id": key, "saw": saw, "config_hash": config_hash(setup, saw), "started_at": started}
        yield Write("execution.sealed", source.model_copy(update=unwritten | own), pieces)
        own = {"id": new_id("eval"), "execution_id": key}
        yield Write("evaluation.created", scored.model_copy(update=unwritten | own))


def traffic(store: Store, count: int, days: float):
    """Executions of one workflow up to now, with no more content than its page and a search need."""
    chance, now = random.Random(count), datetime.now(UTC)
    setup = put_setup(store, Configuration(adapter="trace"), [])
    evaluator = put_asset(store, "evaluator", "fair", {"type": "exact_match"})
    scorer = {"evaluator_id": evaluator.id, "evaluator_name": "fair", "evaluator_type": "exact_match"}
    scorer |= {"evaluator_version": evaluator.digest, "metrics": [Metric(name="fair")]}
    for number in range(count):
        key, claim, decision = new_id("exe"), f"C-{number}", chance.choice(["pay", "pay", "deny", "refer"])
        given, said = Content.of("input", claim), vars(Summary(subjects=[claim], decision=decision))
        execution = store.new(
            WorkflowExecution,
            id=key,
            origin="production",
            workflow="decide",
            status="FAILED" if chance.random() < 0.02 else "SUCCEEDED",
            setup_id=setup.id,
            saw=[ContentRef(owner=key, position=0, commitment=given.commitment.hex())],
            started_at=timestamp(now - timedelta(days=days * (1 - number / count))),
            cost_usd=chance.uniform(0.001, 0.003),
            latency_ms=chance.lognormvariate(7, 0.4),
        )
        summary = Content.of("summary", said, [("subject", claim), ("decision", decision)])
        yield Write("execution.sealed", execution, [given, summary])
        if number % 5 == 0:
            result = store.new(EvaluationResult, execution_id=key, scores={"fair": chance.random()}, **scorer)
            yield Write("evaluation.created", result)


def fill(workspace: Workspace, total: int, url: str) -> dict[str, str]:
    """Two fifths are one experiment's, and most of the rest are production's. Gives the pages by name."""
    workspace.add_connection("m", provider="openai", model="m", base_url=url)
    policy = workspace.define("policy", "rules", "Floods are not covered. " * 25)
    large = workspace.run(experiment("large", total // 5))
    a, b = (one["id"] for one in large["candidates"])
    comparison = workspace.compare(a, b, by="topic")
    for number in range(SMALL_EXPERIMENTS):
        workspace.run(experiment(f"small {number}", 5))
    prompts = {"terse": "{{ question }}", "topical": "About {{ topic }}: {{ question }}"}
    asked = {"prompts": prompts, "candidates": [{"name": name, "prompt": name, "model": "m"} for name in prompts]}
    draft = workspace.draft(experiment("draft", total // 5) | asked)

    Path("claims_app.py").write_text(APP)
    sys.path.insert(0, str(Path.cwd()))
    importlib.import_module("claims_app").decide("CLAIM")
    first = workspace.list("executions", limit=1)[0]["id"]
    for writes in batches(copies(workspace, first, total - 2 * (total // 5) - 10 * SMALL_EXPERIMENTS - 1), 2000):
        workspace.store.commit(writes)
    claim = workspace.list("executions", subject="C-7")[0]["id"]
    replay = workspace.replay(claim, reason="Complaint")
    study = workspace.drift(workflow="decide", limit=STUDIED, reason="Quarterly check")

    own, search = f"/experiments/{large['id']}", "/executions?"
    return {
        "inventory": "/",
        "inventory, searched": "/?q=large",
        "inventory, by status": "/?status=FAILED",
        "large experiment": own,
        "draft": f"/experiments/{draft['id']}",
        "candidate": f"/candidates/{a}",
        "leaderboard": f"/leaderboards/{large['leaderboard']['id']}",
        "comparison": f"/comparisons/{comparison['id']}",
        "cases": f"{own}/cases",
        "cases, a late page": f"{own}/cases?cursor={total // 5 - 30}",
        "cases that failed": f"{own}/cases?only=failed",
        "cases that differ (from scores in memory)": f"/comparisons/{comparison['id']}/cases?only=differing",
        "changing a draft": f"/experiments/{draft['id']}/edit",
        "executions": "/executions",
        "executions, a late page": f"{search}cursor={claim}",
        "executions by subject": f"{search}subject=C-7",
        "executions by an unknown subject": f"{search}subject=nobody",
        "executions by a misspelled subject": f"{search}subject=c1003",
        "executions by workflow": f"{search}workflow=decide",
        "executions by an unknown workflow": f"{search}workflow=none",
        "executions of one day": f"{search}since=2025-03-03&until=2025-03-03",
        "executions of half a year": f"{search}since=2025-01-01&until=2025-06-30",
        "executions that failed": f"{search}status=FAILED",
        "executions by workflow, date and status": f"{search}workflow=decide&until=2025-03-31&status=SUCCEEDED",
        "executions by decision": f"{search}decision=deny",
        "executions by origin": f"{search}origin=backtest",
        "executions by an unknown model": f"{search}served_model=none",
        "executions by asset": f"{search}uses=large@1",
        "executions of the experiment": f"{search}experiment={large['id']}",
        "search for a short id": f"/find?find=exe_{claim[-8:]}",
        "execution": f"/executions/{claim}",
        "execution of the experiment": f"/executions/{comparison['worse']['shown'][0]['a']['id']}",
        "replay form": f"/executions/{claim}/replay",
        "replays": "/replays",
        "replays by subject": "/replays?subject=C-7",
        "replays by workflow": "/replays?workflow=decide",
        "replay": f"/replays/{replay['id']}",
        "replays of a study": f"/replays?study={study['id']}",
        "new drift study": "/studies/new?workflow=decide",
        "drift studies": "/studies",
        "drift study": f"/studies/{study['id']}",
        "assets": "/assets",
        "policy": f"/assets/{policy['id']}",
        "dataset": f"/assets/{large['dataset']['id']}",
        "events": "/events",
        "events of one record": f"/events?record={claim}",
        "evidence": "/evidence",
        "tokens": "/tokens",
        "new experiment": "/experiments/new",
        "new experiment's candidates": f"/experiments/new/candidates?dataset={large['dataset']['id']}",
        "preview of another ranking (from scores in memory)": f"{own}/leaderboard?strategy=exact_match",
        "review before the start (from a sample)": f"/experiments/{draft['id']}/start",
        EVERY_CASE: f"/experiments/{draft['id']}/start?cases=all",
    }


@contextmanager
def served(folder: Path):
    with Workspace(folder / ".onrecord") as workspace:
        headers = {"Authorization": f"Bearer {workspace.create_token('admin')['token']}"}
    command = (ONRECORD, "serve", "--json", "--port", "0")
    with (folder / "serve.log").open("w") as log, running(*command, cwd=folder, stderr=log) as process:
        url = json.loads(process.stdout.readline())["url"]
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120, follow_redirects=True) as client:
            yield client


def milliseconds(client: httpx.Client, address: str) -> float:
    started = time.perf_counter()
    client.get(address).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def timed(name: str, address: str, full: httpx.Client, empty: httpx.Client, before=lambda: None) -> bool:
    first, rounds = milliseconds(full, address), []
    if name == EVERY_CASE:
        note(name, f"{first:.0f} ms")  # no target: it reads every case, on request
        return True
    for _ in range(ROUNDS):  # in turns, so that a busy moment slows both
        before()
        rounds.append((milliseconds(full, address), milliseconds(empty, "/")))
    took, base = map(statistics.median, zip(*rounds, strict=True))
    figure = f"{took:.0f} ms, {took / base:.1f} times the empty inventory's {base:.1f} ms; first {first:.0f} ms"
    return report(name, figure, f"under {TIMES_EMPTY} times and {MOST_MS} ms", took < min(MOST_MS, TIMES_EMPTY * base))


def fill_for_pages(folder: Path, executions: int) -> None:
    (folder / ".onrecord").mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    if not (listed := folder / "pages.json").exists():
        with endpoint() as url, Workspace() as workspace:
            listed.write_text(json.dumps(fill(workspace, executions, url)))


def fill_for_workflow(folder: Path, executions: int) -> None:
    (folder / ".onrecord").mkdir(parents=True, exist_ok=True)
    with Workspace(folder / ".onrecord") as workspace:
        if not workspace.store.last(WorkflowExecution):
            for writes in batches(traffic(workspace.store, executions, 28), 2000):
                workspace.store.commit(writes)
            workspace.define("monitor", "claims", {"workflow": "decide"})
            workspace.monitor()


def time_pages(folder: Path, empty: httpx.Client) -> list[bool]:
    pages = json.loads((folder / "pages.json").read_text())
    with served(folder) as full:
        return [timed(name, address, full, empty) for name, address in pages.items()]


def time_workflow(folder: Path, empty: httpx.Client) -> list[bool]:
    with Workspace(folder / ".onrecord") as workspace, served(folder) as full:
        store = workspace.store
        return [
            timed(name, address, full, empty, lambda: store.commit(list(traffic(store, 1, 0))))
            for name, address in WORKFLOW_PAGES.items()
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--executions", type=int, default=100_000)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only-workflow", action="store_true")
    parser.add_argument("--fill-only", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = (given.folder or stack.enter_context(scratch())).absolute()
        if not given.only_workflow:
            fill_for_pages(folder, given.executions)
        fill_for_workflow(folder / "busy", given.executions)
        if given.fill_only:
            return 0
        empty = stack.enter_context(served(stack.enter_context(scratch())))
        milliseconds(empty, "/")
        met = [] if given.only_workflow else time_pages(folder, empty)
        met += time_workflow(folder / "busy", empty)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
