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

    KIND is experiments, executions, leaderboards, replays, studies, alerts, calibrations, assets, events,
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

    KIND is prompt, model, dataset, policy, evaluator or monitor.
    """
    options = {"sheet": sheet, "header_row": header_row, "encoding": encoding}
    return Answer(
        command_line.workspace.register(kind, name, file, **{k: v for k, v in options.items() if v is not None})
    )


_Version = Annotated[str, Argument(metavar="VERSION", help="Its id, name@3, or with its kind, as in prompt:name@3.")]
_Reason = Annotated[str, Option(help="Why. It stays on the record.")]


@command("revise")
def revise(
    command_line: CommandLine, asset: _Version, file: Annotated[Path, Argument(metavar="FILE")], reason: _Reason
) -> Answer:
    """Store the next version of a prompt or policy, without making it live.

    FILE is the new text. One that ends in .yaml, .yml or .json is a prompt's list of messages.
    """
    from onrecord.present.outlines import assets
    from onrecord.readers.plain_text import read_text
    from onrecord.readers.yaml_values import read_yaml

    value = read_yaml(file).value if file.suffix.lower() in (".yaml", ".yml", ".json") else read_text(file)
    return Answer(command_line.workspace.revise(asset, value, reason=reason), outline=assets.revised)


@command("make-live")
def make_live(command_line: CommandLine, asset: _Version, reason: _Reason) -> Answer:
    """Give applications a stored version, new or old."""
    from onrecord.present.outlines import assets

    return Answer(command_line.workspace.make_live(asset, reason=reason), outline=assets.made_live)


@command("audit")
def audit(
    command_line: CommandLine,
    record: Annotated[str | None, Argument(metavar="[ID]", help="Only this record's history.")] = None,
    kind: Annotated[str | None, Option(help="About records of this kind, such as registrations or reviews.")] = None,
    actor: Annotated[str | None, Option(help="By this person or token.")] = None,
    since: Annotated[str | None, Option(help="From this date or time on (UTC).")] = None,
    until: Annotated[str | None, Option(help="Up to and including this date or time (UTC).")] = None,
    asset: Annotated[str | None, Option(help="The versions and go-lives of this asset.")] = None,
    subject: Annotated[str | None, Option(help="About this claim or customer.")] = None,
    routine: Annotated[bool, Option("--routine", help="Also each execution, step and score.")] = False,
    limit: Annotated[int, Option(help="At most N.")] = _ROWS_FOR_PEOPLE,
    cursor: Annotated[str | None, Option(help="Only entries before this number.")] = None,
) -> Answer:
    """Say who did what and when, newest first."""
    from onrecord.present.outlines import lists

    page = command_line.workspace.audit(
        record=record,
        kind=kind,
        actor=actor,
        since=since,
        until=until,
        asset=asset,
        subject=subject,
        routine=routine,
        limit=limit,
        cursor=cursor,
    )
    return Answer(page, outline=lists.audit)
