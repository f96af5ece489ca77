"""How long work tells its caller what is going on."""

import logging
from dataclasses import dataclass
from typing import Literal

from onrecord.domain.python_advice import IN_PYTHON
from onrecord.domain.ways_out import WayOut, Wording


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    failed: int = 0
    spent_usd: float | None = None


class Listener:
    """Subclass this to follow an operation. Results are committed before they count as progress."""

    wording: Wording = IN_PYTHON

    def notice(self, text: str) -> None:
        logging.getLogger("onrecord").info(text)

    def warning(self, text: str) -> None:
        logging.getLogger("onrecord").warning(text)

    def advise(self, level: Literal["notice", "warning"], problem: str, way_out: WayOut) -> None:
        """Gives a notice or a warning that ends with a way out, in this listener's wording."""
        tell = self.notice if level == "notice" else self.warning
        tell(way_out.after(problem, self.wording))

    def started(self, record_id: str) -> None:
        """Reports that there is now something for `retry` to continue."""

    def progress(self, progress: Progress) -> None:
        pass
