"""Keeps each benchmark's results in a file, and writes them into the docs."""

import json
import os
import platform
import re
import sqlite3
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from harness import markdown

COLUMNS = ["What", "Measured", "Target", "Result"]
VERDICTS = {True: "met", False: "**missed**", None: ""}
HEADLINES = re.compile(
    r"against (pydantic-evals|MLflow)|^What recording adds|SIGKILLs of experiments"
)  # for the README
WITHOUT_FIGURES = {"skipped": "skipped, for lack of the labelled data", "unfinished": "**did not finish**"}


@dataclass(frozen=True)
class Results:
    """A folder with a log and a file of JSON lines for each benchmark. `harness.keep` adds to the latter."""

    folder: Path

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.jsonl"

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def begin(self, name: str, skipped: bool) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log(name).write_text("")
        self.file(name).write_text(json.dumps({"machine": machine(), "skipped": skipped}) + "\n")

    def end(self, name: str, code: int) -> None:
        with self.file(name).open("a") as file:
            print(json.dumps({"code": code}), file=file)

    def having(self, name: str, key: str) -> list[dict]:
        lines = self.file(name).read_text().splitlines() if self.file(name).exists() else []
        return [one for one in map(json.loads, lines) if key in one]

    def rows(self, name: str) -> list[dict]:
        return self.having(name, "what")

    def state(self, name: str) -> str:
        """Says `not run`, `skipped`, `unfinished`, `missed` or `met`."""
        if not (begun := self.having(name, "skipped")):
            return "not run"
        if begun[0]["skipped"]:
            return "skipped"
        missed = any(row["met"] is False for row in self.rows(name))
        ended_well = any(one["code"] in (0, int(missed)) for one in self.having(name, "code"))
        if not (ended_well and self.rows(name)) or self.having(name, "crash"):
            return "unfinished"
        return "missed" if missed else "met"


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"onrecord {version('onrecord')} on {len(os.sched_getaffinity(0))} cores "
        f"({processor[1] if processor else platform.machine()}) with {memory:.0f} GiB of memory, "
        f"{platform.system()}, Python {platform.python_version()} and SQLite {sqlite3.sqlite_version}"
    )


def cells(row: dict) -> list[str]:
    return [row["what"][:1].upper() + row["what"][1:], row["figure"], row["target"], VERDICTS[row["met"]]]


def pages_in_short(rows: list[dict]) -> list[dict]:
    """Keeps the rows of Studio's workflow page and of each miss, and makes one row of the other pages."""
    others = [row for row in rows if row["met"] and not row["what"].startswith("workflow")]
    if not others:
        return rows
    times = [float(row["figure"].split()[0]) for row in others]
    summary = {"what": f"{len(others)} other pages", "figure": f"{min(times):.0f} to {max(times):.0f} ms"}
    return [*(row for row in rows if row not in others), others[0] | summary]


# Benchmarks with too many rows for the main table. Each also gets a table of its own.
IN_SHORT = {"studio": pages_in_short, "alerts": lambda rows: [row for row in rows if row["target"]]}


def the_table(results: Results, sections: dict[str, str]) -> str:
    lines, last_section = [], None
    for name, section in sections.items():
        if section != last_section:
            lines.append([f"**[{section}](#{section.lower().replace(' ', '-')})**", "", "", ""])
        last_section, rows = section, results.rows(name)
        lines += map(cells, IN_SHORT.get(name, list)(rows))
        if said := WITHOUT_FIGURES.get(results.state(name)):
            lines.append([f"The benchmark `{name}`", said, "", ""])
    machines, peers = (
        sorted({one[key] for name in sections for one in results.having(name, key)}) for key in ("machine", "peer")
    )
    setting = f"Measured with {'; and in part with '.join(machines)}." + f"\nPeers: {', '.join(peers)}." * bool(peers)
    return f"{setting}\n\n{markdown(COLUMNS, lines)}"


def write_docs(pages: list[Path], results: Results, sections: dict[str, str]) -> str:
    """Replaces what stands between <!-- NAME --> and <!-- /NAME --> in the pages, and says what it did.

    `sections` gives each benchmark's section, in order. The main table needs a result of each.
    """
    tables = {one["table"]: one["text"] for name in sections for one in results.having(name, "table")}
    for name in IN_SHORT:
        if rows := results.rows(name):
            tables[name] = markdown(COLUMNS, [*map(cells, rows)])
    if not (lacking := [name for name in sections if results.state(name) == "not run"]):
        headlines = [cells(row)[:2] for name in sections for row in results.rows(name) if HEADLINES.search(row["what"])]
        tables |= {"results": the_table(results, sections), "headlines": markdown(COLUMNS[:2], headlines)}
    said = []
    for name, table in tables.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        if page := next((one for one in pages if start in (text := one.read_text()) and end in text), None):
            page.write_text(f"{text.partition(start)[0]}{start}\n\n{table}\n\n{end}{text.partition(end)[2]}")
        said.append(f"Wrote the table `{name}` into {page}" if page else f"No page has a place for {start}")
    return "\n".join(said + [f"The main table still needs: {' '.join(lacking)}"] * bool(lacking))
