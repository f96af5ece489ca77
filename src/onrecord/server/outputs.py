"""What the server wraps around views. The OpenAPI document takes all else from the views' own types."""

from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Generic, TypeVar, cast, get_args, get_type_hints

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from onrecord.domain.ways_out import Key

Item = TypeVar("Item")


class WayOutView(TypedDict):
    key: Key
    arguments: dict[str, str]


class Problem(BaseModel, extra="allow"):
    type: str
    title: str
    status: int
    detail: str = Field(description="What is wrong, and what to do.")
    problem: str | None = Field(None, description="With `way_out`: what is wrong, without the advice.")
    way_out: WayOutView | None = Field(None, description="What to do, for a client that words it itself.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page; null on the last.")


@cache
def queued(view: Any) -> Any:
    """Gives the type of a 202's body: this view, or each of a union of views, with the job that does the work."""
    if choices := get_args(view):
        return reduce(or_, map(queued, choices))
    job = {"job_id": Annotated[str, Field(description="The job that does the work.")]}
    return cast(Any, TypedDict)(f"Queued{view.__name__}", get_type_hints(view, include_extras=True) | job)
