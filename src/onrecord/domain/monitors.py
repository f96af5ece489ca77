"""What a monitor watches, and the alerts that it raises."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from onrecord.domain.assets import Pin
from onrecord.domain.frozen import Frozen
from onrecord.domain.record import Record

ANALYSIS_REVISION = 1  # raise this with any change to a test that could alter a stored finding
BUDGET_DAYS = 30
SHOWN_BY_REPLAY = ("decision", "action", "score")  # its tools' failures and delays come from the record

Signal = Literal[
    "decision", "action", "failure", "score", "unscored", "limit", "served_model", "drift", "silence", "stuck"
]
NO_DECISION, RARE_DECISION = "none", "rare"  # keys beside those of the common decisions, which are numbers
Named = Literal["decision", "action"]  # the signals that are counted by name
Work = Literal["checking", "scoring", "studying", "pricing", "notifying"]  # what a monitor can be stuck at
AlertKind = Literal["change", "silence", "stuck"]
CauseKind = Literal["version", "served_model", "model", "evaluator", "inputs", "unknown"]


class Limit(Frozen):
    """Says that each execution's latency or cost should be below a bound."""

    bound: float
    inclusive: bool

    def is_broken_by(self, value: float) -> bool:
        return value > self.bound if self.inclusive else value >= self.bound


class DriftSchedule(Frozen):
    every_hours: int
    executions: int


class MonitorSettings(Frozen):
    """The `spec` of a monitor's asset version."""

    workflow: str
    enabled: bool
    evaluators: list[Pin]
    sample: float
    limits: dict[Literal["latency_ms", "cost_usd"], Limit]
    drift: DriftSchedule | None
    budget_usd: float | None
    notify: list[str]


class Example(Frozen):
    """Points to a decision or an action's name in an execution. The text is content, so it is never copied."""

    execution_id: str
    place: int  # among that execution's names, in sorted order


class Move(Frozen):
    """A share or a mean score before and after a change, with the number of executions behind each."""

    key: str = ""  # among the family's counts
    before: float
    before_count: int
    after: float
    after_count: int
    examples: list[Example] = Field(default_factory=list)  # of its name, or for rare decisions, of each common one

    @property
    def rose(self) -> bool:
        return self.after > self.before


class Finding(Frozen):
    """One thing that a monitor noticed. A position is a sequence number in the ledger."""

    signal: Signal
    analysis_revision: int = ANALYSIS_REVISION
    name: str = ""  # of the metric, the served model, or the work that is stuck
    since: str  # when it most likely began
    unchanged_until: str  # the same, unless it may go on from a change that was rejected
    unchanged_since: str | None = None  # when the level before it began, if that followed another change
    earliest: int  # the change began at a position from `earliest` to `latest`, and most likely at `began`
    began: int
    latest: int
    noticed: int
    moves: list[Move] = Field(default_factory=list)  # the clearest rise first, or else the clearest fall
    is_return: bool = False  # it ends the finding on the same topic that comes before it in the alert
    scale: tuple[float, float] = (0.0, 1.0)  # the lowest and highest value of a score
    limit: Limit | None = None
    evaluator_id: str | None = None
    study_id: str | None = None
    execution_ids: list[str] = Field(default_factory=list)  # the first that show it

    @property
    def kind(self) -> AlertKind:
        return self.signal if self.signal in ("silence", "stuck") else "change"

    @property
    def topic(self) -> str:
        return f"{self.signal} {self.name} {self.evaluator_id}"

    @property
    def identity(self) -> str:
        return f"{self.topic} {self.began}"

    @property
    def named(self) -> Named | None:
        return self.signal if self.signal in ("decision", "action") else None


def return_of(finding: Finding, findings: Sequence[Finding]) -> Finding | None:
    """Finds what says that a finding has ended, among those of its alert."""
    later = findings[findings.index(finding) + 1 :]
    return next((one for one in later if one.is_return and one.topic == finding.topic), None)


def going_on(findings: Sequence[Finding]) -> list[Finding]:
    """Picks those of an alert's findings that have not ended."""
    return [one for one in findings if not one.is_return and return_of(one, findings) is None]


class Cause(Frozen):
    """What most likely caused a change. If the kind is `unknown`, the other fields hold what could not be settled."""

    kind: CauseKind
    versions: list[Pin] = Field(default_factory=list)  # that the workflow began to use when the change began
    served_models: list[str] = Field(default_factory=list)  # that began to answer then
    replaced_versions: list[Pin] = Field(default_factory=list)  # those that the new ones displaced
    replaced_models: list[str] = Field(default_factory=list)
    study_id: str | None = None


class Alert(Record):
    """Its content is the `counts` behind each finding, and for a monitor that is stuck, the `problem`."""

    prefix = "alert"

    monitor: Pin
    workflow: str
    findings: list[Finding]
    cause: Cause | None  # only a change has one


class AlertUpdate(Record):
    """More findings of the same change, its end, or its cause. Its content is as an alert's."""

    prefix = "upd"

    alert_id: str
    findings: list[Finding]
    cause: Cause | None
