"""Commands for what comes from elsewhere: traces, model connections, and an application's outbox."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from onrecord.cli.app import DONE, NO, Answer, CommandLine, app, command
from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode

connection = Typer(help="The models that a tenant's remote work may call.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(connection, name="connection")


@command("import", if_missing="defer")
def import_traces(command_line: CommandLine, file: Annotated[Path, Argument(metavar="FILE")]) -> Answer:
    """Make an execution of each trace in a file of OTLP JSON."""
    from onrecord.present.outlines import intake

    return Answer(command_line.workspace.import_traces(file), outline=intake.imported)


@command("add", connection, if_missing="defer")
def add_connection(
    command_line: CommandLine,
    name: Annotated[str, Argument(metavar="NAME")],
    provider: Annotated[str, Option(help="openai (any compatible endpoint), anthropic, gemini, bedrock or local.")],
    model: Annotated[str, Option(help="As the provider and the applications name it.")],
    base_url: Annotated[str | None, Option(help="Instead of the vendor's own.")] = None,
    api_key_env: Annotated[str | None, Option(help="The server's variable that holds the key.")] = None,
    price: Annotated[str | None, Option(metavar="input=2,output=8", help="USD per million tokens.")] = None,
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="For experiments. Repeatable.")] = None,
    api: Annotated[str | None, Option(help="responses for openai, or messages for bedrock.")] = None,
    header: Annotated[list[str] | None, Option(metavar="NAME=TEXT", help="Sent as it is. Repeatable.")] = None,
    header_env: Annotated[
        list[str] | None, Option(metavar="NAME=VARIABLE", help="A header that holds a secret. Repeatable.")
    ] = None,
) -> Answer:
    """Let a tenant call a model, and register it under that name."""
    from onrecord.present.outlines import assets

    view = command_line.workspace.add_connection(
        name,
        provider=provider,
        model=model,
        base_url=base_url,
        api_key_env=api_key_env,
        price=_pairs(price.split(","), "--price input=2,cached_input=0.5,output=8") if price else None,
        params=_pairs(param or [], "--param max_tokens=1024"),
        api=api,
        headers=_pairs(header or [], "--header x-team=claims", str)
        | _pairs(header_env or [], "--header-env api-key=MY_KEY", lambda variable: {"env": variable}),
    )
    return Answer(view, outline=lambda one: assets.connections([one]))


@command("list", connection)
def list_connections(command_line: CommandLine) -> Answer:
    """List a tenant's connections."""
    from onrecord.present.outlines import assets

    return Answer(command_line.workspace.connections(), outline=assets.connections)


@command("outbox", if_missing="defer")
def outbox(
    command_line: CommandLine,
    send: Annotated[bool, Option("--send", help="Send it now; exit 1 if any is left.")] = False,
) -> Answer:
    """Show the evidence that waits for the server at ONRECORD_URL."""
    from onrecord.present.outlines import intake

    view = command_line.workspace.outbox(send=send)
    left = view["experiments"] or any(one["state"] != "running" for one in view["executions"])
    return Answer(view, NO if send and left else DONE, intake.outbox)


def _pairs(entries: list[str], example: str, read: Callable[[str], Any] = decode) -> dict[str, Any]:
    """Parses NAME=VALUE pairs, whose values are read as JSON, or else are text."""
    pairs = {}
    for name, equals, text in (entry.partition("=") for entry in entries):
        if not equals:
            raise BadInput(f"Write each as a name and its value, such as {example}.")
        try:
            pairs[name.strip()] = read(text)
        except (ValueError, RecursionError):
            pairs[name.strip()] = text
    return pairs
