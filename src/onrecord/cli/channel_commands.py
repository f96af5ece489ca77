"""Commands for the channels that notifications go to."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from onrecord.cli.app import DONE, NO, Answer, CommandLine, app, command

if TYPE_CHECKING:
    from onrecord.workspace import Workspace

channel = Typer(help="Where alerts and other notifications are sent.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(channel, name="channel")

Name = Annotated[str, Argument(metavar="NAME")]


@command("add", channel, if_missing="defer")
def add_channel(
    command_line: CommandLine,
    name: Name,
    url: Annotated[str | None, Option(help="A webhook's, Slack's, Teams's, or Apprise's such as mailtos://.")] = None,
    url_env: Annotated[str | None, Option(metavar="VARIABLE", help="The variable that holds the URL.")] = None,
    secret_env: Annotated[
        str | None, Option(metavar="VARIABLE", help="The variable that holds a webhook's signing secret.")
    ] = None,
    on: Annotated[list[str] | None, Option(metavar="EVENT", help="Also send leaderboard.accepted.")] = None,
) -> Answer:
    """Add a channel, or replace the one of that name. A new signing secret is shown only now."""
    from onrecord.present.outlines import channels

    workspace = command_line.own_workspace("channel add")
    view = workspace.add_channel(name, url=url, url_env=url_env, secret_env=secret_env, on=on or ())
    return Answer(view, outline=channels.channel)


@command("list", channel)
def list_channels(command_line: CommandLine) -> Answer:
    """List a tenant's channels, with what waits for each and why."""
    from onrecord.present.outlines import channels

    return Answer(_standing(command_line.workspace), outline=channels.channels)


@command("test", channel)
def test_channel(command_line: CommandLine, name: Name) -> Answer:
    """Send a test message now; exit 1 if it is not taken."""
    from onrecord.present.outlines import channels

    view = command_line.own_workspace("channel test").test_channel(name)
    return Answer(view, DONE if view["delivered"] else NO, channels.tested)


@command("deliver", channel)
def deliver(command_line: CommandLine) -> Answer:
    """Send the notifications that are due, as a server does; exit 1 if any still waits."""
    from onrecord.present.outlines import channels

    workspace = command_line.own_workspace("channel deliver")
    workspace.deliver_notifications()
    found = _standing(workspace)
    return Answer(found, NO if any(one["waiting"] for one in found) else DONE, channels.channels)


@command("remove", channel)
def remove_channel(command_line: CommandLine, name: Name) -> Answer:
    """Remove a channel with its secrets, and drop what waits for it."""
    from onrecord.present.outlines import channels

    return Answer(command_line.own_workspace("channel remove").remove_channel(name), outline=channels.channel)


def _standing(workspace: "Workspace") -> list[dict[str, Any]]:
    return [one for one in workspace.list("channels") if one["status"] != "removed"]
