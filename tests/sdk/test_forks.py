"""Whatever a forked process records is kept, or else it is refused."""

import json
from pathlib import Path

import pytest

from tests.support.kit import cli, finish, spawn

APP = """
import ctypes, multiprocessing, os, threading
import onrecord

@onrecord.workflow(subject="name")
def decide(name):
    return name

def outlive_parent(fork):
    (ready, tell), (parent_gone, _alive) = os.pipe(), os.pipe()
    if fork():
        os.close(tell)
        os.read(ready, 1)
        return
    os.close(_alive)
    try:
        decide("first")
        os.write(tell, b"!")
        os.read(parent_gone, 1)
        decide("last")
    except onrecord.OnrecordError as error:
        print(error, flush=True)
    os._exit(0)

if __name__ == "__main__":
    BODY
"""
DURING_THE_FIRST_CALL = """
    (thread := threading.Thread(target=decide, args=["parent"])).start()
    while not os.path.exists(os.environ["ONRECORD_HOME"]):
        pass
    outlive_parent(os.fork)
    thread.join()
"""
BESIDE_THREADS = """
    going = True
    def work():
        with onrecord.Workspace() as workspace:
            while going:
                decide("thread"), workspace.list("executions", limit=1)
    threads = [threading.Thread(target=work) for _ in range(2)]
    [thread.start() for thread in threads]
    outlive_parent(os.fork)
    going = False
    [thread.join() for thread in threads]
"""
INHERITING = """
    workspace = onrecord.Workspace()
    def read():
        assert all(len(workspace.list("executions")) == 1 for _ in range(50))
    read()
    children = [multiprocessing.get_context("fork").Process(target=read) for _ in range(3)]
    [child.start() for child in children]
    read()
    assert [child.join() or child.exitcode for child in children] == [0, 0, 0]
"""
WHILE_READING = """
    with onrecord.Workspace().store.database.reading():
        outlive_parent(os.fork)
"""


def run(body, first='decide("parent")'):
    Path("app.py").write_text(APP.replace("BODY", f"{first}\n    {body.strip()}"))
    ran = finish(spawn(program=["app.py"]))  # it ends when the child has closed its output too
    assert (ran.code, cli("verify").code) == (0, 0), ran.err
    listed = json.loads(cli("list", "executions", "--json").out)
    return ran.out, {one["output"] for one in listed} - {"thread"}


@pytest.mark.parametrize("body", ["outlive_parent(os.fork)", BESIDE_THREADS], ids=["alone", "beside threads"])
def test_a_child_that_outlives_its_parent_loses_nothing(body):
    assert run(body) == ("", {"parent", "first", "last"})


def test_a_fork_during_another_threads_first_call_does_not_hang_the_child():
    assert run(DURING_THE_FIRST_CALL, first="") == ("", {"parent", "first", "last"})


def test_a_workspace_that_children_inherit_serves_them_all(each_database):
    assert run(INHERITING) == ("", {"parent"})


@pytest.mark.parametrize("body", [WHILE_READING, "outlive_parent(ctypes.PyDLL(None).fork)"], ids=["reading", "from C"])
def test_a_child_that_inherits_a_connection_is_refused(body):
    said, stored = run(body)
    assert ("was forked while" in said, stored) == (True, {"parent"})


def test_a_child_does_not_keep_the_lock_of_a_parent_that_was_killed():
    body = """
    database, (gone, _alive) = onrecord.Workspace().store.database, os.pipe()
    with database.exclusive("exp_1"):
        if os.fork():
            os._exit(0)
        os.close(_alive)
        os.read(gone, 1)
        with database.exclusive("exp_1"):
            print("free")
    """
    assert run(body) == ("free\n", {"parent"})
