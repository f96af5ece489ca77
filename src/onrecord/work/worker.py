"""Takes tickets from Procrastinate, outlives a database that goes away, and reaps the workers that did."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from procrastinate import App, JobContext, PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status
from psycopg import AsyncConnection

from onrecord.domain.errors import Conflict, StoreUnavailable
from onrecord.domain.jobs import Job
from onrecord.store.postgres import STAY_WHILE_IDLE, WORKER_IDLE_LIMIT_S, WORKER_NAME
from onrecord.store.store import Store
from onrecord.work.periodic import DUTIES, add_duties
from onrecord.work.queue import QUEUE, TASK, TeamQueue
from onrecord.work.records import about, explain, log, mark_running
from onrecord.work.schedule import Duty, Rounds
from onrecord.work.strands import Outcome, StrandStore, Superseded
from onrecord.work.threads import LoopThread

Handler = Callable[[StrandStore, Job], Awaitable[Outcome | None]]

HEARTBEAT_S = 2.0
_STALLED_AFTER_BEATS = 7
_AT_ONCE = {QUEUE: 12, DUTIES: 64}
_MOST_TAKEOVERS = 10

# A process that freezes amid a pipeline of statements is not idle, so the idle limit does not end its session.
_END_FROZEN_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = %(name)s
      AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < now() - make_interval(secs => %(seconds)s)
"""


async def _configure(connection: AsyncConnection[Any]) -> None:
    """Sets up a connection of the queue, which may wait for a ticket for any time, but not inside a transaction."""
    await connection.execute(STAY_WHILE_IDLE)
    await connection.execute(f"SET idle_in_transaction_session_timeout = '{WORKER_IDLE_LIMIT_S}s'")
    await connection.commit()


def _report_unless_lost_ticket(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Reports an error, unless Procrastinate failed to end a ticket that was reaped or whose database is away.

    Both are logged already.
    """
    if not isinstance(context.get("exception"), ConnectorException):
        loop.default_exception_handler(context)


class Worker:
    def __init__(
        self, queue: TeamQueue, store_for: Callable[[Job], Store], handler: Handler, duties: Sequence[Duty]
    ) -> None:
        self._queue, self._store_for, self._handler = queue, store_for, handler
        self._duties = [Rounds(duty) for duty in duties]
        self._stalled_s = HEARTBEAT_S * _STALLED_AFTER_BEATS
        self._stop = threading.Event()
        self._working = LoopThread(self._work())

    def close(self) -> None:
        self._stop.set()
        self._working.cancel()
        self._working.finished.result()
        for rounds in self._duties:
            rounds.close()

    async def _work(self) -> None:
        log.info("worker started")
        asyncio.get_running_loop().set_exception_handler(_report_unless_lost_ticket)
        while not self._stop.is_set():
            try:
                await self._work_while_connected()
            except Exception as error:
                log.warning("the database cannot be used", extra={"exception": type(error).__name__})
            await asyncio.sleep(0 if self._stop.is_set() else HEARTBEAT_S / 2)

    async def _work_while_connected(self) -> None:
        engine = self._queue.database.engine
        _, settings = engine.dialect.create_connect_args(engine.url)
        settings = {**settings, "application_name": WORKER_NAME}
        settings.pop("context", None)  # SQLAlchemy's own type adapters
        pool = PsycopgConnector(kwargs=settings, configure=_configure, min_size=1, max_size=3, timeout=HEARTBEAT_S * 2)
        app = App(connector=pool)
        app.task(name=TASK, queue=QUEUE, pass_context=True)(self._turn)
        await asyncio.to_thread(self._queue.reissue_lost)  # it also fails at once while the database is away
        async with app.open_async():
            await add_duties(app, self._duties)
            reaping = asyncio.create_task(self._reap(app))
            queues = [asyncio.create_task(self._serve(app, queue)) for queue in _AT_ONCE]
            try:
                ended, _ = await asyncio.wait(queues, return_when=asyncio.FIRST_COMPLETED)
                ended.pop().result()
            finally:
                for task in (reaping, *queues):
                    task.cancel()
                await asyncio.gather(*queues, return_exceptions=True)

    async def _serve(self, app: App, queue: str) -> None:
        await app.run_worker_async(
            queues=[queue],
            concurrency=_AT_ONCE[queue],
            listen_notify=queue == QUEUE,  # duties can wait for the next poll, which saves a connection
            update_heartbeat_interval=HEARTBEAT_S,
            stalled_worker_timeout=self._stalled_s,
            fetch_job_polling_interval=HEARTBEAT_S,
            shutdown_graceful_timeout=0,  # it stops beating when it stops, so its work must stop too
            delete_jobs="always",
            install_signal_handlers=False,
        )

    async def _reap(self, app: App) -> None:
        """Replaces stalled tickets. They are not retried, since a worker may wake and end the one that it holds."""
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            with suppress(ConnectorException, StoreUnavailable):  # another worker was first, or the database is away
                await app.connector.execute_query_async(
                    _END_FROZEN_SESSIONS, name=WORKER_NAME, seconds=WORKER_IDLE_LIMIT_S
                )
                for ticket in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=self._stalled_s):
                    if ticket.queue in _AT_ONCE:
                        await app.job_manager.finish_job(ticket, Status.FAILED, delete_job=True)
                await asyncio.to_thread(self._queue.reissue_lost)

    async def _turn(self, context: JobContext, job_id: str) -> None:
        """Takes a turn on another thread, so that no scoring or slow query can hold up the heartbeat."""
        turn = LoopThread(self._take(job_id, context.job.id or 0))
        finished = asyncio.wrap_future(turn.finished)
        try:
            await asyncio.shield(finished)
        finally:
            turn.cancel()
            await finished

    async def _take(self, job_id: str, ticket: int) -> None:
        try:
            if found := self._queue.find(job_id, ticket):
                await self._perform(StrandStore(self._store_for(found[0]), found[1]), found[0])
        except Superseded:
            log.warning("strand was taken over", extra={"job": job_id})
        except (StoreUnavailable, Conflict):
            log.warning("strand was dropped, since the database cannot be used", extra={"job": job_id})

    async def _perform(self, store: StrandStore, job: Job) -> None:
        strand = store.strand
        job = mark_running(store, job)
        place = {"strand": strand.number, "stage": strand.stage, "ticket": strand.ticket, "takeovers": strand.takeovers}
        log.info("turn started", extra=about(job) | place)
        if strand.takeovers > _MOST_TAKEOVERS:
            self._queue.end(store, f"Its worker was lost {strand.takeovers} times in a row. What was done is kept.")
            return
        try:
            outcome = await self._handler(store, job)
        except StoreUnavailable:
            raise
        except Exception as error:
            self._queue.end(store, explain(job, error))
            return
        if outcome:
            self._queue.hand_on(store, outcome)
        else:
            self._queue.end(store, None)
