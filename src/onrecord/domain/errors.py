"""Errors that a user can act on. Each message says what is wrong and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches

from onrecord.domain.python_advice import IN_PYTHON
from onrecord.domain.ways_out import FOR_THE_RECORD, WayOut, Wording


class OnrecordError(Exception):
    """The base of every error that onrecord raises on purpose.

    `problem` is true on every face. Where the next step differs by face, it is the `way_out`, and `str` words it for
    the Python API.
    """

    way_out: WayOut | None = None

    def __init__(self, problem: str, way_out: WayOut | None = None) -> None:
        super().__init__(problem)
        self.way_out = way_out

    @property
    def problem(self) -> str:
        return super().__str__()

    def worded(self, wording: Wording) -> str:
        return self.way_out.after(self.problem, wording) if self.way_out else self.problem

    def for_the_record(self) -> str:
        """Returns the text to store, which any face may show later, so it has no advice that is one face's own."""
        is_universal = self.way_out and self.way_out.key in FOR_THE_RECORD
        return self.worded(FOR_THE_RECORD) if is_universal else self.problem

    def __str__(self) -> str:
        return self.worded(IN_PYTHON)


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
