"""Checks evaluators and the models that they call, before anything is stored or spent."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from onrecord.analysis.measures import RESERVED_NAMES
from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import DECISION
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import load_evaluator
from onrecord.providers import check_ready, price_of, url_of


def metrics_of(evaluators: list[Part]) -> list[Metric]:
    metrics: dict[str, Metric] = {}
    for part in evaluators:
        for metric in load_evaluator(part.spec).metrics:
            if metric.name in metrics or metric.name in RESERVED_NAMES:
                raise BadInput(f"The metric name {metric.name!r} is taken. Give this evaluator another `name`.")
            metrics[metric.name] = metric
    return list(metrics.values())


def check_models(models: list[Model], budget_usd: float | None, *, keys: bool = True) -> None:
    for model in models:
        if budget_usd is not None and url_of(model) and price_of(model, None, None, datetime.now(UTC)) is None:
            raise BadInput(
                f"The budget cannot be enforced, because the price of {model.model} is unknown.", WayOut("give_price")
            )
        if keys:
            check_ready(model)


def evaluators_of(parts: Parts, declared: Iterable[Any], decision: str | None) -> list[Part]:
    """Resolves the evaluators that a workflow names, after the built-in one for its decision."""
    evaluators = [parts.evaluator(entry) for entry in declared]
    if decision and all(part.spec["type"] != DECISION for part in evaluators):
        evaluators.insert(0, parts.evaluator(DECISION))
    metrics_of(evaluators)
    return evaluators
