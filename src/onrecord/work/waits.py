"""Lets any process see that a job is waiting, because an endpoint asked it to."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

from sqlalchemy import literal, select
from typing_extensions import TypedDict

from onrecord.domain.calls import Reply
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import timestamp
from onrecord.domain.jobs import Job
from onrecord.domain.values import encode
from onrecord.providers import Connections
from onrecord.providers.budget import Budget
from onrecord.providers.calling import Caller, Endpoint
from onrecord.store.store import Store
from onrecord.store.tables.jobs import job_boards
from onrecord.work.board import DATABASE_CLOCK, Board, lock_board, read_board, save_board
from onrecord.work.history import History


class Wait(TypedDict):
    until: str
    rate_limited: bool


def wait_of(store: Store, job: Job) -> Wait | None:
    """Returns the longest wait that an endpoint has asked of a job, while it lasts."""
    clock = literal(time.time()) if store.database.is_sqlite else DATABASE_CLOCK
    for body, now in store.rows(select(job_boards.c.body, clock).where(job_boards.c.job_id == job.id)):
        waiting = [news for news in read_board(body).endpoints.values() if news.resume_at > now and not news.blocked]
        if news := max(waiting, key=lambda news: news.resume_at, default=None):
            until = datetime.now(UTC) + timedelta(seconds=news.resume_at - now)
            return {"until": timestamp(until), "rate_limited": news.rate_limited}
    return None


class JobStore(Store):
    """The store of a job that one process does whole. The job has a board only once it has had to wait."""

    def __init__(self, store: Store, job_id: str) -> None:
        vars(self).update(vars(store))
        self.job_id = job_id

    def post_wait(self, endpoint: str, reply: Reply) -> None:
        with self.database.writing() as connection:
            if (board := lock_board(connection, self.job_id)) is None:
                board = Board()
                connection.execute(job_boards.insert().values(job_id=self.job_id, body=encode(board.model_dump())))
            board.endpoint(endpoint).put_off(time.time(), reply)
            save_board(connection, self.job_id, board)

    def clear_board(self) -> None:
        if self.rows(select(job_boards.c.job_id).where(job_boards.c.job_id == self.job_id)):
            with self.database.writing() as connection:
                connection.execute(job_boards.delete().where(job_boards.c.job_id == self.job_id))


class JobCaller(Caller):
    """Posts each wait on its job's board."""

    def __init__(self, store: JobStore, connections: Connections, options: RunOptions, history: History) -> None:
        super().__init__(connections, options, Budget(options.budget_usd, history.spent), history.steps)
        self._store = store

    async def _tell_to_wait(self, endpoint: Endpoint, reply: Reply) -> None:
        await asyncio.to_thread(self._store.post_wait, endpoint.name, reply)
