"""The criteria that an experiment is ranked by, and their replacement when a release revises an evaluator."""

from onrecord.assets.design import StoredParts
from onrecord.domain.experiments import Criterion
from onrecord.evaluators import evaluator_version, load_evaluator
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.listener import Listener


def criteria_of(store: Store, experiment_id: str) -> list[Criterion]:
    """Returns the experiment's criteria, with each that was replaced giving way to its replacement.

    Workers that start together may each write a replacement. Those are alike, so one is taken.
    """
    stored = list(store.find(Criterion, experiment_id=experiment_id))
    replacements = {one.replaces: one for one in stored if one.replaces}

    def in_force(criterion: Criterion) -> Criterion:
        while criterion.id in replacements:
            criterion = replacements[criterion.id]
        return criterion

    return [in_force(one) for one in stored if not one.replaces]


def replace_outdated(store: Store, experiment_id: str, listener: Listener) -> None:
    """Replaces each criterion whose evaluator this installation computes at another revision.

    Every answer is then scored by the replacement, so no ranking mixes two revisions. The earlier scores stay stored.
    """
    parts, writes, names = StoredParts(store), [], []
    for old in criteria_of(store, experiment_id):
        stored = parts[old.evaluator.id]
        if (current := stored.as_computed_here) is not stored:
            replacement = store.new(
                Criterion,
                **old.model_dump(
                    include={"experiment_id", "evaluator_type", "basis", "run_ids", "left_out", "expected_classes"}
                ),
                evaluator=current.save(store).pin,
                evaluator_version=evaluator_version(current.spec),
                metrics=list(load_evaluator(current.spec).metrics),
                replaces=old.id,
            )
            writes.append(Write("criterion.created", replacement))
            names.append(stored.name)
    if writes:
        store.commit(writes)
        listener.warning(
            f"The scoring of {', '.join(dict.fromkeys(names))} has changed since this experiment began. "
            "Its answers are kept, and all of them are scored again."
        )
