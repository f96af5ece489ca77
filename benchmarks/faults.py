"""Kills onrecord at random moments, fills its disk and gives it a bad endpoint, then counts the damage.

python benchmarks/faults.py [KILLS]
"""

import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException

import spans
from harness import ONRECORD, PROMPTS, endpoint, measure, report, scratch, write_job

from onrecord import Workspace

CASES = 300
chance = random.Random(0)


def judge(what, folder, expected, found):
    """`found` counts each result that is stored."""
    lost, doubled = len(set(expected) - found.keys()), sum(found.values()) - len(found)
    unverifiable = int(measure(ONRECORD, "verify", cwd=folder).code != 0)
    figure = f"{len(expected):,} results: {lost} lost, {doubled} doubled, {unverifiable} unverifiable"
    return report(what, figure, "0, 0, 0", bool(expected) and lost == doubled == unverifiable == 0)


def unfinished(workspace, kind):
    return [one["id"] for one in workspace.list(kind) if one["status"] == "RUNNING"]


def finish(workspace, kind):
    for _ in range(10):
        for key in unfinished(workspace, kind):
            workspace.retry(key)


def kill_repeatedly(folder, workspace, kind, begin, kills):
    """Counts only the kills that come after the command has said that it is at work."""
    while kills:
        words = ["retry", *unfinished(workspace, kind)[:1]] if unfinished(workspace, kind) else begin
        with subprocess.Popen(
            [ONRECORD, *words], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            assert any(line.startswith(b"Working on") for line in process.stderr)
            time.sleep(chance.uniform(0, 1))
            process.kill()
        kills -= process.returncode < 0
    finish(workspace, kind)


def judge_experiments(what, folder, workspace):
    experiments = workspace.list("experiments")
    expected = [
        (one["id"], run["candidate"], str(case)) for one in experiments for run in one["runs"] for case in range(CASES)
    ]
    assert len(expected) == len(experiments) * len(PROMPTS) * CASES
    right = [one for one in workspace.stream("executions") if one["scores"] == {"exact_match": 1}]
    found = Counter((one["experiment_id"], one["candidate"], one["case_id"]) for one in right)
    expected += [one["id"] for one in experiments]
    found += Counter(board["experiment_id"] for board in workspace.stream("leaderboards"))
    return judge(what, folder, expected, found)


def killed_runs(kills):
    with endpoint(0.02) as url, scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        write_job(folder, url, CASES, concurrency=16)
        kill_repeatedly(folder, workspace, "experiments", ["run", "experiment.yaml"], kills)
        return judge_experiments(f"{kills} kills of runs", folder, workspace)


def killed_replays(kills):
    with endpoint(0.02) as url, scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        write_job(folder, url, 20)
        workspace.run(folder / "experiment.yaml")
        kill_repeatedly(folder, workspace, "studies", ["drift", "--reason", "Faults"], kills)
        sources, studies = workspace.list("executions"), workspace.list("studies")
        expected = [(study["id"], one["id"], repeat) for study in studies for one in sources for repeat in range(2)]
        replays = {
            one["produced_execution_id"]: one for one in workspace.stream("replays") if one["result"] == "reproduced"
        }
        found = Counter((one["study_id"], one["source_execution_id"], one["repeat"]) for one in replays.values())
        found["executions of no replay"] = 1 + sum(
            one["id"] not in replays for one in workspace.stream("executions", origin="replay")
        )
        return judge(f"{kills} kills of replays", folder, expected, found)


def killed_intake(kills):
    """As an exporter does, it sends a batch again until it is acknowledged, and never after."""
    with scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        headers, acknowledged, waiting = spans.recorder_headers(folder), [], []
        for _ in range(kills):
            with spans.serving(folder) as (process, url), suppress(OSError, HTTPException):
                threading.Timer(chance.uniform(0, 1), process.kill).start()
                while True:
                    subjects = [f"{len(acknowledged) + number}" for number in range(5)]
                    waiting = waiting or [spans.batch(1, subject) for subject in subjects]
                    if spans.send(url, b"".join(waiting), headers) == 200:  # joined protobuf messages merge
                        acknowledged, waiting = acknowledged + subjects, []
                    time.sleep(0.02)
        with spans.serving(folder):
            deadline = time.monotonic() + 120
            while len(workspace.list("executions")) < len(acknowledged) and time.monotonic() < deadline:
                time.sleep(2)
        whole = [
            one for one in workspace.stream("executions") if one["replayable"] and one["usage"]["input_tokens"] == 10
        ]
        return judge(f"{kills} kills of intake", folder, acknowledged, Counter(one["subjects"][0] for one in whole))


def full_disk():
    """The workspace is on a 3 MB file system of its own, and is then copied to one with room."""
    with endpoint() as url, scratch() as folder:
        write_job(folder, url, CASES)
        (folder / "small").mkdir()
        script = 'mount -t tmpfs -o size=3m none small && ONRECORD_HOME=small "$0" run experiment.yaml'
        script += "; code=$?; cp -a small/. .onrecord; exit $code"
        ran = measure("unshare", "--map-root-user", "--mount", "sh", "-c", script, ONRECORD, cwd=folder)
        if ran.code != 3 or "Traceback" in ran.err:
            return report("a full disk", f"exit code {ran.code}: {ran.err[-300:]}", "exit code 3", False)
        with Workspace(folder / ".onrecord") as workspace:
            finish(workspace, "experiments")
            return judge_experiments("a full disk", folder, workspace)


def bad_endpoint():
    with endpoint(faults=0.2) as url, scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        write_job(folder, url, CASES, timeout_s=1)
        workspace.run(folder / "experiment.yaml")
        finish(workspace, "experiments")
        return judge_experiments("one call in five slow, dropped or bad JSON", folder, workspace)


total = int(sys.argv[1]) if sys.argv[1:] else 200
each = total * 3 // 10
sys.exit(
    not all([killed_runs(total - 2 * each), killed_replays(each), killed_intake(each), full_disk(), bad_endpoint()])
)
