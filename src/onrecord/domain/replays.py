"""A replay, what moved in it, a study of many, and a person's sign-off."""

from typing import Literal

from pydantic import Field

from onrecord.domain.assets import Pin
from onrecord.domain.frozen import Frozen
from onrecord.domain.leaderboards import Interval
from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record

ReplayResult = Literal[
    "not_replayable", "incomplete", "no_compatible_baseline", "diverged", "within_tolerance", "reproduced"
]
DriftCause = Literal["model", "workflow", "environment", "evaluator"]
BaselineCheck = Literal["source", "tenant", "evaluator", "metric"]
ReplayMode = Literal["live", "playback", "steps"]
StepChange = Literal["same", "other_wording", "other_answer", "other_choice"]
Selection = Literal["cohort", "outcome", "hand"]

DECISION = "decision"  # the evaluator type, and its metric
ACTIONS = "actions"  # the name of their test in a study
ABANDONED = "Its study was cancelled before it had a result."  # the explanation of such a replay
TOLERANCE = 0.05  # of a metric's range


class StepOutcome(Frozen):
    """How the answer to one request of a stepwise replay differs from the source's."""

    step: int  # its number in the source, from 1
    change: StepChange
    is_last: bool  # its answer is the one that is scored


class Replay(Record):
    """Its content is the `request` (reason and allowances) and the `findings`, which are in words."""

    prefix = "rpl"

    status: Literal["RUNNING", "COMPLETED"] = "RUNNING"
    mode: ReplayMode
    source_execution_id: str
    config_hash: str | None
    evaluators: list[Pin]
    evaluators_chosen: bool = False  # by whoever asked, and then each needs a baseline
    study_id: str | None = None
    repeat: int | None = None
    execution_job_id: str
    evaluation_job_id: str
    produced_execution_id: str | None = None
    baseline_evaluation_ids: list[str] = Field(default_factory=list)
    baseline_retrospective: bool = False
    failed_check: BaselineCheck | None = None
    comparison_id: str | None = None
    drift_id: str | None = None
    output_changed: bool | None = None
    decision_changed: bool | None = None
    actions_changed: bool | None = None  # None if neither side has an action
    model_calls: int | None = None  # how many it made. None in a replay that release 0.1.0 stored
    # Model calls inside the source's tools, which a live replay could not make again. In a stepwise replay, those
    # whose new answer only the code could judge.
    untested_calls: int = 0
    step_outcomes: list[StepOutcome] = Field(default_factory=list)
    served_model_changed: bool = False
    causes: list[DriftCause] = Field(default_factory=list)
    result: ReplayResult | None = None
    finished_at: str | None = None

    @property
    def sealed(self) -> bool:
        return self.status != "RUNNING"

    @property
    def held(self) -> bool:
        """Whether it passes `--check`."""
        is_whole = not (self.served_model_changed or self.untested_calls)
        return self.result in ("reproduced", "within_tolerance") and is_whole


class Movement(Frozen):
    """One metric in the source and in the replay. A failure, or an output that no rule can read, is the worst."""

    metric: Metric
    version: str
    baseline: float
    replay: float
    recheck: float | None = None  # what a judge gave the source's output this time
    beyond_tolerance: bool
    direction: Literal["better", "worse", "same"]


class Drift(Record):
    prefix = "drf"

    replay_id: str
    decision_changed: bool | None
    movements: list[Movement]
    causes: list[DriftCause]
    first_differing_step: int | None


class Observation(Frozen):
    """One source in a study. Each list has the source's figure first, then its replays'."""

    execution_id: str
    started_at: str
    missing: ReplayResult | None = None  # why it says nothing
    diverged: int = 0
    scores: dict[str, list[float]] = Field(default_factory=dict)  # by metric and evaluator version
    decisions: list[int] | None = None  # numbered across the study, the most common as 0
    actions: list[int] | None = None  # numbered within this execution, so that equal numbers are equal actions
    marked: list[bool] | None = None  # whether each has the trait in which the study's actions differ most often
    model_calls: int | None = None
    has_untested_calls: bool = False
    may_lack_parameters: bool = False  # its requests come from a tracer that is known to leave some out


class DriftTest(Frozen):
    """One test. For decisions and actions, `then` is how often replays disagree, and `now` with the source."""

    metric: str
    cases: int
    then: float
    now: float
    difference: float
    interval: Interval
    tolerance: float
    p_value: float  # adjusted for the whole family
    verdict: Literal["drifted", "stable", "inconclusive"]
    direction: Literal["better", "worse"] | None
    executions_needed: int | None


class StudyFindings(Frozen):
    analysis_revision: int
    verdict: Literal["drifted", "stable", "inconclusive"]
    explanation: str
    counts: dict[str, int]
    tests: list[DriftTest]
    executions_needed: int | None
    model_calls: int | None = None


class DriftStudy(Record):
    """Its content is the `request`, the `cohort` of ids, and at the end `observations`, `metrics`, `conditions`."""

    prefix = "study"

    status: Literal["RUNNING", "COMPLETED", "CANCELLED"] = "RUNNING"
    size: int
    matched: int | None = None  # how many ended executions its filters found, where a limit left some of them out
    repeats: int
    selection: Selection
    stepwise: bool = False
    budget_usd: float | None = None
    findings: StudyFindings | None = None
    finished_at: str | None = None

    @property
    def sealed(self) -> bool:
        return self.status != "RUNNING"


class Review(Record):
    """Its content is the `reason`."""

    prefix = "rev"

    target_id: str
    decision: Literal["accept", "reject"]
