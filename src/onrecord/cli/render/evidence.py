"""Verifications, exports, erasures and holds as pages for people."""

from collections.abc import Iterable
from typing import Any

from onrecord.analysis.wording import counted, listed
from onrecord.cli.terminal import Page, clipped, text, when
from onrecord.domain.ids import short_id

View = dict[str, Any]
_LISTED = 10
_NOUNS = {
    "executions": "execution",
    "evaluations": "evaluation",
    "replays": "replay",
    "reviews": "review",
    "dataset_rows": "dataset row",
    "artifacts": "file",
    "staged_spans": "raw span",
    "other": "other record",
}
_UNWIPED = (
    "Another process is reading the store, so the SQLite files still hold old pages with this content. "
    "Run the same command again once that process is done."
)


def render_verification(page: Page, view: View) -> None:
    if not view["verified"]:
        page.line(text("NOT VERIFIED", "bold red"))
        page.line(view["problem"])
        return
    page.line(text("Verified", "bold green"), f"  {counted(view['records'], 'record')} of tenant {view['tenant']}")
    absent = "".join(f", {view[name]:,} {name}" for name in ("erased", "withheld") if view.get(name))
    kept = view["checkpoint"]
    page.fields(
        [
            ("bundle of", view.get("target") or ("one subject's records" if "target" in view else None)),
            ("exported", view.get("exported_at") and f"{when(view['exported_at'])} by {view['exported_by']}"),
            ("signed by key", view.get("key_id", "")[:16]),
            ("content", f"{counted(view['pieces'], 'piece')} intact{absent}"),
            ("ledger", f"{counted(view['events'], 'event')}, root {view['root'][:16]}"),
            ("checkpoint", kept and f"the first {kept['size']:,} are as signed on {when(kept['at'])}"),
            ("computed again", view.get("recomputed")),
        ]
    )
    page.heading("Not proved")
    for gap in view["not_proved"]:
        page.indented(gap)
    if "target" not in view and not kept:
        page.next(["checkpoint", "-o", "checkpoint.json"], ["verify", "--checkpoint", "checkpoint.json"])


def render_export(page: Page, view: View) -> None:
    page.title(view["file"], short_id(view["id"]), counted(view["records"], "record"))
    page.fields([("sha256", view["bundle_digest"].partition(":")[2]), ("signed by key", view["key_id"][:16])])
    page.line("People start at report.html in it. Send the public key by another route.")
    page.next(["key"], ["verify", view["file"], "--key", "key.pem"])


def render_checkpoint(page: Page, view: View) -> None:
    page.title(view["file"], short_id(view["id"]), counted(view["size"], "event"), f"root {view['root'][:16]}")
    page.line("Keep it where those who run this workspace cannot change it.")
    page.next(["verify", "--checkpoint", view["file"]])


def _amounts(counts: dict[str, int]) -> str:
    return listed([counted(counts[key], noun) for key, noun in _NOUNS.items() if counts.get(key)] or ["nothing"], 9)


def _section(page: Page, title: str, lines: Iterable[str]) -> None:
    if shown := list(lines):
        page.heading(title)
        for line in shown[:_LISTED]:
            page.indented(line)
        if len(shown) > _LISTED:
            page.indented("… and more (--json lists up to 1,000)", "dim")


def render_erasure(page: Page, view: View) -> None:
    if view["erased"]:
        page.title("Erased", short_id(view["id"]))
        page.line(f"The content of {_amounts(view['counts'])} is gone. Scores, times and the ledger stay.")
    elif "wiped" in view:
        page.line("Nothing was left to erase." + (" The files are now clear of it." if view["wiped"] else ""))
    else:
        page.title("Preview", "nothing is erased yet")
        page.line(f"This would erase the content of {_amounts(view['counts'])}. Scores, times and the ledger stay.")
        _section(page, "Records", map(short_id, view["records"]))
    _section(page, "Other subjects that these records are about too", view["other_subjects"])
    _section(
        page,
        "Earlier exports, which erasure cannot reach",
        (f"{short_id(one['id'])}  {when(one['created_at'])} by {one['created_by']}" for one in view["exports"]),
    )
    _section(page, "Files that stay, since other executions read them too", map(short_id, view["shared_artifacts"]))
    places = (
        f"{short_id(one['id'])}  {one['slot'] or 'its own fields, which cannot be erased'}" for one in view["mentions"]
    )
    _section(page, "Other records that mention the subject, and stay", dict.fromkeys(places))
    _section(
        page,
        "Blocked by a legal hold",
        (
            f"{short_id(one['id'])}  {clipped(one['subject'], 24)}  {clipped(one['reason'], 36)}"
            for one in view["holds"]
        ),
    )
    if view.get("wiped") is False:
        page.heading("Not finished")
        page.indented(_UNWIPED)
    elif "wiped" in view or view["holds"]:
        page.next(["hold"] if view["holds"] else ["verify"])
    else:
        page.line()
        page.line("To erase it, give the same command with --yes.")


def render_hold(page: Page, view: View) -> None:
    page.title("On hold" if view["active"] else "Released", view["subject"], short_id(view["id"]))
    page.fields([("reason", view["reason"]), ("released because", view["release_reason"])])
    if view.get("known") is False:
        page.line(text("Nothing is on record about this subject yet. Check how it is spelled.", "yellow"))
    page.next(["hold"], ["list", "executions", "--subject", view["subject"]])


def render_holds(page: Page, holds: list[View]) -> None:
    if not holds:
        page.line("No hold is in force.")
        return
    rows = ([short_id(one["id"]), one["subject"], when(one["created_at"]), clipped(one["reason"])] for one in holds)
    page.table(["id", "subject~", "since", "reason~"], rows)


def render_retention(page: Page, view: View) -> None:
    if view["days"] is None:
        page.line("Retention is off: content is kept until it is erased on request.")
        return
    period = counted(view["days"], "day")
    page.line(
        f"Content is erased after {period}." if view["id"] else f"Preview of a period of {period}; it is not set."
    )
    for key, words in (("due", "Due now"), ("erased", "Erased now")):
        if counts := view.get(key):
            held = f" Holds keep {counted(counts['held'], 'older execution')}." if counts["held"] else ""
            page.line(f"{words}: {_amounts(counts)}.{held}")
    if view.get("wiped") is False:
        page.line(_UNWIPED)
    if view["id"]:
        page.next(["verify"] if "erased" in view else ["retention", "--apply"])
    else:
        page.line("To set it, give the same command with --yes.")
