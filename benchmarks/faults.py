"""Kills onrecord at random moments, fills its disk and gives it a bad endpoint, then counts the damage.

python benchmarks/faults.py [KILLS]
"""

import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException
from itertools import product

import spans
from harness import ONRECORD, PROMPTS, endpoint, measure, report, scratch, sized, write_job

from onrecord import Workspace

CASES = 300
chance = random.Random(0)


def judge(what, folder, expected, stored, vanished=0):
    """`stored` has each result's key, and whether it is sound. `vanished` were seen once and are gone or changed."""
    found, sound = Counter(key for key, _ in stored), {key for key, is_sound in stored if is_sound}
    lost = vanished + len(set(expected) - sound)
    doubled = found.total() - len(found.keys() & set(expected))  # a second copy, or a result that nobody asked for
    unverifiable = int(measure(ONRECORD, "verify", cwd=folder).code != 0)
    figure = f"{len(expected):,} results: {lost} lost, {doubled} doubled, {unverifiable} unverifiable"
    return report(what, figure, "none", bool(expected) and lost == doubled == unverifiable == 0)


def ledger(workspace, limit=None):
    """Each event holds the digest of what was stored, and `verify` holds the records to the events."""
    return {(event["sequence"], event["record_digest"]) for event in workspace.stream("events", limit=limit)}


def unfinished(workspace, kind):
    return [one["id"] for one in workspace.list(kind) if one["status"] == "RUNNING"]


def finish(workspace, kind):
    for _ in range(10):
        for key in unfinished(workspace, kind):
            workspace.retry(key)


def kill_repeatedly(folder, workspace, kind, begin, kills):
    """Counts only the kills that come after the command has said that it is at work.

    Gives the ids that it named, and how many events were seen just before a kill and are gone at the end.
    A retry would fill such a gap, so the final count alone could not show it.
    """
    named, seen = set(), set()
    while kills:
        words = ["retry", *unfinished(workspace, kind)[:1]] if unfinished(workspace, kind) else begin
        command = [ONRECORD, *words]
        workspace.close()  # or its connections would spare the next process the recovery
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            named.add(next(line for line in process.stderr if line.startswith(b"Working on")).split()[-1][:-1].decode())
            time.sleep(chance.uniform(0, 1))
            with Workspace(folder / ".onrecord") as onlooker:
                seen |= ledger(onlooker, 20)
            process.kill()
        kills -= process.returncode < 0
    finish(workspace, kind)
    return [workspace.show(name)["id"] for name in named], len(seen - ledger(workspace))


def judge_experiments(what, folder, workspace, experiments, vanished=0):
    names = [f"p{number}/m" for number in range(len(PROMPTS))]
    expected = [*product(experiments, names, map(str, range(CASES))), *experiments]
    stored = [
        ((one["experiment_id"], one["candidate"], one["case_id"]), one["scores"] == {"exact_match": 1})
        for one in workspace.stream("executions")
    ]
    stored += [(board["experiment_id"], True) for board in workspace.stream("leaderboards")]
    return judge(what, folder, expected, stored, vanished)


def killed_runs(kills):
    with endpoint(0.02) as url, scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        write_job(folder, url, CASES, concurrency=16)
        named, vanished = kill_repeatedly(folder, workspace, "experiments", ["run", "experiment.yaml"], kills)
        return judge_experiments(f"{kills} SIGKILLs of experiments", folder, workspace, named, vanished)


def killed_replays(kills):
    with endpoint(0.02) as url, scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        write_job(folder, url, 20)
        workspace.run(folder / "experiment.yaml")
        sources = [one["id"] for one in workspace.list("executions")]
        studies, vanished = kill_repeatedly(folder, workspace, "studies", ["drift", "--reason", "Faults"], kills)
        replays = workspace.list("replays")
        stored = [
            ((one["study_id"], one["source_execution_id"], one["repeat"]), one["result"] == "reproduced")
            for one in replays
        ]
        produced = {one["produced_execution_id"] for one in replays}
        stored += [
            (key, False)
            for one in workspace.stream("executions", origin="replay")
            if (key := one["id"]) not in produced
        ]
        return judge(
            f"{kills} SIGKILLs of drift studies", folder, [*product(studies, sources, range(2))], stored, vanished
        )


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
        with spans.serving(folder) as (_, url):
            if waiting:
                assert spans.send(url, b"".join(waiting), headers) == 200
                acknowledged += subjects
            deadline = time.monotonic() + 120
            while len(workspace.list("executions")) < len(acknowledged) and time.monotonic() < deadline:
                time.sleep(2)
        stored = [
            (tuple(one["subjects"]), one["replayable"] and one["usage"]["input_tokens"] == 10)
            for one in workspace.stream("executions")
        ]
        return judge(
            f"{kills} SIGKILLs of a server that takes in spans", folder, [(one,) for one in acknowledged], stored
        )


def full_disk():
    """The workspace is on a 3 MB file system of its own, and is then copied to one with room."""
    with endpoint() as url, scratch() as folder:
        write_job(folder, url, CASES)
        (folder / "small").mkdir()
        script = 'mount -t tmpfs -o size=3m none small && ONRECORD_HOME=small "$0" run experiment.yaml'
        script += "; code=$?; cp -a small/. .onrecord; exit $code"
        ran = measure("unshare", "--map-root-user", "--mount", "sh", "-c", script, ONRECORD, cwd=folder)
        if ran.code != 3 or "Traceback" in ran.err:
            return report("A full disk", f"exit code {ran.code}: {ran.err[-300:]}", "exit code 3", False)
        with Workspace(folder / ".onrecord") as workspace:
            named = workspace.show(re.search(r"Working on (\w+)", ran.err)[1])["id"]
            finish(workspace, "experiments")
            return judge_experiments("A full disk", folder, workspace, [named])


def bad_endpoint():
    with endpoint(faults=0.2) as url, scratch() as folder, Workspace(folder / ".onrecord") as workspace:
        write_job(folder, url, CASES, timeout_s=1)
        named = workspace.run(folder / "experiment.yaml")["id"]
        finish(workspace, "experiments")
        return judge_experiments(
            "One call in five is too slow, is dropped or gives bad JSON", folder, workspace, [named]
        )


total = int(sys.argv[1]) if sys.argv[1:] else sized(200, 4)
each = total * 3 // 10
sys.exit(
    not all([killed_runs(total - 2 * each), killed_replays(each), killed_intake(each), full_disk(), bad_endpoint()])
)
