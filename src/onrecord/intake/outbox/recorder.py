"""Records into the outbox. The application waits for the server only to refresh its assets, and not for long."""

import contextvars
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from onrecord.analysis.wording import counted
from onrecord.assets.design import Part
from onrecord.domain.assets import Asset
from onrecord.domain.errors import BadInput, NotFound, OnrecordError
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.ways_out import FOR_THE_OPERATOR, WayOut
from onrecord.intake.freezing import FrozenWorkflow
from onrecord.intake.outbox import exits
from onrecord.intake.outbox.forwarding import Forwarding
from onrecord.intake.outbox.link import Link, Undelivered
from onrecord.intake.outbox.mirror import OWN, refresh
from onrecord.intake.recording import Recorder, Recording
from onrecord.store.outbox import Outbox
from onrecord.workflows.snapshots import Snapshot

_log = logging.getLogger("onrecord")
FRESH_S = 5.0  # how long fetched assets are used without asking again
_REFRESH_WAIT_S, _FIRST_REFRESH_WAIT_S = 1.0, 10.0
_GATHER_S, _IDLE_S, _LONGEST_PAUSE_S, _AT_EXIT_S = 0.1, 2.0, 15.0, 10.0


def _remove_dead_locks(outbox: Outbox) -> None:
    """Removes the locks of killed processes. A new one may not be held yet, and is left alone."""
    for lock in (outbox.folder / "locks").glob("process-*"):
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - 60:
                with outbox.lock(lock.name, wait=False) as is_free:
                    if is_free:
                        lock.unlink()


class RemoteRecorder(Recorder):
    def __init__(self, outbox: Outbox, link: Link) -> None:
        super().__init__(outbox)
        self.outbox, self.link = outbox, link
        self._refreshing, self._fresh_until = threading.Lock(), 0.0
        self._trouble: str | None = None  # while there is any, only the forwarder's thread tries the server
        self._wake, self._ending = threading.Event(), threading.Event()
        self._untidy, self._hurried = True, False
        self.process, self._alive = f"process-{secrets.token_hex(8)}", ExitStack()
        self._alive.callback((outbox.folder / "locks" / self.process).unlink, missing_ok=True)
        self._alive.enter_context(outbox.lock(self.process))
        _remove_dead_locks(outbox)
        self._thread = threading.Thread(target=self._forward, name="onrecord-outbox", daemon=True)
        contextvars.Context().run(self._thread.start)
        exits.on_exit(self)

    def open(self, frozen: FrozenWorkflow, given: Snapshot, subjects: list[str]) -> Recording:
        self._refresh()
        return super().open(frozen, given, subjects)

    def unrecorded(self, kind: str, name: str) -> dict[str, Any]:
        self._refresh()
        with self.explaining():
            return super().unrecorded(kind, name)

    def keep_evaluator(self, part: Part) -> Asset:
        part.name = part.name if part.stored else OWN + part.name
        return super().keep_evaluator(part)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except NotFound as error:
            if self._trouble is None:
                raise
            raise NotFound(
                f"{error.problem} Only what was last fetched is known here, because {self._trouble}"
            ) from None

    @contextmanager
    def ending(self, execution_id: str, *, slowly: bool) -> Iterator[None]:
        with self.outbox.database.exclusive(execution_id) if slowly else nullcontext():
            yield
        self._wake.set()
        if self._hurried:  # the process may be killed as soon as this call returns
            self._deliver_now()

    def _refresh(self) -> None:
        with self._refreshing:
            if self._trouble is None and time.monotonic() >= self._fresh_until:
                try:
                    wait_s = _REFRESH_WAIT_S if self.outbox.note("server") else _FIRST_REFRESH_WAIT_S
                    refresh(self.outbox, self.link, wait_s)
                    self._fresh_until = time.monotonic() + FRESH_S
                except Undelivered as error:
                    self._report(str(error))

    def _report(self, trouble: str) -> None:
        if self._trouble is None:
            _log.warning("%s Evidence waits in the outbox, and the assets that were last fetched are used.", trouble)
        self._trouble = trouble

    def _forward(self) -> None:
        pause_s = _GATHER_S
        while not self._ending.wait(pause_s):
            self._wake.clear()
            try:
                if self._trouble:
                    refresh(self.outbox, self.link, _FIRST_REFRESH_WAIT_S)
                    self._trouble = None
                self._send()
                pause_s = _GATHER_S
                self._wake.wait(_IDLE_S)  # another process may have died with something left to send
            except Exception as error:  # this thread must outlive whatever goes wrong once
                if not isinstance(error, BadInput):  # that one is raised to the application instead
                    self._report(str(error) if isinstance(error, OnrecordError) else f"Sending failed: {error!r}.")
                else:
                    self._trouble = None
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _send(self, deadline: float | None = None) -> bool:
        """Sends what waits. Returns False if another thread or process is at it."""
        with self.outbox.lock("sending", wait=False) as held:
            if held:
                forwarding = Forwarding(self.outbox, self.link, deadline=deadline)
                try:
                    forwarding.run()
                finally:
                    if forwarding.delivered or self._untidy:
                        self._untidy = not self.outbox.tidy()
        return held

    def _time_left(self) -> float:
        """Says how long to send for at exit. A server that was down may be back, with a backlog waiting for it."""
        try:
            if self._trouble:
                self.link.call("/assets", _REFRESH_WAIT_S)
        except Undelivered:
            return _REFRESH_WAIT_S
        return _AT_EXIT_S

    def close(self) -> None:
        """Tries a last time to send. What is left goes when any process next uses this outbox."""
        if not self._ending.is_set() and self._thread.is_alive():  # after a fork, this is the parent's
            self._ending.set()
            self._wake.set()
            self._alive.close()  # what it leaves unfinished now counts as interrupted
            self._deliver_now()
        exits.forget(self)  # only now, since a pool sends SIGTERM to a worker that is already leaving

    def _deliver_now(self) -> None:
        deadline, problem = time.monotonic() + self._time_left(), ""
        try:
            while not self._send(deadline):
                if time.monotonic() > deadline:
                    raise Undelivered("Sending has not finished.")
                time.sleep(0.02)
        except OnrecordError as error:
            problem = str(error)
        self._say_what_is_left(problem)

    def hurry(self, *, is_dying: bool) -> None:
        """Sends without waiting for any lock, since the signal may have come while this very thread held one."""
        self._hurried, deadline, sent = True, time.monotonic() + self._time_left(), threading.Event()
        if is_dying:
            self._alive.close()

        def send() -> None:
            forwarding = Forwarding(self.outbox, self.link, deadline=deadline, writing=False)
            try:
                forwarding.run()
            except OnrecordError as error:
                self._say_what_is_left(str(error))
            sent.set()
            with suppress(OnrecordError):
                forwarding.remove_delivered()

        thread = threading.Thread(target=send, daemon=True)
        contextvars.Context().run(thread.start)
        sent.wait(deadline - time.monotonic() + 1)
        thread.join(_GATHER_S * 5)

    def _say_what_is_left(self, problem: str) -> None:
        with suppress(OnrecordError):
            left = [one.id for one in self.outbox.find(WorkflowExecution, sealed=True)]
            # Without a problem, what is not rejected is another process's, which has just ended it.
            if left := [key for key in left if problem or self.outbox.note(key)]:
                lost = f"{counted(len(left), 'execution')} did NOT reach {self.link.url}."
                said = f"{lost} {problem or 'It rejected them.'} The evidence waits in {self.outbox.folder}."
                _log.error(WayOut("send_outbox").after(said, FOR_THE_OPERATOR))
