"""An Idempotency-Key whose first request never got its answer."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from onrecord.access import idempotency
from onrecord.domain.errors import StoreUnavailable
from onrecord.workspace.local import LocalWorkspace
from tests.server.world import API, definition

DRAFT = LocalWorkspace.draft


def post(editor):
    return editor.post(f"{API}/experiments", json=definition(), headers={"Idempotency-Key": "k"})


def fail(monkeypatch, error, *, after_storing):
    def draft(self, design):
        monkeypatch.setattr(LocalWorkspace, "draft", DRAFT)
        if after_storing:
            DRAFT(self, design)
        raise error

    monkeypatch.setattr(LocalWorkspace, "draft", draft)


def test_one_that_stored_nothing_is_carried_out_by_a_later_repeat(each_database, editor, workspace, monkeypatch):
    fail(monkeypatch, RuntimeError(), after_storing=False)  # like a crash, it leaves the key unsettled
    assert [post(editor).status_code for _ in range(2)] == [500, 409]
    monkeypatch.setattr(idempotency, "HELD_FOR", timedelta(0))
    assert [post(editor).status_code for _ in range(2)] == [201, 201]
    assert len(workspace.list("experiments")) == 1


@pytest.mark.parametrize("error", [RuntimeError(), StoreUnavailable("It is away.")])
def test_one_that_stored_something_is_never_carried_out_again(each_database, editor, workspace, monkeypatch, error):
    monkeypatch.setattr(idempotency, "HELD_FOR", timedelta(0))
    fail(monkeypatch, error, after_storing=True)
    assert post(editor).status_code >= 500
    again = post(editor)
    [stored] = workspace.list("experiments")
    assert again.status_code == 409
    assert stored["id"] in editor.get(f"{API}/{again.json()['detail'].split('`')[1]}").text


def test_a_slow_one_that_lost_its_key_stores_nothing(each_database, editor, workspace, monkeypatch):
    begun, overtaken = threading.Event(), threading.Event()

    def slowly(self, design):
        if not begun.is_set():
            begun.set()
            overtaken.wait(60)
        return DRAFT(self, design)

    monkeypatch.setattr(idempotency, "HELD_FOR", timedelta(0))
    monkeypatch.setattr(LocalWorkspace, "draft", slowly)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(post, editor)
        begun.wait(60)
        second = post(editor)
        overtaken.set()
    assert (slow.result().status_code, second.status_code) == (409, 201)
    assert [one["id"] for one in workspace.list("experiments")] == [second.json()["id"]] == [post(editor).json()["id"]]
