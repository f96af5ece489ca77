"""Finishes a production execution whose process died: same id, one more attempt, no step done twice."""

import asyncio
from contextlib import AsyncExitStack
from typing import get_args

from onrecord.assets.design import StoredParts
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import Attempt, WorkflowExecution
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.record import required_reason
from onrecord.domain.ways_out import WayOut
from onrecord.executions.liveness import is_interrupted, mark_of
from onrecord.executions.recorded import evidence_of, holds_redactions, lacking_in
from onrecord.providers.calling import Unfinished
from onrecord.scoring.scorers import Scorer, Scoring
from onrecord.store.store import Store
from onrecord.work.calls import working
from onrecord.workflows.adapters import WorkflowAdapter
from onrecord.workflows.conversation import ProcessEnded
from onrecord.workflows.director import CUT_SHORT, Director
from onrecord.workflows.host import Hosts
from onrecord.workflows.journal import Journal, Result, Summary
from onrecord.workflows.unsettled import Assumption

_RAISED = "The retry raised {}. Mend its environment and retry. If the same comes again, the execution ends as FAILED."
_MAY_PASS = (
    "{} That may be an outage, so mend it and retry. To let the workflow take it as final, say to assume it "
    "`failed`, and how you know."
)


def _left_running(result: Result, director: Director, earlier_error: str | None) -> str | None:
    """Says why an attempt does not end the execution. A sealed execution stays failed, whatever is mended later."""
    if result.cause in ("unknown_outcome", "not_allowed"):
        return result.error
    if director.assume == "failed":
        return None
    if result.cause == "no_answer" or (result.cause == "exception" and director.last_failed):
        return _MAY_PASS.format((result.error or "").rstrip(".") + ".")
    is_first_time = result.cause == "exception" and _RAISED.format(result.error) != earlier_error
    return _RAISED.format(result.error) if is_first_time else None


def refuse_if_running(store: Store, execution: WorkflowExecution, assume: str | None) -> None:
    summary = Summary.read(store.value(execution.id, "summary"))
    if assume != "stuck" and not is_interrupted(store, execution, summary):
        raise Forbidden(
            f"{short_id(execution.id)} is still running, and a retry would make the application's own call fail. "
            "Wait for it to end.",
            WayOut("take_over"),
        )


async def retry_execution(store: Store, execution_id: str, assume: Assumption | None, reason: str | None) -> None:
    execution = store.get(WorkflowExecution, execution_id)
    name, evidence = short_id(execution.id), evidence_of(store, execution)
    if execution.sealed:
        raise Forbidden(
            f"{name} has ended as {execution.status}, so nothing is left to retry.", WayOut("replay", id=name)
        )
    if lacking := [line for line in lacking_in(execution, evidence) if line != CUT_SHORT]:
        raise Forbidden(f"{name} cannot be retried. {' '.join(lacking)}")
    if holds_redactions(evidence):
        raise Forbidden(f"{name} cannot be retried: it was given a secret, which was left out of the record.")
    refuse_if_running(store, execution, assume)
    earlier = [piece.value["assume"] for piece in store.pieces(execution.id, "assumption")]
    is_agreed = assume == "not-done" or (assume == "failed" and "not-done" in earlier)
    if execution.strays and not is_agreed:
        raise Forbidden(f"{execution.strays[0]} A retry would do that again.", WayOut("allow_again"))
    if assume not in (None, *get_args(Assumption)):
        raise BadInput(f"{assume!r} is no assumption.", WayOut("give_assumption"))
    journal = Journal.reopen(store, execution)
    if assume:
        journal.add(
            "assumption", {"assume": assume, "reason": required_reason(reason, "An assumption"), "by": store.actor}
        )
    assume = None if assume == "stuck" else assume  # which says nothing about any side effect
    adapter = StoredParts(store).of_setup(journal.setup).build()
    assert isinstance(adapter, WorkflowAdapter)
    async with working(store, RunOptions()) as (caller, commits), Hosts() as hosts, AsyncExitStack() as marks:
        await adapter.load(hosts, "retry", evidence)
        director = Director(store, journal, "retry", caller.ask, assume=assume)
        journal.summary.attempts.append(Attempt(timestamp(), "started"))
        store.database.presence.enter(mark := mark_of(execution.id, journal.summary))
        marks.callback(store.database.presence.leave, mark)
        director.save("execution.retried")  # from here on, the first process can write nothing more
        try:
            steps_before = len(journal.steps)
            try:
                result, _ = await adapter.run(hosts, director, evidence)
            except ProcessEnded:
                if len(journal.steps) > steps_before or director.is_acting:
                    raise
                # It died again before it did anything new, so a recorded variable may be what kills it.
                async with Hosts() as others:
                    director = Director(store, journal, "retry", caller.ask, assume=assume)
                    result, _ = await adapter.run(others, director, evidence[:2])
            if why := _left_running(result, director, journal.summary.error):
                raise Unfinished(why)
        except (Unfinished, asyncio.CancelledError) as stop:
            journal.summary.error = str(stop) or None
            director.save("execution.interrupted")
            if isinstance(stop, Unfinished):
                return
            raise
        director.save()  # which pins the versions that it was the first to use
        [sealed] = store.commit([journal.seal(result)])
        assert isinstance(sealed, WorkflowExecution)
        evaluators = [] if result.cause else StoredParts(store).of_setup(journal.setup).evaluators
        scorers = [Scorer.of(part.as_computed_here.save(store)) for part in evaluators]
        await Scoring(store, caller, commits).score([sealed], lambda _: scorers)
