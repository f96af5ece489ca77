"""Commands that find, show and register records."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from onrecord.cli.app import Answer, CommandLine, command

_ROWS_FOR_PEOPLE = 50


@command("show")
def show(command_line: CommandLine, record: Annotated[str, Argument(metavar="ID")]) -> Answer:
    """Print any record."""
    return Answer(command_line.workspace.show(record))


@command("list")
def list_records(
    command_line: CommandLine,
    kind: Annotated[str, Argument(metavar="KIND")],
    limit: Annotated[int | None, Option(help=f"At most N. A table stops at {_ROWS_FOR_PEOPLE} without it.")] = None,
    **filters: str | None,
) -> Answer:
    """List records, newest first.

    KIND is experiments, executions, leaderboards, replays, studies, calibrations, assets, events,
    or the plural of any other kind of record, such as reviews.
    """
    from onrecord.present.outlines import lists

    most = _ROWS_FOR_PEOPLE if limit is None else limit
    records = command_line.workspace.stream(kind, limit=limit, **filters)
    return Answer(records, outline=partial(lists.records, kind=kind.lower(), most=most))


@command("register", if_missing="defer")
def register(
    command_line: CommandLine,
    kind: Annotated[str, Argument(metavar="KIND")],
    name: Annotated[str, Argument(metavar="NAME")],
    file: Annotated[Path, Argument(metavar="FILE")],
    sheet: Annotated[str | None, Option(help="Of a dataset in a workbook.")] = None,
    header_row: Annotated[int | None, Option(help="Of a dataset, counted from 1.")] = None,
    encoding: Annotated[str | None, Option(help="Of a dataset that is not UTF-8.")] = None,
) -> Answer:
    """Store a new version of an asset.

    KIND is prompt, model, dataset, policy or evaluator.
    """
    options = {"sheet": sheet, "header_row": header_row, "encoding": encoding}
    return Answer(
        command_line.workspace.register(kind, name, file, **{k: v for k, v in options.items() if v is not None})
    )
