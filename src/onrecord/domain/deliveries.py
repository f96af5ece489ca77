"""What an application sends to a server. It names no tenant, actor, origin, folder or record of the server's."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from onrecord.domain.assets import Pin
from onrecord.domain.code import FrozenCode
from onrecord.domain.frozen import Frozen
from onrecord.domain.metrics import Metric
from onrecord.domain.packages import Inventory

MOST_AT_ONCE = 100

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Timestamp = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}Z$")]
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")]
Name = Annotated[str, Field(max_length=300)]
SourcePath = Annotated[str, Field(pattern=r"^([^./\\:\x00-\x1f][^/\\:\x00-\x1f]*/)*[^/\\:\x00-\x1f]+\.py$")]
DataPath = Annotated[str, Field(pattern=r"^[^/\x00-\x1f][^\x00-\x1f]*$")]
JsonText = Annotated[str, Field(description="A JSON value as text, so that it arrives exactly.")]


class SentEvaluator(Frozen):
    name: str
    spec: dict[str, Any]


class SentCode(FrozenCode):
    files: dict[SourcePath, str]
    data: dict[DataPath, str] = Field(default_factory=dict)

    def spec(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class SentSetup(Frozen):
    """Prompts, models and policies must be the server's own. They are found by name and digest."""

    workflow: str
    code: SentCode | None
    packages: dict[Package, Name]
    installed: Inventory | None = None
    prompts: dict[Name, Pin]
    models: dict[Name, Pin]
    policies: dict[Name, Pin]
    evaluators: list[SentEvaluator] = Field(max_length=MOST_AT_ONCE)


class SentScore(Frozen):
    evaluator: int = Field(ge=0, description="Its position in the set-up's evaluators.")
    metrics: list[Metric]
    scores: dict[str, float | None]
    given_class: int | None = Field(default=None, ge=0, exclude_if=lambda position: position is None)
    verdict: JsonText | None
    steps: list[JsonText]


class SentExecution(Frozen):
    """An artifact among what it `saw` is named by the `digest` of a file that was uploaded."""

    id: str = Field(pattern=r"^exe_[0-9a-f]{28}$")
    started_at: Timestamp
    finished_at: Timestamp | None = Field(
        description="Null if its process died. It is sent again once a retry ends it."
    )
    cause: Annotated[str, Field(pattern=r"^[a-z_]{1,40}$")] | None
    latency_ms: Annotated[float, Field(ge=0)] | None
    lacking: list[str]
    strays: list[str]
    obstacles: list[str] = Field(default_factory=list)
    saw: list[tuple[Literal["input", "start", "state", "artifact", "environment"], JsonText]]
    steps: list[JsonText]
    intents: list[JsonText] = Field(
        default_factory=list, description="If it is unfinished: the side effects that it began."
    )
    assumptions: list[JsonText]
    summary: JsonText
    scores: list[SentScore]


class Delivery(Frozen):
    model_config = ConfigDict(defer_build=False)  # a route takes it as its body

    setup: SentSetup
    executions: list[SentExecution] = Field(max_length=MOST_AT_ONCE)


class Receipt(Frozen):
    """`stored` also answers what was stored before. For `needs_artifacts`, upload those and send it again."""

    id: str
    result: Literal["stored", "needs_artifacts", "rejected"]
    detail: str | None = None
    artifacts: list[Digest] = Field(default_factory=list)
    erased: bool = Field(default=False, description="With `stored`: an erasure took it. Keep no copy of it.")
