"""Spreads a burst of traces over the machine's cores, since sealing is all computation and a process uses one."""

import json
import os
import subprocess
import sys
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from onrecord.intake.sealing_traces import Note, Outcome, Page

BURST_PAGES = 8  # fewer are sealed sooner than a process starts
_MOST_PROCESSES = 4  # a fifth of the work is the commit, and commits take turns


class SealerPool:
    """Starts processes when many traces are due, and ends them when none is."""

    def __init__(self, home: Path, database_url: str | None) -> None:
        self._store = [str(home.absolute()), database_url]
        self._processes: list[subprocess.Popen[str]] = []

    def seal(self, pages: deque[Page], stopping: Callable[[], bool], note: Note) -> Counter[Outcome]:
        """Takes out of `pages` those that it has sealed. What is left is for the caller to seal."""
        if not pages or any(one.poll() is not None for one in self._processes):
            self.close()
        if not self._processes and len(pages) >= BURST_PAGES and (cores := _cores()) > 1:
            with suppress(OSError):  # the system allows no more processes
                self._processes.extend(self._start() for _ in range(min(cores, _MOST_PROCESSES)))
        if not (processes := self._processes):
            return Counter()
        failed: list[Page] = []
        with ThreadPoolExecutor(len(processes), "onrecord-sealer") as threads:
            counts = [*threads.map(lambda process: _feed(process, pages, failed, stopping, note), processes)]
        pages.extend(failed)
        return sum(counts, Counter())

    def close(self) -> None:
        processes, self._processes = self._processes, []
        for process in processes:
            process.kill()  # a page is one transaction, so its spans are sealed or still staged
            process.communicate()

    def _start(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-P", "-m", "onrecord.intake.sealer"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps(self._store), file=process.stdin)  # not an argument, where others could read a password
        return process


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _feed(
    process: subprocess.Popen[str], pages: deque[Page], failed: list[Page], stopping: Callable[[], bool], note: Note
) -> Counter[Outcome]:
    """Hands a process one page after another, until none is left or it fails at one."""
    counts: Counter[Outcome] = Counter()
    with suppress(IndexError):
        while not stopping():
            if (outcomes := _ask(process, page := pages.popleft())) is None:
                failed.append(page)
                break
            counts.update(outcomes)
            note(page[0], outcomes)
    return counts


def _ask(process: subprocess.Popen[str], page: Page) -> dict[Outcome, int] | None:
    assert process.stdout
    try:
        print(json.dumps(page), file=process.stdin, flush=True)
        outcomes: dict[Outcome, int] | None = json.loads(process.stdout.readline())
    except (OSError, ValueError):  # it died
        return None
    return outcomes
