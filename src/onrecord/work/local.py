"""Works through the jobs inside the server, where the store is SQLite."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait

from sqlalchemy import select

from onrecord.domain.errors import Forbidden, StoreUnavailable
from onrecord.domain.jobs import Job
from onrecord.store.database import Database
from onrecord.store.store import Store, load
from onrecord.store.tables import TABLES
from onrecord.work.records import about, end, explain, log, mark_running
from onrecord.work.threads import LoopThread
from onrecord.work.waits import JobStore

Handler = Callable[[Store, Job], Awaitable[None]]

_jobs = TABLES[Job]
_AT_ONCE = 16
_LOOK_EVERY_S = 1.0


class LocalRunner:
    """Runs each job that has not ended and whose record's lock is free, whoever began it."""

    def __init__(self, database: Database, store_for: Callable[[Job], Store], handler: Handler) -> None:
        self._database, self._store_for, self._handler = database, store_for, handler
        self._running: dict[str, LoopThread[None]] = {}
        self._stop, self._woken = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._hand_out, name="onrecord-jobs", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._stop.set()
        self.wake()
        self._thread.join()
        for one in self._running.values():
            one.cancel()
        wait(one.finished for one in self._running.values())

    def _hand_out(self) -> None:
        while not self._stop.is_set():
            self._woken.clear()
            self._running = {key: one for key, one in self._running.items() if not one.finished.done()}
            for job in self._waiting(_AT_ONCE - len(self._running)):
                self._running[job.id] = LoopThread(self._take(job))
                self._running[job.id].finished.add_done_callback(self._wake_if_ended)
            self._woken.wait(_LOOK_EVERY_S)

    def _wake_if_ended(self, taken: Future[None]) -> None:
        if taken.exception() is None:
            self.wake()

    def _waiting(self, room: int) -> list[Job]:
        query = select(_jobs.c.body).where(_jobs.c.active_for > "", _jobs.c.id.not_in(self._running))
        try:
            with self._database.reading() as connection:
                bodies = connection.scalars(query.order_by(_jobs.c.id.concat("")).limit(room))  # not by the id's index
                return [load(Job, body) for body in bodies]
        except StoreUnavailable:
            log.warning("the store cannot be used")
            return []

    async def _take(self, job: Job) -> None:
        store = self._store_for(job)
        try:
            with self._database.exclusive(job.record_id):
                if not (job := store.get(Job, job.id)).sealed:
                    await self._perform(store, mark_running(store, job))
        except Forbidden:
            raise  # another process has the record, so the next look tries again
        except Exception:
            log.warning("job will be tried again", exc_info=True, extra=about(job))
            raise

    async def _perform(self, store: Store, job: Job) -> None:
        own = JobStore(store, job.id)
        try:
            try:
                await self._handler(own, job)
            finally:
                own.clear_board()
        except StoreUnavailable:
            raise
        except Exception as error:
            end(store, job, explain(job, error))
        else:
            end(store, job, None)
