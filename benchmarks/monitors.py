"""A monitor's check takes work in step with the new executions, however long the history is.

python benchmarks/monitors.py
"""

import os
import random
import statistics
import sys
import time

from harness import report, scratch, sized

import onrecord

SHORT, LONG, NEW, ROUNDS = sized((5_000, 50_000, 500, 5), (100, 500, 20, 2))
MONITOR = {
    "workflow": "decide",
    "evaluators": [{"type": "regex", "pattern": "approve"}],
    "limits": {"latency_ms": 4000},
}
chance = random.Random(0)


@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim, risk):
    return {"verdict": "deny" if risk < 0.2 else "approve"}


def record(count):
    for _ in range(count):
        decide(f"C-{chance.getrandbits(40)}", chance.random())


def check_ms(workspace, new):
    """The median processor time of a check that finds this many new executions."""
    times = []
    for _ in range(ROUNDS):
        record(new)
        before, started = workspace.monitoring()["monitors"][0]["watched"], time.process_time()
        watched = workspace.monitor()["monitors"][0]["watched"]
        times.append(1000 * (time.process_time() - started))
        assert watched == before + new
    return statistics.median(times)


def main():
    with scratch() as folder:
        os.environ["ONRECORD_HOME"] = str(folder / ".onrecord")
        with onrecord.Workspace() as workspace:
            workspace.define("monitor", "claims", MONITOR)
            times = []
            for history in (SHORT, LONG):
                record(history - workspace.monitor()["monitors"][0]["watched"])
                workspace.monitor()
                times.append(check_ms(workspace, NEW))
            idle = check_ms(workspace, 0)
    short, long = times
    what = f"A monitor's check of {NEW} new executions, after {LONG:,} against after {SHORT:,}"
    figure = f"{long:.0f} ms against {short:.0f} ms, {long / short:.2f} times; {idle:.0f} ms with none"
    return report(what, figure, "at most 1.5 times", long <= 1.5 * short)


if __name__ == "__main__":
    sys.exit(not main())
