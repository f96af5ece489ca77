"""Commands that verify, export and erase evidence."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from onrecord.cli.app import DONE, INTERRUPTED, NO, Answer, CommandLine, command
from onrecord.domain.errors import BadInput

Output = Annotated[Path, Option("-o", "--output", metavar="FILE", help="Where to write it.")]
Subject = Annotated[str | None, Option(help="The claim or customer key.")]
Reason = Annotated[str, Option(metavar="TEXT", help="Why. It stays on the record.")]
Yes = Annotated[bool, Option("--yes", help="Do it. Without this, you get a preview.")]


@command("export")
def export(
    command_line: CommandLine,
    output: Output,
    record: Annotated[str | None, Argument(metavar="ID")] = None,
    subject: Annotated[str | None, Option(help="All the records about this claim or customer.")] = None,
) -> Answer:
    """Write a signed evidence bundle (zip).

    ID is a leaderboard, replay, drift study, calibration or execution.
    """
    from onrecord.domain.evidence import VerificationFailed
    from onrecord.present.outlines import evidence

    try:
        made = command_line.workspace.export(record, output=output, subject=subject)
    except VerificationFailed as failure:
        return Answer(failure.view(), NO, evidence.verification)
    return Answer(made | {"file": str(output)}, outline=evidence.export)


@command("key")
def key(
    command_line: CommandLine,
    rotate: Annotated[bool, Option("--rotate", help="Sign with a new key from now on, for every tenant.")] = False,
    every: Annotated[bool, Option("--all", help="Print the earlier keys too.")] = False,
) -> Answer:
    """Print the workspace's public key (PEM)."""
    from onrecord.present.outline import Verbatim, message

    view = command_line.workspace.public_key(rotate=rotate)
    if rotate:
        command_line.listener.notice(
            "Give verifiers this new key. What was signed before verifies with the earlier one."
        )
    pems = "".join(one["pem"] for one in (view, *(view["retired"] if every else ())))
    return Answer(view, outline=lambda _: message(Verbatim(pems.rstrip())))


@command("checkpoint")
def checkpoint(command_line: CommandLine, output: Output) -> Answer:
    """Sign the ledger's head, to be kept elsewhere."""
    from onrecord.domain.evidence import VerificationFailed
    from onrecord.present.outlines import evidence

    try:
        return Answer(command_line.workspace.checkpoint(output) | {"file": str(output)}, outline=evidence.checkpoint)
    except VerificationFailed as failure:
        return Answer(failure.view(), NO, evidence.verification)


@command("verify")
def verify(
    command_line: CommandLine,
    bundle: Annotated[Path | None, Argument(metavar="BUNDLE")] = None,
    key: Annotated[Path | None, Option(metavar="PEM", help="The public key that you trust.")] = None,
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="A checkpoint that was kept elsewhere.")] = None,
) -> Answer:
    """Check a bundle, or else the workspace."""
    from onrecord.domain.evidence import VerificationFailed
    from onrecord.present.outlines import evidence
    from onrecord.workspace import Workspace

    try:
        if bundle is None:
            view = command_line.workspace.verify(checkpoint=checkpoint, key=key)
        elif key is None:
            raise BadInput(
                "A bundle proves nothing without its signer's public key. Get that by a route that you trust "
                "(`onrecord key` prints it in their workspace), and give it with --key."
            )
        else:
            view = Workspace.verify_bundle(bundle, key=key, checkpoint=checkpoint, listener=command_line.listener)
    except VerificationFailed as failure:
        return Answer(failure.view(), NO, evidence.verification)
    return Answer(view, outline=evidence.verification)


def _asked(command_line: CommandLine, preview: Answer, question: str) -> bool:
    """Shows the preview and asks, if a person is at the terminal."""
    from onrecord.present.outline import message

    if command_line.as_json or not (sys.stdin.isatty() and command_line.out.isatty()):
        return False
    command_line.print(preview)
    print(f"\n{question} Type yes to go on: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() != "yes":
        preview.outline = lambda _: message("Nothing was changed.")
        return False
    return True


@command("erase")
def erase(
    command_line: CommandLine,
    subject: Subject = None,
    execution: Annotated[str | None, Option(metavar="ID", help="One execution, with all that stems from it.")] = None,
    reason: Reason = "",
    mentions: Annotated[
        bool, Option("--mentions", help="Also erase the content that merely mentions the subject.")
    ] = False,
    yes: Yes = False,
) -> Answer:
    """Erase a subject's or an execution's content for good."""
    from onrecord.present.outlines import evidence

    run = partial(command_line.workspace.erase, subject=subject, execution=execution, reason=reason, mentions=mentions)
    if not yes:
        preview = Answer(run(), outline=evidence.erasure)
        if preview.value["holds"] or not _asked(command_line, preview, "This cannot be undone."):
            return preview
    view = run(confirm=True)
    return Answer(view, DONE if view["complete"] else NO if view["wiped"] else INTERRUPTED, evidence.erasure)


@command("hold")
def hold(
    command_line: CommandLine,
    subject: Subject = None,
    reason: Reason = "",
    release: Annotated[bool, Option("--release", help="End the hold.")] = False,
    hold_id: Annotated[str | None, Option("--id", metavar="ID", help="Which one, if the subject has several.")] = None,
) -> Answer:
    """Keep a subject's records from erasure, or list the holds."""
    from onrecord.present.outlines import evidence

    if subject is None and not (reason or release or hold_id):
        return Answer(command_line.workspace.holds(), outline=evidence.holds)
    view = command_line.workspace.hold(subject=subject or "", reason=reason, release=release, hold_id=hold_id)
    return Answer(view, outline=evidence.hold)


@command("retention")
def retention(
    command_line: CommandLine,
    days: Annotated[int | None, Option(metavar="N", help="Erase content once it is older than this.")] = None,
    off: Annotated[bool, Option("--off", help="Keep content until it is erased on request.")] = False,
    apply: Annotated[bool, Option("--apply", help="Erase what is due now. For cron; a server does it daily.")] = False,
    reason: Reason = "",
    yes: Yes = False,
) -> Answer:
    """Show, set or apply the retention period."""
    from onrecord.present.outlines import evidence

    if (days is not None) + off + apply > 1:
        raise BadInput("Give one of --days, --off and --apply.")
    if apply:
        view = command_line.workspace.apply_retention()
        return Answer(view, DONE if view["wiped"] else INTERRUPTED, evidence.retention)
    if days is None and not off:
        return Answer(command_line.workspace.retention(), outline=evidence.retention)
    if not (yes or off):
        preview = Answer(command_line.workspace.set_retention(days, reason=reason), outline=evidence.retention)
        if not _asked(command_line, preview, "What is erased cannot be brought back."):
            return preview
    return Answer(command_line.workspace.set_retention(days, reason=reason, confirm=True), outline=evidence.retention)
