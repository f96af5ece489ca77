"""Runs the app on a socket until it is told to stop."""

import os
import socket

import uvicorn
from fastapi import FastAPI

from onrecord.domain.errors import BadInput

_GRACE_S = 10


class Listening(uvicorn.Server):
    """Binds at once, so that the address is known and a taken port is refused before any work starts."""

    def __init__(self, app: FastAPI, host: str, port: int) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,  # it would print subjects and sign-in codes
                server_header=False,
                ws="none",
                lifespan="on",
                timeout_graceful_shutdown=_GRACE_S,
            )
        )
        self.app = app
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self.socket = socket.create_server((host, port), family=family, backlog=self.config.backlog)
        except (OSError, TypeError) as error:
            code = getattr(error, "errno", None) or 0
            cause = os.strerror(code) if code > 0 else "no such host"
            raise BadInput(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{self.socket.getsockname()[1]}"

    def listen(self) -> None:
        with self.socket:
            self.run([self.socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.app.state.stopping.set()
        await super().shutdown(sockets)
