"""Scores labelled answers with an evaluator, keeping each verdict as it comes, and says how well the two agree."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from onrecord.analysis.calibration import CALIBRATION_REVISION, FEWEST_OF_A_KIND, agreement, disagreements
from onrecord.assets.design import Part
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration, LabelCounts
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden, suggestion
from onrecord.domain.executions import Step
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.metrics import Verdict
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import decode, encode, is_blank, subjects_in
from onrecord.evaluators import evaluator_version, load_evaluator
from onrecord.providers.budget import Spent, payee_of
from onrecord.providers.calling import Blocked, Caller, target_of
from onrecord.scoring.labelled import Labelled, LabelledRow
from onrecord.scoring.preflight import check_models
from onrecord.scoring.scorers import Scorer, judging
from onrecord.scoring.views import verdicts_of
from onrecord.store.store import PAGE, Store, batches
from onrecord.work.calls import working
from onrecord.work.history import History
from onrecord.work.listener import Listener, Progress
from onrecord.work.loop import Loop, Task
from onrecord.work.options import with_options
from onrecord.workflows.journal import total_cost

_WORST_KEPT = 20


def begin_calibration(
    store: Store, labelled: Labelled, evaluator: Part, metric: str | None, options: RunOptions
) -> Calibration:
    """Starts a calibration. It stores nothing until all that can be checked has passed."""
    loaded = load_evaluator(evaluator.spec)
    names, needs = [one.name for one in loaded.metrics], loaded.needs
    if metric is not None and metric not in names:
        raise BadInput(f"The evaluator {evaluator.name} has no metric {metric!r}. {suggestion(metric, names)}")
    if not (labels := [row.good for row in labelled.answers(store, loaded)]):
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
        label_meanings=labelled.meanings,
        options=options,
        cost_usd=0.0 if loaded.models else None,
    )
    return store.save("calibration.started", calibration)


def _name(row: int) -> str:
    return f"case {row + 1}"


class Calibrating:
    """One pass over the rows that have no verdict yet. Hold the calibration's lock, which keeps an erasure out."""

    def __init__(self, store: Store, calibration_id: str, changes: dict[str, Any], listener: Listener) -> None:
        self.store, self.listener, self._secrets = store, listener, secret_values(os.environ)
        self.record = record = store.get(Calibration, calibration_id)
        if record.sealed:
            raise Forbidden(f"{short_id(record.id)} has ended as {record.status}, so nothing is left to retry.")
        self.options = with_options(store, record.options, changes)
        self.scorer, dataset = Scorer.of(store.get(Asset, record.evaluator.id)), store.get(Asset, record.dataset.id)
        self.labelled = Labelled(Part.of(dataset), record.output_column, record.label_column, record.label_meanings)
        check_models(list(self.scorer.evaluator.models), self.options.budget_usd)
        if self.options != record.options:
            self._save("calibration.retried", options=self.options)
        self._done, self._total = {one.row for one in verdicts_of(store, record)}, sum(1 for _ in self._rows())

    async def run(self) -> list[str]:
        """Scores the rows that are left, and returns the reasons why some still are."""
        left = (row for row in self._rows() if row.number not in self._done)
        if not self.scorer.evaluator.models:
            for page in batches(left):
                self._keep(page, await self.scorer.score_locally([self.scorer.case(row.answer) for row in page]), [], 0)
        elif reasons := await self._judge(left):
            return [f"The judge could not finish. {reason}" for reason in reasons]
        self._conclude()
        return []

    async def _judge(self, rows: Iterable[LabelledRow]) -> list[str]:
        usd, models = self.record.known_spend_usd, self.scorer.evaluator.models
        payees = [payee_of(target_of(model), model.model) for model in models if usd]
        spent = Spent(usd, dict.fromkeys(payees, (self.record.content_count * len(payees), usd)))
        history = History(spent, set(map(_name, self.record.exhausted)), self._recent_steps)
        async with working(self.store, self.options, history) as (caller, _):
            loop = Loop(caller, history.suspects)
            await loop.work_through((self._judgement(row, caller) for row in rows), self.options.concurrency)
        if loop.left.suspects or caller.budget.spent > self.record.known_spend_usd:
            names = {*history.suspects, *loop.left.suspects}
            suspects = [row.number for row in self._rows() if _name(row.number) in names]
            self._save("calibration.exhausted", exhausted=suspects, known_spend_usd=caller.budget.spent)
        return loop.left.reasons("of its rows")

    def _judgement(self, row: LabelledRow, caller: Caller) -> Task:
        async def keep(verdict: Verdict, steps: list[Step]) -> None:
            if steps and steps[-1].cause == "unknown_model":  # which says nothing of this row
                raise Blocked(verdict.reason)
            self._keep([row], [verdict], steps, caller.budget.spent)

        return judging(_name(row.number), self.store, caller, self.scorer, self.scorer.case(row.answer), keep)

    def _recent_steps(self) -> Iterator[Step]:
        pieces = self.store.at((self.record.id, position) for position in range(self.record.content_count)[-PAGE:])
        return (Step(**step) for piece in pieces.values() if piece.value for step in piece.value["steps"])

    def _rows(self) -> Iterator[LabelledRow]:
        return self.labelled.answers(self.store, self.scorer.evaluator)

    def _save(self, event: str, pieces: Sequence[Content] = (), **changes: Any) -> None:
        self.record = self.store.save(event, self.record.model_copy(update=changes), pieces)

    def _keep(self, rows: list[LabelledRow], verdicts: Sequence[Verdict], steps: list[Step], spent: float) -> None:
        so_far, cost = self.record.cost_usd, total_cost(steps) if steps else 0.0
        self._save(
            "calibration.scored",
            [self._piece(row, verdict, steps) for row, verdict in zip(rows, verdicts, strict=True)],
            cost_usd=None if so_far is None or cost is None else so_far + cost,
            known_spend_usd=spent,
        )
        self._done.update(row.number for row in rows)
        self.listener.progress(Progress("Scoring", len(self._done), self._total, 0, spent or None))

    def _piece(self, row: LabelledRow, verdict: Verdict, steps: list[Step]) -> Content:
        subjects = subjects_in(row.answer.case.input.get(self.labelled.dataset.roles.get("subject", "")))
        words = decode(redact(encode({"reason": verdict.reason, "details": verdict.details}).decode(), self._secrets))
        value = {"row": row.number, "subjects": subjects, "good": row.good}
        value |= {"score": verdict.scores[self.record.metric.name], **words, "steps": [one.stored() for one in steps]}
        return Content.of("verdict", value, [("subject", one) for one in subjects])

    def _conclude(self) -> None:
        verdicts, metric = verdicts_of(self.store, self.record), self.record.metric
        rows = self.labelled.dataset.rows(self.store)
        kinds = Counter(
            "erased" if not row else "blank" if is_blank(row.get(self.labelled.label)) else "labelled" for row in rows
        )
        scored = [one for one in verdicts if one.score is not None]
        scores, is_good = np.array([one.score for one in scored], float), np.array([one.good for one in scored], bool)
        counts = LabelCounts(
            rows=kinds.total(),
            blank_label=kinds["blank"],
            erased=kinds["erased"],
            left_out=kinds["labelled"] - len(verdicts),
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
