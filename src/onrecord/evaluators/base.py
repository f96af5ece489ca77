"""What every evaluator is: frozen settings, declared metrics, and a score that is in range or absent."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from numbers import Real
from typing import Any, ClassVar, Literal, Protocol

from pydantic import Field, field_validator

from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Case, Role
from onrecord.domain.code import FrozenCode
from onrecord.domain.errors import describe
from onrecord.domain.frozen import Frozen
from onrecord.domain.metrics import COST, LATENCY, Metric, Verdict
from onrecord.domain.thinking import without_thinking
from onrecord.domain.values import as_text, is_blank

CallModel = Callable[[Model, list[Message]], Awaitable[str]]


class Resolver(Protocol):
    """Finds what settings refer to. Each method raises BadInput."""

    def code(self, reference: str) -> FrozenCode: ...
    def text(self, path: str) -> str: ...
    def model(self, name: str) -> Model: ...


class Unscorable(Exception):
    """This case cannot be scored. The message becomes the verdict's reason."""


@lru_cache(maxsize=256)
def _one_metric(name: str) -> tuple[Metric, ...]:
    return (Metric(name=name),)


class Evaluator(Frozen):
    """Fields are settings. Most evaluators add only `evaluate`."""

    revision: ClassVar[int] = 1  # goes up whenever the same settings would give another score
    name: str

    @field_validator("name")
    @classmethod
    def _usable(cls, name: str) -> str:
        if not name.strip() or name in (LATENCY, COST, "overall"):
            raise ValueError(f"{name!r} cannot name a metric. Choose another")
        return name

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return _one_metric(self.name)

    @property
    def needs(self) -> frozenset[Role]:
        """Names the roles that must not be blank for the evaluator to apply to a case."""
        return frozenset()

    def finds_blank(self, value: Any) -> bool:
        """Tells whether a role that the evaluator needs has nothing in it to go by."""
        return is_blank(value)

    @property
    def models(self) -> tuple[Model, ...]:
        """Returns the models that the evaluator asks through `call_model`."""
        return ()

    def reads_steps(self, case: Case) -> bool:
        """Tells whether a built-in needs `case.steps`, which are costly to load. A plug-in always gets them."""
        return False

    @classmethod
    def resolve(cls, settings: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
        """Returns the settings with each reference replaced by what it refers to."""
        return settings

    def prepare(self) -> None:
        """Raises BadInput if this installation cannot run it."""

    def evaluate(self, case: Case) -> Verdict:
        raise NotImplementedError

    def evaluate_batch(self, cases: Sequence[Case]) -> Iterator[Verdict]:
        return (self.checked(self.evaluate, case) for case in cases)

    async def score(self, cases: Sequence[Case], call_model: CallModel) -> list[Verdict]:
        """Returns one verdict a case. The work is done off the event loop, where calls are being timed."""
        cancelled = threading.Event()
        try:
            return await asyncio.to_thread(
                lambda: list(takewhile(lambda _: not cancelled.is_set(), self.evaluate_batch(cases)))
            )
        finally:
            cancelled.set()

    def scored(self, score: float, reason: str | None = None) -> Verdict:
        return Verdict({self.name: score}, reason)

    def unscored(self, error: BaseException) -> Verdict:
        reason = str(error) if isinstance(error, Unscorable) else f"The evaluator raised {describe(error)}"
        return Verdict({metric.name: None for metric in self.metrics}, reason)

    def checked(self, conclude: Callable[..., Verdict], *arguments: Any) -> Verdict:
        """Returns the verdict of `conclude`, or an unscored one if that raises or gives a score off the scale."""
        try:
            verdict = conclude(*arguments)
            scores = {metric.name: in_range(verdict.scores[metric.name], metric) for metric in self.metrics}
            return replace(verdict, scores=dict(scores))
        except (Exception, SystemExit) as error:
            return self.unscored(error)


class UserDefined(Evaluator):
    """An evaluator for which the user says what is measured, and so declares its scale and what it needs."""

    range: list[float] = Field([0.0, 1.0], min_length=2, max_length=2)
    direction: Literal["higher", "lower"] = "higher"
    roles: list[Literal["context", "expected", "question"]] = Field([], alias="needs")

    @field_validator("range")
    @classmethod
    def _rising(cls, ends: list[float]) -> list[float]:
        if ends[0] >= ends[1]:
            raise ValueError("write it as [low, high], with low below high")
        return ends

    @field_validator("roles")
    @classmethod
    def _in_order(cls, roles: list[Role]) -> list[Role]:
        return sorted(set(roles))

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (Metric(name=self.name, low=self.range[0], high=self.range[1], direction=self.direction),)

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset(self.roles)


def in_range(value: Any, metric: Metric) -> float:
    """Returns the value as a score. Nothing is clamped: a value off the scale means that the scorer is broken."""
    if type(value) in (bool, float) and metric.low <= value <= metric.high:
        return float(value)
    if getattr(value, "shape", None) == ():  # a numpy or torch scalar
        value = value.item()
    if not isinstance(value, Real | Decimal):
        raise Unscorable(f"The score {value!r:.80} is not a number.")
    if not metric.low <= float(value) <= metric.high:  # false of NaN too
        raise Unscorable(f"The score {value} is outside the range {metric.low:g} to {metric.high:g}.")
    return float(value)


def references(case: Case) -> list[str]:
    """Returns the acceptable answers, as text."""
    expected = without_thinking(case.expected)
    listed = expected if isinstance(expected, list | tuple) else [expected]
    if found := [as_text(answer) for answer in listed if not is_blank(answer)]:
        return found
    raise Unscorable("The case has no expected answer.")


def named_file(setting: Any) -> str | None:
    """Returns the path in a setting of the form {file: path}."""
    is_file = isinstance(setting, Mapping) and list(setting) == ["file"]
    return str(setting["file"]) if is_file else None
