"""Searches records by a field that has no column of its own."""

from sqlalchemy import ColumnElement, Text, cast, func

from onrecord.domain.record import Record
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def body_has(store: Store, kind: type[Record], text: str) -> ColumnElement[bool]:
    """Gives the condition that a record's JSON holds this ASCII text. No index helps, so narrow the query first."""
    body = TABLES[kind].c.body
    as_text = cast(body, Text) if store.database.is_sqlite else func.encode(body, "escape")
    return as_text.contains(text, autoescape=True)
