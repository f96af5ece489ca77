"""The command that runs monitors without a server."""

from onrecord.cli.app import DONE, NO, Answer, CommandLine, command


@command("monitor")
def monitor(command_line: CommandLine) -> Answer:
    """Do what is due for each monitor once, and exit 1 while an alert is open.

    Run it from cron. A server does this by itself, so with ONRECORD_URL it only reports.
    """
    from onrecord.present.outlines import alerts

    view = command_line.workspace.monitor()
    return Answer(view, NO if view["alerts"] else DONE, alerts.monitoring)
