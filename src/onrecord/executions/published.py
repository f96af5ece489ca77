"""The figures that may leave for a metrics system, which keeps its own copy and never hears of an erasure."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice

from sqlalchemy import select

from onrecord.domain.ids import timestamp
from onrecord.executions.trends import Trend, trend, workflows
from onrecord.store.store import Store
from onrecord.store.tables import lookups
from onrecord.store.writing import pair_in

MOST_WORKFLOWS = 50
TIMES_TO_PUBLISH, LONGEST_DECISION = 20, 60
_SILENT_DAYS = 30  # for so long a workflow that has stopped reads as zero, and does not vanish
_EXAMINED = 40


def published_trends(store: Store) -> Iterator[Trend]:
    """Gives the totals of the last 24 hours. A decision that may name a person counts among the other decisions."""
    recent = timestamp(datetime.now(UTC) - timedelta(days=_SILENT_DAYS))
    for name in islice((name for name, last in workflows(store).items() if last >= recent), MOST_WORKFLOWS):
        yield trend(store, name, "24h", only_total=True, may_name=partial(_is_common, store))


def _is_common(store: Store, decision: str, count: int) -> bool:
    """Tells whether a decision is short and frequent, and its latest executions are not mostly about one subject."""
    if count < TIMES_TO_PUBLISH or len(decision) > LONGEST_DECISION or not decision.strip().isprintable():
        return False
    latest = store.owners_by("decision", decision).order_by(lookups.c.owner.desc()).limit(_EXAMINED)
    entries = store.rows(select(lookups.c.owner, lookups.c.key).where(lookups.c.owner.in_(latest)))
    pairs = {(owner, pair) for owner, key in entries if (pair := pair_in(key))}
    subjects = Counter(value for _, (name, value) in pairs if name == "subject")
    return 2 * max(subjects.values(), default=0) < len({owner for owner, _ in pairs})
