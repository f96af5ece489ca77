"""Scores labelled answers with an evaluator, keeping each verdict as it comes, and says how well the two agree."""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from onrecord.analysis.calibration import CALIBRATION_REVISION, FEWEST_OF_A_KIND, agreement, disagreements
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration, LabelCounts
from onrecord.domain.calls import Message, Model
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden, suggestion
from onrecord.domain.executions import Step
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.metrics import Verdict
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import decode, encode, subjects_in
from onrecord.evaluators import Unscorable, evaluator_version, load_evaluator
from onrecord.operations.design import Part
from onrecord.operations.experiments.actions import with_options
from onrecord.operations.experiments.preflight import check_models
from onrecord.operations.experiments.running import working
from onrecord.operations.listener import Listener, Progress
from onrecord.operations.scoring.answers import Answer
from onrecord.operations.scoring.labelled import Labelled
from onrecord.operations.scoring.scorers import Scorer
from onrecord.operations.views.calibrations import verdicts_of
from onrecord.providers import build_request
from onrecord.runtime.calling import Blocked, Caller, Unfinished
from onrecord.runtime.concurrency import work_through
from onrecord.runtime.journal import total_cost
from onrecord.store.store import Store, batches

_WORST_KEPT = 20
_Row = tuple[int, Answer]


def begin_calibration(
    store: Store, labelled: Labelled, evaluator: Part, metric: str | None, options: RunOptions
) -> Calibration:
    """Stores nothing until all that can be checked has passed."""
    loaded = load_evaluator(evaluator.spec)
    names, needs = [one.name for one in loaded.metrics], loaded.needs
    if metric is not None and metric not in names:
        raise BadInput(f"The evaluator {evaluator.name} has no metric {metric!r}. {suggestion(metric, names)}")
    if not (labels := [labelled.labels[row] for row, _ in labelled.answers(store, needs)]):
        role = next((role for role in sorted(needs) if role not in labelled.dataset.roles), min(needs))
        raise BadInput(
            f"The evaluator {evaluator.name} needs `{role}`, and no labelled row has it. Say which column it is with "
            f"--{role} COLUMN. The columns are {', '.join(labelled.dataset.spec['columns'][:20])}."
        )
    if min(good := labels.count(True), bad := labels.count(False)) < FEWEST_OF_A_KIND:
        raise BadInput(
            f"The labels in {labelled.label!r} mark {good:,} good and {bad:,} bad answers, and a calibration takes "
            f"at least {FEWEST_OF_A_KIND} of each. Label more rows."
        )
    check_models(list(loaded.models), options.budget_usd)
    metric_number = 0 if metric is None else names.index(metric)
    calibration = store.new(
        Calibration,
        evaluator=evaluator.save(store).pin,
        evaluator_type=evaluator.spec["type"],
        evaluator_version=evaluator_version(evaluator.spec),
        metric=loaded.metrics[metric_number],
        metric_number=metric_number,
        dataset=labelled.dataset.save(store).pin,
        output_column=labelled.output,
        label_column=labelled.label,
        positive=labelled.positive,
        options=options,
        cost_usd=0.0 if loaded.models else None,
    )
    return store.save("calibration.started", calibration)


class Calibrating:
    """One go at the rows that have no verdict yet. Hold the calibration's lock, which keeps an erasure out."""

    def __init__(self, store: Store, calibration_id: str, changes: dict[str, Any], listener: Listener) -> None:
        self.store, self.listener, self._secrets = store, listener, secret_values(os.environ)
        self.record = record = store.get(Calibration, calibration_id)
        if record.sealed:
            raise Forbidden(f"{short_id(record.id)} has ended as {record.status}, so nothing is left to retry.")
        self.options = with_options(store, record.options, changes)
        self.scorer, dataset = Scorer.of(store.get(Asset, record.evaluator.id)), store.get(Asset, record.dataset.id)
        self.labelled = Labelled.of(store, Part.of(dataset), record.output_column, record.label_column, record.positive)
        check_models(list(self.scorer.evaluator.models), self.options.budget_usd)
        if self.options != record.options:
            self._save("calibration.retried", options=self.options)
        self._done, self._total = {one.row for one in verdicts_of(store, record)}, sum(1 for _ in self._rows())
        self._stop: Unfinished | None = None

    async def run(self) -> list[str]:
        """Gives the reason why work is left, if any is."""
        left = (row for row in self._rows() if row[0] not in self._done)
        async with working(self.store, self.options, self.record.known_spend_usd) as (caller, _):
            if self.scorer.evaluator.models:  # one case at a time, so that each keeps its own calls
                unblocked = takewhile(lambda _: not isinstance(self._stop, Blocked), left)
                await work_through(unblocked, lambda row: self._score([row], caller), self.options.concurrency)
            else:
                for page in batches(left):
                    await self._score(page, caller)
        if self._stop:
            return [f"The judge could not finish. {self._stop}"]
        self._conclude()
        return []

    def _rows(self) -> Iterator[_Row]:
        return self.labelled.answers(self.store, self.scorer.evaluator.needs)

    def _save(self, event: str, pieces: Sequence[Content] = (), **changes: Any) -> None:
        self.record = self.store.save(event, self.record.model_copy(update=changes), pieces)

    async def _score(self, rows: list[_Row], caller: Caller) -> None:
        steps: list[Step] = []

        async def call_model(model: Model, messages: list[Message]) -> str:
            steps.append(await caller.ask(model, encode(build_request(model, messages, model.params))))
            if steps[-1].cause:
                raise Unscorable(f"The judge gave no answer: {steps[-1].error}")
            return steps[-1].text or ""

        try:
            verdicts = await self.scorer.evaluator.score([self.scorer.case(answer) for _, answer in rows], call_model)
        except Unscorable as refusal:
            verdicts = [self.scorer.unscored(str(refusal)) for _ in rows]
        except Unfinished as stop:
            self._stop = self._stop if isinstance(self._stop, Blocked) else stop
            return
        so_far, cost = self.record.cost_usd, total_cost(steps) if steps else 0.0
        self._save(
            "calibration.scored",
            [self._piece(row, verdict, steps) for row, verdict in zip(rows, verdicts, strict=True)],
            cost_usd=None if so_far is None or cost is None else so_far + cost,
            known_spend_usd=caller.budget.spent,
        )
        self._done.update(number for number, _ in rows)
        self.listener.progress(Progress("Scoring", len(self._done), self._total, 0, caller.budget.spent or None))

    def _piece(self, row: _Row, verdict: Verdict, steps: list[Step]) -> Content:
        number, answer = row
        subjects = subjects_in(answer.case.input.get(self.labelled.dataset.roles.get("subject", "")))
        words = decode(redact(encode({"reason": verdict.reason, "details": verdict.details}).decode(), self._secrets))
        good, score = self.labelled.labels[number], verdict.scores[self.record.metric.name]
        value = {"row": number, "subjects": subjects, "good": good, "score": score, **words}
        value["steps"] = [step.stored() for step in steps]
        return Content.of("verdict", value, [("subject", one) for one in subjects])

    def _conclude(self) -> None:
        verdicts, labels, metric = verdicts_of(self.store, self.record), self.labelled.labels, self.record.metric
        scored = [one for one in verdicts if one.score is not None]
        scores, is_good = np.array([one.score for one in scored], float), np.array([one.good for one in scored], bool)
        counts = LabelCounts(
            rows=len(labels),
            blank_label=labels.count(None),
            left_out=len(labels) - labels.count(None) - len(verdicts),
            unscored=len(verdicts) - len(scored),
            scored=len(scored),
            good=int(is_good.sum()),
            bad=int((~is_good).sum()),
        )
        ended: dict[str, Any] = {
            "finished_at": timestamp(),
            "analysis_revision": CALIBRATION_REVISION,
            "counts": counts,
            "first_unscored": next((one.position for one in verdicts if one.score is None), None),
        }
        if min(counts.good, counts.bad) < FEWEST_OF_A_KIND:
            self._save("calibration.failed", status="FAILED", **ended)
            return
        found = agreement(scores, is_good, metric)
        wrong = disagreements(scores, is_good, metric, found.threshold)
        ended |= {"agreement": found, "disagreements": len(wrong)}
        worst = [scored[index].position for index in wrong[:_WORST_KEPT]]
        self._save("calibration.completed", status="COMPLETED", worst=worst, **ended)
