"""Undoes what Langfuse and LangSmith do to a case when they export it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from onrecord.domain.field_paths import structure_in
from onrecord.domain.values import decode
from onrecord.readers.notes import Notes
from onrecord.readers.roles import fold

_ONLY_LANGFUSE = {"datasetid", "datasetname", "sourcetraceid", "sourceobservationid"}


def exported_rows(
    rows: Iterable[tuple[int, Any]], unit: str, notes: Notes, *, is_table: bool
) -> Iterator[tuple[int, Any]]:
    """Yields the rows without Langfuse's archived items, and with the JSON in an exported table's cells as values."""
    is_langfuse = status = None
    for number, row in rows:
        if isinstance(row, dict):
            if is_langfuse is None:
                names = set(map(fold, row))
                is_langfuse = {"input", "expectedoutput"} <= names and bool(
                    names & _ONLY_LANGFUSE or ("expectedOutput" in row and names & {"status", "metadata"})
                )
                status = next((name for name in row if fold(name) == "status"), None)
            if is_table and is_langfuse:
                row = {name: _value_of(cell) for name, cell in row.items()}
            elif is_table and isinstance(structure_in(row.get("inputs")), dict):
                row |= {name: structure_in(row[name]) for name in ("inputs", "outputs", "metadata") if name in row}
            if is_langfuse and row.get(status) == "ARCHIVED":
                notes.add("Left out, since Langfuse has it archived", f"{unit} {number}")
                continue
        yield number, row


def _value_of(cell: str) -> Any:
    with suppress(ValueError):
        if cell.startswith('"') or cell == "null":
            return decode(cell)
    return structure_in(cell)
