"""A file of labels as spreadsheets save it and people type it."""

from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput, NotFound
from onrecord.domain.metrics import Metric
from onrecord.readers.label_files import value_on_scale
from tests.support.labelling import biased

SHARE, STARS, FAULTS = Metric(name="m"), Metric(name="m", low=1, high=5), Metric(name="m", direction="lower")


@pytest.fixture
def ids(workspace):
    workspace.run(biased(2))
    return [one["id"] for one in workspace.list("executions")]


@pytest.mark.parametrize(
    ("typed", "metric", "value"),
    [
        *((text, SHARE, 1) for text in ("1", " 1.0 ", "1,00", "1.000", "TRUE", "Yes", "WAHR", "100%", "'1", True)),
        *((text, SHARE, 0.5) for text in ("0,5", ".5", "50 %", "5E-01", 0.5)),
        ("bad", STARS, 1),
        ("4", STARS, 4),
        ("pass", FAULTS, 0),
    ],
)
def test_a_value_is_read_as_it_was_meant(typed, metric, value):
    assert value_on_scale(typed, metric) == value


@pytest.mark.parametrize(
    ("typed", "metric"),
    [
        ("2", SHARE),
        ("0", STARS),
        ("300%", STARS),
        ("yes", FAULTS),
        ("1 or 0", SHARE),
        ("1,000", Metric(name="m", high=5000)),
    ],
)
def test_a_value_that_is_off_the_scale_or_ambiguous_is_refused(typed, metric):
    with pytest.raises(BadInput):
        value_on_scale(typed, metric)


def test_a_spreadsheets_own_way_of_saving_gives_the_same_labels(workspace, ids):
    a, b, c, d = ids
    lines = ["Labels for March", " Label ;Execution;METRIC;corrected", f"0,5;{a};contains;", ";;;", f"?;{b};contains;"]
    lines += [f"WAHR; {c.upper()} ;Contains;", f";{d};;Größer", f"0.5;{a};contains;"]
    Path("saved.csv").write_text("\r\n".join(lines), encoding="cp1252")
    with pytest.raises(BadInput, match="is not UTF-8"):
        workspace.label("saved.csv")
    stored = workspace.label("saved.csv", encoding="cp1252")
    said = [(one["execution_id"], one["value"], one["expected"]) for one in stored["labels"]]
    assert (said, stored["blank"]) == ([(a, 0.5, None), (c, 1, None), (d, None, "Größer")], 1)
    Path("saved.csv").write_text(f"execution;metric;answer;label\r\n{a};contains;Größer;0,5", encoding="cp1252")
    assert workspace.label("saved.csv")["unchanged"] == 1


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("{b},contains,7", "The row of exe_.*off the scale"),
        ("{a},contains,0", "Another row gives it a different contains"),
        ("{b},,1", "no metric"),
        (",contains,1", "line 3 has ''"),
        ("exe_12345678,contains,1", "was not found"),
    ],
)
def test_one_bad_row_stores_nothing(workspace, ids, row, problem):
    Path("labels.csv").write_text(f"execution,metric,label\n{ids[0]},contains,1\n" + row.format(a=ids[0], b=ids[1]))
    with pytest.raises((BadInput, NotFound), match=problem):
        workspace.label("labels.csv")
    assert workspace.list("labels") == []
