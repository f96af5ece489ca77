"""Work that recurs for each tenant, and the clock that starts it in one process.

On PostgreSQL, `worker.py` starts the same duties from Procrastinate's periodic tasks.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass

from onrecord.work.records import log

_TENANTS_AT_ONCE = 8  # for each duty
_GRACE_S = 10.0


@dataclass(frozen=True)
class Duty:
    """`do` takes a tenant. It must bear being cut off, and gives False if it should be repeated after `again_s`."""

    name: str
    tenants: Callable[[], Sequence[str]]
    do: Callable[[str], bool | None]
    every_s: float
    first_s: float = 0.0
    again_s: float | None = None


class Rounds:
    """Does a duty for each tenant on a thread of its own, so that a slow or failing tenant holds up no other."""

    def __init__(self, duty: Duty) -> None:
        self.duty = duty
        self._room = threading.Semaphore(_TENANTS_AT_ONCE)
        self._latest: dict[str, Future[bool]] = {}
        self._closed = False

    def begin(self, tenant: str) -> Future[bool]:
        """Starts the duty unless it is still going on, and gives whether it went well."""
        if tenant not in self._latest or self._latest[tenant].done():
            ended = self._latest[tenant] = Future[bool]()
            ended.set_running_or_notify_cancel()
            threading.Thread(target=self._do, args=(tenant, ended), name="onrecord-duty", daemon=True).start()
        return self._latest[tenant]

    def close(self) -> None:
        """Starts no more, and gives what is going on a moment to end."""
        self._closed = True
        wait(self._latest.values(), _GRACE_S)

    def _do(self, tenant: str, ended: Future[bool]) -> None:
        went_well = False
        try:
            with self._room:
                went_well = not self._closed and self.duty.do(tenant) is not False
        except Exception:
            log.exception(f"{self.duty.name} failed", extra={"tenant": tenant})
        finally:
            ended.set_result(went_well)


class Clock:
    """Starts a duty for every tenant whenever it is due, until it is closed."""

    def __init__(self, duty: Duty) -> None:
        self._duty, self._rounds, self._stop = duty, Rounds(duty), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="onrecord-clock", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._rounds.close()

    def _keep(self) -> None:
        duty = self._duty
        again_s, pause = min(duty.again_s or duty.every_s, duty.every_s), duty.first_s
        while not self._stop.wait(pause):
            began, rounds = time.monotonic(), self._begin()
            self._stop.wait(again_s)
            went_well = rounds is not None and all(one.done() and one.result() for one in rounds)
            pause = began + duty.every_s - time.monotonic() if went_well else 0

    def _begin(self) -> list[Future[bool]] | None:
        try:
            return [self._rounds.begin(tenant) for tenant in self._duty.tenants()]
        except Exception:
            log.exception(f"{self._duty.name} could not read the store")
            return None
