"""Measures what the store takes on disk, how long an erasure stalls an application, and how work grows with size.

python benchmarks/store.py [space | fill FOLDER | scale [FOLDER]]

`scale` fills two stores, unless it is given a folder that `fill` has prepared. It erases from them, so they serve once.
"""

import json
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import HERE, note, report, running, scratch, sized
from stored_app import SAMPLES, prose

from onrecord import Workspace

APP = sys.executable, HERE / "stored_app.py"
SIZES = sized((10_000, 100_000), (100, 1000))
SUBJECTS = sized((1000, 2000), (10, 20))  # the first that is exported and erased, and the first erased under load
ERASURES = 3


class Model(BaseHTTPRequestHandler):
    """Answers with 200 characters, or streams 500 words in chunks as OpenAI's are."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        streams, text = json.loads(request).get("stream"), prose(6000, request)
        head = {"id": f"chatcmpl-{time.time_ns():029x}", "created": int(time.time()), "model": "m-2026-01-01"}
        head |= {"service_tier": "default", "system_fingerprint": "fp_0123456789"}
        if streams:
            deltas = [({"content": f" {word}"}, None) for word in text.split()[:500]] + [({}, "stop")]
            choices = [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": end} for delta, end in deltas]
            chunks = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [one]}) for one in choices]
            body = "".join(f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]"))
        else:
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text[:200]}}
            usage = {"prompt_tokens": len(request) // 4, "completion_tokens": 50}
            body = json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def file_size(folder: Path) -> int:
    with closing(sqlite3.connect(folder / ".onrecord/onrecord.db")) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def growth(workflow: str, url: str) -> tuple[float, float]:
    """Gives the file's growth and the text, in KB for one execution. A first series stores the code and the tables."""
    with scratch() as folder:
        subprocess.run([*APP, workflow, url, "0"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        before = file_size(folder)
        text = int(subprocess.check_output([*APP, workflow, url, str(SAMPLES)], cwd=folder))
        return (file_size(folder) - before) / SAMPLES / 1000, text / SAMPLES / 1000


def space() -> list[bool]:
    met = []
    with model() as url:
        for workflow, what in (("agent", "an agent of 40 calls"), ("retrieval", "a call with retrieved text")):
            stored, text = growth(workflow, url)
            figure = f"{stored:.0f} KB for {text:.0f} KB of text, {stored / text:.2f} times"
            met.append(report(f"Disk space of {what}", figure, "at most 1.5 times", stored <= 1.5 * text))
        note("Disk space of 500 streamed words", "{:.0f} KB for a stream of {:.0f} KB".format(*growth("stream", url)))
    return met


def work_of(folder: Path, operation: str, **arguments) -> tuple[float, ...]:
    """Gives the seconds of processor time, and the MB that Linux saw read and written. SQLite's cache starts empty."""

    def now():
        counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return time.process_time(), int(counts["rchar"]) / 1e6, int(counts["wchar"]) / 1e6

    with Workspace(folder / ".onrecord") as workspace:
        before = now()
        getattr(workspace, operation)(**arguments)
        return tuple(end - start for start, end in zip(before, now(), strict=True))


def work_in(folders: list[Path], operation: str) -> list[tuple[float, ...]]:
    """Gives each store's medians of three rounds. The stores take turns, since the machine's speed drifts."""
    rounds = []
    for subject in (f"C-{SUBJECTS[0] + number}" for number in range(3)):
        rounds.append([])
        for folder in folders:
            export = {"subject": subject, "output": folder / f"{subject}.zip"}
            erase = {"subject": subject, "reason": "A benchmark", "confirm": True}
            rounds[-1].append(work_of(folder, operation, **{"export": export, "erase": erase}.get(operation, {})))
    return [tuple(map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)]


def longest_call(folder: Path, meanwhile) -> float:
    with running(*APP, "serve", cwd=folder, stdin=subprocess.PIPE) as application:
        application.stdout.readline()
        meanwhile()
        return json.loads(application.communicate("\n")[0])["longest_s"]


def stall(folder: Path) -> bool:
    wiped = []

    def erase():
        with Workspace(folder / ".onrecord") as workspace:
            for number in range(SUBJECTS[1], SUBJECTS[1] + ERASURES):
                wiped.append(workspace.erase(subject=f"C-{number}", reason="A benchmark", confirm=True)["wiped"])

    usual, longest = longest_call(folder, lambda: time.sleep(sized(20, 1))), longest_call(folder, erase)
    figure = f"{longest:.2f} s, and {usual:.2f} s with no erasure; {sum(wiped)} of {ERASURES} wiped"
    return report(
        "The longest recorded call while subjects are erased", figure, "under 1 s", longest < 1 and all(wiped)
    )


def compare(small: Path, large: Path) -> list[bool]:
    both = f"{SIZES[0]:,} and {SIZES[1]:,} executions"
    note(f"Disk space of {both}", f"{file_size(small) / 1e6:.0f} MB and {file_size(large) / 1e6:.0f} MB")
    met = []
    for name in ("verify", "export", "erase"):
        (time_0, read_0, _), (time_1, read_1, written) = work_in([small, large], name)
        figure = (
            f"{time_0:.2f} s and {time_1:.2f} s of processor time, {time_1 / time_0:.1f} times; "
            f"{read_0:.0f} MB and {read_1:.0f} MB read, {read_1 / read_0:.1f} times; {written:.0f} MB written"
        )
        most = max(time_1 / time_0, read_1 / read_0)
        met.append(report(f"`{name}` on {both}", figure, "at most 12 times", most <= 12))
    return [*met, stall(large)]


def fill(folder: Path) -> None:
    for size in SIZES:
        (folder / str(size) / ".onrecord").mkdir(parents=True)
        subprocess.run([*APP, "fill", str(size)], cwd=folder / str(size), check=True)


def scale(folder: Path) -> list[bool]:
    if not (folder / str(SIZES[0])).exists():
        fill(folder)
    return compare(*(folder / str(size) for size in SIZES))


def main() -> list[bool]:
    with scratch() as empty:
        match sys.argv[1:]:
            case []:
                return space() + scale(empty)
            case ["space"]:
                return space()
            case ["fill", folder]:
                fill(Path(folder))
                return []
            case ["scale", *folder]:
                return scale(Path(*folder or [empty]).absolute())
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(not all(main()))
