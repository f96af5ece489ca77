"""Commands that run and rank experiments."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from onrecord.cli.app import DONE, INTERRUPTED, NO, Answer, CommandLine, command
from onrecord.domain.errors import BadInput
from onrecord.present.checks import leaderboard_checks

Id = Annotated[str, Argument(metavar="ID")]
Concurrency = Annotated[int | None, Option(help="Calls at once. The default is 8.")]
Budget = Annotated[float | None, Option(help="Stop calling when this much is spent in all.")]


def leaderboard_code(leaderboard: Mapping[str, Any]) -> int:
    return DONE if all(check.passed for check in leaderboard_checks(leaderboard)) else NO


def outcome(record: dict[str, Any]) -> Answer:
    """Gives the exit code of work that has gone as far as it could."""
    if code := {"RUNNING": INTERRUPTED, "FAILED": NO, "CANCELLED": NO}.get(record.get("status", "")):
        return Answer(record, code)
    return Answer(record, leaderboard_code(record["leaderboard"]) if record.get("leaderboard") else DONE)


@command("init")
def init(command_line: CommandLine, folder: Annotated[Path, Argument(metavar="DIR")] = Path()) -> Answer:
    """Write a small working experiment for your own endpoint."""
    from onrecord.present.outlines.experiments import starter
    from onrecord.workspace.starter import write_starter

    return Answer({"files": [str(path) for path in write_starter(folder)]}, outline=starter)


@command("run", if_missing="defer")
def run(
    command_line: CommandLine,
    experiment: Annotated[str, Argument(metavar="FILE_OR_DRAFT")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the first request and likely cost; call nothing.")] = False,
    limit: Annotated[int | None, Option(help="Run only the first N cases.")] = None,
    concurrency: Concurrency = None,
    budget_usd: Budget = None,
    reuse: Annotated[str | None, Option(metavar="EXPERIMENT", help="Take its answers to identical requests.")] = None,
) -> Answer:
    """Run an experiment and publish its leaderboard."""
    return outcome(
        command_line.workspace.run(
            experiment,
            dry_run=dry_run,
            limit=limit,
            concurrency=concurrency,
            budget_usd=budget_usd,
            reuse=reuse,
        )
    )


@command("draft", if_missing="defer")
def draft(command_line: CommandLine, file: Annotated[Path, Argument(metavar="FILE")]) -> Answer:
    """Freeze an experiment without running it."""
    return Answer(command_line.workspace.draft(file))


@command("amend")
def amend(
    command_line: CommandLine,
    draft: Annotated[str, Argument(metavar="DRAFT")],
    name: Annotated[str | None, Option(help="Another name.")] = None,
    problem: Annotated[str | None, Option(help="What the system must do.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=COLUMN", help="Repeatable. With nothing after =, no column has it.")
    ] = None,
    evaluator: Annotated[list[str] | None, Option(help="Repeatable. These replace the draft's own.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="CANDIDATE", help="Repeatable.")] = None,
    repeats: Annotated[int | None, Option(help="Tries of each case.")] = None,
    strategy: Annotated[str | None, Option(help="What to rank by.")] = None,
) -> Answer:
    """Change a draft. A new draft takes its place."""
    if not all("=" in one for one in column or []):
        raise BadInput("Name a role and its column, as in --column expected=Gold, or --column subject= for none.")
    changes = {"name": name, "problem": problem, "evaluators": evaluator, "remove": remove, "repeats": repeats}
    columns = dict(one.split("=", 1) for one in column or []) or None
    return Answer(command_line.workspace.amend(draft, columns=columns, strategy=strategy, **changes))


@command("discard")
def discard(command_line: CommandLine, draft: Annotated[str, Argument(metavar="DRAFT")]) -> Answer:
    """Close a draft without running it."""
    return Answer(command_line.workspace.discard(draft))


@command("follow-up")
def follow_up(command_line: CommandLine, experiment: Annotated[str, Argument(metavar="EXPERIMENT")]) -> Answer:
    """Draft an experiment on all cases of an earlier one, reusing its answers."""
    return Answer(command_line.workspace.follow_up(experiment))


@command("cases")
def cases(
    command_line: CommandLine,
    record: Id,
    only: Annotated[str | None, Option(help="failed, wrong_in_all or differing.")] = None,
    metric: Annotated[str | None, Option(help="What the last two go by. The default is any metric.")] = None,
    search: Annotated[str | None, Option(help="Words of the question, the expected answer or the id.")] = None,
    limit: Annotated[int, Option(help="How many to print.")] = 20,
    file: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Write all, as .csv or .jsonl.")] = None,
) -> Answer:
    """Show each case of an experiment or comparison, with every candidate's answer."""
    from onrecord.present.case_tables import case_file, case_outline
    from onrecord.present.outline import message
    from onrecord.workspace.files import replacing

    ask = partial(command_line.workspace.cases, record, only=only, metric=metric, search=search)
    if file is None:
        return Answer(ask(limit=limit), outline=case_outline)
    chunks = case_file(ask, file.suffix)
    with replacing(file, 0o666) as out:
        size = sum(map(out.write, chunks))
    return Answer({"file": str(file), "bytes": size}, outline=lambda _: message(f"Wrote {file} ({size:,} bytes)."))


@command("cancel")
def cancel(
    command_line: CommandLine, experiment: Id, reason: Annotated[str | None, Option(help="Why.")] = None
) -> Answer:
    """End a running experiment as FAILED, or a drift study as CANCELLED."""
    return Answer(command_line.workspace.cancel(experiment, reason=reason))


@command("archive")
def archive(command_line: CommandLine, experiment: Id) -> Answer:
    """Close a completed or cancelled experiment for good. It stays readable."""
    return Answer(command_line.workspace.archive(experiment))


@command("compare")
def compare(
    command_line: CommandLine,
    a: Annotated[str, Argument(metavar="A")],
    b: Annotated[str, Argument(metavar="B")],
    experiment: Annotated[str | None, Option(help="Where to find names. The default is the newest with both.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Compare each slice of the cases too.")] = None,
) -> Answer:
    """Set two candidates or two executions side by side."""
    return Answer(command_line.workspace.compare(a, b, experiment=experiment, by=by))


@command("leaderboard")
def leaderboard(
    command_line: CommandLine,
    experiment: Annotated[str, Argument(metavar="EXPERIMENT")],
    strategy: Annotated[
        str | None, Option(help="overall, hallucination_aware, latency, cost, a metric, or an installed strategy.")
    ] = None,
    weights: Annotated[
        list[str] | None, Option("--weights", "--weight", metavar="METRIC=N", help="A weight in overall.")
    ] = None,
    require: Annotated[list[str] | None, Option(metavar="CONDITION", help="Such as 'latency_ms<2000'.")] = None,
    no_worse_than: Annotated[
        str | None,
        Option(metavar="CANDIDATE", help="Must pass a gate against it: a name, an id, or accepted:EXPERIMENT_NAME."),
    ] = None,
    max_drop: Annotated[float | None, Option(help="The quality that may be given up.")] = None,
    max_missing: Annotated[float | None, Option(help="The share that may be failed or unscored.")] = None,
    hallucination_score: Annotated[float | None, Option(help="What a hallucinating case scores.")] = None,
    publish: Annotated[bool, Option("--publish", help="Store a new snapshot.")] = False,
) -> Answer:
    """Print a leaderboard, or preview or publish another."""
    board = command_line.workspace.leaderboard(
        experiment,
        publish=publish,
        strategy=strategy,
        weights=_pairs(weights, r"(.+?)\s*[=:]\s*(.+)", "--weights exact_match=2"),
        require=_pairs(require, r"(.+?)\s*[=:]?\s*([<>].+)", "--require 'latency_ms<2000'"),
        no_worse_than=no_worse_than,
        max_drop=max_drop,
        max_missing=max_missing,
        hallucination_score=hallucination_score,
    )
    return Answer(board, leaderboard_code(board))


def _pairs(given: list[str] | None, pattern: str, example: str) -> dict[str, str] | None:
    pairs = {}
    for item in (item.strip() for option in given or [] for item in option.split(",")):
        if not (match := re.fullmatch(pattern, item)) or match[1] in pairs:
            raise BadInput(f"{item!r} cannot be used. Name each metric once, as in {example}.")
        pairs[match[1]] = match[2]
    return pairs or None
