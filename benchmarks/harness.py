"""What the benchmarks share: the job, the endpoint, peers' environments, measuring a process, and reporting."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

HERE = Path(__file__).parent.absolute()
ONRECORD = Path(sys.executable).with_name("onrecord")
PROMPTS = ["Repeat the last word. ", "What is the final word here? "]
CONCURRENCY = 64
PEERS_FOLDER = Path(os.environ.get("BENCHMARK_PEERS") or HERE.parent / ".peers").absolute()
PEERS = {
    "pydantic-evals": ["pydantic-evals==2.85.*", "openai"],
    "inspect": ["inspect-ai==0.3.299", "openai"],
    "mlflow": ["mlflow==3.19.*"],
    "ppi-python": ["ppi-python==0.2.3"],
}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "LOGFIRE_SEND_TO_LOGFIRE": "false"}

for name in [name for name in os.environ if name.startswith(("ONRECORD_", "OPENAI_", "PYTHONDONTWRITE"))]:
    del os.environ[name]
os.environ |= NO_TELEMETRY


def sized(full, trial):
    """Picks the full size, or a tiny one under `run.py --trial`, which only shows that the benchmarks work."""
    return trial if os.environ.get("BENCHMARK_TRIAL") else full


def peer(name: str) -> Path:
    """The bin folder of a peer's own virtual environment, which is made on first use."""
    folder = PEERS_FOLDER / name
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PEERS[name]], check=True)
        (folder / "installed").touch()
    [installed] = distributions(name=PEERS[name][0].partition("=")[0], path=[*map(str, folder.glob("lib/*/site-*"))])
    keep(peer=f"{installed.name} {installed.version}")
    return folder / "bin"


@contextmanager
def scratch():
    """A folder with a workspace of its own."""
    with tempfile.TemporaryDirectory(prefix="onrecord-benchmark-") as name:
        (Path(name) / ".onrecord").mkdir()
        yield Path(name)


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def endpoint(delay_s: float = 0, faults: float = 0):
    with running(sys.executable, HERE / "endpoint.py", str(delay_s), str(faults)) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"


def write_job(folder: Path, url: str, cases: int, **keys) -> None:
    """Two prompts on cases of 600 characters: experiment.yaml for onrecord, and job.json for the peers."""
    chance = random.Random(0)
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(cases):
            question = " ".join(f"{chance.getrandbits(36):09x}" for _ in range(60)) + "z"
            print(json.dumps({"id": str(number), "question": question, "expected": question.split()[-1]}), file=file)
    experiment = {
        "name": "speed",
        "dataset": "cases.jsonl",
        "prompts": {f"p{number}": prompt + "{{ question }}" for number, prompt in enumerate(PROMPTS)},
        "models": {"m": {"provider": "openai", "model": "m", "base_url": url}},
        "evaluators": ["exact_match"],
        "concurrency": CONCURRENCY,
    }
    (folder / "experiment.yaml").write_text(json.dumps(experiment | keys))
    job = {"cases": "cases.jsonl", "url": url, "prompts": PROMPTS, "concurrency": CONCURRENCY}
    (folder / "job.json").write_text(json.dumps(job))


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mb: float
    code: int
    out: str
    err: str


def measure(*command, **options) -> Measured:
    """From the start of the process to its end."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Measured(seconds, peak_mb, process.returncode, out.read(), err.read())


def keep(**result) -> None:
    """Adds a result to the file that run.py has named, at once, so that a later crash does not lose it."""
    if path := os.environ.get("BENCHMARK_RESULTS"):
        with Path(path).open("a", encoding="utf-8") as file:
            print(json.dumps(result), file=file)


def report(what: str, figure: str, target: str, met: bool) -> bool:
    """Gives one row of the table in docs/benchmarks.md."""
    print(f"{'met   ' if met else 'MISSED'}  {what}: {figure} (target: {target})", flush=True)
    keep(what=what, figure=figure, target=target, met=bool(met))
    return met


def note(what: str, figure: str) -> None:
    """Gives a row that has no target."""
    print(f"        {what}: {figure}", flush=True)
    keep(what=what, figure=figure, target="", met=None)


def table(name: str, heading: list[str], rows: list[list]) -> None:
    """Gives a whole table, for the place in the docs that is marked with its name."""
    print(f"\n{markdown(heading, rows)}\n", flush=True)
    keep(table=name, text=markdown(heading, rows))


def markdown(heading: list[str], rows: list[list]) -> str:
    lines = [" | ".join(" ".join(str(cell).replace("|", r"\|").split()) for cell in row) for row in (heading, *rows)]
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(heading) + "|", *rest])


def _keep_the_crash(kind, error, traceback):
    """Tells a crash from a missed target, since both exit with 1."""
    keep(crash=kind.__name__)
    sys.__excepthook__(kind, error, traceback)


sys.excepthook = _keep_the_crash
