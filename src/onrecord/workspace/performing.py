"""What each kind of job does. Each can be done again, and then finds what is left."""

from typing import Any

from onrecord.assets.design import StoredParts
from onrecord.domain.errors import Forbidden, ModelError
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.domain.jobs import Job, JobKind
from onrecord.experiments.evaluating import evaluate
from onrecord.experiments.running import continue_experiment
from onrecord.replays.replaying import continue_replay
from onrecord.replays.retrying import retry_execution
from onrecord.replays.studies import continue_study
from onrecord.store.store import Store
from onrecord.work.listener import Listener


class Silent(Listener):
    """Notices may quote content, which has no place in a server's log."""

    def notice(self, text: str) -> None:
        pass

    def warning(self, text: str) -> None:
        pass


async def carry_out(
    store: Store, kind: JobKind, record_id: str, given: dict[str, Any], listener: Listener
) -> list[str]:
    """Gives the reasons why work is left, where the record itself does not."""
    match kind:
        case "experiment":
            await continue_experiment(store, store.get(Experiment, record_id), listener)
        case "study":
            await continue_study(store, record_id, RunOptions(**given).concurrency, listener)
        case "replay":
            await continue_replay(store, record_id)
        case "retry":
            await retry_execution(store, record_id, given.get("assume"), given.get("reason"))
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
        raise ModelError("\n".join([*left, "The same request continues it."]))
