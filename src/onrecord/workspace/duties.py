"""What a server or its workers do for every tenant each minute, with no set-up."""

from collections.abc import Callable
from functools import partial

from onrecord.channels.notifying import deliver_due
from onrecord.channels.standing import tenants_with_waiting
from onrecord.store.database import Database
from onrecord.store.store import Store
from onrecord.work.schedule import Duty

EVERY_S = 60


def duties(database: Database, store_for: Callable[[str, str], Store]) -> list[Duty]:
    """`store_for` takes a tenant and an actor."""

    def deliver(tenant: str) -> None:
        deliver_due(store_for(tenant, "notifier"))

    return [Duty("delivery", partial(tenants_with_waiting, database), deliver, EVERY_S)]
