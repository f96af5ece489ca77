"""Commands about past executions."""

from typing import Annotated

from typer import Argument, Option

from onrecord.cli.app import DONE, INTERRUPTED, NO, Answer, CommandLine, command
from onrecord.cli.experiment_commands import Budget, Concurrency, Id, outcome

Reason = Annotated[str, Option(help="Why. It stays on the record.")]
Executions = Annotated[list[str] | None, Argument(metavar="EXECUTION")]
Newest = Annotated[int | None, Option(help="Only the newest N.")]
Allow = Annotated[list[str] | None, Option(metavar="HOST:PORT|PATH", help="Let the code touch this outside any tool.")]
Rebuild = Annotated[bool, Option("--rebuild", help="Download the recorded packages, and run the code on those.")]
Steps = Annotated[bool, Option("--steps", help="Send each recorded model request again, and run no code.")]
_LIVE = "Read this tool, state or artifact as it is today. Repeatable."
_MODEL = "Call this registered model in place of the application's, or of the one with that name. Repeatable."
_ASSUME = "Whether a side effect of unknown outcome happened, that a failure is final, or that its process is stuck."
_EVALUATOR = "A type, a registered evaluator, or a .yaml file of settings. Repeatable."


@command("retry")
def retry(
    command_line: CommandLine,
    record: Id,
    budget_usd: Budget = None,
    concurrency: Concurrency = None,
    assume: Annotated[str | None, Option(metavar="done|not-done|failed|stuck", help=_ASSUME)] = None,
    reason: Annotated[str | None, Option(help="The grounds for --assume.")] = None,
) -> Answer:
    """Continue interrupted work under the same id.

    That is an experiment, a production execution, a replay, a drift study or a calibration.
    """
    return outcome(
        command_line.workspace.retry(
            record, budget_usd=budget_usd, concurrency=concurrency, assume=assume, reason=reason
        )
    )


@command("replay")
def replay(
    command_line: CommandLine,
    execution: Annotated[str, Argument(metavar="EXECUTION")],
    reason: Reason,
    playback: Annotated[bool, Option("--playback", help="Take the model's answers from the record too.")] = False,
    steps: Steps = False,
    rebuild: Rebuild = False,
    evaluator: Annotated[list[str] | None, Option(metavar="EVALUATOR", help=_EVALUATOR)] = None,
    allow: Allow = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 unless it held, with every model asked again and unchanged.")
    ] = False,
) -> Answer:
    """Run an execution's frozen set-up again, and compare."""
    view = command_line.workspace.replay(
        execution,
        reason=reason,
        playback=playback,
        steps=steps,
        rebuild=rebuild,
        evaluator=evaluator or (),
        allow=allow,
    )
    return Answer(view, outcome(view).code or (NO if check and not view["check_passed"] else DONE))


@command("drift")
def drift(
    command_line: CommandLine,
    reason: Reason,
    executions: Executions = None,
    repeats: Annotated[int, Option(help="Replays of each execution.")] = 2,
    steps: Steps = False,
    rebuild: Rebuild = False,
    limit: Newest = None,
    allow: Allow = None,
    concurrency: Concurrency = None,
    budget_usd: Budget = None,
    check: Annotated[bool, Option("--check", help="Exit 1 unless it is stable.")] = False,
    **filters: str | None,
) -> Answer:
    """Replay a cohort, and tell drift from noise."""
    view = command_line.workspace.drift(
        *executions or (),
        reason=reason,
        repeats=repeats,
        steps=steps,
        rebuild=rebuild,
        limit=limit,
        allow=allow,
        concurrency=concurrency,
        budget_usd=budget_usd,
        **filters,
    )
    return Answer(view, outcome(view).code or (NO if check and view["verdict"] != "stable" else DONE))


@command("backtest")
def backtest(
    command_line: CommandLine,
    executions: Executions = None,
    code: Annotated[str | None, Option(metavar="FILE.py:FUNCTION", help="Today's code, if it has moved.")] = None,
    live: Annotated[list[str] | None, Option(metavar="NAME", help=_LIVE)] = None,
    model: Annotated[list[str] | None, Option(metavar="[NAME=]MODEL", help=_MODEL)] = None,
    limit: Newest = None,
    concurrency: Concurrency = None,
    budget_usd: Budget = None,
    **filters: str | None,
) -> Answer:
    """Run today's code, prompts and policies on recorded inputs."""
    return outcome(
        command_line.workspace.backtest(
            *executions or (),
            code=code,
            live=live,
            model=model,
            limit=limit,
            concurrency=concurrency,
            budget_usd=budget_usd,
            **filters,
        )
    )


@command("evaluate")
def evaluate(
    command_line: CommandLine,
    record: Id,
    evaluator: Annotated[list[str], Option(metavar="EVALUATOR", help=_EVALUATOR)],
    budget_usd: Budget = None,
) -> Answer:
    """Score stored answers, without calling their model."""
    from onrecord.present.outlines.executions import evaluated

    view = command_line.workspace.evaluate(record, evaluator=evaluator, budget_usd=budget_usd)
    return Answer(view, INTERRUPTED if view["unfinished"] else DONE, evaluated)


@command("review")
def review(
    command_line: CommandLine, record: Id, accept: Annotated[bool, Option("--accept/--reject")], reason: Reason
) -> Answer:
    """Sign off, or reject, a leaderboard, replay, drift study or alert.

    Accepting an alert makes the new level the reference. Rejecting it keeps the old one.
    """
    return Answer(command_line.workspace.review(record, accept=accept, reason=reason))
