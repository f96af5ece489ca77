"""Commands by which people label answers, and that collect recorded executions into a dataset."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from onrecord.cli.app import Answer, CommandLine, command


@command("sample")
def sample(
    command_line: CommandLine,
    experiment: Annotated[str, Argument(metavar="EXPERIMENT")],
    metric: Annotated[str, Option(help="What people are to judge, such as groundedness.")],
    cases: Annotated[int, Option(help="How many in all. A larger number later extends the sample.")],
    file: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="A .csv or .jsonl for people to fill in.")
    ] = None,
) -> Answer:
    """Draw cases at random for people to label, blind to the candidates."""
    return Answer(command_line.workspace.sample(experiment, metric=metric, cases=cases, output=file))


@command("label")
def label(
    command_line: CommandLine,
    target: Annotated[str, Argument(metavar="FILE_OR_EXECUTION")],
    metric: Annotated[str | None, Option(help="What the value is of. For a file, where its rows name none.")] = None,
    value: Annotated[str | None, Option(help="On the metric's own scale, or good or bad.")] = None,
    expected: Annotated[str | None, Option(metavar="TEXT", help="The answer that it should have given.")] = None,
    encoding: Annotated[str | None, Option(help="Of a file that is not UTF-8.")] = None,
) -> Answer:
    """Store people's labels from a file, or label or correct one execution."""
    from onrecord.present.outlines.labels import labelled

    stored = command_line.workspace.label(target, metric=metric, value=value, expected=expected, encoding=encoding)
    return Answer(stored, outline=None if "id" in stored else labelled)


@command("collect")
def collect(
    command_line: CommandLine,
    name: Annotated[str, Argument(metavar="NAME")],
    executions: Annotated[list[str] | None, Argument(metavar="[EXECUTION]...")] = None,
    limit: Annotated[int | None, Option(help="Only the newest N.")] = None,
    **filters: str | None,
) -> Answer:
    """Make a dataset version from recorded executions, with their corrected answers."""
    from onrecord.present.outlines.labels import collected

    return Answer(command_line.workspace.collect(name, *executions or [], limit=limit, **filters), outline=collected)
