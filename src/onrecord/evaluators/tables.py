"""The tables in a context, written in Markdown or as JSON records, and claims that read the wrong cell of one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onrecord.evaluators.words import Clause, all_words, clauses, content_words, is_number

_BAR = re.compile(r"(?<!\\)\|")
_TICKS = {"✓": "yes", "✔": "yes", "✅": "yes", "✗": "no", "✘": "no", "❌": "no", "true": "yes", "false": "no"}
# A table with one of these in its corner has a column, not a row, for each of the things that it compares.
_CORNERS = {"", "feature", "features", "attribute", "spec", "specification", "criterion", "criteria"}
_NAMING = re.compile(r"(?:^|[_ ])(?:name|title|label)$|Name$")
_PART = re.compile(r"[,;] | (?:and|but|while|whereas|versus|vs\.?) ")
_MOST_COLUMNS = 200
LONGEST_CELL = 60  # characters; a longer value is prose

Record = dict[str, str]


def markdown_tables(text: str) -> Iterator[str | list[Record]]:
    """Yields the stretches of a text in order, with each table as one record for each row."""
    lines, start, place = text.split("\n"), 0, 1
    while place < len(lines):
        if "|" in lines[place - 1] and _is_a_rule(lines[place]):
            end = next((end for end in range(place + 1, len(lines)) if "|" not in lines[end]), len(lines))
            yield "\n".join(lines[start : place - 1])
            yield _records([_cells(line) for line in [lines[place - 1], *lines[place + 1 : end]]])
            start = place = end
        place += 1
    yield "\n".join(lines[start:])


def _is_a_rule(line: str) -> bool:
    return "-" in line and 0 < line.count("|") <= _MOST_COLUMNS and not line.strip(" \t\r|:-")


def _cells(line: str) -> list[str]:
    cells = (cell.strip(" \t\r*`\ufe0f") for cell in _BAR.split(line.strip().removeprefix("|").removesuffix("|")))
    return [_TICKS.get(cell.lower(), cell.lower() if cell.lower() in ("yes", "no") else cell) for cell in cells]


def _records(rows: list[list[str]]) -> list[Record]:
    rows[0] = rows[0][:_MOST_COLUMNS]
    width = len(rows[0])
    if rows[0][0].lower() in _CORNERS and width > 2 and all(len(row) == width for row in rows):
        rows = [["", *(row[0] for row in rows[1:])], *(list(column) for column in list(zip(*rows, strict=True))[1:])]
    header, *body = rows
    # Trailing spaces keep apart the columns that share a name or have none, and are lost when it is written out.
    keys, seen = [], Counter[str]()
    for name in header:
        keys.append(name + " " * min(seen[name], _MOST_COLUMNS))
        seen[name] += 1
    return [dict(zip([*keys, "\t"], [*row[: len(keys)], " ".join(row[len(keys) :])], strict=False)) for row in body]


@dataclass(frozen=True)
class _Cell:
    row: str
    column: str
    value: str

    @cached_property
    def words(self) -> frozenset[str]:
        """Returns what a claim must hold to state the value: its numbers, or else all its words."""
        words = content_words(self.value)
        return frozenset([word for word in words if is_number(word)] or words)

    @cached_property
    def kind(self) -> str | None:
        """Returns what stands around a number, such as "$", or None for a value without one."""
        return re.sub(r"[\d.,\s]+", "", self.value) if any(map(is_number, self.words)) else None


class _Headings:
    """The names of a table's rows, or of its columns."""

    def __init__(self, names: Sequence[str]) -> None:
        words = {name: frozenset(content_words(name)) for name in names}
        common = frozenset.intersection(*words.values()) if len(words) > 1 else frozenset()
        self._own = {name: own - common for name, own in words.items()}
        self._spelled = {name: f" {' '.join(all_words(name))} " for name in names}
        self._uses = Counter(word for own in self._own.values() for word in own)

    def named_in(self, text: str, words: Set[str], *, in_part: bool = False) -> set[str]:
        """Returns those that a text names. With `in_part`, one word that no other has is enough."""
        spelled = f" {' '.join(all_words(text))} "
        found = {
            name
            for name, own in self._own.items()
            if (own <= words if own else self._spelled[name].strip() and self._spelled[name] in spelled)
            or (in_part and any(self._uses[word] == 1 for word in own & words))
        }
        longer = [self._spelled[name] for name in found]  # "Pro Max" does not name "Pro"
        return {name for name in found if not any(_is_inside(self._spelled[name], one, spelled) for one in longer)}


def _is_inside(name: str, longer: str, text: str) -> bool:
    return name != longer and name in longer and name not in text.replace(longer, " | ")


class Table:
    def __init__(self, rows: dict[str, Record]) -> None:
        self._cells = {(row, key): _Cell(row, key, value) for row, own in rows.items() for key, value in own.items()}
        self._rows = _Headings(list(rows))
        self._columns = _Headings(list(dict.fromkeys(column for _, column in self._cells)))
        self.column_words = {word for column in {column for _, column in self._cells} for word in content_words(column)}
        flags = {cell.column for cell in self._cells.values() if cell.value in ("yes", "no")}
        self._flagged = {word for column in flags for word in content_words(column)}
        self._by_word: dict[str, list[_Cell]] = {}
        for cell in self._cells.values():
            if cell.words:
                self._by_word.setdefault(min(cell.words), []).append(cell)

    @classmethod
    def of(cls, records: list[Record], names: Sequence[Any] = ()) -> "Table | None":
        """Makes a table of records that have names, or a field that tells them apart."""
        if sum(map(len, records)) < 2:
            return None
        if names:
            return cls(dict(zip(map(str, names), records, strict=True)))
        shared = [key for key in records[0] if all(one.get(key) for one in records)]
        distinct = [key for key in shared if len({one[key] for one in records}) == len(records)]
        worded = [key for key in distinct if not records[0][key].replace(".", "").isdigit()]
        first = distinct[:1] if distinct[:1] == shared[:1] and not re.search("id$", "".join(shared[:1]), re.I) else []
        for naming in [*filter(_NAMING.search, distinct), *first, *worded, *distinct][:1]:
            return cls({one[naming]: {key: one[key] for key in one if key != naming} for one in records})
        return None

    def may_bear_on(self, words: Sequence[str]) -> bool:
        """Tells quickly whether a claim with these words could misread a cell."""
        return any(word in self._by_word or word in self._flagged for word in words)

    def misread(self, claim: str, asked: str) -> Iterator[tuple[str, frozenset[str]]]:
        """Yields what the table says against a claim, each with the words that the claim wrongly puts together.

        `asked` names the row and the column where the claim does not.
        """
        for part in self._parts(claim):
            parsed = clauses(part)
            words = {word for clause in parsed for word in clause.words}
            rows, columns = self._named(part, words)
            words -= {word for row in rows for word in content_words(row)}
            asked_rows, asked_columns = self._named(asked, set(content_words(asked)))
            rows, columns = rows or asked_rows, columns or asked_columns
            for cell, wrong in [*self._displaced(words, rows, columns), *self._reversed(parsed, rows, columns)]:
                place = " of ".join(filter(None, [cell.column.strip(), cell.row]))
                yield f"the context gives {cell.value} for {place}", wrong | {*content_words(cell.row or cell.column)}

    def _named(self, text: str, words: Set[str]) -> tuple[set[str], set[str]]:
        return self._rows.named_in(text, words), self._columns.named_in(text, words, in_part=True)

    def _parts(self, claim: str) -> list[str]:
        """Cuts a claim before each further row that it speaks of, once it has said something of the one before."""
        parts, has_row, has_value = [""], False, False
        for piece in _PART.split(claim):
            words = set(content_words(piece))
            rows, columns = self._named(piece, words)
            if rows and has_row and has_value:
                parts.append("")
                has_value = False
            parts[-1] += f"{piece}, "
            has_row, has_value = has_row or bool(rows), has_value or bool(columns or self._stated(words))
        return parts

    def _stated(self, words: Set[str]) -> list[_Cell]:
        return [cell for word in sorted(words) for cell in self._by_word.get(word, ()) if cell.words <= words]

    def _displaced(self, words: Set[str], rows: Set[str], columns: Set[str]) -> Iterator[tuple[_Cell, frozenset[str]]]:
        """Yields each cell that the claim names, but for whose value it gives another row's or another column's."""
        stated = self._stated(words)
        for value in dict.fromkeys(cell.words for cell in stated):
            holders = [cell for cell in stated if cell.words >= value]
            own = [cell for cell in holders if cell.row in rows]
            if not own:
                meant = [self._cells.get((row, cell.column)) for cell in holders for row in sorted(rows)]
                meant = [cell for cell in meant if cell and not cell.words & words]
                if meant and len(meant) == len(holders) * len(rows):
                    yield from ((cell, value) for cell in meant[:1] if cell)
            if (
                holders[0].kind is not None
                and len(value) == 1
                and not any(cell.column in columns for cell in own or holders)
            ):
                for cell in own or ([] if rows else holders):
                    beside = (self._cells.get((cell.row, column)) for column in sorted(columns))
                    yield from ((one, value) for one in beside if one and one.kind == cell.kind and one not in stated)

    def _reversed(
        self, claim: list[Clause], rows: Set[str], columns: Set[str]
    ) -> Iterator[tuple[_Cell, frozenset[str]]]:
        """Yields each cell of yes or no that the claim names and says the opposite of."""
        for cell in (self._cells.get((row, column)) for row in sorted(rows) for column in sorted(columns)):
            if cell and cell.value in ("yes", "no") and (subject := frozenset(content_words(cell.column))):
                for clause in (clause for clause in claim if subject.issubset(clause.words)):
                    if subject & clause.negated if cell.value == "yes" else not clause.negated:
                        yield cell, subject
