"""How long work tells its caller what is going on."""

import logging
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    failed: int = 0
    spent_usd: float | None = None


class Listener:
    """Subclass this to follow an operation. Results are committed before they count as progress."""

    def notice(self, text: str) -> None:
        logging.getLogger("onrecord").info(text)

    def warning(self, text: str) -> None:
        logging.getLogger("onrecord").warning(text)

    def started(self, record_id: str) -> None:
        """Reports that there is now something for `retry` to continue."""

    def progress(self, progress: Progress) -> None:
        pass
