"""The outlines of an experiment, a candidate, a dry run, and what `init` wrote."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from onrecord.analysis.wording import counted, dollars, figure
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST
from onrecord.present.outline import (
    Column,
    Command,
    Depth,
    Facts,
    Finding,
    Listing,
    Outline,
    Section,
    Table,
    View,
    Word,
    figures,
    message,
    one_line,
    pin,
    pins,
    wrapping,
)
from onrecord.present.outlines.assets import configuration_facts
from onrecord.present.outlines.backtests import after_backtest, then_and_now
from onrecord.present.outlines.leaderboards import after_ranking, standing
from onrecord.present.outlines.reviews import with_more_budget

if TYPE_CHECKING:
    from onrecord.experiments.views import CandidateView, DryRunView, ExperimentView, RunView

_TROUBLES_SHOWN = 10
_STOP_EARLY = "With `stop_early: true`, a candidate gets no more calls once it has lost. That often saves most of them."


def status_of(view: View) -> Word:
    return Word((view["ending"] or view["status"]).upper())


def experiment(view: ExperimentView) -> Outline:
    board, backtest = view["leaderboard"], "backtest" in view
    parts: list[Finding | Section] = [basis(view)]
    if board:
        parts += standing(board)
    elif backtest and view["status"] != "RUNNING":
        parts += [*then_and_now(view), Section("Why it stopped", [view["reason"]])]
    else:
        reason = view["reason"] or ("It was never run." if view["ending"] else "It has not finished.")
        parts += [_runs(view), Finding("No result", status_of(view), "Nothing is recommended.", reason)]
    parts += _trouble(view)
    kind = "Backtest" if backtest else "Experiment"
    return Outline(view["name"], parts, _after(view), kind, view, [status_of(view)], view["problem"])


def basis(view: ExperimentView) -> Section:
    """Says what an experiment's candidates were measured on, and what that cost."""
    dataset = view["dataset"]
    cases = min(dataset["count"], view["options"]["limit"] or dataset["count"])
    size = counted(cases, "case") + (f" of {dataset['count']:,}" if cases < dataset["count"] else "")
    spent = {"candidates": view["known_spend_usd"]["candidates"], "judges": view["known_spend_usd"]["judges"]}
    spend = [f"{dollars(amount)} by {who}" for who, amount in spent.items() if amount]
    facts = [
        ("Dataset", f"{pin(dataset)}, {size}" + (f", {view['repeats']} repeats" if view["repeats"] > 1 else "")),
        ("Evaluators", pins(view["evaluators"])),
        ("Received", f"from {view['created_by']}, whose word its answers and scores are" if view["received"] else None),
        ("Follows up", view["follows"] and short_id(view["follows"])),
        ("Known spend", ", ".join(spend)),
        ("Reason", view["leaderboard"] and view["reason"]),
    ]
    return Section("", [Facts(facts)], Depth.DETAIL)


def _runs(view: ExperimentView) -> Section:
    runs = {run["candidate"]: run for run in view["runs"]}

    def progress(run: RunView) -> list[str]:
        done = f"{run['succeeded'] + run['failed']:,} of {run['cases'] * view['repeats']:,}"
        cancelled = view["ending"] and run["reason"] == view["reason"]
        return [
            status_of(view) if cancelled else Word(run["status"]),
            done,
            f"{run['succeeded']:,}",
            f"{run['failed']:,}",
        ]

    rows = [
        [one["name"], short_id(one["id"]), *(progress(runs[one["name"]]) if runs else [])] for one in view["candidates"]
    ]
    more = [Column("Run"), *figures("Done", "Succeeded", "Failed")] if runs else []
    return Section("Runs" if runs else "To be run", [Table([wrapping("Candidate"), "Id", *more], rows)])


def _trouble(view: ExperimentView) -> list[Section]:
    reasons, examples = [], []
    for run in view["runs"]:
        if run["reason"] and run["reason"] != view["reason"]:
            reasons.append(f"{run['candidate']}: {one_line(run['reason'], 400)}")
        elif error := run["sample_error"]:
            examples.append(f"{run['candidate']}, {_example(error)}: {one_line(error['error'], 300)}")
    if one := view["sample_unscored"]:
        examples.append(f"{one['evaluator']}, {_example(one)}: {one_line(one['reason'], 300)}")
    return [
        Section("Why runs stopped", reasons[:_TROUBLES_SHOWN], Depth.DETAIL if view["leaderboard"] else Depth.SUMMARY),
        Section("What went wrong, by example", examples[:_TROUBLES_SHOWN], Depth.DETAIL),
    ]


def _example(one: View) -> str:
    return short_id(one["execution_id"]) + (f" ({one_line(one['case_name'])})" if one["case_name"] else "")


def _after(view: ExperimentView) -> Sequence[Command | None]:
    name = short_id(view["id"])
    if view["status"] == "DRAFT":
        return [["run", name, "--dry-run"], ["run", name]]
    if view["status"] == "RUNNING":
        return [["retry", name], with_more_budget(name, view["options"]["budget_usd"]), ["cancel", name]]
    if view["ending"] in ("discarded", "amended"):
        return []
    if view["leaderboard"]:
        return after_ranking(view["leaderboard"])
    return (after_backtest(view) if "backtest" in view else []) or [["list", "executions", "--experiment", name]]


def candidate(view: CandidateView) -> Outline:
    facts = [
        *configuration_facts(view["configuration"]),
        ("Metadata", view["metadata"]),
        ("Hash", view["candidate_hash"]),
    ]
    return Outline(
        view["name"], [Section("", [Facts(facts)])], [["show", short_id(view["experiment_id"])]], record=view
    )


def dry_run(view: DryRunView) -> Outline:
    parts = []
    if first := next((one for one in view["candidates"] if one["first_request"]), None):
        request = json.dumps(first["first_request"], indent=2, ensure_ascii=False)
        parts.append(Section(f"First request, of {first['name']}, to {first['target']}", [Listing([request])]))
    rows = [[one["name"], f"{one['executions']:,}", figure(COST, one["likely_cost_usd"])] for one in view["candidates"]]
    rows.append(["in all", f"{view['executions']:,}", figure(COST, view["likely_cost_usd"])])
    blocks: list[Table | str | None] = [
        Table([wrapping("Candidate"), *figures("Executions", "Likely cost")], rows),
        "The cost assumes 4 characters a token, and answers as long as their limit or 256 tokens.",
        f"Calls to the judge ({', '.join(view['judges'])}) come on top." if view["judges"] else None,
        f"At least {counted(view['reused'], 'answer')} will be reused, at no cost." if view["reused"] else None,
        "With `stop_early`, that is the most that it can take." if view["stop_early"] else None,
        _STOP_EARLY if view["could_stop_early"] else None,
        "To start, give the same command without --dry-run.",
    ]
    return Outline(view["name"], [*parts, Section("", blocks)], tags=["a dry run: nothing was called or stored"])


def starter(view: View) -> Outline:
    file = view["files"][0]
    return message(
        f"Wrote {' and '.join(view['files'])}.",
        f"Name your model and endpoint under `models` in {file}.",
        next=[["run", file, "--dry-run"], ["run", file]],
    )
