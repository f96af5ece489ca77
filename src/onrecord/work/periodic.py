"""Shares duties among workers through Procrastinate, so that one of them does each for a tenant when it is due."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from procrastinate import App
from procrastinate.exceptions import AlreadyEnqueued

from onrecord.work.schedule import Rounds

DUTIES = "onrecord.duties"  # a queue of their own, so that they never wait for an experiment


async def add_duties(app: App, duties: Sequence[Rounds]) -> None:
    """Adds each duty as a periodic task, and makes it due now."""
    for rounds in duties:
        await _add(app, rounds)


async def _add(app: App, rounds: Rounds) -> None:
    duty, name = rounds.duty, f"onrecord.{rounds.duty.name}"

    @app.task(name=f"{name}.tenant", queue=DUTIES)
    async def do(tenant: str) -> None:
        await asyncio.wrap_future(rounds.begin(tenant))

    @app.periodic(cron=f"* * * * * */{duty.every_s:.0f}")  # the sixth field is the second
    @app.task(name=name, queue=DUTIES, queueing_lock=name)
    async def hand_out(timestamp: int) -> None:
        """Queues a ticket for each tenant. The locks let one run and one wait, however long a round takes."""
        for tenant in await asyncio.to_thread(duty.tenants):
            lock = f"{name} {tenant}"
            with suppress(AlreadyEnqueued):
                await do.configure(lock=lock, queueing_lock=lock).defer_async(tenant=tenant)

    await hand_out(0)
