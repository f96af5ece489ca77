"""Whatever a forked process records is kept, or else it is refused."""

import json
from pathlib import Path

import pytest

from tests.support.kit import cli, finish, spawn

APP = """
import ctypes, os, sys, threading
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
    decide("parent")
    BODY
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
WHILE_READING = """
    with onrecord.Workspace().store.database.reading():
        outlive_parent(os.fork)
"""


def run(body):
    Path("app.py").write_text(APP.replace("BODY", body.strip()))
    ran = finish(spawn(program=["app.py"]))  # it ends when the child has closed its output too
    assert (ran.code, cli("verify").code) == (0, 0), ran.err
    listed = json.loads(cli("list", "executions", "--json").out)
    return ran.out, {one["output"] for one in listed} - {"thread"}


@pytest.mark.parametrize("body", ["outlive_parent(os.fork)", BESIDE_THREADS], ids=["alone", "beside threads"])
def test_a_child_that_outlives_its_parent_loses_nothing(body):
    assert run(body) == ("", {"parent", "first", "last"})


@pytest.mark.parametrize("body", [WHILE_READING, "outlive_parent(ctypes.PyDLL(None).fork)"], ids=["reading", "from C"])
def test_a_child_that_inherits_a_connection_is_refused(body):
    said, stored = run(body)
    assert ("was forked while" in said, stored) == (True, {"parent"})
