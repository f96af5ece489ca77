"""Ends an experiment before its time, and the executions that an ended run leaves unfinished."""

from contextlib import suppress

from onrecord.domain.errors import Conflict
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment
from onrecord.experiments.lifecycle import CANCELLED, advance, close_run, runs_of, state_of
from onrecord.store.store import Store
from onrecord.workflows.journal import Journal, Result


def cancel(store: Store, experiment: Experiment, reason: str | None) -> None:
    reason = f"Cancelled: {reason}" if reason else "Cancelled."
    while True:
        state = state_of(store, experiment.id)
        closing = [close_run(store, run, reason) for _, run in runs_of(store, experiment.id) if not run.sealed]
        with suppress(Conflict):  # the process that runs it has just written too
            advance(store, state, "cancel", closing, reason=reason)
            break
    seal_abandoned(store, experiment.id)


def archive(store: Store, experiment: Experiment) -> None:
    state = state_of(store, experiment.id)
    advance(store, state, "archive_cancelled" if state.action == "cancel" else "archive")
    seal_abandoned(store, experiment.id)


def seal_abandoned(store: Store, experiment_id: str) -> None:
    """Seals each unfinished execution of a run that has ended, since no retry will come back to it."""
    ended = [run.id for run in store.find(EvaluationRun, experiment_id=experiment_id, sealed=True)]
    for execution in store.find(WorkflowExecution, run_id=ended, status="RUNNING") if ended else ():
        with suppress(Conflict):  # its worker wrote first, and comes here itself when it stops
            result = Result(cause=CANCELLED, error="It was cancelled, since its run ended before it had an answer.")
            store.commit([Journal.reopen(store, execution).seal(result)])
