"""Duties recur for every tenant, in one process or shared among workers."""

import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from onrecord.work import worker
from onrecord.work.schedule import Clock, Duty
from onrecord.workspace import service as serving
from onrecord.workspace.service import Service
from tests.support.kit import wait_until


class Tenants:
    """One is slow, one fails and one is well."""

    def __init__(self):
        self.begun, self.release = Counter(), threading.Event()

    def duty(self, name):
        def do(tenant):
            self.begun[name, tenant] += 1
            if (name, tenant) == ("check", "slow"):
                self.release.wait(120)
            if tenant == "failing":
                raise RuntimeError("Maria Vance")

        return Duty(name, lambda: ["slow", "failing", "well"], do, 1)


def test_a_slow_or_failing_tenant_holds_up_nothing_else(each_database, workspace, monkeypatch):
    tenants = Tenants()
    monkeypatch.setattr(worker, "HEARTBEAT_S", 0.5)
    monkeypatch.setattr(serving, "duties", lambda *_: [tenants.duty("check"), tenants.duty("delivery")])
    with ExitStack() as services:
        for _ in range(2 if each_database == "postgresql" else 1):
            services.enter_context(Service()).start(work_here=True)
        services.callback(tenants.release.set)
        others = [("check", "failing"), ("check", "well"), ("delivery", "slow")]
        wait_until(lambda: all(tenants.begun[key] >= 3 for key in others))
        assert tenants.begun["check", "slow"] == 1
        tenants.release.set()
        wait_until(lambda: tenants.begun["check", "slow"] > 1)


@pytest.mark.parametrize("trouble", ["unfinished", "error", "store"])
def test_a_rare_duty_is_repeated_sooner_until_it_goes_well(trouble):
    tries = []

    def tenants():
        tries.append(len(tries) >= 2)
        if trouble == "store" and not tries[-1]:
            raise OSError
        return ["default"]

    def do(tenant):
        if trouble == "error" and not tries[-1]:
            raise OSError
        return tries[-1]

    clock = Clock(Duty("retention", tenants, do, every_s=3600, again_s=0.05))
    wait_until(lambda: any(tries))
    clock.close()
    assert tries[:3] == [False, False, True]
