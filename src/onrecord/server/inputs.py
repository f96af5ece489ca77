"""What requests may hold. No field takes a path, a variable's name, a URL or code."""

from typing import Annotated, Any, Literal

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from onrecord.access.tokens import DEFAULT_EXPIRY
from onrecord.domain.access import Role
from onrecord.domain.cases import Roles
from onrecord.domain.errors import NotFound
from onrecord.domain.leaderboards import Gate, Ranking
from onrecord.domain.limits import MAX_CASES, MAX_COHORT, MAX_PAGE, MAX_REPEATS

Id = Annotated[str, Path(description="The id, or its short form.")]
AssetKind = Literal["prompt", "dataset", "policy", "evaluator", "monitor"]
Stored = Annotated[str, Field(description="A stored asset's name, or name@version.")]
Evaluator = Annotated[str | dict[str, Any], Field(description="A type, a stored evaluator's name, or settings.")]


def of_kind(prefix: str, reference: str) -> str:
    """Returns the reference, or refuses one of another kind than the address is for."""
    if not reference.startswith(f"{prefix}_") or not reference.isidentifier():
        raise NotFound(f"{reference[:80]!r} was not found. The ids here look like {prefix}_1a2b3c4d.")
    return reference


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def given(self, *without: str) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None and name not in without}


class Paging(Input):
    cursor: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=MAX_PAGE)


class Period(Input):
    since: str | None = Field(None, description="From this date or time on (UTC).", examples=["2026-03-01"])
    until: str | None = Field(None, description="Up to and including this date or time (UTC).")


class SourceFilters(Period):
    experiment: str | None = Field(None, description="Of this experiment.")
    candidate: str | None = Field(None, description="Of this candidate, by name or id.")
    workflow: str | None = None
    subject: str | None = Field(None, description="About this claim or customer.")
    uses: str | None = Field(None, description="Governed by this asset, such as claim-rules@3.")
    served_model: str | None = Field(None, description="Answered by this model, as the provider names it.")
    decision: str | None = None
    score: str | None = Field(None, description="With such a score.", examples=["groundedness < 0.5"])
    label: str | None = Field(None, description="That people gave such a value.", examples=["correctness = 0"])
    origin: str | None = Field(
        None, description="production, experiment, replay or backtest. By default, the first two."
    )


class ExecutionFilters(SourceFilters):
    status: str | None = Field(None, description="RUNNING, SUCCEEDED or FAILED.")


class Limits(Input):
    budget_usd: float | None = Field(None, ge=0)
    concurrency: int | None = Field(None, ge=1, le=1024)


class Run(Limits):
    limit: int | None = Field(None, ge=1, le=MAX_CASES, description="Only the first so many cases.")
    reuse: str | None = Field(None, description="Take the answers to identical requests from this experiment.")


class Start(Run):
    run: bool = Field(False, description="Start it at once.")


class Retry(Limits):
    assume: Literal["done", "not-done", "failed", "stuck"] | None = Field(
        None, description="Whether a side effect happened, that a failure is final, or that its process is stuck."
    )
    reason: str | None = None


class Cancel(Input):
    reason: str | None = None


class Rows(Input):
    rows: list[dict[str, Any]] = Field(min_length=1)
    name: str | None = Field(None, description="What the dataset is stored as.")
    columns: Roles | None = None


class Message(Input):
    """A message as Chat Completions has it. Each text in it is a template."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None


class NewCandidate(Input):
    """A candidate is a prompt with a model, or the `output` column that already holds the answers."""

    name: str | None = None
    prompt: Stored | None = None
    model: Stored | None = None
    output: str | None = None
    params: dict[str, Any] = Field({}, examples=[{"temperature": 0}])
    metadata: dict[str, Any] = {}
    dataset: Stored | Rows | None = None
    evaluators: list[Evaluator] | None = None


class Definition(Limits):
    """A definition has the experiment file's keys. A model is one of the server's connections."""

    name: str
    problem: str | None = None
    dataset: Stored | Rows
    columns: Roles | None = None
    prompts: dict[str, str | list[Message]] = Field({}, description="A template, messages, or name@version.")
    models: dict[str, Stored] = {}
    evaluators: list[Evaluator] = Field(min_length=1, examples=[["exact_match"]])
    candidates: list[NewCandidate] | None = Field(None, description="By default, each prompt with each model.")
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    ranking: str | Ranking = "overall"
    gate: Gate | None = None
    stop_early: bool = Field(False, description="Stop calling a candidate once it has clearly lost.")
    timeout_s: float | None = Field(None, gt=0)
    max_attempts: int | None = Field(None, ge=1, le=100)


class Changes(Input):
    """What the new draft has in place of the experiment's own. A key that is left out stays as it is."""

    name: str | None = None
    problem: str | None = None
    columns: Roles | None = Field(None, description='A role with "" is given to no column.')
    evaluators: list[Evaluator] | None = Field(None, min_length=1)
    repeats: int | None = Field(None, ge=1, le=MAX_REPEATS)
    strategy: str | None = None
    stop_early: bool | None = None
    remove: list[str] = Field([], description="The names of candidates.")
    add: list[NewCandidate] = []


class CaseFilters(Paging):
    only: str | None = Field(None, description="failed, wrong_in_all or differing.")
    metric: str | None = Field(None, description="What the last two go by. By default, any metric.")
    search: str | None = Field(None, description="Words of the question, the expected answer or the id.")


class NewAsset(Input):
    kind: AssetKind
    name: str
    value: Any = Field(
        description="A prompt's text or messages, a policy's text, rows, or an evaluator's or monitor's settings."
    )
    columns: Roles | None = Field(None, description="Which of a dataset's columns has which role.")


class RankingKeys(Ranking):
    """Each key that is given replaces the experiment's own."""

    model_config = ConfigDict(defer_build=False)


class NewComparison(Input):
    a: str = Field(description="A candidate's id or name, or an execution's id.")
    b: str
    experiment: str | None = Field(None, description="Where to look names up.")
    by: str | None = Field(None, description="A column to slice the cases by.")


class NewEvaluation(Input):
    target_id: str = Field(description="An execution or an experiment.")
    evaluators: list[Evaluator] = Field(min_length=1, examples=[["token_f1"]])
    budget_usd: float | None = Field(None, ge=0)


class NewCalibration(Limits):
    dataset: Stored | Rows = Field(description="Or a sample's id, which needs no `output` and no `label`.")
    columns: Roles | None = None
    evaluator: Evaluator
    output: str | None = Field(None, description="The column with the answers.")
    label: str | None = Field(None, description="The column that says whether each answer is good.")
    positive: str | None = Field(None, description="The label of a good answer, unless it is 1, true, yes or pass.")
    metric: str | None = Field(None, description="Of an evaluator that has several. By default, its first.")


Rebuild = Annotated[StrictBool, Field(description="Run the code on the recorded packages, if the tenant may run code.")]
Stepwise = Annotated[StrictBool, Field(description="Send each recorded model request again, and run no code.")]


class NewReplay(Input):
    source_execution_id: str
    reason: str
    playback: StrictBool = Field(False, description="Take the model's answers from the record too.")
    steps: Stepwise = False
    rebuild: Rebuild = False
    evaluators: list[Evaluator] = []


class Cohort(Limits):
    execution_ids: list[str] = Field([], max_length=10_000)
    filters: ExecutionFilters = ExecutionFilters.model_construct()
    limit: int | None = Field(None, ge=1, le=MAX_COHORT, description="Only the newest so many.")


class NewBacktest(Cohort):
    live: list[str] = Field([], max_length=100, description="Tools, state and artifacts to read as they are today.")
    model: list[str] = Field([], max_length=100, description="Each MODEL or NAME=MODEL replaces the application's.")


class NewStudy(Cohort):
    reason: str
    repeats: int = Field(2, ge=1, le=MAX_REPEATS)
    steps: Stepwise = False
    rebuild: Rebuild = False


class NewReview(Input):
    target_id: str = Field(description="A leaderboard, a replay or a drift study.")
    decision: Literal["accept", "reject"]
    reason: str


class NewToken(Input):
    role: Role
    name: str | None = Field(None, description="The actor on each event that it causes.")
    expires: str = Field(DEFAULT_EXPIRY, description="12h, 90d, a date, or never.")
