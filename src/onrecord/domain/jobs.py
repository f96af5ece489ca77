"""Long work that a server has accepted."""

from typing import Literal

from onrecord.domain.record import Record

JobKind = Literal["experiment", "study", "replay", "retry", "evaluate", "calibration"]


class Job(Record):
    """Stands for long work on a record, and is COMPLETED once that has gone as far as it will go."""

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
        """Names the record while the job lasts. The column is unique, so a record has one job at a time."""
        return None if self.sealed else self.record_id
