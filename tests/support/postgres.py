"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.kit import wait_until
from tests.support.needs import lacking, starting


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self):
        starting("PostgreSQL")
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        if not any(found):
            lacking("PostgreSQL is not installed")
        self.programs = Path(next(filter(None, found))).resolve().parent
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.port = free_port()

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="onrecord-postgres-")
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--no-sync", self.folder)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-w", "-D", self.folder, "-l", f"{self.folder}/log", "-o", options)

    def stop(self, mode="immediate"):
        """By default as in a crash: what was not yet written to the log is lost."""
        self._run("pg_ctl", "stop", "-w", "-D", self.folder, "-m", mode)

    def new_database(self, **settings):
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "test", name)
        url = f"postgresql://test@127.0.0.1:{self.port}/{name}"
        for setting, value in settings.items():
            with psycopg.connect(url) as connection:
                connection.execute(f"ALTER DATABASE {name} SET {setting} = '{value}'")
        return url

    @contextmanager
    def behind_pgbouncer(self, url):
        """Gives the database's address at a PgBouncer in session mode, with room for a worker's connections."""
        if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
            lacking("PgBouncer is not installed")
        port, settings = free_port(), Path(self.folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = session\ndefault_pool_size = 60\n"
        )
        with subprocess.Popen([program, "--quiet", settings], user=self.user, cwd=self.folder) as process:
            try:
                wait_until(lambda: _listens(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, check=True, user=self.user, cwd=self.folder, stdout=subprocess.DEVNULL)
