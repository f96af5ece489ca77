"""Applications that record to a server from a folder of their own."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from onrecord.sdk import connection
from tests.support.kit import cli, finish, spawn


class Application:
    def __init__(self, url, token):
        self.home = Path("application-home").absolute()
        self.environment = {"ONRECORD_URL": url, "ONRECORD_TOKEN": token, "ONRECORD_HOME": str(self.home)}

    @contextmanager
    def here(self):
        """Records in this process, which at the end of the block does what it would do at exit."""
        with mock.patch.dict(os.environ, self.environment):
            try:
                yield
            finally:
                recorder = connection.recorder()
                recorder.close()
                recorder.outbox.database.close()
                connection._recorders.clear()

    def start(self, statements):
        return spawn(program=["-c", f"import app; {statements}"], **self.environment)

    def run(self, statements):
        return finish(self.start(statements))

    def cli(self, *arguments):
        with mock.patch.dict(os.environ, self.environment):
            return cli(*arguments)

    def waiting(self):
        return [one["state"] for one in self.cli("outbox", "--json").json["executions"]]
