"""Cuts a list into pages. A cursor is the last key of the page before, so new records shift no page."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Column

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_PAGE
from onrecord.domain.views import View
from onrecord.store.kinds import Condition

T = TypeVar("T")


def before(key: Column[Any], cursor: str | None) -> list[Condition]:
    """Gives the conditions that start a list, which runs newest first, after a cursor."""
    if cursor is None:
        return []
    numbered = key.type.python_type is int
    if not re.fullmatch("[0-9]{1,18}" if numbered else "[a-z]+_[0-9a-f]{28}", cursor):
        raise BadInput("That is not a cursor of this list. Pass the `next` of the page before.")
    return [key < (int(cursor) if numbered else cursor)]


def paged(found: Iterator[T], key: Column[Any], limit: int, rows: Callable[[list[T]], Sequence[Any]]) -> View:
    if not 1 <= limit <= MAX_PAGE:
        raise BadInput(f"A page holds 1 to {MAX_PAGE:,} items.")
    items = list(islice(found, limit + 1))
    return {"items": rows(items[:limit]), "next": str(getattr(items[limit - 1], key.name)) if items[limit:] else None}
