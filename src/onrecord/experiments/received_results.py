"""Rebuilds the executions of an experiment that ran on the sender's machine, as a recording's are rebuilt."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.deliveries import Receipt
from onrecord.domain.errors import BadInput, Conflict
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment
from onrecord.domain.field_paths import cell_at
from onrecord.domain.identity import case_ids
from onrecord.domain.sent_experiments import SentResult
from onrecord.domain.values import as_text, decode, encode, is_blank, printable, subjects_in
from onrecord.experiments.lifecycle import matching_of, runs_of
from onrecord.experiments.planning import Matching
from onrecord.experiments.receiving import require_open
from onrecord.intake.erased_subjects import ErasedSubjects
from onrecord.intake.received_content import check_times, step_from, summary_from
from onrecord.intake.receiving import NeedsArtifacts, is_of_erased, score_writes, see
from onrecord.store.assets import roles_of
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.workflows.adapters import result_of
from onrecord.workflows.journal import Journal, Result, Summary


def receive_results(store: Store, experiment: Experiment, results: Sequence[SentResult]) -> list[Receipt]:
    """Stores each execution with its scores, or not at all. A case that the run has already counts as stored."""
    require_open(store, experiment)
    criteria, erased = list(store.find(Criterion, experiment_id=experiment.id)), ErasedSubjects(store)
    runs = {
        candidate.name: _Run(store, experiment, run, store.get(Setup, candidate.setup_id), criteria, erased)
        for candidate, run in runs_of(store, experiment.id)
    }
    receipts, writes = [], []
    for sent in results:
        try:
            if sent.candidate not in runs:
                raise BadInput("It is of a candidate that the experiment does not have.")
            writes.append(runs[sent.candidate].writes_for(sent))
            receipts.append(Receipt(id=sent.id, result="stored"))
        except NeedsArtifacts as needs:
            receipts.append(Receipt(id=sent.id, result="needs_artifacts", artifacts=list(needs.args)))
        except BadInput as error:
            receipts.append(Receipt(id=sent.id, result="rejected", detail=printable(error.for_the_record())))
    try:
        erased.commit([write for some in writes for write in some])
    except Conflict:  # a case came twice, or an erasure has just taken its place
        for some in writes:
            with suppress(Conflict):
                erased.commit(some)
    return receipts


@dataclass
class _Run:
    store: Store
    experiment: Experiment
    run: EvaluationRun
    setup: Setup
    criteria: list[Criterion]
    erased: ErasedSubjects

    @cached_property
    def matching(self) -> Matching:
        return matching_of(self.store, self.run)

    @cached_property
    def dataset(self) -> Asset:
        return self.store.get(Asset, (self.setup.configuration.dataset or self.experiment.dataset).id)

    @cached_property
    def applied(self) -> dict[str, tuple[Criterion, set[int]]]:
        """Holds the run's criteria with the cases that each leaves out, by evaluator."""
        return {one.evaluator.id: (one, set(one.left_out)) for one in self.criteria if self.run.id in one.run_ids}

    def writes_for(self, sent: SentResult) -> list[Write]:
        if sent.case >= self.run.cases or sent.repeat >= self.experiment.repeats:
            raise BadInput("It is of a case or repeat that the run does not have.")
        if self.store.last(WorkflowExecution, run_id=self.run.id, case_number=sent.case, repeat=sent.repeat):
            return []
        if self.run.sealed:
            raise BadInput("Its run has ended.")
        check_times("Its start or end", sent.started_at, sent.finished_at)
        own, label = (self.dataset.id, self.matching.rows[sent.case]), self.matching.basis_rows[sent.case]
        places = [*dict.fromkeys([own, own if label is None else (self.experiment.dataset.id, label)])]
        rows = self.store.at(places)
        refs = [ContentRef(owner=at[0], position=at[1], commitment=rows[at].commitment.hex()) for at in places]
        journal = self._journal(sent, refs)
        # Nothing that was made from an erased case, or about an erased subject, may come back.
        if rows[own].erased or sent.cause == "erased" or is_of_erased(self.erased, self.experiment.created_at, sent):
            return [journal.seal(Result(cause="erased", error="The case was erased."))]
        sealing = journal.seal(self._rebuild(journal, sent, rows[own]))
        return [sealing, *self._scores(cast(WorkflowExecution, sealing.record), sent)]

    def _journal(self, sent: SentResult, refs: list[ContentRef]) -> Journal:
        code = self.setup.configuration.code
        execution = self.store.new(
            WorkflowExecution,
            origin="experiment",
            received=True,
            setup_id=self.setup.id,
            saw=refs[:1],
            judged_by=refs[1] if refs[1:] else None,
            workflow=code.name if code else None,
            experiment_id=self.experiment.id,
            run_id=self.run.id,
            case_number=sent.case,
            repeat=sent.repeat,
            started_at=sent.started_at,
        )
        journal = Journal(execution, self.setup, Summary(of_workflow=code is not None))
        journal.changes["finished_at"] = sent.finished_at
        return journal

    def _rebuild(self, journal: Journal, sent: SentResult, row: Content) -> Result:
        """Fills the journal, and returns the result. The case's id and subjects come from the server's own row."""
        said, frozen, case = summary_from(sent.summary), self.setup.configuration, row.value
        subjects = subjects_in(case.get(roles["subject"])) if "subject" in (roles := roles_of(self.dataset)) else []
        # Without an id column, only the whole dataset tells which occurrence of its question a case is.
        case_id, claimed = next(case_ids([case], roles)), as_text(decode(sent.summary).get("case_id"))
        is_repeated = "id" not in roles and re.fullmatch(f"{case_id}-[0-9]{{1,7}}", claimed)
        journal.summary.case_id = claimed if is_repeated else case_id
        journal.summary.subjects, journal.summary.attempts = [*dict.fromkeys(subjects + said.subjects)], said.attempts
        for kind, notes in (("lacking", sent.lacking), ("strays", sent.strays), ("obstacles", sent.obstacles)):
            for note in notes:
                journal.note(kind, note)
        slots = [slot for slot, _ in sent.saw]
        if slots[:1] != ["start"] * bool(frozen.code) or {*slots[1:]} & {"input", "start"}:
            raise BadInput("Only a workflow sees more than its case: its start, and then what it read.")
        see(self.store, journal, sent.saw)
        steps = [journal.step(step_from(text)) for text in sent.steps]
        if frozen.adapter == "prompt":
            if not steps or any(step.kind != "model" for step in steps):
                raise BadInput("A prompt's execution consists of its model call.")
            return result_of(steps[-1])
        if frozen.column is not None:
            journal.note("lacking", "Its answer stood in a column, so there is nothing to run again.")
            answer = None if is_blank(cell := cell_at(case, frozen.column)) else cell
            if steps or encode(said.output) != encode(answer) or (answer is None) != bool(sent.cause):
                raise BadInput(f"Its answer is not the one in the column {frozen.column!r}.")
        return Result(said.output, sent.cause, said.error, sent.latency_ms, said.decision)

    def _scores(self, execution: WorkflowExecution, sent: SentResult) -> list[Write]:
        evaluators = [self.store.get(Asset, pin.id) for pin in self.setup.evaluators]
        writes = score_writes(self.store, execution.id, evaluators, sent.scores)
        for write in writes:
            result = cast(EvaluationResult, write.record)
            criterion, left_out = self.applied[result.evaluator_id]
            if execution.cause or sent.case in left_out or result.metrics != criterion.metrics:
                raise BadInput(f"The experiment asks for no such score of {result.evaluator_name}.")
        of_experiment = {"experiment_id": self.experiment.id}
        return [replace(write, record=write.record.model_copy(update=of_experiment)) for write in writes]
