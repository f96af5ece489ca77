"""Scores sealed executions. It starts once the calls are over, so that no evaluator slows a timed call."""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import func, select

from onrecord.assets.design import StoredParts
from onrecord.domain.assets import Asset
from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Case
from onrecord.domain.content import Content
from onrecord.domain.errors import Forbidden
from onrecord.domain.executions import EvaluationResult, Step, WorkflowExecution
from onrecord.domain.experiments import Criterion
from onrecord.domain.metrics import Verdict
from onrecord.domain.replays import DECISION
from onrecord.domain.secrets import redact
from onrecord.domain.values import encode
from onrecord.evaluators import Evaluator, evaluator_version, load_evaluator
from onrecord.evaluators.catalog import BUILT_IN
from onrecord.evaluators.reading import with_thinking_noted
from onrecord.executions.recorded import steps_in
from onrecord.providers import build_request
from onrecord.providers.budget import charge_for
from onrecord.providers.calling import Caller
from onrecord.providers.routing import route
from onrecord.scoring.answers import Answer, answers_of, case_steps
from onrecord.scoring.classes import CLASSIFICATION
from onrecord.scoring.received_evaluators import load_received
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.store.writing import Write
from onrecord.work.listener import Listener, Progress
from onrecord.work.loop import Loop, Task
from onrecord.workflows.journal import total_cost

_evaluations = TABLES[EvaluationResult]


@dataclass(frozen=True, eq=False)
class Scorer:
    asset: Asset
    evaluator: Evaluator
    version: str

    @classmethod
    def of(cls, asset: Asset) -> "Scorer":
        if asset.received:
            raise Forbidden(f"The evaluator {asset.pin} came with a recording, and serves only replays of those.")
        return cls(asset, load_evaluator(asset.spec), evaluator_version(asset.spec))

    @classmethod
    def of_received(cls, store: Store, asset: Asset) -> "Scorer":
        return cls(asset, load_received(store, asset), evaluator_version(asset.spec))

    @property
    def type(self) -> str:
        return str(self.asset.spec["type"])

    @property
    def instant(self) -> bool:
        """Tells whether the evaluator needs no model and none of the user's code."""
        return type(self.evaluator).score is Evaluator.score and self.asset.spec.get("method") != "model"

    def applies_to(self, answer: Answer) -> bool:
        return self.type != DECISION or answer.decision_expected is not None

    def case(self, answer: Answer) -> Case:
        case = answer.case
        if self.type == DECISION:
            case = Case(case.input, answer.decision, answer.decision_expected, case.question)
        elif self.type == CLASSIFICATION and answer.decision not in (None, case.output):
            case = replace(case, output=answer.decision, response=answer.decision)
        return replace(case, steps=case_steps(answer.steps)) if answer.steps and self.reads_steps(case) else case

    def reads_steps(self, case: Case) -> bool:
        return self.type not in BUILT_IN or self.evaluator.reads_steps(case)

    def lacks(self, answer: Answer) -> Verdict | None:
        """Returns an unscored verdict if a role that the evaluator needs is blank, as it may be outside experiments."""
        if blank := sorted(
            role for role in self.evaluator.needs if self.evaluator.finds_blank(getattr(answer.case, role))
        ):
            return self.unscored(
                f"The execution has no `{blank[0]}`, as an argument, a column or a field of its output."
            )
        return None

    def unscored(self, reason: str) -> Verdict:
        return Verdict({metric.name: None for metric in self.evaluator.metrics}, reason)

    async def score_locally(self, cases: Sequence[Case]) -> Sequence[Verdict]:
        return list(map(with_thinking_noted, cases, await self.evaluator.score(cases, _no_model)))

    def score_now(self, answer: Answer) -> Verdict:
        case = self.case(answer)
        return self.lacks(answer) or with_thinking_noted(case, next(self.evaluator.evaluate_batch([case])))


def evaluation_write(
    store: Store,
    execution: WorkflowExecution,
    scorer: Scorer,
    verdict: Verdict,
    steps: list[Step],
    secrets: Sequence[str],
    **marks: Any,
) -> Write:
    result = store.new(
        EvaluationResult,
        execution_id=execution.id,
        experiment_id=execution.experiment_id,
        evaluator_id=scorer.asset.id,
        evaluator_name=scorer.evaluator.name,
        evaluator_type=scorer.type,
        evaluator_version=scorer.version,
        metrics=list(scorer.evaluator.metrics),
        scores=verdict.scores,
        given_class=verdict.given_class,
        cost_usd=total_cost(steps),
        spent_usd=math.fsum(map(charge_for, steps)),
        **marks,
    )
    pieces = [Content.of("step", step.stored()) for step in steps]
    if verdict.reason or verdict.details:
        said = encode({"reason": verdict.reason, "details": verdict.details}).decode()
        pieces.append(Content.of_bytes("verdict", redact(said, secrets).encode()))
    return Write("evaluation.created", result, pieces)


class _JudgeFailed(Exception):
    """The judge refused this case for good."""


def judging(
    name: str,
    store: Store,
    caller: Caller,
    scorer: Scorer,
    case: Case,
    keep: Callable[[Verdict, list[Step]], Awaitable[None]],
) -> Task:
    """Returns the task of asking a judge about a case. It hands the verdict and the judge's calls to `keep`."""
    steps: list[Step] = []

    async def call_model(model: Model, messages: list[Message]) -> str:
        params = model.params
        if scorer.asset.received:
            model = route(store, model, encode({**params, "model": model.model}))
        steps.append(await caller.ask(model, encode(build_request(model, messages, params))))
        if steps[-1].cause:
            raise _JudgeFailed(steps[-1].error)
        return steps[-1].text or ""

    async def attempt() -> None:
        steps.clear()
        try:
            [verdict] = await scorer.evaluator.score([case], call_model)
        except _JudgeFailed as failure:
            verdict = scorer.unscored(f"The judge gave no answer: {failure}")
        if None in verdict.scores.values() and steps and steps[-1].cut_off and not steps[-1].cause:
            verdict = replace(verdict, reason=f"The judge's reply hit its token limit, so raise that. {verdict.reason}")
        await keep(with_thinking_noted(case, verdict), steps)

    return Task(name, attempt, lambda stop: keep(scorer.unscored(str(stop)), [*steps, stop.step]), scorer)


class Scoring:
    def __init__(
        self, store: Store, caller: Caller, commits: GroupCommit, suspects: Collection[str] = (), **marks: Any
    ) -> None:
        """`marks` are set on each result: `retrospective`, `check_for`."""
        self.store, self.caller, self.commits, self.marks = store, caller, commits, marks
        self.parts, self.secrets = StoredParts(store), caller.secrets
        self.loop = Loop(caller, suspects)
        self._awaited: dict[str, str | None] = {}  # the verdicts that judges have yet to give, with their runs
        self.planned = False  # criteria have already said which cases are left out

    @property
    def unfinished(self) -> list[str]:
        """Says why work is left."""
        return [f"The judge could not finish. {reason}" for reason in self.loop.left.reasons("of its verdicts")]

    @property
    def unfinished_runs(self) -> set[str | None]:
        return set(self._awaited.values())

    async def score_runs(self, criteria: Sequence[Criterion], totals: dict[str, int], listener: Listener) -> None:
        """Scores the runs in `totals`, which says how many executions succeeded in each."""
        if not totals or not criteria:
            return
        self.planned = True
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

        done, total = 0, sum(totals.values())
        has_judge = any(scorer.evaluator.models for scorer, _, _ in applied)
        wanted = list({one.evaluator.id for one in criteria})
        _, *own = self.store.where(  # the execution settles the tenant, and without it an index has the answer
            _evaluations, execution_id=TABLES[WorkflowExecution].c.id, evaluator_id=wanted, check_for=""
        )
        lacking = select(func.count()).where(*own).scalar_subquery() < len(wanted)
        succeeded = self.store.find(
            WorkflowExecution, lacking, experiment_id=criteria[0].experiment_id, status="SUCCEEDED"
        )
        size = max(64, 4 * self.caller.options.concurrency) if has_judge else 256
        for page in batches((execution for execution in succeeded if execution.run_id in totals), size):
            listener.progress(Progress("Scoring", done, total, spent_usd=self.caller.budget.spent or None))
            await self.score(page, scorers_for)
            done += len(page)
        listener.progress(Progress("Scoring", total, total, spent_usd=self.caller.budget.spent or None))

    async def score(
        self,
        executions: Sequence[WorkflowExecution],
        scorers_for: Callable[[WorkflowExecution], list[Scorer]],
        output: str | None = None,
    ) -> None:
        """Scores the executions, skipping what is scored already. With `output`, that stands in for their own."""
        among = {"execution_id": [one.id for one in executions], "check_for": [self.marks.get("check_for", "")]}
        these, values = self.store.where_as_sql(among)
        have = set(self.store.fetch(f"SELECT execution_id, evaluator_id FROM evaluations WHERE {these}", values))
        todo = [(one, its) for one in executions for its in scorers_for(one) if (one.id, its.asset.id) not in have]
        answers = answers_of(self.parts, list({one.id: one for one, _ in todo}.values()))
        if output is not None:
            answers = {
                key: replace(one, case=replace(one.case, output=output, response=None)) for key, one in answers.items()
            }
        with_steps = {one.id for one, its in todo if one.id in answers and its.reads_steps(answers[one.id].case)}
        for key, pieces in self.store.contents(with_steps, ["step"]).items():
            answers[key] = replace(answers[key], steps=steps_in(pieces))

        writes: list[Write] = []
        jobs: dict[Scorer, list[tuple[WorkflowExecution, Case]]] = {}
        for one, scorer in todo:
            answer, planned = answers.get(one.id), self.planned and one.origin == "experiment"
            if answer is None or not (planned or scorer.applies_to(answer)):
                continue
            if not planned and (verdict := scorer.lacks(answer)):
                writes.append(self._write(one, scorer, verdict, []))
            else:
                jobs.setdefault(scorer, []).append((one, scorer.case(answer)))
        for scorer in [scorer for scorer in jobs if not scorer.evaluator.models]:
            for batch in batches(jobs.pop(scorer), 64):
                verdicts = await scorer.score_locally([case for _, case in batch])
                writes += [self._write(one, scorer, said, []) for (one, _), said in zip(batch, verdicts, strict=True)]
        await self.commits.commit_all(writes)
        judgements = [self._judgement(one, scorer, case) for scorer, cases in jobs.items() for one, case in cases]
        if judgements:
            await self.loop.work_through(judgements, self.caller.options.concurrency)

    def _judgement(self, execution: WorkflowExecution, scorer: Scorer, case: Case) -> Task:
        name = f"{scorer.asset.pin} on {execution.id}"
        self._awaited[name] = execution.run_id

        async def keep(verdict: Verdict, steps: list[Step]) -> None:
            await self.commits.commit(self._write(execution, scorer, verdict, steps))
            del self._awaited[name]

        return judging(name, self.store, self.caller, scorer, case, keep)

    def _write(self, execution: WorkflowExecution, scorer: Scorer, verdict: Verdict, steps: list[Step]) -> Write:
        return evaluation_write(self.store, execution, scorer, verdict, steps, self.secrets, **self.marks)


async def _no_model(model: Model, messages: list[Message]) -> str:
    raise TypeError("An evaluator that calls a model must list it in `models`.")
