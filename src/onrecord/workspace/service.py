"""What a server or a worker holds for as long as it runs: the database, the jobs' runner, and the schedule."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Self

from onrecord.access import idempotency, tokens
from onrecord.domain.access import Role
from onrecord.domain.jobs import Job
from onrecord.evidence.retention import tenants_with_a_period
from onrecord.extras import missing_extra
from onrecord.intake.sealer_pool import SealerPool
from onrecord.intake.sealing_traces import Note, seal_due
from onrecord.store.database import Database
from onrecord.store.home import find_home, prepare_home
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.local import LocalRunner
from onrecord.work.schedule import Clock
from onrecord.workspace.duties import duties
from onrecord.workspace.files import PathLike
from onrecord.workspace.performing import perform
from onrecord.workspace.served import ServedWorkspace
from onrecord.workspace.sharing import take_turn

if TYPE_CHECKING:
    from onrecord.work.queue import TeamQueue


class Service:
    """Serves every tenant of one database. Python that arrived over HTTP runs only for those in `allow_code`."""

    def __init__(
        self, home: PathLike | None = None, database_url: str | None = None, *, allow_code: Collection[str] = ()
    ) -> None:
        self.home = find_home(home)
        prepare_home(self.home)
        self._url = database_url or os.environ.get("ONRECORD_DATABASE_URL")
        self.database = idempotency.KeyedDatabase(self.home, self._url)
        self.allow_code = frozenset(allow_code)
        self._team = None if self.database.is_sqlite else _team_queue(self.database)
        self._sealers = SealerPool(self.home, self._url)
        self._runner: LocalRunner | None = None
        self._working: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def workspace(self, tenant: str, actor: str, role: Role = "admin") -> ServedWorkspace:
        return ServedWorkspace(self.home, self._store(self.database, tenant, actor), self, role)

    @property
    def has_one_writer(self) -> bool:
        return self.database.is_sqlite

    def principal_for(self, *, bearer: str | None, cookie: str | None) -> tokens.Principal | None:
        return tokens.principal_for(self.database, bearer=bearer, cookie=cookie)

    def sign_in(self, secret: str, name: str) -> str | None:
        """Returns a cookie's value for a one-time code or a token, or None if the secret opens nothing."""
        return tokens.sign_in(self.database, secret, name)

    def admit(self, tenant: str, role: Role, name: str, identity: str) -> str:
        """Returns a cookie's value for a person whom the sign-on provider has vouched for."""
        return tokens.admit(self.database, tenant, role, name, identity)

    def sign_out(self, cookie: str) -> None:
        tokens.sign_out(self.database, cookie)

    def claim(self, key: str, request_digest: str) -> idempotency.Claim | idempotency.Outcome:
        """Takes an idempotency key, or returns the outcome of the request that had it first."""
        return idempotency.claim(self.database, key, request_digest)

    def settle(self, held: idempotency.Claim, outcome: idempotency.Outcome) -> None:
        idempotency.settle(self.database, held, outcome)

    def seal_traces(self, stopping: Callable[[], bool], note: Note) -> None:
        """Makes an execution of each staged trace that is due."""
        seal_due(self.database, stopping=stopping, pool=self._sealers.seal, note=note)

    def tenants_with_retention(self) -> list[str]:
        return list(tenants_with_a_period(self.database))

    def start(self, *, work_here: bool = False) -> None:
        """Begins working, first on the jobs that were left unfinished. SQLite's jobs are always done here."""
        if self._working or (self._team and not work_here):
            return
        self._working = ExitStack()
        if self._team is None:
            self._runner = LocalRunner(self.database, partial(self._store_for, self.database), perform)
            self._working.callback(self._runner.close)
            for duty in duties(self.database, partial(self._store, self.database)):
                self._working.callback(Clock(duty).close)
            return
        from onrecord.work.worker import Worker

        own = Database(self.home, self._url, for_worker=True)  # so that jobs never starve requests of connections
        self._working.callback(own.close)
        shared = duties(own, partial(self._store, own))
        self._working.callback(Worker(_team_queue(own), partial(self._store_for, own), take_turn, shared).close)

    def close(self) -> None:
        """Stops working. Work in progress saves what it has, and another worker or the next start continues it."""
        if self._working:
            self._working.close()
        self._working = self._runner = None
        self._sealers.close()
        self.database.close()

    def enqueue(self, store: Store, job: Write) -> None:
        if self._team:
            self._team.enqueue(store, job)
        else:
            store.commit([job])

    def wake(self) -> None:
        if self._runner:
            self._runner.wake()

    def _store(self, database: Database, tenant: str, actor: str) -> Store:
        store = Store(database, tenant, actor)
        store.allow_code = tenant in self.allow_code
        return store

    def _store_for(self, database: Database, job: Job) -> Store:
        return self._store(database, job.tenant, job.created_by)


def _team_queue(database: Database) -> "TeamQueue":
    try:
        from onrecord.work.queue import TeamQueue
    except ImportError:
        raise missing_extra("postgres", "Team mode") from None
    return TeamQueue(database)
