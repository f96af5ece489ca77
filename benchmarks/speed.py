"""Measures onrecord beside its peers, in turn and in one run, with durability and the ledger on.

python benchmarks/speed.py [PART...]. The peers are installed into .peers/ on first use.
"""

import json
import statistics
import subprocess
import sys

from harness import (
    CONCURRENCY,
    HERE,
    ONRECORD,
    PROMPTS,
    endpoint,
    measure,
    note,
    peer,
    report,
    scratch,
    sized,
    write_job,
)

ROUNDS, CASES = sized(3, 1), sized(1000, 10)


def run_experiment(url, cases):
    """In a new workspace, so that making it counts too."""
    with scratch() as folder:
        write_job(folder, url, cases)
        ran = measure(ONRECORD, "run", "experiment.yaml", "--json", cwd=folder)
    assert ran.code == 0, ran.err
    entries = json.loads(ran.out)["leaderboard"]["entries"]
    assert [(entry["score"], entry["counts"]["scored"]) for entry in entries] == [(1, cases)] * len(PROMPTS)
    return ran


def run_peer(url, python, script, cases=CASES):
    with scratch() as folder:
        write_job(folder, url, cases)
        ran = measure(python, HERE / "peers" / script, "job.json", cwd=folder)
    assert ran.out.split()[-1:] == [str(cases * len(PROMPTS))], ran.err
    return ran


def experiment():
    jobs = {
        "onrecord": lambda url: run_experiment(url, CASES),
        "bare aiohttp": lambda url: run_peer(url, sys.executable, "bare_aiohttp.py"),
        "pydantic-evals": lambda url: run_peer(url, peer("pydantic-evals") / "python", "with_pydantic_evals.py"),
        "Inspect AI": lambda url: run_peer(url, peer("inspect") / "python", "with_inspect.py"),
    }
    with endpoint() as url:
        run_experiment(url, 1)  # compiles the bytecode, as pip did for the peers
        rounds = [{name: job(url) for name, job in jobs.items()} for _ in range(ROUNDS)]
    seconds = {name: statistics.median(one[name].seconds for one in rounds) for name in jobs}
    peaks = {name: max(one[name].peak_mb for one in rounds) for name in jobs}
    for name, target in (("pydantic-evals", 2), ("Inspect AI", 10)):
        ratio = seconds[name] / seconds["onrecord"]
        figure = f"{seconds['onrecord']:.2f} s against {seconds[name]:.2f} s, {ratio:.2f} times as fast"
        yield report(f"{2 * CASES:,} executions, against {name}", figure, f"{target} times", ratio >= target)
    note("The same calls with bare aiohttp", f"{seconds['bare aiohttp']:.2f} s")
    peak = peaks["onrecord"]
    yield report(f"Peak memory for {2 * CASES:,} executions", f"{peak:.0f} MB", "under 200 MB", peak < 200)


def saturation():
    """Bare aiohttp is timed too, since it shows how much of the excess is the machine's."""
    ideal = 10 * CASES * 0.1 / CONCURRENCY
    with endpoint(0.1) as url:
        run_experiment(url, 1)
        ratios = sorted(run_experiment(url, 5 * CASES).seconds / ideal for _ in range(ROUNDS))
        bare = run_peer(url, sys.executable, "bare_aiohttp.py", 5 * CASES).seconds / ideal
    ratio = statistics.median(ratios)
    figure = f"{ratio:.3f} times ({ratios[0]:.3f} to {ratios[-1]:.3f}); bare aiohttp {bare:.3f}"
    what = f"{10 * CASES:,} executions with 100 ms answers, against the ideal {ideal:.1f} s"
    yield report(what, figure, "at most 1.15 times", ratio <= 1.15)


def scale():
    with endpoint() as url:
        small, large = run_experiment(url, 10 * CASES), run_experiment(url, 100 * CASES)
    ratio = large.seconds / small.seconds
    figure = f"{large.seconds:.1f} s against {small.seconds:.1f} s, {ratio:.1f} times"
    yield report(f"{200 * CASES:,} executions, against {20 * CASES:,}", figure, "at most 11 times", ratio <= 11)
    peak = large.peak_mb
    yield report(f"Peak memory for {200 * CASES:,} executions", f"{peak:.0f} MB", "under 400 MB", peak < 400)


def added_by_recording(tool):
    with endpoint() as url, scratch() as folder:
        ran = measure(sys.executable, HERE / "recorded_app.py", url, tool, cwd=folder)
    assert ran.code == 0, ran.err
    return float(ran.out)


def recording():
    for tool in ("read-only", "side-effect"):
        added = [added_by_recording(tool) for _ in range(ROUNDS)]
        figure = f"{statistics.median(added):.2f} ms ({min(added):.2f} to {max(added):.2f})"
        what = f"What recording adds to one model call and a {tool} tool"
        yield report(what, figure, "under 5 ms", statistics.median(added) < 5)


def start_up():
    programs = ONRECORD, peer("inspect") / "inspect"
    rounds = [[measure(program, "--help") for program in programs] for _ in range(3 * ROUNDS)]
    assert all(ran.code == 0 and "Usage" in ran.out for pair in rounds for ran in pair)
    ours, theirs = (statistics.median(ran.seconds for ran in runs) for runs in zip(*rounds, strict=True))
    figure = f"{ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f} of it"
    yield report("`onrecord --help`, against `inspect --help`", figure, "at most 0.25", ours <= theirs / 4)


def size():
    with scratch() as folder:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        pip = sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"
        subprocess.run([*pip, "install", "--quiet", HERE.parent], check=True)
        megabytes = sum(path.stat().st_size for path in (folder / "venv/lib").rglob("*") if path.is_file()) / 1e6
    yield report("The base install, with bytecode", f"{megabytes:.0f} MB", "under 200 MB", megabytes < 200)


PARTS = {part.__name__: part for part in (experiment, saturation, scale, recording, start_up, size)}

if __name__ == "__main__":
    results = [met for name in sys.argv[1:] or PARTS for met in PARTS[name]()]
    sys.exit(not all(results))
