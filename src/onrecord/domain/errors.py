"""Errors that a user can act on. Each message says what is wrong and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class OnrecordError(Exception):
    """The base of every error that onrecord raises on purpose."""


class BadInput(OnrecordError):
    """A file, argument or setting cannot be used. Nothing was changed."""


class NotFound(BadInput):
    """This tenant has no such record."""


class Forbidden(BadInput):
    """The record's state does not allow the operation."""


class ModelError(OnrecordError):
    """A model gave no answer."""


class Conflict(OnrecordError):
    """Another writer got there first. Nothing was changed."""


class StoreUnavailable(OnrecordError):
    """Evidence cannot be read or written just now."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if near := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    if not by_folded:
        return "There are none."
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
