"""SQLite plans without statistics, and is quick to read a tenant's whole ledger for one record."""

import pytest
from sqlalchemy import event

from onrecord import Workspace
from onrecord.domain.replays import Review
from onrecord.store import assets
from onrecord.store.ledger_order import latest
from onrecord.store.tables import events
from tests.support.kit import from_columns


@pytest.mark.parametrize(
    ("conditions", "plan"),
    [
        ([events.c.record_id == "exe_0"], "record_id=? AND tenant=?"),
        ([events.c.sequence < 5], "tenant=? AND sequence<?"),
    ],
)
def test_events_are_found_by_an_index(workspace, conditions, plan):
    database, asked = workspace.store.database, []
    event.listen(database.engine, "before_cursor_execute", lambda *given: asked.append(given[2:4]))
    assert list(workspace.store.events(*conditions)) == []
    with database.reading() as connection:
        [step] = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {asked[0][0]}", asked[0][1])
    assert plan in step.detail


def steps_of(size):
    """Counts the instructions that SQLite runs for each operation, in hundreds."""
    rows, steps = [{"a": "1", "expected": "1", "subject": f"S-{number}"} for number in range(size)], {}
    with Workspace(f"home-{size}") as workspace:
        board = workspace.run(from_columns({"a": [1] * size}, dataset={"rows": rows}))["leaderboard"]["id"]
        workspace.close()
        ticks = []

        @event.listens_for(workspace.store.database.engine, "connect")
        def count(connection, _):
            connection.set_progress_handler(lambda: ticks.append(None), 100)

        for name, operation in {
            "verify": workspace.verify,
            "export": lambda: workspace.export(board, output=f"{size}.zip"),
            "erase": lambda: workspace.erase(subject="S-7", reason="test", confirm=True),
        }.items():
            ticks.clear()
            operation()
            steps[name] = len(ticks)
    return steps


def test_ten_times_the_store_takes_at_most_twelve_times_the_work():
    small, large = steps_of(300), steps_of(3000)
    assert {name: large[name] / small[name] for name in small if large[name] > 12 * small[name]} == {}


def test_the_ledgers_order_is_found_without_reading_the_ledger(workspace):
    database, asked = workspace.store.database, []
    event.listen(database.engine, "before_cursor_execute", lambda *given: asked.append(given[2:4]))
    assert latest(workspace.store, Review, target_id="lb_0") is None
    with database.reading() as connection:
        for sql, values in (asked[0], (assets._CURRENT, ("default", "policy", "rules", "exe_0", "default"))):
            plan = [step.detail for step in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values)]
            assert {"record_id=?" in step for step in plan if "events" in step} == {True}


def test_retries_are_found_without_reading_the_ledger(workspace):
    database, asked = workspace.store.database, []
    event.listen(database.engine, "before_cursor_execute", lambda *given: asked.append(given[2:4]))
    assert workspace.audit()["items"] == []
    sql, values = next(one for one in asked if "instr(" in one[0])
    with database.reading() as connection:
        assert "events_retries" in str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all())
