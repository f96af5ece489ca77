"""A burst of traces is sealed by several processes, each trace once, whatever happens to them."""

import os
import subprocess
import sys
import time
from collections import deque

import pytest

from onrecord.intake import sealer_pool, sealing_traces
from onrecord.intake.sealer_pool import BURST_PAGES, SealerPool
from onrecord.intake.staged_spans import stage
from onrecord.readers.traces import spans_from_protobuf
from onrecord.readers.traces.parcels import by_trace
from tests.support.otlp import as_protobuf, traced_call

BURST = 2 * BURST_PAGES


@pytest.fixture
def pool(workspace, monkeypatch):
    monkeypatch.setattr(sealing_traces, "_AT_ONCE", 2)
    monkeypatch.setattr(sealer_pool, "_cores", lambda: 2)
    pool = SealerPool(workspace.home, os.environ.get("ONRECORD_DATABASE_URL"))
    yield pool
    pool.close()


def arrive(workspace, count, first=1):
    spans = [one for trace in range(first, first + count) for one in traced_call(trace=trace)]
    stage(workspace.store, by_trace(spans_from_protobuf(as_protobuf(spans))))


def seal(workspace, pool):
    """Gives how many executions were created in all, and how many of them by the pool."""
    by_pool = []

    def counted(*given):
        by_pool.append((counts := pool.seal(*given))["created"])
        return counts

    return sealing_traces.seal_due(workspace.store.database, time.time() + 10, pool=counted)["created"], *by_pool


def test_processes_start_for_a_burst_and_end_after_it(each_database, workspace, pool):
    arrive(workspace, 3)
    assert seal(workspace, pool) == (3, 0)
    arrive(workspace, BURST, first=100)
    assert seal(workspace, pool) == (BURST, BURST)
    processes = list(pool._processes)
    assert seal(workspace, pool) == (0, 0)
    assert [one.poll() is None for one in processes] == [False, False]
    assert len(workspace.list("executions", limit=100)) == BURST + 3
    workspace.verify()


def test_the_pages_of_processes_that_die_are_sealed_by_the_server(workspace, pool, monkeypatch):
    start = pool._start

    def doomed():
        (process := start()).kill()
        return process

    monkeypatch.setattr(pool, "_start", doomed)
    arrive(workspace, BURST)
    assert seal(workspace, pool) == (BURST, 0)
    monkeypatch.setattr(pool, "_start", start)
    arrive(workspace, BURST, first=100)
    assert seal(workspace, pool) == (BURST, BURST)


def test_a_page_that_a_process_cannot_seal_is_handed_back(workspace, pool):
    pages = deque([(" no tenant's name ", ["0" * 32])] * BURST_PAGES)
    assert (pool.seal(pages, bool, lambda *_: None), len(pages)) == ({}, BURST_PAGES)


def test_a_process_ends_when_its_server_is_killed(workspace):
    server = (
        "import os, pathlib, sys; from onrecord.intake.sealer_pool import SealerPool; "
        "process = SealerPool(pathlib.Path(sys.argv[1]), None)._start(); process.stdin.flush(); os.kill(os.getpid(), 9)"
    )
    # The process shares the server's error output, which therefore ends only when both have.
    done = subprocess.run([sys.executable, "-c", server, workspace.home], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (-9, b"")
