"""Queues notifications, and lets a back-off pass."""

from onrecord.channels.notifying import notifications
from onrecord.store.tables.channels import channel_outages

LONG_AGO = "2020-01-01T00:00:00.000000Z"


def queued(workspace, *names, summary="Denials rose from 20% to 30%."):
    """Gives the id of the record that the notifications are about."""
    store, about = workspace.store, workspace.define("policy", "rules", summary)["id"]
    store.commit(notifications(store, names, "alert.raised", about, summary, {"rate": 0.3}))
    return about


def backdate(workspace, column="next_try_at"):
    with workspace.store.database.writing() as connection:
        connection.execute(channel_outages.update().values({column: LONG_AGO}))
