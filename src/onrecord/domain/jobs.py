"""Long work that a server has accepted."""

from typing import Literal

from onrecord.domain.record import Record

JobKind = Literal["experiment", "study", "replay", "retry", "evaluate", "calibration"]


class Job(Record):
    """Its content is `arguments` and `error`. It is COMPLETED once its record has gone as far as it will go."""

    prefix = "job"

    kind: JobKind
    record_id: str
    status: Literal["QUEUED", "RUNNING", "COMPLETED", "FAILED"] = "QUEUED"
    finished_at: str | None = None

    @property
    def sealed(self) -> bool:
        return self.status in ("COMPLETED", "FAILED")

    @property
    def active_for(self) -> str | None:
        """Unique in the store, so that a record has one job at a time."""
        return None if self.sealed else self.record_id
