"""Notices and a progress bar, on stderr."""

import sys
import time
from typing import TYPE_CHECKING, Self

from onrecord.analysis.wording import dollars
from onrecord.cli.advice import AT_A_TERMINAL
from onrecord.domain.ids import short_id
from onrecord.domain.values import printable
from onrecord.work.listener import Listener, Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_LINE_EVERY_S = 10  # in a log, where nothing can be redrawn


class TerminalListener(Listener):
    wording = AT_A_TERMINAL

    def __init__(self) -> None:
        self.record_id: str | None = None
        self._bar: Bar | None = None
        self._stage: str | None = None
        self._began = self._last_line = 0.0
        self._done_at_start, self._warming_up = 0, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def notice(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def warning(self, text: str) -> None:
        self.notice(f"Warning: {text}")

    def started(self, record_id: str) -> None:
        self.record_id = record_id
        self.notice(f"Working on {short_id(record_id)}.")

    def progress(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.stage != self._stage:
            self.finish()
            self._stage, self._done_at_start = progress.stage, progress.done
            self._began = self._last_line = now
            self._bar = _open_bar(progress.stage) if sys.stderr.isatty() else None
            self._warming_up = True
        if self._warming_up and progress.done > self._done_at_start:  # the first result also waited for a model to load
            self._began, self._done_at_start, self._warming_up = now, progress.done, False
        if self._bar:
            figures = self._figures(progress, now)
            self._bar.update(self._bar.task_ids[0], completed=progress.done, total=progress.total, figures=figures)
        elif now - self._last_line >= _LINE_EVERY_S:
            self._last_line = now
            self.notice(f"{progress.stage}: {self._figures(progress, now)}")

    def finish(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._stage = None

    def _figures(self, progress: Progress, now: float) -> str:
        cost = "cost unknown" if progress.spent_usd is None else dollars(progress.spent_usd)
        figures = f"{progress.done:,}/{progress.total:,} done, {progress.failed:,} failed, {cost}"
        if (done := progress.done - self._done_at_start) > 0:
            minutes, seconds = divmod(round((now - self._began) / done * (progress.total - progress.done)), 60)
            figures += f", {minutes}:{seconds:02} left"
        return figures


def _open_bar(stage: str) -> "Bar":
    from rich.console import Console
    from rich.progress import BarColumn
    from rich.progress import Progress as Bar

    bar = Bar(stage, BarColumn(16), "{task.fields[figures]}", console=Console(stderr=True), transient=True)
    bar.add_task(stage, figures="")
    bar.start()
    return bar
