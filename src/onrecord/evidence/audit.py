"""The audit trail: the ledger's events in words, narrowed to what a person asks about."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, cast

from pydantic import Field
from sqlalchemy import Select, and_, or_, select, text
from typing_extensions import TypedDict

from onrecord.assets.going_live import registrations_of
from onrecord.assets.references import check_one_kind, versions_named
from onrecord.domain.access import Role
from onrecord.domain.assets import Asset
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import Experiment
from onrecord.domain.filters import Filters, one_of
from onrecord.domain.intake import ModelConnection
from onrecord.domain.record import Event, Record
from onrecord.domain.replays import Replay
from onrecord.evidence.audit_wording import told
from onrecord.evidence.registry import KINDS, Kind, may_read
from onrecord.evidence.relations import attached_to, linking_to
from onrecord.executions.filtering import ids_about
from onrecord.store.kinds import Condition
from onrecord.store.paging import before, paged
from onrecord.store.store import Store, batches, type_of
from onrecord.store.tables import TABLES, events

# What the work writes by itself, in such numbers that it would bury what people decided.
_ROUTINE_KINDS = (
    "executions", "evaluations", "setups", "jobs", "criteria", "runs", "candidates", "drifts", "comparisons",
    "amendments",
)  # fmt: skip
_ROUTINE_EVENTS = (
    "execution.stepped", "replay.started", "replay.revised", "calibration.scored", "experiment.drafted",
    "criterion.created", "job.queued", "job.started", "job.completed", "drift.created",
)  # fmt: skip


class AuditEntry(TypedDict):
    sequence: int
    at: str
    actor: str
    type: str
    record_id: str
    text: Annotated[str, Field(description="What happened, such as `Ed made the policy claim-rules@1 live`.")]
    reason: Annotated[
        str | None, Field(description="Null if none was given, it is erased, or the role may not see it.")
    ]
    about_id: Annotated[str | None, Field(description="The record to open. Null if the role may not read it.")]


class AuditPage(TypedDict):
    items: list[AuditEntry]
    next: str | None


@dataclass(frozen=True)
class Question:
    """What the trail is narrowed to. Every part that is given must hold."""

    kind: str | None = None
    actor: str | None = None
    since: str | None = None
    until: str | None = None
    asset: str | None = None
    subject: str | None = None
    record: str | None = None
    routine: bool = False


def audit_page(store: Store, asked: Question, role: Role, cursor: str | None, limit: int) -> AuditPage:
    """Gives a page of entries, newest first, with no more of any record than the role may read."""

    def entries(some: list[Event]) -> list[dict[str, Any]]:
        return [
            {**one.model_dump(include={"sequence", "at", "actor", "type", "record_id"}), **told(store, one, role)}
            for one in some
        ]

    since, until = Filters(since=asked.since, until=asked.until).period
    names = _words(asked.actor or "")
    found = (
        event
        for event in _events(store, asked, role, before(events.c.sequence, cursor))
        if since <= event.at <= until
        and (asked.routine or asked.kind == "jobs" or event.type not in _ROUTINE_EVENTS)
        and (not asked.actor or event.actor == asked.actor or (names and names <= _words(event.actor)))
    )
    return cast(AuditPage, paged(found, events.c.sequence, limit, entries))


def _words(name: str) -> set[str]:
    """Splits a name so that "ed" finds "Ed Lee <ed@example.com>", and not Fred."""
    return set(re.findall(r"[^\s<>(),]+", name.casefold()))


def _events(store: Store, asked: Question, role: Role, within: list[Condition]) -> Iterator[Event]:
    kinds = _kinds_named(asked.kind) if asked.kind else KINDS
    if (ids := _records_asked_for(store, asked, role)) is not None:
        prefixes = {kind.prefix for kind in kinds}
        return _events_of(store, (key for key in ids if key.partition("_")[0] in prefixes), within)
    if asked.routine or any(asked.kind and kind.plural in _ROUTINE_KINDS for kind in kinds):
        return store.events(*within, *([or_(*map(_is_of, kinds))] if asked.kind else []))
    # These are few among many, so the index of record ids finds them sooner than a walk down the ledger.
    ranges = (
        and_(events.c.record_id.between(f"{kind.prefix}_0", f"{kind.prefix}_g"), _is_of(kind))
        for kind in kinds
        if kind.plural not in _ROUTINE_KINDS
    )
    replays = TABLES[Replay]
    in_studies = select(replays.c.id).where(*store.where(replays), replays.c.study_id.is_not(None))
    assets = TABLES[Asset]
    files = select(assets.c.id).where(*store.where(assets, kind="artifact"))  # an execution may bring one of its own
    chosen = select(events.c.sequence).where(or_(*ranges), events.c.tenant.concat("") == store.tenant).correlate(None)
    wanted = chosen if asked.kind else chosen.union_all(_retries(store))
    return store.events(*within, events.c.sequence.in_(wanted), events.c.record_id.not_in(in_studies.union_all(files)))


def _retries(store: Store) -> Select[Any]:
    """Selects people's retries of executions, in the very words of the index `events_retries` so that it is used."""
    marker = b'"type":"execution.retried"'.hex()
    place = f"instr(body, x'{marker}')" if store.database.is_sqlite else f"position('\\x{marker}'::bytea IN body)"
    own = events.c.tenant.concat("") == store.tenant  # or SQLite would walk down the tenant's ledger
    return select(events.c.sequence).where(own, text(f"{place} > 0")).correlate(None)


def _kinds_named(plural: str) -> list[Kind[Any]]:
    """Finds a kind by the name of its list. An experiment's steps are records of their own, and come with it."""
    name = one_of(plural, tuple(kind.plural for kind in KINDS), "a kind of record")
    return [kind for kind in KINDS if kind.plural == name or (name, kind.plural) == ("experiments", "states")]


def _is_of(kind: Kind[Any]) -> Condition:
    return events.c.record_id.startswith(f"{kind.prefix}_", autoescape=True)


def _events_of(store: Store, ids: Iterable[str], within: list[Condition]) -> Iterator[Event]:
    query = select(events.c.sequence).where(*within)
    rows = (row for page in batches(ids) for row in store.rows(query.where(*store.where(events, record_id=page))))
    for page in batches(sorted((row.sequence for row in rows), reverse=True)):
        yield from list(store.events(events.c.sequence.in_(page)))


def _records_asked_for(store: Store, asked: Question, role: Role) -> set[str] | None:
    """Finds the records that the asset, subject and record have in common. Gives None if none of those is asked."""
    found = []
    if asked.asset:
        versions = versions_named(store, asked.asset)
        check_one_kind(versions, asked.asset)
        found.append({key for version in versions for key in _history_of(store, version)})
    if asked.subject:
        named = {row[0] for row in store.rows(select(ids_about(store, asked.subject).subquery()))}
        # That a subject is on hold, or was exported, is itself for admins only.
        found.append({key for key in named | attached_to(store, named) if may_read(role, key)})
    if asked.record:
        found.append(_history_of(store, store.resolve(asked.record)))
    if not found:
        return None
    common = set.intersection(*found)
    return common if asked.routine or asked.kind else common - _made_by_replays(store, common)


def _made_by_replays(store: Store, ids: set[str]) -> set[str]:
    """Finds the executions that these replays made, with their scores. A replay's own entries say as much."""
    pages = batches(key for key in ids if type_of(key) is Replay)
    made = {one.produced_execution_id or "" for page in pages for one in store.find(Replay, id=page)}
    return made | set(store.ids_where(EvaluationResult, "execution_id", made))


def _history_of(store: Store, record: Record) -> set[str]:
    """Finds a record with what was done about it, such as go-lives, replays and sign-offs."""
    ids = {record.id}
    if isinstance(record, Asset):
        connections = (one.id for one in store.find(ModelConnection) if one.asset_id == record.id)
        return {record.id, *connections, *(one.id for one in registrations_of(store, record))}
    if isinstance(record, Experiment):
        few = [kind for kind in KINDS if kind.plural not in ("executions", "evaluations")]
        ids |= linking_to(store, ids, ["part_of", "about", "rests_on"], few)
    ids |= attached_to(store, ids)
    if isinstance(record, WorkflowExecution):
        used = (store.get(Asset, pin.id) for pin in store.get(Setup, record.setup_id).configuration.pins)
        ids |= {one.id for asset in used for one in registrations_of(store, asset)}
    return ids
