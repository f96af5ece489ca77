"""What the workers on one job tell each other. It is one row, and whoever changes the job locks that row first."""

from pydantic import BaseModel
from sqlalchemy import Connection, Double, cast, extract, func, select

from onrecord.domain.calls import Reply
from onrecord.domain.values import decode, encode
from onrecord.store.tables.jobs import job_boards

DATABASE_CLOCK = cast(extract("epoch", func.clock_timestamp()), Double)  # the workers' own clocks may differ


class EndpointNews(BaseModel):
    blocked: str | None = None
    resume_at: float = 0.0
    rate_limited: bool = False  # or else it asked for the wait with another error
    exhausted_in_silence: int = 0  # a turn may be too short to see an outage by itself

    def put_off(self, now: float, reply: Reply) -> None:
        if (until := now + (reply.retry_after_s or 0)) > self.resume_at:
            self.resume_at, self.rate_limited = until, reply.cause == "rate_limit"


class Reservation(BaseModel):
    """A call in flight. The first of its kind has no likely cost."""

    strand: int
    likely: float | None


class Board(BaseModel):
    endpoints: dict[str, EndpointNews] = {}
    spent: float = 0.0
    history: dict[str, tuple[int, float]] = {}  # calls and their cost, by payee
    holds: dict[str, Reservation] = {}

    def endpoint(self, name: str) -> EndpointNews:
        return self.endpoints.setdefault(name, EndpointNews())

    def write_off(self, strand: int) -> None:
        """Counts a strand's calls in flight as spent, since a worker that is gone may have paid for them."""
        self.spent += sum(hold.likely or 0.0 for hold in self.holds.values() if hold.strand == strand)
        self.holds = {key: hold for key, hold in self.holds.items() if hold.strand != strand}


def lock_board(connection: Connection, job_id: str) -> Board | None:
    """Locks and reads the board. Returns None once the job has ended."""
    body = connection.scalar(select(job_boards.c.body).where(job_boards.c.job_id == job_id).with_for_update())
    return None if body is None else read_board(body)


def save_board(connection: Connection, job_id: str, board: Board) -> None:
    connection.execute(job_boards.update().where(job_boards.c.job_id == job_id).values(body=encode(board.model_dump())))


def read_board(body: bytes) -> Board:
    return Board.model_validate(decode(body))
