"""The server's end of recording. Each execution is rebuilt here, so its hashes, totals and stamps are the server's."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from sqlalchemy import func, select

from onrecord.domain.assets import Asset, AssetKind, Pin, Registration
from onrecord.domain.content import Content
from onrecord.domain.deliveries import Delivery, Receipt, SentEvaluator, SentExecution, SentScore, SentSetup
from onrecord.domain.errors import BadInput, Conflict
from onrecord.domain.executions import ELSEWHERE, Configuration, EvaluationResult, Setup, Step, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.packages import INVENTORY
from onrecord.domain.record import check_name
from onrecord.domain.values import digest, encode, printable
from onrecord.evaluators import evaluator_version
from onrecord.intake.erased_subjects import ErasedSubjects
from onrecord.intake.received_content import (
    Artifact,
    Assumption,
    Environment,
    Said,
    Start,
    State,
    check_times,
    checked,
    step_from,
    summary_from,
)
from onrecord.providers.budget import charge_for
from onrecord.store.artifacts import find_artifact
from onrecord.store.assets import put_asset, put_setup
from onrecord.store.ledger_order import in_ledger_order, latest
from onrecord.store.marks import MissingKey
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.store.writing import Write
from onrecord.workflows.director import FIELDS
from onrecord.workflows.journal import Journal, Result, total_cost
from onrecord.workflows.unsettled import brief, without_result

_assets, _registrations = TABLES[Asset], TABLES[Registration]
_FETCHED = ["prompt", "model", "policy", "evaluator"]
_IN_TRANSIT = timedelta(seconds=1)
_SHAPES = {"input": dict[Any, Any], "start": Start, "state": State, "artifact": Artifact, "environment": Environment}


def catalog_tag(store: Store) -> str:
    """Changes whenever the catalog may have, since rows are only ever added."""
    counts = (select(func.count()).where(*store.where(table, kind=_FETCHED)) for table in (_assets, _registrations))
    newest = latest(store, Registration)
    return digest(encode([store.tenant, [store.rows(count)[0][0] for count in counts], newest and newest.id]))


def catalog(store: Store) -> dict[str, Any]:
    """What an application may ask for: every version of each registered name, and which of them is current."""
    current = {(one.kind, one.name): one.asset_id for one in in_ledger_order(store, Registration, kind=_FETCHED)}
    names = select(_registrations.c.name).where(*store.where(_registrations))
    versions = [
        asset.model_dump(include={"id", "kind", "name", "version", "digest", "spec"})
        for asset in store.find(Asset, _assets.c.name.in_(names), kind=_FETCHED)
        if (asset.kind, asset.name) in current and not asset.received
    ]
    return {"tenant": store.tenant, "versions": versions, "current": list(current.values())}


def receive(store: Store, delivery: Delivery, sent_at: str | None = None) -> list[Receipt]:
    """Raises BadInput if the set-up cannot be taken. Each execution is stored with its scores, or not at all.

    One that an erasure has taken, or would have, is dropped. `sent_at` is the time by the sender's clock.
    """
    erased, lag, executions = ErasedSubjects(store), _clock_lag(sent_at), {one.id: one for one in delivery.executions}
    receipts = {key: said for key, sent in executions.items() if (said := _turned_away(store, erased, sent, lag))}
    if receipts and receipts.keys() == executions.keys():
        return list(receipts.values())
    setup, evaluators = _setup_from(store, delivery.setup)
    writes = {}
    for sent in (one for one in executions.values() if one.id not in receipts):
        receipts[sent.id] = Receipt(id=sent.id, result="stored")
        try:
            if not _is_stored(store, sent):
                writes[sent.id] = _writes(store, setup, evaluators, delivery.setup.workflow, sent)
        except NeedsArtifacts as needs:
            receipts[sent.id] = Receipt(id=sent.id, result="needs_artifacts", artifacts=list(needs.args))
        except BadInput as error:
            receipts[sent.id] = Receipt(id=sent.id, result="rejected", detail=printable(error.for_the_record()))
    try:
        erased.commit([write for some in writes.values() for write in some])
    except Conflict:  # an earlier try of the same delivery was still at work, or an id is taken
        for sent in (one for one in delivery.executions if one.id in writes):
            try:
                erased.commit(writes.pop(sent.id))
            except Conflict:
                if not _is_stored(store, sent):
                    receipts[sent.id] = Receipt(id=sent.id, result="rejected", detail="Its id cannot be used.")
    return [receipts[key] for key in executions]


def _clock_lag(sent_at: str | None) -> timedelta:
    """Says how far the sender's clock is behind ours. A small difference is the time that the request took."""
    if sent_at is None:
        return timedelta()
    check_times("`sent_at`", sent_at)
    lag = datetime.now(UTC) - datetime.fromisoformat(sent_at)
    return lag if abs(lag) > _IN_TRANSIT else timedelta()


def _turned_away(store: Store, erased: ErasedSubjects, sent: SentExecution, lag: timedelta) -> Receipt | None:
    """Gives the receipt for an execution that an erasure keeps out, or that cannot be checked against one."""
    try:
        began = timestamp(datetime.fromisoformat(sent.started_at) + lag)
        if not erased.may_cover(began):
            return None
        found = store.last(WorkflowExecution, id=sent.id)
        was_taken = found is not None and _is_same(found, sent) and store.value(sent.id, "summary") is None
        if was_taken or (not _is_stored(store, sent) and is_of_erased(erased, began, sent)):
            return Receipt(id=sent.id, result="stored", erased=True)
    except MissingKey as error:
        return Receipt(id=sent.id, result="rejected", detail=error.problem)
    except (BadInput, ValueError, OverflowError):
        pass  # it is rejected as malformed when it is rebuilt
    return None


def is_of_erased(erased: ErasedSubjects, began: str, sent: SentExecution) -> bool:
    """Says whether an erasure since it began would have taken this execution."""
    if not erased.may_cover(began):
        return False
    others = [sent.summary, *sent.steps, *sent.intents, *sent.assumptions]
    others += (text for score in sent.scores for text in (score.verdict or "", *score.steps))
    pieces = [*sent.saw, *(("step", text) for text in others)]
    content = [(slot, text.encode(errors="replace")) for slot, text in pieces]
    return erased.cover(began, summary_from(sent.summary).subjects, content)


class NeedsArtifacts(Exception):
    """Holds the digests of the files that the sender must upload first."""


def _is_stored(store: Store, sent: SentExecution) -> bool:
    found = store.last(WorkflowExecution, id=sent.id)
    return found is not None and _is_same(found, sent) and sent.finished_at in (None, found.finished_at)


def _is_same(found: WorkflowExecution, sent: SentExecution) -> bool:
    return (found.received, found.origin, found.started_at) == (True, "production", sent.started_at)


def _setup_from(store: Store, sent: SentSetup) -> tuple[Setup, list[Asset]]:
    check_name(sent.workflow, "a workflow")
    pins: dict[str, Any] = {
        field: {key: _own_version(store, kind, pin) for key, pin in getattr(sent, field).items()}
        for kind, field in FIELDS.items()
    }
    for evaluator in sent.evaluators:
        check_evaluator(evaluator)
    evaluators = [put_asset(store, "evaluator", one.name, one.spec, received=True) for one in sent.evaluators]
    if sent.code:
        pins["code"] = put_asset(store, "code", sent.workflow, sent.code.spec(), received=True).pin
    if sent.installed:
        pins["installed"] = put_asset(store, "packages", INVENTORY, sent.installed.spec(), received=True).pin
    configuration = Configuration(adapter="workflow", packages=sent.packages, **pins)
    return put_setup(store, configuration, [one.pin for one in evaluators], ELSEWHERE), evaluators


def _own_version(store: Store, kind: AssetKind, pin: Pin) -> Pin:
    found = store.last(Asset, kind=kind, name=printable(pin.name), digest=printable(pin.digest))
    if found is None:
        raise BadInput(
            f"This tenant has no such version of the {kind} {pin.name[:200]!r}. Register it, and send again."
        )
    return found.pin


def check_evaluator(sent: SentEvaluator) -> None:
    """Without loading it, which could run code or read weights."""
    for key in ("name", "type"):
        check_name(sent.spec[key] if isinstance(sent.spec.get(key), str) else "", f"an evaluator's `{key}`")


def _writes(store: Store, setup: Setup, evaluators: list[Asset], workflow: str, sent: SentExecution) -> list[Write]:
    check_times("Its start or end", sent.started_at, sent.finished_at or sent.started_at)
    execution = store.new(
        WorkflowExecution,
        id=sent.id,
        origin="production",
        received=True,
        setup_id=setup.id,
        workflow=workflow,
        started_at=sent.started_at,
        lacking=[*map(printable, sent.lacking)] or ([] if setup.configuration.code else ["Its code was not sent."]),
        strays=[*map(printable, sent.strays)],
        obstacles=[*map(printable, sent.obstacles)],
    )
    journal = Journal(execution, setup, summary := summary_from(sent.summary))
    if (begun := store.last(WorkflowExecution, id=sent.id, sealed=False)) and _is_same(begun, sent):
        journal = Journal.reopen(store, begun)  # a retry only adds to what the dead process had stored
        journal.setup, journal.summary = setup, summary
        journal.changes = execution.model_dump(include={"lacking", "strays", "obstacles"})
    stored = Counter(piece.slot for piece in journal.stored)
    slots = [slot for slot, _ in sent.saw]
    if slots[:2] != ["input", "start"] or not {*slots[2:]} <= {"state", "artifact", "environment"}:
        raise BadInput("What it saw must be its input, its start, and then state, artifacts and environment.")
    see(store, journal, sent.saw[len(journal.execution.saw) :])
    for text in sent.steps[stored["step"] :]:
        journal.step(step_from(text))
    for text in sent.assumptions[stored["assumption"] :]:
        journal.add("assumption", checked(text, Assumption, "An assumption"))
    if sent.finished_at is None:
        summary.error = _interruption(journal.steps, [step_from(text) for text in sent.intents])
        return [journal.write("execution.interrupted")]
    journal.changes["finished_at"] = sent.finished_at
    sealing = journal.seal(Result(summary.output, sent.cause, summary.error, sent.latency_ms, summary.decision))
    return [sealing, *score_writes(store, sent.id, evaluators, sent.scores)]


def _interruption(steps: list[Step], intents: list[Step]) -> str:
    unknown = [
        f" {one.name} with {brief(one.request)} was started, and its outcome is unknown."
        for one in without_result(intents, steps)
    ]
    return f"Its process died.{''.join(unknown)} It can be retried on the machine that holds its outbox."


def score_writes(store: Store, execution_id: str, evaluators: list[Asset], scores: list[SentScore]) -> list[Write]:
    scored = [_score_write(store, execution_id, evaluators, score) for score in scores]
    if len({cast(EvaluationResult, one.record).evaluator_id for one in scored}) < len(scored):
        raise BadInput("One evaluator scores it twice.")
    return scored


def see(store: Store, journal: Journal, saw: Sequence[tuple[str, str]]) -> None:
    missing = []
    for slot, text in saw:
        value, lookups = checked(text, _SHAPES[slot], f"Its {slot}"), []
        if slot in ("state", "artifact") and not isinstance(value["name"], str):
            raise BadInput(f"Its {slot} must be named by text.")
        if slot == "state" and "error" not in value:
            value.setdefault("value", None)
        if slot == "artifact" and (file := value.pop("digest", None)):
            if asset := find_artifact(store, file):
                value |= {"asset": asset.id, "commitment": asset.pin.digest}
                lookups = [("artifact", asset.id)]
            else:
                missing.append(file)
        journal.see(slot, value, lookups)
    if missing:
        raise NeedsArtifacts(*dict.fromkeys(missing))


def _score_write(store: Store, execution_id: str, evaluators: list[Asset], sent: SentScore) -> Write:
    if sent.evaluator >= len(evaluators):
        raise BadInput("A score names an evaluator that the set-up does not have.")
    asset, metrics = evaluators[sent.evaluator], {metric.name: metric for metric in sent.metrics}
    if metrics.keys() != sent.scores.keys() or any(metric.low >= metric.high for metric in sent.metrics):
        raise BadInput(f"The scores of {asset.name} do not match its metrics.")
    for name, score in sent.scores.items():
        if score is not None and not metrics[name].low <= score <= metrics[name].high:
            raise BadInput(f"A score of {asset.name} is outside its metric's range.")
    if sent.given_class is not None and not any(sent.given_class < len(one.classes) for one in sent.metrics):
        raise BadInput(f"A score of {asset.name} gives a class that its metric does not have.")
    steps = [step_from(text) for text in sent.steps]
    result = store.new(
        EvaluationResult,
        execution_id=execution_id,
        evaluator_id=asset.id,
        evaluator_name=asset.spec["name"],
        evaluator_type=asset.spec["type"],
        evaluator_version=evaluator_version(asset.spec),
        metrics=sent.metrics,
        scores=sent.scores,
        given_class=sent.given_class,
        cost_usd=total_cost(steps),
        spent_usd=math.fsum(map(charge_for, steps)),
    )
    pieces = [Content.of("step", step.stored()) for step in steps]
    pieces += [Content.of("verdict", checked(sent.verdict, Said, "A verdict"))] if sent.verdict else []
    return Write("evaluation.created", result, pieces)
