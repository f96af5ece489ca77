"""What a monitor remembers from one check to the next: counts, positions and ids, and no content."""

from pydantic import BaseModel
from sqlalchemy import Connection, select

from onrecord.analysis.changes import History
from onrecord.analysis.limits import Breaches
from onrecord.analysis.returns import Excursion
from onrecord.analysis.silence import DAY, Pace, allowed_gap
from onrecord.domain.errors import Conflict
from onrecord.domain.metrics import Metric
from onrecord.domain.monitors import Named, Signal, Work
from onrecord.monitors.naming import Names
from onrecord.store.store import Store
from onrecord.store.tables.monitors import watches

MOST_MODELS = 100  # beyond that, a served model's name is more like an id


class Family(BaseModel):
    """Signals that are tested together, such as the shares of all decisions."""

    signal: Signal
    metric: Metric | None = None
    evaluator_id: str | None = None
    history: History = History()
    is_live: bool = False  # it has been given all of its reference
    last_position: int = 0
    rejected_until: int = 0  # the history skips a rejected change, and goes on from this position
    steady_from: int = 0  # the position after its last change or return


class Departure(BaseModel):
    """How a family left its reference, for as long as it has not come back."""

    reference: History  # which a rejection goes back to
    steady_from: int
    finding: str  # the identity of the one that it gave
    excursion: Excursion


class Raised(BaseModel):
    """An alert whose review the monitor has yet to act on."""

    departures: dict[str, Departure] = {}  # by family
    studied: bool = False


class Quiet(BaseModel):
    """A silence that raised an alert, and goes on."""

    since: float
    finding: str  # its identity
    accepted: bool = False


class Sampled(BaseModel):
    """How far one of the monitor's evaluators has got."""

    evaluator_id: str  # as this installation computes it
    position: int
    started: int  # what ended before this is its reference
    count: int = 0
    suspects: list[str] = []  # the verdicts that an earlier check could not get
    costs: dict[str, tuple[int, float]] = {}  # the judge's calls so far, and what they cost


class Studying(BaseModel):
    """The drift study that is under way."""

    study_id: str
    first: int  # the position of its earliest execution
    spent_usd: float = 0.0  # as far as that is counted in `spending`
    tried_at: float = 0.0
    tried_by: str = ""  # the monitor's version


class Watch(BaseModel):
    workflow: str
    revision: int = 0
    floor: int  # the position of the reference's first execution
    started: int  # the position of the monitor's registration
    started_at: float
    position: int  # the next to read
    checked_at: str | None = None
    reference_size: int = 0
    watched: int = 0  # executions since the reference
    backdated: int = 0  # executions that were left out, as they arrived long after they ran
    open: dict[str, Raised] = {}

    families: dict[str, Family] = {}
    names: dict[Named, Names] = {"decision": Names(), "action": Names()}
    served: dict[str, dict[str, int]] = {}  # by the digest of a requested model: where each served one was last seen
    breaches: dict[str, Breaches] = {}  # by the limit in words
    unpriced: int = 0  # how many executions in a row called a model at an unknown cost

    pace: Pace = Pace()
    newest: float = 0.0  # when the latest execution began
    last_arrival: float = 0.0
    quiet: Quiet | None = None
    tolerated_gap: float = 0.0

    sampled: dict[str, Sampled] = {}  # by the evaluator that the settings name
    spending: dict[str, float] = {}  # by day
    stuck: dict[Work, float] = {}  # when each kind of work that still fails last raised an alert

    studying: Studying | None = None
    studies_weighed: int = 0  # how many had completed when open alerts were last held against them
    last_study_id: str | None = None
    studied_at: float | None = None
    study_floor: int = 0  # executions before this came from a model that has since been accepted as changed
    study_before: int = 0  # the next scheduled study replays executions before this position

    @property
    def families_in_use(self) -> int:
        """Counts those that share the allowance of false alerts. One in which nothing has ever happened takes none."""
        return max(1, sum(bool(family.history.keys) for family in self.families.values()))

    @property
    def gap_allowed(self) -> float:
        """Gives the seconds without an execution after which the workflow has fallen silent."""
        while_unknown = 8 * DAY if self.newest else DAY
        return max(allowed_gap(self.pace) or while_unknown, self.tolerated_gap)

    def tolerate(self, gap_s: float) -> None:
        """Takes a pause of about this length as usual from now on."""
        self.tolerated_gap = max(self.tolerated_gap, 1.25 * gap_s)

    @property
    def has_too_many_models(self) -> bool:
        return sum(map(len, self.served.values())) >= MOST_MODELS


def watch_of(store: Store, monitor: str) -> Watch | None:
    rows = store.rows(select(watches.c.body).where(*store.where(watches, monitor=monitor)))
    return Watch.model_validate_json(rows[0].body) if rows else None


def save_watch(connection: Connection, tenant: str, monitor: str, watch: Watch) -> None:
    """Stores a watch by compare-and-swap, which fences off a check that has lost its lock."""
    read, watch.revision = watch.revision, watch.revision + 1
    values = {"revision": watch.revision, "body": watch.model_dump_json().encode()}
    own = watches.c.tenant == tenant, watches.c.monitor == monitor, watches.c.revision == read
    if not read:
        connection.execute(watches.insert().values(tenant=tenant, monitor=monitor, **values))
    elif not connection.execute(watches.update().where(*own).values(values)).rowcount:
        raise Conflict(f"Another process checked the monitor {monitor} first.")


def forget_watch(store: Store, monitor: str) -> None:
    with store.database.writing() as connection:
        connection.execute(watches.delete().where(*store.where(watches, monitor=monitor)))
