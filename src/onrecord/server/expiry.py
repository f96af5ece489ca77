"""Applies each tenant's retention period while the server runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from onrecord.work.schedule import Clock, Duty
from onrecord.workspace.service import Service

FIRST_S, AGAIN_S, DAY_S = 60.0, 3600.0, 24 * 3600.0


@asynccontextmanager
async def expiring(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service

    def apply(tenant: str) -> bool:
        return bool(service.workspace(tenant, "retention").apply_retention()["wiped"])

    clock = Clock(Duty("retention", service.tenants_with_retention, apply, DAY_S, FIRST_S, AGAIN_S))
    try:
        yield
    finally:
        await asyncio.to_thread(clock.close)
