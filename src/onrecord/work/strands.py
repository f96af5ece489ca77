"""A worker's share of a job.

A job opens on one strand, may be split into several that any workers take in turns, and closes on one again.
Each turn has a ticket. A strand that is taken over gets a new ticket, and the old one can write nothing more.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, select

from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.record import Record
from onrecord.domain.values import decode
from onrecord.store.store import Store
from onrecord.store.tables.jobs import job_boards, job_notes, job_strands
from onrecord.store.writing import Write, write
from onrecord.work.board import DATABASE_CLOCK, Board, lock_board, read_board, save_board

Stage = Literal["open", "share", "close"]
Note = dict[str, Any]


class Superseded(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("Another worker has taken this work over.")


@dataclass(frozen=True)
class Strand:
    job_id: str
    number: int = 0
    stage: Stage = "open"
    among: int = 1
    position: int = 0  # it has been through its items before this one
    ticket: int = 0
    takeovers: int = 0

    def width(self, concurrency: int) -> int:
        """Returns the strand's part of the job's concurrency.

        The parts add up to the whole, so no worker need ask another.
        """
        return len(range(self.number, concurrency, self.among))

    def items(self, total: int, concurrency: int) -> Iterator[int]:
        """Yields the strand's part of the work, in proportion to its width."""
        return (item for item in range(self.position, total) if item % concurrency % self.among == self.number)

    @property
    def current(self) -> ColumnElement[bool]:
        return (job_strands.c.job_id == self.job_id) & (job_strands.c.ticket == self.ticket)


@dataclass(frozen=True)
class Outcome:
    """How a turn ended. An opening that gives no outcome has done the whole job."""

    resume_at: int | None = None  # where the rest begins, if there is any
    most_strands: int = 1  # from an opening: how many may share the rest
    notes: Sequence[Note] = ()  # for the closing


class StrandStore(Store):
    """Writes only while the strand is still this worker's."""

    def __init__(self, store: Store, strand: Strand) -> None:
        vars(self).update(vars(store))
        self.strand = strand

    def commit(self, writes: Sequence[Write]) -> list[Record]:
        if not writes:
            return []
        with self.database.writing() as connection:
            self._fence(connection)
            return write(connection, self.tenant, self.actor, writes)

    @contextmanager
    def changing(self) -> Iterator[tuple[Connection, Board]]:
        with self.database.writing() as connection:
            board = lock_board(connection, self.strand.job_id)
            self._fence(connection)
            assert board
            before = board.model_dump()
            yield connection, board
            if board.model_dump() != before:
                save_board(connection, self.strand.job_id, board)

    def board(self) -> tuple[Board, float]:
        """Reads the board, with the time by the database's clock."""
        query = select(job_boards.c.body, DATABASE_CLOCK).where(job_boards.c.job_id == job_strands.c.job_id)
        for body, now in self.rows(query.where(self.strand.current)):
            return read_board(body), now
        raise Superseded

    def notes(self) -> list[Note]:
        query = select(job_notes.c.body).where(job_notes.c.job_id == self.strand.job_id)
        return [decode(row.body) for row in self.rows(query)]

    def _fence(self, connection: Connection) -> None:
        """Raises Superseded if the strand was taken over.

        Its lock keeps a takeover waiting until this transaction has ended.
        """
        query = select(job_strands.c.number).where(self.strand.current).with_for_update(read=True)
        if connection.scalar(query) is None:
            raise Superseded
