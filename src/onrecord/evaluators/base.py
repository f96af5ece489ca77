"""What every evaluator is: frozen settings, declared metrics, and a score that is in range or absent."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, Protocol

from pydantic import field_validator

from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Case, Role
from onrecord.domain.code import FrozenCode
from onrecord.domain.frozen import Frozen
from onrecord.domain.metrics import COST, LATENCY, Metric, Verdict
from onrecord.domain.values import as_text, is_blank

CallModel = Callable[[Model, list[Message]], Awaitable[str]]


class Resolver(Protocol):
    """Finds what settings refer to. Each method raises BadInput."""

    def code(self, reference: str) -> FrozenCode: ...
    def text(self, path: str) -> str: ...
    def model(self, name: str) -> Model: ...


class Unscorable(Exception):
    """This case cannot be scored. The message becomes the verdict's reason."""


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
        return (Metric(name=self.name),)

    @property
    def needs(self) -> frozenset[Role]:
        """The roles that must not be blank for it to apply to a case."""
        return frozenset()

    @property
    def models(self) -> tuple[Model, ...]:
        """The models that it asks through `call_model`."""
        return ()

    @classmethod
    def resolve(cls, settings: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
        """The settings with each reference replaced by what it refers to."""
        return settings

    def prepare(self) -> None:
        """Raises BadInput if this installation cannot run it."""

    def evaluate(self, case: Case) -> Verdict:
        raise NotImplementedError

    async def score(self, cases: Sequence[Case], call_model: CallModel) -> list[Verdict]:
        """One verdict a case. The work is done off the event loop, where calls are being timed."""
        cancelled = threading.Event()
        try:
            return await asyncio.to_thread(
                lambda: [self._guarded(case) for case in cases if not cancelled.is_set()]
            )
        finally:
            cancelled.set()

    def scored(self, score: float, reason: str | None = None) -> Verdict:
        return Verdict({self.name: score}, reason)

    def unscored(self, error: BaseException) -> Verdict:
        reason = str(error) if isinstance(error, Unscorable) else f"The evaluator raised {describe(error)}"
        return Verdict({metric.name: None for metric in self.metrics}, reason)

    def _guarded(self, case: Case) -> Verdict:
        try:
            verdict = self.evaluate(case)
            scores = {metric.name: in_range(verdict.scores[metric.name], metric) for metric in self.metrics}
            return replace(verdict, scores=dict(scores))
        except (Exception, SystemExit) as error:
            return self.unscored(error)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def in_range(value: Any, metric: Metric) -> float:
    """The value as a score. Nothing is clamped: a value off the scale means that the scorer is broken."""
    if getattr(value, "shape", None) == ():  # a numpy or torch scalar
        value = value.item()
    if not isinstance(value, Real | Decimal):
        raise Unscorable(f"The score {value!r:.80} is not a number.")
    if not metric.low <= float(value) <= metric.high:  # false of NaN too
        raise Unscorable(f"The score {value} is outside the range {metric.low:g} to {metric.high:g}.")
    return float(value)


def references(case: Case) -> list[str]:
    """The acceptable answers, as text."""
    listed = case.expected if isinstance(case.expected, list | tuple) else [case.expected]
    if found := [as_text(answer) for answer in listed if not is_blank(answer)]:
        return found
    raise Unscorable("The case has no expected answer.")


def named_file(setting: Any) -> str | None:
    """The path in a setting of the form {file: path}."""
    is_file = isinstance(setting, Mapping) and list(setting) == ["file"]
    return str(setting["file"]) if is_file else None
