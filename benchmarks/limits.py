"""Goes just past each stated limit, and checks that it is refused within 5 s under a memory cap of 1 GiB."""

import gzip
import json
import resource
import sys
import time
from functools import partial

import spans
from harness import ONRECORD, measure, report, scratch, write_job

MIB = 1 << 20
CAP = 1 << 30, 1 << 30
BOMB = "a0: &a0 [xxxxxxxxxx]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2048 * MIB + 1)


def rows(template, count):
    return lambda path: path.write_text("question,expected\n" * (path.suffix == ".csv") + template * count)


ROW = json.dumps({"question": "q", "expected": "a"}) + "\n"
# what: (the file, how to write it, keys of the experiment, the words that name the limit)
PAST = {
    "1,000,001 cases in CSV": ("big.csv", rows("q,a\n", 1_000_001), {}, "1,000,000"),
    "1,000,001 cases in JSONL": ("big.jsonl", rows(ROW, 1_000_001), {}, "1,000,000"),
    "1,000,001 cases in JSON": (
        "big.json",
        lambda path: path.write_text("[" + f"{ROW}," * 1_000_000 + f"{ROW}]"),
        {},
        "1,000,000",
    ),
    "a dataset over 2 GiB": ("big.csv", sparse, {}, "2 GiB"),
    "a value over 16 MiB": ("big.csv", rows("q" * (16 * MIB + 1) + ",a\n", 1), {}, "16 MiB"),
    "a rendered prompt over 16 MiB": (
        "big.csv",
        rows("q" * MIB + ",a\n", 1),
        {"prompts": {"p": "{{ question }}" * 2000}},
        "16 MiB",
    ),
    "nesting of 101": ("big.jsonl", rows('{"question": ' + "[" * 101 + "]" * 101 + "}", 1), {}, "100"),
    "nesting of a million": ("big.jsonl", rows('{"question": ' + "[" * 10**6 + "]" * 10**6 + "}", 1), {}, "100"),
    "an experiment file over 4 MiB": (
        "experiment.yaml",
        lambda path: path.write_text("#" * (4 * MIB + 1)),
        {},
        "4 MiB",
    ),
    "aliases that expand past 4 MiB": ("experiment.yaml", lambda path: path.write_text(BOMB), {}, "4 MiB"),
    "201 candidates": (
        "big.csv",
        rows("q,a\n", 1),
        {"prompts": {f"p{n}": "{{ question }}" for n in range(201)}},
        "200",
    ),
}


def refused_by_run(what, name, write, keys, words):
    with scratch() as folder:
        write_job(folder, "http://127.0.0.1:9/v1", 1, dataset=name, **keys)
        write(folder / name)
        ran = measure(
            ONRECORD,
            "run",
            "experiment.yaml",
            "--dry-run",
            cwd=folder,
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_AS, CAP),
        )
    refused = ran.code == 2 and words in ran.err
    print(f"        {what}: {f'{ran.seconds:.1f} s, {ran.peak_mb:.0f} MB' if refused else ran.err[-300:]}", flush=True)
    return what, refused, ran.seconds


def refused_by_server():
    body = gzip.compress(bytes(64 * MIB)) * 32
    with scratch() as folder, spans.serving(folder) as (process, url):
        headers = spans.recorder_headers(folder) | {"Content-Encoding": "gzip"}
        resource.prlimit(process.pid, resource.RLIMIT_DATA, CAP)
        started = time.perf_counter()
        status, seconds = spans.send(url, body, headers), time.perf_counter() - started
    what = "a request body of 2 GiB, compressed"
    print(f"        {what}: HTTP {status} in {seconds:.1f} s", flush=True)
    return what, status == 413, seconds


def main():
    tries = [*(refused_by_run(what, *how) for what, how in PAST.items()), refused_by_server()]
    others, slowest = [what for what, refused, _ in tries if not refused], max(seconds for *_, seconds in tries)
    figure = f"not refused: {'; '.join(others)}" if others else f"all refused, the slowest in {slowest:.1f} s"
    return report(f"{len(tries)} inputs past a limit", figure, "each refused in 5 s", not others and slowest < 5)


if __name__ == "__main__":
    sys.exit(not main())
