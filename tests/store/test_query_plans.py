"""SQLite plans without statistics, and is quick to read a tenant's whole ledger for one record."""

import pytest
from sqlalchemy import event

from onrecord.store.tables import events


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
