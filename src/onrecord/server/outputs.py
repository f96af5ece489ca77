"""The keys that programs may rely on, for the OpenAPI document. The views in operations/ give these and more."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from onrecord.domain.access import Role
from onrecord.domain.assets import AssetKind
from onrecord.domain.executions import Origin
from onrecord.domain.experiments import Status
from onrecord.domain.leaderboards import Entry, GateResult, Recommendation
from onrecord.domain.replays import ReplayResult

Item = TypeVar("Item")


class Output(BaseModel):
    model_config = ConfigDict(extra="allow")


class Problem(Output):
    type: str
    title: str
    status: int
    detail: str = Field(description="What is wrong, and what to do.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page; null on the last.")


class Record(Output):
    id: str
    tenant: str
    created_by: str
    created_at: str


class Queued(Record):
    job_id: str | None = Field(None, description="In a 202, the job that does the work.")


class Asset(Output):
    id: str | None = Field(description="Null in a preview.")
    kind: AssetKind
    name: str
    version: int | None = None
    digest: str | None = None
    registered: bool | None = Field(None, description="Whether applications get this version.")
    spec: dict[str, Any]


class Candidate(Record):
    name: str
    candidate_hash: str
    configuration: dict[str, Any]


class EvaluationRun(Record):
    candidate: str
    status: Literal["RUNNING", "COMPLETED", "FAILED"]
    started_at: str
    finished_at: str | None


class Review(Record):
    target_id: str
    decision: Literal["accept", "reject"]
    reason: str | None


class Leaderboard(Output):
    id: str | None = Field(description="Null in a preview.")
    experiment_id: str
    strategy: str
    entries: list[Entry]
    recommendation: Recommendation | None
    gate: GateResult | None
    reviews: list[Review] = Field(description="Oldest first. The last one stands.")


class Experiment(Queued):
    name: str
    status: Status
    candidates: list[Candidate]
    runs: list[EvaluationRun]
    leaderboard: Leaderboard | None = Field(description="The latest.")


class DryRun(Output):
    executions: int
    first_request: dict[str, Any] | None
    likely_cost_usd: float | None = Field(description="Null if a price is unknown.")


class Evaluation(Record):
    execution_id: str
    evaluator_version: str
    scores: dict[str, float | None]
    reason: str | None


class Execution(Queued):
    status: Literal["RUNNING", "SUCCEEDED", "FAILED"]
    origin: Origin
    config_hash: str | None
    candidate: str | None
    subjects: list[str]
    input: Any
    output: Any
    scores: dict[str, float | None]
    cost_usd: float | None = Field(description="Null if it is unknown.")
    replayable: bool
    source_execution_id: str | None
    steps: list[dict[str, Any]] | None = Field(None, description="A list leaves these out.")
    evaluations: list[Evaluation] | None = None


class Replay(Queued):
    status: Literal["RUNNING", "COMPLETED"]
    reason: str
    source_execution_id: str
    produced_execution_id: str | None
    comparison_id: str | None
    drift_id: str | None
    output_changed: bool | None
    changed_conditions: list[str]
    causes: list[str]
    result: ReplayResult | None


class Study(Queued):
    status: Literal["RUNNING", "COMPLETED"]
    verdict: Literal["drifted", "stable", "inconclusive"] | None


class Job(Output):
    id: str
    status: Literal["QUEUED", "RUNNING", "COMPLETED", "FAILED"]
    record_id: str | None = None
    error: str | None = None


class Event(Output):
    sequence: int
    type: str
    at: str
    actor: str
    record_id: str
    record_digest: str


class Token(Record):
    name: str
    role: Role
    expires_at: str | None
    revoked_at: str | None
    token: str | None = Field(None, description="The secret. It is given once, when the token is created.")
