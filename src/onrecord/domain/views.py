"""What every view is made of. A view is a record as the JSON that each face gives, typed as a TypedDict."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

from pydantic import BaseModel, GetPydanticSchema
from typing_extensions import TypedDict  # pydantic refuses that of Python 3.11

from onrecord.domain.assets import AssetKind
from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record

View = dict[str, Any]  # of a kind that is not known until the program runs
V = TypeVar("V")


class RecordView(TypedDict):
    id: str
    tenant: str
    created_by: str
    created_at: str


def dump_of(model: type) -> GetPydanticSchema:
    """Annotates a dict that is this model or dataclass as JSON, so that the OpenAPI document has its schema."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(model))


class PinView(TypedDict):
    id: str
    kind: AssetKind
    name: str
    version: int
    digest: str


MetricView = Annotated[View, dump_of(Metric)]


def copied(source: BaseModel, shape: Callable[..., V]) -> V:
    """Gives the fields that a TypedDict names, as JSON. The source must have each of them."""
    names = cast(Any, shape).__annotations__
    fields = dumped(source, *names)
    return cast(V, {name: fields[name] for name in names})


def dumped(source: BaseModel, *names: str) -> View:
    """Gives these fields, or else all, as JSON. Pydantic's own JSON mode refuses half a surrogate pair."""
    return cast(View, _listed(source.model_dump(include=set(names) or None)))


def plain(record: Record, *without: str) -> View:
    return cast(View, _listed(record.model_dump(exclude={"revision", "content_count", "content_digest", *without})))


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value
