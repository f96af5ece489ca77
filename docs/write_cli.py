"""Prints cli.md from the commands' own help."""

from typer.main import get_command

from onrecord.cli import app

HEAD = """# Commands

Written from the code by `make docs`. Every command also takes `--json` and `--tenant NAME`.
[Concepts](concepts.md#commands) has the exit codes and the filters.
"""
SHARED = ("--json", "--tenant")


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def spelled(argument):
    name = (argument.metavar or argument.name.upper()) + "..." * (argument.nargs == -1)
    return name if argument.required else f"[{name}]"


def section(name, command):
    arguments = [one for one in command.params if not one.opts[0].startswith("-")]
    options = [one for one in command.params if one not in arguments and one.opts[0] not in SHARED]
    usage = " ".join(["onrecord", name, *map(spelled, arguments)])
    lines = [f"## {name}", "", f"`{usage}`", "", command.help.strip()]
    if options:
        lines += ["", "| Option | Does |", "|---|---|"]
    for option in options:
        names = ", ".join(f"`{spelling}`" for spelling in [*option.opts, *option.secondary_opts])
        lines.append(f"| {names} | {'Required. ' * option.required}{(option.help or '').replace('|', ' or ')} |")
    return "\n".join(lines) + "\n"


def reference():
    return "\n".join([HEAD, *(section(*found) for found in commands(get_command(app)))])


if __name__ == "__main__":
    print(reference(), end="")
