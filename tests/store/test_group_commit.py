import asyncio
import gc

from onrecord.domain.assets import Registration
from onrecord.domain.errors import StoreUnavailable
from onrecord.store.group_commit import GroupCommit
from onrecord.store.writing import Write


def test_a_failed_commit_that_nobody_awaits_prints_no_traceback(workspace, caplog):
    store = workspace.store
    with store.database.writing() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")  # the disk is full

    async def commit_twice():
        async with GroupCommit(store) as commits:
            writes = [
                Write("test", store.new(Registration, kind="policy", name="p" * 50_000, asset_id="asset_0"))
                for _ in range(2)
            ]
            commits.commit(writes[0])  # as a worker does that is being cancelled
            [failure] = await asyncio.gather(commits.commit(writes[1]), return_exceptions=True)
        return type(failure)

    assert asyncio.run(commit_twice()) is StoreUnavailable
    gc.collect()
    assert caplog.text == ""
