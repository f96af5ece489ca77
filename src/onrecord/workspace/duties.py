"""What a server or its workers do for every tenant each minute, with no set-up."""

from collections.abc import Callable
from functools import partial

from onrecord.channels.notifying import deliver_due
from onrecord.channels.standing import tenants_with_waiting
from onrecord.monitors.checking import check_monitors
from onrecord.monitors.defining import tenants_with_monitors
from onrecord.store.database import Database
from onrecord.store.store import Store
from onrecord.work.schedule import Duty
from onrecord.workspace.served import Remarks

EVERY_S = 60


def duties(database: Database, store_for: Callable[[str, str], Store]) -> list[Duty]:
    """Gives checks and delivery as two duties, so that no message waits for a long check.

    `store_for` takes a tenant and an actor.
    """

    def check(tenant: str) -> None:
        check_monitors(store_for(tenant, "monitor"), Remarks())  # which keeps what may quote content out of the log

    def deliver(tenant: str) -> None:
        deliver_due(store_for(tenant, "notifier"))

    return [
        Duty("delivery", partial(tenants_with_waiting, database), deliver, EVERY_S),
        Duty("monitoring", partial(tenants_with_monitors, database), check, EVERY_S),
    ]
