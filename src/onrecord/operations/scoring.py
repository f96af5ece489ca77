"""Scores sealed executions. It starts once the calls are over, so that no evaluator slows a timed call."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Case, Role
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.executions import EvaluationResult, Step, WorkflowExecution
from onrecord.domain.experiments import Criterion
from onrecord.domain.metrics import Verdict
from onrecord.domain.values import encode
from onrecord.evaluators import Evaluator, evaluator_version, load_evaluator
from onrecord.operations.design import StoredParts
from onrecord.operations.listener import Listener, Progress
from onrecord.providers import build_request
from onrecord.runtime.budget import charge_for
from onrecord.runtime.calling import Caller, Unfinished
from onrecord.runtime.concurrency import work_through
from onrecord.runtime.sealing import total_cost
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.store.writing import Write

_evaluations = TABLES[EvaluationResult]


@dataclass(frozen=True, eq=False)
class Scorer:
    asset: Asset
    evaluator: Evaluator
    version: str

    @classmethod
    def of(cls, asset: Asset) -> "Scorer":
        return cls(asset, load_evaluator(asset.spec), evaluator_version(asset.spec))


class _JudgeFailed(Exception):
    """The judge refused this case for good."""


def cases_of(parts: StoredParts, executions: Sequence[WorkflowExecution]) -> dict[str, Case]:
    """By execution. The label and question are the experiment's; the context is what the candidate had."""
    store = parts.store
    references = [ref for execution in executions for ref in (execution.saw[0], execution.judged_by) if ref]
    rows = {place: piece.value for place, piece in store.at((ref.owner, ref.position) for ref in references).items()}
    summaries = store.contents((execution.id for execution in executions), ["summary"])

    def role(name: Role, *sources: ContentRef | None) -> Any:
        for ref in filter(None, sources):
            if column := parts[ref.owner].roles.get(name):
                return (rows[ref.owner, ref.position] or {}).get(column)
        return None

    cases = {}
    for execution in executions:
        own, basis = execution.saw[0], execution.judged_by
        row, summary = rows[own.owner, own.position], summaries[execution.id][-1].value
        if row is not None and summary is not None:  # neither was erased
            cases[execution.id] = Case(
                input=row,
                output=summary["output"],
                expected=role("expected", basis or own),
                question=role("question", basis, own),
                context=role("context", own, basis),
            )
    return cases


class Scoring:
    def __init__(self, store: Store, caller: Caller, commits: GroupCommit, **marks: Any) -> None:
        """`marks` are set on each result: `retrospective`, `check_for`."""
        self.store, self.caller, self.commits, self.marks = store, caller, commits, marks
        self.parts = StoredParts(store)
        self.unfinished: dict[str, None] = {}  # why work is left, each reason once
        self.left: set[str | None] = set()  # the runs that it belongs to

    async def score_runs(self, criteria: Iterable[Criterion], totals: dict[str, int], listener: Listener) -> None:
        """`totals` has the runs to score, with how many executions succeeded in each."""
        applied = [
            (Scorer.of(self.parts[one.evaluator.id].save(self.store)), set(one.run_ids), set(one.left_out))
            for one in criteria
        ]

        def scorers_for(execution: WorkflowExecution) -> list[Scorer]:
            return [
                scorer
                for scorer, runs, left_out in applied
                if execution.run_id in runs and execution.case_number not in left_out
            ]

        if not totals:
            return
        experiment_id = next(iter(criteria)).experiment_id
        done, total = 0, sum(totals.values())
        judged = any(scorer.evaluator.models for scorer, _, _ in applied)
        succeeded = self.store.find(WorkflowExecution, experiment_id=experiment_id, status="SUCCEEDED")
        size = max(64, 4 * self.caller.options.concurrency) if judged else 256
        for page in batches((execution for execution in succeeded if execution.run_id in totals), size):
            listener.progress(Progress("Scoring", done, total, spent_usd=self.caller.budget.spent or None))
            await self.score(page, scorers_for)
            done += len(page)
        listener.progress(Progress("Scoring", done, total, spent_usd=self.caller.budget.spent or None))

    async def score(
        self,
        executions: Sequence[WorkflowExecution],
        scorers_for: Callable[[WorkflowExecution], list[Scorer]],
    ) -> None:
        """Skips what is scored already."""
        these = self.store.where(
            _evaluations,
            execution_id=[one.id for one in executions],
            check_for=self.marks.get("check_for", ""),
        )
        have = {
            tuple(row) for row in self.store.rows(select(*_evaluations.c["execution_id", "evaluator_id"]).where(*these))
        }
        todo = [
            (one, scorer) for one in executions for scorer in scorers_for(one) if (one.id, scorer.asset.id) not in have
        ]
        cases = cases_of(self.parts, list({one.id: one for one, _ in todo}.values()))
        todo = [(one, scorer) for one, scorer in todo if one.id in cases]

        writes = []
        for scorer in dict.fromkeys(scorer for _, scorer in todo if not scorer.evaluator.models):
            for batch in batches((one for one, its in todo if its is scorer), 64):
                verdicts = await scorer.evaluator.score([cases[one.id] for one in batch], _no_model)
                writes += [self._write(one, scorer, verdict, []) for one, verdict in zip(batch, verdicts, strict=True)]
        await self.commits.commit_all(writes)

        async def judge(job: tuple[WorkflowExecution, Scorer]) -> None:
            await self._judge(*job, cases[job[0].id])

        if judged := [job for job in todo if job[1].evaluator.models]:
            await work_through(judged, judge, self.caller.options.concurrency)

    async def _judge(self, execution: WorkflowExecution, scorer: Scorer, case: Case) -> None:
        steps: list[Step] = []

        async def call_model(model: Model, messages: list[Message]) -> str:
            steps.append(await self.caller.call(model, encode(build_request(model, messages, model.params)), []))
            if steps[-1].cause:
                raise _JudgeFailed(steps[-1].error)
            return steps[-1].text or ""

        try:
            [verdict] = await scorer.evaluator.score([case], call_model)
        except _JudgeFailed as failure:
            unscored: dict[str, float | None] = {metric.name: None for metric in scorer.evaluator.metrics}
            verdict = Verdict(unscored, f"The judge gave no answer: {failure}")
        except Unfinished as stop:
            if len(self.unfinished) < 3:
                self.unfinished[f"The judge of {scorer.asset.name} could not finish. {stop}"] = None
            self.left.add(execution.run_id)
            return
        await self.commits.commit(self._write(execution, scorer, verdict, steps))

    def _write(self, execution: WorkflowExecution, scorer: Scorer, verdict: Verdict, steps: list[Step]) -> Write:
        result = self.store.new(
            EvaluationResult,
            execution_id=execution.id,
            experiment_id=execution.experiment_id,
            evaluator_id=scorer.asset.id,
            evaluator_name=scorer.evaluator.name,
            evaluator_type=scorer.asset.spec["type"],
            evaluator_version=scorer.version,
            metrics=list(scorer.evaluator.metrics),
            scores=verdict.scores,
            cost_usd=total_cost(steps),
            spent_usd=math.fsum(map(charge_for, steps)),
            **self.marks,
        )
        pieces = [Content.of("step", step.stored()) for step in steps]
        if verdict.reason or verdict.details:
            pieces.append(Content.of("verdict", {"reason": verdict.reason, "details": verdict.details}))
        return Write("evaluation.created", result, pieces)


async def _no_model(model: Model, messages: list[Message]) -> str:
    raise TypeError("An evaluator that calls a model must list it in `models`.")
