"""Serves a recorded application under gunicorn, with time-outs, SIGTERMs and database restarts, and counts the damage.

python benchmarks/web_faults.py [ROUNDS]
"""

import itertools
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from http.client import HTTPConnection, HTTPException

import spans
from harness import HERE, ONRECORD, endpoint, measure, report, scratch, sized

from onrecord import Workspace

sys.path.append(str(HERE.parent))
from tests.support.postgres import Postgres, free_port

chance, claims = random.Random(0), itertools.count()


def ask_until(stop, port, statuses):
    """One request in three is given too little time."""
    while not stop.is_set():
        claim, timeout_s = f"C-{next(claims)}", chance.choice([60, 60, chance.uniform(0, 0.15)])
        with suppress(OSError, HTTPException):
            connection = HTTPConnection("127.0.0.1", port, timeout=90)
            connection.request("POST", f"/claims/{claim}?timeout_s={timeout_s}")
            statuses[claim] = connection.getresponse().status
            continue
        time.sleep(0.05)


def one_round(folder, environment, postgres, statuses):
    """Starts two workers, restarts the database under load, and ends them with SIGTERM under load."""
    port, stop, before = free_port(), threading.Event(), len(statuses)
    command = ["-m", "gunicorn", "--workers=2", "--worker-class=uvicorn.workers.UvicornWorker", "web_app:app"]
    command += [f"--bind=127.0.0.1:{port}", f"--pythonpath={HERE}", "--log-level=warning"]
    clients = [threading.Thread(target=ask_until, args=[stop, port, statuses]) for _ in range(8)]
    with subprocess.Popen([sys.executable, *command], cwd=folder, env=os.environ | environment) as gunicorn:
        for client in clients:
            client.start()
        while len(statuses) < before + 40 and gunicorn.poll() is None:
            time.sleep(0.1)
        postgres.stop()  # as in a crash
        time.sleep(3)
        postgres.start()
        time.sleep(chance.uniform(1, 3))
        gunicorn.terminate()
    stop.set()
    for client in clients:
        client.join()


def web_application(rounds, through_server):
    with Postgres() as postgres, endpoint(0.02) as model_url, scratch() as folder, ExitStack() as stack:
        os.environ["ONRECORD_DATABASE_URL"] = postgres.new_database()
        environment, statuses = {"MODEL_URL": model_url, "ONRECORD_HOME": str(folder / ".onrecord")}, {}
        if through_server:
            token = spans.recorder_headers(folder)["Authorization"].split()[1]
            url = stack.enter_context(spans.serving(folder))[1]
            environment |= {"ONRECORD_URL": url, "ONRECORD_TOKEN": token, "ONRECORD_HOME": str(folder / "application")}
        for _ in range(rounds):
            one_round(folder, environment, postgres, statuses)
        with Workspace(folder / ".onrecord") as workspace:
            stored = [workspace.show(one["id"]) for one in workspace.stream("executions")]
        unverifiable = int(measure(ONRECORD, "verify", cwd=folder).code != 0)
        begun, letters = (Counter((folder / f"{name}.log").read_text().split()) for name in ("begun", "letters"))
    ended = {one["subjects"][0]: one for one in stored if one["status"] != "RUNNING"}
    lost = begun.keys() - ended.keys()
    lost |= {claim for claim, status in statuses.items() if status not in (200, 504)}
    lost |= {
        claim for claim, status in statuses.items() if status == 200 and ended.get(claim, {}).get("decision") != "deny"
    }
    lost |= {
        claim
        for claim in letters
        if "send_letter" not in [step["name"] for step in ended.get(claim, {}).get("steps", [])]
    }
    doubled = len(stored) - len({one["subjects"][0] for one in stored}) + letters.total() - len(letters)
    cancelled = sum(one["cause"] == "cancelled" for one in stored)
    damage = f"{len(lost)} lost, {doubled} doubled, {unverifiable} unverifiable"
    figure = f"{len(begun):,} decisions, {cancelled:,} cancelled: {damage}"
    what = f"{rounds} SIGTERMs and database restarts, recording to {'a server' if through_server else 'PostgreSQL'}"
    return report(what, figure, "none", bool(begun) and len(lost) == doubled == unverifiable == 0)


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else sized(5, 1)
    sys.exit(not all([web_application(rounds, False), web_application(rounds, True)]))
