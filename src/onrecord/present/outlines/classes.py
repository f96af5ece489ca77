"""The outline of a classifier's figures by class, and of its confusion matrix."""

from collections.abc import Iterator

from onrecord.analysis.wording import CLASS_NOTE, WORST_PRECISION_NOTE, confusions_in, figure, span
from onrecord.present.outline import Block, Column, Depth, Note, Section, Table, View, figures, wrapping

_WIDEST_MATRIX = 6  # classes; a larger matrix is shown as a list of its mistakes
_MISTAKES_SHOWN = 20


def by_class(sides: list[tuple[str, View]]) -> list[Section]:
    """Shows each named candidate's `classes`. The first one's come first, and a summary has no others."""
    return [
        Section(
            f"{metric} of {name}, by class", list(_blocks(rows, place == 0)), Depth.DETAIL if place else Depth.SUMMARY
        )
        for place, (name, classes) in enumerate(sides)
        for metric, rows in classes.items()
    ]


def _blocks(rows: list[View], is_first: bool) -> Iterator[Block]:
    has_gaps = any(row["precision_at_worst"] != row["precision"] for row in rows)
    interval = Column("95% interval", figures=True, wraps=True)
    headers = [wrapping("Class"), *figures("Recall"), interval, *figures("Precision"), interval]
    yield Table(
        [*headers, *figures(*["At worst"] * has_gaps, "F1")],
        [
            [
                row["label"],
                *(_share(row["recall"]), span("", row["recall_interval"])),
                *(_share(row["precision"]), span("", row["precision_interval"])),
                *[_share(row["precision_at_worst"])] * has_gaps,
                _share(row["f1"]),
            ]
            for row in rows
        ],
    )
    yield _matrix(rows) if len(rows) <= _WIDEST_MATRIX else _mistakes(rows)
    if is_first:
        yield Note(CLASS_NOTE)
    if has_gaps:
        yield Note(WORST_PRECISION_NOTE)


def _share(value: float | None) -> str:
    return "–" if value is None else figure("", value)


def _matrix(rows: list[View]) -> Table:
    gaps = [key for key in ("unreadable", "missing") if any(row[key] for row in rows)]
    given = [
        Column(title, figures=True, wraps=True)
        for title in [*(f"Gave {row['label']}" for row in rows), *map(str.title, gaps)]
    ]
    counts = [[*row["given"], *(row[key] for key in gaps)] for row in rows]
    cells = [[row["label"], *(f"{count:,}" for count in some)] for row, some in zip(rows, counts, strict=True)]
    return Table([wrapping("Expected"), *given], cells)


def _mistakes(rows: list[View]) -> Table:
    mistakes = confusions_in(rows)
    shown = [[expected, given, f"{count:,}"] for expected, given, count in mistakes[:_MISTAKES_SHOWN]]
    return Table([wrapping("Expected"), wrapping("Gave"), *figures("Answers")], shown, total=len(mistakes))
