import asyncio
import gc

from onrecord import Workspace
from onrecord.domain.assets import Registration
from onrecord.domain.errors import StoreUnavailable
from onrecord.store.group_commit import GroupCommit
from onrecord.store.postgres import Deadlock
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


def test_a_deadlocked_group_is_stored_one_by_one_and_only_a_loser_fails(postgres, monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())
    with Workspace() as workspace:
        store = workspace.store
        with store.database.writing() as connection:
            connection.exec_driver_sql(
                "CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                "IF NEW.name = 'b' THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$; "
                "CREATE TRIGGER lose BEFORE INSERT ON registrations FOR EACH ROW EXECUTE FUNCTION lose()"
            )

        async def commit_three():
            records = [store.new(Registration, kind="policy", name=name, asset_id="asset_0") for name in "abc"]
            async with GroupCommit(store) as commits:
                waiting = [commits.commit(Write("test", record)) for record in records]
                return await asyncio.gather(*waiting, return_exceptions=True)

        assert [type(one) for one in asyncio.run(commit_three())] == [Registration, Deadlock, Registration]
        assert {one.name for one in store.find(Registration)} == {"a", "c"}


def test_a_burst_of_writes_shares_commits_and_an_endless_one_does_not_hold_them_up(workspace, monkeypatch):
    store, sizes = workspace.store, []
    monkeypatch.setattr(
        store, "commit", lambda writes, commit=store.commit: sizes.append(len(writes)) or commit(writes)
    )

    async def burst(name, count):
        async with GroupCommit(store) as commits:
            for number in range(count):
                record = store.new(Registration, kind="policy", name=f"{name}{number}", asset_id="asset_0")
                commits.commit(Write("test", record))
                await asyncio.sleep(0)

    asyncio.run(burst("short", 20))
    assert sizes == [20]
    asyncio.run(burst("long", 200))
    assert (sizes[1] < 40, sum(sizes)) == (True, 220)
