"""Finds the metrics that say nothing, since no answer has the shape of its label."""

from collections.abc import Iterator

from onrecord.analysis.measurements import Measurements
from onrecord.assets.design import StoredParts
from onrecord.domain.cases import Case
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Criterion, Experiment
from onrecord.domain.replays import DECISION
from onrecord.scoring.answers import answers_of
from onrecord.scoring.label_checks import COMPARING, objects_against_text, positions_against_words
from onrecord.store.store import Store, batches


def unusable_metrics(
    store: Store, experiment: Experiment, criteria: list[Criterion], candidates: list[Measurements]
) -> dict[str, str]:
    """Maps each such metric to the reason. Answers are read only for a metric on which none got full marks."""
    parts, found = StoredParts(store), {}

    def cases(kind: str) -> Iterator[Case]:
        for page in batches(store.find(WorkflowExecution, experiment_id=experiment.id, status="SUCCEEDED"), 32):
            for answer in answers_of(parts, page).values():
                yield (
                    Case(answer.case.input, answer.decision, answer.decision_expected)
                    if kind == DECISION
                    else answer.case
                )

    for one in {one.metrics[0].name: one for one in criteria if one.basis}.values():
        metric = one.metrics[0]
        scores = (measured.scores[metric.name].values for measured in candidates if metric.name in measured.scores)
        if one.evaluator_type not in COMPARING or any((values == metric.best).any() for values in scores):
            continue
        column, is_judge = parts[experiment.dataset.id].roles.get("expected"), "model" in parts[one.evaluator.id].spec
        for mismatch in (objects_against_text, positions_against_words):
            if column and not is_judge and (reason := mismatch(cases(one.evaluator_type), column)):
                found[metric.name] = reason
    return found
