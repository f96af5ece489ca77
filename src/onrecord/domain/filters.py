"""The filters that lists, studies and backtests share. Each means the same wherever it is taken."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, time

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.ids import timestamp


@dataclass(frozen=True)
class Filters:
    experiment: str | None = None
    candidate: str | None = None
    workflow: str | None = None
    subject: str | None = None
    since: str | None = None
    until: str | None = None
    uses: str | None = None
    served_model: str | None = None
    decision: str | None = None
    origin: str | None = None
    status: str | None = None
    score: str | None = None
    label: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    @property
    def period(self) -> tuple[str, str]:
        """Gives the first and last moment, which both count. A date is its whole day. The default zone is UTC."""
        return moment_of(self.since, time.min) or "0", moment_of(self.until, time.max) or "9"

    def check(self, taken: Collection[str], listed: str) -> None:
        """Refuses any filter but the dates and those that this list takes."""
        for name in self.given.keys() - {*taken, "since", "until"}:
            raise BadInput(f"--{name.replace('_', '-')} does not apply to {listed}. Leave it out, or list executions.")


def moment_of(text: str | None, time_of_day: time) -> str | None:
    if text is None:
        return None
    try:
        is_date = len(text) <= len("2026-03-31")
        moment = datetime.combine(date.fromisoformat(text), time_of_day) if is_date else datetime.fromisoformat(text)
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise BadInput(
            f"{text!r} is not a date that can be read only one way. Write 2026-03-31 or 2026-03-31T14:00."
        ) from None


def one_of(value: str, choices: tuple[str, ...], what: str) -> str:
    for choice in choices:
        if choice.casefold() == value.casefold():
            return choice
    raise BadInput(f"{value!r} is not {what}. {suggestion(value, choices)}")
