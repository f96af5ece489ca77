"""An experiment, its lifecycle, its candidates and their runs."""

from typing import Any, Literal

import rfc8785
from pydantic import Field

from onrecord.domain.assets import Pin
from onrecord.domain.errors import Forbidden
from onrecord.domain.executions import Setup, digest_of_settings
from onrecord.domain.frozen import Frozen
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Gate, Ranking
from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record
from onrecord.domain.values import digest
from onrecord.domain.ways_out import Key, WayOut

Status = Literal["DRAFT", "RUNNING", "COMPLETED", "FAILED", "ARCHIVED"]
Action = Literal[
    "add_candidate", "amend", "discard", "start", "retry", "pause", "complete", "fail", "cancel", "archive",
    "archive_cancelled",
]  # fmt: skip
Ending = Literal["cancelled", "discarded", "amended"]

# action: (the status it needs, the status it gives, the event, how a refusal names it)
LIFECYCLE: dict[Action, tuple[Status, Status, str, str]] = {
    "add_candidate": ("DRAFT", "DRAFT", "experiment.extended", "given another candidate"),
    "amend": ("DRAFT", "ARCHIVED", "experiment.amended", "amended"),
    "discard": ("DRAFT", "ARCHIVED", "experiment.discarded", "discarded"),
    "start": ("DRAFT", "RUNNING", "experiment.started", "run"),
    "retry": ("RUNNING", "RUNNING", "experiment.retried", "retried"),
    "pause": ("RUNNING", "RUNNING", "experiment.interrupted", "interrupted"),
    "complete": ("RUNNING", "COMPLETED", "experiment.completed", "completed"),
    "fail": ("RUNNING", "FAILED", "experiment.failed", "failed"),
    "cancel": ("RUNNING", "FAILED", "experiment.cancelled", "cancelled"),
    "archive": ("COMPLETED", "ARCHIVED", "experiment.archived", "archived"),
    "archive_cancelled": ("FAILED", "ARCHIVED", "experiment.archived", "archived"),
}
_ENDINGS: dict[Action | None, Ending] = {
    "cancel": "cancelled",
    "archive_cancelled": "cancelled",
    "discard": "discarded",
    "amend": "amended",
}

_ONLY_ANEW: dict[Status, str] = {
    "COMPLETED": " A follow-up is a new experiment.",
    "FAILED": " That is final; a follow-up is a new experiment.",
    "ARCHIVED": " That is final, and it can still be read.",
}
_WAYS_OUT: dict[Status, Key] = {"DRAFT": "start", "RUNNING": "retry_or_cancel"}


class RunOptions(Frozen):
    """Says how work is done. No option belongs to any candidate's configuration."""

    concurrency: int = Field(default=8, ge=1, le=1024)
    budget_usd: float | None = Field(default=None, ge=0)
    timeout_s: float = Field(default=300, gt=0)
    max_attempts: int = Field(default=5, ge=1, le=100)
    limit: int | None = Field(default=None, ge=1)
    reuse: str | None = None


class Experiment(Record):
    prefix = "exp"

    name: str
    problem: str | None = None
    origin: Literal["experiment", "backtest"] = "experiment"
    dataset: Pin
    evaluators: list[Pin]
    repeats: int
    ranking: Ranking
    gate: Gate | None = None
    stop_early: bool = False
    order_seed: str | None = None  # of the random order in which its cases are run, if it stops early
    follows: str | None = None  # the experiment that it is a follow-up of
    amends: str | None = None  # the draft whose place it took
    received: bool = False  # it runs on the machine that sent it, so nothing that it names is trusted


class ExperimentState(Record):
    """One step of an experiment's lifecycle. Steps are numbered, so two writers cannot both take the next one."""

    prefix = "state"

    experiment_id: str
    number: int
    status: Status
    action: Action | None
    options: RunOptions

    @property
    def ending(self) -> Ending | None:
        """Says how a person ended the experiment before it had a result, if one did."""
        return _ENDINGS.get(self.action)

    def require(self, status: Status, participle: str) -> None:
        if self.status != status:
            name = short_id(self.experiment_id)
            raise Forbidden(
                f"{name} is {self.status}, and only a {status} experiment can be {participle}."
                + _ONLY_ANEW.get(self.status, ""),
                WayOut(_WAYS_OUT.get(self.status, "show"), id=name),
            )


class ExperimentCandidate(Record):
    prefix = "cand"

    experiment_id: str
    number: int
    name: str
    setup_id: str
    metadata: dict[str, Any]
    candidate_hash: str


def candidate_hash(setup: Setup, metadata: dict[str, Any]) -> str:
    evaluators = sorted(pin.digest for pin in setup.evaluators)
    return digest(rfc8785.dumps([setup.configuration_hash, digest_of_settings(metadata), *evaluators]))


class EvaluationRun(Record):
    """Ties a candidate to its executions. Its content is the `rows` of its own dataset, and the `reason` it failed."""

    prefix = "run"

    experiment_id: str
    candidate_id: str
    status: Literal["RUNNING", "COMPLETED", "STOPPED", "FAILED"] = "RUNNING"
    cases: int
    on_basis: bool  # it has each of the experiment's cases, and numbers them as the experiment does
    started_at: str
    finished_at: str | None = None
    succeeded: int = 0
    failed: int = 0
    stopped_after: int | None = None  # so many cases of the experiment's random order, if it is STOPPED

    @property
    def sealed(self) -> bool:
        return self.status != "RUNNING"


class Criterion(Record):
    """One evaluator version applied to some runs, with the cases that it cannot apply to."""

    prefix = "crit"

    experiment_id: str
    evaluator: Pin
    evaluator_type: str
    evaluator_version: str
    metrics: list[Metric]
    basis: bool  # one of the experiment's own, by which everyone is ranked
    run_ids: list[str]
    left_out: list[int]
    # For a classifier, the position of each case's label among the metric's classes, or -1 where it has none.
    expected_classes: list[int] = Field(default_factory=list)
    replaces: str | None = None  # the criterion of an earlier revision that the experiment began with
