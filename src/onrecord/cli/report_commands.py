"""Commands that calibrate an evaluator and write reports."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from onrecord.cli.advice import AT_A_TERMINAL
from onrecord.cli.app import Answer, CommandLine, command
from onrecord.cli.experiment_commands import Budget, Concurrency, Id, outcome
from onrecord.domain.errors import BadInput
from onrecord.domain.ways_out import Wording

Role = Annotated[str | None, Option(metavar="COLUMN", help="If it is not found by name.")]


@command("calibrate", if_missing="defer")
def calibrate(
    command_line: CommandLine,
    file: Annotated[str, Argument(metavar="FILE_OR_SAMPLE")],
    evaluator: Annotated[str, Option(help="A type, a stored evaluator, or a .yaml file of settings.")],
    output: Annotated[str | None, Option(metavar="COLUMN", help="The answers in a file.")] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Whether each is good: 1/0, true/false, yes/no, pass/fail.")
    ] = None,
    positive: Annotated[str | None, Option(metavar="LABEL", help="The label of a good answer, if another.")] = None,
    metric: Annotated[str | None, Option(help="Of an evaluator that has several. The default is its first.")] = None,
    question: Role = None,
    context: Role = None,
    expected: Role = None,
    subject: Role = None,
    case_id: Annotated[str | None, Option("--id", metavar="COLUMN", help="If it is not found by name.")] = None,
    sheet: Annotated[str | None, Option(help="Of a workbook.")] = None,
    header_row: Annotated[int | None, Option(help="Counted from 1.")] = None,
    encoding: Annotated[str | None, Option(help="Of a file that is not UTF-8.")] = None,
    concurrency: Concurrency = None,
    budget_usd: Budget = None,
) -> Answer:
    """Measure how well an evaluator agrees with your labels."""
    roles = {"question": question, "context": context, "expected": expected, "subject": subject, "id": case_id}
    try:
        view = command_line.workspace.calibrate(
            file,
            evaluator=evaluator,
            output=output,
            label=label,
            positive=positive,
            metric=metric,
            concurrency=concurrency,
            budget_usd=budget_usd,
            columns={role: column for role, column in roles.items() if column is not None},
            sheet=sheet,
            header_row=header_row,
            encoding=encoding,
        )
    except BadInput as error:  # what an experiment file sets under `columns` is an option here
        wording: Wording = {**AT_A_TERMINAL, "give_column": "Name the column with `--{role} {column}`."}
        raise BadInput(error.worded(wording)) from None
    return outcome(view)


@command("report")
def report(
    command_line: CommandLine,
    record: Id,
    file: Annotated[Path, Option("-o", "--output", metavar="FILE", help=".html, .md, .csv, .jsonl or .xml (JUnit).")],
) -> Answer:
    """Write a report of an experiment, leaderboard, comparison, replay, study, calibration or sample."""
    from onrecord.present.outline import message

    written = command_line.workspace.report(record, file)
    return Answer(written, outline=lambda view: message(f"Wrote {view['file']} ({view['bytes']:,} bytes)."))
