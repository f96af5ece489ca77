"""Measures onrecord beside its peers, in turn and in one run, with durability and the ledger on.

python benchmarks/speed.py [PART...]. The peers are installed into .peers/ on first use.
"""

import json
import statistics
import subprocess
import sys

from harness import CONCURRENCY, HERE, ONRECORD, PROMPTS, endpoint, measure, peer, report, scratch, write_job

ROUNDS = 3


def run_experiment(url, cases):
    """In a new workspace, so that making it counts too."""
    with scratch() as folder:
        write_job(folder, url, cases)
        ran = measure(ONRECORD, "run", "experiment.yaml", "--json", cwd=folder)
    assert ran.code == 0, ran.err
    entries = json.loads(ran.out)["leaderboard"]["entries"]
    assert [(entry["score"], entry["counts"]["scored"]) for entry in entries] == [(1, cases)] * len(PROMPTS)
    return ran


def run_peer(url, python, script, cases=1000):
    with scratch() as folder:
        write_job(folder, url, cases)
        ran = measure(python, HERE / "peers" / script, "job.json", cwd=folder)
    assert ran.out.split()[-1:] == [str(cases * len(PROMPTS))], ran.err
    return ran


def experiment():
    jobs = {
        "onrecord": lambda url: run_experiment(url, 1000),
        "bare aiohttp": lambda url: run_peer(url, sys.executable, "bare_aiohttp.py"),
        "pydantic-evals": lambda url: run_peer(url, peer("pydantic-evals") / "python", "with_pydantic_evals.py"),
        "Inspect AI": lambda url: run_peer(url, peer("inspect") / "python", "with_inspect.py"),
    }
    with endpoint() as url:
        run_experiment(url, 1)  # compiles the bytecode, as pip did for the peers
        rounds = [{name: job(url) for name, job in jobs.items()} for _ in range(ROUNDS)]
    seconds = {name: statistics.median(one[name].seconds for one in rounds) for name in jobs}
    peaks = {name: max(one[name].peak_mb for one in rounds) for name in jobs}
    for name in jobs:
        print(f"        {name}: {seconds[name]:.2f} s, {peaks[name]:.0f} MB")
    for name, target in (("pydantic-evals", 2), ("Inspect AI", 10)):
        ratio = seconds[name] / seconds["onrecord"]
        yield report(f"2,000 executions against {name}", f"{ratio:.1f} times as fast", str(target), ratio >= target)
    yield report("its memory", f"{peaks['onrecord']:.0f} MB", "under 200", peaks["onrecord"] < 200)


def saturation():
    """Bare aiohttp is timed too, since it shows how much of the excess is the machine's."""
    ideal = 10_000 * 0.1 / CONCURRENCY
    with endpoint(0.1) as url:
        run_experiment(url, 1)
        ratios = sorted(run_experiment(url, 5000).seconds / ideal for _ in range(ROUNDS))
        bare = run_peer(url, sys.executable, "bare_aiohttp.py", 5000).seconds / ideal
    ratio = statistics.median(ratios)
    figure = f"{ratio:.3f} of the ideal ({ratios[0]:.3f} to {ratios[-1]:.3f}); bare aiohttp {bare:.3f}"
    yield report("10,000 executions at 100 ms", figure, "1.15", ratio <= 1.15)


def scale():
    with endpoint() as url:
        small, large = run_experiment(url, 10_000), run_experiment(url, 100_000)
    ratio = large.seconds / small.seconds
    figure = f"{large.seconds:.1f} s against {small.seconds:.1f} s, {ratio:.1f} times"
    yield report("200,000 executions against 20,000", figure, "11", ratio <= 11)
    yield report("its memory", f"{large.peak_mb:.0f} MB", "under 400", large.peak_mb < 400)


def added_by_recording(tool):
    with endpoint() as url, scratch() as folder:
        ran = measure(sys.executable, HERE / "recorded_app.py", url, tool, cwd=folder)
    assert ran.code == 0, ran.err
    return float(ran.out)


def recording():
    for tool in ("read-only", "side-effect"):
        added = [added_by_recording(tool) for _ in range(ROUNDS)]
        figure = f"{statistics.median(added):.2f} ms at the median ({min(added):.2f} to {max(added):.2f})"
        yield report(f"recording, with a {tool} tool, adds", figure, "under 5", statistics.median(added) < 5)


def start_up():
    programs = ONRECORD, peer("inspect") / "inspect"
    rounds = [[measure(program, "--help") for program in programs] for _ in range(9)]
    assert all(ran.code == 0 and "Usage" in ran.out for pair in rounds for ran in pair)
    ours, theirs = (statistics.median(ran.seconds for ran in runs) for runs in zip(*rounds, strict=True))
    figure = f"{ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f} of it"
    yield report("--help against Inspect AI's", figure, "0.25", ours <= theirs / 4)


def size():
    with scratch() as folder:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        pip = sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"
        subprocess.run([*pip, "install", "--quiet", HERE.parent], check=True)
        megabytes = sum(path.stat().st_size for path in (folder / "venv/lib").rglob("*") if path.is_file()) / 1e6
    yield report("the base install, with bytecode", f"{megabytes:.0f} MB", "under 200", megabytes < 200)


PARTS = {part.__name__: part for part in (experiment, saturation, scale, recording, start_up, size)}

if __name__ == "__main__":
    results = [met for name in sys.argv[1:] or PARTS for met in PARTS[name]()]
    sys.exit(not all(results))
