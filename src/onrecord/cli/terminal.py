"""Writes results for people. Whatever it is given is shown as text, never as markup or an escape."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from onrecord.domain.values import as_text, printable

_COLOURS = {
    "green": [
        "COMPLETED",
        "SUCCEEDED",
        "clear",
        "passed",
        "reproduced",
        "within_tolerance",
        "stable",
        "accept",
    ],
    "red": ["FAILED", "regressed", "diverged", "drifted", "reject"],
}
_LONGEST_VALUE = 2000


def text(value: Any, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(as_text(value)), style)


def status(word: str) -> Text:
    return text(word, "bold " + next((colour for colour, words in _COLOURS.items() if word in words), "yellow"))


def clipped(value: Any, width: int = 60) -> str:
    line = " ".join(as_text(value)[: 4 * width].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def when(moment: str | None) -> str:
    return moment[:16].replace("T", " ") if moment else ""


def _raise_broken_pipe() -> None:
    raise BrokenPipeError


class Page:
    def __init__(self, out: TextIO, tenant: str | None = None) -> None:
        self.console = Console(file=out, markup=False, emoji=False, highlight=False)
        self.tenant = tenant
        vars(self.console)["on_broken_pipe"] = _raise_broken_pipe  # Rich would exit with a code of its own

    def line(self, *parts: Any) -> None:
        self.console.print(Text.assemble(*map(text, parts)))

    def title(self, name: str, *parts: Any) -> None:
        self.console.print(Text("  ").join([text(name, "bold"), *map(text, parts)]))

    def heading(self, name: str) -> None:
        self.line()
        self.title(name)

    def indented(self, value: Any, style: str = "") -> None:
        self.console.print(Padding(text(value, style), (0, 0, 0, 2), expand=False))

    def fields(self, pairs: Iterable[tuple[str, Any]]) -> None:
        """Leaves out what is None or empty, and shortens what is very long."""
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", overflow="fold", max_width=28)
        grid.add_column(overflow="fold")
        for name, value in pairs:
            if value not in (None, "", [], {}):
                shown = text(value)
                if len(shown) > _LONGEST_VALUE:
                    shown = shown[:_LONGEST_VALUE] + text("… (--json has it all)", "dim")
                grid.add_row(text(name), shown)
        self.console.print(grid)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """A header that starts with > is set right. One that ends with ~ gives way when room is short."""
        table = Table(box=None, pad_edge=False, header_style="dim")
        for header in headers:
            table.add_column(
                text(header.removeprefix(">").removesuffix("~")),
                justify="right" if header.startswith(">") else "left",
                no_wrap=not header.endswith("~"),
                overflow="fold",
            )
        for row in rows:
            table.add_row(*map(text, row))
        self.console.print(table)

    def diff(self, lines: Sequence[str]) -> None:
        for line in lines[:60]:
            self.indented(line[:_LONGEST_VALUE], {"-": "red", "+": "green"}.get(line[:1], "dim"))
        if len(lines) > 60:
            self.indented(f"… {len(lines) - 60:,} more lines (--json has them all)", "dim")

    def next(self, *commands: Sequence[str] | None) -> None:
        """Each command is its words, quoted here so that a name can be pasted into a shell."""
        tenant = ["--tenant", self.tenant] if self.tenant else []
        self.heading("Next")
        for words in filter(None, commands):
            self.console.print(text("  onrecord " + shlex.join([*words, *tenant]), "cyan"), soft_wrap=True)
