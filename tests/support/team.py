"""Workers in this process or in their own, and what a test asks about their jobs."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.apps import register_model
from tests.support.kit import definition, right, wait_until

_QUICK_WORKER = """
from onrecord.cli import main
from onrecord.work import worker
from onrecord.workspace import duties, sharing
duties.EVERY_S = {every_s}
worker.HEARTBEAT_S, sharing.TURN_S, sharing._TURN_PER_SET_UP = 0.5, 1.0, 0
main()
"""


def remote_definition(workspace, server, count=4, prompts=("A",), price=None, **keys):
    """Its model is one that the operator registered, since a remote workspace can define none."""
    version = register_model(workspace, server, **({"price": price} if price else {}))["version"]
    return definition(server, count, prompts, models={"m": f"m@{version}"}, **keys)


def ended(workspace, view):
    """The record, once its job has ended well."""
    job = job_ended(workspace, view)
    assert job["status"] == "COMPLETED", job
    return workspace.show(view["id"])


def job_ended(workspace, view):
    wait_until(lambda: workspace.show(view["job_id"])["status"] in ("COMPLETED", "FAILED"))
    return workspace.show(view["job_id"])


def calls(server):
    return Counter(request.prompt for request in server.requests)


class Slow:
    """A script that takes a while, and counts the most requests that it had at once."""

    def __init__(self, seconds, script=right):
        self.seconds, self.script, self.now, self.most = seconds, script, 0, 0
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(self.seconds)
        with self._lock:
            self.now -= 1
        return self.script(request)


class WorkerProcess(subprocess.Popen):
    """`onrecord worker`, with a short heartbeat and short turns."""

    def __init__(self, name, every_s=60, **environment):
        self.path = Path(f"{name}.log")
        with self.path.open("w") as file:
            command = [sys.executable, "-c", _QUICK_WORKER.format(every_s=every_s), "worker"]
            super().__init__(command, stderr=file, env=os.environ | environment)

    def __exit__(self, *_):
        self.kill()
        self.wait()

    def said(self, message=None):
        lines = map(json.loads, self.path.read_text().split("\n")[:-1])
        return [line for line in lines if message in (None, line["message"])]
