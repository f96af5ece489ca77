"""What each kind of job does. Each can be done again, and then finds what is left."""

from typing import Any, get_args

from onrecord.assets.design import StoredParts
from onrecord.domain.calibrations import Calibration
from onrecord.domain.errors import BadInput, Forbidden, ModelError
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.domain.ids import short_id
from onrecord.domain.jobs import Job, JobKind
from onrecord.domain.record import Record, required_reason
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.ways_out import WayOut
from onrecord.experiments.evaluating import evaluate
from onrecord.experiments.running import continue_experiment
from onrecord.replays.replaying import continue_replay
from onrecord.replays.retrying import refuse_if_running, retry_execution
from onrecord.replays.studies import continue_study
from onrecord.scoring.calibrating import Calibrating
from onrecord.store.store import Store
from onrecord.work.listener import Listener
from onrecord.workflows.unsettled import Assumption

CAN_CONTINUE = "The same request continues it."  # ends the error of a job that left work, after the reasons


class Silent(Listener):
    """Drops notices and warnings, since they may quote content, which has no place in a server's log."""

    def notice(self, text: str) -> None:
        pass

    def warning(self, text: str) -> None:
        pass


def check_retry(store: Store, found: Record, assume: str | None, reason: str | None) -> None:
    """Refuses a record that has no work of its own left, and an assumption that cannot apply."""
    name, owner = short_id(found.id), getattr(found, "experiment_id", None) or getattr(found, "study_id", None)
    if replay := store.last(Replay, produced_execution_id=found.id):
        owner = replay.study_id or replay.id
    if owner or not isinstance(found, Experiment | DriftStudy | Replay | WorkflowExecution | Calibration):
        raise BadInput(f"{name} cannot be retried" + (f" by itself. Retry {short_id(owner)}." if owner else "."))
    if assume and not isinstance(found, WorkflowExecution):
        raise BadInput(
            "An assumption applies only to a production execution, since nothing else has side effects.",
            WayOut("drop_assumption"),
        )
    if isinstance(found, DriftStudy | Replay) and found.sealed:
        raise Forbidden(f"{name} is {found.status}, so nothing is left to retry.")
    if isinstance(found, WorkflowExecution | Calibration) and found.sealed:
        anew = WayOut("replay", id=name) if isinstance(found, WorkflowExecution) else None
        raise Forbidden(f"{name} has ended as {found.status}, so nothing is left to retry.", anew)
    if isinstance(found, WorkflowExecution) and found.received:
        raise Forbidden(f"{name} ran on another machine, and can be retried only where its outbox is.")
    if assume not in (None, *get_args(Assumption)):
        raise BadInput(f"{assume!r} is no assumption.", WayOut("give_assumption"))
    if assume:
        required_reason(reason, "An assumption")
    if isinstance(found, WorkflowExecution):
        refuse_if_running(store, found, assume)


async def carry_out(
    store: Store, kind: JobKind, record_id: str, given: dict[str, Any], listener: Listener
) -> list[str]:
    """Does one job's work. Returns the reasons why work is left, where the record itself does not hold them."""
    match kind:
        case "experiment":
            await continue_experiment(store, store.get(Experiment, record_id), listener)
        case "study":
            await continue_study(store, record_id, RunOptions(**given).concurrency, listener)
        case "replay":
            await continue_replay(store, record_id, listener)
        case "retry":
            await retry_execution(store, record_id, given.get("assume"), given.get("reason"))
        case "calibration":
            if not store.get(Calibration, record_id).sealed:
                return await Calibrating(store, record_id, given, listener).run()
        case "evaluate":
            evaluators = [StoredParts(store)[key] for key in given["evaluators"]]
            return await evaluate(store, store.resolve(record_id), evaluators, RunOptions(**given["options"]), listener)
    return []


async def perform(store: Store, job: Job) -> None:
    given = store.value(job.id, "arguments") or {}
    if job.kind == "evaluate" and not given:
        raise Forbidden("The job's arguments were erased.")
    if job.kind == "retry":
        execution = store.get(WorkflowExecution, job.record_id)
        if execution.sealed:
            return
        if execution.revision != given.get("revision"):
            given = {}  # an assumption was about the step in doubt then, and another may be in doubt now
    if left := await carry_out(store, job.kind, job.record_id, given, Silent()):
        raise ModelError("\n".join([*left, CAN_CONTINUE]))
