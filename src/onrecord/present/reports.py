"""A record as a file for people or programs. Every figure is taken from the record's view."""

from collections.abc import Iterator
from dataclasses import replace

from onrecord.analysis.wording import listed
from onrecord.domain.errors import BadInput
from onrecord.domain.ids import short_id
from onrecord.domain.record import Record
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.registry import view_of
from onrecord.present.html import html
from onrecord.present.junit import junit
from onrecord.present.kinds import reported
from onrecord.present.markdown import markdown
from onrecord.present.outline import Depth, Note, Section
from onrecord.present.pages import page_of
from onrecord.present.rows import csv_lines, json_lines
from onrecord.store.store import Store

MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".md": "text/markdown; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".jsonl": "application/jsonl",
    ".xml": "application/xml",
}
_UNSIGNED = Section("", [Note("This page is a copy; onrecord export gives the signed evidence.")], Depth.APPENDIX)


def check_suffix(suffix: str) -> str:
    if suffix.lower() not in MEDIA_TYPES:
        raise BadInput(f"A report's name must end in one of {', '.join(MEDIA_TYPES)}.")
    return suffix.lower()


def report_chunks(store: Store, record: Record, suffix: str) -> Iterator[bytes]:
    """Returns the report in chunks. It refuses when it is called, and reads the rows as it is consumed."""
    suffix = check_suffix(suffix)
    kind = reported(record)
    if suffix == ".xml" and kind.checks is None:
        others = listed([one for one in MEDIA_TYPES if one != suffix]).replace(" and ", " or ")
        raise BadInput(f"A {kind.name} neither passes nor fails, so it has no JUnit report. Use {others}.")
    view = view_of(store, record)
    if kind.checks and suffix == ".xml":
        if (status := view.get("status")) in ("DRAFT", "RUNNING"):
            name = short_id(record.id)
            way_out = WayOut("start" if status == "DRAFT" else "retry", id=name)
            raise BadInput(f"{name} is {status}, so it has not passed or failed.", way_out)
        return iter([junit(view.get("name") or kind.name, view, kind.checks(view))])
    if suffix in (".csv", ".jsonl"):
        return (csv_lines if suffix == ".csv" else json_lines)(kind.rows(store, view))
    if kind.name == "calibration" and view["status"] != "COMPLETED":
        raise BadInput(f"{short_id(view['id'])} is {view['status']}, and has no figures. A .csv report lists its rows.")
    page = page_of(store, view)
    page = replace(page, parts=[*page.parts, _UNSIGNED])
    return iter([(html(page) if suffix == ".html" else markdown(page)).encode()])
