"""An experiment, a candidate, a dry run, and what `init` wrote."""

import json
from typing import Any

from onrecord.analysis.wording import counted, dollars, figure
from onrecord.cli.render.leaderboards import next_steps, render_standing
from onrecord.cli.terminal import Page, clipped, status
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST


def render_experiment(page: Page, experiment: dict[str, Any]) -> None:
    name, dataset, board = short_id(experiment["id"]), experiment["dataset"], experiment["leaderboard"]
    page.title(experiment["name"], name, status(experiment["status"]))
    if experiment["problem"]:
        page.line(experiment["problem"])
    cases = min(dataset["count"], experiment["options"]["limit"] or dataset["count"])
    size = counted(cases, "case") + (f" of {dataset['count']:,}" if cases < dataset["count"] else "")
    repeats = f", {experiment['repeats']} repeats" if experiment["repeats"] > 1 else ""
    spend = [f"{dollars(amount)} by {who}" for who, amount in experiment["known_spend_usd"].items() if amount]
    page.fields(
        [
            ("dataset", f"{_pin(dataset)}, {size}{repeats}"),
            ("evaluators", ", ".join(map(_pin, experiment["evaluators"]))),
            ("known spend", ", ".join(spend)),
            ("reason", experiment["reason"]),
        ]
    )
    if board:
        render_standing(page, board)
    elif experiment.get("backtest") and experiment["status"] != "RUNNING":
        _render_backtest(page, experiment["backtest"])
    else:
        _render_runs(page, experiment)
    _render_trouble(page, experiment)
    by_status = {
        "DRAFT": [["run", name, "--dry-run"], ["run", name]],
        "RUNNING": [["retry", name], ["cancel", name]],
    }
    otherwise = next_steps(board) if board else [["list", "executions", "--experiment", name]]
    for case in experiment.get("backtest", {}).get("cases", [])[:1]:
        otherwise = [["compare", short_id(case["source_execution_id"]), short_id(case["execution_id"])]]
    page.next(*by_status.get(experiment["status"], otherwise))


def _render_backtest(page: Page, backtest: dict[str, Any]) -> None:
    def row(case: dict[str, Any]) -> list[str]:
        about = ", ".join(case["subjects"]) or short_id(case["source_execution_id"])
        change = {True: "changed", False: "same", None: "failed"}[case["changed"]]
        now = clipped(case["error"] or case["now"], 80)
        return [about, clipped(case["then"], 80), now, change, ", ".join(case["live_reads"])]

    page.line()
    page.table(["About~", "Then~", "Now~", "", "Read live~"], map(row, backtest["cases"][:50]))
    page.line()
    more = " The first 50 are shown; --json has all." if backtest["cases"][50:] else ""
    page.line(f"{backtest['changed']:,} changed, {backtest['same']:,} the same, {backtest['failed']:,} failed.{more}")
    page.line("Each is one sample of the model. No side effect was run, and nothing is recommended.")


def _render_runs(page: Page, experiment: dict[str, Any]) -> None:
    runs = {run["candidate"]: run for run in experiment["runs"]}

    def row(candidate: dict[str, Any]) -> list[Any]:
        head = [candidate["name"], short_id(candidate["id"])]
        if (run := runs.get(candidate["name"])) is None:
            return head
        done = f"{run['succeeded'] + run['failed']:,} of {run['cases'] * experiment['repeats']:,}"
        return [*head, status(run["status"]), done, f"{run['failed']:,}"]

    page.line()
    headers = ["Candidate~", "Id", *(["Run", ">Done", ">Failed"] if runs else [])]
    page.table(headers, map(row, experiment["candidates"]))


def _render_trouble(page: Page, experiment: dict[str, Any]) -> None:
    trouble = []
    for run in experiment["runs"]:
        if run["reason"] and run["reason"] != experiment["reason"]:
            trouble.append(f"{run['candidate']}: {clipped(run['reason'], 400)}")
        elif error := run["sample_error"]:
            trouble.append(f"{run['candidate']}, {short_id(error['execution_id'])}: {clipped(error['error'], 300)}")
    if one := experiment["sample_unscored"]:
        trouble.append(f"{one['evaluator']}, {short_id(one['execution_id'])}: {clipped(one['reason'], 300)}")
    if trouble:
        page.heading("What went wrong, by example")
    for line in trouble[:10]:
        page.indented(line)


def _pin(pin: dict[str, Any]) -> str:
    return f"{pin['name']}@{pin['version']}"


def configuration_fields(configuration: dict[str, Any]) -> list[tuple[str, Any]]:
    def pins(named: Any) -> str:
        return ", ".join(map(_pin, filter(None, named.values() if isinstance(named, dict) else named)))

    return [
        ("column", configuration["column"]),
        ("code", pins([configuration["code"]])),
        *((key, pins(configuration[key])) for key in ("prompts", "models", "policies", "evaluators")),
        ("params", configuration["params"]),
        ("dataset", pins([configuration["dataset"]])),
    ]


def render_candidate(page: Page, candidate: dict[str, Any]) -> None:
    page.title(candidate["name"], short_id(candidate["id"]))
    fields = configuration_fields(candidate["configuration"])
    page.fields([*fields, ("metadata", candidate["metadata"]), ("hash", candidate["candidate_hash"])])
    page.next(["show", short_id(candidate["experiment_id"])])


def render_dry_run(page: Page, plan: dict[str, Any]) -> None:
    page.title(plan["name"], "a dry run: nothing was called or stored")
    if first := next((one for one in plan["candidates"] if one["first_request"]), None):
        page.heading(f"First request, of {first['name']}, to {first['target']}")
        page.indented(json.dumps(first["first_request"], indent=2, ensure_ascii=False))
    page.line()
    rows: list[dict[str, Any]] = [*plan["candidates"], plan | {"name": "in all"}]
    page.table(
        ["Candidate~", ">Executions", ">Likely cost"],
        [[one["name"], f"{one['executions']:,}", figure(COST, one["likely_cost_usd"])] for one in rows],
    )
    page.line()
    page.line("The cost assumes 4 characters a token, and answers as long as their limit or 256 tokens.")
    if plan["judges"]:
        page.line(f"Calls to the judge ({', '.join(plan['judges'])}) come on top.")
    page.line("To start, give the same command without --dry-run.")


def render_init(page: Page, written: dict[str, Any]) -> None:
    experiment = written["files"][0]
    page.line(f"Wrote {' and '.join(written['files'])}.")
    page.line(f"Name your model and endpoint under `models` in {experiment}.")
    page.next(["run", experiment, "--dry-run"], ["run", experiment])
