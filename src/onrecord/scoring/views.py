"""Calibrations as JSON: by themselves, and beside the scores that they vouch for."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from onrecord.analysis.calibration import FEWEST_OF_A_KIND
from onrecord.analysis.wording import counted, listed
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Agreement, Calibration
from onrecord.domain.experiments import Criterion
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.views import View, plain
from onrecord.evaluators import evaluator_version
from onrecord.executions.views import step_view
from onrecord.store.assets import roles_of
from onrecord.store.store import Store, batches

# These estimate what a person would say. A match, a pattern or a schema is its own definition.
_ESTIMATES = ("judge", "groundedness", "answer_relevance", "correctness")
_MOST_LISTED = 200


class Judged(NamedTuple):
    row: int
    position: int  # of its verdict
    good: bool
    score: float | None


def verdicts_of(store: Store, calibration: Calibration) -> list[Judged]:
    """In the file's order, less those that were erased."""
    found = []
    for page in batches(range(calibration.content_count), 128):
        for (_, position), piece in store.at((calibration.id, position) for position in page).items():
            if verdict := piece.value:
                found.append(Judged(verdict["row"], position, verdict["good"], verdict["score"]))
    return sorted(found)


def completed_calibrations(
    store: Store, evaluator_version: str, *, newest_first: bool = False
) -> Iterator[Calibration]:
    found = store.find(Calibration, newest_first=newest_first, evaluator_version=evaluator_version)
    return (one for one in found if one.status == "COMPLETED")


def brief_calibration_view(calibration: Calibration) -> View:
    view = plain(
        calibration, "agreement", "worst", "first_unscored", "disagreements", "metric_number", "options", "exhausted"
    )
    figures = plain(calibration)["agreement"] or dict.fromkeys(Agreement.model_fields)
    return view | {"metric": calibration.metric.name, "direction": calibration.metric.direction, **figures}


def calibration_view(store: Store, calibration: Calibration) -> View:
    unscored = [] if calibration.first_unscored is None else [calibration.first_unscored]
    return brief_calibration_view(calibration) | {
        "summary": calibration_summary(calibration, calibration.metric.name),
        "notes": _notes(calibration),
        "disagreements": {
            "count": calibration.disagreements,
            "shown": list(labelled_rows(store, calibration, calibration.worst)),
        },
        "sample_unscored": next(labelled_rows(store, calibration, unscored), None),
    }


def labelled_rows(store: Store, calibration: Calibration, positions: Iterable[int]) -> Iterator[View]:
    """Verdicts with their rows. Whatever was erased is left out."""
    dataset = calibration.dataset.id
    roles = roles_of(store.get(Asset, dataset))
    for page in batches(positions, 128):
        pieces = store.at((calibration.id, position) for position in page)
        verdicts = list(filter(None, (pieces[calibration.id, position].value for position in page)))
        rows = store.at((dataset, verdict["row"]) for verdict in verdicts)
        for verdict in verdicts:
            if (row := rows[dataset, verdict["row"]].value) is not None:
                yield verdict | {
                    "row": verdict["row"] + 1,
                    "case_id": row.get(roles.get("id")),
                    "question": row.get(roles.get("question")),
                    "output": row.get(calibration.output_column),
                    "label": row[calibration.label_column],
                    "steps": [step_view(step) for step in verdict["steps"]],
                }


def calibrations_for(store: Store, leaderboard: Leaderboard, criteria: list[Criterion]) -> View:
    """The newest on each set of labels, for the evaluator versions that were ranked. No part of the snapshot."""
    found: list[View] = []
    uncalibrated = []
    for criterion in criteria:
        newest = {
            (one.metric_number, one.dataset.name, one.label_column): one
            for one in completed_calibrations(store, criterion.evaluator_version)
        }
        if not newest and criterion.evaluator_type in _ESTIMATES:
            uncalibrated.append(criterion.metrics[0].name)
        for one in newest.values():
            metric = criterion.metrics[one.metric_number].name
            own = {"metric": metric, "summary": calibration_summary(one, metric)}
            later = (one.finished_at or "") > leaderboard.created_at
            found.append(brief_calibration_view(one) | own | {"retrospective": later})
    notes = [one["summary"] + (" Measured after this ranking." if one["retrospective"] else "") for one in found]
    if uncalibrated:
        notes.append(f"Not calibrated against your labels: {listed(uncalibrated)}.")
    return {"calibrations": found, "uncalibrated": uncalibrated, "calibration_notes": notes}


def calibration_summary(calibration: Calibration, metric: str) -> str:
    if (counts := calibration.counts) is None:
        return f"It has not ended. What was scored is saved: {counted(calibration.content_count, 'row')}."
    if calibration.agreement is None:
        return (
            f"{calibration.evaluator.name} could score only {counts.good:,} good and {counts.bad:,} bad answers, "
            f"and a calibration takes at least {FEWEST_OF_A_KIND} of each."
        )
    auroc = calibration.agreement.auroc
    low, high = auroc.interval
    unscored = f", with {counts.unscored:,} more unscored" if counts.unscored else ""
    doubt = " It runs against them." if high < 0.5 else " That may be chance." if low <= 0.5 else ""
    return (
        f"{metric} has AUROC {auroc.value:.3f} ({low:.3f} to {high:.3f}) against "
        f"{counted(counts.scored, 'label')} in {calibration.dataset}{unscored}.{doubt}"
    )


def _notes(calibration: Calibration) -> list[str]:
    found, name = calibration.agreement, calibration.metric.name
    if found is None:
        return []
    if found.threshold is None:
        return ["Every row got the same score, so no threshold tells good from bad."]
    side = "more" if calibration.metric.direction == "higher" else "less"
    notes = [
        f"The best threshold takes {name} of {found.threshold:.6g} or {side} for a good answer. It was chosen on "
        f"these labels, which flatters its balanced accuracy of {found.fitted_balanced_accuracy:.3f}. The figures "
        f"above are cross-validated in {found.folds} folds: no row helped choose its own threshold."
    ]
    if found.auroc.value < 0.5:
        notes.append("The scores run against the labels. If the labels mark faults, name the good one with --positive.")
    return notes


def calibrations_of(store: Store, asset_id: str) -> list[View]:
    asset = store.get(Asset, asset_id)
    if asset.kind != "evaluator" or asset.received:
        return []
    found = completed_calibrations(store, evaluator_version(asset.spec), newest_first=True)
    return [brief_calibration_view(one) for one in islice(found, _MOST_LISTED)]


def calibration_rows(_: Store, calibrations: list[Calibration]) -> list[View]:
    return [brief_calibration_view(one) for one in calibrations]
