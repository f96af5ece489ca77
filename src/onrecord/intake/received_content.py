"""Checks that what an application sent has the shape that every view and replay relies on."""

from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from onrecord.domain.calls import Price, Usage
from onrecord.domain.deliveries import Digest
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import Step
from onrecord.domain.frozen import Frozen
from onrecord.domain.values import decode, encode
from onrecord.intake.trace_records import as_name
from onrecord.workflows.journal import Summary

_MOST = 1e15  # of tokens, dollars or milliseconds, so that no sum overflows


class Start(Frozen):
    start: float
    utc_offset_s: int
    types: Any


class State(Frozen):
    name: Any
    live: bool
    value: Any = None
    types: Any = None
    lost: Any = None
    raised: Any = None
    error: Any = None
    supersedes: bool = False
    awaited: bool = False


class Artifact(Frozen):
    name: Any
    live: bool
    digest: Digest | None = None


class Environment(Frozen):
    at_import: dict[str, str | None] = {}  # noqa: RUF012
    variables: dict[str, str | None] = {}  # noqa: RUF012
    files: dict[str, str] = {}  # noqa: RUF012


class Assumption(Frozen):
    assume: str
    reason: Any
    by: Any


class Said(Frozen):
    reason: Any
    details: dict[Any, Any]


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def checked(text: str, shape: Any, what: str) -> Any:
    """The value exactly as it was written, if it has that shape."""
    try:
        value = decode(text)
        # As JSON, so that nothing is converted; and mended, since half a surrogate pair is a user's to store.
        _adapter(shape).validate_json(encode(_mended(value)), strict=True, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{what} is malformed at {as_name('.'.join(map(str, first['loc'])))}: {first['msg']}.") from None
    except (ValueError, RecursionError):
        raise BadInput(f"{what} is not JSON.") from None
    return value


def _mended(value: Any, depth: int = 0) -> Any:
    """No shape looks deeper than four levels."""
    if isinstance(value, str):
        return value[:200].encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_mended(key): _mended(item, depth + 1) for key, item in value.items()} if depth < 4 else {}
    if isinstance(value, list):
        return [_mended(item, depth + 1) for item in value] if depth < 4 else []
    return value


def check_times(what: str, *times: str) -> None:
    try:
        if all(datetime.fromisoformat(one).tzinfo for one in times):
            return
    except ValueError:
        pass
    raise BadInput(f"{what} must be a time such as 2026-03-31T14:00:00.000000Z.")


def step_from(text: str) -> Step:
    step = Step(**checked(text, Step, "A step"))
    check_times("A step's start", step.started_at)
    if step.kind == "model" and not (isinstance(step.request, str) and isinstance(step.response, str | None)):
        raise BadInput("A model step's request and response must be text.")
    for value, shape in ((step.usage, Usage), (step.price, Price)):
        if value is not None:
            checked(encode(value).decode(), shape, "A step's usage or price")
    if step.usage and step.usage.keys() != Usage.model_fields.keys():
        raise BadInput(f"A step's usage must have {', '.join(Usage.model_fields)}.")
    figures = [step.cost_usd, step.latency_ms, *(step.usage or {}).values(), *(step.price or {}).values()]
    if not all(0 <= (figure or 0) < _MOST for figure in figures):
        raise BadInput("A step's cost, latency or usage is out of range.")
    if step.served_model and step.served_model != as_name(step.served_model):
        raise BadInput("A step's served model must be a name.")
    return step


def summary_from(text: str) -> Summary:
    summary = Summary.read(checked(text, Summary, "The summary"))
    check_times("An attempt's start", *(attempt.started_at for attempt in summary.attempts))
    return replace(summary, case_id=None, of_workflow=True)
