"""Groups the cases of a comparison by the values in a column."""

from collections.abc import Sequence
from typing import Any

from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure
from onrecord.analysis.slices import check_slices, slice_changes, worst_first
from onrecord.assets.design import Part
from onrecord.domain.comparisons import Slice
from onrecord.domain.field_paths import cell_at
from onrecord.domain.values import as_text, digest, encode, is_blank
from onrecord.readers.labels import column_named
from onrecord.store.store import Store, batches

Place = tuple[Part, int]  # a dataset and a row's position


def values_in(cell: Any) -> list[str | None]:
    """Returns the slices that a cell puts its case in: one for each item of a list, such as of tags.

    Blank cells are a slice too.
    """
    items = cell if isinstance(cell, list) else [cell]
    values: list[str | None] = [as_text(item).strip() for item in items if not is_blank(item)]
    return list(dict.fromkeys(values)) or [None]


def slices_by(
    store: Store, name: str, places: Sequence[Sequence[Place]], measure: Measure, a: Measurements, b: Measurements
) -> tuple[str, list[Slice]]:
    """Compares two candidates on each slice of a column.

    `places` has each case's rows, and the first whose dataset has the column gives its value.
    """
    datasets = dict.fromkeys(part for rows in places for part, _ in rows)
    columns = list(dict.fromkeys(one for part in datasets for one in part.spec["columns"]))
    column = name if any(part.has(store, name) for part in datasets) else column_named(name, columns, "to slice by")
    having = {part for part in datasets if part.has(store, column)}
    chosen = [next((place for place in rows if place[0] in having), rows[0]) for rows in places]
    groups: dict[str, tuple[dict[str, Any], list[int]]] = {}  # by digest, since a value may be long
    for page in batches(enumerate((part.save(store).id, row) for part, row in chosen), 128):
        rows = store.at(place for _, place in page)
        for case, place in page:
            for item, value in enumerate([] if rows[place].erased else values_in(cell_at(rows[place].value, column))):
                example = {"dataset_id": place[0], "row": place[1], "item": item}
                groups.setdefault(digest(encode(value)), (example, []))[1].append(case)
    check_slices(column, len(groups), len(places))
    changes = slice_changes(measure, a, b, [cases for _, cases in groups.values()])
    slices = [
        Slice(**example, size=len(cases), change=change)
        for (example, cases), change in zip(groups.values(), changes, strict=True)
    ]
    return column, sorted(slices, key=lambda one: worst_first(one.change))
