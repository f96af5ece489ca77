"""Real servers on loopback: in a thread of this process, or as `onrecord serve`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, nullcontext
from unittest.mock import patch

import httpx

from onrecord import Workspace, studio
from onrecord.server.app import create_app
from onrecord.server.listening import Listening
from onrecord.workspace.service import Service
from tests.support.kit import wait_until
from tests.support.needs import starting

ROLES = ("viewer", "recorder", "editor", "admin")


class _Served:
    """Serves the workspace that the environment names."""

    url: str

    def __init__(self):
        starting("a server")
        self._tokens, self._cleanup = {}, ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def token(self, role="admin", tenant="default"):
        """The same one each time, named like "default editor"."""
        if (role, tenant) not in self._tokens:
            with Workspace(tenant=tenant) as workspace:
                self._tokens[role, tenant] = workspace.create_token(role, name=f"{tenant} {role}")["token"]
        return self._tokens[role, tenant]

    def client(self, role="admin", tenant="default"):
        """With the role None it sends no token."""
        headers = {"Authorization": f"Bearer {self.token(role, tenant)}"} if role else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)
        return self._cleanup.enter_context(client)

    def sign_in_link(self, tenant="default"):
        with Workspace(tenant=tenant) as workspace:
            return f"{self.url}/sign-in?code={workspace.sign_in_code()}"


class Serving(_Served):
    """Unless `scheduled`, it checks no monitor and delivers nothing, so that nothing moves while a test looks."""

    def __init__(self, *, allow_code=(), allowed_hosts=(), work_here=True, port=0, scheduled=False):
        super().__init__()
        self.service = Service(allow_code=allow_code)
        self._cleanup.callback(self.service.close)
        self.app = create_app(self.service, allowed_hosts=allowed_hosts)
        studio.mount(self.app)
        self._server = Listening(self.app, "127.0.0.1", port)
        self.url = self._server.url
        with nullcontext() if scheduled else patch("onrecord.workspace.service.duties", return_value=[]):
            self.service.start(work_here=work_here)
        self._thread = threading.Thread(target=self._server.listen, daemon=True)
        self._thread.start()
        self._cleanup.callback(self._stop)
        wait_until(lambda: self._server.started)

    def _stop(self):
        self._server.should_exit = True
        self._thread.join(60)


class ServeProcess(_Served):
    def __init__(self, *arguments, port=0, **environment):
        super().__init__()
        self._log = self._cleanup.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        command = [sys.executable, "-m", "onrecord", "serve", "--json", "--port", str(port), *arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log, env=os.environ | environment)
        self._cleanup.enter_context(self.process)
        self._cleanup.callback(self.kill)
        line = self.process.stdout.readline()
        assert line, self.log
        self.url, self.link = (json.loads(line)[key] for key in ("url", "link"))

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode()

    def stop(self):
        """As Ctrl-C does. Gives the exit code."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


def finished(client, response):
    """Follows a 202 until its job has ended, and gives the record."""
    assert response.status_code == 202, response.text
    job = f"/api/v1/jobs/{response.json()['job_id']}"
    wait_until(lambda: client.get(job).json()["status"] not in ("QUEUED", "RUNNING"))
    return client.get(response.headers["Content-Location"]).json()
