"""The page in a bundle that says in plain words what it holds. It shows only content that the bundle discloses."""

from dataclasses import replace
from itertools import islice

from onrecord.analysis.wording import counted
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.replays import Replay
from onrecord.evidence.audit_wording import name_of
from onrecord.evidence.exporting import Contents
from onrecord.evidence.registry import view_of
from onrecord.evidence.selection import Selection
from onrecord.executions.views import execution_views
from onrecord.present.decisions import actions, governing, instructions, sign_off
from onrecord.present.html import html
from onrecord.present.outline import Block, Facts, Finding, Note, Outline, Section, Verbatim, when
from onrecord.present.outlines.executions import scores, what_happened
from onrecord.present.pages import page_of
from onrecord.store.pinned import Pinned
from onrecord.store.store import batches, type_of

_SHOWN = 200
_QUESTIONS = {
    "Leaderboard": "Which set-up did best",
    "Replay": "Does a past decision come out the same?",
    "Stepwise replay": "Does the model answer a past decision's requests as it did?",
    "Stepwise drift study": "Have the model's answers to past requests changed?",
    "Drift study": "Has the system's behaviour changed?",
    "Execution": "What happened in one execution",
    "Calibration": "Does the evaluator agree with people's labels?",
    "Alert": "What a monitor noticed in production",
    "Subject": "The records about one subject",
}


def bundle_page(store: Pinned, contents: Contents) -> bytes:
    target, head = contents.chosen.target, contents.head
    outline = page_of(store, view_of(store, target)) if target else _subject(store, contents.chosen)
    own = [part for part in outline.parts if not (isinstance(part, Section) and part.title == "Reviews")]
    lead = 1 + next((place for place, part in enumerate(own) if isinstance(part, Section)), 0)
    story = _story(store, contents.chosen, outline) if target else []
    recomputed = outline.kind not in ("Execution", "Subject")
    page = replace(
        outline,
        title=_title(store, target) if isinstance(target, Replay | WorkflowExecution) else outline.title,
        kind=f"Evidence: {_QUESTIONS[outline.kind]}",
        parts=[*own[:lead], *story, *own[lead:], _how_to_check(contents, recomputed=recomputed)],
        tags=[*outline.tags, f"exported from {head.tenant} {when(head.at)} UTC by {store.actor}"],
    )
    return html(page).encode()


def _title(store: Pinned, target: Replay | WorkflowExecution) -> str:
    name = name_of(store, target)
    return name[0].upper() + name[1:]


def _story(store: Pinned, chosen: Selection, outline: Outline) -> list[Section]:
    """Gives what an outsider asks first: what was decided and sent, under which rules, and who signed it off."""
    view = outline.record
    # A leaderboard's own page has its prompts.
    rules = governing(store, _judged(chosen), ["policy"] if outline.kind == "Leaderboard" else ["policy", "prompt"])
    if outline.kind == "Execution":
        return [actions(view, "What it did"), rules, _signed(_signed_replays(store, chosen, view["id"]))]
    signed = [_signed(sign_off(view["reviews"]))] if "reviews" in view else []
    if not isinstance(chosen.target, Replay):
        return [*signed, rules]
    source = view_of(store, store.resolve(chosen.target.source_execution_id))
    sections = [Section("The original decision", [Facts(what_happened(source))]), actions(source, "What it did")]
    if chosen.target.actions_changed and chosen.target.produced_execution_id:
        produced = view_of(store, store.resolve(chosen.target.produced_execution_id))
        sections.append(actions(produced, "What the replay would have done"))
    return [*signed, *sections, rules]


def _judged(chosen: Selection) -> list[str]:
    """Gives the executions that the bundle is about. It may hold others, and other candidates' prompts, as context."""
    if isinstance(chosen.target, WorkflowExecution):
        return [chosen.target.id]
    if isinstance(chosen.target, Replay):
        return [chosen.target.source_execution_id]
    return [key for key in chosen.records if type_of(key) is WorkflowExecution]


def _signed(blocks: list[Block]) -> Section:
    return Section("Sign-off", blocks or ["Nobody had signed this off when it was exported."])


def _signed_replays(store: Pinned, chosen: Selection, execution_id: str) -> list[Block]:
    """Gives the sign-offs of an execution's replays, as far as the bundle discloses them."""
    blocks: list[Block] = []
    for replay in store.find(Replay, source_execution_id=execution_id, newest_first=True):
        if replay.id in chosen.whole:
            reviews = [one for one in view_of(store, replay)["reviews"] if one["id"] in chosen.whole]
            result = (replay.result or "unfinished").replace("_", " ")
            blocks += sign_off(reviews, f"the replay of {when(replay.created_at)} UTC, whose result was: {result}")
    return blocks


def _subject(store: Pinned, chosen: Selection) -> Outline:
    pages = batches(key for key in chosen.whole if type_of(key) is WorkflowExecution)
    own = [one for page in pages for one in store.find(WorkflowExecution, id=page)]
    own.sort(key=lambda one: (one.origin == "production", one.id), reverse=True)
    explanation = (
        "An execution is one use of the AI system. Content that is also about someone else is withheld. "
        "Rules and prompts appear as far as a model was sent them. The bundle of one execution has their whole text."
    )
    headline = f"The bundle shows {counted(len(own), 'execution')} about this subject, real decisions first."
    parts: list[Finding | Section] = [Finding("Contents", None, headline, explanation)]
    for one in execution_views(store, own[:_SHOWN]):
        facts = Facts([*what_happened(one), ("Scores", scores(one["scores"])), ("Record", one["id"])])
        parts.append(Section(one["workflow"] or one["candidate"] or "Execution", [facts]))
        whole = view_of(store, store.resolve(one["id"]))
        parts += [instructions(whole), actions(whole, "What it did")]
        parts.append(Section("Sign-off", _signed_replays(store, chosen, one["id"])))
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
            "Then give both to Evidence in an onrecord Studio that you trust, or run this, which needs no network:",
            Verbatim("onrecord verify BUNDLE.zip --key KEY.pem"),
            f"If it passes, this page and the records are as the key's holder signed them{follows}. "
            "It does not show that what was recorded is true, or that nothing else was recorded.",
            Facts(facts),
        ],
    )
