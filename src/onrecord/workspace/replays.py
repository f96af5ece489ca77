"""The Python API for past executions: retry, replay, drift, backtest, evaluate and review."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from onrecord.assets.design import Part
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.domain.filters import Filters
from onrecord.domain.ids import short_id
from onrecord.domain.record import Record, required_reason
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.views import View
from onrecord.experiments import actions, lifecycle
from onrecord.experiments.backtests import begin_backtest
from onrecord.experiments.evaluating import check_evaluation
from onrecord.replays.replaying import new_replay
from onrecord.replays.reviews import review
from onrecord.replays.studies import cohort_of, request_study
from onrecord.scoring.preflight import metrics_of
from onrecord.work.options import with_options
from onrecord.workflows.declared import Names, listed
from onrecord.workflows.unsettled import Assumption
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
        self._check_retry(found, assume, reason)
        options = self._options(**changes)
        if isinstance(found, Experiment):
            return self._work("experiment", found, lambda: actions.resume(self.store, found, changes))
        if isinstance(found, DriftStudy):
            raised = found.model_copy(update={} if budget_usd is None else {"budget_usd": budget_usd})
            return self._work(
                "study", found, lambda: self.store.save("study.retried", raised), concurrency=options.concurrency
            )
        if isinstance(found, Replay):
            return self._work("replay", found)
        return self._work("retry", found, assume=assume, reason=reason, revision=found.revision)

    def _check_retry(self, found: Record, assume: str | None, reason: str | None) -> None:
        name, owner = short_id(found.id), getattr(found, "experiment_id", None) or getattr(found, "study_id", None)
        if replay := self.store.last(Replay, produced_execution_id=found.id):
            owner = replay.study_id or replay.id
        if owner or not isinstance(found, Experiment | DriftStudy | Replay | WorkflowExecution):
            raise BadInput(f"{name} cannot be retried" + (f" by itself. Retry {short_id(owner)}." if owner else "."))
        if assume and not isinstance(found, WorkflowExecution):
            raise BadInput("--assume applies only to a production execution, since nothing else has side effects.")
        if isinstance(found, DriftStudy | Replay) and found.sealed:
            raise Forbidden(f"{name} is COMPLETED, so nothing is left to retry.")
        if isinstance(found, WorkflowExecution) and found.sealed:
            raise Forbidden(
                f"{name} has ended as {found.status}, so nothing is left to retry. `onrecord replay` runs it anew."
            )
        if assume not in (None, *get_args(Assumption)):
            raise BadInput("--assume takes done or not-done.")
        if assume:
            required_reason(reason, "An assumption")

    def replay(
        self, execution: str, *, reason: str, playback: bool = False, evaluator: Evaluators = (), allow: Names = None
    ) -> View:
        """Runs an execution's frozen configuration again, as a new execution, and compares the two."""
        source, reason = self.store.get(WorkflowExecution, execution), required_reason(reason, "A replay")
        allowed = self._allowed(allow)
        pins = [part.save(self.store).pin for part in self._evaluators(evaluator)]
        write = new_replay(self.store, source, reason, playback=playback, evaluators=pins, allow=allowed)
        [replay] = self.store.commit([write])
        return self._work("replay", replay)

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
        request = {"reason": required_reason(reason, "A drift study"), "allow": self._allowed(allow)}
        options, chosen = self._options(concurrency=concurrency, budget_usd=budget_usd), Filters(**filters)
        cohort = cohort_of(self.store, executions, chosen, limit, self.listener)
        study = request_study(self.store, cohort, bool(executions), chosen, request, repeats, budget_usd)
        return self._work("study", study, concurrency=options.concurrency)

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
        if self.remote and code is not None:
            raise BadInput("Code cannot be named here. Run `onrecord backtest --code` where the code is.")
        options = self._options(concurrency=concurrency, budget_usd=budget_usd)
        cohort = cohort_of(self.store, executions, Filters(**filters), limit, self.listener)
        parts = self._parts({})
        parts.folder = Path()  # without `code` it reads only where this machine's own applications were recorded
        return self._work("experiment", begin_backtest(parts, cohort, code, options))

    def evaluate(self, record: str, *, evaluator: Evaluators, budget_usd: float | None = None) -> View:
        """Scores a stored execution or experiment. If `unfinished` lists anything, the same call continues."""
        found, evaluators = self.store.resolve(record), self._evaluators(evaluator)
        if not evaluators:
            raise BadInput("Name an evaluator with --evaluator.")
        own = lifecycle.state_of(self.store, found.id).options if isinstance(found, Experiment) else RunOptions()
        options = with_options(self.store, own, {"budget_usd": budget_usd})
        check_evaluation(self.store, found, evaluators, options)
        stored = [part.save(self.store).id for part in evaluators]
        return self._work("evaluate", found, evaluators=stored, options=options.model_dump())

    def review(self, record: str, *, accept: bool, reason: str) -> View:
        """Signs off, or rejects, a leaderboard, replay or drift study."""
        return self.show(review(self.store, self.store.resolve(record), accept, reason).id)

    def _allowed(self, allow: Names) -> list[str]:
        if self.remote and allow:
            raise BadInput("A host or path cannot be allowed from here. Declare it with `allow=` on the workflow.")
        return listed(allow)

    def _options(self, **changes: Any) -> RunOptions:
        return with_options(self.store, RunOptions(), changes)

    def _evaluators(self, given: Evaluators) -> list[Part]:
        entries = [given] if isinstance(given, str | Mapping) else given
        evaluators = [self._parts({}).evaluator(one if isinstance(one, str) else dict(one)) for one in entries]
        metrics_of(evaluators)
        return evaluators
