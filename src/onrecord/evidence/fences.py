"""Ends the work in progress on what is being erased, so that nothing that was read before is written after."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from onrecord.domain.assets import Asset
from onrecord.domain.content import ContentRef
from onrecord.domain.executions import Setup, WorkflowExecution, config_hash
from onrecord.domain.experiments import ExperimentCandidate
from onrecord.domain.ids import timestamp
from onrecord.domain.jobs import Job
from onrecord.domain.replays import Replay
from onrecord.domain.values import decode, encode
from onrecord.evidence.reach import Reach, Run
from onrecord.experiments.lifecycle import WITHHELD, matching_of
from onrecord.store.assets import dataset_rows
from onrecord.store.store import Store, batches, type_of
from onrecord.store.tables.jobs import job_notes
from onrecord.store.writing import Write
from onrecord.work.board import lock_board, save_board
from onrecord.work.loop import Leftover
from onrecord.workflows.journal import Journal, Result, Summary


def fences(store: Store, reach: Reach) -> Iterator[Write]:
    """Gives the writes that end the work in progress. Its process meets a conflict, and drops its next write."""
    ended = {"finished_at": timestamp()}
    for page in batches(sorted(reach.executions)):
        for execution in store.find(WorkflowExecution, id=page, sealed=False):
            frozen = config_hash(store.get(Setup, execution.setup_id), execution.saw)
            changes = ended | {"status": "FAILED", "cause": "erased", "config_hash": frozen}
            yield Write("execution.sealed", execution.model_copy(update=changes))
    for page in batches(sorted(key for key in reach.records if type_of(key) is Replay)):
        for replay in store.find(Replay, id=page, sealed=False):
            changes = ended | {"status": "COMPLETED", "result": "not_replayable"}
            yield Write("replay.completed", replay.model_copy(update=changes))
    for one in reach.runs:
        if one.run.status in ("RUNNING", "FAILED"):  # calls may be in flight for a cancelled run too
            yield from _forestall(store, one, reach)


def withhold_quotes(connection: Connection, store: Store, experiments: set[str]) -> None:
    """Replaces the errors that the workers on these experiments have told each other, since one may quote a case."""
    for job_id in sorted(store.ids_where(Job, "active_for", experiments)):
        if (board := lock_board(connection, job_id)) is None:
            continue
        for news in board.endpoints.values():
            news.blocked = news.blocked and WITHHELD
        save_board(connection, job_id, board)
        own = job_notes.c.job_id == job_id
        notes = [Leftover(**decode(body)) for body in connection.scalars(select(job_notes.c.body).where(own))]
        connection.execute(job_notes.delete().where(own))
        for left in notes:
            left.blocks, left.example = [WITHHELD] * bool(left.blocks), left.example and WITHHELD
            connection.execute(job_notes.insert().values(job_id=job_id, body=encode(vars(left))))


def _forestall(store: Store, one: Run, reach: Reach) -> Iterator[Write]:
    """Stores a failed execution in the place of each one that would be stored only when its answer comes."""
    run, experiment = one.run, one.experiment
    sources: dict[int, str] = {}
    if experiment.origin == "backtest":
        rows = dataset_rows(store, store.get(Asset, one.dataset_id))
        sources = {case: row["id"] for case, row in enumerate(rows) if row.get("id") in reach.executions}
    if not (cases := sorted({*sources, *reach.cases.get(run.id, ())})):
        return
    setup = store.get(Setup, store.get(ExperimentCandidate, run.candidate_id).setup_id)
    matching, code = matching_of(store, run), setup.configuration.code
    for case in cases:
        begun = {execution.repeat for execution in store.find(WorkflowExecution, run_id=run.id, case_number=case)}
        if sources:
            saw = store.get(WorkflowExecution, sources[case]).saw[:2]
        else:
            place = one.dataset_id, matching.rows[case]
            saw = [ContentRef(owner=place[0], position=place[1], commitment=store.at([place])[place].commitment.hex())]
        for repeat in sorted(set(range(experiment.repeats)) - begun):
            execution = store.new(
                WorkflowExecution,
                origin=experiment.origin,
                setup_id=setup.id,
                saw=saw,
                workflow=code and code.name,
                source_execution_id=sources.get(case),
                experiment_id=experiment.id,
                run_id=run.id,
                case_number=case,
                repeat=repeat,
                started_at=timestamp(),
            )
            journal = Journal(execution, setup, Summary(of_workflow=code is not None))
            yield journal.seal(Result(cause="erased", error="The case was erased."))
