"""What every command shares: `--json`, `--tenant`, exit codes, and errors without a traceback."""

import atexit
import gc
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from onrecord.cli.advice import AT_A_TERMINAL
from onrecord.domain.errors import BadInput, OnrecordError, StoreUnavailable
from onrecord.domain.values import encode, printable

if TYPE_CHECKING:
    from onrecord.cli.progress import TerminalListener
    from onrecord.present.outline import Outline
    from onrecord.workspace import Workspace
    from onrecord.workspace.local import LocalWorkspace
    from onrecord.workspace.opening import IfMissing

DONE, NO, BAD_INPUT, INTERRUPTED = range(4)

app = typer.Typer(
    name="onrecord",
    help="A system of record for AI decisions. Start with `onrecord init`.",
    epilog="Exit codes: 0 done, 1 the answer is no, 2 bad input, 3 interrupted (`retry` continues it).",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        from importlib.metadata import version as installed

        print(f"onrecord {installed('onrecord')}")


@dataclass
class Answer:
    """Holds a command's JSON value, or an iterator for an array. `outline` is for values that are not records."""

    value: Any
    code: int = DONE
    outline: Callable[[Any], "Outline | None"] | None = None


@dataclass
class CommandLine:
    """Holds one command's options and its workspace, which is opened only if the command needs one."""

    tenant: str | None
    as_json: bool
    out: TextIO
    if_missing: "IfMissing"
    cleanup: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def listener(self) -> "TerminalListener":
        from onrecord.cli.progress import TerminalListener

        return self.cleanup.enter_context(TerminalListener())

    @cached_property
    def workspace(self) -> "Workspace":
        from onrecord.workspace import Workspace

        workspace = Workspace(tenant=self.tenant, listener=self.listener, if_missing=self.if_missing)
        return self.cleanup.enter_context(workspace)

    def own_workspace(self, command: str) -> "LocalWorkspace":
        """Returns the workspace for a command that only its operator can run."""
        from onrecord.workspace.local import LocalWorkspace

        if os.environ.get("ONRECORD_URL", "").strip():
            raise BadInput(
                f"ONRECORD_URL names a server, and `onrecord {command}` works only on this machine's own workspace. "
                "Unset ONRECORD_URL for it."
            )
        workspace = LocalWorkspace(tenant=self.tenant, listener=self.listener, if_missing=self.if_missing)
        return self.cleanup.enter_context(workspace)

    def print(self, answer: Answer) -> None:
        self.listener.finish()
        if not self.as_json:
            from onrecord.present.outlines import outline_of
            from onrecord.present.terminal import show

            if outline := (answer.outline or outline_of)(answer.value):
                show(outline, self.out, self.tenant)
        elif isinstance(answer.value, Iterator):
            first = next(answer.value, None)
            self.out.write("[" + ("" if first is None else encode(first).decode()))
            self.out.writelines(",\n" + encode(item).decode() for item in answer.value)
            self.out.write("]\n")
        else:
            self.out.write(encode(answer.value).decode() + "\n")
        self.out.flush()

    def interrupted(self, problem: str) -> Answer:
        from onrecord.domain.ids import short_id

        self.listener.finish()
        if (record_id := self.listener.record_id) is None:
            _complain(problem)
            return Answer({"id": None, "interrupted": True}, INTERRUPTED, lambda value: None)
        tenant = f" --tenant {self.tenant}" if self.tenant else ""
        _complain(
            f"{problem} What was finished is saved. Continue with:\n  onrecord retry {short_id(record_id)}{tenant}"
        )
        try:
            return Answer(self.workspace.show(record_id), INTERRUPTED)
        except OnrecordError:
            return Answer({"id": record_id, "interrupted": True}, INTERRUPTED, lambda value: None)


def _complain(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _execute(command_line: CommandLine, work: Callable[[], Answer | None]) -> int:
    try:
        try:
            with redirect_stdout(sys.stderr):  # whatever a library or the user's code prints is no result
                answer = work()
        except KeyboardInterrupt:
            answer = command_line.interrupted("Interrupted.")
        except StoreUnavailable as error:
            if command_line.listener.record_id is None:
                raise
            answer = command_line.interrupted(f"{error.worded(AT_A_TERMINAL).rstrip('.')}.")
        if answer is None:
            return DONE
        try:
            command_line.print(answer)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
            if not isinstance(error, BrokenPipeError):  # `| head` leaves the answer as it is
                _complain(f"Error: The result cannot be printed: {error.strerror}. `onrecord list` finds it again.")
                return answer.code or BAD_INPUT
        return answer.code
    except OnrecordError as error:
        command_line.listener.finish()
        _complain(f"Error: {error.worded(AT_A_TERMINAL)}")
        return BAD_INPUT


def _option(name: str, default: Any, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_COMMON = [
    _option("as_json", False, Annotated[bool, typer.Option("--json", help="Print one JSON value.")]),
    _option("tenant", None, Annotated[str | None, typer.Option(help="Instead of ONRECORD_TENANT or default.")]),
]
_FILTERS = {
    "experiment": "Of this experiment.",
    "candidate": "Of this candidate, by name or id.",
    "workflow": "Of this workflow.",
    "subject": "About this claim or customer.",
    "since": "From this date or time on (UTC).",
    "until": "Up to and including this date or time (UTC).",
    "uses": "Governed by this asset, such as claim-rules@3.",
    "served_model": "Answered by this model, as the provider names it.",
    "decision": "With this decision.",
    "origin": "production, experiment, replay or backtest.",
    "status": "With this status.",
    "score": "With such a score, as in 'groundedness < 0.5'.",
    "label": "That people gave such a value, as in 'correctness = 0'.",
}
Command = Callable[..., Answer | None]


def command(name: str, group: typer.Typer = app, *, if_missing: "IfMissing" = "refuse") -> Callable[[Command], Command]:
    """Adds a command, whose function takes a CommandLine first. With `**filters`, it gets the filters as options.

    Only a command that can store the first record of a workspace sets `if_missing`.
    """

    def add(function: Command) -> Command:
        def invoke(*, as_json: bool, tenant: str | None, **arguments: Any) -> None:
            command_line = CommandLine(tenant, as_json, sys.stdout, if_missing)
            with command_line.cleanup:
                raise typer.Exit(_execute(command_line, lambda: function(command_line, **arguments)))

        parameters = list(inspect.signature(function).parameters.values())[1:]
        if parameters and parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
            parameters[-1:] = [
                _option(key, None, Annotated[str | None, typer.Option(help=text)]) for key, text in _FILTERS.items()
            ]
        parameters += _COMMON
        vars(invoke)["__signature__"] = inspect.Signature(parameters)
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        group.command(name, help=inspect.getdoc(function))(invoke)
        return function

    return add


def main() -> None:
    # Imports make a great many objects and no garbage, and rows die young, so collecting often finds nothing.
    gc.set_threshold(400_000, 1, 1)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a CI job that is stopped saves its work too
    app(prog_name="onrecord")
