"""Where a subject's key stands in text that is not that subject's own."""

import re
from collections.abc import Iterator

from sqlalchemy import ColumnElement, LargeBinary, func, literal, or_, select

from onrecord.domain.evidence import Places
from onrecord.domain.values import encode
from onrecord.evidence.registry import kind_of
from onrecord.evidence.views import Mention
from onrecord.store.pinned import Pinned
from onrecord.store.tables import TABLES, contents


def without(subjects: list[str], text: str) -> str:
    for subject in sorted(subjects, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])", "[subject]", text, flags=re.IGNORECASE)
    return text


def mentions(store: Pinned, subjects: list[str], going: Places) -> Iterator[Mention]:
    """Finds the subjects as whole words in the same letter case, in content and in fields that cannot be erased."""
    once = {encode(subject)[1:-1] for subject in subjects}
    spellings = once | {encode(one.decode())[1:-1] for one in once}  # a request's JSON is stored as text in JSON
    if not spellings:
        return
    word = re.compile(rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))(?:%b)(?![0-9A-Za-z])" % b"|".join(map(re.escape, spellings)))

    def holding(column: ColumnElement[bytes]) -> ColumnElement[bool]:
        find = func.instr if store.database.is_sqlite else func.pg_catalog.position
        return or_(*(find(column, literal(one, LargeBinary)) > 0 for one in spellings))

    for owner, position, piece in store.scan(or_(contents.c.lookback.is_not(None), holding(contents.c.data))):
        personal = kind_of(owner).content.get(piece.slot) != "impersonal"
        if personal and position not in going.get(owner, ()) and word.search(piece.data or b""):
            yield {"id": owner, "slot": piece.slot, "position": position}
    for table in TABLES.values():
        for key, body in store.stream(
            select(table.c.id, table.c.body).where(*store.where(table), holding(table.c.body))
        ):
            if word.search(body):
                yield {"id": key, "slot": None, "position": None}
