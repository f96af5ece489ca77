"""Runs the benchmarks, and writes their figures into docs/benchmarks.md, docs/accuracy.md and the README.

    python benchmarks/run.py            All of them.
    python benchmarks/run.py NAME...    Only these. The others' results are kept from before.
    python benchmarks/run.py --trial    All of them at tiny sizes, to see that they work. The docs are left alone.

Results and logs are kept in .benchmarks/. Exits 1 if a target is missed, and 2 if a benchmark did not finish.
"""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness import HERE
from results import Results, write_docs

PAGES = "README.md", "docs/benchmarks.md", "docs/accuracy.md"
LONGEST_S = 20 * 60  # for one command, so that one that hangs does not hold up the rest
ONE_CORE = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Benchmark:
    """In a command, {data} is the folder of labelled data, and {folder} an empty one for this benchmark."""

    name: str
    section: str  # the heading in docs/benchmarks.md that gives its method
    command: str
    timed: bool = False
    fill: str = ""  # a command that prepares {folder}, among the untimed work
    trial: str = ""  # options for a tiny size, where the script does not use `sized`
    weight: int = 1  # about how many minutes its untimed work takes. The longest start first


STUDIO = "studio.py --folder {folder}"
BENCHMARKS = [
    Benchmark("experiment", "Experiments", "speed.py experiment", timed=True),
    Benchmark("saturation", "Experiments", "speed.py saturation", timed=True),
    Benchmark("scale", "Experiments", "speed.py scale", timed=True),
    Benchmark("start-up", "Experiments", "speed.py start_up", timed=True),
    Benchmark("size", "Experiments", "speed.py size"),
    Benchmark("recording", "Recording and replay", "speed.py recording", timed=True),
    Benchmark("studies", "Recording and replay", "studies.py", timed=True),
    Benchmark("intake", "Intake", "intake.py", timed=True),
    Benchmark("space", "The store", "store.py space", weight=0),
    Benchmark("store", "The store", "store.py scale {folder}", timed=True, fill="store.py fill {folder}", weight=5),
    Benchmark(
        "studio", "Studio", STUDIO, timed=True, fill=f"{STUDIO} --fill-only", trial="--executions 2000", weight=4
    ),
    Benchmark("alerts", "Monitors", "alerts.py", trial="--runs 8", weight=11),
    Benchmark("monitors", "Monitors", "monitors.py", timed=True),
    Benchmark("faults", "Faults", "faults.py", weight=8),
    Benchmark("web-faults", "Faults", "web_faults.py", timed=True),  # workers have only seconds to deliver at exit
    Benchmark("limits", "Faults", "limits.py", timed=True),
    Benchmark("early-stops", "Stopping early", "early_stops.py", weight=2),
    Benchmark("published", "Stopping early", "early_stops.py {data}/results/gsm8k.csv {data}/results/evouna.csv"),
    Benchmark("labels", "Labels", "labels.py", weight=4),
    Benchmark("held-out", "Evaluators", "held_out.py {data}/answers"),
    Benchmark("held-out-model", "Evaluators", "held_out.py {data}/answers --method model", weight=3),
    Benchmark("fit", "Evaluators", "fit_groundedness.py {data}/labels {data}/answers", weight=0),
    Benchmark("accuracy", "Evaluators", "accuracy.py {data}/labels --questions {data}/xquad.jsonl", timed=True),
    Benchmark("accuracy-model", "Evaluators", "accuracy.py {data}/labels --method model", weight=3),
]


async def finish(command: list, log: Path, environment: dict[str, str]) -> int:
    """Runs a command in a process group of its own, and leaves nothing of the group behind."""
    with log.open("a") as file:
        options = {"stdout": file, "stderr": file, "env": os.environ | environment, "start_new_session": True}
        process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL, **options)
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), LONGEST_S)
    finally:
        with suppress(ProcessLookupError, TimeoutError):
            os.killpg(process.pid, signal.SIGINT)  # so that it stops its servers and removes its folders
            await asyncio.wait_for(process.wait(), 30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return await process.wait()


@dataclass
class Run:
    results: Results
    scratch: Path
    data: Path | None
    is_trial: bool

    async def all_of(self, benchmarks: list[Benchmark]) -> None:
        """Does the untimed work two at a time, and then each timed benchmark alone."""
        for one in benchmarks:
            self.results.begin(one.name, skipped="{data}" in one.command and not self.data)
        waiting = [one for one in benchmarks if self.results.state(one.name) != "skipped"]
        untimed = iter(sorted((one for one in waiting if one.fill or not one.timed), key=lambda one: -one.weight))

        async def work() -> None:
            for one in untimed:
                if not one.fill:
                    await self.measure(one, ONE_CORE)
                elif await self.call(one, one.fill, ONE_CORE):
                    self.say(one, "its store could not be filled")
                    waiting.remove(one)
                else:
                    self.say(one, "filled")

        self.started = time.monotonic()
        await asyncio.gather(work(), work())
        for one in waiting:
            if one.timed:
                os.sync()  # or it would share the disk with what came before
                await self.measure(one, {})

    async def measure(self, one: Benchmark, environment: dict[str, str]) -> None:
        started, results = time.monotonic(), {"BENCHMARK_RESULTS": str(self.results.file(one.name))}
        self.results.end(one.name, await self.call(one, one.command, environment | results))
        self.say(one, f"{self.results.state(one.name)}, in {time.monotonic() - started:.0f} s")

    async def call(self, one: Benchmark, command: str, environment: dict[str, str]) -> int:
        words = f"{command} {one.trial * self.is_trial}".split()
        script, *words = (word.format(data=self.data, folder=self.scratch / one.name) for word in words)
        environment = environment | {"BENCHMARK_TRIAL": "1" * self.is_trial}
        return await finish([sys.executable, HERE / script, *words], self.results.log(one.name), environment)

    def say(self, one: Benchmark, text: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - self.started), 60)
        print(f"{minutes:2}:{seconds:02}  {one.name}: {text}", flush=True)


def main(benchmarks: list[Benchmark], root: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    known = [one.name for one in benchmarks]
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--trial", action="store_true")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(known)}.")
    data = Path(named).absolute() if (named := os.environ.get("BENCHMARK_DATA")) else None
    if data and not (data / "labels").is_dir():
        parser.error(f"BENCHMARK_DATA names {data}, which has no folder labels/. docs/accuracy.md has the layout.")

    chosen = [one for one in benchmarks if one.name in (given.names or known)]
    results = Results(root / ".benchmarks" / ("trial" if given.trial else ""))
    with tempfile.TemporaryDirectory(prefix="onrecord-benchmarks-") as scratch, suppress(KeyboardInterrupt):
        asyncio.run(Run(results, Path(scratch), data, given.trial).all_of(chosen))
    pages = [root / page for page in PAGES]
    if given.trial:
        pages = [Path(shutil.copy(page, results.folder)) for page in pages]
    print(write_docs(pages, results, {one.name: one.section for one in benchmarks}))

    def that_are(state: str) -> str:
        return " ".join(one.name for one in chosen if results.state(one.name) == state)

    for row in (row for one in chosen for row in results.rows(one.name) if row["met"] is False):
        print("Missed: {what}: {figure} (target: {target})".format(**row))
    if names := that_are("skipped"):
        print(f"Skipped, since BENCHMARK_DATA names no labelled data: {names}")
    if names := that_are("unfinished"):
        print(f'Did not finish. See the logs in {results.folder}, and then run: make benchmarks ONLY="{names}"')
        return 2
    return int(bool(that_are("missed")) and not given.trial)


if __name__ == "__main__":
    sys.exit(main(BENCHMARKS, HERE.parent))
