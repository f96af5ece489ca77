"""Finds the subjects that a person may have meant. Searches, holds and erasures take a subject only as it is."""

import re

from sqlalchemy import Text, cast, func, select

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
    # The database rules most subjects out: any that is alike has these characters, in this order.
    needed = digits if len(digits) >= _FEWEST_DIGITS else re.sub("[^a-z0-9]", "", bare)
    pattern = f"{start.decode()}%{'%'.join(needed)}%"
    if store.database.is_sqlite:
        may_match = cast(lookups.c.key, Text).like(pattern)  # which ignores the case of ASCII letters
    else:
        may_match = func.encode(lookups.c.key, "escape", type_=Text).ilike(pattern)
    of_executions = lookups.c.owner.startswith(WorkflowExecution.prefix) | lookups.c.owner.startswith(Amendment.prefix)
    query = select(lookups.c.key).where(
        *store.where(lookups), lookups.c.key.between(start, start + b"\xff"), may_match, of_executions
    )
    pairs = (pair_in(row.key) for row in store.stream(query.distinct()))
    known = {pair[1]: _bare(pair[1]) for pair in pairs if pair}
    if typed.strip() in known:
        return []
    alike = [subject for subject, its in known.items() if its == bare]
    if not alike and len(digits) >= _FEWEST_DIGITS:
        alike = [subject for subject, its in known.items() if _digits(its) == digits]
    return sorted(alike)[:_MOST]
