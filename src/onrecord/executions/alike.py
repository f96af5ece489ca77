"""Finds the subjects that a person may have meant. Searches, holds and erasures take a subject only as it is."""

import re

from sqlalchemy import Text, cast, select

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.intake import Amendment
from onrecord.domain.spellings import folded
from onrecord.store.store import Store
from onrecord.store.tables import lookups
from onrecord.store.writing import lookup_key, pair_in

_MOST, _FEWEST_DIGITS, _LONGEST = 5, 3, 200


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", folded(text))


def _digits(bare: str) -> str:
    return re.sub("[^0-9]", "", bare).lstrip("0")


def subjects_like(store: Store, typed: str) -> list[str]:
    """Gives the subjects that differ only in letter case, spacing or punctuation, or else those with that number."""
    if not (bare := _bare(typed)) or len(typed) > _LONGEST:
        return []
    digits, start = _digits(bare), lookup_key("subject", "")[:-2]
    pattern = "%" + "%".join(digits) + "%"
    has_digits = (
        cast(lookups.c.key, Text).like(pattern)
        if store.database.is_sqlite
        else lookups.c.key.bool_op("LIKE")(pattern.encode())
    )
    of_executions = lookups.c.owner.startswith(WorkflowExecution.prefix) | lookups.c.owner.startswith(Amendment.prefix)
    query = select(lookups.c.key).where(
        *store.where(lookups), lookups.c.key.between(start, start + b"\xff"), has_digits, of_executions
    )
    pairs = (pair_in(row.key) for row in store.stream(query.distinct()))
    known = {pair[1]: _bare(pair[1]) for pair in pairs if pair}
    if typed.strip() in known:
        return []
    alike = [subject for subject, its in known.items() if its == bare]
    if not alike and len(digits) >= _FEWEST_DIGITS:
        alike = [subject for subject, its in known.items() if _digits(its) == digits]
    return sorted(alike)[:_MOST]
