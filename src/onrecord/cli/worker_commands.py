"""The command that works through queued jobs."""

import os
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from onrecord.cli.app import Answer, CommandLine, command
from onrecord.domain.errors import BadInput


@command("worker")
def worker(
    command_line: CommandLine,
    allow_code: Annotated[
        list[str] | None, Option(metavar="TENANT", help="Run Python that this tenant sent over HTTP. Repeatable.")
    ] = None,
) -> Answer:
    """Work on the server's jobs until stopped. Start as many as you like.

    It needs ONRECORD_DATABASE_URL, serves every tenant, and logs JSON lines to stderr.
    """
    from onrecord.work.logs import configure_logging
    from onrecord.workspace.service import Service

    if not os.environ.get("ONRECORD_DATABASE_URL"):
        raise BadInput(
            "Workers share a PostgreSQL database. Set ONRECORD_DATABASE_URL to the server's. "
            "Without one, `onrecord serve` does its jobs itself."
        )
    if command_line.tenant:
        raise BadInput("A worker serves every tenant, so --tenant does not apply.")
    home = command_line.own_workspace("worker").home
    configure_logging()
    with Service(home, allow_code=allow_code or ()) as service, suppress(KeyboardInterrupt):
        service.start(work_here=True)
        while True:
            time.sleep(0.2)  # a signal that lands on another thread does not end a sleep
    return Answer({"stopped": True}, outline=lambda value: None)
