"""Puts an event of the ledger, and the record that it is about, into words."""

from typing import Any

from onrecord.analysis.wording import counted, listed
from onrecord.domain.access import Role, Token
from onrecord.domain.assets import Asset, Registration
from onrecord.domain.channels import Channel, Notification
from onrecord.domain.evidence import Erasure, Export, Hold, Retention
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate, ExperimentState
from onrecord.domain.ids import short_id
from onrecord.domain.intake import ModelConnection
from onrecord.domain.jobs import Job
from onrecord.domain.labels import Label, Sample
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.monitors import Alert, AlertUpdate
from onrecord.domain.record import Event, Record
from onrecord.domain.replays import DriftStudy, Replay, Review
from onrecord.evidence.registry import kind_of, may_read
from onrecord.store.store import Store
from onrecord.store.tables import events

# Any other event reads as the last word of its type: "Ed cancelled the experiment “Triage”".
_PHRASES = {
    "asset.created": "stored {it}",
    "asset.registered": "made {it} live",
    "connection.added": "connected {it}",
    "experiment.created": "drafted {it}",
    "experiment.drafted": "saved the draft of {it}",
    "experiment.amended": "replaced the draft of {it}",
    "evaluation.created": "scored {it}",
    "execution.acting": "began a side effect in {it}",
    "execution.sealed": "recorded the outcome of {it}",
    "execution.stepped": "recorded a step of {it}",
    "execution.amended": "sent late spans for {it}",
    "replay.requested": "asked for {it}",
    "study.requested": "asked for {it}",
    "sample.drawn": "drew {it}",
    "label.given": "labelled {it}",
    "hold.placed": "placed {it}",
    "checkpoint.signed": "signed a checkpoint of the ledger",
}
_ENDINGS = {"completed": "finished", "failed": "failed", "interrupted": "was interrupted", "exhausted": "paused"}
_ASSUMED = {
    "done": "its side effect had gone through",
    "not-done": "its side effect had not gone through",
    "failed": "its failure was final",
    "stuck": "it was stuck",
}
_FOR_ADMINS = {
    "hold.placed": "placed a legal hold",
    "hold.released": "released a legal hold",
    "content.erased": "erased content",
    "bundle.exported": "exported signed evidence",
    "retention.set": "set the retention period",
    "token.created": "created a token or a sign-in",
    "token.revoked": "ended a token or a sign-in",
}


def told(store: Store, event: Event, role: Role) -> dict[str, Any]:
    """Gives an event's `text`, the `reason` that was given for it, and the record that it is about."""
    if not may_read(role, event.record_id):
        deed = _FOR_ADMINS.get(event.type, "changed a record that only admins read")
        return {"text": f"{event.actor} {deed}", "reason": None, "about_id": None}
    record = store.resolve(event.record_id)
    about = _about(store, record)
    text, reason = _sentence(store, event, record, name_of(store, about)), _reason(store, event, record)
    if event.type == "execution.retried" and (said := _assumption_of(store, event)):
        text, reason = f"{text}, and said that {_ASSUMED[said['assume']]}", said["reason"]
    return {"text": text, "reason": reason, "about_id": about.id}


def _assumption_of(store: Store, retry: Event) -> dict[str, str] | None:
    """Finds what a person assumed for one retry. It is stored just before the first summary to list that attempt."""
    so_far = store.events(events.c.record_id == retry.record_id, events.c.sequence <= retry.sequence)
    attempt = 1 + sum(one.type == retry.type for one in so_far)
    said = None
    for piece in store.pieces(retry.record_id, "assumption", "summary"):
        if piece.erased:
            return None
        if piece.slot == "assumption":
            said = piece.value
        elif len(piece.value["attempts"]) >= attempt:
            return said
        else:
            said = None
    return None


def _about(store: Store, record: Record) -> Record:
    """Finds what a person would say that a record is about: a sign-off's leaderboard, or a go-live's version."""
    match record:
        case Registration() | ModelConnection():
            return store.get(Asset, record.asset_id)
        case ExperimentState():
            return store.resolve(record.experiment_id)
        case EvaluationResult() | Label():
            return store.resolve(record.execution_id)
        case Review():
            return store.resolve(record.target_id)
        case AlertUpdate():
            return store.resolve(record.alert_id)
    return record


def name_of(store: Store, record: Record) -> str:
    """Names a record as a sentence would, such as "the policy claim-rules@1"."""
    match record:
        case Asset():
            return f"the {record.kind} {record.pin}"
        case Experiment():
            return f"the {record.origin} “{record.name}”"
        case Leaderboard() | Sample():
            return f"a {kind_of(record.id).name} of {name_of(store, store.resolve(record.experiment_id))}"
        case ExperimentCandidate():
            return f"the candidate “{record.name}”"
        case EvaluationRun():
            return f"the run of {name_of(store, store.resolve(record.candidate_id))}"
        case WorkflowExecution():
            subjects = (store.value(record.id, "summary") or {}).get("subjects")
            whose = f" about {listed(subjects, 3)}" if subjects else ""
            real = "" if record.origin == "production" else f"{record.origin}'s "
            return f"the {real}execution {f'of {record.workflow}' if record.workflow else short_id(record.id)}{whose}"
        case Replay():
            return f"a replay of {name_of(store, store.resolve(record.source_execution_id))}"
        case DriftStudy():
            return f"a drift study of {counted(record.size, 'execution')}"
        case Job():
            return f"the server's work on {name_of(store, store.resolve(record.record_id))}"
        case Channel():
            return f"the channel “{record.name}”"
        case Notification():
            return f"a notification to “{record.channel}” about {name_of(store, store.resolve(record.record_id))}"
        case Alert():
            return f"an alert on {record.workflow}"
        case Hold():
            return f"a legal hold on {store.value(record.id, 'subject') or 'a subject since erased'}"
    return f"the {kind_of(record.id).name} {short_id(record.id)}"


def _sentence(store: Store, event: Event, record: Record, it: str) -> str:
    who, verb = event.actor, event.type.rpartition(".")[2].replace("_", " ")
    match record:
        case Review():
            return f"{who} {record.decision}ed {it}"
        case Token():
            return _of_a_token(who, verb, record)
        case Export():
            whose = store.value(record.id, "subject") or "a subject since erased"
            what = name_of(store, store.resolve(record.target_id)) if record.target_id else f"all about {whose}"
            return f"{who} exported {what}"
        case Erasure():
            whose = {"subject": "of one subject", "execution": "of one execution", "retention": "that had expired"}
            return f"{who} erased the content {whose[record.by]}"
        case Retention():
            return f"{who} chose to keep content for {'good' if record.days is None else counted(record.days, 'day')}"
    if verb in _ENDINGS:  # nobody did that, so the actor is only whom the work was for
        result = record.result if isinstance(record, Replay) and verb == "completed" else None
        outcome = f": {result.replace('_', ' ')}" if result else ""
        return f"{it[0].upper()}{it[1:]}, run by {who}, {_ENDINGS[verb]}{outcome}"
    return f"{who} {_PHRASES.get(event.type, verb + ' {it}').format(it=it)}"


def _of_a_token(who: str, verb: str, token: Token) -> str:
    if not token.is_a_sign_in:
        return f"{who} {verb} the {token.role} token “{token.name}”"
    if verb == "revoked":
        return f"{who} signed out" if who == token.name else f"{who} ended the sign-in of {token.name}"
    how = f"the link that the server gave to {who}" if token.from_link else "single sign-on"
    return f"{token.name} signed in as {token.role}, by {how}"


def _reason(store: Store, event: Event, record: Record) -> str | None:
    if not record.content_count or (isinstance(record, Asset) and record.digest is None):
        return None
    if event.type.endswith(".requested"):
        return (store.value(record.id, "request") or {}).get("reason")
    slot = "release_reason" if event.type == "hold.released" else "reason"
    reason = store.value(record.id, slot) if slot in kind_of(record.id).content else None
    return reason if isinstance(reason, str) else None
