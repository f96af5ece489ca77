"""The Python API for past executions: retry, replay, drift, backtest, evaluate and review."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.domain.ids import short_id
from onrecord.domain.record import Record
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.jobs.embedded import run_here
from onrecord.operations import experiments, lifecycle
from onrecord.operations.backtests import begin_backtest
from onrecord.operations.design import Part
from onrecord.operations.evaluating import evaluate_execution, evaluate_experiment
from onrecord.operations.listing import Filters
from onrecord.operations.preflight import metrics_of
from onrecord.operations.replaying import continue_replay, new_replay, required_reason
from onrecord.operations.retrying import retry_execution
from onrecord.operations.reviews import review
from onrecord.operations.studies import cohort_of, continue_study, request_study
from onrecord.operations.views import View
from onrecord.runtime.workflows.declared import Names, listed
from onrecord.runtime.workflows.director import Assumption
from onrecord.workspace.experiments import Experiments

Evaluators = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


class Replays(Experiments):
    def retry(
        self,
        record: str,
        *,
        budget_usd: float | None = None,
        concurrency: int | None = None,
        assume: str | None = None,
        reason: str | None = None,
    ) -> View:
        """Continues an interrupted experiment, execution, replay or drift study under the same id."""
        found, changes = self.store.resolve(record), {"budget_usd": budget_usd, "concurrency": concurrency}
        self._check_retry(found, assume)
        options = self._options(**changes)
        with self.store.database.exclusive(found.id):
            if isinstance(found, Experiment):
                experiments.resume(self.store, found, changes)
                return self._continue(found)
            if isinstance(found, DriftStudy):
                raised = {} if budget_usd is None else {"budget_usd": budget_usd}
                self.store.save("study.retried", found.model_copy(update=raised))
                return self._finish(found, continue_study(self.store, found.id, options.concurrency, self.listener))
            if isinstance(found, Replay):
                return self._finish(found, continue_replay(self.store, found.id))
            return self._finish(found, retry_execution(self.store, found.id, cast(Assumption | None, assume), reason))

    def _check_retry(self, found: Record, assume: str | None) -> None:
        name, owner = short_id(found.id), getattr(found, "experiment_id", None) or getattr(found, "study_id", None)
        if replay := self.store.last(Replay, produced_execution_id=found.id):
            owner = replay.study_id or replay.id
        if owner or not isinstance(found, Experiment | DriftStudy | Replay | WorkflowExecution):
            raise BadInput(f"{name} cannot be retried" + (f" by itself. Retry {short_id(owner)}." if owner else "."))
        if assume and not isinstance(found, WorkflowExecution):
            raise BadInput("--assume applies only to a production execution, since nothing else has side effects.")
        if isinstance(found, DriftStudy | Replay) and found.sealed:
            raise Forbidden(f"{name} is COMPLETED, so nothing is left to retry.")

    def replay(
        self, execution: str, *, reason: str, playback: bool = False, evaluator: Evaluators = (), allow: Names = None
    ) -> View:
        """Runs an execution's frozen configuration again, as a new execution, and compares the two."""
        source, reason = self.store.get(WorkflowExecution, execution), required_reason(reason, "A replay")
        pins = [part.save(self.store).pin for part in self._evaluators(evaluator)]
        write = new_replay(self.store, source, reason, playback=playback, evaluators=pins, allow=listed(allow))
        [replay] = self.store.commit([write])
        with self.store.database.exclusive(replay.id):
            return self._finish(replay, continue_replay(self.store, replay.id))

    def drift(
        self,
        *executions: str,
        reason: str,
        repeats: int = 2,
        limit: int | None = None,
        allow: Names = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **filters: str | None,
    ) -> View:
        """Replays a cohort several times each, and says whether it moved by more than noise."""
        request = {"reason": required_reason(reason, "A drift study"), "allow": listed(allow)}
        options, chosen = self._options(concurrency=concurrency, budget_usd=budget_usd), Filters(**filters)
        cohort = cohort_of(self.store, executions, chosen, limit, self.listener)
        study = request_study(self.store, cohort, bool(executions), chosen, request, repeats, budget_usd)
        with self.store.database.exclusive(study.id):
            return self._finish(study, continue_study(self.store, study.id, options.concurrency, self.listener))

    def backtest(
        self,
        *executions: str,
        code: str | None = None,
        limit: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **filters: str | None,
    ) -> View:
        """Runs today's code, prompts and policies on recorded inputs and state. It recommends nothing."""
        options = self._options(concurrency=concurrency, budget_usd=budget_usd)
        cohort = cohort_of(self.store, executions, Filters(**filters), limit, self.listener)
        experiment = begin_backtest(self._parts({}), cohort, code, options)
        with self.store.database.exclusive(experiment.id):
            return self._continue(experiment)

    def evaluate(self, record: str, *, evaluator: Evaluators, budget_usd: float | None = None) -> View:
        """Scores a stored execution or experiment. If `unfinished` lists anything, the same call continues."""
        found, evaluators = self.store.resolve(record), self._evaluators(evaluator)
        if not evaluators:
            raise BadInput("Name an evaluator with --evaluator.")
        if isinstance(found, Experiment):
            own = lifecycle.state_of(self.store, found.id).options
            options = experiments.with_options(self.store, own, {"budget_usd": budget_usd})
            with self.store.database.exclusive(found.id):
                left = run_here(evaluate_experiment(self.store, found, evaluators, options, self.listener))
        elif isinstance(found, WorkflowExecution):
            left = run_here(evaluate_execution(self.store, found, evaluators, self._options(budget_usd=budget_usd)))
        else:
            raise BadInput("Only an execution (exe_…) or an experiment (exp_…) can be evaluated.")
        return self.show(found.id) | {"unfinished": left}

    def review(self, record: str, *, accept: bool, reason: str) -> View:
        """Signs off, or rejects, a leaderboard, replay or drift study."""
        return self.show(review(self.store, self.store.resolve(record), accept, reason).id)

    def _options(self, **changes: Any) -> RunOptions:
        return experiments.with_options(self.store, RunOptions(), changes)

    def _evaluators(self, given: Evaluators) -> list[Part]:
        entries = [given] if isinstance(given, str | Mapping) else given
        evaluators = [self._parts({}).evaluator(one if isinstance(one, str) else dict(one)) for one in entries]
        metrics_of(evaluators)
        return evaluators
