"""The filters that hold an execution's score, or the value that people gave it, against a number."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import JSON, ColumnElement, Double, Select, Text, cast, func, select, true

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.labels import Label
from onrecord.domain.metrics import COST, LATENCY, Metric
from onrecord.domain.values import printable
from onrecord.store.bodies import body_has
from onrecord.store.store import PAGE, Store
from onrecord.store.tables import TABLES

_executions, _evaluations, _labels = (TABLES[kind] for kind in (WorkflowExecution, EvaluationResult, Label))
_OPERATORS: dict[str, Callable[[Any, float], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(rf"([^<>=!]{{1,400}})({'|'.join(_OPERATORS)}) *(-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)")
_MOST_CONDITIONS = 10
_VERSION_DIGITS = 12
_OF_A_VERSION = re.compile(rf"(.+)@([0-9a-f]{{{_VERSION_DIGITS}}})")


def short_version(evaluator_version: str) -> str:
    return evaluator_version.removeprefix("sha256:")[:_VERSION_DIGITS]


def any_score(metric: Metric, evaluator_version: str) -> str | None:
    """Writes the condition that finds all that one version of an evaluator scored, if the metric's name allows it."""
    condition = f"{metric.name}@{short_version(evaluator_version)} >= {metric.low!r}".removesuffix(".0")
    return condition if _CONDITION.fullmatch(condition) and "," not in condition and condition[0] != " " else None


def scored_so(store: Store, conditions: str) -> list[ColumnElement[bool]]:
    """Holds each execution's latest score against the conditions. One that is unscored meets none."""
    found = []
    for name, compare, bound in _parsed(conditions):
        if name in (LATENCY, COST):
            found.append(compare(_executions.c[name], bound))
            continue
        scores = _scores(store, name)
        if not store.rows(scores.where(*store.where(_evaluations)).limit(1)):
            recent = islice(store.find(EvaluationResult, newest_first=True), PAGE)
            known = dict.fromkeys([*(metric for one in recent for metric in one.scores), LATENCY, COST])
            raise BadInput(f"No execution has a score named {name!r}. {suggestion(name, known)}")
        own = scores.where(_evaluations.c.execution_id == _executions.c.id).order_by(_evaluations.c.id.desc())
        found.append(compare(own.limit(1).correlate(_executions).scalar_subquery(), bound))
    return found


def _scores(store: Store, name: str) -> Select[Any]:
    """Selects the scores of this name, which stand in each evaluation's JSON. `name@version` takes one version's."""
    if match := _OF_A_VERSION.fullmatch(name):
        of_version = body_has(store, EvaluationResult, f'"evaluator_version":"sha256:{match[2]}')
        return _scores(store, match[1]).where(of_version)
    if store.database.is_sqlite:
        pairs = func.json_each(cast(_evaluations.c.body, Text), "$.scores")
    else:
        pairs = func.json_each_text(cast(func.convert_from(_evaluations.c.body, "UTF8"), JSON)["scores"])
    scores = pairs.table_valued("key", "value")
    query = select(cast(scores.c.value, Double)).select_from(_evaluations.join(scores, true()))
    return query.where(scores.c.key == name, _evaluations.c.check_for == "")


def labelled_so(store: Store, conditions: str) -> list[ColumnElement[bool]]:
    """Holds the last value that people gave each execution against the conditions."""
    found = []
    for name, compare, bound in _parsed(conditions):
        values = select(_labels.c.value).where(_labels.c.metric == name)
        if not store.rows(values.where(*store.where(_labels)).limit(1)):
            names = select(_labels.c.metric).where(*store.where(_labels), _labels.c.metric.is_not(None)).distinct()
            known = sorted(row.metric for row in store.rows(names))
            raise BadInput(f"Nobody has labelled a metric named {name!r}. {suggestion(name, known)}")
        own = values.where(_labels.c.execution_id == _executions.c.id).order_by(_labels.c.number.desc())
        found.append(compare(own.limit(1).correlate(_executions).scalar_subquery(), bound))
    return found


def _parsed(conditions: str) -> Iterator[tuple[str, Callable[[Any, float], Any], float]]:
    """Reads conditions that commas separate. Each is a metric, a comparison and a number."""
    for condition in conditions.split(",", _MOST_CONDITIONS - 1):
        match = _CONDITION.fullmatch(condition.strip())
        if not match or not math.isfinite(float(match[3])):
            raise BadInput(
                f"{conditions[:80]!r} is no condition. Write a metric, one of < <= = != >= >, and a number with a "
                'decimal point, as in "groundedness < 0.5".'
            )
        yield printable(match[1].strip()), _OPERATORS[match[2]], float(match[3])
