import numpy as np
import pytest
from scipy import stats
from sqlalchemy import update

from onrecord.analysis.measures import OneMetric
from onrecord.analysis.slices import slice_changes
from onrecord.domain.comparisons import Comparison
from onrecord.domain.errors import BadInput
from onrecord.store.tables import contents
from tests.analysis.test_ranking import METRICS, candidate
from tests.support.kit import cli, from_columns


def with_kinds(workspace, kinds, **columns):
    definition = from_columns(columns)
    for row, kind in zip(definition["dataset"]["rows"], kinds, strict=True):
        row["Claim kind"] = kind
    return workspace.run(definition)


@pytest.fixture
def reversal(workspace):
    """The new one wins on motor claims, and loses on floods."""
    kinds = ["motor"] * 60 + ["flood"] * 12 + [""] * 7 + ["rare"]
    return with_kinds(workspace, kinds, old=[0] * 40 + [1] * 40, new=[1] * 60 + [0] * 10 + [1] * 9 + [0])


def test_a_winner_that_loses_on_one_kind_is_seen(workspace, reversal):
    view, whole = workspace.compare("old", "new", by="claim_kind"), workspace.compare("old", "new")
    assert (view["metrics"], whole["slices"], view["metrics"][0]["better"]) == (whole["metrics"], [], "b")
    assert [(one["value"], one["size"], one["better"]) for one in view["slices"]] == [
        ("flood", 12, "a"),
        ("rare", 1, None),
        (None, 7, None),
        ("motor", 60, "b"),
    ]
    assert view["slices"][0]["p_value"] == pytest.approx(3 * stats.binomtest(0, 10).pvalue)
    assert all(one["interval"][0] < one["interval"][1] for one in view["slices"])
    for sides in (("old", "new"), ("new", "old")):
        shown = cli("compare", *sides, "--by", "Claim kind")
        assert "new is ahead overall, but is worse on flood by more than chance" in shown.words
        assert max(map(len, shown.out.splitlines())) <= 80


def test_the_record_holds_no_value_and_an_erased_row_gives_none_up(workspace, reversal):
    view = workspace.compare("old", "new", by="Claim kind")
    assert b"rare" not in workspace.store.get(Comparison, view["id"]).to_bytes()
    with workspace.store.database.writing() as connection:
        row = (contents.c.owner == reversal["dataset"]["id"]) & (contents.c.position == 79)
        connection.execute(update(contents).where(row).values(salt=None, data=None))
    assert [one["name"] for one in workspace.show(view["id"])["slices"]] == ["flood", "(erased)", "(blank)", "motor"]
    assert len(workspace.compare("old", "new", by="Claim kind")["slices"]) == 3


def test_a_list_of_tags_puts_a_case_in_each_slice(workspace):
    with_kinds(workspace, [["x", "y"], ["y"], "y ", ["x", "x"]], old=[1] * 4, new=[0, 1, 1, 0])
    slices = workspace.compare("old", "new", by="Claim kind")["slices"]
    assert [(one["value"], one["size"]) for one in slices] == [("x", 2), ("y", 3)]


def test_what_cannot_be_sliced_says_why(workspace, reversal):
    with pytest.raises(BadInput, match="80 different values in 80 cases"):
        workspace.compare("old", "new", by="id")
    with pytest.raises(BadInput, match="Did you mean 'Claim kind'"):
        workspace.compare("old", "new", by="claim kin")
    with pytest.raises(BadInput, match="two candidates"):
        workspace.compare(*(one["id"] for one in workspace.list("executions", limit=2)), by="id")


def test_many_slices_do_not_manufacture_findings():
    rng, measure, found = np.random.default_rng(0), OneMetric.of(METRICS["score"]), 0
    for _ in range(100):
        a, b = (candidate("x", score=scores) for scores in rng.random((2, 1500)) < 0.6)
        found += any(one.better for one in slice_changes(measure, a, b, np.arange(1500).reshape(30, 50)))
    assert found <= 7
