"""The outlines of verifications, exports, checkpoints, erasures, holds and retention."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from onrecord.analysis.wording import counted, listed
from onrecord.domain.ids import short_id
from onrecord.present.outline import (
    Command,
    Facts,
    Listing,
    Outline,
    Section,
    Table,
    View,
    Word,
    made,
    message,
    one_line,
    when,
    wrapping,
)

if TYPE_CHECKING:
    from onrecord.evidence.views import ErasureOutcome, ErasurePreview, HoldView, PlacedHold, RetentionStatus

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


def verification(view: View) -> Outline:
    if not view["verified"]:
        return Outline(Word("NOT VERIFIED"), lede=view["problem"])
    absent = "".join(f", {view[name]:,} {name}" for name in ("erased", "withheld") if view.get(name))
    kept = view["checkpoint"]
    facts = [
        *(bundle_facts(view) if "target" in view else []),
        ("Content", f"{counted(view['pieces'], 'piece')} intact{absent}"),
        ("Ledger", f"{counted(view['events'], 'event')}, root {view['root'][:16]}"),
        ("Checkpoint", kept and f"the first {kept['size']:,} are as signed on {when(kept['at'])}"),
        ("Computed again", view.get("recomputed")),
    ]
    commands = [["checkpoint", "-o", "checkpoint.json"], ["verify", "--checkpoint", "checkpoint.json"]]
    return Outline(
        Word("Verified"),
        [Section("", [Facts(facts)]), Section("Not proved", [Listing(view["not_proved"])])],
        [] if "target" in view or kept else commands,
        tags=[f"{counted(view['records'], 'record')} of tenant {view['tenant']}"],
    )


def bundle_facts(view: View) -> list[tuple[str, str | None]]:
    """Says whose evidence a verified bundle is, of what, and from when."""
    first, last, signed = when(view["first_execution_at"]), when(view["last_execution_at"]), view["sign_off"]
    others = view["subject_count"] - len(view["subjects"])
    return [
        ("Evidence of", view["of"]),
        ("About", ", ".join(view["subjects"]) + (f" and {others:,} more" if others else "")),
        ("Took place", first and (f"{first} UTC" if first == last else f"{first} to {last} UTC")),
        ("Sign-off", signed and f"{signed['by']} {signed['decision']}ed {signed['of']}, {when(signed['at'])} UTC"),
        ("Tenant", view["tenant"]),
        ("Exported", f"{when(view['exported_at'])} UTC by {view['exported_by']}"),
        ("Signed by key", view["key_id"][:16]),
        ("Record", view["target"]),
    ]


def export(view: View) -> Outline:
    facts = Facts([("SHA-256", view["bundle_digest"].partition(":")[2]), ("Signed by key", view["key_id"][:16])])
    return Outline(
        view["file"],
        [Section("", [facts, "People start at report.html in it. Send the public key by another route."])],
        [["key"], ["verify", view["file"], "--key", "key.pem"]],
        record=view,
        tags=[counted(view["records"], "record")],
    )


def checkpoint(view: View) -> Outline:
    return Outline(
        view["file"],
        next=[["verify", "--checkpoint", view["file"]]],
        record=view,
        tags=[counted(view["size"], "event"), f"root {view['root'][:16]}"],
        lede="Keep it where those who run this workspace cannot change it.",
    )


def _amounts(counts: Mapping[str, int]) -> str:
    return listed([counted(counts[key], noun) for key, noun in _NOUNS.items() if counts.get(key)] or ["nothing"], 9)


def _some(title: str, lines: Iterable[str]) -> Section:
    shown = list(dict.fromkeys(lines))
    more = ["… and more (--json lists up to 1,000)"] if shown[_LISTED:] else []
    return Section(title, [Listing(shown[:_LISTED] + more)])


def _erasure_heading(view: ErasurePreview | ErasureOutcome) -> tuple[str, str]:
    """Gives the title and the first sentences, which call an erasure done only when it is."""
    content, stays = f"content of {_amounts(view['counts'])}", "Scores, times and the ledger stay."
    takes, is_named = any(view["counts"].values()), view["by"] == "subject" and view["mentions"]
    if "complete" not in view:
        lede = f"This would erase the {content}. {stays}" if takes else "This would erase nothing."
        return "Preview", lede + (" The subject would still be named." if is_named else "")
    if not view.get("complete"):
        lede = f"The {content} was taken out." if takes else "Nothing was taken out."
        return "Not finished", lede + (" The subject is still named." if is_named else "")
    if takes:
        return "Erased", f"The {content} is gone. {stays}"
    return "", "Nothing was left to erase. The files are now clear of it."


def erasure(view: ErasurePreview | ErasureOutcome) -> Outline:
    title, lede = _erasure_heading(view)
    exports = (f"{short_id(one['id'])}  {made(one)}" for one in view["exports"])
    erasable, fixed = (
        [f"{_mentioner(one['id'])}  {one_line(one['where'], 56)}" for one in view["mentions"] if one["erasable"] is can]
        for can in (True, False)
    )
    held = (
        f"{short_id(one['id'])}  {one_line(one['subject'], 24)}  {one_line(one['reason'], 36)}" for one in view["holds"]
    )
    parts = [
        _some("Records", map(short_id, view["records"]) if title == "Preview" else []),
        _some("Other subjects that these records are about too", view["other_subjects"]),
        _some("Earlier exports, which erasure cannot reach", exports),
        _some("Experiments that have a copy on the machine that runs them", map(short_id, view["undelivered"])),
        _some("Files that stay, since other executions read them too", map(short_id, view["shared_artifacts"])),
        _some("Other records that mention the subject, and stay", erasable),
        _some("Mentions in records' own fields, which cannot be erased", fixed),
        _some("Blocked by a legal hold", held),
    ]
    if erasable and view["by"] == "subject":
        parts.append(Section("", ["To erase the records that mention the subject too, add --mentions."]))
    commands: list[Command] = []
    if view.get("wiped") is False:
        parts.append(Section("", [_UNWIPED]))
    elif view["holds"] or view.get("complete"):
        commands.append(["hold"] if view["holds"] else ["verify"])
    elif title == "Preview":
        parts.append(Section("", ["To erase it, give the same command with --yes."]))
    tags = ["nothing is erased yet"] if title == "Preview" else []
    return Outline(title, parts, commands, record=view, tags=tags, lede=lede)


def _mentioner(key: str) -> str:
    """Shortens a record's id. A trace's has no prefix, and stays whole."""
    return short_id(key) if "_" in key else key


def hold(view: PlacedHold) -> Outline:
    facts = Facts([("Reason", view["reason"]), ("Released because", view["release_reason"])])
    subject = view["subject"] or ""
    unknown = Word("Nothing is on record about this subject yet. Check how it is spelled.")
    return Outline(
        "On hold" if view["active"] else "Released",
        [Section("", [facts, unknown if view.get("known") is False else None])],
        [["hold"], ["list", "executions", "--subject", subject]],
        record=view,
        tags=[subject],
    )


def holds(found: Sequence[HoldView]) -> Outline:
    rows = [
        [short_id(one["id"]), one["subject"] or "", when(one["created_at"]), one_line(one["reason"])] for one in found
    ]
    return message(Table(["Id", wrapping("Subject"), "Since", wrapping("Reason")], rows) or "No hold is in force.")


def retention(view: RetentionStatus) -> Outline:
    if view["days"] is None:
        return message("Retention is off: content is kept until it is erased on request.")
    period = counted(view["days"], "day")
    lines = [f"Content is erased after {period}." if view["id"] else f"Preview of a period of {period}; it is not set."]
    for words, counts in (("Due now", view.get("due")), ("Erased now", view.get("erased"))):
        if counts:
            held = f" Holds keep {counted(counts['held'], 'older execution')}." if counts["held"] else ""
            lines.append(f"{words}: {_amounts(counts)}.{held}")
    if view.get("wiped") is False:
        lines.append(_UNWIPED)
    if not view["id"]:
        return message(*lines, "To set it, give the same command with --yes.")
    return message(*lines, next=[["verify"] if "erased" in view else ["retention", "--apply"]])
