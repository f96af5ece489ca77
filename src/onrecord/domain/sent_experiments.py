"""An experiment that runs on the sender's machine, as it travels to a server. It names no tenant, actor or folder."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from onrecord.domain.cases import Roles
from onrecord.domain.deliveries import MOST_AT_ONCE, Name, Package, SentCode, SentEvaluator, SentExecution, Timestamp
from onrecord.domain.experiments import RunOptions
from onrecord.domain.frozen import Frozen
from onrecord.domain.leaderboards import Gate, Ranking
from onrecord.domain.limits import MAX_CANDIDATES, MAX_REPEATS
from onrecord.domain.metrics import Metric
from onrecord.domain.packages import Inventory

Position = Annotated[int, Field(ge=0, description="A position in the experiment's list of that name.")]


class SentAsset(Frozen):
    name: str
    spec: dict[str, Any]


class SentRows(Frozen):
    name: str
    rows: list[dict[str, Any]]
    columns: Roles


class SentCandidate(Frozen):
    name: str
    adapter: Literal["prompt", "column", "workflow"]
    column: str | None
    code: SentCode | None
    packages: dict[Package, Name]
    installed: Inventory | None = None
    params: dict[str, Any]
    prompts: dict[Name, SentAsset]
    models: dict[Name, SentAsset]
    policies: dict[Name, SentAsset]
    replaces: list[Name] | None = None
    metadata: dict[str, Any]
    dataset: Position
    evaluators: list[Position]


class SentCriterion(Frozen):
    evaluator: Position
    metrics: list[Metric] = Field(min_length=1)
    basis: bool = Field(description="Whether it is one of the experiment's own, by which everyone is ranked.")
    left_out: list[Annotated[int, Field(ge=0)]] = Field(description="The cases that it cannot apply to.")
    candidates: list[str]


class SentExperiment(Frozen):
    model_config = ConfigDict(defer_build=False)  # a route takes it as its body

    name: str
    problem: str | None
    datasets: list[str | SentRows] = Field(min_length=1, description="Ids or rows. The first is the experiment's.")
    evaluators: list[SentEvaluator] = Field(min_length=1)
    candidates: list[SentCandidate] = Field(min_length=1, max_length=MAX_CANDIDATES)
    criteria: list[SentCriterion]
    repeats: int = Field(ge=1, le=MAX_REPEATS)
    ranking: Ranking
    gate: Gate | None
    stop_early: bool = False
    options: RunOptions


class SentResult(SentExecution):
    """One candidate's execution of one case. What it `saw` leaves the case out, since the server has that."""

    finished_at: Timestamp
    candidate: str
    case: int = Field(ge=0)
    repeat: int = Field(ge=0)


class SentResults(Frozen):
    model_config = ConfigDict(defer_build=False)

    executions: list[SentResult] = Field(max_length=MOST_AT_ONCE)


class SentEnding(Frozen):
    model_config = ConfigDict(defer_build=False)

    ended: dict[str, Any] = Field(description="For each candidate whose run has ended, why it failed, or null.")
    stopped: dict[str, Annotated[int, Field(ge=1)]] = Field({}, description="Of those, who ran only so many cases.")
    reason: Any = Field(description="Why work is left, if any is.")
