"""What governed an execution, what happened in it, and how it scored."""

from dataclasses import dataclass
from typing import Any, Literal

import rfc8785
from pydantic import Field

from onrecord.domain.assets import Pin
from onrecord.domain.calls import Usage
from onrecord.domain.content import ContentRef
from onrecord.domain.frozen import Frozen
from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record
from onrecord.domain.values import digest, encode

Origin = Literal["production", "experiment", "replay", "backtest"]
Mode = Origin | Literal["retry"]  # how a workflow's code is run


def digest_of_settings(settings: dict[str, Any]) -> str:
    """Top-level order means nothing. Nested order does: a model follows the order of a schema's keys."""
    return digest(encode(dict(sorted(settings.items()))))


class Configuration(Frozen):
    """What ran and the versions that it used. Many executions share one."""

    adapter: Literal["prompt", "column", "workflow", "trace"]
    column: str | None = None
    code: Pin | None = None
    packages: dict[str, str] = Field(default_factory=dict)  # Python, and those that the code imports itself
    installed: Pin | None = None  # every package. Release 0.1.0 did not record it
    params: dict[str, Any] = Field(default_factory=dict)
    # Keyed by the name that a workflow asks for; the key "" answers to any name.
    prompts: dict[str, Pin] = Field(default_factory=dict)
    models: dict[str, Pin] = Field(default_factory=dict)
    policies: dict[str, Pin] = Field(default_factory=dict)
    dataset: Pin | None = None
    # The keys of `models` that replace, with `params`, those in the application's own calls. None if nothing does.
    replaces: list[str] | None = None

    @property
    def pins(self) -> list[Pin]:
        named = [*self.prompts.values(), *self.models.values(), *self.policies.values()]
        return [pin for pin in (self.code, self.installed, *named, self.dataset) if pin]

    def hash(self) -> str:
        """Of content alone: what a version is called or numbered governs nothing."""
        named = {"prompts": self.prompts, "models": self.models, "policies": self.policies}
        fields: dict[str, Any] = {
            "adapter": self.adapter,
            "column": self.column,
            "code": self.code and self.code.digest,
            "packages": self.packages,
            "params": digest_of_settings(self.params),
            "dataset": self.dataset and self.dataset.digest,
            **{kind: {name: pin.digest for name, pin in pins.items()} for kind, pins in named.items()},
        }
        if self.replaces is not None:
            fields["replaces"] = self.replaces
        if self.installed:
            fields["installed"] = self.installed.digest
        return digest(rfc8785.dumps(fields))


class Site(Frozen):
    """Where a workflow's code stood, and the folder that it ran in. Neither is part of any hash."""

    root: str
    folder: str


ELSEWHERE = Site(root="", folder="")  # of code that arrived over HTTP, whose own folders mean nothing here


class Setup(Record):
    """A stored configuration, with the evaluators that score its executions."""

    prefix = "setup"

    configuration: Configuration
    evaluators: list[Pin]
    site: Site | None = None
    configuration_hash: str


def config_hash(setup: Setup, saw: list[ContentRef]) -> str:
    """Of a list of hex strings, which plain JSON writes just as RFC 8785 does."""
    return digest(encode([setup.configuration_hash, *(seen.commitment for seen in saw)]))


class WorkflowExecution(Record):
    """Its content is a `summary` (the last one counts), its `step`s, and for a workflow what it saw."""

    prefix = "exe"
    all_printable = True

    origin: Origin
    status: Literal["RUNNING", "SUCCEEDED", "FAILED"] = "RUNNING"
    setup_id: str
    saw: list[ContentRef] = Field(default_factory=list)  # the input first, then state and artifacts
    config_hash: str | None = None
    judged_by: ContentRef | None = None  # the experiment's row, where the candidate read another dataset
    workflow: str | None = None
    received: bool = False  # it, or its source, came over HTTP or by `import`, so nothing that it names is trusted
    trace_id: str | None = None
    process: str | None = None  # in an outbox: the name of the lock that its process holds while it lives
    source_execution_id: str | None = None
    experiment_id: str | None = None
    run_id: str | None = None
    case_number: int | None = None
    repeat: int | None = None
    started_at: str
    finished_at: str | None = None
    cause: str | None = None  # of a failure; the error's text is content
    served_models: list[str] = Field(default_factory=list)
    usage: Usage | None = None
    cost_usd: float | None = None
    spent_usd: float = 0.0  # what it counts toward a budget
    latency_ms: float | None = None
    cut_off: bool = False
    reused: bool = False
    exhausted_passes: int = 0  # only release 0.1.0 counted these here
    lacking: list[str] = Field(default_factory=list)  # what keeps it from being replayed
    strays: list[str] = Field(default_factory=list)  # what it did outside any tool, which a replay refuses
    obstacles: list[str] = Field(default_factory=list)  # what else a later replay will be stopped by

    @property
    def sealed(self) -> bool:
        return self.status != "RUNNING"


@dataclass  # not frozen, which would make each of its many fields slow to set
class Step:
    """A model or tool call. For a model, `request` and `response` are the exact bodies."""

    kind: Literal["model", "tool", "retrieval", "span"]
    name: str
    started_at: str
    request: Any
    response: Any = None
    error: str | None = None
    cause: str | None = None
    latency_ms: float | None = None
    source: Literal["live", "recorded", "reused", "suppressed", "assumed"] = "live"
    taken_from: str | None = None  # the execution and step whose answer was reused
    target: str | None = None  # the URL, or a local model's revision
    status: int | None = None
    text: str | None = None
    cut_off: bool = False
    served_model: str | None = None
    fingerprint: str | None = None
    usage: dict[str, int] | None = None
    price: dict[str, float | None] | None = None
    cost_usd: float | None = None
    earlier_tries: list[dict[str, Any]] | None = None
    read_only: bool | None = None
    within: str | None = None  # the tool or state that made this call
    asked_for: str | None = None  # the model that the code named, where a candidate chooses models or params
    types: Any = None  # the Python types in a tool's response
    raised: Any = None
    lost: str | None = None  # the part of a tool's response that could not be recorded, or what a traced call lacks
    doubt: str | None = None  # what a traced request may lack without a sign
    filled: dict[str, Any] | None = None  # the arguments that a tool changed in place, as it left them
    calls: list[dict[str, Any]] | None = None  # the tools that a traced model called; else its response has them
    supersedes: bool | None = None  # it was asked again in place of an earlier attempt's failure

    @property
    def has_effect(self) -> bool:
        return self.kind == "tool" and not self.read_only

    @property
    def transient(self) -> bool:
        """Whether it came to nothing. Whatever came of asking again is another step."""
        return self.cause not in (None, "bad_request", "unknown_model", "refused", "empty", "exception")

    @property
    def decisive(self) -> bool:
        """Whether the workflow's own code saw its result, so that a replay has it too."""
        return not self.transient and not self.within

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None or name == "request"}


@dataclass(frozen=True)
class Attempt:
    """One try at a prompt's model call, or one process's go at a workflow."""

    started_at: str
    outcome: str
    cause: str | None = None
    status: int | None = None
    error: str | None = None


class EvaluationResult(Record):
    """Its content is the `verdict` (reason and details) and a judge's `step`s."""

    prefix = "eval"
    all_printable = True

    execution_id: str
    experiment_id: str | None = None
    evaluator_id: str
    evaluator_name: str
    evaluator_type: str
    evaluator_version: str
    metrics: list[Metric]
    scores: dict[str, float | None]
    given_class: int | None = Field(default=None, ge=0, exclude_if=lambda position: position is None)  # see Verdict
    cost_usd: float | None = None  # a judge's, apart from the execution's
    spent_usd: float = 0.0
    retrospective: bool = False  # scored on request, not when the execution ended
    check_for: str = ""  # the replay for which a judge scored this execution once more

    @property
    def unscored(self) -> bool:
        return None in self.scores.values()
