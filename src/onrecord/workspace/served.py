"""A workspace as a server offers it to one request."""

import builtins
import io
import shlex
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NoReturn, Protocol

from onrecord.assets.uploads import as_file
from onrecord.domain.access import Role
from onrecord.domain.deliveries import Delivery, Receipt
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.experiments import Experiment
from onrecord.domain.jobs import JobKind
from onrecord.domain.record import Record
from onrecord.domain.sent_experiments import SentEnding, SentExperiment, SentResult
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.ledger import has_other_tenants
from onrecord.evidence.listing import active_jobs, events_after
from onrecord.evidence.views import PublicKey
from onrecord.experiments.received_results import receive_results
from onrecord.experiments.receiving import DeliveryView, delivery_view, receive_design, receive_ending
from onrecord.intake import receiving
from onrecord.intake.backlog import Backlog, backlog_of
from onrecord.intake.importing import import_file
from onrecord.intake.staged_spans import stage
from onrecord.readers.label_files import read_labels
from onrecord.readers.traces.parcels import Parcel
from onrecord.store.artifacts import put_file
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.listener import Listener
from onrecord.work.records import new_job, reserved
from onrecord.workflows.declared import Names
from onrecord.workspace.browsing import Browsing
from onrecord.workspace.files import PathLike
from onrecord.workspace.local import LocalWorkspace


class Queue(Protocol):
    """Takes the long work that a server accepts."""

    def enqueue(self, store: Store, job: Write) -> None: ...

    def wake(self) -> None: ...


Remark = tuple[str, WayOut | None]


class Remarks(Listener):
    """Keeps notices and warnings for the response. They may quote content, which has no place in a server's log."""

    def __init__(self) -> None:
        self.notices: list[Remark] = []
        self.warnings: list[Remark] = []

    def notice(self, text: str) -> None:
        self.notices.append((text, None))

    def warning(self, text: str) -> None:
        self.warnings.append((text, None))

    def advise(self, level: Literal["notice", "warning"], problem: str, way_out: WayOut) -> None:
        (self.notices if level == "notice" else self.warnings).append((problem, way_out))


class ServedWorkspace(LocalWorkspace):
    """Serves a caller on another machine, who may name no file, variable, host or code on this one."""

    def __init__(self, home: Path, store: Store, queue: Queue, role: Role) -> None:
        self.home, self.store, self._queue, self._role = home, store, queue, role
        self.listener = self.remarks = Remarks()
        self.browse = Browsing(store)

    def close(self) -> None:
        """Closes nothing, since the server's requests share its database."""

    # What a caller over HTTP may not do

    _folder = None  # so a definition reads no file, takes no code, defines no model, and is vetted

    def _file(self, path: PathLike) -> NoReturn:
        raise BadInput("A file cannot be named here. Send what it holds.")

    def _code(self, reference: str | None) -> None:
        refuse_code(reference)

    def _allowed(self, allow: Names, rebuild: bool) -> builtins.list[str]:
        refuse_allowing(allow)
        if rebuild and not self.store.allow_code:
            raise Forbidden(
                "A rebuild downloads packages and runs them, which a server does only where the operator allows it.",
                WayOut("allow_code", tenant=shlex.quote(self.store.tenant)),
            )
        return []

    def add_connection(self, name: str, **_: Any) -> NoReturn:
        refuse_connection()

    def _announce(self, record_id: str) -> None:
        """Leaves notifications to the schedule, so that no request waits for a receiver."""

    def public_key(self, *, rotate: bool = False) -> PublicKey:
        if rotate and has_other_tenants(self.store):
            raise Forbidden("This server's tenants share its key.", WayOut("rotate_key"))
        return super().public_key(rotate=rotate)

    # What only a server does

    def _work(self, kind: JobKind, record: Record, prepare: Callable[[], object] = lambda: None, **given: Any) -> View:
        """Queues the long work, and returns the record with its `job_id`."""
        with reserved(self.store, record.id, take_over=False):
            prepare()
            view, job = self.show(record.id), new_job(self.store, kind, record.id, given)
            self._queue.enqueue(self.store, job)
        self._queue.wake()
        return view | {"job_id": job.record.id}

    def retry_without_budget(self, record: str) -> View:
        """Continues an experiment or a study with no budget, which is the only way on for a model without a price."""
        return self._retry(record, "")

    def events_after(self, sequence: int, *, limit: int = 500) -> builtins.list[View]:
        """Returns the next events, oldest first. The first event is number 0."""
        return events_after(self.store, sequence, limit)

    def ledger_size(self) -> int:
        return self.store.ledger_size()

    def count_active_jobs(self) -> int:
        return active_jobs(self.store)

    def span_backlog(self) -> Backlog:
        return backlog_of(self.store, time.time())

    def stage_spans(self, parcels: Mapping[str, Parcel]) -> None:
        """Commits spans, which the server seals into executions once their trace is whole."""
        stage(self.store, parcels)

    def import_upload(self, filename: str, data: bytes) -> View:
        with as_file(filename, data) as path:
            return import_file(self.store, path)

    def label_upload(self, filename: str, data: bytes) -> View:
        with as_file(filename, data) as path:
            given = read_labels(path)
        return self._label_many(given, preview=False)

    def catalog(self, unless: str) -> View:
        """Returns the assets that an application may ask for, or only their `tag` if that is still `unless`."""
        tag = receiving.catalog_tag(self.store)
        return {"tenant": self.tenant, "tag": tag} | ({} if tag == unless else receiving.catalog(self.store))

    def receive_executions(self, delivery: Delivery, sent_at: str | None) -> builtins.list[Receipt]:
        return receiving.receive(self.store, delivery, sent_at)

    def receive_design(self, sent: SentExperiment, *, preview: bool) -> View:
        """Stores an experiment that is about to run on the sender's machine. A preview stores and returns nothing."""
        experiment = receive_design(self.store, sent, self.listener, preview=preview)
        return self.show(experiment.id) if experiment else {}

    def delivery(self, experiment: str) -> DeliveryView:
        return delivery_view(self.store, self.store.get(Experiment, experiment))

    def receive_results(self, experiment: str, results: builtins.list[SentResult]) -> builtins.list[Receipt]:
        found = self.store.get(Experiment, experiment)
        with reserved(self.store, found.id, take_over=False):
            return receive_results(self.store, found, results)

    def receive_ending(self, experiment: str, sent: SentEnding) -> View:
        found = self.store.get(Experiment, experiment)
        with reserved(self.store, found.id, take_over=False):
            receive_ending(self.store, found, sent)
        return self.show(found.id)

    def receive_artifact(self, data: bytes) -> View:
        return {"bytes": put_file(self.store, io.BytesIO(data)).spec["bytes"]}


# No route has a field for these, so a remote workspace refuses them itself, in the same words.


def refuse_code(reference: str | None) -> None:
    if reference is not None:
        raise BadInput("Code cannot be named here.", WayOut("backtest_on_server"))


def refuse_allowing(allow: Names) -> None:
    if allow:
        raise BadInput("A host or path cannot be allowed from here. Declare it with `allow=` on the workflow.")


def refuse_connection() -> NoReturn:
    raise BadInput("A connection cannot be added here.", WayOut("add_connection"))
