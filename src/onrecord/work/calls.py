"""Opens the model connections and the commit group that one piece of work shares."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from onrecord.domain.experiments import RunOptions
from onrecord.providers import Connections
from onrecord.providers.budget import Budget
from onrecord.providers.calling import Caller
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store
from onrecord.work.history import History
from onrecord.work.shared_calls import SharedCaller
from onrecord.work.strands import StrandStore
from onrecord.work.waits import JobCaller, JobStore


@asynccontextmanager
async def working(
    store: Store, options: RunOptions, history: History | None = None
) -> AsyncIterator[tuple[Caller, GroupCommit]]:
    history = history or History()
    async with GroupCommit(store) as commits, Connections() as connections:
        if isinstance(store, StrandStore):
            yield SharedCaller(store, connections, options, history), commits
        elif isinstance(store, JobStore):
            yield JobCaller(store, connections, options, history), commits
        else:
            yield Caller(connections, options, Budget(options.budget_usd, history.spent), history.steps), commits
