"""The shape of an experiment file, with errors that name the file, the place and the fix."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from onrecord.domain.cases import Roles
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.frozen import Frozen
from onrecord.domain.leaderboards import Gate, Ranking
from onrecord.domain.limits import MAX_REPEATS
from onrecord.domain.values import WrittenNumber, as_text
from onrecord.readers.yaml_values import Document, Place

M = TypeVar("M", bound=BaseModel)
_NEVER_TEXT = {
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "seed",
    "n",
    "logprobs",
    "stream",
}
_NEVER_TEXT |= {"frequency_penalty", "presence_penalty", "top_logprobs"}


def _as_typed(value: Any) -> Any:
    """Keeps numbers as they were typed, since metadata is for people, to whom version 1.10 is not 1.1."""
    if isinstance(value, dict):
        return {key: _as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    return value.text if isinstance(value, WrittenNumber) else value


def plain_params(params: dict[str, Any]) -> dict[str, Any]:
    """Puts parameters in one order and one spelling, so that `0.70` and `0.7` are the same candidate."""
    for name in params.keys() & _NEVER_TEXT:
        if isinstance(params[name], str):
            raise BadInput(
                f"`{name}` is the text {params[name]!r}. Write a number as 0.7 or 1000, and a switch as true or false."
            )
    try:
        return dict(sorted(json.loads(json.dumps(params, allow_nan=False)).items()))
    except (TypeError, ValueError) as error:
        raise BadInput(f"Parameters must be JSON values ({error}).") from None


def _filled_in(value: Any) -> Any:
    """Drops each key that has nothing after it."""
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _names_as_text(value: Any) -> Any:
    named = ("candidate", "against", "no_worse_than")
    if not isinstance(value, dict):
        return value
    return {key: as_text(item) if key in named else item for key, item in _filled_in(value).items()}


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


Text = Annotated[str, BeforeValidator(lambda value: as_text(value) if isinstance(value, int | float) else value)]


def _blank_for_none(value: Any) -> Any:
    return {role: "" if name is None else name for role, name in value.items()} if isinstance(value, dict) else value


ChosenRoles = Annotated[Roles, BeforeValidator(_blank_for_none)]  # a blank gives the role to no column


class DatasetEntry(Frozen):
    file: str | None = None
    rows: list[dict[str, Any]] | None = None
    name: Text | None = None
    sheet: Text | None = None
    header_row: int | None = Field(default=None, ge=1)
    encoding: str | None = None
    columns: ChosenRoles | None = None


class FileEntry(Frozen):
    file: str


class MessageEntry(Frozen):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text | FileEntry | list[dict[str, Any]] | None = None
    name: Text | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: Text | None = None


class CandidateEntry(Frozen):
    name: Text | None = None
    prompt: Text | None = None
    model: Text | None = None
    output: Text | None = None
    workflow: str | None = None
    prompts: dict[str, Text] = Field(default_factory=dict)
    models: dict[str, Text] = Field(default_factory=dict)
    policies: dict[str, str | FileEntry] = Field(default_factory=dict)
    params: Annotated[dict[str, Any], AfterValidator(plain_params)] = Field(default_factory=dict)
    metadata: Annotated[dict[str, Any], AfterValidator(_as_typed)] = Field(default_factory=dict)
    dataset: Annotated[DatasetEntry, _short_for("file")] | None = None
    evaluators: list[Any] | None = Field(default=None, min_length=1)


class ExperimentFile(Frozen):
    name: Text
    problem: Text | None = None
    dataset: Annotated[DatasetEntry, _short_for("file")]
    columns: ChosenRoles | None = None
    prompts: dict[str, Any] = Field(default_factory=dict)
    models: dict[str, Any] = Field(default_factory=dict)
    workflow: str | None = None
    evaluators: list[Any] = Field(min_length=1)
    candidates: list[Annotated[CandidateEntry, BeforeValidator(_filled_in)]] | None = None
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS)
    ranking: Annotated[Ranking, BeforeValidator(_names_as_text), _short_for("strategy")] = Ranking()
    gate: Annotated[Gate, BeforeValidator(_names_as_text)] | None = None
    stop_early: bool = False
    budget_usd: float | None = Field(default=None, ge=0)
    concurrency: int | None = Field(default=None, ge=1, le=1024)
    timeout_s: float | None = Field(default=None, gt=0)
    max_attempts: int | None = Field(default=None, ge=1, le=100)


class _Located(BadInput):
    """Marks a refusal whose message already names the file and the place."""


@contextmanager
def at(document: Document, *place: str | int) -> Iterator[None]:
    """Puts the file and line in front of any refusal."""
    try:
        yield
    except _Located:
        raise
    except BadInput as error:
        raise _Located(f"{document.locate(place)}: {error.problem}", error.way_out) from None


def parse(kind: type[M], value: Any, document: Document | None = None, place: Place = ()) -> M:
    try:
        with at(document, *place) if document else nullcontext():
            return kind.model_validate(_filled_in(value))
    except ValidationError as error:
        document = document or Document("The options", value, {})
        # A misspelt key is also a missing one, and the spelling is the better news.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        lines = [f"{document.locate(place + _place(p['loc']))}: {_explain(kind, p)}" for p in problems[:5]]
        raise _Located("\n".join(lines)) from None


def _place(location: Place) -> Place:
    """Returns an error's place without the names that pydantic gives to the members of a union."""
    return tuple(key for key in location if isinstance(key, int) or not (key == "str" or "[" in key or "Entry" in key))


def _explain(kind: type[BaseModel], problem: Any) -> str:
    key = str(problem["loc"][-1]) if problem["loc"] else ""
    match problem["type"]:
        case "extra_forbidden" if key == "api_key":
            return (
                "a key does not belong in this file. Put it in an environment variable and name that in `api_key_env`."
            )
        case "extra_forbidden":
            return f"{key!r} is not a known key. {suggestion(key, _keys_at(kind, problem['loc'][:-1]))}"
        case "missing":
            return f"`{key}` is required. Add it."
        case "model_type" | "dict_type":
            return "this should be a mapping of `key: value` lines."
        case "too_short":
            return "this list is empty. Add at least one item."
    message: str = problem["msg"].removeprefix("Value error, ")
    return message.replace("Input should", "this should") + "."


def _keys_at(kind: Any, location: Place) -> list[str]:
    for key in location:
        if key in kind.model_fields:
            kind = _model_in(kind.model_fields[key].annotation) or kind
    return list(kind.model_fields)


def _model_in(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, getattr(annotation, "__args__", ()))), None)
