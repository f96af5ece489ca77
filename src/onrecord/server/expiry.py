"""Applies each tenant's retention period while the server runs."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from onrecord.workspace.service import Service

FIRST_S, AGAIN_S, DAY_S = 60.0, 3600.0, 24 * 3600.0
log = logging.getLogger("onrecord.server")


@asynccontextmanager
async def expiring(app: FastAPI) -> AsyncIterator[None]:
    ending = threading.Event()
    thread = threading.Thread(target=_keep, args=(app.state.service, ending), name="onrecord-retention", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        await asyncio.to_thread(thread.join, 10)  # each batch is a transaction, so it can be cut off


def _keep(service: Service, ending: threading.Event) -> None:
    pause = FIRST_S
    while not ending.wait(pause):
        try:
            finished = [_apply(service, tenant) for tenant in service.tenants_with_retention()]
        except Exception:
            log.exception("retention could not read the store")
            finished = [False]
        pause = DAY_S if all(finished) else AGAIN_S


def _apply(service: Service, tenant: str) -> bool:
    try:
        return bool(service.workspace(tenant, "retention").apply_retention()["wiped"])
    except Exception:  # one tenant's trouble must not keep the others' content
        log.exception("retention failed", extra={"tenant": tenant})
        return False
