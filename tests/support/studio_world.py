"""A workspace with one of everything that Studio shows. `mark` is put into every name and text."""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from tests.support.apps import CLAIMS, load_app, register, set_world
from tests.support.kit import model
from tests.support.model_server import error
from tests.support.production import Production

TOPICS = ("water", "fire", "theft")
INTERRUPTED = """
@onrecord.tool
def send_letter(to, text):
    raise KeyboardInterrupt

@onrecord.workflow(subject="claim_id")
def notify(claim_id, text):
    send_letter(claim_id, text)
"""


def policy_cases(count, mark=""):
    return [
        {
            "id": f"{number}{mark}",
            "topic": TOPICS[number % 3] + mark,
            "question": f"What is the excess for {TOPICS[number % 3]} claim {number}?{mark}",
            "context": f"The excess for {TOPICS[number % 3]} claim {number} is ${100 + number}.{mark}",
            "expected": f"The excess is ${100 + number}.",
            "vendor": f"The excess is ${100 + number + number % 2}.",
            "good": "no" if number % 2 != (number % 9 == 0) else "yes",
        }
        for number in range(count)
    ]


def adviser(mark=""):
    """Right when it is told to quote, often wrong when it is not, and it refuses a few when told to guess."""

    def script(request):
        number = int(request.prompt.partition(" claim ")[2].partition("?")[0].split()[0])
        if "Guess" in request.prompt and number % 8 == 0:
            return error(400, f"This request was refused.{mark}")
        right = number % 11 != 5 if "Quote" in request.prompt else number % 3 == 2
        return f"The excess is ${100 + number}." if right else f"The excess is $9000. Floods are free.{mark}"

    return script


def experiment(server, mark="", count=36, **keys):
    prompts = {
        "careful": "Quote the policy in one sentence.\n\n{{ context }}\n\n{{ question }}",
        "terse": "Answer in one sentence.\n\n{{ context }}\n\n{{ question }}",
        "guess": "Guess. {{ question }}",
    }
    return {
        "name": f"Policy answers{mark}",
        "problem": f"Answer policyholders' questions from the text of their policy.{mark}",
        "dataset": {"rows": policy_cases(count, mark)},
        "prompts": {name + mark: text + mark for name, text in prompts.items()},
        "models": {"m": "m@1"},
        "candidates": [{"name": name + mark, "prompt": name + mark, "model": "m"} for name in prompts],
        "evaluators": ["exact_match", "groundedness"],
        **keys,
    }


def connect(workspace, server):
    settings = model(server, price={"input": 2, "output": 8})
    return workspace.add_connection("m", **settings)


def build(workspace, server, mark="", value=""):
    """Gives each page's address by a name. `value` is put where a name could not go."""
    connect(workspace, server)
    return (
        _experiments(workspace, server, mark, value)
        | _claims(workspace, server, mark, value)
        | _alerts(workspace, mark, value)
    )


def _experiments(workspace, server, mark, value):
    server.script = adviser(mark + value)
    done = workspace.run(experiment(server, mark))
    careful, terse, _ = (one["id"] for one in done["candidates"])
    calibration = workspace.calibrate(policy_cases(36, mark), evaluator="groundedness", output="vendor", label="good")
    board = workspace.leaderboard(done["id"], publish=True, strategy="hallucination_aware")
    workspace.review(done["leaderboard"]["id"], accept=True, reason=f"The lead is clear.{mark}{value}")
    draft = workspace.draft(experiment(server, mark, name=f"Shorter answers{mark}"))
    paused, cancelled = (
        workspace.run(experiment(server, mark, name=name + mark, budget_usd=0.003, concurrency=1))
        for name in ("On a budget", "Abandoned")
    )
    workspace.cancel(cancelled["id"], reason=f"Wrong cases.{mark}{value}")
    trial = workspace.run(experiment(server, mark, name=f"A first look{mark}", repeats=2), limit=4)
    follow_up = workspace.follow_up(trial["id"])
    discarded = workspace.discard(workspace.follow_up(trial["id"])["id"])
    by_cost = workspace.leaderboard(trial["id"], publish=True, strategy="cost", max_drop=1, max_missing=1)
    server.script = lambda request: error(401, f"Incorrect API key provided.{mark}")
    no_key = workspace.run(experiment(server, mark, name=f"Without a key{mark}"))
    server.script = adviser(mark + value)
    comparison = workspace.compare(careful, terse, by="topic")
    answers = workspace.list("executions", experiment=done["id"])
    unsupported = next(one for one in answers if one["scores"].get("hallucination"))
    failed = next(one for one in answers if one["status"] == "FAILED")
    own = f"/experiments/{done['id']}"
    judged = workspace.run(experiment(server, mark, name=f"Judged by people{mark}", ranking="groundedness"))["id"]
    sample = workspace.sample(judged, metric="groundedness", cases=30, output="labels.jsonl")
    asked = [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()]
    workspace.label([one | {"label": int("9000" not in one["answer"])} for one in asked[:-9]])
    corrected = workspace.leaderboard(judged, publish=True)
    workspace.label(unsupported["id"], metric="groundedness", value=0, expected=f"The excess is $100.{mark}{value}")
    return {
        "inventory": "/",
        "no-match": "/?q=zebra",
        "completed": own,
        "draft": f"/experiments/{draft['id']}",
        "paused": f"/experiments/{paused['id']}",
        "cancelled": f"/experiments/{cancelled['id']}",
        "candidate": f"/candidates/{careful}",
        "leaderboard": f"/leaderboards/{board['id']}",
        "signed": f"/leaderboards/{done['leaderboard']['id']}",
        "preview": f"{own}/leaderboard?strategy=cost",
        "comparison": f"/comparisons/{comparison['id']}",
        "cases": f"{own}/cases",
        "differing": f"/comparisons/{comparison['id']}/cases?only=differing",
        "repeats": f"/experiments/{trial['id']}/cases",
        "trial": f"/experiments/{trial['id']}",
        "by-cost": f"/leaderboards/{by_cost['id']}",
        "follow-up": f"/experiments/{follow_up['id']}",
        "discarded": f"/experiments/{discarded['id']}",
        "no-key": f"/experiments/{no_key['id']}",
        "edit-draft": f"/experiments/{draft['id']}/edit",
        "edit-reuse": f"/experiments/{follow_up['id']}/start",
        "execution-comparison": f"/comparisons/{workspace.compare(unsupported['id'], failed['id'])['id']}",
        "calibration": f"/calibrations/{calibration['id']}",
        "samples": f"/experiments/{judged}/samples",
        "sample": f"/samples/{sample['id']}",
        "corrected": f"/leaderboards/{corrected['id']}",
        "edit-label": f"/samples/{sample['id']}/label",
        "by-score": "/executions?score=groundedness+%3C+0.5",
        "unsupported": f"/executions/{unsupported['id']}",
        "failed": f"/executions/{failed['id']}",
        "dataset": f"/assets/{done['dataset']['id']}",
        "evaluator": f"/assets/{calibration['evaluator']['id']}",
        "run": f"/records/{done['runs'][0]['id']}",
        "edit-cases": "/experiments/new",
        "edit-design": f"/experiments/new/candidates?dataset={done['dataset']['id']}",
        "edit-candidate": f"{own}/candidates/new?like={careful}",
        "edit-start": f"/experiments/{draft['id']}/start",
    }


def _claims(workspace, server, mark, value):
    server.script = lambda request: "deny"
    set_world(workspace, "march")
    app = load_app(CLAIMS)
    for number in range(12):
        app.decide(f"C-{1040 + number}{mark}", f"Is the burst pipe covered?{mark}{value}")
    ids = [one["id"] for one in workspace.list("executions", workflow="decide")][::-1]
    load_app(f"@onrecord.workflow(subject='key')\ndef note(key):\n    return {'Noted.' + mark!r}", "notes").note("N-1")
    unscored = workspace.list("executions", workflow="note")[0]["id"]
    same = workspace.replay(ids[0], reason=f"Spot check{mark}")
    server.script = lambda request: "deny" if "C-104" in request.prompt and "C-1042" not in request.prompt else "pay"
    diverged = workspace.replay(ids[2], reason=f"Complaint 2291: the claim was denied in March.{mark}{value}")
    study = workspace.drift(workflow="decide", reason=f"Quarterly check of claim decisions{mark}{value}")
    policy = register(workspace, "policy", "rules", f"rules-today, with flood cover{mark}")
    written = workspace.revise("triage@1", "New {{ facts }} {{ region }}" + mark, reason=f"Shorter{mark}{value}")
    workspace.make_live(written["id"], reason=f"Approved{mark}{value}")
    went_back = workspace.make_live("triage@1", reason=f"Too many referrals{mark}{value}")
    Path("limit.txt").write_text("limit-today")
    backtest = workspace.backtest(ids[1], ids[2])
    server.script = lambda request: "pay"
    unjudged = workspace.replay(ids[3], reason=f"Second opinion{mark}", evaluator="answer_relevance")
    partial = workspace.drift(workflow="decide", limit=2, reason=f"A quick look{mark}")
    server.script = lambda request: error(401, "Bad key.")
    paused, cancelled = (workspace.drift(workflow="decide", reason=f"{why}{mark}") for why in ("March", "April"))
    workspace.cancel(cancelled["id"], reason=f"Wrong month.{mark}{value}")
    workspace.review(diverged["id"], accept=False, reason=f"The model has moved.{mark}")
    with suppress(KeyboardInterrupt):
        load_app(INTERRUPTED, "letters").notify(f"L-7{mark}", f"Your claim is denied.{mark}{value}")
    interrupted = workspace.list("executions", workflow="notify")[0]["id"]
    workspace.release_hold(workspace.hold(subject=f"C-1041{mark}", reason=f"Suit{mark}")["id"], reason=f"Settled{mark}")
    workspace.hold(subject=f"C-1042{mark}", reason=f"Ombudsman case 17{mark}{value}")
    workspace.erase(subject=f"C-1051{mark}", reason="Asked to be forgotten", confirm=True)
    return {
        "workflows": "/workflows",
        "workflow": "/workflow?name=decide",
        "workflow-at-rest": "/workflow?name=decide&until=2020-01-01",
        "executions": "/executions",
        "by-workflow": "/executions?workflow=decide",
        "bad-filter": "/executions?since=March",
        "execution": f"/executions/{ids[2]}",
        "erased": f"/executions/{ids[-1]}",
        "produced": f"/executions/{diverged['produced_execution_id']}",
        "replays": "/replays",
        "reproduced": f"/replays/{same['id']}",
        "diverged": f"/replays/{diverged['id']}",
        "no-baseline": f"/replays/{workspace.replay(unscored, reason='Audit')['id']}",
        "not-replayable": f"/replays/{workspace.replay(ids[-1], reason='Audit')['id']}",
        "studies": "/studies",
        "study": f"/studies/{study['id']}",
        "backtest": f"/experiments/{backtest['id']}",
        "assets": "/assets",
        "policy": f"/assets/{policy['id']}",
        "code": f"/assets/{workspace.show(ids[0])['configuration']['code']['id']}",
        "live": f"/assets/{went_back['asset_id']}",
        "not-live": f"/assets/{written['id']}",
        "edit-version": f"/assets/{written['id']}/revise",
        "edit-policy": f"/assets/{policy['id']}/revise",
        "edit-live": f"/assets/{written['id']}/live",
        "events": "/events",
        "routine": "/events?routine=on",
        "admin-revoke": f"/tokens/{workspace.create_token('viewer', name=f'Auditor{mark}')['id']}/revoke",
        "evidence": "/evidence",
        "edit-replay": f"/executions/{ids[2]}/replay",
        "edit-retry": f"/executions/{ids[2]}/retry",
        "edit-backtest": f"/executions/{ids[2]}/backtest",
        "edit-study": "/studies/new?workflow=decide",
        "admin-tokens": "/tokens",
        "misspelled": "/executions?subject=n1",
        "interrupted": f"/executions/{interrupted}",
        "edit-retry-in-doubt": f"/executions/{interrupted}/retry",
        "changed-without-baseline": f"/replays/{unjudged['id']}",
        "study-replays": f"/replays?study={study['id']}",
        "partial-study": f"/studies/{partial['id']}",
        "paused-study": f"/studies/{paused['id']}",
        "cancelled-study": f"/studies/{cancelled['id']}",
        "edit-study-of-some": "/studies/new?workflow=decide&limit=5",
        "edit-backtest-all": "/backtests/new?workflow=decide&decision=deny",
        "admin-erasures": "/evidence/erasures",
        "admin-released-holds": "/evidence/holds/released",
        "admin-erase": "/evidence/erase",
    }


def _alerts(workspace, mark, value):
    name = f"underwrite{mark}"
    production, query = Production(workspace.store, name), urlencode({"name": name})

    def decide(count, decision, latency_ms=900.0):
        for _ in range(count):
            production.run(decision + mark + value, cost_usd=0.01, latency_ms=latency_ms)
        production.commit()
        return workspace.monitor()["alerts"]

    decide(100, "insure")
    monitor = workspace.define("monitor", name, {"workflow": name, "limits": {"latency_ms": "< 4000"}})
    [reviewed] = decide(40, "decline")
    workspace.review(reviewed["id"], accept=True, reason=f"The new tariff.{mark}{value}")

    [still_open] = decide(30, "decline", 9000.0)
    return {
        "monitored": f"/workflow?{query}",
        "monitor": f"/assets/{monitor['id']}",
        "alerts": "/alerts",
        "alert": f"/alerts/{still_open['id']}",
        "reviewed-alert": f"/alerts/{reviewed['id']}",
        "edit-monitor": f"/workflow/monitor?{query}&{urlencode({'monitor': name})}",
        "edit-new-monitor": "/workflow/monitor?name=decide",
    }
