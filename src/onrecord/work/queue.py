"""Moves strands along in PostgreSQL. Each step and its Procrastinate ticket are one transaction."""

from dataclasses import replace

from procrastinate import App, SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.schema import SchemaManager
from sqlalchemy import Connection, column, exists, func, inspect, select, table, text

from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.jobs import Job
from onrecord.domain.values import encode
from onrecord.store.database import Database
from onrecord.store.store import Store, load
from onrecord.store.tables import TABLES
from onrecord.store.tables.jobs import job_boards, job_notes, job_strands
from onrecord.store.writing import Write, write
from onrecord.work.board import Board, lock_board, save_board
from onrecord.work.records import about, ending, log
from onrecord.work.strands import Outcome, Strand, StrandStore

TASK, QUEUE = "onrecord.turn", "onrecord"
_FEWEST_STRANDS, _STRANDS_PER_WORKER = 4, 3  # more than one each, so that a worker that joins later gets some

_jobs = TABLES[Job]
_tickets = table("procrastinate_jobs", column("id"))
_workers = table("procrastinate_workers")
_ROWS_PER_WORKER = 2  # one takes turns, and one takes duties
_LIVE_WORKERS = select(func.count()).select_from(_workers).where(text("last_heartbeat > now() - interval '1 minute'"))


class TeamQueue:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._app = App(connector=SyncPsycopgConnector())  # never opened: it defers on our connections
        with database.writing() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("onrecord queue"))))
            if not inspect(connection).has_table(_tickets.name):
                connection.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))

    def enqueue(self, store: Store, job: Write) -> None:
        with self.database.writing() as connection:
            connection.execute(job_boards.insert().values(job_id=job.record.id, body=encode(Board().model_dump())))
            self._issue(connection, Strand(job.record.id))
            write(connection, store.tenant, store.actor, [job])

    def find(self, job_id: str, ticket: int) -> tuple[Job, Strand] | None:
        """Returns a ticket's job and strand, or None if the ticket has been replaced."""
        query = select(_jobs.c.body, job_strands).where(_jobs.c.id == job_strands.c.job_id)
        with self.database.reading() as connection:
            row = connection.execute(query.where(Strand(job_id, ticket=ticket).current)).first()
        return None if row is None else (load(Job, row[0]), Strand(*row[1:]))

    def hand_on(self, store: StrandStore, outcome: Outcome) -> None:
        """Queues what follows a turn: the same strand again, the job's shares, or its closing."""
        strand = store.strand
        with store.changing() as (connection, board):
            board.write_off(strand.number)
            if outcome.notes:
                notes = [{"job_id": strand.job_id, "body": encode(note)} for note in outcome.notes]
                connection.execute(job_notes.insert(), notes)
            connection.execute(job_strands.delete().where(strand.current))
            if outcome.resume_at is None:
                if not connection.scalar(select(exists().where(job_strands.c.job_id == strand.job_id))):
                    self._issue(connection, Strand(strand.job_id, stage="close"))
            elif strand.stage == "share":
                self._issue(connection, replace(strand, position=outcome.resume_at, takeovers=0))
            else:
                workers = connection.execute(_LIVE_WORKERS).scalar_one() // _ROWS_PER_WORKER
                wanted = max(_FEWEST_STRANDS, _STRANDS_PER_WORKER * workers)
                among = min(outcome.most_strands, wanted)
                for number in range(among):
                    self._issue(connection, Strand(strand.job_id, number, "share", among, outcome.resume_at))

    def end(self, store: StrandStore, error: str | None) -> None:
        job = store.get(Job, store.strand.job_id)
        last = ending(store, job, error)
        with store.changing() as (connection, _):
            for shared in (job_strands, job_notes, job_boards):
                connection.execute(shared.delete().where(shared.c.job_id == job.id))
            write(connection, store.tenant, store.actor, [last])
        log.info(last.event.replace(".", " "), extra=about(job))

    def reissue_lost(self) -> None:
        """Gives a new ticket to each strand that was dropped or reaped. Our tables say what is left, not the queue."""
        alive = exists().where(_tickets.c.id == job_strands.c.ticket, text("status IN ('todo', 'doing')"))
        with self.database.reading() as connection:
            lost = [Strand(*row) for row in connection.execute(select(job_strands).where(~alive))]
        for strand in lost:
            with self.database.writing() as connection:
                board = lock_board(connection, strand.job_id)
                if board and connection.execute(job_strands.delete().where(strand.current)).rowcount:
                    board.write_off(strand.number)
                    save_board(connection, strand.job_id, board)
                    self._issue(connection, replace(strand, takeovers=strand.takeovers + 1))
                    log.warning("strand queued again", extra={"job": strand.job_id, "strand": strand.number})

    def _issue(self, connection: Connection, strand: Strand) -> None:
        task = self._app.configure_task(TASK, queue=QUEUE, connection=connection.connection.driver_connection)
        try:
            ticket = task.defer(job_id=strand.job_id)
        except ConnectorException as error:
            raise StoreUnavailable("The queue at ONRECORD_DATABASE_URL cannot be used.") from error
        connection.execute(job_strands.insert().values(vars(replace(strand, ticket=ticket))))
