"""Measures how many spans a second become sealed executions, beside how many MLflow stores of the same spans.

python benchmarks/intake.py [--seconds 60] [--rounds 2]
"""

import argparse
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from itertools import count

import spans
from harness import ONRECORD, measure, peer, report, running, scratch, sized

TRACES_IN_A_BATCH, SPANS_IN_A_TRACE = 250, 2
TARGET = 5


@cache
def batch(number: int) -> bytes:
    """Gives each server the same bytes in the same order."""
    return spans.batch(TRACES_IN_A_BATCH, f"C-{number}")


def ask(database, query):
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query).fetchone()[0]


def wait_for(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.2)


@contextmanager
def onrecord():
    """Gives a server's address and headers, and a count of the spans that are in sealed executions."""
    with scratch() as folder, spans.serving(folder) as (_, url):
        query = f"SELECT {SPANS_IN_A_TRACE} * count(*) FROM executions WHERE status = 'SUCCEEDED'"
        yield url, spans.recorder_headers(folder), partial(ask, folder / ".onrecord/onrecord.db", query)
        assert measure(ONRECORD, "verify", cwd=folder).code == 0


@contextmanager
def mlflow():
    """Gives a server's address and headers, and a count of the spans that it has stored."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True

    options = f"--backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port {port} --workers 1".split()
    # It would otherwise fetch prices from the internet, and give some of the machine to its job runners.
    settings = os.environ | {"MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = peer("mlflow") / "mlflow", "server", *options
    with scratch() as folder, running(*command, cwd=folder, env=settings, stderr=subprocess.DEVNULL):
        wait_for(is_up, "MLflow to start")
        yield url, {"x-mlflow-experiment-id": "0"}, partial(ask, folder / "mlflow.db", "SELECT count(*) FROM spans")


def spans_a_second(server, seconds):
    """Sends as fast as the server allows for so long. The clock runs on until the last span is counted."""
    with server() as (url, headers, counted):
        assert spans.send(url, spans.batch(1), headers) == 200  # so that neither is timed while it imports
        started, refusals = time.perf_counter(), 0
        for accepted in count(1):
            while (answer := spans.post(url, batch(accepted), headers)).status in (429, 503):
                refusals += 1
                time.sleep(float(answer.headers["Retry-After"]))
            assert answer.status == 200, answer.status
            if time.perf_counter() - started >= seconds:
                break
        sent = accepted * TRACES_IN_A_BATCH * SPANS_IN_A_TRACE
        wait_for(lambda: counted() >= sent + SPANS_IN_A_TRACE, "the last span")
        took = time.perf_counter() - started
        assert counted() == sent + SPANS_IN_A_TRACE
    print(f"        {server.__name__}: {sent:,} spans in {took:.1f} s, after {refusals} refusals", flush=True)
    return sent / took


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=sized(60, 1), help="how long each server is sent spans")
    parser.add_argument("--rounds", type=int, default=sized(2, 1))
    given = parser.parse_args()
    rounds = [[spans_a_second(server, given.seconds) for server in (onrecord, mlflow)] for _ in range(given.rounds)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(one / other for one, other in rounds)
    ratio = statistics.median(ratios)
    spread = f"{ratios[0]:.1f} to {ratios[-1]:.1f}"
    figure = f"{ours:,.0f} spans a second against {theirs:,.0f}, {ratio:.1f} times ({spread})"
    return report("Sustained intake, against MLflow", figure, f"{TARGET} times", ratio >= TARGET)


if __name__ == "__main__":
    sys.exit(not main())
