"""The page in a bundle that says in plain words what it holds. It shows only content that the bundle discloses."""

from dataclasses import replace
from itertools import islice

from onrecord.analysis.wording import counted
from onrecord.domain.executions import WorkflowExecution
from onrecord.evidence.exporting import Contents
from onrecord.evidence.registry import view_of
from onrecord.evidence.selection import Selection
from onrecord.executions.views import execution_views
from onrecord.present.html import html
from onrecord.present.outline import Facts, Finding, Note, Outline, Section, Verbatim, when
from onrecord.present.outlines.executions import scores, what_happened
from onrecord.present.pages import page_of
from onrecord.store.pinned import Pinned
from onrecord.store.store import type_of

_SHOWN = 200
_QUESTIONS = {
    "Leaderboard": "Which set-up did best",
    "Replay": "Does a past decision come out the same?",
    "Stepwise replay": "Does the model answer a past decision's requests as it did?",
    "Stepwise drift study": "Have the model's answers to past requests changed?",
    "Drift study": "Has the system's behaviour changed?",
    "Execution": "What happened in one execution",
    "Calibration": "Does the evaluator agree with people's labels?",
    "Subject": "The records about one subject",
}


def bundle_page(store: Pinned, contents: Contents) -> bytes:
    target, head = contents.chosen.target, contents.head
    outline = page_of(store, view_of(store, target)) if target else _subject(store, contents.chosen)
    reviews = outline.record.get("reviews")
    unreviewed = Section("Reviews", ["Nobody had reviewed this when it was exported." if reviews == [] else None])
    recomputed = outline.kind not in ("Execution", "Subject")
    page = replace(
        outline,
        kind=f"Evidence: {_QUESTIONS[outline.kind]}",
        parts=[
            *outline.parts,
            unreviewed,
            _how_to_check(contents, recomputed=recomputed),
        ],
        tags=[*outline.tags, f"exported from {head.tenant} {when(head.at)} UTC by {store.actor}"],
    )
    return html(page).encode()


def _subject(store: Pinned, chosen: Selection) -> Outline:
    own = sorted(key for key in chosen.whole if type_of(key) is WorkflowExecution)
    explanation = "An execution is one use of the AI system. Content that is also about someone else is withheld."
    headline = f"The bundle shows {counted(len(own), 'execution')} about this subject, newest first."
    parts: list[Finding | Section] = [Finding("Contents", None, headline, explanation)]
    for one in execution_views(store, store.find(WorkflowExecution, id=own[-_SHOWN:], newest_first=True)):
        facts = Facts([*what_happened(one), ("Scores", scores(one["scores"])), ("Record", one["id"])])
        parts.append(Section(one["workflow"] or one["candidate"] or "Execution", [facts]))
    places = [
        (key, row) for key in sorted(chosen.parts) if key.startswith("asset_") for row in sorted(chosen.parts[key])
    ]
    rows = [Facts(piece.value.items()) for piece in store.at(islice(places, _SHOWN)).values() if not piece.erased]
    parts += [Section("A test case about this subject", [row]) for row in rows]
    if max(len(own), len(places)) > _SHOWN:
        note = Note(f"This page stops at {_SHOWN} executions and {_SHOWN} test cases. The bundle has them all.")
        parts.append(Section("", [note]))
    return Outline(chosen.subject or "", parts, kind="Subject")


def _how_to_check(contents: Contents, *, recomputed: bool) -> Section:
    follows = ", and the result that the command prints follows from the records" if recomputed else ""
    withheld, erased = (
        count and f"{counted(count, 'piece')} of content" for count in (contents.withheld, contents.erased)
    )
    facts = [
        ("Withheld", f"{withheld}, as not part of this matter" if withheld else None),
        ("Erased", f"{erased}, on request or by age" if erased else None),
        ("Signing key", contents.key_id),
    ]
    return Section(
        "How to check this",
        [
            "This page proves nothing by itself. It is part of a signed zip file with "
            f"{counted(len(contents.chosen.records), 'record')}, whose records.jsonl has every text in full. "
            "Get the organisation's public key by a route that you trust, and not with the zip. "
            "Then run this, which needs no network:",
            Verbatim("onrecord verify BUNDLE.zip --key KEY.pem"),
            f"If it passes, this page and the records are as the key's holder signed them{follows}. "
            "It does not show that what was recorded is true, or that nothing else was recorded.",
            Facts(facts),
        ],
    )
