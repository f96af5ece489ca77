"""The subprocess that imports one version of frozen code, and runs it in itself or in a fork for each execution."""

import inspect
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from onrecord.workflows import clients, clock, drivers, guard, left_out, random_ids, scratch, variables
from onrecord.workflows.channel import Message, Parent
from onrecord.workflows.clients import credentials
from onrecord.workflows.declared import Workflow
from onrecord.workflows.loading import load
from onrecord.workflows.runner import Runner
from onrecord.workflows.sandbox import Sandbox
from onrecord.workflows.scope import Invocation, Process, Scope, Stop, entered, follow_threads
from onrecord.workflows.snapshots import describe, snapshot
from onrecord.workflows.surroundings import Surroundings

_AT_IMPORT = "It calls onrecord while it is imported. Move that call into the workflow."


def _install(importing: Invocation, files: scratch.Scratch) -> None:
    Process.hosted = True
    threading.excepthook = lambda args: None  # work that was left running is stopped, and that is no news
    follow_threads()
    for part in (clock, guard, drivers, variables, random_ids, files, clients):
        part.install()
    credentials.install(replaying=importing.replaying)
    if importing.guarded:
        scratch.keep_logs_here()
    if importing.replaying:
        left_out.install()
        scratch.read_sqlite_in_place(importing.allow)


def _description(workflow: Workflow) -> Message:
    variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    named = [one for one in workflow.signature.parameters.values() if one.kind not in variadic]
    return {
        "required": [one.name for one in named if one.default is one.empty],
        "decision": workflow.decision,
        "evaluators": snapshot(workflow.evaluators)["value"],
        "files": workflow.files,
        "left_out": left_out.reasons,
    }


def _can_fork() -> bool:
    """Whether forks would work: one has none of the other threads, and shares each open connection."""
    with suppress(OSError):
        links = [link for link in Path("/proc/self/fd").iterdir() if int(link.name) > 2 and link.exists()]
        targets = [str(link.readlink()) for link in links]
        return len(list(Path("/proc/self/task").iterdir())) == sum(one.startswith("socket:") for one in targets) == 1
    return False


def _serve_forks(runner: Runner) -> None:
    """Forks for each socket that the parent sends, so that no execution sees what another left in memory."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(runner.parent.socket, 1, 1))[1]:
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            runner.parent.socket.close()
            replace(runner, parent=type(runner.parent)(received[1][0])).serve(1)
        os.close(received[1][0])


def _warm_up() -> None:
    """Imports what the model clients leave to their first call, which each fork would otherwise do again."""
    for client in {"openai", "anthropic"} & sys.modules.keys():
        with suppress(Exception):
            import_module(f"{client}.resources")


def main(parent: Parent, order: Message, files: scratch.Scratch, root: str, allow: list[str], sandbox: Sandbox) -> None:
    code, replaying, refusals = order["code"], order["mode"] == "replay", list[str]()

    def answer_at_import(question: str, arguments: dict[str, Any]) -> Any:
        if question == "fetch_credential":
            parent.send({question: arguments})
            return parent.receive()
        if question not in ("stray", "read_file", "saw_environment"):
            refusals.append(arguments["text"] if question == "stop" else _AT_IMPORT)
            raise Stop(refusals[-1])
        return None

    importing = Process.importing = Invocation(
        answer_at_import, allow, order["mode"] != "retry", replaying, importing=True, supplied=order["variables"]
    )
    _install(importing, files)
    own_modules = set(sys.modules)
    try:
        with entered(Scope(importing)):
            workflow = load(code, root, files.stand_in(order["root"]), leniently=replaying)
            surroundings = Surroundings(code["function"], code["files"])
        declared = workflow.function, workflow.decision, *workflow.allow, *workflow.files
        if any(isinstance(one, left_out.LeftOut) for one in declared) or (refusals and not replaying):
            raise Stop(refusals[0] if refusals else left_out.reasons[0])
    except BaseException as error:
        parent.send({"error": [*refusals, *left_out.reasons, describe(error)][0]})
        os._exit(0)
    Process.importing = None
    forks = order["isolated"] and _can_fork()
    if forks:
        _warm_up()
    unforeseen = [entry for entry in workflow.allow if entry not in allow]
    allow += unforeseen
    parent.send(_description(workflow) | {"sandbox": sandbox, "forks": forks, "allow": allow, "unforeseen": unforeseen})
    runner = Runner(parent, workflow, importing, surroundings, files.frozen, own_modules)
    if forks:
        _serve_forks(runner)
        os._exit(0)  # without the application's own exit handlers
    runner.serve(order["concurrency"])
