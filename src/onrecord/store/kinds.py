"""The declaration of a kind of record. Showing, listing, export, verification, erasure and retention all read it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, get_args, get_type_hints

from sqlalchemy import ColumnElement, Table

from onrecord.domain.access import Role
from onrecord.domain.assets import Pin
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.filters import Filters
from onrecord.domain.record import Record
from onrecord.store.store import R, Store
from onrecord.store.tables import TABLES

Condition = ColumnElement[bool]

# personal:   may name a person, and is erased with the record.
# quote:      also quotes an error of the work that the record belongs to, so it is erased with any of that work.
# impersonal: ids and numbers alone, by which results and tombstones are checked. It is never erased.
Sensitivity = Literal["personal", "quote", "impersonal"]

# part_of:  as `about`, and a bundle that holds the other record holds this one too.
# about:    as `rests_on`, and this record is erased with the other, and exported with the other's subject.
# rests_on: a bundle that holds this record holds the other too.
# names:    nothing follows the link.
Relation = Literal["part_of", "about", "rests_on", "names"]


@dataclass(frozen=True)
class Link:
    """A field that refers to other records. `path` may have dots, and may lead through lists and mappings."""

    path: str
    relation: Relation
    to: type[Record] = Record

    def ids_in(self, record: Record) -> Iterator[str]:
        return _ids(record, self.path.split("."))


def _ids(value: Any, path: list[str]) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _ids(item, path)
    elif value and path:
        yield from _ids(getattr(value, path[0]), path[1:])
    elif value:
        yield value.id if isinstance(value, Pin) else value.owner if isinstance(value, ContentRef) else value


@dataclass(frozen=True)
class Kind(Generic[R]):
    """Declares a kind of record. A subject's `kinds.py` has one for each of its records."""

    record: type[R]
    name: str
    plural: str  # names its list in the command line, the Python API and the REST API
    view: Callable[[Store, R], Mapping[str, Any]]
    readers: Sequence[Role] = ("viewer", "editor", "admin")
    links: Sequence[Link] = ()

    # Listing
    rows: Callable[[Store, list[R]], Sequence[Mapping[str, Any]]] | None = None  # where a list shows less than `view`
    filters: Sequence[str] = ()  # those that `search` takes. Every kind takes `since` and `until`
    search: Callable[[Store, Filters, list[Condition]], Iterator[R]] | None = None  # newest first
    dated_by: str = "created_at"

    # Content
    content: Mapping[str, Sensitivity] = field(default_factory=dict)  # by slot. An undeclared slot counts as personal
    lookups: Callable[[R, Content], Iterable[tuple[str, str]]] | None = None  # what a piece must be findable by
    itemised: bool = False  # each piece has subjects of its own, and is erased by itself
    ages_from: str | None = None  # the field that retention counts from, where no execution takes the content along

    # Export
    exported: bool = True  # whether any bundle may hold it
    shared: bool = False  # its content is about many subjects, and is withheld from a bundle of just one of them
    bundle: Callable[[Store, R], Iterable[str]] | None = None  # if a bundle can be of it: what that holds beside links

    @property
    def prefix(self) -> str:
        return self.record.prefix

    @property
    def table(self) -> Table:
        return TABLES[self.record]

    @property
    def view_type(self) -> Any:
        return get_type_hints(self.view, include_extras=True)["return"]

    @property
    def row_type(self) -> Any:
        return get_args(get_type_hints(self.rows, include_extras=True)["return"])[0] if self.rows else self.view_type

    def slots(self, sensitivity: Sensitivity) -> list[str]:
        return [slot for slot, declared in self.content.items() if declared == sensitivity]

    def find(self, store: Store, filters: Filters, *within: Condition) -> Iterator[R]:
        """Finds the records that pass the filters, newest first. Every list and page comes from here."""
        filters.check(self.filters, self.plural)
        conditions, (since, until) = list(within), filters.period
        if (filters.since or filters.until) and self.dated_by in self.table.c:
            conditions.append(self.table.c[self.dated_by].between(since, until))
        if self.search:
            found = self.search(store, replace(filters, since=None, until=None), conditions)
        else:
            found = store.find(self.record, *conditions, newest_first=True)
        return (record for record in found if since <= getattr(record, self.dated_by) <= until)

    def rows_of(self, store: Store, records: list[R]) -> Sequence[Mapping[str, Any]]:
        return self.rows(store, records) if self.rows else [self.view(store, record) for record in records]


def nothing_more(_store: Store, _record: Record) -> Iterable[str]:
    """Serves as the `bundle` of a kind whose links lead to all that a bundle of it needs."""
    return ()
