"""A claims application under a monitor, whose share of denials a test can steer."""

import itertools
from datetime import UTC, datetime, timedelta

from onrecord.monitors.checking import check_monitors
from tests.support.apps import load_app, register, register_model
from tests.support.kit import saved
from tests.support.model_server import answer

APP = """
@onrecord.tool
def send_refusal(claim):
    pass

@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim, risk):
    if risk < 0:
        raise ValueError("no such claim")
    verdict = onrecord.complete("m", f"{onrecord.policy('rules')} {risk}")
    if verdict == "deny":
        send_refusal(claim)
    return {"verdict": verdict, "answer": verdict}
"""
WITHOUT_A_MODEL = """
@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim, risk, verdict=None):
    if risk < 0:
        raise ValueError("no such claim")
    verdict = verdict or ("deny" if risk >= 8 else "approve")
    return {"verdict": verdict, "answer": verdict}
"""
USUAL, RISKY = (0, 8, 1, 2, 3, 4, 9, 5, 6, 7), (8, 9, 8, 9, 0)  # two in ten are denied, and eight


class Claims:
    """A claim is denied if its risk is at least the number in the policy, less the model's `harshness`."""

    def __init__(self, workspace, server=None, first=0):
        self.workspace, self.served, self.harshness = workspace, "m-march", 0
        self._numbers = itertools.count(first)
        if server:
            server.script = self._answer
            register_model(workspace, server, price={"input": 1, "output": 1})
            self.set_policy(8)
        self.app = load_app(APP if server else WITHOUT_A_MODEL)

    def _answer(self, request):
        limit, risk = map(int, request.prompt.split())
        return answer("deny" if risk + self.harshness >= limit else "approve", model=self.served)

    def set_policy(self, limit):
        return register(self.workspace, "policy", "rules", str(limit))

    def decide(self, count, risks=USUAL, **more):
        for risk in itertools.islice(itertools.cycle(risks), count):
            try:
                self.app.decide(f"C-{next(self._numbers)}", risk, **more)
            except ValueError:
                assert risk < 0

    def watch(self, **settings):
        return self.workspace.register("monitor", "claims", saved({"workflow": "decide", **settings}, "monitor.yaml"))

    def check(self, **later):
        """The open alerts after a check, oldest first. `later` moves the clock."""
        check_monitors(self.workspace.store, self.workspace.listener, datetime.now(UTC) + timedelta(**later))
        return [self.workspace.show(one["id"]) for one in reversed(self.workspace.monitoring()["alerts"])]

    def review(self, alert, accept=True):
        self.workspace.review(alert["id"], accept=accept, reason="Looked into it")

    def state(self):
        return self.workspace.monitoring()["monitors"][0]


def signals(alert):
    return sorted({finding["signal"] for finding in alert["findings"]})


def raise_an_alert(workspace, server, subject="C-watched"):
    """Leaves an alert with an update, and gives its id. The model `m` of the caller's workspace is not touched."""
    script, served = server.script, ["first"]
    server.script = lambda request: answer("deny", model=served[0])
    register_model(workspace, server, "watched")
    source = "@onrecord.workflow(subject='key')\ndef watched(key): return onrecord.complete('watched', 'Well?')"
    app = load_app(source, "watched")
    app.watched(subject)
    settings = {"workflow": "watched", "limits": {"latency_ms": "< 0"}}
    workspace.register("monitor", "watched", saved(settings, "monitor.yaml"))
    served[0] = "second"
    app.watched(subject)
    [alert] = workspace.monitor()["alerts"]
    for _ in range(16):
        app.watched(subject)
    workspace.monitor()
    server.script = script
    return alert["id"]
