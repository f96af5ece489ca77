"""A context of any shape, read as sentences, tables, and fields that say yes, no or nothing."""

import re
from typing import Any

from onrecord.domain.values import as_text
from onrecord.evaluators.reading import structure_in
from onrecord.evaluators.sentences import sentences
from onrecord.evaluators.tables import LONGEST_CELL, Record, Table, markdown_tables

_BETWEEN_WORDS = re.compile(r"_|(?<=[a-z]{3})(?=[A-Z][a-z]{2})")


class Context:
    """In JSON or a table, a record's short fields make one sentence, with their keys as words."""

    def __init__(self, value: Any) -> None:
        self.texts: list[str] = []
        self.records: set[int] = set()  # the places in `texts` that are made of fields
        self.flags: list[tuple[str, bool | None]] = []  # by key; None for a field that is null
        self.keys: set[str] = set()
        self._tables: list[tuple[list[Record], list[Any]]] = []
        self._read(value, "")

    def tables(self) -> list[Table]:
        return [table for records, names in self._tables if (table := Table.of(records, names))]

    def _read(self, value: Any, label: str, *, is_a_row: bool = False) -> None:
        if isinstance(value, str) and (structure := structure_in(value.strip())) is not None:
            value = structure
        if isinstance(value, list | tuple):
            if is_a_table := len(value) > 1 and all(isinstance(item, dict) for item in value):
                self._tables.append(([_fields(item) for item in value], []))
            for item in value:
                self._read(item, label, is_a_row=is_a_table)
        elif isinstance(value, dict):
            if not is_a_row:
                self._tables.append(([_fields(value)], [""]))
            self._read_record(value, label)
        elif isinstance(value, str) and "|" in value:
            for part in markdown_tables(value):
                if isinstance(part, str):
                    self._add(part, label)
                else:
                    self._read(part, "")
        elif value is not None:
            self._add(_spelled(value), label)

    def _read_record(self, record: dict[Any, Any], label: str) -> None:
        nested = {key: item for key, item in record.items() if isinstance(item, dict)}
        if is_a_table := len(nested) > 1 and bool(set.intersection(*map(set, nested.values()))):
            self._tables.append(([_fields(item) for item in nested.values()], [_spaced(key) for key in nested]))
        short = []
        for key, item in record.items():
            name = f"{label} {_spaced(key)}".strip()
            self.keys.add(str(key))
            if item is None or (_is_short(item) and _spelled(item) in ("yes", "no")):
                self.flags.append((_spaced(key), None if item is None else _spelled(item) == "yes"))
            elif isinstance(item, dict) and any(one is True for one in item.values()):  # "parking": {"street": true}
                self.flags += [(_spaced(key), True)] * len(item)
            if not _is_short(item):
                self._read(item, name, is_a_row=is_a_table)
            elif item is not None and item != "":
                short.append(f"{name}: {_spelled(item)}" if name else _spelled(item))
        first = len(self.texts)
        self._add("; ".join(short), "")
        self.records.update(range(first, len(self.texts)))

    def _add(self, text: str, label: str) -> None:
        text = f"{label}: {text}" if label and text.strip() else text
        self.texts += filter(None, (text[start:end].strip() for start, end in sentences(text)))


def _spaced(key: Any) -> str:
    return _BETWEEN_WORDS.sub(" ", str(key))


def _spelled(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else as_text(value)


def _is_short(value: Any) -> bool:
    return not isinstance(value, dict | list | tuple) and len(as_text(value)) <= LONGEST_CELL


def _fields(record: dict[Any, Any]) -> Record:
    return {_spaced(key): _spelled(item) for key, item in record.items() if item is not None and _is_short(item)}
