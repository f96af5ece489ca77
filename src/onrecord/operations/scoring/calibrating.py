"""Scores labelled answers with an evaluator, and stores how well the two agree."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onrecord.analysis.calibration import CALIBRATION_REVISION, FEWEST_OF_A_KIND, agreement, disagreements
from onrecord.analysis.wording import dollars
from onrecord.domain.calibrations import Calibration, LabelCounts
from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Case, Role
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, ModelError, suggestion
from onrecord.domain.executions import Step
from onrecord.domain.experiments import RunOptions
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import decode, encode, is_blank, subjects_in
from onrecord.evaluators import Unscorable, load_evaluator
from onrecord.operations.design import Part
from onrecord.operations.experiments.preflight import check_models
from onrecord.operations.experiments.running import working
from onrecord.operations.listener import Listener, Progress
from onrecord.operations.scoring.answers import Answer
from onrecord.operations.scoring.scorers import Scorer
from onrecord.providers import build_request
from onrecord.readers.labels import column_named, read_labels
from onrecord.readers.spool import Spool
from onrecord.runtime.calling import Caller, Unfinished
from onrecord.runtime.concurrency import work_through
from onrecord.runtime.journal import total_cost
from onrecord.store.store import Store, batches

_WORST_KEPT = 20
_Said = tuple[Verdict, list[Step]]


@dataclass(frozen=True)
class Labelled:
    """A dataset with a column of answers, and a column that says which of them are good."""

    dataset: Part
    output: str
    label: str
    labels: list[bool | None]

    @classmethod
    def of(cls, store: Store, dataset: Part, output: str, label: str, positive: str | None) -> "Labelled":
        columns = dataset.spec["columns"]
        output, label = column_named(output, columns, "--output"), column_named(label, columns, "--label")
        if output == label:
            raise BadInput(f"--output and --label both name {label!r}. The answers and the labels are two columns.")
        cells = (row.get(label) for row in dataset.rows(store))
        return cls(dataset, output, label, read_labels(cells, label, positive))

    def answers(self, store: Store) -> Iterator[tuple[int, Answer]]:
        """By row, where there is a label. The evaluator never sees the label."""
        roles: list[Role] = ["expected", "question", "context"]
        for number, row in enumerate(self.dataset.rows(store)):
            if self.labels[number] is not None:
                del row[self.label]
                output = "" if row.get(self.output) is None else row[self.output]
                expected, question, context = (row.get(self.dataset.roles.get(role, "")) for role in roles)
                yield number, Answer(Case(row, output, expected, question, context), output, expected)


async def calibrate(
    store: Store, labelled: Labelled, evaluator: Part, metric: str | None, options: RunOptions, listener: Listener
) -> Calibration:
    """Stores a calibration only once every row has its verdict."""
    loaded = load_evaluator(evaluator.spec)
    names = [one.name for one in loaded.metrics]
    if metric is not None and metric not in names:
        raise BadInput(f"The evaluator {evaluator.name} has no metric {metric!r}. {suggestion(metric, names)}")
    metric_number = 0 if metric is None else names.index(metric)
    chosen = loaded.metrics[metric_number]
    rows = _applicable(store, labelled, evaluator.name, loaded.needs)
    is_good = np.array([labelled.labels[row] for row in rows], bool)
    if lack := _too_few(int(is_good.sum()), int((~is_good).sum())):
        raise BadInput(f"The labels in {labelled.label!r} mark {lack} Label more rows.")
    check_models(list(loaded.models), options.budget_usd)

    verdicts = _Verdicts(Scorer.of(evaluator.save(store)), labelled, chosen)
    wanted = set(rows)
    async with working(store, options) as (caller, _):
        answers = (pair for pair in labelled.answers(store) if pair[0] in wanted)
        for page in batches(answers, max(64, 4 * options.concurrency)):
            await verdicts.add(page, caller)
            listener.progress(Progress("Scoring", len(verdicts.scores), len(rows), 0, caller.budget.spent or None))

    scores = np.array(verdicts.scores, float)
    scored, unscored = np.flatnonzero(~np.isnan(scores)), np.flatnonzero(np.isnan(scores))
    scores, is_good = scores[scored], is_good[scored]
    good, bad = int(is_good.sum()), int((~is_good).sum())
    if lack := _too_few(good, bad):
        raise BadInput(f"{evaluator.name} could score only {lack} The first unscored: {verdicts.first_failure}")
    found = agreement(scores, is_good, chosen)
    wrong = disagreements(scores, is_good, chosen, found.threshold)
    blank = labelled.labels.count(None)
    calibration = store.new(
        Calibration,
        evaluator=verdicts.scorer.asset.pin,
        evaluator_type=verdicts.scorer.type,
        evaluator_version=verdicts.scorer.version,
        metric=chosen,
        metric_number=metric_number,
        dataset=labelled.dataset.save(store).pin,
        output_column=labelled.output,
        label_column=labelled.label,
        analysis_revision=CALIBRATION_REVISION,
        counts=LabelCounts(
            rows=len(labelled.labels),
            blank_label=blank,
            left_out=len(labelled.labels) - blank - len(rows),
            unscored=len(unscored),
            scored=len(scored),
            good=good,
            bad=bad,
        ),
        agreement=found,
        disagreements=len(wrong),
        worst=scored[wrong[:_WORST_KEPT]].tolist(),
        first_unscored=int(unscored[0]) if len(unscored) else None,
        cost_usd=verdicts.cost,
        known_spend_usd=caller.budget.spent,
    )
    return store.save("calibration.created", calibration, verdicts.pieces())


def _applicable(store: Store, labelled: Labelled, name: str, needs: frozenset[Role]) -> list[int]:
    rows = [
        number
        for number, answer in labelled.answers(store)
        if not any(is_blank(getattr(answer.case, role)) for role in needs)
    ]
    if not rows:
        role = next((role for role in sorted(needs) if role not in labelled.dataset.roles), min(needs))
        raise BadInput(
            f"The evaluator {name} needs `{role}`, and no labelled row has it. Say which column it is with "
            f"--{role} COLUMN. The columns are {', '.join(labelled.dataset.spec['columns'][:20])}."
        )
    return rows


def _too_few(good: int, bad: int) -> str | None:
    if min(good, bad) >= FEWEST_OF_A_KIND:
        return None
    return f"{good:,} good and {bad:,} bad answers, and a calibration takes at least {FEWEST_OF_A_KIND} of each."


class _Verdicts:
    """Kept on disk until they are stored, since each may hold a judge's whole request."""

    def __init__(self, scorer: Scorer, labelled: Labelled, metric: Metric) -> None:
        self.scorer, self.labelled, self.metric = scorer, labelled, metric
        self.scores: list[float | None] = []
        self.first_failure: str | None = None
        self._costs: list[float | None] = []
        self._spool, self._secrets = Spool(), secret_values(os.environ)

    @property
    def cost(self) -> float | None:
        known = [cost for cost in self._costs if cost is not None]
        return math.fsum(known) if known and len(known) == len(self._costs) else None

    def pieces(self) -> Iterator[Content]:
        for line in self._spool:
            yield Content.of_bytes("verdict", line, [("subject", one) for one in decode(line)["subjects"]])

    async def add(self, page: Sequence[tuple[int, Answer]], caller: Caller) -> None:
        try:
            said = await _score(self.scorer, [self.scorer.case(answer) for _, answer in page], caller)
        except Unfinished as stop:
            spent = f" {dollars(caller.budget.spent)} was spent." if caller.budget.spent else ""
            raise ModelError(
                f"The judge could not finish, so no calibration was stored.{spent} The same command starts over. {stop}"
            ) from None
        for (row, answer), (verdict, steps) in zip(page, said, strict=True):
            score = verdict.scores[self.metric.name]
            words: dict[str, Any] = {"reason": verdict.reason, "details": verdict.details}
            words = decode(redact(encode(words).decode(), self._secrets))
            subjects = subjects_in(answer.case.input.get(self.labelled.dataset.roles.get("subject", "")))
            own = {"row": row, "subjects": subjects, "good": self.labelled.labels[row], "score": score}
            self._spool.append(encode(own | words | {"steps": [step.stored() for step in steps]}))
            self.scores.append(score)
            self._costs += [total_cost(steps)] if steps else []
            if score is None:
                self.first_failure = self.first_failure or words["reason"]


async def _score(scorer: Scorer, cases: list[Case], caller: Caller) -> list[_Said]:
    async def score(some: list[Case]) -> list[_Said]:
        steps: list[Step] = []

        async def call_model(model: Model, messages: list[Message]) -> str:
            steps.append(await caller.ask(model, encode(build_request(model, messages, model.params))))
            if steps[-1].cause:
                raise Unscorable(f"The judge gave no answer: {steps[-1].error}")
            return steps[-1].text or ""

        try:
            return [(verdict, steps) for verdict in await scorer.evaluator.score(some, call_model)]
        except Unscorable as refusal:
            return [(scorer.unscored(str(refusal)), steps) for _ in some]

    if not scorer.evaluator.models:
        return await score(cases)
    said: dict[int, _Said] = {}

    async def judge(index: int) -> None:  # one case at a time, so that each keeps its own calls
        [said[index]] = await score([cases[index]])

    await work_through(range(len(cases)), judge, caller.options.concurrency)
    return [said[index] for index in range(len(cases))]
