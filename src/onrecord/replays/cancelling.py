"""Ends a drift study before its time, and the replays that it leaves unfinished."""

from contextlib import suppress

from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, Forbidden
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.replays import ABANDONED, DriftStudy, Replay
from onrecord.experiments.lifecycle import CANCELLED
from onrecord.replays.findings import completed
from onrecord.store.store import Store
from onrecord.workflows.journal import Journal, Result


def cancel_study(store: Store, study_id: str, reason: str | None) -> DriftStudy:
    while True:
        study = store.get(DriftStudy, study_id)
        if study.sealed:
            raise Forbidden(f"{short_id(study.id)} is {study.status}, so nothing is left to cancel.")
        ended = study.model_copy(update={"status": "CANCELLED", "finished_at": timestamp()})
        said = Content.of("cancellation", {"by": store.actor, "reason": reason})
        with suppress(Conflict):  # the process that runs it has just written too
            ended = store.save("study.cancelled", ended, [said])
            break
    end_abandoned(store, study.id)
    return ended


def end_abandoned(store: Store, study_id: str) -> None:
    """Ends each unfinished replay of a cancelled study, since no retry will come back to it."""
    for replay in list(store.find(Replay, study_id=study_id, sealed=False)):
        writes = [completed(replay, "incomplete", ABANDONED)]
        if produced := store.last(WorkflowExecution, id=replay.produced_execution_id or "", sealed=False):
            journal = Journal.reopen(store, produced)
            journal.changes["config_hash"] = replay.config_hash
            writes.append(journal.seal(Result(cause=CANCELLED, error=ABANDONED)))
        with suppress(Conflict):  # its worker wrote first, and comes here itself when it stops
            store.commit(writes)
