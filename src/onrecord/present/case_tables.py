"""A table of cases for a spreadsheet or a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from onrecord.analysis.wording import counted, figure
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_PAGE
from onrecord.domain.values import as_text
from onrecord.present.outline import Facts, Note, Outline, Section, one_line
from onrecord.present.rows import Columns, Rows, csv_lines, json_lines

if TYPE_CHECKING:
    from onrecord.experiments.case_views import CaseAnswer, CasePage, CaseView


def case_file(ask: Callable[..., CasePage], suffix: str) -> Iterator[bytes]:
    """Returns every page that `ask(cursor=, limit=)` gives, as .csv or .jsonl. It refuses before the first byte."""
    if suffix.lower() not in (".csv", ".jsonl"):
        raise BadInput("The name of a file of cases must end in .csv or .jsonl.")
    first = ask(cursor=None, limit=MAX_PAGE)

    def items() -> Iterator[dict[str, Any]]:
        page: CasePage | None = first
        while page:
            yield from (row for case in page["items"] for row in _rows(first, case))
            page = ask(cursor=page["next"], limit=MAX_PAGE) if page["next"] else None

    columns: Columns = {name: (name,) for name in ("case", "id", "question", "context", "expected", "repeat")}
    for candidate in first["candidates"]:
        own = "answers", candidate["name"]
        paths: Columns = {"answer": (*own, "output"), "error": (*own, "error")}
        paths |= {f"score {name}" if name in paths else name: (*own, "scores", name) for name in candidate["metrics"]}
        columns |= {f"{candidate['name']}: {name}": path for name, path in paths.items()}
    return (csv_lines if suffix.lower() == ".csv" else json_lines)(Rows(items(), columns))


def _rows(page: CasePage, case: CaseView) -> Iterator[dict[str, Any]]:
    asked = {"case": case["number"], "id": case["case_id"], "question": case["question"], "context": case["context"]}
    sides = list(zip(page["candidates"], case["answers"], strict=True))
    for repeat in range(page["repeats"]):
        answers = {side["name"]: one for side, some in sides for one in some if one["repeat"] == repeat}
        yield asked | {"expected": case["expected"], "repeat": repeat + 1, "erased": case["erased"], "answers": answers}


def case_outline(page: CasePage) -> Outline:
    def said(answer: CaseAnswer) -> str:
        scores = ", ".join(f"{name} {figure(name, score)}" for name, score in answer["scores"].items())
        text = as_text(answer["output"]) if answer["status"] == "SUCCEEDED" else f"({answer['status']}) "
        return ("(erased)" if answer["erased"] else text + (answer["error"] or "")) + (f" [{scores}]" if scores else "")

    def section(case: CaseView) -> Section:
        answers = [
            (side["name"] + (f" #{one['repeat'] + 1}" if page["repeats"] > 1 else ""), said(one))
            for side, some in zip(page["candidates"], case["answers"], strict=True)
            for one in some
        ]
        title = "(erased)" if case["erased"] else one_line(case["question"], 200) or case["case_id"] or ""
        return Section(f"{case['number']}. {title}", [Facts([("Expected", case["expected"]), *answers])])

    counts = f"{len(page['items']):,} of {counted(page['total'], 'case')} shown."
    more = " There are more: raise --limit, or write them all to a file with -o cases.csv." if page["next"] else ""
    return Outline("Cases", [*map(section, page["items"]), Section("", [Note(counts + more)])])
