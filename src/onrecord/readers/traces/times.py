"""When a trace ran, going by those of its spans' times that can be right."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from onrecord.domain.executions import Step
from onrecord.domain.ids import timestamp
from onrecord.domain.intake import can_be_right
from onrecord.readers.traces.spans import Span

DatedBy = Literal["spans", "arrival"]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment_of(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


@dataclass(frozen=True)
class Period:
    started: datetime
    finished: datetime
    arrived: datetime
    dated_by: DatedBy
    latency_ms: float | None  # unknown unless the root's own times can be right

    @classmethod
    def of(cls, spans: list[Span], arrived: datetime) -> Self:
        """Gives the period of a trace's spans, of which the first is its root."""
        times = (moment_of(time_ns) for span in spans for time_ns in (span.start_ns, span.end_ns))
        if not (possible := [moment for moment in times if can_be_right(moment, arrived)]):
            return cls(arrived, arrived, arrived, "arrival", None)
        started, finished = min(possible), max(possible)
        latency_ms = (finished - started).total_seconds() * 1000 if _is_timed(spans[0], arrived) else None
        return cls(started, finished, arrived, "spans", latency_ms)

    def placing(self, step: Step, span: Span) -> Step:
        """Gives the step of a span whose times cannot be right no latency, and if need be the trace's start."""
        if _is_timed(span, self.arrived):
            return step
        own = moment_of(span.start_ns)
        started = own if can_be_right(own, self.arrived) else self.started
        return replace(step, started_at=timestamp(started), latency_ms=None)


def _is_timed(span: Span, arrived: datetime) -> bool:
    times = (span.start_ns, span.end_ns)
    return span.start_ns <= span.end_ns and all(can_be_right(moment_of(time_ns), arrived) for time_ns in times)
