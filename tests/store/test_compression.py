import base64
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from onrecord.domain.assets import Registration
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, StoreUnavailable
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.executions import WorkflowExecution
from onrecord.store import compression
from onrecord.store.erasure import empty
from onrecord.store.tables import contents
from onrecord.store.writing import Write
from tests.evidence.kit import disarm, sql, stored
from tests.support.apps import load_app
from tests.support.model_server import Raw
from tests.support.raw_files import all_bytes, raw_bytes


def noise(size, seed=0):
    """Text that compresses to three quarters of its size, and no further."""
    return base64.b64encode(random.Random(seed).randbytes(size))[:size].decode()


def running(store):
    return store.new(WorkflowExecution, origin="production", setup_id="setup_0", started_at="now")


def record(store, *values, slot="step", execution=None):
    execution = execution or running(store)
    for value in values:
        execution = store.save("test", execution, [Content.of(slot, value)])
    return execution


def stored_size(store, owner):
    return store.rows(select(func.sum(func.length(contents.c.data))).where(contents.c.owner == owner))[0][0]


def lookbacks(store, owner):
    query = select(contents.c.lookback).where(contents.c.owner == owner).order_by(contents.c.position)
    return [row.lookback for row in store.rows(query)]


@pytest.mark.parametrize(("calls", "turn"), [(40, 2500), (230, 2500), (6, 1_500_000)])
def test_a_history_that_every_request_repeats_is_stored_once(workspace, calls, turn):
    turns = [noise(turn, seed) for seed in range(calls)]
    requests = [json.dumps(turns[: count + 1]) for count in range(calls)]
    execution = record(workspace.store, *requests)
    assert stored_size(workspace.store, execution.id) < calls * turn
    assert [piece.value for piece in workspace.store.pieces(execution.id)] == requests


def test_any_pieces_come_back_exactly_however_they_are_asked_for(each_database, workspace):
    store = workspace.store
    parts = st.sampled_from([b"", b"\x28\xb5\x2f\xfd", b"\x37\xa4\x30\xec", b"\0\xff" * 99, noise(3000).encode()])
    pieces = st.tuples(st.sampled_from(["step", "state", "summary"]), st.lists(parts, max_size=30).map(b"".join))

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.lists(pieces, max_size=4), st.booleans()), min_size=1, max_size=5))
    def check(writes):
        execution, written = running(store), []
        for some, in_a_new_process in writes:
            if in_a_new_process:
                compression._histories.clear()
            written += (new := [Content.of_bytes(*one) for one in some])
            execution = store.save("test", execution, new)
        assert store.pieces(execution.id) == written
        for slot in ("step", "state", "summary"):
            wanted = [piece for piece in written if piece.slot == slot]
            assert store.pieces(execution.id, slot) == wanted
            assert [piece.content for piece in store.scan(owner=execution.id, slot=slot)] == wanted
        for position, piece in enumerate(written):
            assert store.at([(execution.id, position)]) == {(execution.id, position): piece}

    check()


def test_nothing_is_shared_between_executions_or_between_the_pieces_of_another_record(each_database, workspace):
    store, text = workspace.store, noise(20_000)
    first, second = record(store, text), record(store, text)
    rows = store.new(Registration, kind="policy", name="p", asset_id="asset_0")
    store.save("test", rows, [Content.of("row", text), Content.of("row", text)])
    assert [lookbacks(store, one.id) for one in (first, second, rows)] == [[0], [0], [0, 0]]
    with store.database.writing() as connection:
        empty(connection, store, {first.id: {0}, rows.id: {0}})
    assert [piece.value for one in (first, second, rows) for piece in store.pieces(one.id)] == [None, text, None, text]


def test_a_write_that_was_rolled_back_leaves_no_trace_in_later_ones(workspace):
    store, (kept, undone) = workspace.store, (noise(9000, 1), noise(9000, 2))
    execution = record(store, kept)
    with pytest.raises(Conflict):
        store.commit([Write("test", execution, [Content.of("step", undone)]), Write("test", execution)])
    record(store, kept + undone, execution=execution)
    assert [piece.value for piece in store.pieces(execution.id)] == [kept, kept + undone]


def test_a_piece_cannot_be_erased_from_under_one_that_refers_to_it(each_database, workspace):
    store, text = workspace.store, noise(9000)
    execution = record(store, text, text)
    with pytest.raises(ValueError, match="erased whole"), store.database.writing() as connection:
        empty(connection, store, {execution.id: {0}})
    assert [piece.value for piece in store.pieces(execution.id)] == [text, text]


def test_the_histories_of_abandoned_executions_are_forgotten(workspace, monkeypatch):
    monkeypatch.setattr(compression, "_REMEMBERED_BYTES", 200_000)
    for seed in range(10):
        last = record(workspace.store, noise(50_000, seed))
    assert sum(history.size for history in compression._histories.values()) <= 200_000
    record(workspace.store, noise(50_000, 9), execution=last)
    assert lookbacks(workspace.store, last.id) == [0, 50_002]


@pytest.mark.parametrize(
    "damage",
    ["data = substr(data, 1, 20)", "data = CAST(data || x'00' AS BLOB)", "lookback = 100", "lookback = -1",
     "lookback = 'x'", "lookback = 1000000"],
)  # fmt: skip
def test_a_damaged_frame_is_never_read_as_content(workspace, damage):
    execution = record(workspace.store, noise(9000), noise(9000))
    disarm(workspace)
    sql(workspace, f"UPDATE contents SET {damage} WHERE position = 1")
    with pytest.raises(StoreUnavailable, match=r"Piece 1 .* is damaged"):
        workspace.store.pieces(execution.id)
    with pytest.raises(VerificationFailed, match=r"Piece 1 of its content \(step\) was changed"):
        workspace.verify()


CANARY = b"the-canary-itself"


@pytest.mark.parametrize("size", [1500, 60_000], ids=["in one page", "in overflow pages"])
@pytest.mark.parametrize("left_in", ["a row", "free pages", "the log"])
def test_the_tests_reader_finds_a_canary_that_a_plain_search_misses(workspace, size, left_in):
    record(workspace.store, noise(5000, 1), noise(size, 2) + CANARY.decode() + noise(200, 3))
    disarm(workspace)
    if left_in == "the log":
        sql(workspace, "DELETE FROM contents")
    if left_in == "free pages":
        workspace.close()
        with closing(sqlite3.connect(workspace.home / "onrecord.db", isolation_level=None)) as database:
            database.executescript("PRAGMA secure_delete = OFF; DROP TABLE contents")
        assert not Path(workspace.home, "onrecord.db-wal").exists()
    assert (CANARY in raw_bytes(workspace.home), CANARY in all_bytes(workspace.home)) == (False, True)


STREAMING_AGENT = """
client = onrecord.http_client()

@onrecord.workflow(subject="claim", decision="verdict")
def agent(claim, url, turns):
    streams, messages = [], []
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        body = {"model": "m", "messages": messages, "stream": True}
        streams.append(client.post(f"{url}/chat/completions", json=body).text)
    return {"verdict": streams[-1][-30:]}
"""


def test_an_agent_keeps_its_exact_requests_and_streams_and_is_erased_whole(each_database, workspace, server):
    turns = [f"{noise(2500, seed)} {CANARY.decode()}" for seed in range(12)]
    chunk = '{"model": "m",  "choices":[{"index":0,"delta":{"content":"w%d é"},"finish_reason":%s}]}'
    events = [chunk % (number, "null") for number in range(500)] + [chunk % (500, '"stop"'), "[DONE]"]
    stream = ": keep-alive\r\n\r\n" + "".join(f"data: {event}\r\n\r\n" for event in events)
    server.script = lambda request: Raw(200, stream, {"Content-Type": "text/event-stream"})
    load_app(STREAMING_AGENT).agent("C-1", server.url, turns)

    [execution] = (one["id"] for one in workspace.list("executions"))
    steps = [piece.value for piece in workspace.store.pieces(execution, "step")]
    assert [(step["request"].encode(), step["response"]) for step in steps] == [
        (request.raw, stream) for request in server.requests
    ]
    assert stored_size(workspace.store, execution) < 1.5 * len("".join(turns))
    assert workspace.replay(execution, reason="test", playback=True)["result"] == "reproduced"
    workspace.export(subject="C-1", output="bundle.zip")  # which verifies what it wrote
    assert CANARY in stored(workspace)
    assert workspace.erase(subject="C-1", reason="test", confirm=True)["wiped"]
    assert (CANARY in stored(workspace), workspace.verify()["verified"]) == (False, True)
